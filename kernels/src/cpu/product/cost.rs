//! Rough counts of cycles, which choose between ways to run a product.
//!
//! The figures are those of a core with two vector multipliers. They only have to rank choices that differ a lot.

use super::layout::{A, B, C, DEEPEST_SLAB, Layout};
use super::machine::Machine;
use super::pack::Way;
use super::walk::{Axis, Walk};
use crate::cpu::memory::LINE;

/// How a matrix is copied to or from a dense block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packing {
    /// Whether the dense block runs along the matrix's first side, rather than its second.
    pub along_first: bool,
    pub way: Way,
    /// For each cell.
    cycles: f64,
}

impl Packing {
    /// The cheapest way to a block that runs along `inner`.
    pub fn new(outer: &Walk, inner: &Walk, cell: usize, lanes: usize) -> Packing {
        let filled = |run: usize| run as f64 / run.div_ceil(lanes) as f64;
        let square = |period: usize, run: usize, lines: usize| {
            4.0 * lanes as f64 / (filled(run.min(DEEPEST_SLAB.div_ceil(period))) * filled(lines))
        };
        let along = inner.neighbours(cell).map(|(period, run)| match period {
            1 => (Way::Straight, 2.0 / filled(run)),
            _ => (
                Way::Interleaved { period },
                1.2 * square(period, run, lanes.min(1 << period.trailing_zeros())),
            ),
        });
        let across = outer
            .neighbours(cell)
            .map(|(period, run)| (Way::Transposed { period }, square(period, run, inner.most())));
        // Without neighbours, each cell costs a cache line.
        let cells = (Way::Cells, if along.or(across).is_some() { 1.5 } else { 4.0 });
        let ways = [along, across].into_iter().flatten();
        let (way, cycles) = ways.fold(cells, |best, next| if next.1 < best.1 { next } else { best });
        Packing { along_first: false, way, cycles }
    }

    /// The cheapest way to a block that runs along either side.
    pub fn either(first: &Walk, second: &Walk, cell: usize, lanes: usize) -> Packing {
        let along_first = Packing { along_first: true, ..Packing::new(second, first, cell, lanes) };
        let along_second = Packing::new(first, second, cell, lanes);
        if along_first.cycles < along_second.cycles { along_first } else { along_second }
    }
}

/// The whole product on the microkernel, on one thread.
pub(super) fn of_patches(layout: &Layout, machine: &Machine) -> f64 {
    let [rows, depth, columns] = layout.sizes();
    let vectors = columns.div_ceil(machine.lanes);
    let panels = vectors.div_ceil(machine.patches.len()) as f64;
    // Narrow panels wait on loads, and low patches on the previous step.
    let step = (rows.next_multiple_of(2) as f64 * (vectors as f64 + 0.15) / 2.0).max(4.0 * panels);
    let tables = if rows > layout.height { 2.0 * rows as f64 } else { 0.0 };
    let calls = 60.0 + tables + 20.0 * rows.div_ceil(8) as f64 * panels;

    let uses_lines = |walk: &Walk, block: usize| {
        walk.neighbours(machine.cell).is_some_and(|(period, _)| period == 1 || 8 * period <= block)
    };
    let a = match layout.pack_a {
        Some(packing) => packing.cycles,
        None if !uses_lines(&layout.a_rows, layout.height) && !uses_lines(&layout.a_depth, layout.slab) => {
            1.0
        }
        None if is_scattered(&layout.a_depth, machine) => 0.3,
        // Nothing fetches ahead an A that is read across its lines.
        None => 0.5 * f64::from(layout.a_depth.step().unsigned_abs() > 4 * LINE && layout.is_large(A)),
    };
    let is_readable =
        machine.free_masks || columns.is_multiple_of(machine.lanes) || columns > 4 * layout.width;
    let b = if layout.b_in_place && is_readable { 0.0 } else { layout.pack_b.cycles + 3.0 / columns as f64 };
    let c = 1.5 * vectors as f64 / columns as f64 + layout.buffer_c.map_or(0.0, |packing| packing.cycles);
    let [m, k, n] = [rows, depth, columns].map(|size| size as f64);
    let (column_blocks, slabs) = (columns.div_ceil(layout.width) as f64, depth.div_ceil(layout.slab) as f64);
    let copies = a * m * k * column_blocks + b * k * n + c * m * n * slabs;
    layout.batch[C].most() as f64 * (k * step + calls + copies)
}

/// Whether each step is a new cache line, and those are too far apart to be prefetched or to stay in cache.
pub(super) fn is_scattered(walk: &Walk, machine: &Machine) -> bool {
    let step = walk.step().unsigned_abs();
    step >= 1024 && step.saturating_mul(walk.most()) > machine.cache
}

/// Whether fused loops would be faster. They pack nothing and can take vectors along any loop, which wins where
/// cells are hardly used twice. But they load more for each term, and do not block for the cache.
pub(super) fn loops_are_better(layout: &Layout, machine: &Machine) -> bool {
    let sizes @ [rows, depth, columns] = layout.sizes();
    let cells = (layout.batch[C].most() * rows * columns) as f64;
    let is_cached = (rows + columns) * depth <= machine.cache / machine.cell;
    let terms = (depth * machine.terms) as f64 * if is_cached { 1.0 } else { 2.0 };
    let is_dense_in =
        |axis: &Axis, array: usize| [0, layout.dtypes[array].size() as isize].contains(&axis.strides[array]);
    let is_dense = |axis: &&Axis| is_dense_in(axis, A) && is_dense_in(axis, B);
    let along = |axis: &Axis| {
        let vectors = cells * axis.extent.div_ceil(machine.lanes) as f64 / axis.extent as f64;
        let storing = match axis.strides[C] {
            0 => 14.0 * cells,
            _ if is_dense_in(axis, C) => 3.0 * vectors,
            _ => 4.0 * cells,
        };
        vectors * terms + storing
    };
    // Loops hold so few rows in registers at once. So they read each cell once, as packing it would.
    let larger = if rows < columns { B } else { A };
    let is_packed =
        if larger == B { !layout.b_in_place } else { layout.pack_a.is_some() || columns < machine.lanes };
    let streams = rows.min(columns) <= 4
        && is_packed
        && layout.dtypes[larger].is_float()
        && layout.roles.axes().filter(is_dense).any(|axis| axis.extent >= 4 * machine.lanes);
    sizes.contains(&1)
        || streams
        || layout.roles.axes().filter(is_dense).any(|axis| along(axis) < layout.cycles)
}
