//! Values that append steps as they are combined, so that the functions read as arithmetic.

use std::cell::RefCell;
use std::ops;

use super::Sink;
use super::fits::Fit;
use crate::DType;
use crate::ir::{Binary, Compare, Op, Scalar, Unary, Val};

/// A value of any type in a sink.
#[derive(Clone, Copy)]
pub struct Number<'a, 'sink> {
    sink: &'a RefCell<&'sink mut dyn Sink>,
    pub value: Val,
    dtype: DType,
}

/// A value, or a literal that takes the type of the value beside it.
pub trait Operand: Copy {
    fn beside(self, other: Number) -> Val;
}

impl Operand for Number<'_, '_> {
    fn beside(self, _: Number) -> Val {
        self.value
    }
}

impl Operand for f64 {
    fn beside(self, other: Number) -> Val {
        other.step(Op::Const(Scalar::from_f64(other.dtype, self)), other.dtype).value
    }
}

impl Operand for u64 {
    fn beside(self, other: Number) -> Val {
        other.step(Op::Const(Scalar::from_i128(other.dtype, self.into())), other.dtype).value
    }
}

impl<'a, 'sink> Number<'a, 'sink> {
    pub fn new(sink: &'a RefCell<&'sink mut dyn Sink>, value: Val, dtype: DType) -> Self {
        Number { sink, value, dtype }
    }

    fn step(self, op: Op, dtype: DType) -> Self {
        Number { value: self.sink.borrow_mut().push(op, dtype), dtype, ..self }
    }

    /// One of two things, by whether this has 32 bits or 64.
    pub fn by_width<T>(self, single: T, double: T) -> T {
        if self.dtype.size() == 4 { single } else { double }
    }

    pub fn width(self) -> u64 {
        self.by_width(32, 64)
    }

    /// The number of stored bits in the significand of a float of this width.
    pub fn fraction_bits(self) -> u64 {
        self.by_width(23, 52)
    }

    /// The bias of the exponent of a float of this width.
    pub fn bias(self) -> u64 {
        self.by_width(127, 1023)
    }

    /// A literal of this type.
    pub fn like(self, literal: impl Operand) -> Self {
        Number { value: literal.beside(self), ..self }
    }

    pub fn unary(self, op: Unary) -> Self {
        self.step(Op::Unary(op, self.value), self.dtype)
    }

    pub fn binary(self, op: Binary, other: impl Operand) -> Self {
        self.step(Op::Binary(op, self.value, other.beside(self)), self.dtype)
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    /// `self × factor + addend`.
    pub fn fma(self, factor: impl Operand, addend: impl Operand) -> Self {
        self.step(Op::Fma(self.value, factor.beside(self), addend.beside(self)), self.dtype)
    }

    pub fn below(self, other: impl Operand) -> Self {
        self.step(Op::Compare(Compare::Lt, self.value, other.beside(self)), DType::Bool)
    }

    pub fn above(self, other: impl Operand) -> Self {
        self.like(other).below(self)
    }

    pub fn equals(self, other: impl Operand) -> Self {
        self.step(Op::Compare(Compare::Eq, self.value, other.beside(self)), DType::Bool)
    }

    /// This value, but `other` where `condition` holds.
    pub fn unless(self, condition: Self, other: impl Operand) -> Self {
        self.step(Op::Select(condition.value, other.beside(self), self.value), self.dtype)
    }

    /// Clamps from above, and keeps NaN.
    pub fn at_most(self, limit: f64) -> Self {
        self.binary(Binary::Min, limit)
    }

    /// Clamps from below, and keeps NaN.
    pub fn at_least(self, limit: f64) -> Self {
        self.binary(Binary::Max, limit)
    }

    /// The same bits, as an unsigned integer.
    pub fn bits(self) -> Self {
        self.step(Op::Bitcast(self.value), self.by_width(DType::U32, DType::U64))
    }

    /// The same bits, as a signed integer.
    pub fn signed(self) -> Self {
        self.step(Op::Bitcast(self.value), self.by_width(DType::I32, DType::I64))
    }

    /// The same bits, as a float.
    pub fn float(self) -> Self {
        self.step(Op::Bitcast(self.value), self.by_width(DType::F32, DType::F64))
    }

    /// The float nearest to this integer.
    pub fn to_float(self) -> Self {
        self.cast(self.by_width(DType::F32, DType::F64))
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.step(Op::Cast(self.value), dtype)
    }

    /// The sign bit of a float, in its place.
    pub fn sign(self) -> Self {
        self.bits() & (1 << (self.width() - 1))
    }

    /// Negates a float where `sign` has its top bit set. No other bit may be.
    pub fn flip(self, sign: Self) -> Self {
        (self.bits() ^ sign).float()
    }

    /// The upper half of a float's digits, so that the product of two such is exact.
    pub fn upper_half(self) -> Self {
        (self.bits() & (u64::MAX << self.by_width(12, 27))).float()
    }

    pub fn polynomial(self, fit: &Fit) -> Self {
        let coefficients = self.by_width(fit.single, fit.double);
        if let Some(value) = self.sink.borrow_mut().polynomial(self.value, coefficients, self.dtype) {
            return Number { value, ..self };
        }
        let (&leading, rest) = coefficients.split_last().expect("a fit has coefficients");
        rest.iter().rev().fold(self.like(leading), |sum, &coefficient| sum.fma(self, coefficient))
    }

    /// 2ⁿ for this whole float `n`, which must be the exponent of a normal number.
    pub fn power_of_two(self) -> Self {
        // Adding 2^fraction_bits leaves the biased exponent in the lowest bits.
        let shifted = self + ((1u64 << self.fraction_bits()) + self.bias()) as f64;
        (shifted.bits() << self.fraction_bits()).float()
    }

    /// See [`Sink::scale`]. Cells that are not live never meet a subnormal, which is slow on many processors.
    pub fn scale(self, n: Self, live: Self) -> Self {
        if let Some(value) = self.sink.borrow_mut().scale(self.value, n.value, live.value, self.dtype) {
            return Number { value, ..self };
        }
        // 2ⁿ itself may not be a normal number, but its two halves are.
        let (zero, digits) = (self.like(0.0), self.fraction_bits());
        let both = (zero.unless(live, n) + ((1u64 << digits) + 2 * self.bias()) as f64).bits();
        let half = both >> 1;
        zero.unless(live, self) * (half << digits).float() * ((both - half) << digits).float()
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident,)*) => {$(
        impl<T: Operand> ops::$name<T> for Number<'_, '_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(Binary::$op, other)
            }
        }
    )*};
}

operators! {
    Add add Add, Sub sub Sub, Mul mul Mul, Div div Div,
    BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr,
}

impl ops::Neg for Number<'_, '_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl ops::Not for Number<'_, '_> {
    type Output = Self;

    fn not(self) -> Self {
        debug_assert_eq!(self.dtype, DType::Bool);
        self.unary(Unary::Not)
    }
}
