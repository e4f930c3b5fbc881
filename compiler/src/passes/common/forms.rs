//! Recognising what a node of a simplified graph is: a fill, a view, a product.

use std::ops::Range;

use einfach_kernels::DType;
use einfach_kernels::ir::{self, Affine, Binary, Fold, Product, Scalar, Term, Val};

use crate::graph::{Contraction, Graph, Id, Primitive, cells};

/// The constant or the index that each cell of a simplified node is, if it is no more.
pub fn as_single_step(graph: &Graph, id: Id) -> Option<&ir::Op> {
    let Contraction { loops, reads, bounds, term, write, .. } = graph.contraction(id)?;
    let plain = reads.is_empty() && bounds.is_empty() && loops.len() == write.len() && term.instrs.len() == 1;
    plain.then(|| &term.instrs[0].op)
}

/// The one value of a simplified node's cells, if it has only one.
pub fn as_fill(graph: &Graph, id: Id) -> Option<Scalar> {
    match as_single_step(graph, id)? {
        ir::Op::Const(value) => Some(*value),
        _ => None,
    }
}

/// The array that a simplified node is a view of, and the index into it.
pub fn as_view(graph: &Graph, id: Id) -> Option<(Id, &[Affine])> {
    let (contraction, node) = (graph.contraction(id)?, graph.node(id));
    let only_reads = *contraction.term.op(contraction.value) == ir::Op::Read(0);
    (only_reads && contraction.is_pointwise(graph, &node.inputs, &node.dims))
        .then(|| (node.inputs[0], &contraction.reads[0][..]))
}

/// The argsort whose first keys a node is, in their order.
pub fn as_ranked(graph: &Graph, id: Id) -> Option<Id> {
    let node = graph.node(id);
    let (Primitive::Gather(index), &[keys, order]) = (&node.primitive, &node.inputs[..]) else { return None };
    let (last, rows) = index.split_last()?;
    let by_rows =
        last.is_none() && rows.iter().cloned().eq(Affine::identity(rows.len()).into_iter().map(Some));
    let sort = graph.node(order);
    (by_rows && matches!(sort.primitive, Primitive::Argsort { .. }) && sort.inputs[0] == keys)
        .then_some(order)
}

/// The axes of its table from the first to the last that a gather has positions for, if a lookup can take them as one.
pub fn looked_up_axes(graph: &Graph, id: Id) -> Option<Range<usize>> {
    let node = graph.node(id);
    let Primitive::Gather(index) = &node.primitive else { return None };
    let axes = index.iter().position(Option::is_none)?..index.iter().rposition(Option::is_none)? + 1;
    let fits = (1..=ir::Op::LONGEST_LOOKUP).contains(&cells(&graph.dims(node.inputs[0])[axes.clone()]));
    (fits && as_ranked(graph, id).is_none()).then_some(axes)
}

/// The array that a node only casts.
fn as_cast(graph: &Graph, id: Id) -> Option<Id> {
    let (contraction, node) = (graph.contraction(id)?, graph.node(id));
    let casts = contraction.term.instrs.len() == 2
        && matches!(contraction.term.op(contraction.value), ir::Op::Cast(_))
        && contraction.is_pointwise(graph, &node.inputs, &node.dims);
    node.inputs.first().copied().filter(|_| casts)
}

/// The half-precision array that a node only widens.
pub fn widened(graph: &Graph, id: Id) -> Option<Id> {
    as_cast(graph, id).filter(|&input| graph.dtype(input).arithmetic() == graph.dtype(id))
}

/// If a term and a fold are a semiring's, over two reads that may be cast, the types of those reads.
pub fn as_semiring(term: &Term, value: Val, fold: Fold) -> Option<[DType; 2]> {
    let times = if fold == Fold::Sum { Binary::Mul } else { Binary::Add };
    let ir::Op::Binary(op, a, b) = *term.op(value) else { return None };
    let reads = [a, b].map(|value| if let ir::Op::Cast(read) = *term.op(value) { read } else { value });
    let are_two = matches!(reads.map(|read| term.op(read)), [ir::Op::Read(a), ir::Op::Read(b)] if a != b);
    (op == times && are_two).then(|| reads.map(|read| term.dtype(read)))
}

/// Whether each of two operands is reused along a kept loop, which is what makes packing pay.
pub(super) fn reuses_both(a: &[Affine], b: &[Affine], kept: usize) -> bool {
    let loops =
        |index: &[Affine]| index.iter().flat_map(Affine::loops).map(|(index, _)| index).collect::<Vec<_>>();
    let (a, b) = (loops(a), loops(b));
    [(&a, &b), (&b, &a)]
        .iter()
        .all(|(own, other)| own.iter().any(|index| *index < kept && !other.contains(index)))
}

/// Whether a simplified node is for the microkernel.
pub fn is_product(graph: &Graph, id: Id) -> bool {
    product_operands(graph, id).is_some()
}

/// The arrays that the microkernel reads for a simplified node that is for it. It widens them as it packs them.
pub fn product_operands(graph: &Graph, id: Id) -> Option<[Id; 2]> {
    let (Contraction { loops, reads, term, value, fold, write, .. }, node) =
        (graph.contraction(id)?, graph.node(id));
    as_semiring(term, *value, *fold)?;
    (loops.len() > write.len() && reuses_both(&reads[0], &reads[1], write.len())).then_some(())?;
    let own = [node.inputs[0], node.inputs[1]];
    let [a, b] = own.map(|input| as_cast(graph, input).unwrap_or(input));
    let takes = |pair: &[Id; 2]| Product::takes(pair.map(|operand| graph.dtype(operand)), node.dtype, *fold);
    [[a, b], [a, own[1]], [own[0], b], own].into_iter().find(takes)
}

/// What lies behind a node if that is a reshape, and otherwise the node.
pub fn unshaped(graph: &Graph, id: Id) -> Id {
    if let Primitive::Reshape = graph.node(id).primitive { graph.node(id).inputs[0] } else { id }
}
