//! The bytes of x86-64 instructions.

use super::super::assembler::{Assembler, Location, Placed};
use super::opcode::{Length, Opcode};
use crate::InstructionSet;

pub(super) const RAX: u8 = 0;
pub(super) const RCX: u8 = 1;
pub(super) const RDX: u8 = 2;
pub(super) const RSP: u8 = 4;
pub(super) const RDI: u8 = 7;

/// The arithmetic instructions, by the number that selects each.
#[derive(Clone, Copy)]
pub(super) enum Alu {
    Add = 0,
    And = 4,
    Sub = 5,
    Compare = 7,
}

/// What a jump or a copy can ask of the last result.
#[derive(Clone, Copy)]
pub(super) enum Flags {
    Zero = 0x4,
    Less = 0xc,
    GreaterOrEqual = 0xd,
    Greater = 0xf,
}

impl Assembler<'_> {
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// Writes ModRM and what follows it. A short displacement counts in `unit`s, and is not used without one.
    fn operands(&mut self, register: u8, target: Location, unit: Option<i32>, immediate_bytes: usize) {
        let register = (register & 7) << 3;
        match target {
            Location::Register(other) => self.bytes(&[0xc0 | register | other & 7]),
            Location::Fixed(position) => {
                let end = self.code.len() + 5 + immediate_bytes;
                self.bytes(&[register | 5]);
                self.bytes(&((position - end as isize) as i32).to_le_bytes());
            }
            Location::Memory(base, displacement) => {
                let short = match unit {
                    _ if displacement == 0 => Some(0),
                    Some(unit) if displacement % unit == 0 => i8::try_from(displacement / unit).ok(),
                    _ => None,
                };
                self.bytes(&[if short.is_some() { 0x40 } else { 0x80 } | register | base & 7]);
                if base & 7 == RSP {
                    self.bytes(&[0x24]);
                }
                match short {
                    Some(short) => self.bytes(&short.to_le_bytes()),
                    None => self.bytes(&displacement.to_le_bytes()),
                }
            }
        }
    }

    /// The number of the register that `target` names or is based on.
    fn number(target: Location) -> u8 {
        match target {
            Location::Register(number) | Location::Memory(number, _) => number,
            Location::Fixed(_) => 0,
        }
    }

    /// A vector instruction, under a VEX or an EVEX prefix.
    pub(super) fn prefixed(&mut self, opcode: Opcode, Placed { result, first, second, third, mask }: Placed) {
        let (register, target) = match (result, second) {
            (Some(result), Location::Register(source)) if opcode.extracts => {
                (source, Location::Register(result))
            }
            _ => (result.or(third).expect("an instruction has a result or stores a value"), second),
        };
        // A blend names its third operand in the immediate byte.
        let immediate = opcode.immediate.or(result.and(third).map(|third| third << 4));
        let (extra, mask) = (first.unwrap_or(0), mask.unwrap_or(0));
        let other = Assembler::number(target);
        let inverted = |number: u8, bit: u8, to: u8| (!number >> bit & 1) << to;
        let byte_1 =
            inverted(register, 3, 7) | inverted(other, 4, 6) | inverted(other, 3, 5) | opcode.map as u8;
        let byte_2 = u8::from(opcode.w) << 7 | (!extra & 15) << 3 | opcode.prefix as u8;
        let unit = match (opcode.length, self.set == InstructionSet::Avx512) {
            (Length::Masks(long), _) => {
                self.bytes(&[0xc4, byte_1, byte_2 | u8::from(long) << 2]);
                Some(1)
            }
            (length, false) => {
                self.bytes(&[0xc4, byte_1, byte_2 | u8::from(length != Length::Short) << 2]);
                Some(1)
            }
            (length, true) => {
                let byte_3 = u8::from(opcode.zeroes) << 7
                    | u8::from(length != Length::Short) << 6
                    | inverted(extra, 4, 3)
                    | mask;
                self.bytes(&[0x62, byte_1 | inverted(register, 4, 4), byte_2 | 4, byte_3]);
                (length == Length::Full).then_some(64)
            }
        };
        self.bytes(&[opcode.byte]);
        self.operands(register, target, unit, usize::from(immediate.is_some()));
        self.code.extend(immediate);
    }

    /// An instruction on general registers, with operands of `size` bytes.
    fn sized(&mut self, size: usize, opcode: &[u8], register: u8, target: Location) {
        if size == 2 {
            self.bytes(&[0x66]);
        }
        self.bytes(&[0x40
            | u8::from(size == 8) << 3
            | (register >> 3) << 2
            | Assembler::number(target) >> 3]);
        self.bytes(opcode);
        self.operands(register, target, Some(1), 0);
    }

    fn scalar(&mut self, opcode: &[u8], register: u8, target: Location) {
        self.sized(8, opcode, register, target);
    }

    /// Loads `size` bytes, extended with zeros.
    pub(super) fn load_cell(&mut self, size: usize, register: u8, source: Location) {
        match size {
            1 | 2 => self.sized(4, &[0x0f, 0xb5 + size as u8], register, source),
            _ => self.sized(size, &[0x8b], register, source),
        }
    }

    /// Loads `size` bytes from `base + displacement + rax × step` into `rax`, extended with zeros.
    pub(super) fn load_indexed_cell(&mut self, size: usize, (base, displacement): (u8, i32), step: i32) {
        let scale = if matches!(step, 1 | 2 | 4 | 8) { step.ilog2() as u8 } else { 0 };
        if step != 1 << scale {
            self.scalar(&[0x69], RAX, Location::Register(RAX));
            self.bytes(&step.to_le_bytes());
        }
        self.bytes(&[0x40 | u8::from(size == 8) << 3 | base >> 3]);
        match size {
            1 | 2 => self.bytes(&[0x0f, 0xb5 + size as u8]),
            _ => self.bytes(&[0x8b]),
        }
        self.bytes(&[0x84, scale << 6 | base & 7]);
        self.bytes(&displacement.to_le_bytes());
    }

    pub(super) fn store_cell(&mut self, size: usize, target: Location, register: u8) {
        self.sized(size, &[if size == 1 { 0x88 } else { 0x89 }], register, target);
    }

    /// Copies 64 bits, through `rax` if both are in memory.
    pub(super) fn copy(&mut self, to: Location, from: Location) {
        match (to, from) {
            (Location::Register(register), _) => self.load_cell(8, register, from),
            (_, Location::Register(register)) => self.store_cell(8, to, register),
            _ => {
                self.load_cell(8, RAX, from);
                self.store_cell(8, to, RAX);
            }
        }
    }

    /// May use `rax`.
    pub(super) fn set_to(&mut self, target: Location, number: i64) {
        if let Ok(number) = i32::try_from(number) {
            self.scalar(&[0xc7], 0, target);
            self.bytes(&number.to_le_bytes());
        } else {
            self.bytes(&[0x48, 0xb8]);
            self.bytes(&number.to_le_bytes());
            self.copy(target, Location::Register(RAX));
        }
    }

    pub(super) fn with_register(&mut self, op: Alu, target: Location, register: u8) {
        self.scalar(&[(op as u8) << 3 | 1], register, target);
    }

    /// Uses `rax` for a number beyond 32 bits.
    pub(super) fn with_number(&mut self, op: Alu, target: Location, number: i64) {
        if let Ok(number) = i32::try_from(number) {
            self.scalar(&[0x81], op as u8, target);
            self.bytes(&number.to_le_bytes());
        } else {
            self.set_to(Location::Register(RAX), number);
            self.with_register(op, target, RAX);
        }
    }

    pub(super) fn multiply(&mut self, register: u8, by: Location) {
        self.scalar(&[0x0f, 0xaf], register, by);
    }

    /// Divides `rax` by a positive number, rounding down. Other registers keep their values.
    pub(super) fn divide_rax(&mut self, divisor: u64) {
        let shift_right = |this: &mut Self, register, by: u32| {
            this.scalar(&[0xc1], 7, Location::Register(register));
            this.bytes(&[by as u8]);
        };
        if divisor.is_power_of_two() {
            return if divisor > 1 {
                shift_right(self, RAX, divisor.ilog2())
            };
        }
        [RCX, RDX].into_iter().for_each(|register| self.push(register));
        self.bytes(&[0x48, 0xb8 + RCX]);
        self.bytes(&divisor.to_le_bytes());
        // `cqo` and `idiv rcx` round toward zero, so take one off where the remainder is negative.
        self.bytes(&[0x48, 0x99]);
        self.scalar(&[0xf7], 7, Location::Register(RCX));
        shift_right(self, RDX, 63);
        self.with_register(Alu::Add, Location::Register(RAX), RDX);
        [RDX, RCX].into_iter().for_each(|register| self.pop(register));
    }

    pub(super) fn negate(&mut self, register: u8) {
        self.scalar(&[0xf7], 3, Location::Register(register));
    }

    pub(super) fn copy_if(&mut self, flags: Flags, register: u8, from: Location) {
        self.scalar(&[0x0f, 0x40 + flags as u8], register, from);
    }

    pub(super) fn test(&mut self, register: u8, bits: u32) {
        self.sized(4, &[0xf7], 0, Location::Register(register));
        self.bytes(&bits.to_le_bytes());
    }

    /// Asks the second-level cache for the line of `target`.
    pub(super) fn prefetch(&mut self, target: Location) {
        self.sized(4, &[0x0f, 0x18], 2, target);
    }

    pub(super) fn push(&mut self, register: u8) {
        self.bytes(&[0x40 | register >> 3, 0x50 + (register & 7)]);
    }

    pub(super) fn pop(&mut self, register: u8) {
        self.bytes(&[0x40 | register >> 3, 0x58 + (register & 7)]);
    }

    /// A jump with room for its distance.
    pub(super) fn jump_if(&mut self, flags: Option<Flags>) {
        match flags {
            Some(flags) => self.bytes(&[0x0f, 0x80 + flags as u8]),
            None => self.bytes(&[0xe9]),
        }
        self.bytes(&[0; 4]);
    }

    /// Orders streaming stores before all later ones.
    pub(super) fn fence(&mut self) {
        self.bytes(&[0x0f, 0xae, 0xf8]);
    }

    /// `vzeroupper`, without which the caller's SSE code would be slow, and `ret`.
    pub(super) fn leave(&mut self) {
        self.bytes(&[0xc5, 0xf8, 0x77, 0xc3]);
    }
}
