//! The exponential and the functions made of it.

use std::f64::consts::LOG2_E;

use super::fits;
use super::number::Number;
use crate::ir::Unary;

/// ln 2 in two parts, the first so short that its product with any exponent is exact.
pub fn ln_2(like: Number) -> (f64, f64) {
    like.by_width((0.693115234375, 3.1946184945309415e-5), (0.6931471806019545, -4.2009150726810846e-11))
}

/// `(n, r)` with `x = n ln 2 + r`, `n` whole and `|r| <= ln 2 / 2`.
fn reduce<'a, 's>(x: Number<'a, 's>) -> (Number<'a, 's>, Number<'a, 's>) {
    let (high, low) = ln_2(x);
    let n = (x * LOG2_E).unary(Unary::Round);
    (n, n.fma(-low, n.fma(-high, x)))
}

/// Lowers an argument that overflows anyway to one that still does.
pub fn capped<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    x.at_most(x.by_width(89.0, 710.0))
}

/// `factor × exp(x + tail)`, for an `x` that is [`capped`], a small `tail`, and a `factor` within a few octaves of 1.
pub fn exp_of<'a, 's>(
    x: Number<'a, 's>,
    tail: Option<Number<'a, 's>>,
    factor: Option<Number<'a, 's>>,
) -> Number<'a, 's> {
    let (n, r) = reduce(x);
    let r = tail.map_or(r, |tail| r + tail);
    let power = r.polynomial(&fits::EXP).fma(r, 1.0).fma(r, 1.0);
    factor.map_or(power, |factor| power * factor).scale(n, !x.below(x.by_width(-104.0, -745.2)))
}

pub fn exp<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    exp_of(capped(x), None, None)
}

/// `(n, q)` with `eˣ = 2ⁿ (1 + q)`.
fn split<'a, 's>(x: Number<'a, 's>) -> (Number<'a, 's>, Number<'a, 's>) {
    let (n, r) = reduce(x);
    (n, (r.polynomial(&fits::EXP) * r).fma(r, r))
}

/// Below this, eˣ − 1 rounds to −1.
const SATURATED: f64 = -40.0;

pub fn expm1<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    let (n, q) = split(capped(x).at_least(SATURATED));
    // 2ⁿ may overflow where the result does not. There the 1 is lost in rounding, so scale in two steps.
    let first = n.at_most(64.0);
    let power = first.power_of_two();
    (power.fma(q, power - 1.0) * (n - first).power_of_two()).unless(x.equals(0.0), x)
}

pub fn tanh<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    let (n, q) = split((x.abs() * -2.0).at_least(SATURATED));
    let power = n.power_of_two();
    let less_one = power.fma(q, power - 1.0);
    (less_one / (less_one + 2.0)).abs().flip(x.sign())
}

pub fn sigmoid<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    // With e^−|x|, nothing overflows and the far left tail keeps its digits.
    let small = exp_of((x.bits() | (1 << (x.width() - 1))).float(), None, None);
    x.like(1.0).unless(x.below(0.0), small) / (small + 1.0)
}
