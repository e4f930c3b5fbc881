//! Rotary positions (Su and others, 2021).

use std::f64::consts::TAU;

use super::{for_each_position, refused};
use crate::precision::narrowed;
use crate::prelude::*;

/// Turns each pair of channels by an angle that grows with the position, which is `start` for the first of `s`.
///
/// Channel `j` pairs with channel `j + n`, as in Hugging Face's Llama, and turns by `base^(-j / n)` a step.
/// `start` is a number, a scalar, or one for each sequence. [`Rotary`] has other forms.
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
    Rotary::new(base).turn(x, start)
}

/// The settings of [`rotary`] positions.
///
/// ```
/// # use einfach::{nn::Rotary, prelude::*};
/// let x = tensor!([[[1.0, 0.0, 1.0, 0.0]]]);
/// let turned = Rotary::new(100.0).interleaved().slowed([2.0f32, 1.0]).turn(&x, 1).to_vec::<f32>()?;
/// assert!((turned[1] - 0.5f32.sin()).abs() < 1e-6 && (turned[3] - 0.1f32.sin()).abs() < 1e-6);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Rotary {
    base: f64,
    is_interleaved: bool,
    divisors: Option<Tensor>,
    /// The arguments of [`llama3`](Self::llama3).
    bands: Option<[f64; 4]>,
}

#[op]
impl Rotary {
    /// What [`rotary`] does.
    pub fn new(base: f64) -> Self {
        Self { base, is_interleaved: false, divisors: None, bands: None }
    }

    /// Pairs channel `2j` with `2j + 1`, as GPT-J does, and Llama in GGUF files.
    #[must_use]
    pub fn interleaved(self) -> Self {
        Self { is_interleaved: true, ..self }
    }

    /// Divides the speed of each pair by a number of its own, or of all by one. The angles take the type of a tensor.
    #[must_use]
    #[track_caller]
    pub fn slowed(self, divisors: impl Into<Tensor>) -> Self {
        let divisors: Tensor = divisors.into();
        let divisors = divisors.require(divisors > 0, "a divisor of `rotary` is above 0, not {}");
        Self { divisors: Some(divisors), ..self }
    }

    /// Llama 3's scaling. A pair that turns fewer than `low` times in the original `context` is slowed by `factor`, one
    /// that turns over `high` times keeps its speed, and those between are blended.
    #[must_use]
    pub fn llama3(self, factor: f64, low: f64, high: f64, context: usize) -> Self {
        Self { bands: Some([factor, low, high, context as f64]), ..self }
    }

    /// Turns `x`, whose first position is `start`.
    #[track_caller]
    pub fn turn(&self, x: &Tensor<"..., s | h, 2*n">, start: impl Into<Tensor>) -> Tensor<"..., s | h, 2*n"> {
        let named = [("the base", &self.base)]
            .into_iter()
            .chain(self.bands.iter().map(|bands| ("the factor", &bands[0])));
        if let Some((name, bad)) = named.into_iter().find(|(_, it)| !(**it > 0.0 && it.is_finite())) {
            return refused(format!("{name} of `rotary` is finite and above 0, not {bad}"));
        }
        let (position, pair): (Tensor<"s |">, Tensor<"n">) = (offsets(), offsets());
        let mut speed = exp(pair * (-self.base.ln() / dim(n)));
        if let Some([factor, low, high, context]) = self.bands {
            let turns = speed * (context / TAU);
            let kept = select(turns >= high, 1.0, select(turns <= low, 0.0, (turns - low) / (high - low)));
            speed *= kept + (1.0 - kept) / factor;
        }
        if let Some(divisors) = &self.divisors {
            speed /= divisors;
        }
        // The angle has no type, so it keeps the digits of f64, which far positions need.
        let angle = (position + for_each_position(&start.into())) * speed;
        let pairs = match self.is_interleaved {
            true => einsum("... | h, (n, two:2) => ... | two, h, n", x.widened()),
            false => einsum("... | h, (two:2, n) => ... | two, h, n", x.widened()),
        };
        let a = einsum("... | 0, h, n => ... | h, n", pairs);
        let b = einsum("... | 1, h, n => ... | h, n", pairs);
        let (cos, sin) = (cos(angle), sin(angle));
        let (first, second) = (a * cos - b * sin, a * sin + b * cos);
        let turned = match self.is_interleaved {
            true => einsum("... | two, h, n => ... | h, (n, two)", stack(Output, [first, second])),
            false => concat("... | h, i; ... | h, j => ... | h, i^j", first, second),
        };
        narrowed(turned, x)
    }
}
