//! Reductions by any associative function, which halve their cells until one is left. Each halving is pointwise,
//! so the gradient is exact, even where a factor of a product is 0.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Affine, Binary};
use einfach_shape_inference::{Shape, ShapeRules, Spec};

use super::attempt;
use super::reduction::{reduction_space, reduction_spec};
use crate::lower::{is_inside, magnitude, without_overflow};
use crate::tensor::Expression;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Types};
use crate::{DType, IntoSpec, Tensor};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id, Space, cells};

/// The product of the cells. Narrow integers give `i32`, as in a sum. The result of `spec` has only labels, groups and `0`.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from([2.0f32, 0.0, 5.0]);
/// assert_eq!(product("i=>", &x).grad(&x).to_vec::<f32>()?, [0.0, 10.0, 0.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn product(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Reduce { spec: attempt!(reduction_spec(spec)), combine: None }.call([x.into(), 1.into()])
}

/// Folds the scalar `start` and then the cells, in order, with a pointwise function.
///
/// `combine` must be associative, since the cells are combined in pairs, but need not be commutative. `start` stands
/// in for padding too. The result of `spec` has only labels, groups and `0`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(reduce("i=>", [1, 4, 5], 8, |a, b| a | b).item::<i32>()?, 13);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn reduce(
    spec: impl IntoSpec,
    x: impl Into<Tensor>,
    start: impl Into<Tensor>,
    combine: impl FnOnce(Tensor, Tensor) -> Tensor,
) -> Tensor {
    let (spec, x, start) = (attempt!(reduction_spec(spec)), x.into(), start.into());
    // If the two have no common type, building says so.
    let ty = Type::promote(x.ty(), start.ty()).unwrap_or(x.ty()).arithmetic();
    let (expression, captured) =
        attempt!(Expression::trace(&[ty; 2], |cells| combine(cells[0].clone(), cells[1].clone())));
    Reduce { spec, combine: Some(expression) }.call([x, start].into_iter().chain(captured))
}

/// Takes the cells, the start, and the scalars that the function captured.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduce {
    pub spec: Spec,
    /// Without a function, it multiplies.
    pub combine: Option<Expression>,
}

impl Composite for Reduce {
    fn name(&self) -> &'static str {
        if self.combine.is_some() { "reduce" } else { "product" }
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        self.spec.check_contraction(1).map_err(|error| error.to_string())?;
        let [x, start, captured @ ..] = operands else { return Err("it takes cells and a start".into()) };
        let mut ty = Type::promote(*x, *start)?.passed();
        if let Some(combine) = &self.combine {
            let given = combine.check(&[&[ty.arithmetic(); 2], captured].concat())?;
            let met = Type::promote(ty.arithmetic(), given)?;
            if ty == Type::Float {
                ty = met;
            } else if met != ty.arithmetic() {
                let (takes, gives) = (ty.dtype(), given.dtype());
                return Err(format!(
                    "its function takes {takes}, so it must give that, but it gives {gives}"
                ));
            }
        } else if x.is_narrow() {
            return Ok((
                [*x, ty.summed()].into_iter().chain(captured.iter().copied()).collect(),
                ty.summed(),
            ));
        }
        Ok(([ty, ty.arithmetic()].into_iter().chain(captured.iter().copied()).collect(), ty))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        if let Some(shape) = shapes[1..].iter().find(|shape| shape.rank() > 0) {
            return Err(format!(
                "its start and what its function captures must be scalars, but one is `{shape}`"
            ));
        }
        let space = reduction_space(&self.spec, &shapes[0], result)?;
        let (own, start, captured) = (graph.dtype(operands[0]), operands[1], &operands[2..]);
        let x = graph.cast(operands[0], graph.dtype(start));
        let terms = lay_out(graph, &space, x, start)?;
        let total = |graph: &mut Graph, dtype| {
            let [terms, start] = [terms, start].map(|x| graph.cast(x, dtype));
            let total = self.halve(graph, terms, start, captured);
            graph.reshape(total, result.dims())
        };
        if self.combine.is_none() && Type::Of(own).is_narrow() && graph.dtype(start) == DType::I32 {
            return Ok(without_overflow(graph, magnitude(own).powf(space.most_terms()), total));
        }
        let total = total(graph, graph.dtype(start));
        Ok(if own.is_float() { graph.cast(total, own) } else { total })
    }
}

impl Reduce {
    /// Folds `start` and then each row of the matrix `terms`.
    fn halve(&self, graph: &mut Graph, mut terms: Id, start: Id, captured: &[Id]) -> Id {
        let (rows, dtype) = (graph.dims(terms)[0], graph.dtype(terms));
        let combine = |graph: &mut Graph, dims: &[usize], a: Id, b: Id| {
            graph.map(dims, &[&[a, b], captured].concat(), |term, cells| {
                let value = match &self.combine {
                    Some(expression) => expression.emit(term, cells, dtype),
                    None => term.binary(Binary::Mul, cells[0], cells[1]),
                };
                term.cast(value, dtype)
            })
        };
        let [row, column] = [0, 1].map(Affine::of_loop);
        // The cell that an odd length leaves over, at each step: from the last of a row to its first.
        let mut left_over = Vec::new();
        loop {
            let length = graph.dims(terms)[1];
            if length % 2 == 1 {
                left_over.push(graph.view(
                    terms,
                    &[rows],
                    vec![row.clone(), Affine::constant(length as i64 - 1)],
                ));
            }
            if length < 2 {
                break;
            }
            // Neighbours keep the order. A product needs none, and halves read faster.
            let (stride, distance) = if self.combine.is_some() { (2, 1) } else { (1, length as i64 / 2) };
            let dims = [rows, length / 2];
            let [a, b] = [0, distance]
                .map(|offset| graph.view(terms, &dims, vec![row.clone(), column.clone() * stride + offset]));
            terms = combine(graph, &dims, a, b);
        }
        let start = graph.view(start, &[rows], Vec::new());
        left_over.into_iter().rev().fold(start, |total, next| combine(graph, &[rows], total, next))
    }
}

/// The terms as a matrix, with a row for each cell of the result.
fn lay_out(graph: &mut Graph, space: &Space, x: Id, padding: Id) -> Checked<Id> {
    let flat = Affine::row_major(&space.result, &Vec::from_iter(space.dims.iter().map(|&size| size.max(1))));
    let mut kept: Vec<(usize, i64)> = flat.loops().collect();
    kept.order_by(|&(_, stride)| -stride);
    let mut rows = 1;
    let dense = kept.iter().rev().all(|&(index, stride)| {
        let fits = stride == rows as i64 || space.loops[index] <= 1;
        rows = cells(&[rows, space.loops[index]]);
        fits || rows == 0
    });
    if !dense || rows != cells(&space.dims) || (flat.offset != 0 && rows > 0) {
        return Err("its result may have only distinct labels, groups and `0`".into());
    }
    let folded = (0..space.loops.len()).filter(|&index| kept.iter().all(|kept| kept.0 != index));
    let order: Vec<usize> = kept.iter().map(|kept| kept.0).chain(folded).collect();
    let dims: Vec<usize> = order.iter().map(|&index| space.loops[index]).collect();
    Shape::output(&dims).check_limits().map_err(|error| error.to_string())?;
    let terms = if is_inside(&space.operands[0], graph.dims(x), &space.loops) {
        graph.view(
            x,
            &dims,
            Affine::compose_all(&space.operands[0], &Affine::renumbering(&order, order.len())),
        )
    } else {
        let unfolded = Space { result: Affine::of_loops(&order), dims: dims.clone(), ..space.clone() };
        let (terms, inside) = (graph.copy(&unfolded, x), graph.count(&unfolded, &[x], DType::Bool));
        map(graph, &dims, [inside, terms, padding], |[inside, term, padding]| inside.select(term, padding))
    };
    Ok(graph.reshape(terms, &[rows, cells(&dims[kept.len()..])]))
}
