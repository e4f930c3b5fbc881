//! One cell of any element type.

use std::cmp::Ordering;
use std::fmt;

use half::{bf16, f16};

use crate::DType;

/// One cell: its type, and its bits as they lie in memory, extended with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scalar {
    /// The element type.
    pub dtype: DType,
    /// The bits.
    pub bits: u64,
}

impl Scalar {
    /// Casts a float: to the nearest float, or toward zero to an integer, saturating, with NaN as 0.
    pub fn from_f64(dtype: DType, value: f64) -> Scalar {
        let odd = || to_odd(value as f32, f64::from(value as f32).abs().partial_cmp(&value.abs()));
        let bits = match dtype {
            DType::Bool => u64::from(value != 0.0),
            DType::F16 => f16::from_f32(odd()).to_bits().into(),
            DType::BF16 => bf16::from_f32(odd()).to_bits().into(),
            DType::F32 => (value as f32).to_bits().into(),
            DType::F64 => value.to_bits(),
            _ => {
                let (least, greatest) = (Scalar::lowest(dtype).to_i128(), Scalar::highest(dtype).to_i128());
                return Scalar::from_i128(dtype, (value as i128).clamp(least, greatest));
            }
        };
        Scalar { dtype, bits }
    }

    /// Casts an integer: to the nearest float, or wrapping to an integer.
    pub fn from_i128(dtype: DType, value: i128) -> Scalar {
        let single = value as f32;
        match dtype {
            DType::F32 => Scalar::from_f64(dtype, single.into()),
            DType::F16 | DType::BF16 => {
                let order = (single.abs() as u128).cmp(&value.unsigned_abs());
                Scalar::from_f64(dtype, to_odd(single, Some(order)).into())
            }
            _ if dtype.is_integer() => Scalar { dtype, bits: value as u64 & mask(dtype) },
            _ => Scalar::from_f64(dtype, value as f64),
        }
    }

    /// The least value: −∞, `MIN` or false.
    pub fn lowest(dtype: DType) -> Scalar {
        match dtype {
            _ if dtype.is_float() => Scalar::from_f64(dtype, f64::NEG_INFINITY),
            _ if dtype.is_signed_integer() => Scalar { dtype, bits: (mask(dtype) >> 1) + 1 },
            _ => Scalar { dtype, bits: 0 },
        }
    }

    /// The greatest value: +∞, `MAX` or true.
    pub fn highest(dtype: DType) -> Scalar {
        match dtype {
            _ if dtype.is_signed_integer() => Scalar { dtype, bits: mask(dtype) >> 1 },
            _ if dtype.is_unsigned_integer() => Scalar { dtype, bits: mask(dtype) },
            _ => Scalar::from_f64(dtype, f64::INFINITY),
        }
    }

    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self.dtype {
            DType::F16 => f16::from_bits(self.bits as u16).to_f64(),
            DType::BF16 => bf16::from_bits(self.bits as u16).to_f64(),
            DType::F32 => f32::from_bits(self.bits as u32).into(),
            DType::F64 => f64::from_bits(self.bits),
            _ => self.to_i128() as f64,
        }
    }

    /// The value of an integer or a bool; a float rounds toward zero.
    pub fn to_i128(self) -> i128 {
        let unused = 64 - 8 * self.dtype.size() as u32;
        match self.dtype {
            dtype if dtype.is_float() => self.to_f64() as i128,
            dtype if dtype.is_signed_integer() => ((self.bits << unused) as i64 >> unused).into(),
            _ => self.bits.into(),
        }
    }

    /// The exponent of an integer that is a power of two.
    pub(crate) fn exact_log2(self) -> Option<u32> {
        let is_power = self.dtype.is_integer() && self.to_i128() > 0 && self.bits.is_power_of_two();
        is_power.then(|| self.bits.ilog2())
    }

    /// Converts as [`Op::Cast`](super::Op::Cast) does.
    pub fn cast(self, dtype: DType) -> Scalar {
        if self.dtype.is_float() {
            Scalar::from_f64(dtype, self.to_f64())
        } else {
            Scalar::from_i128(dtype, self.to_i128())
        }
    }
}

/// Of the two `f32` around a value, the one that ends in a 1 bit, which a second rounding never takes for a tie.
/// `order` compares the magnitude of the `nearest` with that of the value.
fn to_odd(nearest: f32, order: Option<Ordering>) -> f32 {
    match order {
        Some(Ordering::Greater) => f32::from_bits((nearest.to_bits() - 1) | 1),
        Some(Ordering::Less) => f32::from_bits(nearest.to_bits() | 1),
        Some(Ordering::Equal) | None => nearest,
    }
}

fn mask(dtype: DType) -> u64 {
    u64::MAX >> (64 - 8 * dtype.size())
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype {
            DType::Bool => (self.bits != 0).fmt(f),
            DType::F64 => fmt::Debug::fmt(&self.to_f64(), f),
            dtype if dtype.is_float() => fmt::Debug::fmt(&(self.to_f64() as f32), f),
            _ => self.to_i128().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_on_its_way_to_half_precision_is_not_rounded_to_f64() {
        // Just above halfway between two `bf16`, which `f64` and then `f32` would round to a tie.
        let integer = Scalar::from_i128(DType::I64, (1 << 60) + (1 << 52) + (1 << 36) + 1);
        assert_eq!(integer.cast(DType::BF16).to_i128(), (1 << 60) + (1 << 53));
    }
}
