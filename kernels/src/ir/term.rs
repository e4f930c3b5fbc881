//! Scalar terms: what a kernel computes at one point.

use super::{Affine, Scalar};
use crate::DType;

/// A value in a [`Term`]: the position of the instruction that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Val(pub usize);

/// A function of one value, with a result of the same type. From `Sqrt` on they take floats only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Negation, which wraps for integers.
    Neg,
    /// Magnitude, which wraps for integers.
    Abs,
    /// Logical for bool, bitwise for integers.
    Not,
    /// The square root, correctly rounded.
    Sqrt,
    /// Rounding down.
    Floor,
    /// Rounding up.
    Ceil,
    /// Rounding to the nearest whole number, ties to even.
    Round,
    /// Rounding toward zero.
    Trunc,
    /// eˣ.
    Exp,
    /// eˣ − 1.
    ExpM1,
    /// The natural logarithm.
    Log,
    /// log(1 + x).
    Log1p,
    /// The sine.
    Sin,
    /// The cosine.
    Cos,
    /// The inverse tangent.
    Atan,
    /// The hyperbolic tangent.
    Tanh,
    /// 1 / (1 + e⁻ˣ).
    Sigmoid,
    /// The error function.
    Erf,
    /// 1 − erf(x).
    Erfc,
}

/// A function of two values of one type, with a result of that type. Integers wrap and never trap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    /// The sum.
    Add,
    /// The difference.
    Sub,
    /// The product.
    Mul,
    /// The product of floats, but 0 where the first is 0, even if the second is infinite or NaN.
    MulOrZero,
    /// The quotient. For integers it rounds toward zero, and is 0 where the divisor is.
    Div,
    /// Rust's `%`, with the sign of the dividend. For integers it is 0 where the divisor is.
    Rem,
    /// C's `pow`, for floats.
    Pow,
    /// The greater, and NaN if either is. Either zero may stand for both. Takes bool too.
    Max,
    /// The lesser, likewise.
    Min,
    /// Logical for bool, bitwise for integers.
    And,
    /// Logical for bool, bitwise for integers.
    Or,
    /// Logical for bool, bitwise for integers.
    Xor,
    /// A shift to the left, by the second value modulo the width.
    Shl,
    /// A shift to the right, likewise; arithmetic for signed integers.
    Shr,
    /// The upper half of the product of two `u32`.
    MulHigh,
}

/// A comparison of two values of one type, which gives a bool. With NaN only `Ne` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    /// Equal.
    Eq,
    /// Not equal.
    Ne,
    /// Less.
    Lt,
    /// Less or equal.
    Le,
}

/// One step of a term. Its operands stand before it.
///
/// A half-precision value comes only from `Read`, `Const` or `Cast`, and goes only to `Cast` or to
/// a store that does not fold. Everything else computes in [`DType::arithmetic`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// The cell that the kernel's read of this number finds. Any byte but 0 reads as true.
    Read(usize),
    /// As `Read`, but at a position along one axis that a value gives. Only the CPU runs it.
    Lookup {
        /// Its index is 0 along `axis`, and it overlaps no store.
        read: usize,
        /// It has from 1 to [`Op::LONGEST_LOOKUP`] cells.
        axis: usize,
        /// An `i32` or an `i64`, which is clamped to the axis.
        position: Val,
    },
    /// A constant.
    Const(Scalar),
    /// The value of an index expression, wrapped to an integer type of 32 or 64 bits.
    Index(Affine),
    /// See [`Unary`].
    Unary(Unary, Val),
    /// See [`Binary`]. A back end may fuse a product into a sum only where a `Fma` says so, or in a fold.
    Binary(Binary, Val, Val),
    /// See [`Compare`].
    Compare(Compare, Val, Val),
    /// `a × b + c` of floats, rounded once where the hardware can.
    Fma(Val, Val, Val),
    /// The second value where the first, a bool, holds, else the third.
    Select(Val, Val, Val),
    /// Conversion as by Rust's `as`. To bool it is `!= 0`.
    Cast(Val),
    /// The same bits as another type of the same 32 or 64 bits.
    Bitcast(Val),
}

impl Op {
    /// The most cells along the axis of a lookup.
    pub const LONGEST_LOOKUP: usize = i32::MAX as usize;

    /// The number of the read that this takes a cell of.
    pub fn read_mut(&mut self) -> Option<&mut usize> {
        match self {
            Op::Read(read) | Op::Lookup { read, .. } => Some(read),
            _ => None,
        }
    }

    /// Whether this has operands, and its value follows from them alone.
    pub fn is_function(&self) -> bool {
        !matches!(self, Op::Read(_) | Op::Lookup { .. } | Op::Const(_) | Op::Index(_))
    }

    /// The values that this uses.
    pub fn operands(&self) -> impl Iterator<Item = Val> + use<> {
        let operands = match *self {
            Op::Read(_) | Op::Const(_) | Op::Index(_) => [None; 3],
            Op::Lookup { position: a, .. } | Op::Unary(_, a) | Op::Cast(a) | Op::Bitcast(a) => {
                [Some(a), None, None]
            }
            Op::Binary(_, a, b) | Op::Compare(_, a, b) => [Some(a), Some(b), None],
            Op::Fma(a, b, c) | Op::Select(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        operands.into_iter().flatten()
    }

    /// The same step on other values.
    pub fn map_operands(&self, mut map: impl FnMut(Val) -> Val) -> Op {
        match *self {
            Op::Read(_) | Op::Const(_) | Op::Index(_) => self.clone(),
            Op::Lookup { read, axis, position } => Op::Lookup { read, axis, position: map(position) },
            Op::Unary(op, a) => Op::Unary(op, map(a)),
            Op::Binary(op, a, b) => Op::Binary(op, map(a), map(b)),
            Op::Compare(op, a, b) => Op::Compare(op, map(a), map(b)),
            Op::Fma(a, b, c) => Op::Fma(map(a), map(b), map(c)),
            Op::Select(a, b, c) => Op::Select(map(a), map(b), map(c)),
            Op::Cast(a) => Op::Cast(map(a)),
            Op::Bitcast(a) => Op::Bitcast(map(a)),
        }
    }
}

/// A step and the type of its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Instr {
    /// The step.
    pub op: Op,
    /// The type of its value.
    pub dtype: DType,
}

/// Straight-line scalar steps in SSA form.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Term {
    /// The steps; `Val(i)` is the value of step `i`.
    pub instrs: Vec<Instr>,
}

impl Term {
    /// Appends a step.
    pub fn push(&mut self, op: Op, dtype: DType) -> Val {
        self.instrs.push(Instr { op, dtype });
        Val(self.instrs.len() - 1)
    }

    /// The step that makes `value`.
    pub fn op(&self, value: Val) -> &Op {
        &self.instrs[value.0].op
    }

    /// The type of `value`.
    pub fn dtype(&self, value: Val) -> DType {
        self.instrs[value.0].dtype
    }

    /// The constant that `value` is, if it is one.
    pub fn as_const(&self, value: Val) -> Option<Scalar> {
        match *self.op(value) {
            Op::Const(scalar) => Some(scalar),
            _ => None,
        }
    }

    /// The read and the axis of each lookup.
    pub fn lookups(&self) -> impl Iterator<Item = (usize, usize)> {
        self.instrs.iter().filter_map(|instr| match instr.op {
            Op::Lookup { read, axis, .. } => Some((read, axis)),
            _ => None,
        })
    }

    /// Whether the read of this number is the table of a lookup.
    pub fn looks_up(&self, read: usize) -> bool {
        self.lookups().any(|lookup| lookup.0 == read)
    }

    /// Drops the steps that no root needs, and renumbers the roots and the reads. Tells which of the `reads` are left.
    pub fn prune<'a>(&mut self, roots: impl IntoIterator<Item = &'a mut Val>, reads: usize) -> Vec<bool> {
        let roots: Vec<&mut Val> = roots.into_iter().collect();
        let (mut live, mut used) = (vec![false; self.instrs.len()], vec![false; reads]);
        roots.iter().for_each(|root| live[root.0] = true);
        for (position, instr) in self.instrs.iter().enumerate().rev() {
            if live[position] {
                instr.op.operands().for_each(|operand| live[operand.0] = true);
                if let Op::Read(read) | Op::Lookup { read, .. } = instr.op {
                    used[read] = true;
                }
            }
        }
        let numbers: Vec<usize> = used
            .iter()
            .scan(0, |next, &used| Some(std::mem::replace(next, *next + usize::from(used))))
            .collect();
        let mut moved = Vec::with_capacity(live.len());
        for (instr, live) in std::mem::take(&mut self.instrs).into_iter().zip(live) {
            moved.push(Val(self.instrs.len()));
            if live {
                let mut op = instr.op.map_operands(|operand| moved[operand.0]);
                op.read_mut().into_iter().for_each(|read| *read = numbers[*read]);
                self.push(op, instr.dtype);
            }
        }
        roots.into_iter().for_each(|root| *root = moved[root.0]);
        used
    }

    /// Appends the cell of a read.
    pub fn read(&mut self, read: usize, dtype: DType) -> Val {
        self.push(Op::Read(read), dtype)
    }

    /// Appends a constant.
    pub fn constant(&mut self, scalar: Scalar) -> Val {
        self.push(Op::Const(scalar), scalar.dtype)
    }

    /// Appends a number with the type of `like`.
    pub fn number(&mut self, like: Val, number: f64) -> Val {
        self.constant(Scalar::from_f64(self.dtype(like), number))
    }

    /// Appends an index expression.
    pub fn index(&mut self, index: Affine, dtype: DType) -> Val {
        self.push(Op::Index(index), dtype)
    }

    /// Appends a function of one value.
    pub fn unary(&mut self, op: Unary, a: Val) -> Val {
        self.push(Op::Unary(op, a), self.dtype(a))
    }

    /// Appends a function of two values.
    pub fn binary(&mut self, op: Binary, a: Val, b: Val) -> Val {
        self.push(Op::Binary(op, a, b), self.dtype(a))
    }

    /// Appends a comparison.
    pub fn compare(&mut self, op: Compare, a: Val, b: Val) -> Val {
        self.push(Op::Compare(op, a, b), DType::Bool)
    }

    /// Appends `a × b + c`.
    pub fn fma(&mut self, a: Val, b: Val, c: Val) -> Val {
        self.push(Op::Fma(a, b, c), self.dtype(a))
    }

    /// Appends a choice.
    pub fn select(&mut self, condition: Val, then: Val, otherwise: Val) -> Val {
        self.push(Op::Select(condition, then, otherwise), self.dtype(then))
    }

    /// Appends a conversion, unless `a` has that type already.
    pub fn cast(&mut self, a: Val, dtype: DType) -> Val {
        if self.dtype(a) == dtype { a } else { self.push(Op::Cast(a), dtype) }
    }
}

/// How the terms of many points become one cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// The sum. A long sum of floats is made of partial sums, split the same way at any thread count.
    /// That of bools is whether any is true.
    Sum,
    /// As [`Binary::Max`].
    Max,
    /// As [`Binary::Min`].
    Min,
}

impl Fold {
    /// The value of a cell that receives no term.
    pub fn neutral(self, dtype: DType) -> Scalar {
        match self {
            Fold::Sum => Scalar::from_i128(dtype, 0),
            Fold::Max => Scalar::lowest(dtype),
            Fold::Min => Scalar::highest(dtype),
        }
    }

    /// The function that folds one more term in.
    pub fn binary(self) -> Binary {
        match self {
            Fold::Sum => Binary::Add,
            Fold::Max => Binary::Max,
            Fold::Min => Binary::Min,
        }
    }
}
