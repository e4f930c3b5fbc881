//! The cells of one factor that a group holds in shared memory for one step of a product.

use super::access::pack;
use super::flat::{Flat, loops_from, mentions};
use super::point::{Patch, load_patch};
use super::product::{Side, Station};
use crate::DType;
use crate::ir::Affine;
use crate::vulkan::shader::{Shared, Value};

/// Turns a cell of some type into what a panel holds.
type Conversion<'s> = Box<dyn Fn(Value<'s>, DType) -> Value<'s> + 's>;

/// A panel has one line for each step of the depth, and each element of a line holds four rows (or columns).
pub struct Panel<'s> {
    pub shared: Shared<'s>,
    /// The elements from one line to the next. Lines are padded, so that they start in different banks.
    pub stride: usize,
    side: &'s Side,
    /// The bytes of a cell in the panel.
    size: usize,
    padding: Value<'s>,
    convert: Conversion<'s>,
    /// The points that one load takes: one or four lines, of one or four rows.
    patch: Patch,
    /// The lines of a share.
    lines: usize,
    shares: Vec<Share<'s>>,
}

/// Four rows in one or four lines, which one invocation copies. All that does not change with the step is here.
struct Share<'s> {
    /// Whether the invocation has this share at all.
    active: Value<'s>,
    line: Value<'s>,
    element: Value<'s>,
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
        let (side, Flat { extents, .. }) = (&matrices.sides[which], &matrices.flat);
        let [row_loop, depth_loop] =
            [&side.axis, &matrices.depth].map(|axis| axis.loops[axis.loops.len() - 1]);
        let in_fours = |index: usize| extents[index] % 4 == 0 && !mentions(&side.guards, index);
        let along_depth = side.cell.distance(depth_loop) < side.cell.distance(row_loop);
        let elements = block.sizes[which] / 4;
        let enough_to_share = elements * block.depth / 4 >= block.threads;
        let lines =
            if side.cell.step(depth_loop) == 1 && in_fours(depth_loop) && enough_to_share { 4 } else { 1 };
        let rows = if in_fours(row_loop) { 4 } else { 1 };
        let patch = Patch(vec![(row_loop, rows), (depth_loop, lines)]);

        let (bands, stride) = (block.depth / lines, elements + 16usize.div_ceil(4 * size));
        let share = |first: usize| {
            let number = shader.thread() + first;
            let (band, element) = if along_depth {
                (number % bands, number / bands)
            } else {
                (number / elements, number % elements)
            };
            let is_whole = first + block.threads <= bands * elements;
            let active = if is_whole { shader.boolean(true) } else { number.below(bands * elements) };
            let load = |offset: usize| {
                let row = station.corner[which] + (element * 4 + offset).resize(shader.form.index);
                let point = station.point.clone().with_patch(patch.clone());
                let point = point.moved(&side.axis.loops, extents, row / rows);
                let overhangs = side.axis.size % block.sizes[which] != 0;
                let exists = if overhangs { active & row.below(side.axis.size) } else { active };
                (exists, expressions(side).map(|affine| point.evaluate(affine)).collect())
            };
            Share { active, line: band * lines, element, loads: (0..4).step_by(rows).map(load).collect() }
        };
        let shares = (0..bands * elements).step_by(block.threads).map(share).collect();
        let shared = shader.shared(padding.ty, size.min(4), block.depth * stride);
        Panel { shared, stride, side, size, padding, convert, patch, lines, shares }
    }

    /// Loads this invocation's shares of the step that starts at a depth, each row by row.
    pub fn fetch(&self, station: &Station<'s>, start: Value<'s>) -> Vec<Value<'s>> {
        let (shader, matrices, side) = (station.point.shader, station.matrices, self.side);
        let (mut cells, padding) = (Vec::new(), vec![self.padding; self.patch.points()]);
        for share in &self.shares {
            let depth = start + share.line.resize(start.ty);
            let point = station.point.clone().with_patch(self.patch.clone());
            let point = point.moved(&matrices.depth.loops, &matrices.flat.extents, depth / self.lines);
            let moves: Vec<Value<'s>> = expressions(side)
                .map(|affine| point.evaluate(&loops_from(affine, matrices.flat.kept)))
                .collect();
            for (exists, fixed) in &share.loads {
                let guards =
                    side.guards.iter().zip(1..).map(|(guard, k)| (fixed[k] + moves[k]).below(guard.size));
                let wanted = guards.fold(*exists & depth.below(station.end), |all, one| all & one);
                cells.extend(shader.choose(wanted, &padding, || {
                    let loaded = load_patch(&side.cell, fixed[0] + moves[0], &self.patch);
                    loaded.into_iter().map(|cell| (self.convert)(cell, side.cell.dtype)).collect()
                }));
            }
        }
        cells
    }

    /// Puts what [`fetch`](Panel::fetch) gave into shared memory.
    pub fn fill(&self, cells: &[Value<'s>]) {
        for (share, cells) in self.shares.iter().zip(cells.chunks(4 * self.lines)) {
            let shader = share.active.shader;
            shader.when(share.active, || {
                for line in 0..self.lines {
                    let four = [0, 1, 2, 3].map(|row| cells[row * self.lines + line]);
                    let element = (share.line + line) * self.stride + share.element;
                    self.shared.store(element, shader.vector(&pack(&four, self.size)));
                }
            });
        }
    }
}

/// The address of a factor's cell, and then the index of each of its guards.
fn expressions(side: &Side) -> impl Iterator<Item = &Affine> {
    [&side.cell.address].into_iter().chain(side.guards.iter().map(|guard| &guard.index))
}
