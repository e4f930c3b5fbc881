//! What an instruction set must supply. The files beside this one are shared, and know of it only what is here.
//!
//! An instruction set is a folder that defines [`Opcode`] and implements these four traits. It picks instructions
//! with [`Arithmetic`] and [`Transfer`], where [`compose`](super::compose) and [`Part`] have ways around those that it
//! lacks. [`Describe`] tells the register allocator how they take their operands, and [`Encode`] writes their bytes.
//!
//! `wide` says that lanes have 64 bits. Whether masks are vectors or have registers of their own is the instruction
//! set's choice: shared code only passes them on, and joins them as [`DType::Bool`].

use super::super::lane_term::{LaneTerm, Step};
#[cfg(target_arch = "aarch64")]
pub use super::aarch64::Opcode;
use super::assembler::{Condition, General, Placed, StackFrame};
use super::instruction::{Address, Class, Instruction, Shift, Value, Vector};
use super::memory::Part;
#[cfg(target_arch = "x86_64")]
pub use super::x86::Opcode;
use crate::ir::{Binary, Compare, Unary, Val};
use crate::{DType, InstructionSet};

/// The instructions that compute with registers, as methods of a [`Builder`](super::builder::Builder).
///
/// Each step means what the IR says, in the types that a [`LaneTerm`] leaves.
pub trait Arithmetic {
    /// Whether `set` is one of this folder's, and has instructions for every step of `term`.
    fn supports(set: InstructionSet, term: &LaneTerm) -> bool;

    fn unary(&mut self, op: Unary, dtype: DType, a: Value) -> Value;

    fn binary(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value;

    /// `a × b + c`, rounded once.
    fn fma(&mut self, wide: bool, a: Value, b: Value, c: Value) -> Value;

    fn cast(&mut self, a: Vector, from: DType, to: DType) -> Vector;

    /// As in [`Step::RoundToHalf`].
    fn round_to_half(&mut self, a: Value) -> Value;

    /// The mask where the comparison holds, or where it does not.
    fn compare(&mut self, op: Compare, negated: bool, dtype: DType, a: Value, b: Value) -> Value;

    /// The mask of the lanes whose bits are set.
    fn mask(&mut self, bits: u32, wide: bool) -> Value;

    /// The same mask for lanes of the other width.
    fn resize_mask(&mut self, mask: Vector) -> Vector;

    fn select(&mut self, wide: bool, mask: Value, then: Value, otherwise: Value) -> Value;

    /// `value` where `mask` holds, and 0 elsewhere.
    fn keep(&mut self, wide: bool, mask: Value, value: Value) -> Value;

    /// Exchanges each pair of neighbouring runs of `bytes` bytes: a power of two, from 4 to half a register.
    fn swap(&mut self, value: Value, bytes: usize) -> Value;

    /// Within each 128 bits, the lanes of `a` and `b` in turn: from their lower halves, and from their upper ones.
    fn interleave(&mut self, wide: bool, a: Value, b: Value) -> [Value; 2];

    /// Within each 128 bits, two of the 32-bit words of `a` and then two of `b`.
    fn pick(&mut self, a: Value, b: Value, words: [usize; 4]) -> Value;

    /// A better way to take a step than the methods above would find, or the only way for a [`Step::Scale`].
    fn shortcut(
        &mut self,
        _: &LaneTerm,
        _: &Step,
        _: DType,
        _value: &dyn Fn(Val) -> Vector,
    ) -> Option<Vector> {
        None
    }

    /// `total + terms` where `mask` holds and `total` elsewhere, if one instruction does that.
    fn add_where(&mut self, _: DType, _mask: Value, _total: Value, _terms: Value) -> Option<Value> {
        None
    }
}

/// The instructions that move cells, as methods of a [`Builder`](super::builder::Builder).
///
/// They widen and narrow [storage](super::super::lane_term::storage) types, and touch no cell that does not count.
/// A `depth` is as in [`compute_within`](super::builder::Builder::compute_within).
pub trait Transfer {
    /// A register with the cell at `address` in every lane.
    fn broadcast(&mut self, depth: usize, address: Address, shift: Option<Shift>, dtype: DType) -> Value;

    /// The lanes that do not count may hold anything. `stable` says that the kernel does not change the cells.
    fn load_part(&mut self, part: &Part, stable: bool) -> Value;

    fn store_part(&mut self, part: &Part, value: Value);

    /// `register`, with the 128 bits at `address` as its piece of this number. Later pieces may be lost.
    fn load_piece(&mut self, depth: usize, address: Address, register: Value, piece: usize) -> Value;

    /// Writes the 128 bits that are the piece of this number.
    fn store_piece(&mut self, address: Address, register: Value, piece: usize);
}

/// What the register allocator must know of an [`Opcode`].
pub trait Describe {
    /// Copies `second`, which is a register or memory, into the result.
    fn copy(class: Class) -> Self;

    /// Writes `third` to `second`, in at most a [slot](super::builder::SLOT).
    fn store(class: Class) -> Self;

    fn result(self) -> Class;

    /// Whether `first` and `second` may change places.
    fn commutes(self) -> bool;

    /// Whether a value that is in memory can stay there as `second`. Every other operand is loaded first.
    fn reads_memory(self) -> bool;

    /// The same work in a form that is [tied](super::instruction::Form::Tied) to an operand that `is_spent`, if there
    /// is one. That saves a copy.
    fn retie(
        instruction: Instruction,
        is_spent: impl Fn(Value) -> bool,
        in_register: impl Fn(Value) -> bool,
    ) -> Option<Instruction>;
}

/// The registers, the bytes and the calling convention, as methods of an [`Assembler`](super::assembler::Assembler).
///
/// Any location, number and jump must work. Where an instruction has too few bits for one, or takes no memory, the
/// encoder goes through the first of [`SCRATCH`](Encode::SCRATCH) or through a register that is in none of these lists.
pub trait Encode {
    const STACK_POINTER: u8;
    /// General registers for short use. The first keeps its value only through instructions that name it, and
    /// hold no number beyond a byte.
    const SCRATCH: [u8; 3];
    /// The general registers for cursors and counts, those that a kernel need not preserve first.
    const HOMES: &'static [u8];
    /// The bytes of code and constants within which any instruction reaches any constant.
    const REACH: usize;
    /// The byte between kernels.
    const PADDING: u8;

    /// For each [`Class`], a bit for each register that can hold a value.
    fn registers(set: InstructionSet) -> [u32; 2];

    fn vector(&mut self, opcode: Opcode, operands: Placed);

    fn general(&mut self, instruction: General);

    /// A jump that still has to be [aimed](Encode::aim). Returns the position after it.
    fn jump(&mut self, condition: Condition) -> usize;

    fn aim(&mut self, jump: usize, position: usize);

    /// Saves what the caller expects back, makes the frame, and puts the kernel's argument in the register `argument`.
    fn prologue(&mut self, frame: &StackFrame, argument: u8);

    /// Undoes the prologue, and returns.
    fn epilogue(&mut self, frame: &StackFrame);

    /// # Safety
    ///
    /// A prologue starts at `entry`, and its kernel is safe to run with these cursors.
    unsafe fn call(entry: *const u8, cursors: *const i64);
}
