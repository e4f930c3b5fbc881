//! Gathers, scatters and reshapes of arrays that are laid out for a capacity.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Scalar};

use super::{Array, Builder, Size, Target, capacities, multiply_add};
use crate::graph::length::lengths_in;
use crate::graph::{Id, cells};

/// One axis of a table, as the new node indexes it.
enum Axis {
    Index(Affine),
    Positions(Id),
}

impl Builder<'_> {
    /// An index stays one only where it is sure to lie inside the table, for cells past a length too.
    fn axes(
        &mut self,
        target: &mut Target,
        index: &[Option<Affine>],
        (table, own): (&[Size], &[Size]),
        positions: &[Array],
    ) -> Option<Vec<Axis>> {
        let (dims, mut positions) = (capacities(own), positions.iter());
        let axis = |(index, size): (&Option<Affine>, &Size)| {
            let Some(index) = index else {
                return positions.next().filter(|it| it.sizes == own).map(|it| Axis::Positions(it.id));
            };
            let index = self.index(index);
            let is_fixed =
                lengths_in(&index).next().is_none() && index.loops().all(|(axis, _)| !own[axis].varies());
            Some(match is_fixed || index.as_loop().is_some_and(|axis| own[axis] == *size) {
                true => Axis::Index(index),
                false => {
                    Axis::Positions(target.graph.map(&dims, &[], |term, _| term.index(index, DType::I32)))
                }
            })
        };
        index.iter().zip(table).map(axis).collect()
    }

    pub(super) fn gather(
        &mut self,
        target: &mut Target,
        index: &[Option<Affine>],
        inputs: &[Array],
    ) -> Option<Array> {
        let (table, sizes) = (&inputs[0], inputs[1].sizes.clone());
        let (dims, mut axes) =
            (capacities(&sizes), self.axes(target, index, (&table.sizes, &sizes), &inputs[1..])?);
        for (axis, size) in axes.iter_mut().zip(&table.sizes).filter(|(_, size)| size.varies()) {
            if let Axis::Positions(positions) = axis {
                *positions = target.graph.map(&dims, &[*positions], |term, cells| {
                    let last = term.index(size.end() + -1, term.dtype(cells[0]));
                    term.binary(Binary::Min, cells[0], last)
                });
            }
        }
        let (index, positions) = taken_apart(axes);
        Some(Array { id: target.graph.gather(table.id, index, &positions, &dims), sizes })
    }

    pub(super) fn scatter(
        &mut self,
        target: &mut Target,
        index: &[Option<Affine>],
        add: bool,
        inputs: &[Array],
    ) -> Option<Array> {
        let (table, cells) = (&inputs[0], &inputs[1]);
        let (index, mut positions) =
            taken_apart(self.axes(target, index, (&table.sizes, &cells.sizes), &inputs[2..])?);
        // The cells past a length land past the table's, or else get a position that is dropped.
        let is_kept = |axis: usize| index.iter().flatten().any(|index| index.as_loop() == Some(axis));
        let strays: Vec<usize> =
            (0..cells.sizes.len()).filter(|&axis| cells.sizes[axis].varies() && !is_kept(axis)).collect();
        if !strays.is_empty() {
            let first = positions.first_mut()?;
            let dropped = Scalar::from_i128(target.graph.dtype(*first), -1);
            *first =
                target.masked(&Array { id: *first, sizes: cells.sizes.clone() }, strays.into_iter(), dropped);
        }
        Some(Array {
            id: target.graph.scatter(table.id, index, &positions, cells.id, add),
            sizes: table.sizes.clone(),
        })
    }
}

fn taken_apart(axes: Vec<Axis>) -> (Vec<Option<Affine>>, Vec<Id>) {
    let mut positions = Vec::new();
    let index = |axis| match axis {
        Axis::Index(index) => Some(index),
        Axis::Positions(id) => {
            positions.push(id);
            None
        }
    };
    (axes.into_iter().map(index).collect(), positions)
}

/// For each axis that varies, from the last, the cells along it and the fixed axes after it: now, and at the capacity.
fn runs(sizes: &[Size]) -> Vec<[usize; 2]> {
    let run = |axes: &[Size]| {
        [cells(&Vec::from_iter(axes.iter().map(|size| size.exact))), cells(&capacities(axes))]
    };
    let runs = sizes.chunk_by(|_, next| !next.varies()).filter(|axes| axes[0].varies());
    runs.map(run).collect()
}

/// A reshape leaves the cells where they are, unless it moves the gaps between them.
pub(super) fn reshape(target: &mut Target, x: &Array, sizes: Vec<Size>) -> Array {
    let dims = capacities(&sizes);
    if runs(&x.sizes) == runs(&sizes) && cells(&dims) == target.graph.cells(x.id) {
        return Array { id: target.graph.reshape(x.id, &dims), sizes };
    }
    let shared = x.sizes.iter().rev().zip(sizes.iter().rev()).take_while(|(a, b)| a == b).count();
    let (from, to) = (&x.sizes[..x.sizes.len() - shared], &sizes[..sizes.len() - shared]);
    let position = |axis: usize| {
        target.graph.map(&dims, &[], |term, _| {
            let zero = term.constant(Scalar::from_i128(DType::I32, 0));
            let address = to.iter().enumerate().fold(zero, |outer, (own, size)| {
                let position = term.index(Affine::of_loop(own), DType::I32);
                multiply_add(term, outer, size.end(), position)
            });
            let divisors = from[axis + 1..].iter().map(|size| (Binary::Div, size));
            divisors.chain([(Binary::Rem, &from[axis])]).fold(address, |address, (op, size)| {
                let size = term.index(size.end(), DType::I32);
                term.binary(op, address, size)
            })
        })
    };
    let positions: Vec<Id> = (0..from.len()).map(position).collect();
    let index =
        from.iter().map(|_| None).chain((to.len()..sizes.len()).map(|axis| Some(Affine::of_loop(axis))));
    Array { id: target.graph.gather(x.id, index.collect(), &positions, &dims), sizes }
}
