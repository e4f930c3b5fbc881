//! Stochastic gradient descent.

use std::collections::BTreeMap;

use super::progress::{Progress, Setting};
use super::weights::{Weights, remember, train};
use crate::prelude::*;

/// Gradient descent with momentum: `velocity = momentum * velocity + gradient`, then `weight -= rate * velocity`.
///
/// ```
/// # use einfach::prelude::*;
/// let (weight, grad) = (tensor!([10.0]), tensor!([2.0]));
/// let (opt, weight) = Sgd::new(&weight, 1.0, 0.5).update(weight, &grad);
/// let (_, weight) = opt.update(weight, &grad);
/// assert_eq!(weight.to_vec::<f32>()?, [10.0 - 2.0 - 3.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Sgd {
    progress: Progress,
    velocity: BTreeMap<String, Option<Tensor>>,
    #[tree(static)]
    settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Settings {
    momentum: Setting,
    weight_decay: Setting,
    is_nesterov: bool,
}

impl Sgd {
    /// An optimiser for `weights`. With a momentum of 0 it stores nothing for them.
    #[track_caller]
    pub fn new(weights: &impl Tree, rate: f64, momentum: f64) -> Self {
        Self::for_weights(&Weights::of(weights), rate, momentum)
    }

    #[track_caller]
    fn for_weights(weights: &Weights, rate: f64, momentum: f64) -> Self {
        let mut progress = Progress::new(weights, rate);
        progress.require_size("momentum", momentum);
        Self {
            progress,
            velocity: remember(weights, |zeros| (momentum != 0.0).then_some(zeros)),
            settings: Settings {
                momentum: Setting::new(momentum),
                weight_decay: Setting::new(0.0),
                is_nesterov: false,
            },
        }
    }

    /// Steps by `gradient + momentum * velocity`, which looks one step ahead.
    #[must_use]
    #[track_caller]
    pub fn with_nesterov(mut self) -> Self {
        self.progress.require(self.settings.momentum.get() > 0.0, || {
            "Nesterov's method needs a momentum above 0".into()
        });
        self.settings.is_nesterov = true;
        self
    }

    /// Adds `decay * weight` to each gradient.
    #[must_use]
    #[track_caller]
    pub fn with_weight_decay(mut self, decay: f64) -> Self {
        self.progress.require_size("weight decay", decay);
        self.settings.weight_decay = Setting::new(decay);
        self
    }

    #[op]
    #[track_caller]
    fn step(&mut self, weights: &Weights, grads: &Weights) -> Vec<Tensor> {
        let (momentum, decay) = (self.settings.momentum.get(), self.settings.weight_decay.get());
        self.progress.steps += 1;
        train(&mut self.velocity, weights, grads, |_, velocity, weight, mut grad| {
            if decay != 0.0 {
                grad += decay * weight;
            }
            if let Some(velocity) = velocity {
                *velocity = momentum * *velocity + grad;
                grad = if self.settings.is_nesterov { grad + momentum * *velocity } else { velocity.clone() };
            }
            weight - self.progress.rate * grad
        })
    }
}

impl Optimizer for Sgd {
    fn update<T: Tree>(mut self, weights: T, grads: &T) -> (Self, T) {
        let new = self.step(&Weights::of(&weights), &Weights::of(grads));
        (self, weights.with_tensors(new))
    }

    fn rate(&self) -> &Tensor {
        &self.progress.rate
    }

    fn with_rate(mut self, rate: impl Into<Tensor>) -> Self {
        self.progress.set_rate(rate.into());
        self
    }

    fn steps(&self) -> &Tensor {
        &self.progress.steps
    }
}
