//! The gradients of gather and scatter, which are each other's but for positions that repeat or are out of range.

use einfach_kernels::ir::{Affine, Binary, Compare, Fold, Scalar, Var};

use crate::graph::cell::map;
use crate::graph::{Contraction, Graph, Id, cells, index_type};

impl Graph {
    /// The cotangent of a gather's table, in its arithmetic type.
    pub(super) fn gather_vjp(&mut self, index: Vec<Option<Affine>>, inputs: &[Id], cotangent: Id) -> Id {
        let (dtype, dims) = self.array_type(inputs[0]);
        let positions = self.clamped(&index, &inputs[1..], &dims);
        let (zeros, cells) = (self.zeros(dtype.arithmetic(), &dims), self.widen(cotangent));
        self.scatter(zeros, index, &positions, cells, true)
    }

    /// The cotangents of a scatter's table and of its cells.
    pub(super) fn scatter_vjp(
        &mut self,
        index: Vec<Option<Affine>>,
        add: bool,
        inputs: &[Id],
        cotangent: Id,
        wants_cells: bool,
    ) -> Vec<Option<Id>> {
        let (zeros, positions) = (self.zeros_like(inputs[1]), &inputs[2..]);
        let of_cells =
            wants_cells.then(|| self.scattered_vjp(cotangent, index.clone(), positions, zeros, add));
        // This comes after the cells are read, so that it can clear their place without a copy of the table.
        let of_table = if add { cotangent } else { self.scatter(cotangent, index, positions, zeros, false) };
        vec![Some(of_table), of_cells]
    }

    /// For each point of a scatter, its rank among those that may share its target, and that of the last which does.
    /// A point whose position is out of range shares it with no point that is in range.
    pub(crate) fn last_writers(
        &mut self,
        index: &[Option<Affine>],
        positions: &[Id],
        table: &[usize],
    ) -> (Id, Id) {
        let dims = self.dims(positions[0]).to_vec();
        let is_free =
            |&axis: &usize| index.iter().flatten().all(|index| index.coefficient(Var::Loop(axis)) == 0);
        let free: Vec<usize> = (0..dims.len()).filter(is_free).collect();
        let extents: Vec<usize> = free.iter().map(|&axis| dims[axis]).collect();
        let (rivals, dtype) = (cells(&extents), index_type(cells(&extents)));
        let ranks = self.map(&dims, &[], |term, _| {
            term.index(Affine::row_major(&Affine::of_loops(&free), &extents), dtype)
        });
        if rivals == 1 {
            return (ranks, ranks);
        }
        let places = index.iter().zip(table).filter(|(axis, _)| axis.is_none()).map(|(_, &size)| size);
        if rivals.saturating_mul(rivals) / 4 > cells(&Vec::from_iter(places)) {
            let nobody = self.fill(Scalar::from_i128(dtype, -1), table);
            let writers = self.scatter(nobody, index.to_vec(), positions, ranks, false);
            let mut last = self.gather(writers, index.to_vec(), positions, &dims);
            for (&position, clamped) in positions.iter().zip(self.clamped(index, positions, table)) {
                let is_inside =
                    map(self, &dims, [position, clamped], |[position, clamped]| position.eq(clamped));
                last = self.select(is_inside, last, ranks);
            }
            return (ranks, last);
        }
        // A few points are compared in pairs, which takes no table.
        let (own, mut rival) = (Affine::identity(dims.len()), Affine::identity(dims.len()));
        free.iter()
            .enumerate()
            .for_each(|(number, &axis)| rival[axis] = Affine::of_loop(dims.len() + number));
        let reads =
            positions.iter().flat_map(|_| [own.clone(), rival.clone()]).chain([rival.clone()]).collect();
        let inputs: Vec<Id> = positions.iter().flat_map(|&position| [position; 2]).chain([ranks]).collect();
        let pairs =
            Contraction { fold: Fold::Max, ..Contraction::new([&dims[..], &extents].concat(), reads, own) };
        let last = self.contract_with(pairs, &inputs, &dims, |term, cells| {
            let nobody = term.constant(Scalar::from_i128(dtype, -1));
            cells.chunks_exact(2).fold(cells[cells.len() - 1], |rank, pair| {
                let is_same = term.compare(Compare::Eq, pair[0], pair[1]);
                term.select(is_same, rank, nobody)
            })
        });
        (ranks, last)
    }

    /// The positions that a gather really reads.
    fn clamped(&mut self, index: &[Option<Affine>], positions: &[Id], table: &[usize]) -> Vec<Id> {
        let sizes = index.iter().zip(table).filter(|(axis, _)| axis.is_none()).map(|(_, &size)| size);
        let clamp = |(&position, size): (&Id, usize)| {
            let dims = self.dims(position).to_vec();
            self.map(&dims, &[position], |term, cells| {
                let (first, last) =
                    (term.number(cells[0], 0.0), term.number(cells[0], size.saturating_sub(1) as f64));
                let at_least = term.binary(Binary::Max, cells[0], first);
                term.binary(Binary::Min, at_least, last)
            })
        };
        positions.iter().zip(sizes).map(clamp).collect()
    }

    /// The cotangent of a scatter's cells. One that was dropped or overwritten gets 0.
    fn scattered_vjp(
        &mut self,
        cotangent: Id,
        index: Vec<Option<Affine>>,
        positions: &[Id],
        zeros: Id,
        add: bool,
    ) -> Id {
        let (table, dims) = (self.dims(cotangent).to_vec(), self.dims(zeros).to_vec());
        let mut gathered = self.gather(cotangent, index.clone(), positions, &dims);
        let mut must_agree: Vec<(Id, Id)> =
            positions.iter().copied().zip(self.clamped(&index, positions, &table)).collect();
        if !add && !positions.is_empty() {
            must_agree.push(self.last_writers(&index, positions, &table));
        }
        for (a, b) in must_agree {
            let agree = self.map(&dims, &[a, b], |term, cells| term.compare(Compare::Eq, cells[0], cells[1]));
            gathered = self.select(agree, gathered, zeros);
        }
        gathered
    }
}
