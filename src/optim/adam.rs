//! Adam (Kingma and Ba, 2015), and AdamW with its decoupled weight decay (Loshchilov and Hutter, 2019).

use std::collections::BTreeMap;

use super::progress::{Progress, Setting};
use super::weights::{Weights, by_parts, remember, train};
use crate::prelude::*;

/// Running averages of a weight's gradient and of its square.
#[derive(Clone, Debug, Tree)]
struct Moments {
    first: Tensor,
    second: Tensor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Settings {
    betas: [Setting; 2],
    epsilon: Setting,
    weight_decay: Setting,
    /// Whether decay shrinks the weight itself, or joins the gradient.
    is_decoupled: bool,
}

#[op]
#[track_caller]
fn step(
    progress: &mut Progress,
    (moments, skipped): (&mut BTreeMap<String, Moments>, &mut Tensor),
    settings: Settings,
    weights: &Weights,
    grads: &Weights,
) -> Vec<Tensor> {
    let [beta1, beta2] = settings.betas.map(Setting::get);
    let (epsilon, decay) = (settings.epsilon.get(), settings.weight_decay.get());
    progress.steps += 1;
    // The averages start at zero, and have reached 1 - beta^steps of their weight by now.
    let steps = maximum(progress.steps - *skipped, 1).cast(progress.rate_type());
    let [reached1, reached2] = [beta1, beta2].map(|beta| -expm1(steps * beta.ln()));
    let (strides, spreads) = (progress.rate / reached1, rsqrt(reached2));
    let shrink = 1.0 - progress.rate * decay;
    let (names, mut are_skipped) = (Vec::from_iter(moments.keys().cloned()), vec![1; moments.len()]);
    let weights = train(moments, weights, grads, |name, moments, mut weight, mut grad| {
        let own = names.partition_point(|other| other.as_str() < name);
        are_skipped[own] = 0;
        if decay != 0.0 && settings.is_decoupled {
            weight *= shrink;
        } else if decay != 0.0 {
            grad += decay * weight;
        }
        moments.first = beta1 * moments.first + (1.0 - beta1) * grad;
        moments.second = beta2 * moments.second + (1.0 - beta2) * by_parts([&grad], |[grad]| square(grad));
        let (stride, spread) = (strides.slice(s![own]), spreads.slice(s![own]));
        weight
            - by_parts([&moments.first, &moments.second], |[first, second]| {
                stride * first / (sqrt(second) * spread + epsilon)
            })
    });
    if are_skipped.contains(&1) {
        *skipped += Tensor::from(are_skipped);
    }
    weights
}

macro_rules! adam {
    ($(#[$documentation:meta])* $name:ident, weight_decay: $decay:literal, is_decoupled: $is_decoupled:literal) => {
        $(#[$documentation])*
        #[derive(Clone, Debug, Tree)]
        pub struct $name {
            progress: Progress,
            moments: BTreeMap<String, Moments>,
            /// For each of `moments`, in order, the steps that have had no gradient for its weight.
            skipped: Tensor,
            #[tree(static)]
            settings: Settings,
        }

        impl $name {
            #[doc = concat!(
                "An optimiser for `weights`, with betas of 0.9 and 0.999, an epsilon of 1e-8 and a weight decay of ",
                $decay, "."
            )]
            #[track_caller]
            pub fn new(weights: &impl Tree, rate: f64) -> Self {
                Self::for_weights(&Weights::of(weights), rate)
            }

            #[track_caller]
            fn for_weights(weights: &Weights, rate: f64) -> Self {
                let moments = remember(weights, |zeros| Moments { first: zeros.clone(), second: zeros });
                let progress = Progress::new(weights, rate);
                Self {
                    skipped: full([moments.len()], &progress.steps, DType::I32),
                    progress,
                    moments,
                    settings: Settings {
                        betas: [0.9, 0.999].map(Setting::new),
                        epsilon: Setting::new(1e-8),
                        weight_decay: Setting::new($decay),
                        is_decoupled: $is_decoupled,
                    },
                }
            }

            /// Sets how much of the averaged gradient, and of its averaged square, each step keeps.
            #[must_use]
            #[track_caller]
            pub fn with_betas(mut self, beta1: f64, beta2: f64) -> Self {
                let are_valid = [beta1, beta2].iter().all(|beta| (0.0..1.0).contains(beta));
                self.progress.require(are_valid, || format!("betas are in [0, 1), not {beta1} and {beta2}"));
                self.settings.betas = [beta1, beta2].map(Setting::new);
                self
            }

            /// Sets what is added to the divisor.
            #[must_use]
            #[track_caller]
            pub fn with_epsilon(mut self, epsilon: f64) -> Self {
                self.progress.require_size("epsilon", epsilon);
                self.settings.epsilon = Setting::new(epsilon);
                self
            }

            /// Sets the weight decay.
            #[must_use]
            #[track_caller]
            pub fn with_weight_decay(mut self, decay: f64) -> Self {
                self.progress.require_size("weight decay", decay);
                self.settings.weight_decay = Setting::new(decay);
                self
            }
        }

        impl Optimizer for $name {
            fn update<T: Tree>(mut self, weights: T, grads: &T) -> (Self, T) {
                let memory = (&mut self.moments, &mut self.skipped);
                let new = step(&mut self.progress, memory, self.settings, &Weights::of(&weights), &Weights::of(grads));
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
    };
}

adam! {
    /// Adam. Its weight decay is an L2 penalty, which is added to the gradient.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let weight = tensor!([1.0, 1.0]);
    /// let (_, weight) = Adam::new(&weight, 0.25).update(weight, &tensor!([4.0, -64.0]));
    /// assert!(abs(weight - tensor!([0.75, 1.25])).max().item::<f32>()? < 1e-6);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    Adam, weight_decay: 0.0, is_decoupled: false
}

adam! {
    /// Adam with decoupled weight decay: each step first shrinks a weight by `rate * decay` of itself.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let weight = tensor!([4.0]);
    /// let opt = AdamW::new(&weight, 0.5).with_weight_decay(0.5);
    /// let (opt, weight) = opt.update(weight, &tensor!([0.0]));
    /// assert_eq!((opt.steps().item::<i32>()?, weight.to_vec::<f32>()?), (1, vec![3.0]));
    /// # Ok::<(), einfach::Error>(())
    /// ```
    AdamW, weight_decay: 0.01, is_decoupled: true
}
