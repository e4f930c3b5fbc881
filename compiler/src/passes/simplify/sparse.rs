//! Pointwise work on an array that is 0 but for a few rows, such as the gradient of a `take`, is done on those rows.
//!
//! So a step of gradient descent writes only the rows that were read. Each gets the bits that it would have had.
//! The scalars beside the array are taken to be finite, so a NaN among them reaches only those rows.

use einfach_kernels::ir::{Affine, Binary, Op, Term, Unary, Val};

use super::Simplifier;
use crate::graph::{Contraction, Graph, Id, Primitive, cells};
use crate::passes::common::forms::{as_fill, as_view};

/// How many times fewer than the table's the cells must be. Finding their totals takes about so many passes.
const FEW: usize = 8;

/// The cells that are not 0. Points that share a position have the same cell.
#[derive(Clone)]
pub(super) struct Sparse {
    /// As in [`Primitive::Scatter`].
    index: Vec<Option<Affine>>,
    positions: Vec<Id>,
    cells: Id,
}

/// What a step is, away from the rows.
#[derive(Clone, Copy, PartialEq)]
enum Elsewhere {
    Zero,
    Scalar,
    /// The cell of the input of this number.
    Table(usize),
    Other,
}

impl Simplifier {
    /// The node of pointwise work that changes a table only at the rows of a sparse input, or is sparse itself.
    pub(super) fn on_few_rows(&mut self, contraction: &Contraction, inputs: &[Id]) -> Option<Id> {
        let is_whole = |read: usize| contraction.reads_in_place(&self.graph, inputs, read);
        let read = (0..inputs.len()).find(|&read| self.is_sparse(inputs[read]) && is_whole(read))?;
        let of_read = |own: usize| match own {
            _ if own == read => Elsewhere::Zero,
            _ if self.graph.cells(inputs[own]) == 1 => Elsewhere::Scalar,
            _ if is_whole(own) => Elsewhere::Table(own),
            _ => Elsewhere::Other,
        };
        let reads: Vec<Elsewhere> = (0..inputs.len()).map(of_read).collect();
        let result = elsewhere(&contraction.term, contraction.value, &reads);
        if reads.contains(&Elsewhere::Other) || !matches!(result, Elsewhere::Zero | Elsewhere::Table(_)) {
            return None;
        }

        let Sparse { index, positions, cells } = self.sparse_form(inputs[read])?;
        let dims = self.graph.dims(cells).to_vec();
        let (mut on_rows, mut operands) = (contraction.clone(), inputs.to_vec());
        (on_rows.loops, on_rows.write, on_rows.wanted) =
            (dims.clone(), Affine::identity(dims.len()), Vec::new());
        for (own, operand) in
            operands.iter_mut().enumerate().filter(|(own, _)| reads[*own] != Elsewhere::Scalar)
        {
            *operand = if own == read {
                cells
            } else {
                self.graph.gather(*operand, index.clone(), &positions, &dims)
            };
            on_rows.reads[own] = Affine::identity(dims.len());
        }
        let cells = self.gathering(on_rows, operands);
        if let Elsewhere::Table(table) = result {
            self.updated.insert(inputs[table]);
            return Some(self.graph.scatter(inputs[table], index, &positions, cells, false));
        }
        let dense = self.share(contraction.clone(), inputs.to_vec());
        self.sparse.insert(dense, Sparse { index, positions, cells });
        Some(dense)
    }

    fn is_sparse(&self, id: Id) -> bool {
        let (graph, node) = (&self.graph, self.graph.node(id));
        self.sparse.contains_key(&id)
            || matches!(node.primitive, Primitive::Scatter { add: true, .. })
                && node.inputs.len() > 2
                && as_fill(graph, node.inputs[0]).is_some_and(|fill| fill.bits == 0)
                && graph.cells(node.inputs[1]).saturating_mul(FEW) <= graph.cells(id)
    }

    /// `None` unless the positions are the same all along the rows.
    fn sparse_form(&mut self, id: Id) -> Option<Sparse> {
        if let Some(known) = self.sparse.get(&id) {
            return Some(known.clone());
        }
        let node = self.graph.node(id).clone();
        let Primitive::Scatter { index, .. } = node.primitive else { return None };
        let along: Vec<usize> =
            index.iter().flatten().flat_map(Affine::loops).map(|(axis, _)| axis).collect();
        let is_alike = |&position: &Id| match as_view(&self.graph, position) {
            Some((_, index)) => index.iter().flat_map(Affine::loops).all(|(axis, _)| !along.contains(&axis)),
            None => along.iter().all(|&axis| self.graph.dims(position)[axis] == 1),
        };
        node.inputs[2..].iter().all(is_alike).then_some(())?;
        let places = index.iter().zip(&node.dims).filter(|(axis, _)| axis.is_none()).map(|(_, &size)| size);
        let places: Vec<usize> = places.collect();
        let totals = Graph::function(&self.graph.array_types(&node.inputs[1..]), |graph, arguments| {
            vec![totals(graph, arguments[0], &arguments[1..], &along, &places)]
        });
        let cells = self.inline(&totals, &node.inputs[1..], &totals.outputs)[0];
        let sparse = Sparse { index, positions: node.inputs[2..].to_vec(), cells };
        self.sparse.insert(id, sparse.clone());
        Some(sparse)
    }
}

/// For each point, the sum of the `summands` of all that share its positions, among so many `places`. The positions are
/// the same `along` some axes.
fn totals(graph: &mut Graph, summands: Id, positions: &[Id], along: &[usize], places: &[usize]) -> Id {
    let (dtype, dims) = graph.array_type(summands);
    let across: Vec<usize> = (0..dims.len()).filter(|axis| !along.contains(axis)).collect();
    let sizes = |axes: &[usize]| Vec::from_iter(axes.iter().map(|&axis| dims[axis]));
    let of_rows =
        |&position: &Id| graph.view(position, &sizes(&across), Affine::renumbering(&across, dims.len()));
    let positions: Vec<Id> = positions.iter().map(of_rows).collect();
    let (_, slots) = graph.last_writers(&vec![None; places.len()], &positions, places);
    let slots = [graph.view(slots, &dims, Affine::of_loops(&across))];

    let index: Vec<_> = [None].into_iter().chain(Affine::of_loops(along).into_iter().map(Some)).collect();
    let zeros = graph.zeros(dtype, &[&[cells(&sizes(&across))], &sizes(along)[..]].concat());
    let sums = graph.scatter(zeros, index.clone(), &slots, summands, true);
    graph.gather(sums, index, &slots, &dims)
}

fn elsewhere(term: &Term, value: Val, reads: &[Elsewhere]) -> Elsewhere {
    use Elsewhere::{Other, Scalar, Zero};
    let mut steps: Vec<Elsewhere> = Vec::new();
    for instr in &term.instrs {
        steps.push(match instr.op {
            Op::Read(read) => reads[read],
            Op::Const(number) if number.to_f64().is_finite() => Scalar,
            // The rows have other indices than the table.
            Op::Index(_) => return Other,
            Op::Const(_) => Other,
            ref op if op.operands().all(|operand| steps[operand.0] == Scalar) => Scalar,
            Op::Unary(Unary::Neg, a) | Op::Cast(a) if steps[a.0] == Zero => Zero,
            Op::Binary(op, a, b) => match (op, steps[a.0], steps[b.0]) {
                (Binary::Mul | Binary::MulOrZero | Binary::Div, Zero, Scalar)
                | (Binary::Mul, Scalar, Zero) => Zero,
                (Binary::Add | Binary::Sub, kept, Zero) | (Binary::Add, Zero, kept) if kept != Scalar => kept,
                _ => Other,
            },
            _ => Other,
        });
    }
    steps[value.0]
}
