//! Factors for a learning rate. They are functions of a tensor, so a changing rate never recompiles.

use std::f64::consts::PI;

use crate::prelude::*;
use crate::refusal::refused;

/// Rises in a line from `1 / length` at step 0, and stays at 1 from step `length - 1` on.
///
/// ```
/// # use einfach::{optim::{cosine_decay, warmup}, prelude::*};
/// # let weights = tensor!([1.0]);
/// let opt = AdamW::new(&weights, 0.0);
/// let rate = 0.5 * warmup(opt.steps(), 4) * cosine_decay(opt.steps(), 1000);
/// assert_eq!(opt.with_rate(rate).rate().item::<f32>()?, 0.125);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn warmup(steps: &Tensor, length: usize) -> Tensor {
    fraction(steps + 1, length)
}

/// Falls from 1 to 0 along half a cosine in `length` steps, and stays there.
#[track_caller]
pub fn cosine_decay(steps: &Tensor, length: usize) -> Tensor {
    0.5 + 0.5 * cos(PI * fraction(steps.clone(), length))
}

/// Falls from 1 to 0 in a line in `length` steps, and stays there.
#[track_caller]
pub fn linear_decay(steps: &Tensor, length: usize) -> Tensor {
    1.0 - fraction(steps.clone(), length)
}

/// Starts at 1, and is multiplied by `factor` at each step.
#[track_caller]
pub fn exponential_decay(steps: &Tensor, factor: f64) -> Tensor {
    if !(0.0..f64::INFINITY).contains(&factor) {
        return refused(format!("the factor of a decay is finite and at least 0, not {factor}"));
    }
    // The logarithm keeps the digits of a factor such as 0.99999, which f32 would round.
    select(equal(steps, 0), 1.0, exp(steps * factor.ln()))
}

/// Starts at 1, and is multiplied by `factor` after every `period` steps.
#[track_caller]
pub fn step_decay(steps: &Tensor, period: usize, factor: f64) -> Tensor {
    if period == 0 {
        return refused("the period of `step_decay` is at least 1".into());
    }
    exponential_decay(&floor(steps / period), factor)
}

/// How much of `length` has passed, from 0 to 1. A phase of no steps is over.
#[op]
#[track_caller]
fn fraction(steps: Tensor, length: usize) -> Tensor {
    select(steps >= length, 1.0, maximum(steps, 0) / length as f64)
}
