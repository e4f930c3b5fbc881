//! What the error of a declaration says: whose it is, and where the sizes came from.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use einfach_shape_inference::{Shape, ShapeRules};

use super::{Operation, Tensor};
use crate::Error;
use crate::error::At;

/// The start of a declaration's error. A saved program keeps only the text.
#[derive(Clone)]
pub(crate) struct Subject {
    pub text: Cow<'static, str>,
    written: Option<Arc<Written>>,
}

/// A declaration in the user's code.
struct Written {
    at: At,
    /// What messages call each operand.
    names: Vec<&'static str>,
}

impl Subject {
    /// `earlier` are the tensors that have introduced its labels.
    pub fn declared(name: &'static str, at: At, mut earlier: Vec<&'static str>) -> Subject {
        earlier.insert(0, name);
        let text = format!("{name} does not have its declared shape").into();
        Subject { text, written: Some(Arc::new(Written { at, names: earlier })) }
    }
}

impl<Text: Into<Cow<'static, str>>> From<Text> for Subject {
    fn from(text: Text) -> Subject {
        Subject { text: text.into(), written: None }
    }
}

impl Hash for Subject {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

/// Adds to the error of a written declaration the tensor that gave the other size, and the lines of both.
pub(super) fn with_sources(
    mut error: Error,
    operation: &Operation,
    operands: &[Tensor],
    shape_of: impl Fn(&Tensor) -> Option<Shape>,
) -> Error {
    let Operation::Declare { subject: Subject { written: Some(written), .. }, shapes } = operation else {
        return error;
    };
    error = error.also_at_for(written.at, format!("which declares {}", written.names[0]));
    // The earliest declaration stands last.
    let has_label = |&other: &usize| match error.label() {
        Some(label) if label.starts_with("..") => shapes[other].text().contains(label),
        label => shapes[other].labels().any(|own| Some(own) == label),
    };
    let giver = (1..operands.len()).rev().find(has_label);
    if let Some((giver, shape)) = giver.and_then(|giver| Some((giver, shape_of(&operands[giver])?))) {
        let (name, declared) = (written.names[giver], shapes[giver].text());
        error = error.with_note(format!("{name} is declared \"{declared}\", and is {}", shape.quoted()));
    }
    [0].into_iter().chain(giver).fold(error, |error, operand| {
        let remark = format!("where {} got its shape", written.names[operand]);
        error.also_at_for(shaper(&operands[operand]).node().at, remark)
    })
}

/// The tensor in whose operation the shape of `tensor` first arose.
fn shaper(tensor: &Tensor) -> &Tensor {
    let before = |tensor: &&'_ Tensor| -> Option<usize> {
        match tensor.operation() {
            Operation::Declare { .. } | Operation::Cast(_) | Operation::StopGradient | Operation::On(_) => {
                Some(0)
            }
            Operation::Pointwise(_) if tensor.known().closed().is_some() => {
                tensor.node().operands.iter().position(|operand| operand.known() == tensor.known())
            }
            _ => None,
        }
    };
    let chain = std::iter::successors(Some(tensor), |tensor| Some(&tensor.node().operands[before(tensor)?]));
    chain.last().unwrap_or(tensor)
}
