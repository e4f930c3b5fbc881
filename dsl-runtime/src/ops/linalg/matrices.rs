//! Batches of matrices as `[count, rows, columns]`, and the few operations that the gradients are written in.

use std::panic::Location;

use einfach_shape_inference::{Kind, Shape, ShapeRules};
use ndarray::s;

use crate::complex::conj;
use crate::ops::composite::factor::{Factor, Method};
use crate::tensor::composite::{Composite, axes_of, shape_of};
use crate::{
    DType, Error, ErrorKind, Result, Tensor, Tree, custom_gradient, einsum, equal, inference, range, select,
};

/// A gradient rule holds a solve, which needs a rule of its own. The nesting has to end somewhere.
pub const DERIVATIVES: usize = 3;

/// What a tensor of matrices was, before it became `[count, rows, columns]`.
pub struct Batch {
    pub shape: Shape,
    has_kinds: bool,
}

/// The `results`, or else tensors that carry their error.
#[track_caller]
pub fn attempted<R: Tree>(name: &str, blank: impl FnOnce(Tensor) -> R, results: Result<R>) -> R {
    match results {
        Ok(results) => results,
        Err(error) if error.kind() == ErrorKind::Argument => {
            blank(error.context(format_args!("in `{name}`")).at(Location::caller()).into())
        }
        Err(error) => blank(error.into()),
    }
}

impl Batch {
    #[track_caller]
    pub fn of(a: &Tensor) -> Result<(Batch, Tensor)> {
        let batch = Batch { shape: a.shape()?, has_kinds: a.has_kinds() };
        let [leading @ .., rows, columns] = batch.shape.dims() else { return Err(batch.refusal("matrices")) };
        let matrices = a.widened().reshape([leading.iter().product(), *rows, *columns]);
        Ok((batch, matrices))
    }

    #[track_caller]
    pub fn of_squares(a: &Tensor) -> Result<(Batch, Tensor)> {
        let (batch, matrices) = Batch::of(a)?;
        let [_, rows, columns] = sizes(&matrices);
        if rows == columns { Ok((batch, matrices)) } else { Err(batch.refusal("square matrices")) }
    }

    #[track_caller]
    fn refusal(&self, wanted: &str) -> Error {
        let message =
            format!("it takes {wanted} in the last two dimensions, and this is {}", self.shape.quoted());
        Error::new(ErrorKind::Argument, message)
    }

    pub fn leading(&self) -> &[usize] {
        &self.shape.dims()[..self.shape.rank() - 2]
    }

    /// `x`, whose first axis counts the matrices, with their axes in its place.
    #[track_caller]
    pub fn restore(&self, x: &Tensor) -> Tensor {
        let own = x.shape().map_or(Vec::new(), |shape| shape.dims()[1..].to_vec());
        let leading = axes_of(&self.shape).take(self.leading().len());
        // What follows an input axis in memory is one too.
        let kind = if leading.clone().any(|axis| axis.0 == Kind::Input) { Kind::Input } else { Kind::Output };
        self.shaped(x, &shape_of(leading.chain(own.iter().map(|&size| (kind, size)))))
    }

    /// Leaves the kinds to the uses of `x`, if those of the matrices were.
    #[track_caller]
    pub fn shaped(&self, x: &Tensor, shape: &Shape) -> Tensor {
        if self.has_kinds { x.reshape(shape) } else { inference::wrapped(x, shape.dims()) }
    }
}

/// They are 0 if it carries an error.
pub fn sizes(matrices: &Tensor) -> [usize; 3] {
    matrices.shape().ok().and_then(|shape| shape.dims().try_into().ok()).unwrap_or_default()
}

/// The factors of each matrix, which have these dimensions.
pub fn factored<const N: usize>(method: Method, matrices: &Tensor, dims: [&[usize]; N]) -> [Tensor; N] {
    let (all, [count, ..], mut end) = (Factor(method).call([matrices.clone()]), sizes(matrices), 0);
    dims.map(|dims| {
        let start = end;
        end += dims.iter().product::<usize>();
        all.slice(s![.., start..end]).reshape([&[count], dims].concat())
    })
}

/// As [`custom_gradient`], while there are `derivatives` left. `backward` is told how many it has itself.
pub fn with_rule<A: Tree, R: Tree>(
    derivatives: usize,
    arguments: A,
    forward: impl FnOnce(A) -> R,
    backward: impl FnOnce(usize, A, R, R) -> A,
) -> R {
    match derivatives.checked_sub(1) {
        Some(left) => custom_gradient(arguments, forward, |a, r, g| backward(left, a, r, g)),
        None => forward(arguments),
    }
}

pub fn times(a: &Tensor, b: &Tensor) -> Tensor {
    einsum("b, i, j; b, j, k => b, i, k", (a, b))
}

pub fn adjoint(a: &Tensor) -> Tensor {
    einsum("b, i, j => b, j, i", conj(a))
}

/// A vector for each matrix, as a row.
pub fn as_row(vectors: &Tensor) -> Tensor {
    einsum("b, j => b, 0, j", vectors)
}

pub fn as_column(vectors: &Tensor) -> Tensor {
    einsum("b, i => b, i, 0", vectors)
}

/// A number for each matrix.
pub fn as_factor(numbers: &Tensor) -> Tensor {
    einsum("b, => b, 0, 0", numbers)
}

/// For each cell of such matrices, how far it is to the right of the diagonal.
pub fn diagonals(rows: usize, columns: usize) -> Tensor {
    range(columns).reshape([1, 1, columns]) - range(rows).reshape([1, rows, 1])
}

/// As many identities as `like` has square matrices.
pub fn identities(like: &Tensor) -> Tensor {
    let [_, order, _] = sizes(like);
    select(equal(diagonals(order, order), 0), 1.0, crate::zeros(sizes(like), DType::Bool)) * ones_of(like)
}

/// A scalar 1 of the type of `like`.
fn ones_of(like: &Tensor) -> Tensor {
    match like.ty() {
        ty if ty.is_typed() => crate::scalar(1, ty.dtype()),
        ty if ty.is_complex() => crate::complex::complex(1.0, 0.0),
        _ => 1.0.into(),
    }
}

pub fn beside(a: &Tensor, b: &Tensor) -> Tensor {
    crate::concat("b, i, j; b, i, k => b, i, j^k", [a, b])
}

pub fn above(a: &Tensor, b: &Tensor) -> Tensor {
    crate::concat("b, i, k; b, j, k => b, i^j, k", [a, b])
}

/// The distance from 1 to the next number of the type of `x`.
pub fn epsilon(x: &Tensor) -> f64 {
    if x.ty().held().real() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}
