//! The gradients of gather and scatter, which are each other's but for positions that repeat or are out of range.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Scalar};

use crate::graph::{Graph, Id};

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

    /// The positions that a gather really reads.
    fn clamped(&mut self, index: &[Option<Affine>], positions: &[Id], table: &[usize]) -> Vec<Id> {
        let sizes = index.iter().zip(table).filter(|(axis, _)| axis.is_none()).map(|(_, &size)| size);
        let clamp = |(&position, size): (&Id, usize)| {
            let (_, dims) = self.array_type(position);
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
            let rank = Affine::row_major(&Affine::identity(dims.len()), &dims);
            let ranks = self.map(&dims, &[], |term, _| term.index(rank, DType::I64));
            let nobody = self.fill(Scalar::from_i128(DType::I64, -1), &table);
            let writers = self.scatter(nobody, index.clone(), positions, ranks, false);
            must_agree.push((ranks, self.gather(writers, index, positions, &dims)));
        }
        for (a, b) in must_agree {
            let agree = self.map(&dims, &[a, b], |term, cells| term.compare(Compare::Eq, cells[0], cells[1]));
            gathered = self.select(agree, gathered, zeros);
        }
        gathered
    }
}
