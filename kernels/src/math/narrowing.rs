//! Casts to half precision, which every back end makes by way of `f32`.

use super::number::Number;
use crate::DType;

/// Whether a cast by way of the nearest `f32` could round twice.
pub fn rounds_twice(from: DType, to: DType) -> bool {
    match to {
        // An integer that `f32` rounds is past the range of `f16`.
        DType::F16 => from == DType::F64,
        DType::BF16 => from.size() >= 4 && from != DType::F32,
        _ => false,
    }
}

/// `x` as an `f32` that is exact or ends in a 1 bit, and so is never taken for a tie by the second rounding.
pub fn to_odd<'a, 'sink>(x: Number<'a, 'sink>, dtype: DType) -> Number<'a, 'sink> {
    let nearest = x.cast(DType::F32);
    let back = nearest.cast(dtype);
    let (is_above, is_below, is_negative) = (back.above(x), back.below(x), nearest.below(0.0));
    let bits = nearest.bits();
    let toward_zero = bits.unless((is_above & !is_negative) | (is_below & is_negative), bits - 1);
    bits.unless(is_above | is_below, toward_zero | 1).float()
}
