//! Circular and hyperbolic functions, and their inverses.

use std::f64::consts::{FRAC_PI_2, LN_2, PI};

use einfach_kernels::ir::Unary;

use super::define::functions;
use crate::DType;
use einfach_compiler::graph::cell::Cell;

functions! {
    /// The sine of an angle in radians.
    Float sin(x) = x.sin(), as in (1.0) is "0.841";
    /// The cosine of an angle in radians.
    Float cos(x) = x.cos(), as in (1.0) is "0.540";
    /// The tangent of an angle in radians.
    Float tan(x) = x.sin() / x.cos(), as in (1.0) is "1.557";
    /// The inverse sine, from −π/2 to π/2.
    Float asin(x) = angle(x, leg(x)), as in (1.0) is "1.571";
    /// The inverse cosine, from 0 to π.
    Float acos(x) = angle(leg(x), x), as in (-1.0) is "3.142";
    /// The inverse tangent, from −π/2 to π/2.
    Float atan(x) = x.atan(), as in (1.0) is "0.785";
    /// The angle of the point (x, y), from −π to π.
    Float atan2(y, x) = angle(y, x), as in (1.0, -1.0) is "2.356";
    /// The hyperbolic sine.
    Float sinh(x) = x.odd(|x| half_exp_if_large(x, 0.5 * (x.expm1() - (-x).expm1()))), as in (1.0) is "1.175";
    /// The hyperbolic cosine.
    Float cosh(x) = half_exp_if_large(x.abs(), 0.5 * (x.exp() + (-x).exp())), as in (1.0) is "1.543";
    /// The hyperbolic tangent.
    Float tanh(x) = x.unary(Unary::Tanh), as in (1.0) is "0.762";
    /// The inverse hyperbolic sine.
    Float asinh(x) = x.odd(|x| log_twice_if_large(x, x + x * x / (1.0 + x.fma(x, 1.0).sqrt()))),
        as in (1.0) is "0.881";
    /// The inverse hyperbolic cosine.
    Float acosh(x) = log_twice_if_large(x, (x - 1.0) + (x - 1.0).sqrt() * (x + 1.0).sqrt()),
        as in (2.0) is "1.317";
    /// The inverse hyperbolic tangent.
    Float atanh(x) = x.odd(area), as in (0.5) is "0.549";
}

/// √(1 − x²). At ±1 it is written so that its infinite slope meets no factor of 0.
fn leg(x: Cell<'_>) -> Cell<'_> {
    ((1.0 - x) * (1.0 + x)).unless(x.abs().eq(1), 1.0 - x.abs()).sqrt()
}

/// `atanh` from 0 on. The pole has a form of its own, whose slope is infinite too.
fn area(x: Cell<'_>) -> Cell<'_> {
    let ratio = (x + x) / (1.0 - x);
    (0.5 * ratio.log1p()).unless(x.eq(1), ratio)
}

/// Whether the sign bit is set, as it is for −0.
fn is_negative(x: Cell<'_>) -> Cell<'_> {
    x.bitcast(if x.dtype() == DType::F64 { DType::I64 } else { DType::I32 }).lt(0)
}

/// Divides the smaller coordinate by the larger, so that the slope is finite on both axes.
fn angle<'t>(y: Cell<'t>, x: Cell<'t>) -> Cell<'t> {
    let (left, steep) = (is_negative(x), y.abs().gt(x.abs()));
    let (sign_y, sign_x) = (y.like(1).unless(is_negative(y), -1), x.like(1).unless(left, -1));
    let ratio = steep.select(x, y) / steep.select(y, x.unless(x.eq(0), sign_x));
    let diagonal = x.abs().eq(f64::INFINITY) & y.abs().eq(f64::INFINITY);
    // The origin has no slope.
    let turn =
        ratio.unless(diagonal, sign_x * sign_y).unless(x.eq(0) & y.eq(0), sign_x * sign_y * 0.0).atan();
    steep.select(sign_y * FRAC_PI_2 - turn, turn.unless(left, turn + sign_y * PI))
}

/// `otherwise`, or eˣ / 2 where e⁻ˣ no longer counts. That is finite for a little longer than eˣ.
fn half_exp_if_large<'t>(x: Cell<'t>, otherwise: Cell<'t>) -> Cell<'t> {
    let root = (0.5 * x).exp();
    otherwise.unless(x.gt(80), (0.5 * root) * root)
}

/// log(1 + `excess`), or log(2x) where 1 no longer counts beside x², which may overflow.
fn log_twice_if_large<'t>(x: Cell<'t>, excess: Cell<'t>) -> Cell<'t> {
    excess.log1p().unless(x.gt(1e9), x.log() + LN_2)
}
