//! The cells of one factor that a group holds in shared memory for one step of a product.
//!
//! No load waits for a branch: a cell that does not count is loaded from a safe address, and replaced afterwards.

use super::access::pack;
use super::flat::{Flat, loops_from, mentions};
use super::point::{Patch, load_patch};
use super::product::{Side, Station};
use crate::DType;
use crate::ir::Affine;
use crate::vulkan::shader::{Shared, Value};

/// Turns a cell of some type into what a panel holds.
type Conversion<'s> = Box<dyn Fn(Value<'s>, DType) -> Value<'s> + 's>;

/// Cells as they were loaded, and whether each counts.
pub type Fetched<'s> = Vec<(Value<'s>, Value<'s>)>;

/// For cells of a word or more, a panel has a run of rows (or columns) for each step of the depth. Smaller cells keep
/// the direction that they have in memory, four to an element.
pub struct Panel<'s> {
    pub shared: Shared<'s>,
    /// The fours of cells from one run to the next. Runs are padded, so that they start in different banks.
    pub stride: usize,
    /// Whether neighbours in memory are neighbours along the depth.
    pub along_depth: bool,
    side: &'s Side,
    /// The bytes of a cell in the panel.
    size: usize,
    padding: Value<'s>,
    convert: Conversion<'s>,
    /// The one or four cells of a load.
    patch: Patch,
    shares: Vec<Share<'s>>,
}

/// Four neighbouring cells, which one invocation copies. All that does not change with the step is here.
struct Share<'s> {
    /// The place of the first in the block.
    row: Value<'s>,
    line: Value<'s>,
    /// For each load, whether its rows exist, and its address and guarded indices at depth 0.
    loads: Vec<(Value<'s>, Vec<Value<'s>>)>,
}

impl<'s> Panel<'s> {
    /// The panel of the left (0) or the right (1) factor, with `padding` where there is no cell.
    pub fn new(
        station: &Station<'s>,
        which: usize,
        padding: Value<'s>,
        size: usize,
        convert: Conversion<'s>,
    ) -> Self {
        let (shader, block, matrices) = (station.point.shader, station.block, station.matrices);
        let (side, Flat { extents, .. }, rows) = (&matrices.sides[which], &matrices.flat, block.sizes[which]);
        let [row_loop, depth_loop] =
            [&side.axis, &matrices.depth].map(|axis| axis.loops[axis.loops.len() - 1]);
        let along_depth = side.cell.distance(depth_loop) < side.cell.distance(row_loop);
        let (index, run, runs) =
            if along_depth { (depth_loop, block.depth, rows) } else { (row_loop, rows, block.depth) };
        let width = if extents[index] % 4 == 0 && !mentions(&side.guards, index) { 4 } else { 1 };
        let (patch, count) = (Patch(vec![(index, width)]), runs * run / 4);

        let share = |first: usize| {
            // Invocations that are left over copy a share again.
            let number = shader.thread() + first;
            let number = if first + block.threads <= count { number } else { number.min(count - 1) };
            let (along, across) = (number % (run / 4) * 4, number / (run / 4));
            let (row, line) = if along_depth { (across, along) } else { (along, across) };
            let load = |offset: usize| {
                let row = station.corner[which]
                    + (row + if along_depth { 0 } else { offset }).resize(shader.form.index);
                let point = station.point.clone().with_patch(patch.clone());
                let point = point.moved(&side.axis.loops, extents, row / patch.width(row_loop));
                let exists =
                    if side.axis.size % rows != 0 { row.below(side.axis.size) } else { shader.boolean(true) };
                (exists, expressions(side).map(|affine| point.evaluate(affine)).collect())
            };
            Share { row, line, loads: (0..4).step_by(width).map(load).collect() }
        };
        let shares = (0..count).step_by(block.threads).map(share).collect();
        let (shared, stride) = match size {
            ..=2 => (shader.shared(padding.ty, size, runs * (run / 4 + 4 / size)), run / 4 + 4 / size),
            _ => (shader.shared(padding.ty, 1, block.depth * (rows + 4)), rows / 4 + 1),
        };
        Panel { shared, stride, along_depth, side, size, padding, convert, patch, shares }
    }

    /// Loads this invocation's shares of the step that starts at a depth.
    pub fn fetch(&self, station: &Station<'s>, start: Value<'s>) -> Fetched<'s> {
        let (matrices, side, mut cells) = (station.matrices, self.side, Vec::new());
        let (loops, width) = (&matrices.depth.loops, self.patch.points());
        for share in &self.shares {
            for (number, (exists, fixed)) in share.loads.iter().enumerate() {
                let depth = start + share.line.resize(start.ty) + if self.along_depth { number } else { 0 };
                let point = station.point.clone().with_patch(self.patch.clone());
                let point = point.moved(
                    loops,
                    &matrices.flat.extents,
                    depth / if self.along_depth { width } else { 1 },
                );
                let moves =
                    expressions(side).map(|affine| point.evaluate(&loops_from(affine, matrices.flat.kept)));
                let at = Vec::from_iter(fixed.iter().zip(moves).map(|(&fixed, moved)| fixed + moved));
                let guards = side.guards.iter().zip(&at[1..]).map(|(guard, index)| index.below(guard.size));
                let counts =
                    guards.chain(station.end.map(|end| depth.below(end))).fold(*exists, |all, one| all & one);
                // A load that is not of neighbours would go past a safe address.
                let loaded = match side.cell.step(self.patch.0[0].0) {
                    _ if counts.known.is_some() => load_patch(&side.cell, at[0], &self.patch),
                    1 => load_patch(&side.cell, counts.select(at[0], 0), &self.patch),
                    step => {
                        let address = |k: i64| counts.select(at[0] + at[0].with_bits((k * step) as u64), 0);
                        (0..width as i64)
                            .flat_map(|k| load_patch(&side.cell, address(k), &Patch::default()))
                            .collect()
                    }
                };
                cells.extend(loaded.into_iter().map(|cell| (cell, counts)));
            }
        }
        cells
    }

    /// Puts what [`fetch`](Panel::fetch) gave into shared memory.
    pub fn fill(&self, cells: &Fetched<'s>) {
        for (&Share { row, line, .. }, cells) in self.shares.iter().zip(cells.chunks(4)) {
            let cell = |&(cell, counts): &(_, Value<'s>)| {
                counts.select((self.convert)(cell, self.side.cell.dtype), self.padding)
            };
            let cells = Vec::from_iter(cells.iter().map(cell));
            if self.size <= 2 {
                let (run, at) = if self.along_depth { (row, line) } else { (line, row) };
                self.shared.store(run * self.stride + at / 4, row.shader.vector(&pack(&cells, self.size)));
                continue;
            }
            // These are scalars, since on Metal a store to part of a vector rewrites all of it.
            let (first, step) =
                (line * (4 * self.stride) + row, if self.along_depth { 4 * self.stride } else { 1 });
            (0..4).for_each(|k| self.shared.store(first + k * step, cells[k]));
        }
    }
}

/// The address of a factor's cell, and then the index of each of its guards.
fn expressions(side: &Side) -> impl Iterator<Item = &Affine> {
    [&side.cell.address].into_iter().chain(side.guards.iter().map(|guard| &guard.index))
}
