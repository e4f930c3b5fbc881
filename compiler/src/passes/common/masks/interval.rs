//! Interval arithmetic, written as a term.

use einfach_kernels::DType;
use einfach_kernels::ir::{Binary, Compare, Op, Scalar, Unary, Val};

use crate::graph::cell::Cell;

/// The least and the greatest that a value may be. Of a bool they tell whether it must hold, and whether it may.
/// Floats that may not be finite have NaN for both, which no comparison is sure of.
#[derive(Clone, Copy)]
pub(super) struct Interval<'t> {
    pub least: Cell<'t>,
    pub greatest: Cell<'t>,
}

impl<'t> Interval<'t> {
    pub fn new(least: Cell<'t>, greatest: Cell<'t>) -> Interval<'t> {
        Interval { least, greatest }
    }

    /// Any value of a type, in the term of `beside`.
    pub fn anything(beside: Cell<'t>, dtype: DType) -> Interval<'t> {
        let ends = match dtype.is_float() {
            true => [Scalar::from_f64(dtype, f64::NAN); 2],
            false => [Scalar::lowest(dtype), Scalar::highest(dtype)],
        };
        Interval::new(beside.constant(ends[0]), beside.constant(ends[1]))
    }

    /// This interval where `holds`, and where its floats are finite.
    pub fn provided(self, holds: Cell<'t>) -> Interval<'t> {
        let (dtype, anything) = (self.least.dtype(), Interval::anything(holds, self.least.dtype()));
        let is_finite = || self.least.abs().lt(f64::INFINITY) & self.greatest.abs().lt(f64::INFINITY);
        let holds = if dtype.is_float() { holds & is_finite() } else { holds };
        Interval::new(
            holds.select(self.least, anything.least),
            holds.select(self.greatest, anything.greatest),
        )
    }

    pub fn is_exact(self) -> bool {
        self.least.value() == self.greatest.value()
    }

    fn map(self, f: impl Fn(Cell<'t>) -> Cell<'t>) -> Interval<'t> {
        Interval::new(f(self.least), f(self.greatest))
    }

    fn zip(self, op: Binary, other: Interval<'t>) -> Interval<'t> {
        Interval::new(self.least.binary(op, other.least), self.greatest.binary(op, other.greatest))
    }

    fn reversed(self) -> Interval<'t> {
        Interval::new(self.greatest, self.least)
    }

    fn always(self) -> Cell<'t> {
        self.least.constant(Scalar::highest(DType::Bool))
    }

    /// That of a step with operands, which is of type `dtype`, unless there is no rule for it.
    pub fn of_step(op: &Op, dtype: DType, of: impl Fn(Val) -> Interval<'t>) -> Option<Interval<'t>> {
        Some(match *op {
            Op::Unary(Unary::Not, a) => of(a).reversed().map(|end| !end),
            Op::Unary(Unary::Neg, a) => of(a).negated(),
            Op::Unary(Unary::Abs, a) => {
                let (a, negated) = (of(a), of(a).negated());
                let both = a.zip(Binary::Max, negated);
                let nearest = Interval::new(both.least.binary(Binary::Max, 0), both.greatest);
                if dtype.is_signed_integer() {
                    nearest.provided(a.least.gt(a.least.constant(Scalar::lowest(dtype))))
                } else if dtype.is_float() {
                    nearest
                } else {
                    a
                }
            }
            Op::Unary(op @ (Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc), a) => {
                of(a).map(|end| end.unary(op))
            }
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) if dtype == DType::Bool => of(a).zip(op, of(b)),
            Op::Binary(op @ (Binary::Max | Binary::Min), a, b) => of(a).zip(op, of(b)),
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) => of(a).sum(op, of(b)),
            Op::Binary(Binary::Mul, a, b) => of(a).scaled(of(b)).or_else(|| of(b).scaled(of(a)))?,
            Op::Binary(op @ (Binary::Div | Binary::Shr), a, b) => {
                of(b).least.as_number().filter(|&number| of(b).is_exact() && number > 0.0)?;
                of(a).zip(op, of(b)).provided(of(a).always())
            }
            Op::Compare(op, a, b) => of(a).compared(op, of(b)),
            Op::Select(condition, a, b) if dtype == DType::Bool => {
                let (condition, a, b) = (of(condition), of(a), of(b));
                let opposite = condition.reversed().map(|end| !end);
                condition.zip(Binary::And, a).zip(Binary::Or, opposite.zip(Binary::And, b))
            }
            Op::Cast(a) => of(a).cast(dtype)?,
            _ => return None,
        })
    }

    fn negated(self) -> Interval<'t> {
        let zero = self.least.like(0);
        Interval::new(zero, zero).sum(Binary::Sub, self)
    }

    /// A sum or a difference, which is anything if an end wraps.
    fn sum(self, op: Binary, other: Interval<'t>) -> Interval<'t> {
        let other = if op == Binary::Sub { other.reversed() } else { other };
        let result = self.zip(op, other);
        let is_sound = |before: Cell<'t>, step: Cell<'t>, after: Cell<'t>| {
            let moved_back = if op == Binary::Sub { before.lt(after) } else { after.lt(before) };
            step.lt(0).eq(moved_back)
        };
        result.provided(match self.least.dtype().is_float() {
            true => self.always(),
            false => {
                is_sound(self.least, other.least, result.least)
                    & is_sound(self.greatest, other.greatest, result.greatest)
            }
        })
    }

    /// The product with a constant.
    fn scaled(self, factor: Interval<'t>) -> Option<Interval<'t>> {
        let number = factor.least.as_number().filter(|&number| factor.is_exact() && number != 0.0)?;
        let result = if number < 0.0 { self.reversed() } else { self }.zip(Binary::Mul, factor);
        let dtype = self.least.dtype();
        if dtype.is_float() {
            return Some(result.provided(self.always()));
        }
        let reach = (Scalar::highest(dtype).to_f64() / 2.0 / number.abs()).floor();
        let least = if dtype.is_signed_integer() { -reach } else { 0.0 };
        Some(result.provided(self.greatest.le(reach) & self.least.like(least).le(self.least)))
    }

    fn compared(self, op: Compare, other: Interval<'t>) -> Interval<'t> {
        let (below, above) = (self.greatest.lt(other.least), other.greatest.lt(self.least));
        let (at_most, at_least) = (self.greatest.le(other.least), other.greatest.le(self.least));
        match op {
            Compare::Lt => Interval::new(below, !at_least),
            Compare::Le => Interval::new(at_most, !above),
            Compare::Eq => Interval::new(at_most & at_least, !(below | above)),
            Compare::Ne => Interval::new(below | above, !(at_most & at_least)),
        }
    }

    fn cast(self, to: DType) -> Option<Interval<'t>> {
        let (from, result) = (self.least.dtype(), self.map(|end| end.cast(to)));
        if to == DType::Bool {
            let zero = self.least.like(0);
            return Some(self.compared(Compare::Ne, Interval::new(zero, zero)));
        }
        if to.is_float() {
            return (to == to.arithmetic()).then(|| result.provided(self.always()));
        }
        if from.is_float() {
            return None;
        }
        let fits = |limit: Scalar| {
            self.least.constant(Scalar::from_i128(
                from,
                limit.to_i128().clamp(Scalar::lowest(from).to_i128(), Scalar::highest(from).to_i128()),
            ))
        };
        Some(
            result.provided(
                fits(Scalar::lowest(to)).le(self.least) & self.greatest.le(fits(Scalar::highest(to))),
            ),
        )
    }
}
