//! The error function and its complement.

use super::exponential::exp_of;
use super::fits;
use super::number::Number;

pub fn erf<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    // Past the cap the result rounds to 1.
    let a = x.abs().at_most(x.by_width(4.0, 6.0));
    let square = a * a;
    let near = square.polynomial(&fits::ERF_NEAR).fma(a, a);
    let far = x.like(1.0) - exp_of((a - 2.0).polynomial(&fits::ERF_FAR) - square, None, None);
    far.unless(a.below(1.0), near).flip(x.sign())
}

pub fn erfc<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    // Past the cap the result rounds to 0.
    let a = x.abs().at_most(x.by_width(10.5, 28.0));
    let scaled = (((a - 3.0) / (a + 3.0)).polynomial(&fits::ERFC) + 1.0) / a.fma(2.0, 1.0);
    // The exponential magnifies any error in a², so square the upper digits exactly and carry the rest.
    let high = a.upper_half();
    let (square, rest) = (high * high, (high - a) * (high + a));
    let rounded = rest - square;
    let tail = exp_of(rounded, Some(rest - (rounded + square)), Some(scaled));
    tail.unless(x.below(0.0), x.like(2.0) - tail)
}
