//! A few cells of pointwise work that nothing else reads are computed from a few cells of its inputs.
//!
//! So a minibatch of `images / 255` costs what the minibatch costs.

use einfach_kernels::ir::{Affine, Op};

use super::Simplifier;
use crate::graph::{Contraction, Id, cells};

/// How many times fewer than the table's the cells must be.
const FEW: usize = 4;
/// Through how many operations a gather moves.
const MOST_DEPTH: usize = 16;

impl Simplifier {
    /// A gather, as [`Graph::gather`](crate::graph::Graph::gather) takes it, which has moved through `depth` operations.
    pub(super) fn gather(
        &mut self,
        table: Id,
        index: Vec<Option<Affine>>,
        positions: &[Id],
        dims: &[usize],
        depth: usize,
    ) -> Id {
        let node = self.graph.node(table).clone();
        let is_worth = depth < MOST_DEPTH
            && self.read_once.contains(&table)
            && cells(dims).saturating_mul(FEW) <= cells(&node.dims);
        let work = self.graph.contraction(table).filter(|work| {
            is_worth && work.is_pointwise(&self.graph, &node.inputs, &node.dims) && follows(work, &index)
        });
        let Some(mut work) = work.filter(|work| self.keeps_sizes(work, &node.inputs, &index)).cloned() else {
            return self.graph.gather(table, index, positions, dims);
        };
        let mut listed = positions.iter().copied();
        let of_axis: Vec<Option<Id>> =
            index.iter().map(|axis| axis.is_none().then(|| listed.next()).flatten()).collect();
        let known: Vec<Affine> = index.iter().map(|axis| axis.clone().unwrap_or_default()).collect();
        let mut inputs = node.inputs;
        let reads = work.reads.clone();
        work.change_loops(dims.to_vec(), &known);
        work.write = Affine::identity(dims.len());
        for ((input, read), moved) in inputs.iter_mut().zip(&reads).zip(&mut work.reads) {
            let position = |axis: &Affine| of_axis[axis.as_loop()?];
            let positions: Vec<Id> = read.iter().filter_map(position).collect();
            if !positions.is_empty() {
                let own =
                    read.iter().map(|axis| position(axis).is_none().then(|| axis.compose(&known))).collect();
                *input = self.gather(*input, own, &positions, dims, depth + 1);
                *moved = Affine::identity(dims.len());
            }
        }
        self.gathering(work, inputs)
    }

    /// Whether each input is as long as the table where positions read it, so that they are clamped alike.
    fn keeps_sizes(&self, work: &Contraction, inputs: &[Id], index: &[Option<Affine>]) -> bool {
        let mut axes =
            inputs.iter().zip(&work.reads).flat_map(|(&input, read)| read.iter().zip(self.graph.dims(input)));
        axes.all(|(axis, &size)| {
            axis.as_loop().is_none_or(|own| index[own].is_some() || work.loops[own] == size)
        })
    }
}

/// Whether each loop that positions run along stands alone wherever `work` names it.
fn follows(work: &Contraction, index: &[Option<Affine>]) -> bool {
    let is_moved = |axis: &Affine| axis.loops().any(|(own, _)| index[own].is_none());
    work.wanted.is_empty()
        && work.reads.iter().flatten().all(|axis| axis.as_loop().is_some() || !is_moved(axis))
        && work.term.instrs.iter().all(|instr| !matches!(&instr.op, Op::Index(axis) if is_moved(axis)))
}
