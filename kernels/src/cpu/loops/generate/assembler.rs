//! Instructions whose operands have their places, between register allocation and the encoder.

use crate::InstructionSet;

/// Appends instructions to the code, through [`Encode`](super::target::Encode).
pub struct Assembler<'a> {
    pub code: &'a mut Vec<u8>,
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    pub set: InstructionSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    Register(u8),
    /// So many bytes from where a general register points.
    Memory(u8, i32),
    /// A position relative to the start of the code.
    Fixed(isize),
}

/// The operands of an [`Instruction`](super::instruction::Instruction).
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub result: Option<u8>,
    pub first: Option<u8>,
    pub second: Location,
    /// Unless it is tied, and so is in the register of the result.
    pub third: Option<u8>,
    #[cfg_attr(target_arch = "aarch64", expect(dead_code))]
    pub mask: Option<u8>,
}

impl Placed {
    pub fn copy(to: u8, from: Location) -> Placed {
        Placed { result: Some(to), first: None, second: from, third: None, mask: None }
    }

    pub fn store(to: Location, from: u8) -> Placed {
        Placed { result: None, first: None, second: to, third: Some(from), mask: None }
    }
}

/// An instruction on signed numbers of 64 bits. What it changes comes first, and a `u8` is a general register.
#[derive(Clone, Copy, Debug)]
pub enum General {
    Copy(Location, Location),
    /// Copies so many bytes from memory to memory.
    CopyCell(Location, Location, usize),
    /// As `CopyCell`, from `step` bytes further on for each unit of the 32 bits at `position`.
    CopyShiftedCell {
        to: Location,
        from: (u8, i32),
        position: Location,
        step: i32,
        size: usize,
    },
    /// Loads 32 bits, and extends them with zeros.
    LoadWord(u8, Location),
    /// Copies the lowest 32 bits of a vector register.
    FirstLane {
        to: u8,
        vector: u8,
    },
    Set(Location, i64),
    Add(Location, i64),
    AddProduct(Location, u8, i64),
    Subtract(u8, u8),
    Negate(u8),
    /// Divides the first [scratch](super::target::Encode::SCRATCH) register by a positive number, rounding down.
    Divide(u64),
    Max(u8, u8),
    Min(u8, u8),
    /// Sets the first to 0 if the second is negative.
    ClearIfNegative(u8, u8),
    /// Sets a bit for each lane of the mask in the register `mask`, and clears it for each other lane.
    BitsOfMask {
        bits: u8,
        mask: u8,
        wide: bool,
    },
    /// Asks the second-level cache for a line.
    Prefetch(Location),
}

/// When a jump is taken.
#[derive(Clone, Copy, Debug)]
pub enum Condition {
    Always,
    Below(Location, i64),
    /// Takes `step` off `left`, and jumps if at least `need` are left.
    CountDown {
        left: Location,
        step: i64,
        need: i64,
    },
    /// A general register, and the number of a bit.
    BitIsClear(u8, usize),
}

/// What a finished kernel asks of its prologue and its epilogue.
#[cfg_attr(target_arch = "aarch64", expect(dead_code))]
pub struct StackFrame<'a> {
    /// The frame starts at the stack pointer. Both are aligned to a [slot](super::builder::SLOT).
    pub bytes: usize,
    /// A word of the frame that the kernel leaves alone.
    pub spare: Location,
    /// Holds each of the [`HOMES`](super::target::Encode::HOMES) that the kernel uses.
    pub homes: &'a [Option<u8>],
    /// Whether it has [streaming](super::blueprint::Traffic::Streaming) stores.
    pub streams: bool,
}
