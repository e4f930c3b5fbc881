//! Factoring and solving by halves, so that nearly all the work is in matrix products, and the gradients of both.
//!
//! Every array here is `[matrices, rows, columns]` of `f32` or `f64`, and none is empty.

use std::ops::Range;

use einfach_kernels::ir::Affine;

use super::{Triangle, small};
use crate::DType;
use einfach_compiler::graph::cell::{Cell, map};
use einfach_compiler::graph::{Graph, Id, Semiring, Space};

/// The greatest order that the host works on by itself.
const SMALL: usize = 64;

/// A gradient rule holds a solve, which needs a rule of its own. The nesting has to end somewhere.
const DERIVATIVES: usize = 4;

pub(super) fn cholesky(graph: &mut Graph, a: Id) -> Id {
    let symmetric = symmetric_part(graph, a);
    let types = graph.array_types(&[a, a, a]);
    let forward = Graph::function(&types[..1], |graph, a| {
        let factor = factor_by_halves(graph, a[0]);
        // A failure spreads to every later pivot, so the last one tells.
        let dims = graph.dims(factor).to_vec();
        let last = Affine::constant(dims[1] as i64 - 1);
        let pivot = graph.view(factor, &dims, vec![Affine::of_loop(0), last.clone(), last]);
        vec![map(graph, &dims, [factor, pivot], |[cell, pivot]| {
            lower_part(cell.unless(pivot.is_nan(), pivot))
        })]
    });
    // L⁻ᵀ Φ(Lᵀ G) L⁻¹, transposed, where Φ takes the lower triangle and halves its diagonal.
    let backward = Graph::function(&types, |graph, given| {
        let (upper, dims) = (transpose(graph, given[1]), &types[0].1);
        let cotangent = map(graph, dims, [given[2]], |[cell]| lower_part(cell));
        let inner = lower_product(graph, upper, cotangent);
        let inner = map(graph, dims, [inner], |[cell]| {
            lower_part(cell.unless(row(cell).eq(column(cell)), cell * 0.5))
        });
        let left = solve_nested(graph, upper, inner, Triangle::Upper, DERIVATIVES - 1);
        let left = transpose(graph, left);
        vec![solve_nested(graph, upper, left, Triangle::Upper, DERIVATIVES - 1)]
    });
    graph.custom_gradient(forward, backward, &[symmetric])[0]
}

pub(super) fn solve(graph: &mut Graph, a: Id, b: Id, triangle: Triangle) -> Id {
    solve_nested(graph, a, b, triangle, DERIVATIVES)
}

fn solve_nested(graph: &mut Graph, a: Id, b: Id, triangle: Triangle, derivatives: usize) -> Id {
    if triangle == Triangle::Upper {
        // Read from its far corner, an upper triangle is a lower one.
        let (a, b) = (reverse(graph, a, &[1, 2]), reverse(graph, b, &[1]));
        let x = solve_nested(graph, a, b, Triangle::Lower, derivatives);
        return reverse(graph, x, &[1]);
    }
    if derivatives == 0 {
        return solve_by_halves(graph, a, b);
    }
    let types = graph.array_types(&[a, b, b, b]);
    let forward =
        Graph::function(&types[..2], |graph, given| vec![solve_by_halves(graph, given[0], given[1])]);
    let backward = Graph::function(&types, |graph, given| {
        let (upper, solution) = (transpose(graph, given[0]), transpose(graph, given[2]));
        let of_b = solve_nested(graph, upper, given[3], Triangle::Upper, derivatives - 1);
        let outer = multiply(graph, of_b, solution);
        vec![map(graph, &types[0].1, [outer], |[cell]| lower_part(-cell)), of_b]
    });
    graph.custom_gradient(forward, backward, &[a, b])[0]
}

/// Reads the lower triangle, and leaves anything in the upper one.
fn factor_by_halves(graph: &mut Graph, a: Id) -> Id {
    let (dtype, dims) = graph.array_type(a);
    let Some([first, second]) = halves(dims[1]) else {
        return graph.host("cholesky", small::cholesky(dtype, dims[1]), &[a], &[(dtype, dims)])[0];
    };
    let corner = block(graph, a, &first, &first);
    let corner = factor_by_halves(graph, corner);
    let below = block(graph, a, &second, &first);
    let beside = transpose(graph, below);
    let beside = solve_by_halves(graph, corner, beside);
    let below = transpose(graph, beside);
    let rest = block(graph, a, &second, &second);
    let rest = subtract_product(graph, rest, below, beside);
    let rest = factor_by_halves(graph, rest);
    assemble(graph, a, &[(corner, 0, 0), (below, second.start, 0), (rest, second.start, second.start)])
}

fn solve_by_halves(graph: &mut Graph, a: Id, b: Id) -> Id {
    let (dtype, dims) = graph.array_type(b);
    let Some([first, second]) = halves(dims[1]) else {
        return graph.host(
            "solve_triangular",
            small::solve(dtype, dims[1], dims[2]),
            &[a, b],
            &[(dtype, dims)],
        )[0];
    };
    let [corner, below, rest] = [(&first, &first), (&second, &first), (&second, &second)]
        .map(|(rows, columns)| block(graph, a, rows, columns));
    let [top, bottom] = [&first, &second].map(|rows| block(graph, b, rows, &(0..dims[2])));
    let top = solve_by_halves(graph, corner, top);
    let bottom = subtract_product(graph, bottom, below, top);
    let bottom = solve_by_halves(graph, rest, bottom);
    assemble(graph, b, &[(top, 0, 0), (bottom, second.start, 0)])
}

/// The lower triangle of an upper one times a lower one, and anything above it.
fn lower_product(graph: &mut Graph, upper: Id, lower: Id) -> Id {
    let order = graph.dims(upper)[1];
    let Some([first, second]) = halves(order).filter(|_| order > 2 * SMALL) else {
        return multiply(graph, upper, lower);
    };
    let [corner, rest] = [&first, &second].map(|part| {
        let [upper, lower] = [upper, lower].map(|x| block(graph, x, part, part));
        lower_product(graph, upper, lower)
    });
    let (right, below) = (block(graph, upper, &(0..order), &second), block(graph, lower, &second, &first));
    let left = multiply(graph, right, below);
    let [top, bottom] = [&first, &second].map(|rows| block(graph, left, rows, &first));
    let corner = graph.add(corner, top);
    assemble(graph, upper, &[(corner, 0, 0), (bottom, second.start, 0), (rest, second.start, second.start)])
}

/// Splits at a multiple of the small order, unless it is small already.
fn halves(order: usize) -> Option<[Range<usize>; 2]> {
    let middle = (order / 2).next_multiple_of(SMALL);
    (order > SMALL).then_some([0..middle, middle..order])
}

fn shifted(row: usize, column: usize) -> Vec<Affine> {
    vec![Affine::of_loop(0), Affine::of_loop(1) + row as i64, Affine::of_loop(2) + column as i64]
}

fn block(graph: &mut Graph, x: Id, rows: &Range<usize>, columns: &Range<usize>) -> Id {
    graph.view(x, &[graph.dims(x)[0], rows.len(), columns.len()], shifted(rows.start, columns.start))
}

/// An array with the dimensions of `like`, from blocks and their first rows and columns.
fn assemble(graph: &mut Graph, like: Id, blocks: &[(Id, usize, usize)]) -> Id {
    let zeros = graph.zeros_like(like);
    blocks.iter().fold(zeros, |whole, &(block, row, column)| {
        graph.scatter(whole, shifted(row, column).into_iter().map(Some).collect(), &[], block, false)
    })
}

/// Swaps two axes; `order` is its own inverse.
pub(super) fn permute(graph: &mut Graph, x: Id, order: [usize; 3]) -> Id {
    graph.view(x, &order.map(|axis| graph.dims(x)[axis]), Affine::of_loops(&order))
}

fn transpose(graph: &mut Graph, x: Id) -> Id {
    permute(graph, x, [0, 2, 1])
}

fn reverse(graph: &mut Graph, x: Id, axes: &[usize]) -> Id {
    let (dims, mut index) = (graph.dims(x).to_vec(), Affine::identity(3));
    axes.iter().for_each(|&axis| index[axis] = -Affine::of_loop(axis) + (dims[axis] as i64 - 1));
    graph.view(x, &dims, index)
}

fn multiply(graph: &mut Graph, a: Id, b: Id) -> Id {
    let extents = [graph.dims(a), &graph.dims(b)[2..]].concat();
    let dims = vec![extents[0], extents[1], extents[3]];
    let operands = vec![Affine::of_loops(&[0, 1, 2]), Affine::of_loops(&[0, 2, 3])];
    graph.semiring(
        Semiring::SumProduct,
        &Space { loops: extents, operands, result: Affine::of_loops(&[0, 1, 3]), dims },
        &[a, b],
    )
}

fn subtract_product(graph: &mut Graph, from: Id, a: Id, b: Id) -> Id {
    let (product, dims) = (multiply(graph, a, b), graph.dims(from).to_vec());
    map(graph, &dims, [from, product], |[from, product]| from - product)
}

fn symmetric_part(graph: &mut Graph, a: Id) -> Id {
    let (transposed, dims) = (transpose(graph, a), graph.dims(a).to_vec());
    map(graph, &dims, [a, transposed], |[a, b]| 0.5 * a + 0.5 * b)
}

fn row(beside: Cell<'_>) -> Cell<'_> {
    beside.index(Affine::of_loop(1), DType::I32)
}

fn column(beside: Cell<'_>) -> Cell<'_> {
    beside.index(Affine::of_loop(2), DType::I32)
}

fn lower_part(cell: Cell<'_>) -> Cell<'_> {
    cell.unless(row(cell).lt(column(cell)), 0)
}
