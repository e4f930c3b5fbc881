//! Operations over a product space, split into contractions of at most two operands.
//!
//! The split comes before gradients, so that a gradient costs what the best order costs too.

use einfach_kernels::ir::{Affine, Binary, Compare, Fold, Scalar, Term, Val};
use einfach_kernels::{DType, Sorting};

use super::{Contraction, Graph, Id, Part, Ties, cells, index_type};
use crate::order::{Bounds, Order};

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

impl Space {
    /// A bound on the number of points that share a cell of the result.
    pub fn most_terms(&self) -> f64 {
        let mut extents = self.loops.clone();
        for index in &self.result {
            let mut steps: Vec<(u64, usize)> =
                index.loops().map(|(own, step)| (step.unsigned_abs(), own)).collect();
            steps.order();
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
        let order = match operands.len() {
            _ if semiring == Semiring::OuterSum => Order::default(),
            count @ ..=2 => Order { pairs: vec![[0, 1]; count - 1], cuts: Vec::new() },
            _ => space.network(operands.iter().map(|&x| self.dims(x))).search(Bounds::NONE).order,
        };
        self.in_order(semiring, space, operands, &order, Part::WHOLE)
    }

    /// As [`semiring`](Graph::semiring), for one part of the slices of a given order.
    pub fn in_order(
        &mut self,
        semiring: Semiring,
        space: &Space,
        operands: &[Id],
        order: &Order,
        part: Part,
    ) -> Id {
        let dtype = self.dtype(operands[0]);
        let operands: Vec<Id> = operands.iter().map(|&operand| self.widen(operand)).collect();
        // Folding some labels early would change which winner is the first.
        let keeps_order = matches!(semiring, Semiring::Max(Ties::First) | Semiring::Min(Ties::First));
        let contract = |graph: &mut Graph, space: &Space, operands: &[Id]| match operands.len() {
            _ if semiring == Semiring::OuterSum => graph.outer_sum(space, operands),
            count if count == 1 || count == 2 && keeps_order => {
                graph.step(semiring, space.contraction(), operands, &space.dims)
            }
            _ => graph.in_pairs(semiring, space, operands, &order.pairs),
        };
        let result = self.in_slices(semiring, space, &operands, (&order.cuts, part), &contract);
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

    /// A sum of sums is linear, so each operand is summed alone, but for the padding of the others.
    fn outer_sum(&mut self, space: &Space, operands: &[Id]) -> Id {
        let whole = space.contraction();
        let padding =
            space.operands.iter().zip(operands).flat_map(|(index, &x)| whole.guards(index, self.dims(x)));
        let alone = Contraction { reads: Vec::new(), bounds: padding.collect(), ..whole };
        let mut total = None;
        for (index, &operand) in space.operands.iter().zip(operands) {
            let own = Contraction { reads: vec![index.clone()], ..alone.clone() };
            let part = self.contract_with(own, &[operand], &space.dims, |_, cells| cells[0]);
            total = Some(total.map_or(part, |total| self.add(total, part)));
        }
        total.expect("there is an operand")
    }

    /// One contraction of one or two operands.
    pub(super) fn step(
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
