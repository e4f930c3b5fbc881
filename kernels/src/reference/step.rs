//! The value of one step of a term. MinGW's sines, powers and multiply-adds lose digits, so those are `libm`'s.

use crate::DType;
use crate::ir::{Binary, Compare, Op, Scalar, Unary, Val};

/// The value of one step of type `dtype`, given the values of its operands.
///
/// # Panics
/// On `Read`, `Lookup` and `Index`, which have no value apart from a point, and on an ill-typed step.
pub fn apply(op: &Op, dtype: DType, operand: impl Fn(Val) -> Scalar) -> Scalar {
    match *op {
        Op::Read(_) | Op::Lookup { .. } | Op::Index(_) => panic!("{op:?} has no value apart from a point"),
        Op::Const(scalar) => scalar,
        Op::Unary(op, a) => unary(op, operand(a)),
        Op::Binary(op, a, b) => binary(op, operand(a), operand(b)),
        Op::Compare(op, a, b) => compare(op, operand(a), operand(b)),
        Op::Fma(a, b, c) => {
            let [a, b, c] = [a, b, c].map(|value| operand(value).to_f64());
            match dtype {
                DType::F32 => Scalar::from_f64(dtype, libm::fmaf(a as f32, b as f32, c as f32).into()),
                _ => Scalar::from_f64(dtype, libm::fma(a, b, c)),
            }
        }
        Op::Select(condition, a, b) => operand(if operand(condition).bits != 0 { a } else { b }),
        Op::Cast(a) => operand(a).cast(dtype),
        Op::Bitcast(a) => Scalar { dtype, bits: operand(a).bits },
    }
}

/// The value of a function of one value.
fn unary(op: Unary, a: Scalar) -> Scalar {
    let dtype = a.dtype;
    if !dtype.is_float() {
        let x = a.to_i128();
        let value = match op {
            Unary::Neg => -x,
            Unary::Abs => x.abs(),
            Unary::Not if dtype == DType::Bool => 1 - x,
            Unary::Not => !x,
            _ => panic!("{op:?} does not take {dtype}"),
        };
        return Scalar::from_i128(dtype, value);
    }
    let x = a.to_f64();
    let value = match op {
        Unary::Neg => -x,
        Unary::Abs => x.abs(),
        Unary::Not => panic!("{op:?} does not take {dtype}"),
        Unary::Sqrt => x.sqrt(),
        Unary::Floor => x.floor(),
        Unary::Ceil => x.ceil(),
        Unary::Round => x.round_ties_even(),
        Unary::Trunc => x.trunc(),
        Unary::Exp => x.exp(),
        Unary::ExpM1 => x.exp_m1(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Sin => libm::sin(x),
        Unary::Cos => libm::cos(x),
        Unary::Atan => x.atan(),
        Unary::Tanh => x.tanh(),
        Unary::Sigmoid if x < 0.0 => x.exp() / (1.0 + x.exp()),
        Unary::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        Unary::Erf => libm::erf(x),
        Unary::Erfc => libm::erfc(x),
    };
    Scalar::from_f64(dtype, value)
}

/// The value of a function of two values.
pub fn binary(op: Binary, a: Scalar, b: Scalar) -> Scalar {
    let dtype = a.dtype;
    if dtype.is_float() {
        // An `f64` has more than twice the digits of an `f32`, so rounding twice does no harm here.
        let (x, y) = (a.to_f64(), b.to_f64());
        let value = match op {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::MulOrZero if x == 0.0 => 0.0,
            Binary::Mul | Binary::MulOrZero => x * y,
            Binary::Div => x / y,
            Binary::Rem => x % y,
            Binary::Pow => libm::pow(x, y),
            Binary::Max | Binary::Min if x.is_nan() || y.is_nan() => f64::NAN,
            Binary::Max => x.max(y),
            Binary::Min => x.min(y),
            _ => panic!("{op:?} does not take {dtype}"),
        };
        return Scalar::from_f64(dtype, value);
    }
    let (x, y, width) = (a.to_i128(), b.to_i128(), 8 * dtype.size() as i128);
    let value = match op {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul | Binary::MulOrZero => x.wrapping_mul(y),
        Binary::Div => x.checked_div(y).unwrap_or(0),
        Binary::Rem => x.checked_rem(y).unwrap_or(0),
        Binary::Pow => panic!("{op:?} does not take {dtype}"),
        Binary::Max => x.max(y),
        Binary::Min => x.min(y),
        Binary::And => x & y,
        Binary::Or => x | y,
        Binary::Xor => x ^ y,
        Binary::Shl => x << y.rem_euclid(width),
        Binary::Shr => x >> y.rem_euclid(width),
        Binary::MulHigh => x.wrapping_mul(y) >> width,
    };
    Scalar::from_i128(dtype, value)
}

/// The value of a comparison.
fn compare(op: Compare, a: Scalar, b: Scalar) -> Scalar {
    fn holds<T: PartialOrd>(op: Compare, x: T, y: T) -> bool {
        match op {
            Compare::Eq => x == y,
            Compare::Ne => x != y,
            Compare::Lt => x < y,
            Compare::Le => x <= y,
        }
    }
    let holds = match a.dtype.is_float() {
        true => holds(op, a.to_f64(), b.to_f64()),
        false => holds(op, a.to_i128(), b.to_i128()),
    };
    Scalar { dtype: DType::Bool, bits: holds.into() }
}
