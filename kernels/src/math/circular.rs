//! Sine, cosine and the inverse tangent.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4};

use super::fits;
use super::number::Number;
use crate::ir::Binary;

/// What rounding π/2 to the type of `like` loses.
fn half_pi_low(like: Number) -> f64 {
    like.by_width(-4.371139000186243e-8, 6.123233995736766e-17)
}

/// The upper word of the product of two words.
fn high_product<'a, 's>(a: Number<'a, 's>, b: Number<'a, 's>) -> Number<'a, 's> {
    if a.width() == 32 {
        return a.binary(Binary::MulHigh, b);
    }
    let [(a1, a0), (b1, b0)] = [a, b].map(|word| (word >> 32, word & 0xffff_ffff));
    let first = a1 * b0 + ((a0 * b0) >> 32);
    let second = a0 * b1 + (first & 0xffff_ffff);
    a1 * b1 + (first >> 32) + (second >> 32)
}

/// Three words of the digits of 2/π, from bit `position` on. One word of zeros stands before the point.
fn window<'a, 's>(position: Number<'a, 's>) -> [Number<'a, 's>; 3] {
    let width = position.width();
    let word = |index: usize| match (index.checked_sub(1), width) {
        (None, _) => 0,
        (Some(index), 32) => fits::TWO_OVER_PI[index / 2] >> (32 - 32 * (index % 2)),
        (Some(index), _) => fits::TWO_OVER_PI[index],
    };
    // A term cannot index a table, so each bit of the word's number moves the whole table or leaves it.
    let mut step: usize = position.by_width(4, 16);
    let mut words: Vec<Number> = (0..step + 4).map(|index| position.like(word(index))).collect();
    while step > 0 {
        let moved = (position & (step as u64 * width)).above(0);
        let choose = |at: usize| words.get(at + step).map_or(words[at], |&far| words[at].unless(moved, far));
        words = (0..step + 3).map(choose).collect();
        step /= 2;
    }
    let left = position & (width - 1);
    let right = left ^ (width - 1);
    [0, 1, 2].map(|at| (words[at] << left) | (words[at + 1] >> 1 >> right))
}

/// `(q, r)` with `x = q π/2 + r` modulo 2π and `|r| <= π/4`, for any finite `x >= 0` (Payne and Hanek's method).
fn reduce<'a, 's>(x: Number<'a, 's>) -> (Number<'a, 's>, Number<'a, 's>) {
    let (width, digits, bits) = (x.width(), x.fraction_bits(), x.bits());
    let significand = (bits & ((1 << digits) - 1)) | (1 << digits);
    // Earlier digits of 2/π give whole turns, and later ones nothing that a float could hold.
    let [first, second, third] = window((bits >> digits) - (x.bias() + digits + 2 - width));
    let part = significand * second;
    let low = part + high_product(significand, third);
    let carry = bits.like(0).unless(low.below(part), 1);
    // The top bit of `low` moves up, so that both words can be read as signed and never cancel.
    let high = significand * first + high_product(significand, second) + carry + (low >> (width - 1));
    let quadrant = (high + (1 << (width - 3))) >> (width - 2);
    let high = high - (quadrant << (width - 2));
    // Halves of a word convert to floats with next to no rounding.
    let lower = high << (width / 2);
    let upper = (high.signed() >> (width / 2)) + (lower >> (width - 1)).signed();
    let half_unit = 0.5f64.powi(width as i32 / 2);
    let rest = low.signed().to_float().fma(half_unit, lower.signed().to_float()) * (half_unit * half_unit);
    let upper = upper.to_float();
    let r = upper.fma(FRAC_PI_2, upper.fma(half_pi_low(x), rest * FRAC_PI_2)) * (4.0 * half_unit);
    let small = x.below(FRAC_PI_4);
    (quadrant.unless(small, 0), r.unless(small, x))
}

/// `sin(|x| + quadrants × π/2)`.
fn shifted_sine<'a, 's>(x: Number<'a, 's>, quadrants: u64) -> Number<'a, 's> {
    let (quadrant, r) = reduce(x.abs());
    let (quadrant, square) = (quadrant + quadrants, r * r);
    let sine = (square.polynomial(&fits::SIN) * square).fma(r, r);
    let cosine = square.polynomial(&fits::COS).fma(square, 1.0);
    let value = cosine.unless((quadrant & 1).equals(0), sine).flip((quadrant & 2) << (x.width() - 2));
    x.like(f64::NAN).unless(x.abs().below(f64::INFINITY), value)
}

pub fn sin<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    shifted_sine(x, 0).flip(x.sign())
}

pub fn cos<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    shifted_sine(x, 1)
}

pub fn atan<'a, 's>(x: Number<'a, 's>) -> Number<'a, 's> {
    let magnitude = x.abs();
    let steep = magnitude.above(1.0);
    let t = magnitude.unless(steep, x.like(1.0) / magnitude);
    let square = t * t;
    let angle = (square.polynomial(&fits::ATAN) * square).fma(t, t);
    angle.unless(steep, x.like(half_pi_low(x)) - angle + FRAC_PI_2).flip(x.sign())
}
