//! Logarithms, and powers through a logarithm of twice the precision.

use std::f64::consts::FRAC_1_SQRT_2;

use super::exponential::{capped, exp_of, ln_2};
use super::fits;
use super::number::Number;
use crate::ir::Unary;

/// `(n, f)` with `x = 2ⁿ (1 + f)` and `√½ <= 1 + f < √2`, for a positive finite `x`.
fn reduce<'a, 's>(x: Number<'a, 's>) -> (Number<'a, 's>, Number<'a, 's>) {
    let (digits, bias) = (x.fraction_bits(), x.bias());
    let subnormal = x.below(x.by_width(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE));
    let whole = (1u64 << digits) as f64;
    let normal = x * x.like(1.0).unless(subnormal, whole);
    let start = x.by_width((FRAC_1_SQRT_2 as f32).to_bits().into(), FRAC_1_SQRT_2.to_bits());
    let shifted = normal.bits() + ((bias << digits) - start);
    let significand = ((shifted & ((1 << digits) - 1)) + start).float();
    // The exponent field becomes the lowest bits of a float, which saves a conversion that AVX2 lacks.
    let exponent = ((shifted >> digits) | ((bias + digits) << digits)).float();
    let offset = x.like(whole + bias as f64).unless(subnormal, whole + (bias + digits) as f64);
    (exponent - offset, significand - 1.0)
}

/// `ordinary` for a positive finite `x`, and the logarithm of any other.
fn with_limits<'a, 's>(x: Number<'a, 's>, ordinary: Number<'a, 's>) -> Number<'a, 's> {
    let finite = x.unless(x.below(f64::INFINITY), ordinary);
    finite.unless(x.below(0.0), f64::NAN).unless(x.equals(0.0), f64::NEG_INFINITY)
}

/// `ln x + tail`, for a positive finite `x`.
fn ordinary_log<'a, 's>(x: Number<'a, 's>, tail: Option<Number<'a, 's>>) -> Number<'a, 's> {
    let ((n, f), (high, low)) = (reduce(x), ln_2(x));
    // ln(1 + f) = 2 atanh s = 2s + s³ P(s²), and 2s = f − sf.
    let s = f / (f + 2.0);
    let square = s * s;
    let small = tail.map_or_else(|| n * low, |tail| n.fma(low, tail));
    n.fma(high, s.fma(square.polynomial(&fits::LOG).fma(square, -f), small) + f)
}

pub fn log<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    with_limits(x, ordinary_log(x, None))
}

pub fn log1p<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    let sum = x + 1.0;
    let lost = x - (sum - 1.0);
    with_limits(sum, ordinary_log(sum, Some(lost / sum))).unless(sum.equals(1.0), x)
}

/// A number as an unevaluated sum, the larger part first.
type Pair<'a, 's> = (Number<'a, 's>, Number<'a, 's>);

/// The exact sum, if `large` is 0 or has the larger exponent.
fn exact_sum<'a, 's>(large: Number<'a, 's>, small: Number<'a, 's>) -> Pair<'a, 's> {
    let sum = large + small;
    (sum, small - (sum - large))
}

/// The exact product, by halves, since `Fma` may round twice.
fn exact_product<'a, 's>(a: Number<'a, 's>, b: Number<'a, 's>) -> Pair<'a, 's> {
    let (product, a_high, b_high) = (a * b, a.upper_half(), b.upper_half());
    let (a_low, b_low) = (a - a_high, b - b_high);
    (product, a_low.fma(b_low, a_low.fma(b_high, a_high.fma(b_low, a_high.fma(b_high, -product)))))
}

fn times<'a, 's>(a: Pair<'a, 's>, b: Pair<'a, 's>) -> Pair<'a, 's> {
    let (product, error) = exact_product(a.0, b.0);
    (product, a.0.fma(b.1, a.1.fma(b.0, error)))
}

fn plus<'a, 's>(large: Pair<'a, 's>, small: Pair<'a, 's>) -> Pair<'a, 's> {
    let (sum, error) = exact_sum(large.0, small.0);
    (sum, error + small.1 + large.1)
}

/// The logarithm of a positive finite `x`, with digits to spare for the largest exponent that a power can have.
fn long_log<'a, 's>(x: Number<'a, 's>) -> Pair<'a, 's> {
    let ((n, f), (high, low)) = (reduce(x), ln_2(x));
    let divisor = exact_sum(x.like(2.0), f);
    let quotient = f / divisor.0;
    let back = exact_product(quotient, divisor.0);
    let s = (quotient, (f - back.0 - back.1 - quotient * divisor.1) / divisor.0);
    let square = times(s, s);
    let tail = square.0.polynomial(&fits::LOG_TAIL);
    let two_thirds_low = x.by_width(-1.9868214925130207e-8, 3.700743415417188e-17);
    let series = exact_sum(x.like(2.0 / 3.0), tail.fma(square.0, two_thirds_low));
    let near = plus((s.0 * 2.0, s.1 * 2.0), times(times(s, square), series));
    let whole = plus(exact_sum(n * high, n * low), near);
    exact_sum(whole.0, whole.1)
}

pub fn pow<'a, 's>(x: Number<'a, 's>, y: Number<'a, 's>) -> Number<'a, 's> {
    let base = x.abs();
    let (high, low) = long_log(base);
    let (exponent, error) = exact_product(y, with_limits(base, high));
    let tail = x.like(0.0).unless(exponent.abs().below(1000.0), y.fma(low, error));
    let magnitude = exp_of(capped(exponent), Some(tail), None);
    let is_whole = |value: Number<'a, 's>| value.unary(Unary::Round).equals(value);
    let signed = magnitude.unless(base.equals(1.0) & y.equals(y), 1.0);
    let signed = signed.unless(is_whole(y) & !is_whole(y * 0.5), signed.flip(x.sign()));
    let undefined = x.below(0.0) & x.above(f64::NEG_INFINITY) & !is_whole(y);
    signed.unless(undefined, f64::NAN).unless(y.equals(0.0) | x.equals(1.0), 1.0)
}
