//! The labels that the declarations of one function share.
//!
//! A declaration becomes a node that also takes, for their shapes alone, the tensors that introduced its labels.
//! So the graph needs no notion of a function, and a label may have a size that only the solver finds.

use std::sync::{Arc, Mutex};

use einfach_shape_inference::Spec;
use einfach_shape_inference::syntax::Form;

use crate::cache::lock;
use crate::node::Op;
use crate::{Error, ErrorKind, IntoSpec, Tensor};

/// The declarations that a function has met so far. A clone shares them.
#[derive(Clone, Default)]
pub struct Labels(Arc<Mutex<Vec<Introduction>>>);

/// A declaration that has a part in sizing some label, and the tensor that it declared.
#[derive(Clone)]
struct Introduction {
    shape: Spec,
    tensor: Tensor,
    /// How many declarations stand before it in the text.
    number: usize,
}

/// A label of a function, as `dim` takes it.
pub struct Label<'a> {
    labels: &'a Labels,
    name: &'static str,
}

impl Labels {
    /// No labels.
    pub fn new() -> Labels {
        Labels::default()
    }

    /// The labels of a closure: those of the `earlier` declarations before it, and its own, which last for one call.
    pub fn nested(&self, earlier: usize) -> Labels {
        let inherited = lock(&self.0).iter().filter(|known| known.number < earlier).cloned().collect();
        Labels(Arc::new(Mutex::new(inherited)))
    }

    /// `tensor`, checked against `shape`. Messages call it `name`, and `number` declarations stand before this one.
    #[track_caller]
    pub fn declare(
        &self,
        tensor: &Tensor,
        shape: impl IntoSpec,
        name: &'static str,
        number: usize,
    ) -> Tensor {
        let shape = match shape.into_declaration() {
            Ok(shape) => shape,
            Err(error) => return error.into(),
        };
        let mut introductions = lock(&self.0);
        let earlier = needed(&introductions, variables(&shape).collect());
        let is_new =
            |variable| !earlier.iter().any(|known| variables(&known.shape).any(|other| other == variable));
        let introduces =
            variables(&shape).any(is_new) || earlier.iter().any(|known| is_composite(&known.shape));

        let subject = format!("{name} does not have its declared shape").into();
        let shapes = [&shape].into_iter().chain(earlier.iter().map(|known| &known.shape)).cloned().collect();
        let operands = [tensor].into_iter().chain(earlier.iter().map(|known| &known.tensor)).cloned();
        let declared = Tensor::build(Op::Declare { subject, shapes }, operands);
        if introduces && !introductions.iter().any(|known| known.shape == shape) {
            introductions.push(Introduction { shape, tensor: declared.clone(), number });
        }
        declared
    }

    /// The label of this name.
    pub fn label(&self, name: &'static str) -> Label<'_> {
        Label { labels: self, name }
    }
}

/// The size of a label that the function declares, as a scalar that has no type until it meets a tensor.
///
/// Write `dim(d)`, inside `tensor!` or `#[op]`.
#[track_caller]
pub fn dim(label: Label<'_>) -> Tensor {
    let introductions = lock(&label.labels.0);
    let sources = needed(&introductions, vec![Variable::Label(label.name)]);
    if sources.is_empty() {
        let message = format!("no declaration before this line has the label `{}`", label.name);
        return Error::new(ErrorKind::Shape, message).into();
    }
    let shapes = sources.iter().map(|source| source.shape.clone()).collect();
    Tensor::build(
        Op::Size { label: label.name.into(), shapes },
        sources.iter().map(|source| source.tensor.clone()),
    )
}

#[derive(Clone, Copy, PartialEq)]
enum Variable<'a> {
    Label(&'a str),
    Row(&'a str),
}

fn variables(shape: &Spec) -> impl Iterator<Item = Variable<'_>> {
    shape.labels().map(Variable::Label).chain(shape.row_variables().map(Variable::Row))
}

/// Whether an axis has several labels, whose sizes then depend on each other.
fn is_composite(shape: &Spec) -> bool {
    shape.side(0).iter().any(|axis| matches!(axis.0, Form::Group(_) | Form::Parts(_)))
}

/// The introductions that size the `wanted` variables, the latest first.
fn needed<'a>(introductions: &'a [Introduction], mut wanted: Vec<Variable<'a>>) -> Vec<&'a Introduction> {
    let mut chosen = vec![false; introductions.len()];
    let mut next = 0;
    while let Some(&variable) = wanted.get(next) {
        next += 1;
        for (position, known) in introductions.iter().enumerate() {
            if !variables(&known.shape).any(|other| other == variable) {
                continue;
            }
            let is_first_visit = !std::mem::replace(&mut chosen[position], true);
            if !is_composite(&known.shape) {
                break;
            }
            if is_first_visit {
                wanted.extend(variables(&known.shape));
            }
        }
    }
    introductions.iter().zip(chosen).rev().filter_map(|(known, chosen)| chosen.then_some(known)).collect()
}
