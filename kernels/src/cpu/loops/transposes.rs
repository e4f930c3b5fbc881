//! The order of the loops of a nest that transposes cells in registers.

use super::schedule::Schedule;
use super::space::Stream;
use crate::Sorting;
use crate::cpu::memory::LINE;

/// The side of a block, in cells.
const BLOCK: usize = 64;

impl Schedule {
    /// The bytes from lane to lane of a stream whose cells are the fields of records.
    pub fn transposed_stride(&self, stream: &Stream) -> Option<i64> {
        let (size, stride) = (stream.dtype.size(), stream.stride(self.shape.vector_axis));
        if stride == 0 || stride == size as i64 || size < 4 || stream.lookup.is_some() {
            return None;
        }
        let is_neighbour = |other: &Stream| {
            (other.origin, other.address.terms()) == (stream.origin, stream.address.terms())
                && other.address.offset.abs_diff(stream.address.offset) == size as u64
        };
        let has_rows = self.shape.row_axis.is_some_and(|axis| stream.is_dense_along(axis));
        (has_rows || self.space.streams().any(is_neighbour)).then_some(stride)
    }

    /// Whether a loop goes on along the cache lines of a transposed stream.
    fn follows_lines(&self, axis: usize) -> bool {
        let follows = |stream: &Stream| {
            let step = stream.stride(axis).abs();
            (1..=LINE as i64).contains(&step)
                && self.transposed_stride(stream).is_some_and(|it| step < it.abs())
        };
        self.space.axes[axis].extent > 1 && self.space.streams().any(follows)
    }

    /// Walks a large transpose in blocks, so that neither side keeps too many pages and lines open.
    ///
    /// The vector loop is cut, and its blocks enclose the loops that follow the lines.
    pub fn block_transposes(&mut self) {
        let (vector_axis, kept, axes) = (self.shape.vector_axis, self.first_folded(), &self.space.axes);
        let limits_name_loops =
            axes.iter().flat_map(|axis| &axis.limits).any(|it| it.loops().next().is_some());
        if axes[vector_axis].folded || limits_name_loops {
            return;
        }
        let along =
            Vec::from_iter(self.order[..kept - 1].iter().copied().filter(|&axis| self.follows_lines(axis)));
        let Some(&outermost) = along.first() else { return };
        self.order[..kept - 1].order_by(|axis| along.contains(axis));
        let steps =
            self.space.streams().map(|it| it.stride(outermost).unsigned_abs() as usize / it.dtype.size());
        let cells = steps.filter(|&step| step > 0).min().unwrap_or(1);
        let mut first = kept - 1 - along.len();
        for (axis, block) in [(outermost, BLOCK / cells), (vector_axis, BLOCK)] {
            if block > 1 && self.space.axes[axis].extent >= 2 * block {
                let depth = self.order.iter().position(|&other| other == axis).expect("it is in the order");
                self.split(depth, block);
                self.order[first..=depth].rotate_right(1);
                first += 1;
            }
        }
    }
}
