//! Norms and variances, which are right at every scale that their result fits.

use einfach_kernels::ir::{Binary, Fold};
use einfach_shape_inference::{Shape, Spec};

use super::attempt;
use super::reduction::{reduction_space, reduction_spec};
use crate::lower::{magnitude, without_overflow};
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Types, exactly, one_operand};
use crate::{IntoSpec, Tensor};
use einfach_compiler::graph::cell::{Cell, map, write};
use einfach_compiler::graph::{Graph, Id, Space};

/// The sum of the squares of the cells.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sum_of_squares("i=>", [3, 4]).item::<i32>()?, 25);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sum_of_squares(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Norm { spec: attempt!(reduction_spec(spec)), order: Order::Squares }.call([x.into()])
}

/// The sum of the magnitudes of the cells.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(l1_norm("i=>", [3, -4]).item::<i32>()?, 7);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn l1_norm(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Norm { spec: attempt!(reduction_spec(spec)), order: Order::L1 }.call([x.into()])
}

/// The square root of [`sum_of_squares`], without overflow or underflow on the way. Where it is 0, so is the gradient.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(l2_norm("i=>", [3, -4]).item::<f32>()?, 5.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn l2_norm(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Norm { spec: attempt!(reduction_spec(spec)), order: Order::L2 }.call([x.into()])
}

/// The mean of the squared distances from the mean, as NumPy's `var` gives it.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(variance("i=>", [1, 3]).item::<f32>()?, 1.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn variance(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Variance { spec: attempt!(reduction_spec(spec)), sample: false }.call([x.into()])
}

/// As [`variance`], but divided by one less than the number of cells, as PyTorch's `var` is.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sample_variance("i=>", [1, 3]).item::<f32>()?, 2.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sample_variance(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Variance { spec: attempt!(reduction_spec(spec)), sample: true }.call([x.into()])
}

/// Cells within this factor of 1 can be squared and summed, and differentiated, without overflow or underflow.
const ORDINARY: f64 = (1 << 30) as f64;

/// The factor that brings cells of at most this size to the nearest ordinary one.
fn rescaling(size: Cell<'_>) -> Cell<'_> {
    let ordinary = size.binary(Binary::Max, 1.0 / ORDINARY).binary(Binary::Min, ORDINARY);
    size.like(1).unless(ordinary.ne(size) & size.gt(0) & size.lt(f64::INFINITY), ordinary / size)
}

/// Folds a expression of the cells of the first operand, and of the others at the cell of the result.
fn fold<const N: usize>(
    graph: &mut Graph,
    space: &Space,
    fold: Fold,
    operands: [Id; N],
    expression: impl for<'t> FnOnce([Cell<'t>; N]) -> Cell<'t>,
) -> Id {
    let mut space = space.clone();
    space.operands.resize(N, space.result.clone());
    graph.fold(&space, &operands, fold, |term, cells| write(term, cells, expression))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Norm {
    pub spec: Spec,
    pub order: Order,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    L1,
    L2,
    Squares,
}

impl Composite for Norm {
    fn name(&self) -> &'static str {
        match self.order {
            Order::L1 => "l1_norm",
            Order::L2 => "l2_norm",
            Order::Squares => "sum_of_squares",
        }
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        self.spec.check_contraction(1).map_err(|error| error.to_string())?;
        let [x] = exactly(operands)?;
        let ty = if self.order == Order::L2 { x.floating() } else { x.passed() };
        Ok((vec![ty], ty.summed()))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let space = reduction_space(&self.spec, &shapes[0], result)?;
        let (x, dtype, dims) = (operands[0], graph.dtype(operands[0]), result.dims());
        if self.order == Order::L2 {
            let fixed = graph.stop_gradient(x);
            let greatest = fold(graph, &space, Fold::Max, [fixed], |[x]| x.abs());
            let scale = map(graph, dims, [greatest], |[greatest]| rescaling(greatest));
            let squares = fold(graph, &space, Fold::Sum, [x, scale], |[x, scale]| (x * scale) * (x * scale));
            return Ok(map(graph, dims, [squares, scale], |[squares, scale]| {
                (squares.sqrt() / scale).unless(squares.eq(0), 0).cast(dtype)
            }));
        }
        let is_l1 = self.order == Order::L1;
        let sum = |graph: &mut Graph, wide| {
            fold(graph, &space, Fold::Sum, [x], |[x]| {
                let x = x.cast(wide);
                if is_l1 { x.abs() } else { x * x }
            })
        };
        if Type::Of(dtype).is_narrow() {
            let term = magnitude(dtype).powi(if is_l1 { 1 } else { 2 });
            return Ok(without_overflow(graph, term * space.most_terms(), sum));
        }
        let sum = sum(graph, dtype.arithmetic());
        Ok(graph.cast(sum, dtype))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variance {
    pub spec: Spec,
    pub sample: bool,
}

impl Composite for Variance {
    fn name(&self) -> &'static str {
        if self.sample { "sample_variance" } else { "variance" }
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        self.spec.check_contraction(1).map_err(|error| error.to_string())?;
        one_operand(operands, Type::floating)
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec)
    }

    /// Centres before it squares, since the mean of the squares less the square of the mean cancels.
    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let space = reduction_space(&self.spec, &shapes[0], result)?;
        let (x, dtype, dims) = (operands[0], graph.dtype(operands[0]), result.dims());
        let (fixed, count) = (graph.stop_gradient(x), graph.count(&space, &[x], dtype.arithmetic()));
        let [least, greatest] = [Fold::Min, Fold::Max].map(|way| fold(graph, &space, way, [fixed], |[x]| x));
        // Cells that are all far from 0 are moved next to it, which leaves equal ones exactly 0.
        let shift = map(graph, dims, [least, greatest], |[least, greatest]| {
            least.like(0).binary(Binary::Max, least).binary(Binary::Min, greatest)
        });
        let scale = map(graph, dims, [least, greatest], |[least, greatest]| {
            rescaling((0.5 * greatest - 0.5 * least).binary(Binary::Max, 1))
        });
        let total =
            fold(graph, &space, Fold::Sum, [x, shift, scale], |[x, shift, scale]| (x - shift) * scale);
        let mean = map(graph, dims, [total, count], |[total, count]| total / count);
        let squares = fold(graph, &space, Fold::Sum, [x, shift, scale, mean], |[x, shift, scale, mean]| {
            let centred = (x - shift) * scale - mean;
            centred * centred
        });
        Ok(map(graph, dims, [squares, count, scale], |[squares, count, scale]| {
            let divisor = if self.sample { (count - 1.0).unless(count.eq(0), 0) } else { count };
            (squares / divisor / scale / scale).cast(dtype)
        }))
    }
}
