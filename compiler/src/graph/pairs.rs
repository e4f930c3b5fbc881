//! A contraction of many operands as a tree of pairs.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Affine, Var};

use super::{Contraction, Graph, Id, Semiring, Space};
use crate::order::Network;

/// An intermediate of up to so many axes is laid out as a batch of matrices.
const FEW_AXES: usize = 4;

/// An operand or an intermediate, and where each point reads it.
#[derive(Clone)]
struct Factor {
    id: Id,
    index: Vec<Affine>,
}

/// The loops that an index map names, in order.
fn named<'a>(index: impl IntoIterator<Item = &'a Affine>) -> Vec<usize> {
    let mut named: Vec<usize> = index.into_iter().flat_map(Affine::loops).map(|(index, _)| index).collect();
    named.sort_unstable();
    named.dedup();
    named
}

impl Space {
    /// Which loops its operands, of these dimensions, share.
    pub fn network<'a>(&'a self, dims: impl IntoIterator<Item = &'a [usize]>) -> Network {
        let mut is_plain = vec![true; self.loops.len()];
        for (index, dims) in self.operands.iter().zip(dims).chain([(&self.result, &self.dims[..])]) {
            for (axis, &size) in index.iter().zip(dims) {
                if axis.as_loop().is_none_or(|own| self.loops[own] != size) {
                    axis.loops().for_each(|(own, _)| is_plain[own] = false);
                }
            }
        }
        let operands = self.operands.iter().map(named).collect();
        Network { extents: self.loops.clone(), operands, result: named(&self.result), is_plain }
    }
}

impl Graph {
    /// Joins two or more operands as `pairs` say.
    pub(super) fn in_pairs(
        &mut self,
        semiring: Semiring,
        space: &Space,
        operands: &[Id],
        pairs: &[[usize; 2]],
    ) -> Id {
        // How many of the pending factors and the result name each loop.
        let mut holders = vec![0; space.loops.len()];
        space.operands.iter().chain([&space.result]).flat_map(named).for_each(|index| holders[index] += 1);

        let mut factors = Vec::new();
        for (&id, index) in operands.iter().zip(&space.operands) {
            let factor = Factor { id, index: index.clone() };
            let has_own_loop =
                named(index).into_iter().any(|index| holders[index] == 1 && space.loops[index] != 1);
            factors.push(if has_own_loop {
                self.join(semiring, space, &[factor], &mut holders)
            } else {
                factor
            });
        }
        let (last, inner) = pairs.split_last().expect("two operands make a pair");
        for pair in inner {
            let pair = pair.map(|number| factors[number].clone());
            factors.push(self.join(semiring, space, &pair, &mut holders));
        }
        let (last, inputs) =
            over_named_loops(space, &last.map(|number| factors[number].clone()), &space.result);
        self.step(semiring, last, &inputs, &space.dims)
    }

    /// Folds the loops that only these factors name.
    fn join(
        &mut self,
        semiring: Semiring,
        space: &Space,
        factors: &[Factor],
        holders: &mut [usize],
    ) -> Factor {
        let names: Vec<Vec<usize>> = factors.iter().map(|factor| named(&factor.index)).collect();
        names.iter().flatten().for_each(|&index| holders[index] -= 1);
        let mut kept = named(factors.iter().flat_map(|factor| &factor.index));
        kept.retain(|&index| holders[index] > 0 && space.loops[index] != 1);
        kept.iter().for_each(|&index| holders[index] += 1);
        if kept.len() > FEW_AXES {
            // Many short axes run fast only if they stay side by side, so those of the largest factor stay last.
            let largest =
                factors.iter().max_by_key(|factor| self.cells(factor.id)).expect("there is a factor");
            kept.order_by(|&index| largest.index.iter().position(|axis| axis.as_loop() == Some(index)));
        } else {
            // Shared loops first, then each factor's own: the layout of a batch of matrices.
            kept.order_by(|index| {
                names.iter().rposition(|named| !named.contains(index)).map(std::cmp::Reverse)
            });
        }
        let index = Affine::of_loops(&kept);
        let dims: Vec<usize> = kept.iter().map(|&index| space.loops[index]).collect();
        let (contraction, inputs) = over_named_loops(space, factors, &index);
        Factor {
            id: self.step(semiring, Contraction { partial: true, ..contraction }, &inputs, &dims),
            index,
        }
    }
}

/// A contraction of `factors` into `write`, over just the loops that they name, and its inputs.
fn over_named_loops(space: &Space, factors: &[Factor], write: &[Affine]) -> (Contraction, Vec<Id>) {
    let loops = named(factors.iter().flat_map(|factor| &factor.index).chain(write));
    let renumber = |var| match var {
        Var::Loop(old) => Affine::of_loop(loops.partition_point(|&other| other < old)),
        counter => counter.into(),
    };
    let own = |index: &[Affine]| index.iter().map(|axis| axis.substitute(renumber)).collect();
    let reads = factors.iter().map(|factor| own(&factor.index)).collect();
    let extents = loops.iter().map(|&index| space.loops[index]).collect();
    (Contraction::new(extents, reads, own(write)), factors.iter().map(|factor| factor.id).collect())
}
