//! Inferring the shapes of parameters from a model's uses of them. `Params` is built on this, and so can be a
//! container of your own.
//!
//! ```
//! # use einfach::{inference, prelude::*};
//! let w = inference::parameter("w", DType::F32);
//! let y = w.apply(ones("32 | 64", DType::F32)).with_shape("32 | 10");
//! assert_eq!(inference::shapes(&[w], &[y])?, ["64->10"]);
//! # Ok::<(), einfach::Error>(())
//! ```

use crate::tensor::{Operation, solve};
use crate::{DType, Result, Shape, Tensor};

/// An open tensor that has no value and no batch axes. Errors call it by `name`.
#[track_caller]
pub fn parameter(name: &str, dtype: DType) -> Tensor {
    Tensor::build(Operation::Parameter(name.into(), dtype), [])
}

/// Makes errors call `tensor` the parameter of this name, unless it has one already.
pub fn name_parameter(tensor: &Tensor, name: &str) {
    tensor.node().name.get_or_init(|| name.into());
}

/// The cells of `x` in row-major order, with these dimensions. Their uses decide their kinds, as for [wrapped](crate::wrap) data.
///
/// ```
/// # use einfach::{inference, prelude::*};
/// let w = inference::wrapped(&ones("6", DType::F32), &[2, 3]);
/// assert_eq!(w.apply(ones("3", DType::F32)).to_vec::<f32>()?, [3.0; 2]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn wrapped(x: &Tensor, dims: &[usize]) -> Tensor {
    Tensor::build(Operation::Wrap(dims.to_vec()), [x.reshape(dims)])
}

/// The shapes of `wanted`, solved in one graph with `uses`.
///
/// # Errors
/// The first mistake in that graph, or a size that nothing fixes.
pub fn shapes(wanted: &[Tensor], uses: &[Tensor]) -> Result<Vec<Shape>> {
    wanted.iter().chain(uses).for_each(|tensor| crate::tensor::Answers::note(tensor, None));
    solve::shapes_among(wanted, uses)
}
