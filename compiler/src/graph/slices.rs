//! A contraction as a scan over its slices.
//!
//! The results of the slices are stacked, and then folded in the contraction's own semiring. So ties and gradients need
//! no rule of their own, and a gradient, which runs a step again, holds one slice at a time. Where that stack would be
//! large, scans nest.

use einfach_kernels::ir::{Affine, Fold};
use einfach_kernels::{DType, Sorting};

use super::cell::map;
use super::{Contraction, Graph, Id, Semiring, Space, cells, index_type};
use crate::order::{Cut, are_shareable};

/// The cells of a stack that is larger than the result.
const STACK_CELLS: usize = 1 << 20;

/// One of several workers, which computes its share of the slices. The fold of all their results is the whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    /// Its number, from 0.
    pub index: usize,
    /// How many there are.
    pub count: usize,
}

impl Part {
    /// The only one.
    pub const WHOLE: Part = Part { index: 0, count: 1 };
}

impl Space {
    /// The dimensions that an index map has in a space of other `loops`, where it had `dims`.
    fn resized(&self, index: &[Affine], dims: &[usize], loops: &[usize]) -> Vec<usize> {
        let cut = |axis: &Affine| axis.as_loop().filter(|&own| loops[own] != self.loops[own]);
        index.iter().zip(dims).map(|(axis, &size)| cut(axis).map_or(size, |own| loops[own])).collect()
    }

    fn piece(&self, cuts: &[Cut]) -> Space {
        let mut loops = self.loops.clone();
        cuts.iter().for_each(|cut| loops[cut.index] /= cut.pieces);
        Space { dims: self.resized(&self.result, &self.dims, &loops), loops, ..self.clone() }
    }

    /// The cuts of the outermost scan, each loop once, and the others. Those of the result's loops come first.
    fn outermost(&self, cuts: &[Cut], part: Part) -> (Vec<Cut>, Vec<Cut>) {
        let is_folded = |cut: &Cut| !self.result.contains(&Affine::of_loop(cut.index));
        let mut inner = cuts.to_vec();
        inner.order_by(|cut| std::cmp::Reverse(is_folded(cut)));
        let (mut outer, mut steps) = (Vec::<Cut>::new(), 1usize);
        while let Some(&next) = inner.last() {
            let stack = cells(&[steps, next.pieces, cells(&self.piece(&outer).dims)]);
            if steps > 1 && is_folded(&next) && stack > STACK_CELLS && are_shareable(steps as f64, part.count)
            {
                break;
            }
            match outer.iter_mut().find(|cut| cut.index == next.index) {
                Some(cut) => cut.pieces *= next.pieces,
                None => outer.push(next),
            }
            steps *= next.pieces;
            inner.pop();
        }
        (outer, inner)
    }
}

impl Graph {
    /// This `part` of the slices that `cuts` make, each of which `contract` computes.
    pub(super) fn in_slices(
        &mut self,
        semiring: Semiring,
        space: &Space,
        operands: &[Id],
        (cuts, part): (&[Cut], Part),
        contract: &dyn Fn(&mut Graph, &Space, &[Id]) -> Id,
    ) -> Id {
        if cuts.is_empty() && part == Part::WHOLE {
            return contract(self, space, operands);
        }
        let (outer, inner) = space.outermost(cuts, part);
        let (piece, pieces) = (space.piece(&outer), Vec::from_iter(outer.iter().map(|cut| cut.pieces)));
        let (slices, counter) = (cells(&pieces), index_type(cells(&pieces)));
        let types = [self.array_types(operands), vec![(counter, Vec::new())]].concat();
        let body = Graph::function(&types, |graph, arguments| {
            let offsets = graph.offsets(arguments[operands.len()], &outer, &piece);
            let cut = |(&x, index): (&Id, &Vec<Affine>)| {
                let whole = graph.dims(x).to_vec();
                let dims = space.resized(index, &whole, &piece.loops);
                let own: Vec<Option<Id>> = index.iter().map(|axis| offsets[axis.as_loop()?]).collect();
                let (index, positions) = graph.shifted(Affine::identity(dims.len()), &own, &whole, &dims);
                graph.gather(x, index, &positions, &dims)
            };
            let operands: Vec<Id> = arguments.iter().zip(&space.operands).map(cut).collect();
            vec![graph.in_slices(semiring, &piece, &operands, (&inner, Part::WHOLE), contract)]
        });

        let [first, end] = [part.index, part.index + 1]
            .map(|index| (index as u128 * slices as u128 / part.count as u128) as usize);
        let own = Affine::of_loop(0) + first as i64;
        let numbers = self.map(&[end - first], &[], |term, _| term.index(own.clone(), counter));
        let mut stack = self.scan(body, &[], operands, &[numbers], end - first, false)[0];
        if end - first < slices {
            let neutral = fold_of(semiring).neutral(self.dtype(stack));
            let all = self.fill(neutral, &[&[slices], &piece.dims[..]].concat());
            let place = [own].into_iter().chain((1..=piece.dims.len()).map(Affine::of_loop));
            stack = self.scatter(all, place.map(Some).collect(), &[], stack, false);
        }

        let loops = [&pieces[..], &piece.dims].concat();
        let place = |(axis, index): (usize, &Affine)| {
            let cut = outer.iter().position(|cut| index.as_loop() == Some(cut.index));
            let start =
                cut.map_or_else(Affine::default, |cut| Affine::of_loop(cut) * piece.dims[axis] as i64);
            start + Affine::of_loop(pieces.len() + axis)
        };
        let write = space.result.iter().enumerate().map(place).collect();
        let stack = self.reshape(stack, &loops);
        let fold = Contraction::new(loops.clone(), vec![Affine::identity(loops.len())], write);
        self.step(semiring, fold, &[stack], &space.dims)
    }

    /// For each loop that is cut, where it starts in the slice of this number.
    fn offsets(&mut self, number: Id, cuts: &[Cut], piece: &Space) -> Vec<Option<Id>> {
        let (mut offsets, mut stride) = (vec![None; piece.loops.len()], 1);
        for &Cut { index, pieces } in cuts.iter().rev() {
            let length = piece.loops[index];
            let dtype: DType = index_type(length * pieces);
            offsets[index] = Some(map(self, &[], [number], |[number]| {
                (number / stride % pieces as i64).cast(dtype) * length as i64
            }));
            stride *= pieces as i64;
        }
        offsets
    }
}

/// The fold whose neutral value is the semiring's.
fn fold_of(semiring: Semiring) -> Fold {
    match semiring {
        Semiring::SumProduct | Semiring::OuterSum => Fold::Sum,
        Semiring::Max(_) | Semiring::LogSumExp => Fold::Max,
        Semiring::Min(_) => Fold::Min,
    }
}
