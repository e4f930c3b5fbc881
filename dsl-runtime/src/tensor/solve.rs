//! Finding the shapes that tensors do not know at once.

use std::hash::{DefaultHasher, Hash, Hasher};

use einfach_shape_inference::{
    self as inference, Computed, Conflict, Shape, ShapeRules, Solver, Spec, TensorId,
};
use smallvec::SmallVec;

use crate::tensor::Listing;
use crate::tensor::{Known, Operation, Rule, bind, subject, with_names};
use crate::{Error, ErrorKind, Result, Tensor};

/// The shape of every listed tensor.
pub(crate) fn shapes(listing: &Listing) -> Result<Vec<Shape>> {
    solved(listing, |conflict| {
        let tensor = listing.tensors[conflict.origin];
        let node = tensor.node();
        subject::with_sources(
            with_own_shapes(located(listing, conflict), tensor),
            &node.operation,
            &node.operands,
            alone,
        )
    })
}

/// The mistake of a graph that no further use could mend. Without one, whether the graph has its shapes as it is.
pub(crate) fn contradiction(listing: &Listing) -> Result<bool> {
    let Err(error) = shapes(listing) else { return Ok(true) };
    let is_certain = constraints(listing).is_ok_and(|(mut solver, _)| !solver.check().is_empty());
    if is_certain { Err(error) } else { Ok(false) }
}

fn solved(listing: &Listing, report: impl FnOnce(Conflict) -> Error) -> Result<Vec<Shape>> {
    if let Some(closed) = (0..listing.len()).map(|at| listing.known(at).closed().cloned()).collect() {
        return Ok(closed);
    }
    let (solver, ids) = constraints(listing)?;
    let solution = solver.solve().map_err(report)?;
    Ok(ids.into_iter().map(|id| solution.shape(id).clone()).collect())
}

/// The graph as the solver takes it, and its number for each tensor.
fn constraints<'a>(listing: &Listing<'a>) -> Result<(Solver<'a>, Vec<TensorId>)> {
    let mut solver = Solver::new();
    let mut ids: Vec<TensorId> = Vec::with_capacity(listing.len());
    for (at, tensor) in listing.tensors.iter().enumerate() {
        let operands: SmallVec<[TensorId; 4]> =
            listing.operands(at).iter().map(|&operand| ids[operand]).collect();
        ids.push(match (listing.known(at), tensor.operation()) {
            (Known::Closed(shape), _) if operands.is_empty() || !has_unit_axis(shape) => solver.known(shape, at),
            (Known::Closed(shape), Operation::Split(_) | Operation::Composite(_)) => solver.known(shape, at),
            (Known::Wrapped(shape), _) => solver.wrapped(shape.dims(), at),
            (_, Operation::Argument) => {
                let message = "this input has a dynamic axis, so no shape that depends on it is known before the \
                               program is compiled; declare the axis, and use `dim`";
                return Err(Error::new(ErrorKind::Shape, message).at(tensor.node().at));
            }
            (_, operation) => constrain(&mut solver, operation, &operands, at),
        });
        if let Some(name) = tensor.node().name.get() {
            solver.name(ids[at], Some(name));
        }
    }
    Ok((solver, ids))
}

/// An axis of size 1 may have come from a spec's `0`, which does not close its pointwise partners. The solver
/// then has to see the operation that made it.
pub(crate) fn has_unit_axis(shape: &Shape) -> bool {
    shape.dims().contains(&1)
}

fn constrain<'a>(
    solver: &mut Solver<'a>,
    operation: &'a Operation,
    operands: &[TensorId],
    at: usize,
) -> TensorId {
    match operation.rule() {
        Rule::Scalar => solver.known(&Shape::scalar(), at),
        Rule::Open => solver.open("this tensor", at),
        Rule::Parameter(name) => solver.parameter(name, at),
        Rule::Stretch => solver.stretch(operands[0], at),
        Rule::Reshape => solver.reshape(operands[0], at),
        Rule::Broadcast => solver.pointwise(operands, at),
        Rule::Apply => solver.apply(operands[0], operands[1], at),
        Rule::Stack(kind) => solver.stack(kind, operands, at),
        Rule::Equal { first, count } => {
            operands[first + 1..first + count]
                .iter()
                .for_each(|&other| solver.equal(operands[first], other, at));
            operands[first]
        }
        Rule::Spec { spec, first } => solver.spec(&spec, &operands[first..][..spec.operand_count()], at),
        Rule::Declared { shapes, scalar } => {
            let scope = solver.scope();
            operands
                .iter()
                .zip(shapes)
                .rev()
                .for_each(|(&operand, shape)| solver.declare(operand, shape, scope, at));
            if scalar { solver.known(&Shape::scalar(), at) } else { operands[0] }
        }
        Rule::Computed => solver.computed(operation, operands, at),
    }
}

impl Computed for Operation {
    fn ranks(&self, operands: &[[usize; 3]]) -> Result<[usize; 3], inference::Error> {
        self.computed_ranks(operands).map_err(|error| error.into_inference(inference::ErrorKind::Rank))
    }

    fn shape(&self, operands: &[Shape]) -> Result<Shape, inference::Error> {
        self.computed_shape(operands).map_err(|error| error.into_inference(inference::ErrorKind::Size))
    }

    fn takes_alike(&self) -> bool {
        matches!(self, Operation::Composite(composite) if composite.takes_alike())
    }
}

fn located(listing: &Listing, conflict: Conflict) -> Error {
    let node = listing.tensors[conflict.origin].node();
    let others = conflict.others.iter().map(|&other| listing.tensors[other]);
    let error =
        with_names(node.operation.explain(conflict.error.into()), node.operands.iter().chain(others.clone()));
    others.fold(error.at(node.at), |error, other| error.also_at(other.node().at))
}

/// The solver stops before it has a shape to show for a tensor that fails a check, so this solves the tensor alone.
fn alone(tensor: &Tensor) -> Option<Shape> {
    let listing = Listing::of_shapes([tensor]).ok()?;
    Some(solved(&listing, |conflict| conflict.error.into()).ok()?.swap_remove(listing.roots[0]))
}

fn with_own_shapes(error: Error, check: &Tensor) -> Error {
    let alone = |operand: usize| alone(&check.node().operands[operand]);
    let note = match check.operation() {
        Operation::Declare { .. } => alone(0).map(|shape| format!("the tensor is {}", shape.quoted())),
        Operation::Like(_) => {
            alone(0).zip(alone(1)).map(|(a, b)| format!("they are {} and {}", a.quoted(), b.quoted()))
        }
        _ => None,
    };
    note.into_iter().fold(error, Error::with_note)
}

/// For each tensor, a digest of the shapes that the solver chose in its history. See [`Value`](crate::tensor::Value).
pub(crate) fn fingerprints(listing: &Listing, shapes: &[Shape]) -> Vec<u64> {
    let mut fingerprints = vec![0; listing.len()];
    for at in (0..listing.len()).filter(|&at| listing.known(at).closed().is_none()) {
        let mut hasher = DefaultHasher::new();
        shapes[at].hash(&mut hasher);
        listing.operands(at).iter().for_each(|&operand| hasher.write_u64(fingerprints[operand]));
        fingerprints[at] = hasher.finish();
    }
    fingerprints
}

/// The size that the declarations of `tensors` give a label, in the graph as it is so far.
#[track_caller]
pub(crate) fn size_of_label(label: &str, declarations: &[Spec], tensors: &[&Tensor]) -> Result<usize> {
    let listing = Listing::of_shapes(tensors.iter().copied())?;
    // Other sizes may have to wait for later uses, so what is certain already comes first.
    let (mut solver, ids) = constraints(&listing)?;
    let scope = solver.scope();
    listing
        .roots
        .iter()
        .zip(declarations)
        .for_each(|(&root, shape)| solver.declare(ids[root], shape, scope, root));
    if let Some(size) = solver.label(scope, label).and_then(|size| solver.deduced_size(size)) {
        return Ok(size);
    }
    let shapes = shapes(&listing)?;
    match bind(declarations, &Vec::from_iter(listing.roots.iter().map(|&root| &shapes[root])))?.size(label) {
        Some(size) => Ok(size),
        None => Err(Error::new(ErrorKind::Shape, format!("nothing fixes the size of `{label}`"))),
    }
}

/// The shapes of `wanted`, solved in one graph with `others`.
pub(crate) fn shapes_among(wanted: &[Tensor], others: &[Tensor]) -> Result<Vec<Shape>> {
    let listing = Listing::of_shapes(wanted.iter().chain(others))?;
    let shapes = shapes(&listing)?;
    Ok(listing.roots[..wanted.len()].iter().map(|&root| shapes[root].clone()).collect())
}
