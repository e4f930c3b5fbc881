//! Rotary positions (Su and others, 2021).

use super::refused;
use crate::precision::narrowed;
use crate::prelude::*;

/// Turns each pair of channels by an angle that grows with the position, which is `start` for the first of `s`.
///
/// Channel `j` pairs with channel `j + n`, as in Hugging Face's Llama, and turns by `base^(-j / n)` a step.
/// `start` is a number or a scalar.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let x = tensor!([[[1.0, 0.0]], [[1.0, 0.0]]]);
/// let turned = nn::rotary(&x, 0, 10_000.0).to_vec::<f32>()?;
/// assert!((turned[2] - 1f32.cos()).abs() < 1e-6 && (turned[3] - 1f32.sin()).abs() < 1e-6);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn rotary(
    x: &Tensor<"..., s | h, 2*n">,
    start: impl Into<Tensor>,
    base: f64,
) -> Tensor<"..., s | h, 2*n"> {
    if !(base > 0.0 && base.is_finite()) {
        return refused(format!("the base of `rotary` is finite and above 0, not {base}"));
    }
    let (start, position, pair): (Tensor<"">, Tensor<"s |">, Tensor<"n">) =
        (start.into(), offsets(), offsets());
    let wide = x.widened();
    let speed = exp(pair * (-base.ln() / dim(n)));
    // The angle has no type, so it keeps the digits of f64, which far positions need.
    let angle = (position + start) * speed;
    let pairs = einsum("... | h, (two:2, n) => ... | two, h, n", wide);
    let a = einsum("... | 0, h, n => ... | h, n", pairs);
    let b = einsum("... | 1, h, n => ... | h, n", pairs);
    let (cos, sin) = (cos(angle), sin(angle));
    narrowed(concat("... | h, i; ... | h, j => ... | h, i^j", a * cos - b * sin, a * sin + b * cos), x)
}
