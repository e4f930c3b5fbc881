//! Triangular masks.

use einfach_kernels::Sorting;
use einfach_kernels::ir::Affine;
use einfach_shape_inference::{Kind, Shape, Spec};

use super::attempt;
use super::rows::{Side, index_type};
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, OnComplex, Types, exactly};
use crate::{DType, IntoSpec, Tensor, less_equal, select};
use einfach_compiler::graph::{Graph, Id};

/// `x` on and below its diagonal, and `fill` above it. `side` names two labels: the row, then the column.
///
/// Causal attention masks its scores with `tril("..., s | t -> ...", scores, f64::NEG_INFINITY)`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(tril("ij", ones([2, 2], DType::I32), 0).to_vec::<i32>()?, [1, 0, 1, 1]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn tril(side: impl IntoSpec, x: impl Into<Tensor>, fill: impl Into<Tensor>) -> Tensor {
    masked(side, x.into(), None, fill.into(), true)
}

/// `x` on and above its diagonal, and `fill` below it. `side` names two labels: the row, then the column.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(triu("ij", ones([2, 2], DType::I32), 0).to_vec::<i32>()?, [1, 1, 0, 1]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn triu(side: impl IntoSpec, x: impl Into<Tensor>, fill: impl Into<Tensor>) -> Tensor {
    masked(side, x.into(), None, fill.into(), false)
}

/// `x` where column ≤ row + `diagonal`, else `fill`. The diagonal may be a tensor, such as the length of a cache.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(tril_by("ij", ones([2, 2], DType::I32), -1, 0).to_vec::<i32>()?, [0, 0, 1, 0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn tril_by(
    side: impl IntoSpec,
    x: impl Into<Tensor>,
    diagonal: impl Into<Tensor>,
    fill: impl Into<Tensor>,
) -> Tensor {
    masked(side, x.into(), Some(diagonal.into()), fill.into(), true)
}

/// `x` where column ≥ row + `diagonal`, else `fill`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(triu_by("ij", ones([2, 2], DType::I32), 1, 0).to_vec::<i32>()?, [0, 1, 0, 0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn triu_by(
    side: impl IntoSpec,
    x: impl Into<Tensor>,
    diagonal: impl Into<Tensor>,
    fill: impl Into<Tensor>,
) -> Tensor {
    masked(side, x.into(), Some(diagonal.into()), fill.into(), false)
}

#[track_caller]
fn masked(side: impl IntoSpec, x: Tensor, diagonal: Option<Tensor>, fill: Tensor, lower: bool) -> Tensor {
    let side = attempt!(Side::new(side, Some(2)));
    let row = Position { side: side.clone(), label: 0 }.call([x.clone()]);
    let column = Position { side, label: 1 }.call([x.clone()]);
    // A difference of positions cannot overflow, where a position plus any diagonal could.
    let (left, right) = match diagonal {
        Some(diagonal) => (column - row, diagonal),
        None => (column, row),
    };
    let kept = if lower { less_equal(left, right) } else { less_equal(right, left) };
    select(kept, &x, fill).shaped_like(&x, "a mask and its fill keep the shape of the tensor")
}

/// The position of each cell along one named label, counted as they are written. It does not read its operand.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Position {
    pub side: Side,
    pub label: usize,
}

impl Composite for Position {
    fn name(&self) -> &'static str {
        "a triangular mask"
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        Ok((vec![exactly::<1>(operands)?[0].passed()], DType::I32.into()))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(self.side.spec())
    }

    fn lower(&self, graph: &mut Graph, _: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let (rows, mut named) = (self.side.rows(&shapes[0])?, self.side.named());
        let wanted = *named.get(self.label).ok_or("it names too few labels")?;
        named.order_by(|&(kind, _)| Kind::IN_MEMORY.iter().position(|&other| other == kind));
        let axis = rows.along[named.iter().take_while(|&&label| label != wanted).count()];
        if index_type(rows.dims[axis]) != DType::I32 {
            return Err(format!("its axes have fewer than 2^31 cells, and one has {}", rows.dims[axis]));
        }
        Ok(graph.map(&rows.dims, &[], |term, _| term.index(Affine::of_loop(axis), DType::I32)))
    }
}
