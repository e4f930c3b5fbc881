//! Mixed precision: the model runs in a half type, and the optimiser keeps f32 master weights.

use super::weights::{Weights, map_weights};
use crate::precision::narrowed;
use crate::prelude::*;
use crate::refusal::refused;

/// A copy of a tree with its weights in `dtype`. Gradients flow back to the original, in its own type.
/// Running statistics and integer tensors keep their types.
///
/// ```
/// # use einfach::{optim::cast_weights, prelude::*};
/// let master = tensor!([1.5]);
/// let loss = square(cast_weights(&master, DType::F16)).sum();
/// assert_eq!(loss.grad(&master).to_vec::<f32>()?, [3.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cast_weights<T: Tree>(weights: &T, dtype: DType) -> T {
    if !dtype.is_float() {
        let failed = refused(format!("weights are floats, not {dtype}"));
        return weights.map(|_| failed.clone());
    }
    map_weights(weights, |weight| weight.cast(dtype))
}

/// Dynamic loss scaling, which keeps small gradients from vanishing in f16.
///
/// A step whose gradients overflow is skipped and halves the scale. A run of good steps doubles it.
///
/// ```
/// # use einfach::{optim::{LossScale, cast_weights}, prelude::*};
/// let master = tensor!([1.0]);
/// let (scale, opt) = (LossScale::new(1024.0), Sgd::new(&master, 0.25, 0.0));
/// let loss = square(cast_weights(&master, DType::F16)).sum();
/// let grads = scale.grad(&loss, &master);
/// let (scale, opt, master) = scale.update(opt, master, &grads);
/// assert_eq!(master.to_vec::<f32>()?, [0.5]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct LossScale {
    scale: Tensor,
    /// The steps since the scale last changed.
    good_steps: Tensor,
    #[tree(static)]
    growth_interval: usize,
}

#[op]
impl LossScale {
    /// Starts at `scale`, which is usually a power of two, and doubles it after 2,000 good steps.
    #[track_caller]
    pub fn new(scale: f64) -> Self {
        let scale = match (1.0..=f64::from(f32::MAX)).contains(&scale) {
            true => scalar(scale, DType::F32),
            false => refused(format!("a loss scale is at least 1, not {scale}")),
        };
        Self { scale, good_steps: scalar(0, DType::I32), growth_interval: 2000 }
    }

    /// Sets how many good steps in a row double the scale.
    #[must_use]
    #[track_caller]
    pub fn with_growth_interval(mut self, steps: usize) -> Self {
        if steps == 0 {
            self.scale = refused("the growth interval of a loss scale is at least 1".into());
        }
        Self { growth_interval: steps, ..self }
    }

    /// The current scale, an f32 scalar.
    pub fn scale(&self) -> &Tensor {
        &self.scale
    }

    /// The gradient of `loss`, which is scaled on the way and unscaled at the end. So it can be clipped as usual.
    #[track_caller]
    pub fn grad<T: Tree>(&self, loss: &Tensor, weights: &T) -> T {
        let grads = (loss.widened() * self.scale).grad(weights);
        map_weights(&grads, |grad| narrowed(grad / self.scale, grad))
    }

    /// Lets `opt` take a step if all of `grads` are finite, and adjusts the scale, which never falls below 1.
    #[must_use]
    #[track_caller]
    pub fn update<O: Optimizer, T: Tree>(self, opt: O, weights: T, grads: &T) -> (Self, O, T) {
        let finite = Weights::of(grads).floats.into_iter().map(|(_, grad)| is_finite(grad).all());
        let is_good = finite.reduce(|a, b| a & b).unwrap_or_else(|| true.into());
        let before = (opt.map(Tensor::clone), weights.map(Tensor::clone));
        let after = opt.update(weights, grads);
        let (opt, weights) = after.zip(&before, |new, old| {
            select(is_good, new, old.reshape(..).shaped_like(new, "a step keeps every shape"))
        });

        let good_steps = select(is_good, self.good_steps + 1, 0);
        let grows = good_steps >= self.growth_interval;
        let grown = select(grows & is_finite(self.scale * 2.0), self.scale * 2.0, self.scale);
        let scale = select(is_good, grown, maximum(self.scale / 2.0, 1.0));
        (Self { scale, good_steps: select(grows, 0, good_steps), ..self }, opt, weights)
    }
}

impl Default for LossScale {
    /// Starts at 65,536.
    fn default() -> Self {
        Self::new(65536.0)
    }
}
