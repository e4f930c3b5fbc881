//! Cross-entropy.

use einfach_kernels::ir::{Binary, Fold};
use einfach_shape_inference::{Kind, Shape, ShapeRules};

use super::rows::{Rows, is_outside, signed_positions};
use super::softmax::Exponentials;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Ranks, Types, exactly, position_type, ranks_of};
use crate::{Tensor, not_equal};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id};

/// The label of a row that a loss leaves out, as in PyTorch.
pub(super) const IGNORED: i64 = -100;

/// The mean of [`cross_entropy_each`] over the rows whose label is not −100: the usual loss of a classifier.
///
/// ```
/// # use einfach::prelude::*;
/// let loss = cross_entropy(zeros("2|4", DType::F32), [3, 0]);
/// assert!((loss.item::<f32>()? - 4f32.ln()).abs() < 1e-6);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cross_entropy(logits: impl Into<Tensor>, labels: impl Into<Tensor>) -> Tensor {
    let labels = labels.into();
    let each = cross_entropy_each(logits, &labels);
    if !labels.ty().dtype().is_signed_integer() {
        return each.mean();
    }
    each.sum() / not_equal(labels, IGNORED).sum()
}

/// For each row of `logits`, minus the logarithm of the probability that softmax gives to its label.
///
/// The classes are the last output axis of `logits`. Integer `labels` have its other dimensions, of any kinds.
/// The label −100 gives 0, and any other that is no class is an error. Float `labels` have all its dimensions, and hold
/// a probability for each class. The result is `f32` or better.
///
/// ```
/// # use einfach::prelude::*;
/// let logits = Tensor::from_vec(vec![0.0f32, -50.0, 0.0, -50.0], [2, 2]);
/// assert_eq!(cross_entropy_each(logits, [0, 1]).to_vec::<f32>()?, [0.0, 50.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cross_entropy_each(logits: impl Into<Tensor>, labels: impl Into<Tensor>) -> Tensor {
    let labels = labels.into();
    CrossEntropy { probabilities: labels.ty().dtype().is_float() }.call([logits.into().widened(), labels])
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CrossEntropy {
    pub probabilities: bool,
}

fn rows(logits: &Shape) -> Rows {
    Rows::new(logits.dims(), vec![logits.axes(Kind::Output).end - 1])
}

impl Composite for CrossEntropy {
    fn name(&self) -> &'static str {
        "cross_entropy"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [logits, labels] = exactly(operands)?;
        let ty = logits.floating();
        let labels = if self.probabilities { ty.arithmetic() } else { position_type(labels, "labels")? };
        Ok((vec![ty, labels], ty))
    }

    fn takes_alike(&self) -> bool {
        self.probabilities
    }

    fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        let [batch, input, output] = operands[0];
        Ok([batch, input, output.checked_sub(1).ok_or("the logits need an output axis, for the classes")?])
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let (logits, labels) = (&operands[0], &operands[1]);
        self.ranks(&[ranks_of(logits)])?;
        let (rows, given) = (rows(logits), labels.quoted());
        let result = rows.outer_shape(logits);
        if self.probabilities && labels.dims() != logits.dims() {
            Err(format!(
                "float labels are probabilities, with the dimensions of the logits, `{logits}`, but they are {given}; \
                 if they are the numbers of classes, cast them to an integer type"
            ))
        } else if !self.probabilities && labels.dims() != result.dims() {
            Err(format!(
                "the logits are `{logits}`, so the labels must be {}, but they are {given}",
                result.quoted()
            ))
        } else if rows.length() == 0 {
            Err(format!("the logits, `{logits}`, have no classes"))
        } else {
            Ok(result)
        }
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let (rows, dtype) = (rows(&shapes[0]), graph.dtype(operands[0]));
        let (logits, labels) = (graph.widen(operands[0]), operands[1]);
        let exponentials = Exponentials::new(graph, &rows, logits);
        let loss = if self.probabilities {
            let logs = exponentials.log_softmax(graph, &rows, logits);
            let loss = rows
                .fold(graph, Fold::Sum, [labels, logs], |[label, log]| label.binary(Binary::MulOrZero, -log));
            let is_negative = map(graph, &rows.dims, [labels], |[label]| label.lt(0));
            graph.check(
                loss,
                is_negative,
                labels,
                "a float label is a probability, so it is at least 0, not {}",
            )
        } else {
            let (picked, signed) = (rows.pick(graph, logits, labels), signed_positions(graph, labels));
            let operands = [exponentials.shift, exponentials.total, picked, signed];
            let loss = map(graph, &rows.outer(), operands, |[shift, total, picked, label]| {
                ((shift - picked) + total.log()).unless(label.eq(IGNORED), 0)
            });
            check_labels(graph, loss, labels, rows.length())
        };
        Ok(graph.cast(loss, dtype))
    }
}

/// `x`, once each of `labels` has been found to be one of the classes, or to be left out.
pub(super) fn check_labels(graph: &mut Graph, x: Id, labels: Id, classes: usize) -> Id {
    let (signed, (_, dims)) = (signed_positions(graph, labels), graph.array_type(labels));
    let is_bad = map(graph, &dims, [signed], |[label]| is_outside(label, classes) & label.ne(IGNORED));
    graph.check(x, is_bad, labels, bad_label(classes))
}

/// The message of a check on labels.
pub(super) fn bad_label(classes: usize) -> String {
    format!("the label {{}} is out of range: the classes are 0..{classes}, and {IGNORED} leaves a row out")
}
