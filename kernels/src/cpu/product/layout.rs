//! A product as a batch of matrix products `C[row, column] = A[row, depth] · B[depth, column]`.
//!
//! The microkernel broadcasts cells of A, and takes vectors along the columns of B and C. Either operand can be B.
//! Both ways are laid out, each with its own order of loops and its own copies, and the cheaper by a rough count
//! of cycles is kept.

use super::machine::{Machine, STRIP};
use super::pack::Way;
use super::walk::{Axis, Walk};
use crate::DType;

pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

/// The most terms that are summed in registers. Longer sums are made of such slabs, which keeps them accurate.
const DEEPEST_SLAB: usize = 1024;
/// The most columns of a block.
const WIDEST: usize = 1024;
/// With fewer rows, packing B is a large part of the work.
const FEW_ROWS: usize = 512;
const FIRST_LEVEL_CACHE: usize = 32 << 10;
const SECOND_LEVEL_CACHE: usize = 1 << 20;

/// How a matrix is copied to or from a dense block.
#[derive(Clone, Copy, Debug)]
pub(super) struct Packing {
    /// Whether the dense block runs along the matrix's first side, rather than its second.
    pub along_first: bool,
    pub way: Way,
    /// Cycles for each cell.
    cost: f64,
}

impl Packing {
    /// For a block that runs along `inner`.
    fn new(outer: &Walk, inner: &Walk, cell: usize, lanes: usize) -> Packing {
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
        let ways = [along, across].into_iter().flatten();
        // Without neighbours, each cell costs a cache line.
        let cells = (Way::Cells, if along.or(across).is_some() { 1.5 } else { 4.0 });
        let (way, cost) = ways.fold(cells, |best, next| if next.1 < best.1 { next } else { best });
        Packing { along_first: false, way, cost }
    }

    /// For a block that may run along either side.
    fn either(first: &Walk, second: &Walk, cell: usize, lanes: usize) -> Packing {
        let along_first = Packing { along_first: true, ..Packing::new(second, first, cell, lanes) };
        let along_second = Packing::new(first, second, cell, lanes);
        if along_first.cost < along_second.cost { along_first } else { along_second }
    }
}

/// The loops of each role, from the inside out.
#[derive(Clone, Debug, Default)]
pub(super) struct Roles {
    pub batch: Vec<Axis>,
    pub rows: Vec<Axis>,
    pub columns: Vec<Axis>,
    pub depth: Vec<Axis>,
    /// Whether a kept loop has become two axes.
    pub divided: bool,
    /// The bytes that turning loops around has moved the first point by, in A, B and C.
    pub offsets: [isize; 3],
}

#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// Whether A is the product's second operand.
    pub swapped: bool,
    /// Of A, B and C.
    pub dtypes: [DType; 3],
    pub roles: Roles,
    pub batch: [Walk; 3],
    pub a_rows: Walk,
    pub a_depth: Walk,
    pub b_depth: Walk,
    pub b_columns: Walk,
    pub c_rows: Walk,
    pub c_columns: Walk,
    /// How A, as rows by depth, is packed, unless it is read in place.
    pub pack_a: Option<Packing>,
    /// How B, as depth by columns, is packed when it is.
    pub pack_b: Packing,
    /// Whether B is better read in place.
    pub b_in_place: bool,
    /// How C, as rows by columns, is read into a block, unless tiles are stored in place.
    pub buffer_c: Option<Packing>,
    /// The greatest depth, rows and columns of a block.
    pub slab: usize,
    pub height: usize,
    pub width: usize,
    /// The estimate for one thread.
    pub cycles: f64,
}

impl Layout {
    /// `kept` and `folded` have strides for the first operand, the second and the result, as `dtypes` has types.
    pub fn choose(kept: &[Axis], folded: &[Axis], dtypes: [DType; 3], machine: &Machine) -> Layout {
        let [straight, swapped] = [false, true].map(|swapped| {
            let orient = |axis: &Axis| Axis { strides: in_order(axis.strides, swapped), ..*axis };
            let mut roles = Roles { depth: folded.iter().map(orient).collect(), ..Roles::default() };
            for axis in kept.iter().map(orient) {
                match axis.strides {
                    [_, 0, _] => roles.rows.push(axis),
                    [0, _, _] => roles.columns.push(axis),
                    _ => roles.batch.push(axis),
                }
            }
            let dtypes = in_order(dtypes, swapped);
            roles.order(dtypes, machine);
            Layout::new(roles, swapped, dtypes, machine)
        });
        if swapped.cycles < straight.cycles { swapped } else { straight }
    }

    /// Whether fused loops would be faster. They pack nothing and can take vectors along any loop, which wins where
    /// cells are hardly used twice. But they load more for each term, and do not block for the cache.
    pub fn loops_are_better(&self, machine: &Machine) -> bool {
        let [rows, columns, depth] = [&self.c_rows, &self.c_columns, &self.a_depth].map(Walk::most);
        let (matrices, Machine { cell, lanes, .. }) = (self.batch[C].most(), *machine);
        let cells = (matrices * rows * columns) as f64;
        let is_cached = (rows + columns) * depth <= machine.cache / cell;
        let per_cell = depth as f64 * if is_cached { 1.0 } else { 2.0 };
        let along = |axis: &Axis| {
            let is_dense =
                |array: usize| [0, self.dtypes[array].size() as isize].contains(&axis.strides[array]);
            let vectors = cells * axis.extent.div_ceil(lanes) as f64 / axis.extent as f64;
            let is_folded = axis.strides[C] == 0;
            let cycles =
                if is_folded { vectors * per_cell + 14.0 * cells } else { vectors * (per_cell + 3.0) };
            (0..3).all(is_dense).then_some(cycles)
        };
        let Roles { batch, rows: row_axes, columns: column_axes, depth: folded, .. } = &self.roles;
        let mut estimates = [batch, row_axes, column_axes, folded].into_iter().flatten().filter_map(along);
        [rows, columns, depth].contains(&1) || estimates.any(|cycles| cycles < self.cycles)
    }

    /// The same loops, with C dense in their order.
    pub fn with_dense_result(&self, machine: &Machine) -> Layout {
        let mut roles = self.roles.clone();
        let mut stride = machine.cell as isize;
        for axis in roles.columns.iter_mut().chain(&mut roles.rows).chain(&mut roles.batch) {
            axis.strides[C] = stride;
            stride *= axis.extent as isize;
        }
        Layout::new(roles, self.swapped, self.dtypes, machine)
    }

    fn new(roles: Roles, swapped: bool, dtypes: [DType; 3], machine: &Machine) -> Layout {
        let Machine { cell, lanes, .. } = *machine;
        let [a_rows, c_rows] = [A, C].map(|array| Walk::new(&roles.rows, array));
        let [a_depth, b_depth] = [A, B].map(|array| Walk::new(&roles.depth, array));
        let [b_columns, c_columns] = [B, C].map(|array| Walk::new(&roles.columns, array));
        let (rows, depth, columns) = (a_rows.most(), a_depth.most(), b_columns.most());

        // Each step of such an A is a new cache line, and they are too far apart to be prefetched or to stay.
        let a_step = a_depth.step().unsigned_abs();
        let a_scattered = a_step >= 1024 && a_step.saturating_mul(depth) > machine.cache;
        let repays = a_step >= 8 << 10 && columns >= 256 && a_rows.neighbours(cell).is_some();
        let pack_a = (dtypes[A].size() != cell || (a_scattered && repays))
            .then(|| Packing::either(&a_rows, &a_depth, dtypes[A].size(), lanes));
        let deepest = if a_step > cell { DEEPEST_SLAB / 2 } else { DEEPEST_SLAB };
        let slab = depth.div_ceil(depth.div_ceil(deepest)).next_multiple_of(16).min(depth);

        let pack_b = Packing::new(&b_depth, &b_columns, dtypes[B].size(), lanes);
        let b_step = b_depth.step().unsigned_abs();
        let b_is_panel = b_step <= machine.panel() * cell && b_step.is_multiple_of(lanes * cell);
        // Packing pays once enough rows use the panels: sooner if B is far away, or its vectors straddle lines.
        let most_rows_in_place = match b_step.saturating_mul(slab) {
            ..=FIRST_LEVEL_CACHE => usize::MAX,
            ..=SECOND_LEVEL_CACHE if b_step.is_multiple_of(lanes * cell) => 128,
            _ => 32,
        };
        let b_in_place = dtypes[B].size() == cell
            && (b_depth.is_one_stride() && b_columns.is_one_stride() && b_columns.step() == cell as isize)
            && (b_is_panel || rows <= most_rows_in_place);

        let buffer_c =
            (!c_columns.is_vectors(cell, lanes)).then(|| Packing::new(&c_rows, &c_columns, cell, lanes));

        // A is packed anew for each block of columns, so those had better be wide.
        let cache = if pack_a.is_some() { 2 * machine.cache } else { machine.cache };
        let panels = (cache / (slab * cell)).min(WIDEST) / machine.panel();
        let width = (panels.max(1) * machine.panel()).min(columns.next_multiple_of(lanes));
        let strips = if pack_a.is_some() { 1 } else { ((16 << 10) / (2 * STRIP * width)).clamp(1, 8) };
        let height = (2 * STRIP * strips).min(rows);

        let vectors = columns.div_ceil(lanes);
        let (m, k, n) = (rows as f64, depth as f64, columns as f64);
        // Two multiplications a cycle. Narrow panels wait on loads, and low tiles on the previous step.
        let step = (rows.next_multiple_of(2) as f64 * (vectors as f64 + 0.15) / 2.0)
            .max(4.0 * vectors.div_ceil(4) as f64);
        let uses_lines = |walk: &Walk, within: usize| {
            walk.neighbours(cell).is_some_and(|(period, _)| 8 * period <= within)
        };
        let a_in_lines = uses_lines(&a_rows, height.max(8)) || uses_lines(&a_depth, slab.max(8));
        let a_in_place = if a_in_lines { 0.3 * f64::from(a_scattered) } else { 1.0 };
        let a_cost = pack_a.map_or(a_in_place, |packing| packing.cost);
        let b_cost = if b_in_place { 0.0 } else { pack_b.cost };
        let c_cost = 1.5 / lanes as f64 + buffer_c.map_or(0.0, |packing| packing.cost);
        let copies = a_cost * m * k * columns.div_ceil(width) as f64
            + b_cost * k * n
            + c_cost * m * n * depth.div_ceil(slab) as f64;
        let calls = 60.0 + 20.0 * rows.div_ceil(8) as f64 * vectors.div_ceil(machine.tiles.len()) as f64;
        let batch = [A, B, C].map(|array| Walk::new(&roles.batch, array));
        let cycles = batch[C].most() as f64 * (k * step + copies + calls);
        Layout {
            swapped,
            dtypes,
            roles,
            batch,
            a_rows,
            a_depth,
            b_depth,
            b_columns,
            c_rows,
            c_columns,
            pack_a,
            pack_b,
            b_in_place,
            buffer_c,
            slab,
            height,
            width,
            cycles,
        }
    }
}

/// Puts what belongs to the first operand, the second and the result in the order A, B, C.
pub(super) fn in_order<T>([first, second, result]: [T; 3], swapped: bool) -> [T; 3] {
    if swapped { [second, first, result] } else { [first, second, result] }
}

impl Roles {
    /// Orders the loops of each role so that a block uses whole cache lines of both arrays that it runs through.
    fn order(&mut self, dtypes: [DType; 3], machine: &Machine) {
        let size = |axes: &[Axis]| axes.iter().map(|axis| axis.extent).product::<usize>();
        let (rows, depth, columns) = (size(&self.rows), size(&self.depth), size(&self.columns));
        let is_unit = |axis: &Axis, array: usize| axis.strides[array] == dtypes[array].size() as isize;
        let arrange = |axes: &mut [Axis], larger: usize, units: [usize; 2]| {
            axes.sort_by_key(|axis| {
                let stride = axis.strides[larger].unsigned_abs().wrapping_sub(1);
                (!is_unit(axis, units[0]), !is_unit(axis, units[1]), stride)
            });
        };
        // The gradient of a convolution walks its taps backwards, where they would neither join nor be prefetched.
        for axis in self.depth.iter_mut().filter(|axis| axis.strides[A] < 0 && axis.clip.is_none()) {
            for (offset, stride) in self.offsets.iter_mut().zip(&mut axis.strides) {
                (*offset, *stride) = (*offset + (axis.extent as isize - 1) * *stride, -*stride);
            }
        }
        self.batch.sort_by_key(|axis| axis.strides[C].unsigned_abs());
        let by_rows = if depth >= columns { [A, C] } else { [C, A] };
        arrange(
            &mut self.rows,
            by_rows[0],
            if self.columns.iter().any(|axis| is_unit(axis, C)) { [by_rows[0]; 2] } else { [C, A] },
        );
        arrange(&mut self.columns, if depth > rows { B } else { C }, [C, B]);
        arrange(&mut self.depth, if rows >= columns { A } else { B }, [A, B]);

        divide(&mut self.depth, |axis| is_unit(axis, B), machine.lanes);
        if rows < FEW_ROWS {
            self.divided = divide(&mut self.columns, |axis| is_unit(axis, B), machine.lanes);
        }
    }
}

/// If B is transposed from the second loop, and a block would not reach far along that, divides the first loop
/// into an inner part that stays and an outer part that follows the second.
fn divide(axes: &mut Vec<Axis>, is_unit_in_b: impl Fn(&Axis) -> bool, lanes: usize) -> bool {
    let [first, second, ..] = axes[..] else { return false };
    let longest = DEEPEST_SLAB / lanes.max(16);
    let divisors = (8..=longest).filter(|&part| first.extent.is_multiple_of(part));
    let part = divisors.max_by_key(|&part| lanes.min(1 << part.trailing_zeros()));
    let Some(part) = part.filter(|_| first.extent > longest && first.clip.is_none() && is_unit_in_b(&second))
    else {
        return false;
    };
    axes[0].extent = part;
    let strides = first.strides.map(|stride| stride * part as isize);
    axes.insert(2, Axis { extent: first.extent / part, strides, ..first });
    true
}
