//! Activation functions.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use einfach_kernels::ir::{Binary, Unary};

use super::define::functions;
use einfach_compiler::graph::cell::Cell;

functions! {
    /// The greater of x and 0. Its gradient at 0 is 0.
    Numeric relu(x) = x.unless(x.le(0), 0), as in (-2.0) is "0.000";
    /// x where it is positive, else `slope` × x.
    Float leaky_relu(x, slope) = x.unless(x.le(0), slope * x), as in (-2.0, 0.1) is "-0.200";
    /// x where it is positive, else `alpha` × (eˣ − 1).
    Float elu(x, alpha) = x.unless(x.le(0), alpha * x.expm1()), as in (-1.0, 1.0) is "-0.632";
    /// 1 / (1 + e⁻ˣ).
    Float sigmoid(x) = x.sigmoid(), as in (1.0) is "0.731";
    /// log(sigmoid(x)), which stays finite for very negative x.
    Float log_sigmoid(x) = -soft_ramp(-x), as in (-200.0) is "-200.000";
    /// log(1 + eˣ), without overflow on the way.
    Float softplus(x) = soft_ramp(x), as in (0.0) is "0.693";
    /// x × sigmoid(x), also called swish.
    Float silu(x) = gated(x, x.sigmoid()), as in (1.0) is "0.731";
    /// The exact GELU: x times the normal distribution function of x.
    Float gelu(x) = gated(x, 0.5 * (x * -FRAC_1_SQRT_2).unary(Unary::Erfc)), as in (2.0) is "1.954";
    /// GELU as GPT-2 approximates it: x × (1 + tanh(√(2/π) × (x + 0.044715 x³))) / 2.
    Float gelu_tanh(x) = gated(x, (x * (x * x).fma(0.044715 * GELU_SLOPE, GELU_SLOPE)).sigmoid()),
        as in (2.0) is "1.955";
}

/// 2√(2/π), since (1 + tanh u) / 2 is sigmoid(2u).
const GELU_SLOPE: f64 = SQRT_2 * FRAC_2_SQRT_PI;

/// A shut gate gives 0 even at −∞.
fn gated<'t>(x: Cell<'t>, gate: Cell<'t>) -> Cell<'t> {
    gate.binary(Binary::MulOrZero, x)
}

/// Chooses a side at 0, where `abs` and `relu` would lose the slope.
fn soft_ramp(x: Cell<'_>) -> Cell<'_> {
    let negative = x.lt(0);
    x.unless(negative, 0) + negative.select(x, -x).exp().log1p()
}
