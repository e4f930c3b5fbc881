//! Writes a term out once for each unrolled point.

use rustc_hash::FxHashMap;

use super::super::lane_term::{self, LaneTerm, Step};
use super::super::space::{Output, Space, Stream};
use super::Unrolling;
use crate::ir::{Affine, Binary, Fold, Op, Val, Var};
use crate::{DType, Sorting};

/// The most terms that are summed in one chain, each waiting for the last.
const CHAIN: usize = 8;

impl Unrolling {
    /// The unrolled positions of the kept or of the folded loops, in the order in which `stream` has their cells.
    fn positions(&self, space: &Space, folded: bool, stream: &Stream) -> Vec<Vec<usize>> {
        let mut axes =
            Vec::from_iter((0..space.axes.len()).filter(|&axis| space.axes[axis].folded == folded));
        axes.order_by(|&axis| stream.stride(axis).unsigned_abs());
        axes.into_iter().fold(vec![vec![0; space.axes.len()]], |inner, axis| {
            let mut all = Vec::new();
            for position in 0..self.factors[axis] {
                all.extend(inner.iter().cloned());
                all[position * inner.len()..]
                    .iter_mut()
                    .for_each(|point: &mut Vec<_>| point[axis] = position);
            }
            all
        })
    }

    /// The factors must divide the extents.
    pub(super) fn expand(&self, mut space: Space) -> Space {
        let largest = space.streams().max_by_key(|stream| space.footprint(stream)).expect("it has a result");
        let (cells, terms) =
            (self.positions(&space, false, &space.outputs[0].stream), self.positions(&space, true, largest));
        space.axes.iter_mut().zip(&self.factors).for_each(|(axis, factor)| axis.extent /= factor);
        let still_folds = !space.guards.is_empty()
            || space.axes.iter().any(|axis| axis.folded && (axis.extent > 1 || !axis.limits.is_empty()));
        let (term, known, reads, outputs) = Default::default();
        let mut copies = Copies { space: &space, factors: &self.factors, term, known, reads, outputs };
        for cell in &cells {
            let mut chains = vec![Vec::new(); space.outputs.len()];
            for (number, term) in terms.iter().enumerate() {
                let point = Vec::from_iter(cell.iter().zip(term).map(|(kept, folded)| kept + folded));
                let values = copies.term_at(&point);
                for (output, chains) in space.outputs.iter().zip(&mut chains) {
                    let value = values[output.value.0];
                    match (output.folding, chains.last_mut()) {
                        (None, _) => copies.output(output, &point, value, false),
                        (Some(folding), Some(last)) if number % CHAIN > 0 => {
                            *last = copies.fold(folding.fold, *last, value)
                        }
                        _ => chains.push(value),
                    }
                }
            }
            for (output, chains) in space.outputs.iter().zip(chains) {
                let Some(folding) = output.folding else { continue };
                let total = chains.into_iter().reduce(|total, next| copies.fold(folding.fold, total, next));
                copies.output(output, cell, total.expect("it has a term"), still_folds || folding.accumulate);
            }
        }
        let Copies { term, reads, mut outputs, .. } = copies;
        let (term, results) = lane_term::prune(term, &Vec::from_iter(outputs.iter().map(|it| it.value)));
        outputs.iter_mut().zip(results).for_each(|(output, result)| output.value = result);
        Space { term, reads: reads.into_iter().map(|(_, read)| read).collect(), outputs, ..space }
    }
}

/// The copies of a term, which share their equal steps.
struct Copies<'a> {
    space: &'a Space,
    factors: &'a [usize],
    term: LaneTerm,
    known: FxHashMap<(Step, DType), Val>,
    /// Each with the number of the read that it is a copy of.
    reads: Vec<(usize, Stream)>,
    outputs: Vec<Output>,
}

impl Copies<'_> {
    /// An expression at an unrolled `point`, in the loops that are left.
    fn moved(&self, affine: &Affine, point: &[usize]) -> Affine {
        affine.substitute(|var| match var {
            Var::Loop(axis) if self.factors[axis] > 1 => {
                let step = if self.space.axes[axis].extent > 1 { self.factors[axis] } else { 0 };
                Affine::of_loop(axis) * step as i64 + point[axis] as i64
            }
            _ => var.into(),
        })
    }

    fn push(&mut self, step: Step, dtype: DType) -> Val {
        *self.known.entry((step, dtype)).or_insert_with_key(|step| {
            self.term.steps.push(step.clone());
            Val(self.term.steps.len() - 1)
        })
    }

    /// The value of each step of the term.
    fn term_at(&mut self, point: &[usize]) -> Vec<Val> {
        let mut values: Vec<Val> = Vec::with_capacity(self.space.term.steps.len());
        for (step, dtype) in &self.space.term.steps {
            let step = match *step {
                Step::Basic(Op::Read(read)) => {
                    let original = &self.space.reads[read];
                    let address = self.moved(&original.address, point);
                    let is_same =
                        |(of, copy): &(usize, Stream)| *of == read && copy.address.offset == address.offset;
                    let known = self.reads.iter().position(is_same).unwrap_or(self.reads.len());
                    if known == self.reads.len() {
                        self.reads.push((read, Stream { address, ..original.clone() }));
                    }
                    Step::Basic(Op::Read(known))
                }
                Step::Basic(Op::Index(ref index)) => Step::Basic(Op::Index(self.moved(index, point))),
                _ => step.clone().map_operands(|operand| values[operand.0]),
            };
            values.push(self.push(step, *dtype));
        }
        values
    }

    fn fold(&mut self, fold: Fold, total: Val, value: Val) -> Val {
        let dtype = self.term.dtype(total);
        let op = match self.term.op(value) {
            Some(&Op::Binary(Binary::Mul, a, b)) if fold == Fold::Sum && dtype.is_float() => {
                Op::Fma(a, b, total)
            }
            _ => Op::Binary(fold.binary(), total, value),
        };
        self.push(Step::Basic(op), dtype)
    }

    fn output(&mut self, output: &Output, point: &[usize], value: Val, folds: bool) {
        let stream = Stream { address: self.moved(&output.stream.address, point), ..output.stream.clone() };
        self.outputs.push(Output { stream, value, folding: output.folding.filter(|_| folds) });
    }
}
