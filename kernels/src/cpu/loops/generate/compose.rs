//! Steps made of other steps, for an instruction set that has no better way.

use super::builder::Builder;
use super::instruction::{Value, Vector, is_wide};
use super::target::Arithmetic;
use crate::DType::{self, F64};
use crate::ir::{Binary, Compare};

impl Builder<'_> {
    /// A [mask](Arithmetic::mask) as a vector, whose lanes are all ones or all zeros.
    pub fn mask_in_vector(&mut self, bits: u32, wide: bool) -> Value {
        self.table(if wide { 8 } else { 4 }, |lane| u64::from(bits >> lane & 1).wrapping_neg())
    }

    /// `Max` or `Min` of integers.
    pub fn extreme_by_comparing(&mut self, op: Binary, dtype: DType, a: Value, b: Value) -> Value {
        let (less, wide) = (self.compare(Compare::Lt, false, dtype, a, b), is_wide(dtype));
        if op == Binary::Min { self.select(wide, less, a, b) } else { self.select(wide, less, b, a) }
    }

    /// `Div` or `Rem` of 32-bit integers, whose quotient in `f64` is close enough to truncate.
    ///
    /// `truncate` does that, and must wrap 2³¹ around in an `i32`, where a cast would saturate.
    pub fn divide_as_floats(
        &mut self,
        op: Binary,
        dtype: DType,
        [a, b]: [Value; 2],
        truncate: impl FnOnce(&mut Self, Vector) -> Value,
    ) -> Value {
        let [x, y] = [a, b].map(|value| self.cast(Vector::Narrow(value), dtype, F64));
        let quotient = self.zip(x, y, |builder, x, y| builder.binary(Binary::Div, F64, x, y));
        let mut result = truncate(self, quotient);
        if op == Binary::Rem {
            let multiple = self.binary(Binary::Mul, dtype, result, b);
            result = self.binary(Binary::Sub, dtype, a, multiple);
        }
        let zero = self.splat(0, false);
        let defined = self.compare(Compare::Ne, false, dtype, b, zero);
        self.keep(false, defined, result)
    }
}
