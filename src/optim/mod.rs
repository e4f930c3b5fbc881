//! Optimisers, gradient clipping, schedules and mixed precision.
//!
//! An optimiser is a [`Tree`] that holds its rate, its count of steps and what it remembers of each
//! weight. So it passes through [`jit`](crate::jit), changes without recompiling, and is saved like any tree.
//!
//! ```
//! use einfach::prelude::*;
//!
//! let weights = vec![tensor!([3.0, -2.0])];
//! let mut state = (Sgd::new(&weights, 0.25, 0.0), weights);
//! let step = jit(|((opt, weights), ()): ((Sgd, Vec<Tensor>), ())| {
//!     let loss = square(&weights[0]).sum();
//!     let grads = loss.grad(&weights);
//!     (opt.update(weights, &grads), loss)
//! });
//! assert_eq!(step.update(&mut state, ())?.item::<f32>()?, 13.0);
//! assert_eq!(state.1[0].to_vec::<f32>()?, [1.5, -1.0]);
//! # Ok::<(), einfach::Error>(())
//! ```

mod adam;
mod clip;
mod precision;
mod progress;
mod schedule;
mod sgd;
mod weights;

pub use adam::{Adam, AdamW};
pub use clip::{clip_by_norm, clip_by_value, global_norm};
pub use precision::{LossScale, cast_weights};
pub use schedule::{cosine_decay, exponential_decay, linear_decay, step_decay, warmup};
pub use sgd::Sgd;

use crate::{Tensor, Tree};

/// A rule that moves weights against their gradients.
pub trait Optimizer: Tree {
    /// Takes one step, and returns the optimiser and the weights after it.
    ///
    /// Tensors are matched by their paths. A weight is trained if the optimiser was made for it and `grads` has
    /// it. Other weights, running statistics and integer tensors stay as they are. It is an error if nothing is trained.
    #[must_use]
    #[track_caller]
    fn update<T: Tree>(self, weights: T, grads: &T) -> (Self, T);

    /// The learning rate, a scalar.
    fn rate(&self) -> &Tensor;

    /// The optimiser with another learning rate: a number, or a scalar such as a schedule gives.
    #[must_use]
    #[track_caller]
    fn with_rate(self, rate: impl Into<Tensor>) -> Self;

    /// The number of steps taken, an i32 scalar.
    fn steps(&self) -> &Tensor;
}
