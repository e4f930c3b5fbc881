//! Cholesky factors and triangular systems. A matrix is the last two dimensions in memory.

mod blocked;
mod small;

use einfach_kernels::ir::Affine;
use einfach_shape_inference::{Kind, Shape, ShapeRules};

use super::slicing::broadcast;
use crate::Tensor;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Ranks, Types, exactly, one_operand};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id, cells, index_type};

/// The graph has a few nodes for each block of rows, so it needs a bound.
const GREATEST_ORDER: usize = 1 << 16;

/// The half of a matrix that is read, with its diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

/// The lower triangular L for which L Lᵀ is (A + Aᵀ) / 2, for each matrix A in the last two dimensions of `a`.
///
/// A matrix that is not positive definite is an error of the run; [`try_cholesky`](crate::linalg::try_cholesky) gives a flag
/// instead. It can be differentiated four times.
///
/// ```
/// # use einfach::prelude::*;
/// let a = Tensor::from_vec(vec![4.0f32, 2.0, 2.0, 10.0], [2, 2]);
/// assert_eq!(cholesky(a).to_vec::<f32>()?, [2.0, 0.0, 1.0, 3.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cholesky(a: impl Into<Tensor>) -> Tensor {
    Definite.call([Cholesky.call([a.into()])])
}

/// The X for which A X = B, where A is one `triangle` of each matrix in the last two dimensions of `a`.
///
/// `b` holds vectors if it has one dimension fewer than `a`, or one axis beside its batch axes. Otherwise it holds
/// matrices. The result has its shape, and the leading dimensions of `a` broadcast to its own.
/// It can be differentiated four times.
///
/// ```
/// # use einfach::prelude::*;
/// let a = Tensor::from_vec(vec![2.0f32, 0.0, 1.0, 4.0], [2, 2]);
/// assert_eq!(solve_triangular(a, [2.0f32, 9.0], Triangle::Lower).to_vec::<f32>()?, [1.0, 2.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn solve_triangular(a: impl Into<Tensor>, b: impl Into<Tensor>, triangle: Triangle) -> Tensor {
    SolveTriangular(triangle).call([a.into(), b.into()])
}

/// The leading dimensions of square matrices, and their order.
fn squares(shape: &Shape) -> Checked<(&[usize], usize)> {
    match shape.dims() {
        [.., rows, _] if *rows > GREATEST_ORDER => {
            Err(format!("a matrix has at most {GREATEST_ORDER} rows, not {rows}"))
        }
        [leading @ .., rows, columns] if rows == columns => Ok((leading, *rows)),
        _ => Err(format!(
            "it takes square matrices in the last two dimensions, and this is {}",
            shape.quoted()
        )),
    }
}

/// A matrix that is not positive definite gives NaN on and below the diagonal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cholesky;

impl Composite for Cholesky {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, Type::floating)
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        squares(&operands[0]).map(|_| operands[0].clone())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        if result.cells() == 0 {
            return Ok(operands[0]);
        }
        let (leading, order) = squares(&shapes[0])?;
        let a = graph.widen(operands[0]);
        let a = graph.reshape(a, &[cells(leading), order, order]);
        let factor = blocked::cholesky(graph, a);
        let factor = graph.reshape(factor, result.dims());
        Ok(graph.cast(factor, graph.dtype(operands[0])))
    }
}

/// Cholesky factors, once a check has found no NaN in them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Definite;

impl Composite for Definite {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, Type::floating)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let (leading, _) = squares(&shapes[0])?;
        if result.cells() == 0 {
            return Ok(operands[0]);
        }
        let corner =
            Affine::identity(leading.len()).into_iter().chain([0; 2].map(Affine::constant)).collect();
        let pivots = graph.view(operands[0], leading, corner);
        let is_bad = map(graph, leading, [pivots], |[pivot]| pivot.is_nan());
        let number = Affine::row_major(&Affine::identity(leading.len()), leading);
        let numbers = graph.map(leading, &[], |term, _| term.index(number, index_type(cells(leading))));
        let which = if leading.is_empty() { "the matrix" } else { "matrix {} of the batch" };
        Ok(graph.check(
            operands[0],
            is_bad,
            numbers,
            format!("in `cholesky`: {which} is not positive definite"),
        ))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SolveTriangular(pub Triangle);

/// How the right-hand sides meet the matrices.
struct Systems {
    /// The leading dimensions of the right-hand sides, and where the matrix of each is.
    leading: Vec<usize>,
    matrix_of: Vec<Affine>,
    order: usize,
    columns: usize,
}

impl Systems {
    fn new(a: &Shape, b: &Shape) -> Checked<Systems> {
        let (matrices, order) = squares(a)?;
        let vectors = b.rank() + 1 == a.rank() || b.rank() == b.row(Kind::Batch).len() + 1;
        let split = match b.dims() {
            [leading @ .., rows] if vectors => Some((leading, *rows, 1)),
            [leading @ .., rows, columns] => Some((leading, *rows, *columns)),
            _ => None,
        };
        let systems = split.filter(|split| split.1 == order).and_then(|(leading, _, columns)| {
            Some(Systems {
                leading: leading.to_vec(),
                matrix_of: broadcast(matrices, leading)?,
                order,
                columns,
            })
        });
        systems.ok_or_else(|| {
            format!("the matrices are `{a}`, and do not fit the right-hand sides, {}", b.quoted())
        })
    }
}

impl Composite for SolveTriangular {
    fn name(&self) -> &'static str {
        "solve_triangular"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let ty = Type::promote_all(&exactly::<2>(operands)?)?.floating();
        Ok((vec![ty; 2], ty))
    }

    fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        Ok(operands[1])
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        Systems::new(&operands[0], &operands[1]).map(|_| operands[1].clone())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let Systems { leading, mut matrix_of, order, columns } = Systems::new(&shapes[0], &shapes[1])?;
        if result.cells() == 0 {
            return Ok(operands[1]);
        }
        let [a, b] = [operands[0], operands[1]].map(|operand| graph.widen(operand));
        let count = cells(&leading);
        let b = graph.reshape(b, &[count, order, columns]);
        let x = if graph.cells(a) == order * order {
            // One matrix serves all, so their columns make one system.
            let a = graph.reshape(a, &[1, order, order]);
            let b = blocked::permute(graph, b, [1, 0, 2]);
            let b = graph.reshape(b, &[1, order, count * columns]);
            let x = blocked::solve(graph, a, b, self.0);
            let x = graph.reshape(x, &[order, count, columns]);
            blocked::permute(graph, x, [1, 0, 2])
        } else {
            matrix_of.extend([leading.len(), leading.len() + 1].map(Affine::of_loop));
            let a = graph.view(a, &[&leading[..], &[order, order]].concat(), matrix_of);
            let a = graph.reshape(a, &[count, order, order]);
            blocked::solve(graph, a, b, self.0)
        };
        let x = graph.reshape(x, result.dims());
        Ok(graph.cast(x, graph.dtype(operands[1])))
    }
}
