//! The labels that the declarations of one function share.
//!
//! A declaration becomes a node that also takes, for their shapes alone, the tensors that introduced its labels.
//! So the graph needs no notion of a function, and a label may have a size that only the solver finds.

use std::panic::Location;
use std::sync::Arc;

use einfach_shape_inference::syntax::Form;
use einfach_shape_inference::{Shape, Spec};
use smallvec::SmallVec;

use super::Fields;
use super::unchecked::{EndOfScope, Ending, Unchecked};
use crate::tensor::Listing;
use crate::tensor::solve;
use crate::tensor::{Answers, Known, Operation, Subject, bind};
use crate::{Error, ErrorKind, IntoSpec, Result, Tensor};

/// The call that is to blame if a declaration fails. Without one, that is the declaration's own line.
pub type Caller = Option<&'static Location<'static>>;

/// Runs the body of a function, which is given the place of the call.
#[inline(always)]
#[track_caller]
pub fn with_caller<R>(body: impl FnOnce(&'static Location<'static>) -> R) -> R {
    body(Location::caller())
}

/// The labels at one point of a function. Each declaration shadows them with a clone, so they have Rust's scopes.
#[derive(Clone, Default)]
pub struct Labels {
    introductions: Option<Arc<Vec<Introduction>>>,
    unchecked: Unchecked,
}

/// A declaration that has a part in sizing some label, and the tensor that it declared.
#[derive(Clone)]
struct Introduction {
    shape: Spec,
    tensor: Tensor,
    name: &'static str,
    /// The tensor's shape, if it takes no solver.
    known: Option<Shape>,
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

    /// The same labels, for one call of a closure.
    pub fn inner(&self) -> Labels {
        Labels { introductions: self.introductions.clone(), unchecked: self.unchecked.inner() }
    }

    /// `tensor`, checked against `shape`. Messages call it `name`.
    #[track_caller]
    pub fn declare(
        &mut self,
        tensor: &Tensor,
        shape: impl IntoSpec,
        name: &'static str,
        caller: Caller,
    ) -> Tensor {
        let (declared, is_checked) = self
            .checked(tensor, shape.into_declaration(), name, caller)
            .unwrap_or_else(|e| (e.into(), false));
        if !is_checked {
            self.unchecked.add(&declared);
        }
        declared
    }

    /// As [`declare`](Self::declare), where the code goes on with `tensor` itself. The result takes the declaration along.
    #[track_caller]
    pub fn require(&mut self, tensor: &Tensor, shape: impl IntoSpec, name: &'static str, caller: Caller) {
        let (declared, _) = self
            .checked(tensor, shape.into_declaration(), name, caller)
            .unwrap_or_else(|e| (e.into(), false));
        if declared.known().closed().is_none() {
            self.unchecked.add(&declared);
        }
    }

    /// Checks the fields of an argument, whose labels are its own.
    pub fn require_fields(&self, argument: &impl Fields, caller: Caller) {
        argument.require(&mut Labels { introductions: None, unchecked: self.unchecked.clone() }, caller);
    }

    /// The declared tensor, and whether it is sure to have that shape.
    #[track_caller]
    fn checked(
        &mut self,
        tensor: &Tensor,
        shape: Result<Spec>,
        name: &'static str,
        caller: Caller,
    ) -> Result<(Tensor, bool)> {
        let shape = shape?;
        let earlier = needed(self.introductions(), variables(&shape).collect());
        let is_new =
            |variable| !earlier.iter().any(|known| variables(&known.shape).any(|other| other == variable));
        let introduces =
            variables(&shape).any(is_new) || earlier.iter().any(|known| is_composite(&known.shape));

        let shapes: Vec<_> =
            [&shape].into_iter().chain(earlier.iter().map(|it| &it.shape)).cloned().collect();
        let known = shape_under(tensor, &shape);
        let all_known = [&known].into_iter().chain(earlier.iter().map(|it| &it.known)).map(Option::as_ref);
        let fits = all_known.collect::<Option<SmallVec<[_; 4]>>>().map(|known| bind(&shapes, &known).is_ok());

        let mut declared = tensor.clone();
        if fits != Some(true) || tensor.known().closed().is_none() {
            // A function that is passed as a value is called by the standard library.
            let is_users =
                |call: &&Location| !call.file().replace('\\', "/").contains("/library/core/src/ops/");
            let here = Location::caller();
            let subject = Subject::declared(name, here, earlier.iter().map(|known| known.name).collect());
            let operands = [tensor].into_iter().chain(earlier.iter().map(|known| &known.tensor)).cloned();
            let at = caller.filter(is_users).unwrap_or(here);
            declared = Tensor::build_at(Operation::Declare { subject, shapes }, operands.collect(), at);
        }
        if fits == Some(false) && declared.error().is_none() {
            let solved = Listing::of_shapes([&declared]).and_then(|listing| solve::shapes(&listing));
            declared = solved.map_or_else(Tensor::from, |_| declared);
        }
        if introduces && !self.introductions().iter().any(|known| known.shape == shape) {
            let introduction = Introduction {
                shape,
                tensor: declared.clone(),
                name,
                known: known.filter(|_| fits == Some(true)),
            };
            Arc::make_mut(self.introductions.get_or_insert_default()).push(introduction);
        }
        Ok((declared, fits == Some(true)))
    }

    fn introductions(&self) -> &[Introduction] {
        self.introductions.as_deref().map_or(&[], Vec::as_slice)
    }

    /// The label of this name.
    pub fn label(&self, name: &'static str) -> Label<'_> {
        Label { labels: self, name }
    }

    /// The size of a label. If it has none yet, the function fails, and goes on to its end with 1.
    #[track_caller]
    pub fn size(&self, name: &'static str) -> usize {
        let sources = needed(self.introductions(), vec![Variable::Label(name)]);
        let shapes = Vec::from_iter(sources.iter().map(|source| source.shape.clone()));
        sources.iter().for_each(|source| Answers::note(&source.tensor, source.known.as_ref()));
        let known: Option<Vec<&Shape>> = sources.iter().map(|source| source.known.as_ref()).collect();
        if let Some(size) = known.and_then(|known| bind(&shapes, &known).ok()?.size(name)) {
            return size;
        }
        let tensors = Vec::from_iter(sources.iter().map(|source| &source.tensor));
        let failed = match (
            tensors.iter().find(|tensor| tensor.error().is_some()),
            solve::size_of_label(name, &shapes, &tensors),
        ) {
            (Some(&failed), _) => failed.clone(),
            (None, Ok(size)) => return size,
            (None, Err(error)) => {
                let note = format!(
                    "`{name}` is used as a `usize`, which needs its size at once; `dim({name})` can wait"
                );
                error.with_note(note).also_at(Location::caller()).into()
            }
        };
        self.unchecked.fail(failed);
        1
    }

    /// What the result of the call has to carry.
    pub fn end(&self) -> Ending {
        self.unchecked.end()
    }

    /// As [`end`](Self::end), for statements that have no result.
    pub fn end_with_scope(&self) -> EndOfScope {
        EndOfScope(self.unchecked.clone())
    }
}

/// The shape that `tensor` must have if it fits `declaration`, where that needs no solver.
fn shape_under(tensor: &Tensor, declaration: &Spec) -> Option<Shape> {
    match tensor.known() {
        Known::Closed(shape) => Some(shape.clone()),
        Known::Wrapped(dims) if declaration.row_variables().count() <= 1 => {
            // Dimensions that no split fits do not fit as they are.
            Some(
                Operation::Split(declaration.clone())
                    .computed_shape(std::slice::from_ref(dims))
                    .unwrap_or(dims.clone()),
            )
        }
        _ => None,
    }
}

/// The size of a label that the function declares, as a scalar that has no type until it meets a tensor.
///
/// Write `dim(d)`, inside `tensor!` or `#[op]`.
#[track_caller]
pub fn dim(label: Label<'_>) -> Tensor {
    let sources = needed(label.labels.introductions(), vec![Variable::Label(label.name)]);
    if sources.is_empty() {
        let message = format!("no declaration before this line has the label `{}`", label.name);
        return Error::new(ErrorKind::Shape, message).into();
    }
    let shapes = sources.iter().map(|source| source.shape.clone()).collect();
    Tensor::build(
        Operation::Size { label: label.name.into(), shapes },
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
