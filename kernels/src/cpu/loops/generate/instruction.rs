//! Vector instructions on numbered values, between lowering and register allocation.

/// A vector or a mask. Only accumulators are written more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A kind of register. Under AVX2, masks are vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Vector,
    Mask,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Map {
    X0F = 1,
    X0F38 = 2,
    X0F3A = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Prefix {
    Plain = 0,
    P66 = 1,
    PF3 = 2,
    PF2 = 3,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Length {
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
    pub prefix: Prefix,
    pub map: Map,
    pub byte: u8,
    pub w: bool,
    pub length: Length,
    pub result: Class,
    pub commutes: bool,
}

impl Opcode {
    pub const LOAD: Opcode = Opcode::float(0x10, false);
    pub const STORE: Opcode = Opcode::float(0x11, false);
    pub const LOAD_MASK: Opcode = Opcode::masks(0x90, false);
    pub const STORE_MASK: Opcode = Opcode::masks(0x91, false);

    pub const fn new(prefix: Prefix, map: Map, byte: u8, w: bool) -> Opcode {
        Opcode { prefix, map, byte, w, length: Length::Full, result: Class::Vector, commutes: false }
    }

    /// One of the instructions that come in a `ps` and a `pd` form.
    pub const fn float(byte: u8, wide: bool) -> Opcode {
        Opcode::new(if wide { Prefix::P66 } else { Prefix::Plain }, Map::X0F, byte, wide)
    }

    /// An instruction with the prefix 66, as nearly all others have.
    pub const fn packed(map: Map, byte: u8, w: bool) -> Opcode {
        Opcode::new(Prefix::P66, map, byte, w)
    }

    pub const fn masks(byte: u8, l: bool) -> Opcode {
        Opcode { length: Length::Masks(l), result: Class::Mask, ..Opcode::float(byte, false) }
    }

    pub const fn partial(self) -> Opcode {
        Opcode { length: Length::Partial, ..self }
    }

    pub const fn short(self) -> Opcode {
        Opcode { length: Length::Short, ..self }
    }

    pub const fn commuting(self) -> Opcode {
        Opcode { commutes: true, ..self }
    }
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

/// How an instruction uses its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A function of `first` and `second`.
    Plain,
    /// The same, but 0 outside the mask.
    Zeroing,
    /// The same, but `third` outside the mask.
    Merging,
    /// `first × second + third`.
    Fma,
    /// A function of all three, with `third` in the immediate byte.
    Blend,
    /// A function of `second`, encoded like a store into the result.
    Extract,
    /// Writes `third` to `second`.
    Store,
    /// The value is what `second` holds, and nothing will change that. So its users may read it from there.
    Lazy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instruction {
    pub opcode: Opcode,
    pub form: Form,
    pub first: Option<Value>,
    /// The operand that may be in memory.
    pub second: Operand,
    pub third: Option<Value>,
    /// An AVX-512 mask, or under either set, which of [`Address::Cells`] to move.
    pub mask: Option<Value>,
    pub immediate: Option<u8>,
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
            immediate: None,
        }
    }

    pub fn of_two(opcode: Opcode, first: Value, second: impl Into<Operand>) -> Instruction {
        Instruction { first: Some(first), ..Instruction::of_one(opcode, second) }
    }

    pub fn with(self, immediate: u8) -> Instruction {
        Instruction { immediate: Some(immediate), ..self }
    }

    pub fn in_form(self, form: Form) -> Instruction {
        Instruction { form, ..self }
    }

    pub fn masked(self, form: Form, mask: Value) -> Instruction {
        Instruction { form, mask: Some(mask), ..self }
    }

    pub fn and_third(self, form: Form, third: Value) -> Instruction {
        Instruction { form, third: Some(third), ..self }
    }

    pub fn operands(&self) -> impl Iterator<Item = Value> + use<> {
        let second = match self.second {
            Operand::Value(value) => Some(value),
            Operand::Memory(_) => None,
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
}

#[derive(Clone, Copy, Debug)]
pub enum Item {
    /// An instruction and its result.
    Vector(Instruction, Option<Value>),
    Control(usize, Control),
    /// Asks for the cache line so many bytes from where a cursor points.
    Prefetch(usize, i64),
}

/// A whole kernel.
pub struct Listing {
    pub items: Vec<Item>,
    /// The class of each value.
    pub classes: Vec<Class>,
}
