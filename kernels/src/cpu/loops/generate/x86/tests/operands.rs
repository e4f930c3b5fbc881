//! A vector instruction has its operands where they belong, whichever registers and addresses they are.

use iced_x86::{Instruction as Decoded, OpKind, Register};

use super::super::opcode::{Length, Opcode};
use super::{assemble, text};
use crate::InstructionSet::{self, Avx512};
use crate::cpu::loops::generate::assembler::{Location, Placed};
use crate::cpu::loops::generate::instruction::{Address, Class, Form, Instruction, Item, Operand};
use crate::cpu::loops::generate::target::{Describe, Encode};

/// An opcode, and which operands it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Usage {
    opcode: Opcode,
    result: bool,
    first: bool,
    in_memory: bool,
    third: bool,
    mask: bool,
}

impl Usage {
    /// All that the allocator may make of these instructions.
    pub fn all(items: &[Item]) -> Vec<Usage> {
        let mut all = Vec::new();
        for item in items {
            let &Item::Vector(instruction, result) = item else { continue };
            let retied =
                [false, true].map(|in_register| Opcode::retie(instruction, |_| true, |_| in_register));
            for Instruction { opcode, form, first, second, third, mask, .. } in
                retied.into_iter().flatten().chain([instruction])
            {
                let usage = Usage {
                    opcode,
                    result: result.is_some(),
                    first: first.is_some(),
                    in_memory: matches!(second, Operand::Memory(_)),
                    third: third.is_some() && form != Form::Tied,
                    mask: mask.is_some() && !matches!(second, Operand::Memory(Address::Cells { .. })),
                };
                all.push(usage);
                all.extend(opcode.reads_memory().then_some(Usage { in_memory: true, ..usage }));
            }
        }
        all
    }

    /// As `turn` goes from 0 to 31, each operand takes each register, and no two take the same.
    fn placed(self, set: InstructionSet, turn: u8, memory: Location) -> Placed {
        let count = |is_mask| {
            if is_mask {
                8
            } else if set == Avx512 {
                32
            } else {
                16
            }
        };
        let register = |by: u8| (turn + by) % count(matches!(self.opcode.length, Length::Masks(_)));
        Placed {
            result: self.result.then_some(turn % count(self.opcode.result == Class::Mask)),
            first: self.first.then_some(register(11)),
            second: if self.in_memory { memory } else { Location::Register(register(22)) },
            third: self.third.then_some(register(5)),
            mask: self.mask.then_some(1 + turn % 7),
        }
    }

    fn decoded(self, set: InstructionSet, placed: Placed) -> Decoded {
        let all = assemble(set, |assembler| assembler.vector(self.opcode, placed));
        assert_eq!(all.len(), 1, "{self:?}");
        all[0]
    }

    /// The mnemonic, which for a comparison has the predicate in it.
    pub fn name(self, set: InstructionSet) -> String {
        let decoded = self.decoded(set, self.placed(set, 0, Location::Memory(0, 0)));
        text(&decoded).split(' ').next().unwrap().into()
    }

    pub fn check_operands(self, set: InstructionSet) {
        let near = [0, 1, -1, 4, 16, 32, 64, -64, 127, 128, -128, -129];
        let far = [127 * 64, 128 * 64, -128 * 64, -129 * 64, i32::MAX, i32::MIN];
        let based =
            near.into_iter().chain(far).flat_map(|by| (0..16).map(move |base| Location::Memory(base, by)));
        let (mut mnemonic, Opcode { length, zeroes, immediate, .. }) = (None, self.opcode);
        for (memory, turn) in based.chain([Location::Fixed(-64)]).zip((0..32).cycle()) {
            let placed @ Placed { result, first, second, third, mask } = self.placed(set, turn, memory);
            let decoded = self.decoded(set, placed);
            let [result, first, third] = [result, first, third].map(|it| it.map(Location::Register));
            let expected = if self.result {
                [result, first, Some(second), third]
            } else {
                [Some(second), first, third, None]
            };
            let expected = (Vec::from_iter(expected.into_iter().flatten()), immediate, mask, zeroes);
            let found_mask = decoded.has_op_mask().then(|| decoded.op_mask().number() as u8);
            let found_immediate =
                decoded.op_kinds().any(|kind| kind == OpKind::Immediate8).then(|| decoded.immediate8());
            let found = (operands(&decoded), found_immediate, found_mask, decoded.zeroing_masking());
            assert_eq!(found, expected, "{}", text(&decoded));
            assert_eq!(*mnemonic.get_or_insert(decoded.mnemonic()), decoded.mnemonic());
            assert!(
                !decoded.is_broadcast() && decoded.memory_index() == Register::None,
                "{}",
                text(&decoded)
            );

            let registers = (0..decoded.op_count()).map(|at| decoded.op_register(at));
            let sizes = registers.filter(|register| register.is_vector_register()).map(Register::size);
            let widest = sizes.max().map(|size| size.max(decoded.memory_size().size()));
            let whole = if set == Avx512 { 64 } else { 32 };
            let expected = match length {
                Length::Full | Length::Partial => Some(whole),
                Length::Short => Some(16),
                Length::Masks(_) => None,
            };
            assert_eq!(widest, expected, "{}", text(&decoded));
            if let (Location::Memory(_, by), Length::Full, Avx512) = (second, length, set) {
                let compresses = by % 64 == 0 && (-128..128).contains(&(by / 64));
                assert_eq!(decoded.memory_displ_size() == 1, compresses, "{}", text(&decoded));
            }
        }
    }
}

/// All but the immediate, the destination first.
fn operands(decoded: &Decoded) -> Vec<Location> {
    let operand = |(at, kind)| match kind {
        OpKind::Register => Some(Location::Register(decoded.op_register(at).number() as u8)),
        OpKind::Memory if decoded.is_ip_rel_memory_operand() => {
            Some(Location::Fixed(decoded.ip_rel_memory_address() as isize))
        }
        OpKind::Memory => Some(Location::Memory(
            decoded.memory_base().number() as u8,
            decoded.memory_displacement32() as i32,
        )),
        _ => None,
    };
    (0..).zip(decoded.op_kinds()).filter_map(operand).collect()
}
