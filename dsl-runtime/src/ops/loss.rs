//! Cross-entropy.

use einfach_kernels::ir::{Binary, Fold};
use einfach_shape_inference::{Kind, Shape, ShapeRules};
use serde::{Deserialize, Serialize};

use super::cell::map;
use super::primitive::{Checked, Ranks, Rule, exactly, position_type, ranks_of};
use super::rows::Rows;
use super::softmax::Exponentials;
use crate::graph::{Graph, Id};
use crate::types::Type;
use crate::{DType, Tensor};

/// The mean of [`cross_entropy_each`]: the usual loss of a classifier.
///
/// ```
/// # use einfach::prelude::*;
/// let loss = cross_entropy(zeros("2|4", DType::F32), [3, 0]);
/// assert!((loss.item::<f32>()? - 4f32.ln()).abs() < 1e-6);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cross_entropy(logits: impl Into<Tensor>, labels: impl Into<Tensor>) -> Tensor {
    let logits = logits.into();
    // Half precision is rounded once, after the mean.
    let dtype = logits.ty().floating().dtype();
    cross_entropy_each(logits.cast(dtype.arithmetic()), labels).mean().cast(dtype)
}

/// For each row of `logits`, minus the logarithm of the probability that softmax gives to its label.
///
/// The classes are the last output axis of `logits`. Integer `labels` have its other dimensions, of any kinds,
/// and are clamped to the classes. Float `labels` have all its dimensions, and hold a probability for each class.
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
    CrossEntropy { probabilities: labels.ty().dtype().is_float() }.call([logits.into(), labels])
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CrossEntropy {
    probabilities: bool,
}

fn rows(logits: &Shape) -> Rows {
    Rows::new(logits.dims(), vec![logits.axes(Kind::Output).end - 1])
}

impl Rule for CrossEntropy {
    fn name(&self) -> &'static str {
        "cross_entropy"
    }

    fn types(&self, operands: &[Type]) -> Checked<(Vec<DType>, DType)> {
        let [logits, labels] = exactly(operands)?;
        let dtype = logits.floating().dtype();
        let labels = if self.probabilities { dtype.arithmetic() } else { position_type(labels, "labels")? };
        Ok((vec![dtype, labels], dtype))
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
            rows.fold(graph, Fold::Sum, [labels, logs], |[label, log]| label.binary(Binary::MulOrZero, -log))
        } else {
            let operands = [exponentials.shift, exponentials.total, rows.pick(graph, logits, labels)];
            map(graph, &rows.outer(), operands, |[shift, total, picked]| (shift - picked) + total.log())
        };
        Ok(graph.cast(loss, dtype))
    }
}
