//! Contractions whose loops stop at lengths.

use einfach_kernels::ir::{Affine, Binary, Bound, Let, Op, Scalar, Val};

use super::{Array, Builder, Number, Size, Target, capacities};
use crate::graph::length::{below, lengths_in};
use crate::graph::{Contraction, Id};

impl Builder<'_> {
    pub(super) fn contraction(
        &mut self,
        target: &mut Target,
        source: &Contraction,
        inputs: &[Array],
        dims: &[usize],
    ) -> Option<Array> {
        let mut source = source.clone();
        // The step along a loop of one round is of no account, though it may change with a length.
        let write = source.write.clone();
        source.fix_unit_loops();
        source.write = write;
        let (sizes, loops) = (self.sizes(dims), self.sizes(&source.loops));
        let mut new =
            Contraction { fold: source.fold, ..Contraction::new(capacities(&loops), Vec::new(), Vec::new()) };
        for (index, input) in source.reads.iter().zip(inputs) {
            let moved: Vec<Affine> = index.iter().map(|index| self.index(index)).collect();
            for ((index, moved), size) in index.iter().zip(&moved).zip(&input.sizes) {
                let passes_end = index.range(|var| source.extent(var)).1 >= size.exact as i128;
                new.bounds.extend((size.varies() && passes_end).then(|| below(moved.clone(), size.end())));
            }
            new.reads.push(moved);
        }
        for bound in &source.bounds {
            let (index, size) = (self.index(&bound.index), self.size(bound.size));
            new.bounds.extend(size.varies().then(|| below(index.clone(), size.end())));
            new.bounds
                .push(Bound { index, size: if size.varies() { Let::GREATEST_COUNT } else { size.exact } });
        }
        new.write = source.write.iter().map(|index| self.index(index)).collect();
        // A point past a length does no harm if its cell is past that length too.
        for (index, &extent) in loops.iter().enumerate().filter(|(_, extent)| extent.varies()) {
            let is_kept = |(write, &size): (&Affine, &Size)| write.as_loop() == Some(index) && size == extent;
            if !new.write.iter().zip(&sizes).any(is_kept) {
                new.bounds.push(below(Affine::of_loop(index), extent.end()));
            }
        }
        let mut ids: Vec<Id> = inputs.iter().map(|input| input.id).collect();
        self.term(target, &source, &mut new, &mut ids);
        for (axis, size) in sizes.iter().enumerate() {
            give_own_loop(&mut new, axis, size.capacity);
        }
        if new.write.iter().any(|index| lengths_in(index).next().is_some()) {
            return None;
        }
        let varying = new.write.iter().zip(&sizes).filter(|(_, size)| size.varies());
        new.wanted = varying.map(|(index, size)| below(index.clone(), size.end())).collect();
        Some(Array { id: target.graph.contract(new, ids, &capacities(&sizes)), sizes })
    }

    fn term(&mut self, target: &Target, source: &Contraction, new: &mut Contraction, inputs: &mut Vec<Id>) {
        let mut moved: Vec<Val> = Vec::with_capacity(source.term.instrs.len());
        for instr in &source.term.instrs {
            let mut constant = |builder: &mut Self, new: &mut Contraction, value: Scalar| {
                let place = builder.place(Number::Constant(value))?;
                Some(new.read_also(&target.graph, inputs, target.numbers[place], Vec::new()))
            };
            moved.push(match &instr.op {
                &Op::Const(value) => constant(self, new, value).unwrap_or_else(|| new.term.constant(value)),
                // A row-major position has lengths as its coefficients.
                Op::Index(index) => {
                    let (mut fixed, mut products) = (self.index(index), Vec::new());
                    for (own, step) in index.loops() {
                        if let Some(factor) = constant(self, new, Scalar::from_i128(instr.dtype, step.into()))
                        {
                            fixed = fixed - Affine::of_loop(own) * step;
                            let position = new.term.index(Affine::of_loop(own), instr.dtype);
                            products.push(new.term.binary(Binary::Mul, position, factor));
                        }
                    }
                    let fixed = new.term.index(fixed, instr.dtype);
                    products
                        .into_iter()
                        .fold(fixed, |sum, product| new.term.binary(Binary::Add, sum, product))
                }
                op => new.term.push(op.map_operands(|operand| moved[operand.0]), instr.dtype),
            });
        }
        new.value = moved[source.value.0];
    }
}

/// Turns a length in an axis of the write into lengths in the reads, since a gather form needs the reach of a write.
fn give_own_loop(contraction: &mut Contraction, axis: usize, capacity: usize) {
    if lengths_in(&contraction.write[axis]).next().is_none() {
        return;
    }
    let (others, position) = (contraction.loops.len(), contraction.add_loop(capacity));
    let mismatch = std::mem::replace(&mut contraction.write[axis], position.clone()) - position;
    contraction.require_zero(mismatch, others);
}
