//! Connectionist temporal classification: the forward algorithm, in the log semiring.

use crate::prelude::*;

/// Minus the log-probability of all the ways to spell each sequence's targets, for each target, as a mean over the batch.
///
/// A way gives each of the first `steps` a class. Repeats of a class are merged, and then each `blank` is dropped. Only
/// the first `lengths` of the targets count. As in PyTorch, a sequence that cannot be spelled has an infinite loss.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// // Of the four ways with two steps and two classes, three spell one 1.
/// let halves = full("2, 1 | 2", 0.5f64.ln(), DType::F32);
/// let [targets, steps, lengths] = [tensor!([[1]]), tensor!([2]), tensor!([1])].map(|it| it.rebatch());
/// let loss = nn::ctc_loss(&halves, &targets, &steps, &lengths, 0).item::<f32>()?;
/// assert!((loss + 0.75f32.ln()).abs() < 1e-6);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn ctc_loss(
    log_probabilities: &Tensor<"time, b | c">,
    targets: &Tensor<"b | s">,
    steps: &Tensor<"b |">,
    lengths: &Tensor<"b |">,
    blank: usize,
) -> Tensor {
    let (scores, never) = (log_probabilities.widened(), f64::NEG_INFINITY);
    let steps =
        steps.require((steps >= 0) & (steps <= time), "the steps are from 0 to the length of the sequences");
    let counts = range(s) < lengths;
    let labels = select(counts, targets, blank);
    let labels = labels.require(!counts | (labels != blank), "a target is not the blank");
    let of_labels = take("t, b | [c]; b | s => t, b | s", scores, labels);
    let of_blank = take("t, b | [c]; => t, b | 0", scores, blank);
    let after = |first: Tensor, rest: &Tensor| concat("b | u; b | v => b | u^v", first, rest);
    let but_last = |all: &Tensor| all.slice(s![.., ..-1]);
    let is_new = labels != but_last(&after(einsum("b | => b | 0", full_like(lengths, blank)), &labels));

    // A way ends in the blank before a label or after the last, or in a label.
    let nowhere = full_like(einsum("t, b | 0 => b | 0", of_blank), never);
    let start = (select(range(s + 1) == 0, 0, nowhere), nowhere + zeros([s], DType::I32));
    let ((in_blank, in_label), ()) = scan(
        start,
        (of_blank, of_labels, range(time).rebatch()),
        |(in_blank, in_label), (of_blank, of_labels, step)| {
            let earlier = after(nowhere.clone(), &in_label);
            let entering = logaddexp(but_last(&in_blank), select(is_new, but_last(&earlier), never));
            let goes_on = step < steps;
            let next_blank = select(goes_on, logaddexp(in_blank, earlier) + of_blank, in_blank);
            ((next_blank, select(goes_on, logaddexp(in_label, entering) + of_labels, in_label)), ())
        },
    );
    let ends = take("b | [s]; b | => b |", logaddexp(in_blank, after(nowhere, &in_label)), lengths);
    (-ends / maximum(lengths, 1)).mean()
}
