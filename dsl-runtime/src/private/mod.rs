//! What the macros expand to, and what the other crates of einfach need. None of it is a stable interface.

mod compare;
mod holes;
pub(crate) mod labels;
mod literal;
mod operand;
mod outcome;
mod part;
mod probe;
mod shown;
mod unchecked;

use einfach_kernels::DType;
use einfach_shape_inference::Shape;
pub use einfach_shape_inference::ShapeRules;

pub use self::compare::*;
pub use self::holes::Filled;
pub use self::labels::{Label, Labels};
pub use self::literal::*;
pub use self::operand::Operand;
pub use self::part::Part;
pub use self::probe::{Probe, probe, sides};
pub use self::unchecked::Ending;
pub use crate::cache::lock;
pub use crate::convert::from_bytes;
pub use crate::data::Data;
use crate::listing::Listing;
use crate::node::Op;
pub use crate::program::{Definition, Weights, unknown_name};
pub use crate::spec::StaticSpec;
pub use crate::tree::filled;
pub use crate::{
    __einfach_beside as beside, __einfach_cloned_or_moved as cloned_or_moved, __einfach_shown as shown,
};
use crate::{Error, Result, Tensor, solve};

/// Computes the cells of `x`, unless they are there already.
#[track_caller]
pub fn data(x: &Tensor) -> Result<Data> {
    x.read().cloned()
}

/// Whether no use can change the shape of `x`. After `eval`, only wrapped data is not closed.
pub fn is_closed(x: &Tensor) -> bool {
    x.known().closed().is_some()
}

/// A new parameter of a model: an open tensor that has no value.
#[track_caller]
pub fn parameter(name: &str, dtype: DType) -> Tensor {
    Tensor::build(Op::Parameter(name.into(), dtype), [])
}

/// `x`, which must have the shape of `other`, and is computed on its device.
#[track_caller]
pub fn shaped_like(x: &Tensor, other: &Tensor) -> Tensor {
    x.shaped_like(other)
}

/// As [`shaped_like`], with the `reason` that an error gives.
#[track_caller]
pub fn like(x: &Tensor, other: &Tensor, reason: &'static str) -> Tensor {
    x.like(other, reason)
}

/// Adds a line of explanation to `error`.
pub fn with_note(error: Error, note: String) -> Error {
    error.with_note(note)
}

/// Makes messages call `tensor` the parameter of this name, unless it has one already.
pub fn name(tensor: &Tensor, name: &std::sync::Arc<str>) {
    tensor.node().name.get_or_init(|| name.clone());
}

/// The shapes of `wanted`, solved in one graph with `roots`.
pub fn solve_shapes(roots: &[Tensor], wanted: &[Tensor]) -> Result<Vec<Shape>> {
    let listing = Listing::of_shapes(wanted.iter().chain(roots))?;
    let shapes = solve::shapes(&listing)?;
    Ok(listing.roots[..wanted.len()].iter().map(|&root| shapes[root].clone()).collect())
}
