//! The steps of a lane term on whole vectors of points, with the shortcuts that their operands allow.

use smallvec::SmallVec;

use super::super::lane_term::{LaneTerm, Step};
use super::builder::Builder;
use super::instruction::{Value, Vector, is_wide};
use super::target::Arithmetic;
use crate::DType;
use crate::ir::{Binary, Op, Scalar, Val};

/// How many vectors go through the lane term side by side. More would only use up registers.
pub const INTERLEAVED: usize = 4;

impl Builder<'_> {
    /// Applies `f` register by register. Only masks can differ in width.
    pub fn zip(&mut self, a: Vector, b: Vector, f: impl Fn(&mut Builder, Value, Value) -> Value) -> Vector {
        let b = self.mask_as(b, a.is_wide());
        Vector::build(a.is_wide(), |part| f(self, a.parts()[part], b.parts()[part]))
    }

    /// The same mask for lanes of the given width.
    pub fn mask_as(&mut self, mask: Vector, wide: bool) -> Vector {
        if mask.is_wide() == wide { mask } else { self.resize_mask(mask) }
    }

    /// The fold of the lanes of `value`, in every lane.
    pub fn fold_lanes(&mut self, op: Binary, dtype: DType, mut value: Value) -> Value {
        let mut bytes = 2 * self.lanes;
        while bytes >= dtype.size() {
            let swapped = self.swap(value, bytes);
            (value, bytes) = (self.binary(op, dtype, swapped, value), bytes / 2);
        }
        value
    }

    /// Takes all of `xs` through each coefficient in turn, so that none waits for its own last step.
    pub fn polynomial(&mut self, xs: &[Vector], coefficients: &[Scalar]) -> SmallVec<[Vector; INTERLEAVED]> {
        let (&leading, rest) = coefficients.split_last().expect("a polynomial has coefficients");
        let (wide, leading) = (is_wide(leading.dtype), self.scalar(leading));
        let mut sums: SmallVec<_> = xs.iter().map(|_| Vector::build(wide, |_| leading)).collect();
        for &coefficient in rest.iter().rev() {
            let coefficient = self.scalar(coefficient);
            for (sum, &x) in sums.iter_mut().zip(xs) {
                *sum = self.zip(*sum, x, |builder, sum, x| builder.fma(wide, sum, x, coefficient));
            }
        }
        sums
    }

    /// Any step of `term` but a read, a lookup, an index or a polynomial.
    pub fn step(
        &mut self,
        term: &LaneTerm,
        step: &Step,
        dtype: DType,
        value: &dyn Fn(Val) -> Vector,
    ) -> Vector {
        if let Some(vector) = self.shortcut(term, step, dtype, value) {
            return vector;
        }
        let wide = is_wide(dtype);
        let part = |operand: Val, part: usize| value(operand).parts()[part];
        match *step {
            Step::Basic(Op::Const(scalar)) => Vector::build(wide, |_| self.scalar(scalar)),
            Step::Basic(Op::Unary(op, a)) => match term.op(a) {
                Some(&Op::Compare(op, a, b)) => self
                    .zip(value(a), value(b), |builder, x, y| builder.compare(op, true, term.dtype(a), x, y)),
                _ => self.zip(value(a), value(a), |builder, a, _| builder.unary(op, dtype, a)),
            },
            Step::Basic(Op::Binary(op, a, b)) => {
                self.zip(value(a), value(b), |builder, a, b| builder.binary(op, dtype, a, b))
            }
            Step::Basic(Op::Compare(op, a, b)) => {
                self.zip(value(a), value(b), |builder, x, y| builder.compare(op, false, term.dtype(a), x, y))
            }
            Step::Basic(Op::Fma(a, b, c)) => {
                Vector::build(wide, |at| self.fma(wide, part(a, at), part(b, at), part(c, at)))
            }
            Step::Basic(Op::Select(condition, a, b)) if term.is_zero(b) => {
                self.zip(value(a), value(condition), |builder, a, mask| builder.keep(wide, mask, a))
            }
            Step::Basic(Op::Select(condition, a, b)) => {
                let mask = self.mask_as(value(condition), wide);
                Vector::build(wide, |at| self.select(wide, mask.parts()[at], part(a, at), part(b, at)))
            }
            Step::Basic(Op::Cast(a)) => self.cast(value(a), term.dtype(a), dtype),
            Step::Basic(Op::Bitcast(a)) => value(a),
            Step::Scale(_) => unreachable!("an instruction set that scales has a shortcut"),
            Step::RoundToHalf(a) => Vector::Narrow(self.round_to_half(part(a, 0))),
            Step::Basic(Op::Read(_) | Op::Lookup { .. } | Op::Index(_)) | Step::Polynomial(..) => {
                unreachable!("the caller lowers these")
            }
        }
    }
}
