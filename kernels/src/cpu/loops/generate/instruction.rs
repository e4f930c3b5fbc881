//! Vector instructions on numbered values, between lowering and register allocation.

use super::target::Opcode;
use crate::DType;

/// A vector or a mask. Only accumulators are written more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One vector of points. Lanes of 64 bits take two registers, and so does a mask that came from them.
#[derive(Clone, Copy, Debug)]
pub enum Vector {
    Narrow(Value),
    Wide([Value; 2]),
}

impl Vector {
    pub fn build(wide: bool, mut part: impl FnMut(usize) -> Value) -> Vector {
        if wide { Vector::Wide([part(0), part(1)]) } else { Vector::Narrow(part(0)) }
    }

    pub fn parts(&self) -> &[Value] {
        match self {
            Vector::Narrow(value) => std::slice::from_ref(value),
            Vector::Wide(values) => values,
        }
    }

    pub fn is_wide(self) -> bool {
        matches!(self, Vector::Wide(_))
    }
}

pub fn is_wide(dtype: DType) -> bool {
    dtype.size() == 8
}

/// A kind of register. Where masks have none of their own, they are vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Vector,
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// So many bytes from where a cursor points.
    At(usize, i64),
    /// `count` cells of `size` bytes, `stride` apart, which pass one by one through a buffer on the stack.
    Cells { cursor: usize, offset: i64, stride: i64, size: u8, count: u8 },
    /// An entry of the pool.
    Constant(usize),
    /// The cursor itself.
    Cursor(usize),
    /// The number of positions that a level has left.
    Left(usize),
    /// So many bytes into the stack frame.
    Stack(usize),
}

/// What positions from data add to the address of a load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shift {
    /// Lanes of 32 bits, none of them negative.
    pub positions: Value,
    /// The bytes from one position to the next.
    pub step: i32,
    /// Unless all lanes have one position, the lane of the first cell. The others have the next lanes.
    pub lane: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Value(Value),
    Memory(Address),
}

impl From<Value> for Operand {
    fn from(value: Value) -> Operand {
        Operand::Value(value)
    }
}

impl From<Address> for Operand {
    fn from(address: Address) -> Operand {
        Operand::Memory(address)
    }
}

/// Where the result of an instruction may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// In any register.
    Plain,
    /// In the register of `third`, which it overwrites, as a multiply-add does.
    Tied,
    /// In none: the value is what `second` holds, and nothing will change that. So its users may read it from there.
    Lazy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub opcode: Opcode,
    pub form: Form,
    pub first: Option<Value>,
    /// The only operand that can be an address.
    pub second: Operand,
    /// An instruction that has no result writes this to `second`.
    pub third: Option<Value>,
    /// Which of [`Address::Cells`] to move, or else a mask for the opcode.
    pub mask: Option<Value>,
    /// It moves the address that `second` is.
    pub shift: Option<Shift>,
}

impl Instruction {
    pub fn of_one(opcode: Opcode, operand: impl Into<Operand>) -> Instruction {
        Instruction {
            opcode,
            form: Form::Plain,
            first: None,
            second: operand.into(),
            third: None,
            mask: None,
            shift: None,
        }
    }

    pub fn of_two(opcode: Opcode, first: Value, second: impl Into<Operand>) -> Instruction {
        Instruction { first: Some(first), ..Instruction::of_one(opcode, second) }
    }

    pub fn and_third(self, third: Value) -> Instruction {
        Instruction { third: Some(third), ..self }
    }

    pub fn tied_to(self, third: Value) -> Instruction {
        Instruction { form: Form::Tied, ..self.and_third(third) }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn masked(self, mask: Value) -> Instruction {
        Instruction { mask: Some(mask), ..self }
    }

    pub fn shifted(self, shift: Option<Shift>) -> Instruction {
        Instruction { shift, ..self }
    }

    pub fn lazy(self) -> Instruction {
        Instruction { form: Form::Lazy, ..self }
    }

    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let second = match self.second {
            Operand::Value(value) => Some(value),
            Operand::Memory(_) => self.shift.map(|shift| shift.positions),
        };
        [self.first, second, self.third, self.mask].into_iter().flatten()
    }
}

/// Scalar code that runs the loop of a level.
#[derive(Clone, Copy, Debug)]
pub enum Control {
    /// Works out the positions that the clips leave, and moves the cursors to the first.
    Enter,
    /// Puts the cursors back where `Enter` found them.
    Leave,
    /// Sets the number of positions left, in a level without clips.
    Count(usize),
    /// Moves the cursors by so many positions.
    Advance(i64),
    /// Starts a loop of about `rounds` rounds, which is skipped if fewer than `unless_below` positions are left.
    Top { unless_below: Option<usize>, rounds: usize },
    /// Moves on by `step` positions, and goes round again if `need` are left.
    Bottom { step: usize, need: usize },
    /// Goes round again if the word at [`Control::FLAG`] is positive.
    Again,
}

impl Control {
    /// The buffer for cells, which is free at the end of a round.
    pub const FLAG: Address = Address::Stack(0);
}

#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// An instruction and its result.
    Vector(Instruction, Option<Value>),
    Control(usize, Control),
    /// Asks for the cache line so many bytes from where a cursor points.
    Prefetch(usize, i64),
    /// Asks for these `bytes` of the row that the lookup of a read will come to.
    Foresee {
        read: usize,
        offset: i64,
        bytes: usize,
    },
}

/// A whole kernel.
pub struct Listing {
    pub items: Vec<Item>,
    /// The class of each value.
    pub classes: Vec<Class>,
}
