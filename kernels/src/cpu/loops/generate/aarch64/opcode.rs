//! The vector instructions, by the classes in which the architecture's manual lists them.

use super::super::instruction::{Class, Instruction, Operand, Value};
use super::super::target::Describe;

/// A `size` here is the logarithm of a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Opcode {
    /// These bits, with the result, `first` and `second` as its three registers.
    OfTwo {
        bits: u32,
        commutes: bool,
    },
    /// These bits, with the result and `second`.
    OfOne(u32),
    /// The lowest bytes of a register, whose others become 0. A whole one may also come from another register.
    Load {
        size: u8,
    },
    Store {
        size: u8,
    },
    /// One cell into every lane.
    Broadcast {
        size: u8,
    },
    /// It keeps the other lanes of the register that it is tied to.
    LoadLane {
        size: u8,
        lane: u8,
    },
    StoreLane {
        size: u8,
        lane: u8,
    },
}

/// The bit that says that an instruction takes whole registers, or the upper half of one.
const UPPER: u32 = 1 << 30;

/// `u` often says that lanes are unsigned. For floats, `size` holds one more bit of the opcode, and then their width.
const fn fields(u: bool, size: u32) -> u32 {
    (u as u32) << 29 | size << 22
}

impl Opcode {
    /// `bsl`, which is tied to its mask, and `bit` and `bif`, which are tied to a choice.
    pub(super) const SELECT: Opcode = Opcode::same(true, 1, 0b00011);
    const INSERT_IF: Opcode = Opcode::same(true, 2, 0b00011);
    const INSERT_UNLESS: Opcode = Opcode::same(true, 3, 0b00011);
    pub(super) const OR: Opcode = Opcode::same(false, 2, 0b00011);

    /// "Three same".
    pub(super) const fn same(u: bool, size: u32, opcode: u32) -> Opcode {
        Opcode::OfTwo { bits: 0x4e20_0400 | fields(u, size) | opcode << 11, commutes: false }
    }

    /// "Two-register miscellaneous".
    pub(super) const fn misc(u: bool, size: u32, opcode: u32) -> Opcode {
        Opcode::OfOne(0x4e20_0800 | fields(u, size) | opcode << 12)
    }

    pub(super) const fn permute(size: u32, opcode: u32) -> Opcode {
        Opcode::OfTwo { bits: 0x4e00_0800 | fields(false, size) | opcode << 12, commutes: false }
    }

    /// `tbl`, or `tbx`, which is tied: the bytes of `first` at the positions in `second`.
    pub(super) const fn look_up(is_tied: bool) -> Opcode {
        Opcode::OfTwo { bits: 0x4e00_0000 | (is_tied as u32) << 12, commutes: false }
    }

    /// `ext`: the bytes of `first` from this one on, and then those of `second`.
    pub(super) const fn extract(byte: u32) -> Opcode {
        Opcode::OfTwo { bits: 0x6e00_0000 | byte << 11, commutes: false }
    }

    /// `uxtl2` or `sxtl2`, of cells of this `size`.
    pub(super) const fn extend(is_unsigned: bool, size: u32) -> Opcode {
        Opcode::OfOne(0x4f00_a400 | fields(is_unsigned, 0) | 8 << size << 16)
    }

    /// `umull2`, of words.
    pub(super) const LONG_PRODUCT: Opcode = Opcode::OfTwo { bits: 0x6ea0_c000, commutes: true };

    /// The form that widens from, or narrows into, the lower (0) or the upper (1) half.
    pub(super) const fn half(self, part: usize) -> Opcode {
        let mask = if part == 0 { !UPPER } else { u32::MAX };
        match self {
            Opcode::OfTwo { bits, commutes } => Opcode::OfTwo { bits: bits & mask, commutes },
            Opcode::OfOne(bits) => Opcode::OfOne(bits & mask),
            other => other,
        }
    }

    pub(super) const fn commuting(self) -> Opcode {
        if let Opcode::OfTwo { bits, .. } = self { Opcode::OfTwo { bits, commutes: true } } else { self }
    }
}

impl Describe for Opcode {
    fn copy(_: Class) -> Opcode {
        Opcode::Load { size: 4 }
    }

    fn store(_: Class) -> Opcode {
        Opcode::Store { size: 4 }
    }

    fn result(self) -> Class {
        Class::Vector
    }

    fn commutes(self) -> bool {
        matches!(self, Opcode::OfTwo { commutes: true, .. })
    }

    fn reads_memory(self) -> bool {
        self == Opcode::copy(Class::Vector)
    }

    /// A selection may overwrite any of its operands.
    fn retie(
        instruction: Instruction,
        is_spent: impl Fn(Value) -> bool,
        _: impl Fn(Value) -> bool,
    ) -> Option<Instruction> {
        let Instruction {
            opcode: Opcode::SELECT,
            first: Some(then),
            second: Operand::Value(otherwise),
            third: Some(mask),
            ..
        } = instruction
        else {
            return None;
        };
        let forms = [(Opcode::INSERT_IF, then, otherwise), (Opcode::INSERT_UNLESS, otherwise, then)];
        let (opcode, inserted, tied) = forms.into_iter().find(|form| is_spent(form.2))?;
        Some(Instruction::of_two(opcode, inserted, mask).tied_to(tied))
    }
}
