//! Operations over a product space, split into contractions of at most two operands.
//!
//! The split comes before gradients, so that a gradient costs what the best order costs too.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Fold, Scalar, Term, Val};

use super::{Contraction, Graph, Id, Ties, cells, index_type};
use crate::order::Network;

/// The product space of a spec. A position outside an array is padding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Space {
    /// The extent of each loop, in the order in which the labels first appear.
    pub loops: Vec<usize>,
    /// The index map of each operand.
    pub operands: Vec<Vec<Affine>>,
    /// The index map of the result.
    pub result: Vec<Affine>,
    /// The dimensions of the result.
    pub dims: Vec<usize>,
}

/// How cells make a term, and terms a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Semiring {
    /// The sum of products.
    SumProduct,
    /// The sum of sums.
    OuterSum,
    /// The greatest of sums.
    Max(Ties),
    /// The least of sums.
    Min(Ties),
    /// The log-sum-exp of sums, for floats.
    LogSumExp,
}

/// An operand or an intermediate, and where each point reads it.
#[derive(Clone)]
struct Factor {
    id: Id,
    index: Vec<Affine>,
}

/// For each of `loops` loops, whether `index` names it.
fn named(index: &[Affine], loops: usize) -> Vec<bool> {
    let mut named = vec![false; loops];
    index.iter().flat_map(Affine::loops).for_each(|(index, _)| named[index] = true);
    named
}

impl Space {
    /// A bound on the number of points that share a cell of the result.
    pub fn most_terms(&self) -> f64 {
        let mut extents = self.loops.clone();
        for index in &self.result {
            let mut steps: Vec<(u64, usize)> =
                index.loops().map(|(own, step)| (step.unsigned_abs(), own)).collect();
            steps.sort_unstable();
            // A loop whose step passes all that the lesser ones reach is told by the position.
            let mut reach = 0u64;
            for (step, own) in steps.into_iter().filter(|&(_, own)| self.loops[own] > 1) {
                if step > reach {
                    extents[own] = 1;
                    reach = reach.saturating_add(step.saturating_mul(self.loops[own] as u64 - 1));
                }
            }
        }
        extents.into_iter().map(|extent| extent as f64).product()
    }

    pub(super) fn contraction(&self) -> Contraction {
        Contraction::new(self.loops.clone(), self.operands.clone(), self.result.clone())
    }
}

/// The sum of the cells, where an integer's neutral value absorbs as an infinity does, unless it is 0.
pub(super) fn sum_of_cells(term: &mut Term, cells: &[Val], fold: Fold) -> Val {
    let [a, b] = *cells else { return cells[0] };
    let sum = term.binary(Binary::Add, a, b);
    let neutral = fold.neutral(term.dtype(sum));
    if !neutral.dtype.is_integer() || neutral.bits == 0 {
        return sum;
    }
    let neutral = term.constant(neutral);
    let [a, b] = [a, b].map(|cell| term.compare(Compare::Eq, cell, neutral));
    let absorbed = term.binary(Binary::Or, a, b);
    term.select(absorbed, neutral, sum)
}

impl Graph {
    /// An operation in a semiring, on numbers of one type. Half precision is computed in `f32` throughout.
    pub fn semiring(&mut self, semiring: Semiring, space: &Space, operands: &[Id]) -> Id {
        let dtype = self.dtype(operands[0]);
        let operands: Vec<Id> = operands.iter().map(|&operand| self.widen(operand)).collect();
        let result = match semiring {
            Semiring::OuterSum => self.outer_sum(space, &operands),
            _ => self.in_pairs(semiring, space, &operands),
        };
        self.cast(result, dtype)
    }

    /// The cells of one operand, bit for bit, in a space where no two points share a cell of the result.
    pub fn copy(&mut self, space: &Space, x: Id) -> Id {
        let mut contraction = space.contraction();
        contraction.value = contraction.term.read(0, self.dtype(x));
        self.contract(contraction, vec![x], &space.dims)
    }

    /// Any term in one product space. Cells of half precision arrive as `f32`, and the term must not be narrower.
    pub fn fold(
        &mut self,
        space: &Space,
        operands: &[Id],
        fold: Fold,
        term: impl FnOnce(&mut Term, &[Val]) -> Val,
    ) -> Id {
        self.contract_with(Contraction { fold, ..space.contraction() }, operands, &space.dims, term)
    }

    /// The number of terms in each cell of the result.
    pub fn count(&mut self, space: &Space, operands: &[Id], dtype: DType) -> Id {
        let operands: Vec<Id> = operands.iter().map(|&operand| self.stop_gradient(operand)).collect();
        let one = Scalar::from_i128(index_type(cells(&space.loops)), 1);
        let count = self.fold(space, &operands, Fold::Sum, |term, _| term.constant(one));
        self.cast(count, dtype)
    }

    /// A sum of sums is linear, so each operand is summed alone.
    fn outer_sum(&mut self, space: &Space, operands: &[Id]) -> Id {
        let mut total = self.fold(space, operands, Fold::Sum, |_, cells| cells[0]);
        for operand in 1..operands.len() {
            let part = self.fold(space, operands, Fold::Sum, |_, cells| cells[operand]);
            total = self.add(total, part);
        }
        total
    }

    fn in_pairs(&mut self, semiring: Semiring, space: &Space, operands: &[Id]) -> Id {
        // Folding some labels early would change which winner is the first.
        let keeps_order = matches!(semiring, Semiring::Max(Ties::First) | Semiring::Min(Ties::First));
        if operands.len() == 1 || (operands.len() == 2 && keeps_order) {
            return self.step(semiring, space.contraction(), operands, &space.dims);
        }
        let loops = space.loops.len();
        let network = Network {
            extents: &space.loops,
            operands: space.operands.iter().map(|index| named(index, loops)).collect(),
            result: named(&space.result, loops),
        };
        // How many of the pending factors and the result name each loop.
        let naming =
            |index| network.operands.iter().chain([&network.result]).filter(|named| named[index]).count();
        let mut holders: Vec<usize> = (0..loops).map(naming).collect();

        let mut factors = Vec::new();
        for ((&id, index), named) in operands.iter().zip(&space.operands).zip(&network.operands) {
            let factor = Factor { id, index: index.clone() };
            let has_own_loop =
                (0..loops).any(|index| named[index] && holders[index] == 1 && space.loops[index] != 1);
            factors.push(if has_own_loop {
                self.join(semiring, space, &[factor], &mut holders)
            } else {
                factor
            });
        }
        let pairs = network.pairs();
        let (&(left, right), inner) = pairs.split_last().expect("two operands make a pair");
        for &(left, right) in inner {
            let pair = [factors[left].clone(), factors[right].clone()];
            factors.push(self.join(semiring, space, &pair, &mut holders));
        }
        let (last, inputs) =
            over_named_loops(space, &[factors[left].clone(), factors[right].clone()], &space.result);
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
        let loops = space.loops.len();
        let names: Vec<Vec<bool>> = factors.iter().map(|factor| named(&factor.index, loops)).collect();
        let mut kept = Vec::new();
        for (index, holders) in holders.iter_mut().enumerate() {
            let within = names.iter().filter(|named| named[index]).count();
            *holders -= within;
            if within > 0 && *holders > 0 {
                *holders += 1;
                kept.push(index);
            }
        }
        // Shared loops first, then each factor's own: the layout of a batch of matrices.
        kept.sort_by_key(|&index| names.iter().rposition(|named| !named[index]).map(std::cmp::Reverse));
        let index = Affine::of_loops(&kept);
        let dims: Vec<usize> = kept.iter().map(|&index| space.loops[index]).collect();
        let (contraction, inputs) = over_named_loops(space, factors, &index);
        Factor {
            id: self.step(semiring, Contraction { partial: true, ..contraction }, &inputs, &dims),
            index,
        }
    }

    /// One contraction of one or two operands.
    fn step(
        &mut self,
        semiring: Semiring,
        mut contraction: Contraction,
        inputs: &[Id],
        dims: &[usize],
    ) -> Id {
        (contraction.fold, contraction.ties) = match semiring {
            Semiring::LogSumExp => {
                return self.log_sum_exp(Contraction { partial: false, ..contraction }, inputs, dims);
            }
            Semiring::Max(ties) => (Fold::Max, ties),
            Semiring::Min(ties) => (Fold::Min, ties),
            Semiring::SumProduct | Semiring::OuterSum => (Fold::Sum, Ties::All),
        };
        let fold = contraction.fold;
        contraction.partial &= fold != Fold::Sum;
        self.contract_with(contraction, inputs, dims, |term, cells| match (fold, cells) {
            (Fold::Sum, &[a, b]) => term.binary(Binary::Mul, a, b),
            _ => sum_of_cells(term, cells, fold),
        })
    }
}

/// A contraction of `factors` into `write`, over just the loops that they name, and its inputs.
fn over_named_loops(space: &Space, factors: &[Factor], write: &[Affine]) -> (Contraction, Vec<Id>) {
    let reads: Vec<Vec<Affine>> = factors.iter().map(|factor| factor.index.clone()).collect();
    let named = named(&[&reads.concat(), write].concat(), space.loops.len());
    let mut contraction = Contraction::new(space.loops.clone(), reads, write.to_vec());
    contraction.select_loops(&(0..named.len()).filter(|&index| named[index]).collect::<Vec<_>>());
    (contraction, factors.iter().map(|factor| factor.id).collect())
}
