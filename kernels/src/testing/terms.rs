//! Random well-typed terms whose values every back end must get exactly.
//!
//! So they leave out what may differ: transcendental functions, `Fma` unless its product is exact, the bits of
//! a NaN, and anything that tells the two zeros apart, as `Max` may give either.

use super::{Profile, Random};
use crate::DType;
use crate::ir::{Affine, Binary, Compare, Op, Term, Unary, Val};

pub struct Terms<'a> {
    pub term: Term,
    pub random: &'a mut Random,
    pub profile: &'a Profile,
    pub wild: bool,
}

impl Terms<'_> {
    /// Converts through `f32` where half precision is involved.
    pub fn cast(&mut self, mut value: Val, dtype: DType) -> Val {
        if self.term.dtype(value) != dtype {
            value = self.term.cast(value, self.term.dtype(value).arithmetic());
            value = self.term.cast(value, dtype.arithmetic());
        }
        self.term.cast(value, dtype)
    }

    /// An earlier value, most often a late one, in its arithmetic type.
    pub fn earlier(&mut self) -> Val {
        let count = self.term.instrs.len();
        let value = Val(self.random.below(count).max(self.random.below(count)));
        self.cast(value, self.term.dtype(value).arithmetic())
    }

    fn operand(&mut self, dtype: DType) -> Val {
        if self.random.one_in(5) {
            return self.term.constant(self.random.scalar(dtype, self.wild));
        }
        let value = self.earlier();
        self.cast(value, dtype)
    }

    pub fn index(&mut self, index: Affine) {
        let wide = self.profile.dtypes.iter().filter(|dtype| dtype.is_integer() && dtype.size() >= 4);
        let choices: Vec<DType> = wide.copied().chain([DType::I32]).collect();
        self.term.index(index, self.random.pick(&choices));
    }

    /// Appends one more operation.
    pub fn grow(&mut self) {
        use Binary::*;
        let a = self.earlier();
        let dtype = self.term.dtype(a);
        let b = self.operand(dtype);
        let op = match self.random.below(10) {
            0 => {
                let target = self.random.pick(&self.profile.dtypes);
                self.cast(a, target);
                return;
            }
            1 => {
                self.term.compare(
                    self.random.pick(&[Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le]),
                    a,
                    b,
                );
                return;
            }
            2 => Op::Select(self.operand(DType::Bool), a, b),
            3 if dtype == DType::Bool => Op::Unary(Unary::Not, a),
            _ if dtype == DType::Bool => Op::Binary(self.random.pick(&[And, Or, Xor, Max, Min]), a, b),
            3 if dtype.is_float() => {
                use Unary::*;
                let choices = [Neg, Abs, Floor, Ceil, Round, Trunc, Sqrt];
                Op::Unary(self.random.pick(&choices[..6 + usize::from(self.profile.inexact)]), a)
            }
            3 => Op::Unary(self.random.pick(&[Unary::Neg, Unary::Abs, Unary::Not]), a),
            4 if dtype.is_float() && self.profile.inexact => {
                let divisor = self.term.unary(Unary::Abs, b);
                Op::Binary(self.random.pick(&[Div, Div, Div, Rem]), a, divisor)
            }
            5 if dtype.is_float() => Op::Fma(a, self.term.number(a, -1.0), b),
            _ if dtype.is_float() => {
                Op::Binary(self.random.pick(&[Add, Sub, Mul, MulOrZero, Max, Min]), a, b)
            }
            4 if dtype == DType::U32 => Op::Binary(MulHigh, a, b),
            5 if dtype.size() >= 4 && self.wild => {
                let same_size = self.profile.dtypes.iter().filter(|other| other.size() == dtype.size());
                let target = self.random.pick(&same_size.copied().chain([dtype]).collect::<Vec<_>>());
                self.term.push(Op::Bitcast(a), target);
                return;
            }
            6 if self.random.one_in(3) => Op::Binary(self.random.pick(&[Div, Rem]), a, b),
            _ => Op::Binary(self.random.pick(&[Add, Sub, Mul, Max, Min, And, Or, Xor, Shl, Shr]), a, b),
        };
        self.term.push(op, dtype);
    }

    /// A small whole number made from a float, so that sums of them are exact in any order.
    pub fn summand(&mut self, value: Val) -> Val {
        let [least, greatest] = [-7.0, 7.0].map(|limit| self.term.number(value, limit));
        let value = self.term.binary(Binary::Max, value, least);
        let value = self.term.binary(Binary::Min, value, greatest);
        let whole = self.term.unary(Unary::Round, value);
        match self.random.below(3) {
            0 => self.term.binary(Binary::Mul, whole, least),
            1 => {
                let (condition, zero) = (self.operand(DType::Bool), self.term.number(value, 0.0));
                self.term.select(condition, whole, zero)
            }
            _ => whole,
        }
    }
}
