//! When a trace of wrapped data also serves the same data once it has kinds, as a loaded model has after its first step.

use std::hash::Hash;

use einfach_shape_inference::{Kind, Shape};

use crate::tensor::{Answer, Data, Listing, Operation};
use crate::tree::Structure;
use crate::{Tensor, Visitor};

/// What a trace takes the kinds of each argument to be. `None` is for one of which it uses only the dimensions.
pub(super) struct Kinds(Vec<Option<Solved>>);

struct Solved {
    ranks: [usize; 3],
    was_wrapped: bool,
}

fn ranks(shape: &Shape) -> [usize; 3] {
    Kind::WRITTEN.map(|kind| shape.row(kind).len())
}

impl Kinds {
    /// `None` if no argument is wrapped, or if the function has asked about a tensor whose kinds were still open.
    pub fn of(inputs: &[Tensor], listing: &Listing, shapes: &[Shape], answers: &[Answer]) -> Option<Kinds> {
        let is_closed = |tensor: &Tensor| tensor.known().closed().is_some();
        if inputs.iter().all(is_closed) || !answers.iter().all(|(asked, _)| is_closed(asked)) {
            return None;
        }
        let mut matters = vec![false; listing.len()];
        let ignores_kinds =
            |at: usize| matches!(listing.tensors[at].operation(), Operation::Reshape | Operation::Split(_));
        let uses = (0..listing.len()).filter(|&at| !ignores_kinds(at)).flat_map(|at| listing.operands(at));
        uses.chain(&listing.roots).for_each(|&used| matters[used] = true);
        let solved = |input: &Tensor| {
            let (at, was_wrapped) = (listing.position(input), !is_closed(input));
            let shape = at.map(|at| &shapes[at]).or(input.known().shape())?;
            // An optimiser's memory of a wrapped weight starts as a plain array, and is only ever reshaped.
            let is_plain = shape.row(Kind::Output).len() == shape.rank() && answers.is_empty();
            let is_free = at.is_some_and(|at| !matters[at]) && (was_wrapped || is_plain);
            (!is_free).then(|| Solved { ranks: ranks(shape), was_wrapped })
        };
        Some(Kinds(inputs.iter().map(solved).collect()))
    }

    /// Whether arguments with the same [`key`] would give the same graph.
    pub fn fit(&self, arguments: &[Tensor]) -> bool {
        self.0.iter().zip(arguments).all(|(solved, argument)| match (solved, argument.known().closed()) {
            (None, _) => true,
            (Some(solved), Some(shape)) => solved.ranks == ranks(shape),
            (Some(solved), None) => solved.was_wrapped,
        })
    }
}

/// What selects a trace of computed arguments, but for their kinds.
pub(super) fn key(Visitor { tensors, mut structure, .. }: Visitor) -> Structure {
    for tensor in tensors {
        let dims = tensor.known().shape().map(Shape::dims);
        (dims, tensor.ty(), tensor.data().map(Data::device)).hash(&mut structure.outline);
    }
    structure
}
