//! Losses. Each is a scalar in f32 or better. A prediction and its target have one shape: nothing broadcasts.

use super::refused;
use crate::prelude::*;

/// The label of a sample that a loss leaves out.
const IGNORED: i64 = -100;

/// The prediction, in f32 or better.
#[track_caller]
fn matched(prediction: &Tensor, target: &Tensor) -> Tensor {
    prediction.widened().shaped_like(target, "a prediction and its target must have one shape")
}

#[track_caller]
fn difference(prediction: &Tensor, target: &Tensor) -> Tensor {
    matched(prediction, target) - target.widened()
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
    if delta.is_nan() || delta <= 0.0 {
        return refused(format!("the delta of the Huber loss is above 0, not {delta}"));
    }
    let gap = difference(prediction, target);
    select(abs(gap) < delta, 0.5 * square(gap), delta * (abs(gap) - 0.5 * delta)).mean()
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
    let (logits, targets) = (matched(logits, targets), targets.widened());
    let targets =
        targets.require(!((targets < 0) | (targets > 1)), "a target is a probability, from 0 to 1, not {}");
    // A certain prediction that is right costs nothing, though its other term is 0 × ∞.
    let term = |share: Tensor, logits: Tensor| {
        select((share == 0) & is_infinite(logits), 0, share * log_sigmoid(logits))
    };
    -(term(targets.clone(), logits.clone()) + term(1 - targets, -logits)).mean()
}

/// The mean of minus the log-probability of each sample's label.
///
/// A sample with the label −100 is left out, and any other label that is no class is an error.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// assert_eq!(nn::nll_loss(&tensor!([[-1.0, -2.0], [-3.0, -4.0]]), &tensor!([1, 0])).item::<f32>()?, 2.5);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn nll_loss(log_probabilities: &Tensor<"... | c">, labels: &Tensor<"... |">) -> Tensor {
    mean_of_labelled(labels, picked(&log_probabilities.widened(), labels))
}

/// Minus the cell of each row at its label, or at 0 for a row that is left out.
#[op]
#[track_caller]
fn picked(rows: &Tensor, labels: &Tensor) -> Tensor {
    -take("... | [class]; ... | => ... |", rows, select(is_labelled(labels), labels, 0))
}

#[track_caller]
fn is_labelled(labels: &Tensor) -> Tensor {
    match labels.dtype() {
        Ok(dtype) if dtype.is_signed_integer() => not_equal(labels, IGNORED),
        _ => equal(labels, labels),
    }
}

#[track_caller]
fn mean_of_labelled(labels: &Tensor, losses: Tensor) -> Tensor {
    let counts = is_labelled(labels);
    select(&counts, losses, 0).sum() / counts.sum()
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
    let log_probabilities = log_softmax("... | c", logits.widened());
    let (own, even) = (picked(&log_probabilities, labels), -mean("... | c => ... |", log_probabilities));
    // A term without weight is left out, since a class that is masked makes it infinite.
    let losses = match smoothing {
        0.0 => own,
        0.0..=1.0 => (1.0 - smoothing) * own + smoothing * even,
        _ => refused(format!("smoothing is a share, from 0 to 1, not {smoothing}")),
    };
    mean_of_labelled(labels, losses)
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
    let targets =
        targets.widened().require(!(targets < 0), "a target is a probability, so it is at least 0, not {}");
    let terms = select(targets == 0.0, 0.0, targets * (log(targets) - log_probabilities));
    sum("... | c => ... |", terms).mean()
}
