//! Losses. Each is a scalar in f32 or better. A prediction and its target have one shape: nothing broadcasts.

use crate::__private::like;
use crate::precision::widened;
use crate::prelude::*;

/// The prediction, in f32 or better.
#[track_caller]
fn matched(prediction: &Tensor, target: &Tensor) -> Tensor {
    like(&widened(prediction), target, "a prediction and its target must have one shape")
}

#[track_caller]
fn difference(prediction: &Tensor, target: &Tensor) -> Tensor {
    matched(prediction, target) - target
}

/// The mean squared difference.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// assert_eq!(nn::mse_loss(&tensor!([1.0, 5.0]), &tensor!([2.0, 2.0])).item::<f32>()?, 5.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn mse_loss(prediction: &Tensor, target: &Tensor) -> Tensor {
    square(difference(prediction, target)).mean()
}

/// The mean absolute difference.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// assert_eq!(nn::l1_loss(&tensor!([1.0, 5.0]), &tensor!([2.0, 2.0])).item::<f32>()?, 2.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn l1_loss(prediction: &Tensor, target: &Tensor) -> Tensor {
    abs(difference(prediction, target)).mean()
}

/// The mean of half the squared difference, which grows only linearly past a difference of `delta`.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// assert_eq!(nn::huber_loss(&tensor!([1.0, 5.0]), &tensor!([2.0, 2.0]), 1.0).item::<f32>()?, 1.5);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn huber_loss(prediction: &Tensor, target: &Tensor, delta: f64) -> Tensor {
    let gap = abs(difference(prediction, target));
    select(gap < delta, 0.5 * square(gap), delta * (gap - 0.5 * delta)).mean()
}

/// The mean cross-entropy of `sigmoid(logits)` against `targets` from 0 to 1.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let loss = nn::binary_cross_entropy_with_logits(&tensor!([-200.0]), &tensor!([1.0]));
/// assert_eq!(loss.item::<f32>()?, 200.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn binary_cross_entropy_with_logits(logits: &Tensor, targets: &Tensor) -> Tensor {
    let logits = matched(logits, targets);
    -(targets * log_sigmoid(logits) + (1.0 - targets) * log_sigmoid(-logits)).mean()
}

/// The mean of minus the log-probability of each sample's label.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// assert_eq!(nn::nll_loss(&tensor!([[-1.0, -2.0], [-3.0, -4.0]]), &tensor!([1, 0])).item::<f32>()?, 2.5);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn nll_loss(log_probabilities: &Tensor<"... | c">, labels: &Tensor<"... |">) -> Tensor {
    -take("... | [c]; ... | => ... |", widened(log_probabilities), labels).mean()
}

/// [`cross_entropy`] against labels that give the share `smoothing` of their weight to all classes evenly.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let loss = nn::smooth_cross_entropy(&tensor!([[100.0, 0.0]]), &tensor!([0]), 0.5);
/// assert_eq!(loss.item::<f32>()?, 25.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn smooth_cross_entropy(logits: &Tensor<"... | c">, labels: &Tensor<"... |">, smoothing: f64) -> Tensor {
    let log_probabilities = log_softmax("... | c", widened(logits));
    (1.0 - smoothing) * nll_loss(&log_probabilities, labels) - smoothing * log_probabilities.mean()
}

/// The mean over samples of `KL(targets ‖ prediction)`. The prediction comes as log-probabilities.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// assert_eq!(nn::kl_divergence(&tensor!([[-0.5, -0.9]]), &tensor!([[1.0, 0.0]])).item::<f32>()?, 0.5);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn kl_divergence(log_probabilities: &Tensor<"... | c">, targets: &Tensor<"... | c">) -> Tensor {
    let targets = widened(targets);
    let terms = select(targets == 0.0, 0.0, targets * (log(targets) - log_probabilities));
    sum("... | c => ... |", terms).mean()
}
