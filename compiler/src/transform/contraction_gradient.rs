//! The gradient of a contraction: the same loops, with the result and one operand changing places.
//!
//! The gate of a max is computed again at each point, so nothing of the product space's size is stored.

use einfach_kernels::ir::{Affine, Binary, Compare, Fold, Op, Scalar, Term, Val};
use rustc_hash::FxHashMap;

use super::slopes::pull_back;
use crate::graph::{Contraction, Graph, Id, Ties, cells, index_type};

/// For inner steps of a max or min, the number of points that tie in each cell.
pub(super) type TieCounts = FxHashMap<Id, Id>;

impl Graph {
    /// The cotangent of each input of the contraction `id` that is `wanted`, in its arithmetic type.
    pub(super) fn contraction_vjp(
        &mut self,
        id: Id,
        cotangent: Id,
        wanted: &[bool],
        counts: &mut TieCounts,
    ) -> Vec<Option<Id>> {
        let (mut body, mut inputs) = self.reopen(id);
        let (root, fold, operands) = (body.value, body.fold, inputs.len());
        let pointwise = body.is_pointwise(self, &inputs, self.dims(id));
        let seed = match fold {
            Fold::Sum => self.read_result(&mut body, &mut inputs, cotangent),
            Fold::Max | Fold::Min => self.gate(id, cotangent, &mut body, &mut inputs),
        };
        let known = if pointwise { self.read_result(&mut body, &mut inputs, id) } else { root };
        let slopes = match as_product(&body.term, root) {
            // The slopes of an ordinary product stay ordinary products, which the microkernel can run.
            Some([(first, a), (second, b)]) if !pointwise => {
                let mut slopes = vec![None; operands];
                slopes[first] = Some(body.term.binary(Binary::Mul, seed, b));
                slopes[second] = Some(body.term.binary(Binary::Mul, seed, a));
                slopes
            }
            _ => pull_back(&mut body.term, root, known, seed, operands),
        };

        let gradient = |operand: usize| {
            let value = slopes[operand].filter(|_| wanted[operand])?;
            let (mut body, mut reads) = (body.clone(), inputs.clone());
            (body.fold, body.value, body.write) = (Fold::Sum, value, body.reads[operand].clone());
            // A cell that stands for several tied points of the other operand counts once for each. A sum that
            // reads such a cell is a gradient, which has counted them already.
            for other in (0..operands).filter(|&other| other != operand && fold != Fold::Sum) {
                self.count_ties(reads[other], counts);
                self.weigh_by_ties(&mut body, &mut reads, other, counts);
            }
            body.prune(self, &mut reads);
            let dims = self.dims(inputs[operand]).to_vec();
            Some(self.contract(body, reads, &dims))
        };
        (0..operands).map(gradient).collect()
    }

    /// A copy of a node's contraction to build on, and its inputs.
    fn reopen(&self, id: Id) -> (Contraction, Vec<Id>) {
        let contraction = self.contraction(id).expect("the node is a contraction").clone();
        (Contraction { ties: Ties::All, partial: false, ..contraction }, self.node(id).inputs.clone())
    }

    /// Reads an array with the result's dimensions at the cell that each point writes.
    fn read_result(&self, body: &mut Contraction, inputs: &mut Vec<Id>, array: Id) -> Val {
        let cell = body.read_also(self, inputs, array, body.write.clone());
        body.term.cast(cell, self.dtype(array).arithmetic())
    }

    /// Whether a point's term falls short of its cell of the result `id`. A cell that is NaN is won by its NaNs.
    fn loses(&mut self, id: Id, body: &mut Contraction, inputs: &mut Vec<Id>) -> Val {
        let ((_, dims), is_max) = (self.array_type(id), body.fold == Fold::Max);
        let result = self.stop_gradient(id);
        let best = self.map(&dims, &[result], |term, cells| {
            let is_nan = term.compare(Compare::Ne, cells[0], cells[0]);
            let unbeaten = term.number(cells[0], if is_max { f64::INFINITY } else { f64::NEG_INFINITY });
            term.select(is_nan, unbeaten, cells[0])
        });
        let best = self.read_result(body, inputs, best);
        let (lesser, greater) = if is_max { (body.value, best) } else { (best, body.value) };
        body.term.compare(Compare::Lt, lesser, greater)
    }

    /// The cotangent at the points that win, and 0 at the others.
    fn gate(&mut self, id: Id, cotangent: Id, body: &mut Contraction, inputs: &mut Vec<Id>) -> Val {
        let (dtype, dims) = self.array_type(id);
        let ties = self.contraction(id).expect("the node is a contraction").ties;
        let mut operands = vec![self.stop_gradient(id), cotangent];
        operands.extend((ties == Ties::Shared).then(|| self.winners(id, &TieCounts::default())));
        let fold = body.fold;
        let cotangent = self.map(&dims, &operands, |term, cells| {
            let (neutral, zero) = (term.constant(fold.neutral(dtype)), term.number(cells[1], 0.0));
            let empty = term.compare(Compare::Eq, cells[0], neutral);
            let share = cells.get(2).map_or(cells[1], |&winners| term.binary(Binary::Div, cells[1], winners));
            term.select(empty, zero, share)
        });
        let loses = if ties == Ties::First {
            let first = self.first_winner(id);
            let (first, own) = (self.read_result(body, inputs, first), rank(body));
            body.term.compare(Compare::Ne, own, first)
        } else {
            self.loses(id, body, inputs)
        };
        let cotangent = self.read_result(body, inputs, cotangent);
        let zero = body.term.number(cotangent, 0.0);
        body.term.select(loses, zero, cotangent)
    }

    /// For each cell of a max or min, the least rank of a point that wins it.
    fn first_winner(&mut self, id: Id) -> Id {
        let (mut body, mut inputs) = self.reopen(id);
        let (loses, own) = (self.loses(id, &mut body, &mut inputs), rank(&mut body));
        let never = body.term.constant(Scalar::highest(body.term.dtype(own)));
        (body.fold, body.value) = (Fold::Min, body.term.select(loses, never, own));
        let dims = self.dims(id).to_vec();
        self.contract(body, inputs, &dims)
    }

    /// For each cell of a max or min, the number of points that win it, those of its counted inner steps included.
    fn winners(&mut self, id: Id, counts: &TieCounts) -> Id {
        let (mut body, mut inputs) = self.reopen(id);
        let operands = inputs.len();
        let loses = self.loses(id, &mut body, &mut inputs);
        let [one, zero] = [1.0, 0.0].map(|number| body.term.number(body.value, number));
        (body.fold, body.value) = (Fold::Sum, body.term.select(loses, zero, one));
        (0..operands).for_each(|read| self.weigh_by_ties(&mut body, &mut inputs, read, counts));
        let dims = self.dims(id).to_vec();
        let count = self.contract(body, inputs, &dims);
        self.stop_gradient(count)
    }

    /// Adds to `counts` the inner steps that end in `id`, each once.
    fn count_ties(&mut self, id: Id, counts: &mut TieCounts) {
        let (mut steps, mut pending) = (Vec::new(), vec![id]);
        while let Some(id) = pending.pop() {
            let is_inner = self.contraction(id).is_some_and(|inner| inner.partial && inner.ties == Ties::All);
            if is_inner && !counts.contains_key(&id) {
                steps.push(id);
                pending.extend(&self.node(id).inputs);
            }
        }
        for id in steps.into_iter().rev() {
            let count = self.winners(id, counts);
            counts.insert(id, count);
        }
    }

    /// If a read is a counted inner step of a max or min, multiplies the term by the number of points that tie in its cell.
    fn weigh_by_ties(&self, body: &mut Contraction, inputs: &mut Vec<Id>, read: usize, counts: &TieCounts) {
        let Some(&count) = counts.get(&inputs[read]) else { return };
        let count = body.read_also(self, inputs, count, body.reads[read].clone());
        body.value = body.term.binary(Binary::Mul, body.value, count);
    }
}

/// If `value` is the product of the cells of two different reads: the number and the cell of each.
fn as_product(term: &Term, value: Val) -> Option<[(usize, Val); 2]> {
    let &Op::Binary(Binary::Mul, a, b) = term.op(value) else { return None };
    let (&Op::Read(first), &Op::Read(second)) = (term.op(a), term.op(b)) else { return None };
    (first != second).then_some([(first, a), (second, b)])
}

/// The row-major position of a point among those that may share its cell of the result.
fn rank(body: &mut Contraction) -> Val {
    let is_folded = |&index: &usize| !body.write.iter().any(|axis| axis.as_loop() == Some(index));
    let folded: Vec<usize> = (0..body.loops.len()).filter(is_folded).collect();
    let extents: Vec<usize> = folded.iter().map(|&index| body.loops[index]).collect();
    body.term.index(Affine::row_major(&Affine::of_loops(&folded), &extents), index_type(cells(&extents)))
}
