//! What selects a vector instruction, and how each takes its operands.

use super::super::instruction::{Class, Instruction, Operand, Value};
use super::super::target::Describe;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Map {
    X0F = 1,
    X0F38 = 2,
    X0F3A = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Prefix {
    Plain = 0,
    P66 = 1,
    PF3 = 2,
    PF2 = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Length {
    /// The operands are whole vectors.
    Full,
    /// An instruction on whole vectors, whose memory operand is smaller.
    Partial,
    /// 128 bits.
    Short,
    /// An instruction on mask registers, with this `L` bit. It has a VEX prefix even under AVX-512.
    Masks(bool),
}

/// The fields that select an instruction, as the processor manuals list them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Opcode {
    pub(super) prefix: Prefix,
    pub(super) map: Map,
    pub(super) byte: u8,
    pub(super) w: bool,
    pub(super) length: Length,
    pub(super) result: Class,
    pub(super) commutes: bool,
    /// Whether lanes outside the mask become 0.
    pub(super) zeroes: bool,
    /// Whether it is encoded like a store of `second` into the result.
    pub(super) extracts: bool,
    pub(super) immediate: Option<u8>,
}

impl Opcode {
    /// `vfmadd231`, which is `first × second + third`.
    pub(super) const fn fma(wide: bool) -> Opcode {
        Opcode::packed(Map::X0F38, 0xb8, wide).commuting()
    }

    pub(super) const fn new(prefix: Prefix, map: Map, byte: u8, w: bool) -> Opcode {
        Opcode {
            prefix,
            map,
            byte,
            w,
            length: Length::Full,
            result: Class::Vector,
            commutes: false,
            zeroes: false,
            extracts: false,
            immediate: None,
        }
    }

    /// One of the instructions that come in a `ps` and a `pd` form.
    pub(super) const fn float(byte: u8, wide: bool) -> Opcode {
        Opcode::new(if wide { Prefix::P66 } else { Prefix::Plain }, Map::X0F, byte, wide)
    }

    /// An instruction with the prefix 66, as nearly all others have.
    pub(super) const fn packed(map: Map, byte: u8, w: bool) -> Opcode {
        Opcode::new(Prefix::P66, map, byte, w)
    }

    pub(super) const fn masks(byte: u8, l: bool) -> Opcode {
        Opcode { length: Length::Masks(l), result: Class::Mask, ..Opcode::float(byte, false) }
    }

    pub(super) const fn partial(self) -> Opcode {
        Opcode { length: Length::Partial, ..self }
    }

    pub(super) const fn short(self) -> Opcode {
        Opcode { length: Length::Short, ..self }
    }

    pub(super) const fn commuting(self) -> Opcode {
        Opcode { commutes: true, ..self }
    }

    pub(super) const fn zeroing(self) -> Opcode {
        Opcode { zeroes: true, ..self }
    }

    pub(super) const fn extracting(self) -> Opcode {
        Opcode { extracts: true, ..self }
    }

    pub(super) const fn with(self, immediate: u8) -> Opcode {
        Opcode { immediate: Some(immediate), ..self }
    }
}

impl Describe for Opcode {
    fn copy(class: Class) -> Opcode {
        [Opcode::float(0x10, false), Opcode::masks(0x90, false)][class as usize]
    }

    fn store(class: Class) -> Opcode {
        [Opcode::float(0x11, false), Opcode::masks(0x91, false)][class as usize]
    }

    fn result(self) -> Class {
        self.result
    }

    fn commutes(self) -> bool {
        self.commutes
    }

    fn reads_memory(self) -> bool {
        !self.extracts && !matches!(self.length, Length::Masks(_))
    }

    /// A multiply-add has two more forms, which overwrite a factor.
    fn retie(
        instruction: Instruction,
        is_spent: impl Fn(Value) -> bool,
        in_register: impl Fn(Value) -> bool,
    ) -> Option<Instruction> {
        let Instruction { opcode, first: Some(a), second: Operand::Value(b), third: Some(c), .. } =
            instruction
        else {
            return None;
        };
        let is_fma = opcode == Opcode::fma(opcode.w);
        let (tied, other) = [(a, b), (b, a)].into_iter().find(|pair| is_fma && is_spent(pair.0))?;
        // 213 is `first × tied + second`, and 132 is `tied × second + first`.
        let (byte, first, second) = if in_register(other) { (0xa8, other, c) } else { (0x98, c, other) };
        Some(Instruction::of_two(Opcode { byte, commutes: false, ..opcode }, first, second).tied_to(tied))
    }
}
