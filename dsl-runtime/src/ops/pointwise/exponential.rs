//! Exponentials, logarithms and the error function.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E, SQRT_2};

use einfach_kernels::ir::{Binary, Unary};

use super::define::functions;
use crate::DType;
use einfach_compiler::graph::cell::Cell;

functions! {
    /// eˣ.
    Float exp(x) = x.exp(), as in (1.0) is "2.718";
    /// 2ˣ.
    Float exp2(x) = binary_exponential(x), as in (3.0) is "8.000";
    /// eˣ − 1, accurate near 0.
    Float expm1(x) = x.expm1(), as in (1.0) is "1.718";
    /// The natural logarithm.
    Float log(x) = x.log(), as in (2.0) is "0.693";
    /// The logarithm to base 2, exact at the powers of 2.
    Float log2(x) = binary_logarithm(x), as in (8.0) is "3.000";
    /// The logarithm to base 10.
    Float log10(x) = x.log() * LOG10_E, as in (100.0) is "2.000";
    /// log(1 + x), accurate near 0.
    Float log1p(x) = x.log1p(), as in (1.0) is "0.693";
    /// log(eᵃ + eᵇ), without overflow on the way.
    Float logaddexp(a, b) = log_of_sum(a, b), as in (100.0, 100.0) is "100.693";
    /// The error function.
    Float erf(x) = x.unary(Unary::Erf), as in (1.0) is "0.843";
    /// 1 − erf(x), accurate where that is small.
    Float erfc(x) = x.unary(Unary::Erfc), as in (1.0) is "0.157";
}

/// The integer type as wide as a float, the bits of the float's fraction, and the bias of its exponent.
fn layout(float: DType) -> (DType, i64, i64) {
    if float == DType::F64 { (DType::I64, 52, 1023) } else { (DType::I32, 23, 127) }
}

/// 2 to a whole `exponent`, for which that is a normal number.
fn power_of_two(exponent: Cell<'_>, float: DType) -> Cell<'_> {
    let (_, fraction_bits, bias) = layout(float);
    ((exponent + bias) << fraction_bits).bitcast(float)
}

/// Scales by the nearest power of 2 in two halves, so that it overflows and underflows as a product does.
fn binary_exponential(x: Cell<'_>) -> Cell<'_> {
    let (float, (integer, _, bias)) = (x.dtype(), layout(x.dtype()));
    let x = x.binary(Binary::Max, 2 - 2 * bias).binary(Binary::Min, 2 * bias);
    let whole = x.unary(Unary::Round);
    let (exponent, rest) = (whole.cast(integer), ((x - whole) * LN_2).exp());
    rest * power_of_two(exponent >> 1, float) * power_of_two(exponent - (exponent >> 1), float)
}

/// Takes out the nearest power of 2, whose exponent is in the bits.
fn binary_logarithm(x: Cell<'_>) -> Cell<'_> {
    let (float, (integer, fraction_bits, bias)) = (x.dtype(), layout(x.dtype()));
    let subnormal = x.lt(2f64.powi(1 - bias as i32));
    let lift = x.like(0).unless(subnormal, 64);
    let x = x * x.like(1).unless(subnormal, 2f64.powi(64));
    let exponent = ((x * SQRT_2).bitcast(integer) >> fraction_bits) - bias;
    let exponent = exponent.binary(Binary::Max, 1 - bias).binary(Binary::Min, bias - 1);
    (x * power_of_two(-exponent, float)).log().fma(LOG2_E, exponent.cast(float) - lift)
}

fn log_of_sum<'t>(a: Cell<'t>, b: Cell<'t>) -> Cell<'t> {
    let swap = a.lt(b);
    let (large, small) = (swap.select(b, a), swap.select(a, b));
    let same_infinity = a.eq(b) & a.abs().eq(f64::INFINITY);
    let sum = large + (small - large).unless(same_infinity, 0).exp().log1p();
    // As in `log_einsum`, a result of −∞ passes no gradient.
    sum.unless(sum.eq(f64::NEG_INFINITY), f64::NEG_INFINITY)
}
