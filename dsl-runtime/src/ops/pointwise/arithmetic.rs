//! Signs, rounding, bounds and powers.

use einfach_kernels::ir::{Binary, Unary};

use super::define::functions;
use einfach_compiler::graph::cell::Cell;

functions! {
    /// The magnitude. Its gradient at 0 is 0.
    Numeric abs(x) = x.abs(), as in (-2.5) is "2.500";
    /// −1, 0 or 1, by the sign; NaN stays NaN.
    Numeric sign(x) = sign_of(x), as in (-2.5) is "-1.000";
    /// Rounds down.
    Any floor(x) = rounded(x, Unary::Floor), as in (-2.5) is "-3.000";
    /// Rounds up.
    Any ceil(x) = rounded(x, Unary::Ceil), as in (2.5) is "3.000";
    /// Rounds to the nearest whole number, ties to even.
    Any round(x) = rounded(x, Unary::Round), as in (2.5) is "2.000";
    /// Rounds toward zero.
    Any trunc(x) = rounded(x, Unary::Trunc), as in (-2.5) is "-2.000";
    /// x².
    Numeric square(x) = x * x, as in (3.0) is "9.000";
    /// 1 / x.
    Float recip(x) = 1.0 / x, as in (4.0) is "0.250";
    /// The square root.
    Float sqrt(x) = x.sqrt(), as in (2.0) is "1.414";
    /// 1 / √x.
    Float rsqrt(x) = 1.0 / x.sqrt(), as in (4.0) is "0.500";
    /// The cube root, of negative numbers too.
    Float cbrt(x) = cube_root(x), as in (-8.0) is "-2.000";
    /// `base` to the power of `exponent`. Between integers it wraps, and a negative power rounds toward zero.
    Numeric pow(base, exponent) = power(base, exponent), as in (2.0, 0.5) is "1.414";
    /// √(a² + b²), without overflow on the way.
    Float hypot(a, b) = hypotenuse(a, b), as in (3.0, 4.0) is "5.000";
    /// a × b + c, rounded once where the hardware can.
    Numeric fma(a, b, c) = if a.dtype().is_float() { a.fma(b, c) } else { a * b + c },
        as in (2.0, 3.0, 1.0) is "7.000";
    /// The remainder that is never negative. The operator `%` gives the one with the sign of `a`.
    Numeric rem_euclid(a, b) = (a % b).lt(0).select(a % b + b.abs(), a % b), as in (-1.0, 3.0) is "2.000";
    /// The lesser of two cells, and NaN if either is.
    Any minimum(a, b) = a.binary(Binary::Min, b), as in (2.0, 3.0) is "2.000";
    /// The greater of two cells, and NaN if either is.
    Any maximum(a, b) = a.binary(Binary::Max, b), as in (2.0, 3.0) is "3.000";
    /// `x`, raised to `low` and then lowered to `high`. On a bound, the gradient goes to `x`.
    Any clamp(x, low, high) = clamped(x, low, high), as in (7.0, 0.0, 6.0) is "6.000";
    /// Whether a cell is NaN.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(is_nan([1.0, f32::NAN]).to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    Test is_nan(x) = x.is_nan();
    /// Whether a cell is neither infinite nor NaN.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(is_finite([1.0, f32::NAN]).to_vec::<bool>()?, [true, false]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    Test is_finite(x) = if x.dtype().is_float() { x.abs().lt(f64::INFINITY) } else { x.eq(x) };
    /// Whether a cell is +∞ or −∞.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(is_infinite([1.0, f32::INFINITY]).to_vec::<bool>()?, [false, true]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    Test is_infinite(x) = if x.dtype().is_float() { x.abs().eq(f64::INFINITY) } else { x.ne(x) };
}

fn sign_of(x: Cell<'_>) -> Cell<'_> {
    let sign = x.like(0).unless(x.gt(0), 1).unless(x.lt(0), -1);
    if x.dtype().is_float() { sign.unless(x.is_nan(), f64::NAN) } else { sign }
}

fn rounded(x: Cell<'_>, direction: Unary) -> Cell<'_> {
    if x.dtype().is_float() { x.unary(direction) } else { x }
}

fn clamped<'t>(x: Cell<'t>, low: Cell<'t>, high: Cell<'t>) -> Cell<'t> {
    let raised = x.unless(x.lt(low) | low.is_nan(), low);
    raised.unless(raised.gt(high) | high.is_nan(), high)
}

fn cube_root(x: Cell<'_>) -> Cell<'_> {
    let root = x.odd(|size| size.binary(Binary::Pow, 1.0 / 3.0));
    // One step of Newton's method takes out the rounding of the exponent.
    let refined = root - (root - x / (root * root)) / 3.0;
    refined.unless(x.eq(0) | x.abs().eq(f64::INFINITY), root)
}

fn power<'t>(base: Cell<'t>, exponent: Cell<'t>) -> Cell<'t> {
    let dtype = base.dtype();
    if dtype.is_float() {
        // The usual exponents need no logarithm. The compiler itself knows 1 and 2.
        return match exponent.as_number() {
            Some(3.0) => base * base * base,
            Some(4.0) => (base * base) * (base * base),
            Some(-1.0) => 1.0 / base,
            Some(0.5) => base.sqrt().unless(base.eq(f64::NEG_INFINITY), f64::INFINITY),
            _ => base.binary(Binary::Pow, exponent),
        };
    }
    let (mut product, mut square) = (base.like(1), base);
    for bit in 0..8 * dtype.size() as i64 {
        product = product.unless(((exponent >> bit) & 1).ne(0), product * square);
        square = square * square;
    }
    product.unless(exponent.lt(0) & base.abs().ne(1), 0)
}

fn hypotenuse<'t>(a: Cell<'t>, b: Cell<'t>) -> Cell<'t> {
    let swap = a.abs().lt(b.abs());
    let (large, small) = (swap.select(b, a), swap.select(a, b));
    let ratio = small / large.unless(large.eq(0), 1);
    let length = large.abs() * ratio.fma(ratio, 1.0).sqrt();
    length.unless(a.abs().eq(f64::INFINITY) | b.abs().eq(f64::INFINITY), f64::INFINITY)
}
