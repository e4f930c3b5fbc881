//! The pointwise functions of complex numbers, as functions of their parts. Each takes its principal value.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use super::*;
use crate::tensor::complex::{join, parts, scale};
use crate::{Tensor, equal, less, select};

/// The function of this name, if an operand is complex and it takes such.
#[track_caller]
pub(super) fn function(name: &str, operands: &[Tensor]) -> Option<Tensor> {
    operands.iter().any(|operand| operand.ty().is_complex()).then_some(())?;
    let (z, [x, y]) = (&operands[0], parts(&operands[0]));
    Some(match name {
        "abs" => magnitude(&x, &y),
        "sign" => {
            let size = magnitude(&x, &y);
            z / select(equal(&size, 0), 1, size)
        }
        "square" => z * z,
        "recip" => 1.0 / z,
        "sqrt" => root(&x, &y),
        "rsqrt" => 1.0 / sqrt(z),
        "fma" => z * &operands[1] + &operands[2],
        "pow" => power(z, &operands[1]),
        "exp" => join(exp(&x) * cos(&y), select(is_overflow(&x, &y), &y, exp(&x) * sin(&y))),
        "exp2" => exp(z * LN_2),
        "expm1" => join(expm1(&x) * cos(&y) - 2.0 * square(sin(0.5 * &y)), exp(x) * sin(y)),
        "log" => join(log(hypot(&x, &y)), atan2(y, x)),
        "log2" => log(z) * LOG2_E,
        "log10" => log(z) * LOG10_E,
        "log1p" => {
            let (near, far) = (0.5 * log1p(&x * (&x + 2.0) + &y * &y), log(hypot(&x + 1.0, &y)));
            join(select(less(abs(z), 0.5), near, far), atan2(y, x + 1.0))
        }
        "sin" => join(sin(&x) * cosh(&y), cos(x) * sinh(y)),
        "cos" => join(cos(&x) * cosh(&y), -sin(x) * sinh(y)),
        "sinh" => join(sinh(&x) * cos(&y), cosh(x) * sin(y)),
        "cosh" => join(cosh(&x) * cos(&y), sinh(x) * sin(y)),
        "tanh" => {
            let (along, across) = (tanh(x), tan(y));
            join(&along, &across) / join(1.0, along * across)
        }
        "tan" => {
            let (along, across) = (tan(x), tanh(y));
            join(&along, &across) / join(1.0, -along * across)
        }
        "sigmoid" => 0.5 * tanh(0.5 * z) + 0.5,
        "is_nan" => is_nan(x) | is_nan(y),
        "is_infinite" => is_infinite(x) | is_infinite(y),
        "is_finite" => is_finite(x) & is_finite(y),
        _ => return None,
    })
}

/// Whether an infinite exponential would meet a sine of 0.
#[track_caller]
fn is_overflow(x: &Tensor, y: &Tensor) -> Tensor {
    equal(y, 0) & is_infinite(exp(x))
}

/// Its slope at 0 is 0.
#[track_caller]
fn magnitude(x: &Tensor, y: &Tensor) -> Tensor {
    select(equal(x, 0) & equal(y, 0), 0, hypot(x, y))
}

/// The greater part comes without cancellation, and the other from it.
#[track_caller]
fn root(x: &Tensor, y: &Tensor) -> Tensor {
    let (scale, is_left) = (scale(x, y), less(x, 0));
    let (across, up) = (select(&is_left, -x, x) / &scale, y / &scale);
    let greater = sqrt(0.5 * (hypot(&across, up) + across)) * sqrt(scale);
    let lesser = 0.5 * y / select(equal(&greater, 0), 1, &greater);
    // Below the cut is also where `y` is −0.
    let side = select(less(y, 0) | less(1.0 / y, 0), -1.0, 1.0);
    join(select(&is_left, &lesser * &side, &greater), select(is_left, greater * side, lesser))
}

#[track_caller]
fn power(base: &Tensor, exponent: &Tensor) -> Tensor {
    let number = exponent.as_number().map(|number| number.to_scalar(crate::DType::F64).to_f64());
    match number.filter(|number| number.fract() == 0.0 && (1.0..=64.0).contains(&number.abs())) {
        Some(..0.0) => 1.0 / power(base, &(-number.unwrap_or(0.0)).into()),
        Some(1.0) => base.clone(),
        Some(whole) if whole % 2.0 == 0.0 => square(power(base, &(whole / 2.0).into())),
        Some(whole) => power(base, &(whole - 1.0).into()) * base,
        None => {
            let [x, y] = parts(base);
            let at_zero = select(equal(exponent, 0), 1.0, pow(0.0, &parts(exponent)[0]));
            select(equal(base, 0), at_zero, exp(exponent * log(join(x, y))))
        }
    }
}
