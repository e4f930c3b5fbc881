//! A product as a batch of matrix products `C[row, column] = A[row, depth] · B[depth, column]`.
//!
//! The microkernel broadcasts cells of A, and takes vectors along the columns of B and C. Either operand can be B.
//! Both ways are laid out, each with its own order of loops and its own copies, and the cheaper is kept.

use super::cost::{self, Packing};
use super::machine::{Machine, ROW_GROUP};
use super::pack::Way;
use super::roles::Roles;
use super::walk::{Axis, Walk};
use crate::DType;

pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

/// The most terms that are summed in registers. Longer sums are made of such slabs, which keeps them accurate.
pub(super) const DEEPEST_SLAB: usize = 1024;
/// The most rows for which B is streamed, and the depth of a slab then: usually, and if its lines collide.
const FEW_ROWS: usize = 16;
const STREAMED_SLABS: [usize; 2] = [32, 8];
/// The most columns of a block, and about how many cells of C it should have.
const WIDEST: usize = 1024;
const BLOCK_CELLS: usize = 16 << 10;
/// The bytes from one line of B to the next up to which it is read as well in place as from panels.
pub(super) const NEAR_STEP: usize = 192;
/// The most bytes of a dense copy of A.
const LARGEST_COPY: usize = 64 << 20;
/// The bytes of a matrix of C whose batch is written nearly in order.
const SMALL_MATRIX: usize = 4 << 10;
const FIRST_LEVEL_CACHE: usize = 32 << 10;
const SECOND_LEVEL_CACHE: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    /// Whether A is the product's second operand.
    pub swapped: bool,
    /// Of A, B and C.
    pub dtypes: [DType; 3],
    /// In A and B, the bytes from the first term of a lane to the second, where it holds two.
    pub partners: [isize; 3],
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
    /// Whether it is then prefetched along its rows, and not down them.
    pub streams_b: bool,
    /// How C, as rows by columns, is read into a block, unless patches are stored in place.
    pub buffer_c: Option<Packing>,
    /// Whether C is prefetched. Nothing else would fetch it ahead, since patches do not write it in order.
    pub fetches_c: bool,
    /// The greatest depth, rows and columns of a block.
    pub slab: usize,
    pub height: usize,
    pub width: usize,
    /// The estimate for one thread.
    pub cycles: f64,
}

/// Puts what belongs to the first operand, the second and the result in the order A, B, C, or back.
pub(super) fn in_order<T>([first, second, result]: [T; 3], swapped: bool) -> [T; 3] {
    if swapped { [second, first, result] } else { [first, second, result] }
}

impl Layout {
    /// `kept` and `folded` have strides for the first operand, the second and the result, as `dtypes` has types.
    pub fn choose(kept: &[Axis], folded: &[Axis], dtypes: [DType; 3], machine: &Machine) -> Layout {
        let [straight, swapped] = [false, true].map(|swapped| {
            let orient = |axis: &Axis| Axis { strides: in_order(axis.strides, swapped), ..*axis };
            let dtypes = in_order(dtypes, swapped);
            let roles = Roles::new(
                kept.iter().map(orient),
                folded.iter().map(orient).collect(),
                dtypes,
                machine.lanes,
            );
            Layout::new(roles, swapped, dtypes, machine)
        });
        if swapped.cycles < straight.cycles { swapped } else { straight }
    }

    /// The same loops, with C dense in their order.
    pub fn with_dense_result(&self, machine: &Machine) -> Layout {
        let mut roles = self.roles.clone();
        let mut stride = machine.cell as isize;
        for axis in roles.columns.iter_mut().chain(&mut roles.rows).chain(&mut roles.batch) {
            axis.strides[C] = stride;
            stride *= axis.extent as isize;
        }
        Layout { partners: self.partners, ..Layout::new(roles, self.swapped, self.dtypes, machine) }
    }

    /// The most rows, depth and columns.
    pub fn sizes(&self) -> [usize; 3] {
        [&self.a_rows, &self.a_depth, &self.b_columns].map(Walk::most)
    }

    /// Whether one dense copy of all of A is cheaper than packing it often, or than packing both from short runs.
    pub fn repacks_a(&self, machine: &Machine) -> bool {
        let walks = [&self.batch[A], &self.a_rows, &self.a_depth];
        let bytes = walks.iter().fold(machine.cell, |bytes, walk| bytes.saturating_mul(walk.most()));
        let is_no_window = bytes <= walks.map(Walk::span).iter().sum::<usize>() + machine.cell;
        let is_crossed = matches!(self.pack_b.way, Way::Transposed { period: 2.. });
        self.pack_a.is_some()
            && (self.sizes()[2] > 3 * self.width || is_crossed)
            && machine.terms == 1
            && self.dtypes[A] == self.dtypes[C]
            && is_no_window
            && bytes <= LARGEST_COPY
    }

    /// Whether an array is too large to be found in a core's own caches.
    pub fn is_large(&self, array: usize) -> bool {
        let walks = [
            [&self.a_rows, &self.a_depth],
            [&self.b_depth, &self.b_columns],
            [&self.c_rows, &self.c_columns],
        ];
        self.batch[array].span() + walks[array][0].span() + walks[array][1].span() > SECOND_LEVEL_CACHE
    }

    fn new(roles: Roles, swapped: bool, dtypes: [DType; 3], machine: &Machine) -> Layout {
        let Machine { cell, lanes, .. } = *machine;
        let batch = [A, B, C].map(|array| Walk::new(&roles.batch, array));
        let [a_rows, c_rows] = [A, C].map(|array| Walk::new(&roles.rows, array));
        let [a_depth, b_depth] = [A, B].map(|array| Walk::new(&roles.depth, array));
        let [b_columns, c_columns] = [B, C].map(|array| Walk::new(&roles.columns, array));
        let [rows, depth, columns] = [&a_rows, &a_depth, &b_columns].map(Walk::most);

        // Out-of-order loads hide a scattered A until its lines are pages apart, unless narrow panels come back to it often.
        let a_step = a_depth.step().unsigned_abs();
        let nearest = if machine.panel() * cell > 64 { 8 << 10 } else { 512 };
        let repays = a_step >= nearest && a_step * depth > machine.cache && columns >= 4 * machine.panel();
        // Nor does anything fetch ahead short runs, unless earlier rows have read them, as with the taps of a window.
        let overlaps = a_rows.span() + a_depth.span() < rows * depth * cell / 2;
        let is_apart = |run: usize| !overlaps || 2 * run * cell < a_rows.step().unsigned_abs();
        let is_short = |run: usize| run < depth && run * cell < 512 && is_apart(run);
        let has_short_runs = a_depth.neighbours(cell).is_some_and(|(_, run)| is_short(run))
            && rows * depth * cell > SECOND_LEVEL_CACHE
            && columns >= 96;
        let pack_a =
            (dtypes[A].size() != cell || has_short_runs || (repays && a_rows.neighbours(cell).is_some()))
                .then(|| Packing::either(&a_rows, &a_depth, dtypes[A].size(), lanes));

        // A is packed anew for each block of columns, so then those had better be wide, and best be one.
        let cache = if pack_a.is_some() { 2 * machine.cache } else { machine.cache };
        let for_all_columns = (cache / cell / columns.next_multiple_of(machine.panel())) & !15;
        let b_is_matrix =
            b_depth.is_one_stride() && b_columns.is_one_stride() && b_columns.step() == cell as isize;
        let b_step = b_depth.step().unsigned_abs();
        // Lines so far apart share a set of each cache, and are gone before a second patch comes for them.
        let b_collides = b_step.is_multiple_of(32 << 10);
        let may_stay = b_is_matrix && dtypes[B].size() == cell && !(b_collides && rows > 6);
        // With few rows, B comes from memory, which gives only a few runs at once at full speed.
        let streams_b = may_stay && rows <= FEW_ROWS && b_step >= 1024 && depth * b_step > SECOND_LEVEL_CACHE;
        let deepest = match pack_a {
            _ if streams_b => STREAMED_SLABS[usize::from(b_collides)],
            Some(_) if for_all_columns >= DEEPEST_SLAB / 4 => for_all_columns.min(DEEPEST_SLAB),
            // A that is read across its lines takes more of the cache.
            _ if a_step > cell => DEEPEST_SLAB / 2,
            _ => DEEPEST_SLAB,
        };
        let slab = depth
            .div_ceil(depth.div_ceil(deepest.min(machine.deepest)))
            .next_multiple_of(deepest.min(16))
            .min(depth);
        let panels = (cache / (slab * cell)).min(WIDEST) / machine.panel();
        let width = (panels.max(1) * machine.panel()).min(columns.next_multiple_of(lanes));
        let row_groups =
            if pack_a.is_some() { 1 } else { (BLOCK_CELLS / (2 * ROW_GROUP * width)).clamp(1, 8) };

        let mut layout = Layout {
            pack_a,
            pack_b: Packing::new(&b_depth, &b_columns, dtypes[B].size(), lanes),
            b_in_place: may_stay && rows <= most_rows_in_place(b_step, slab, machine),
            buffer_c: (!c_columns.is_vectors(cell, lanes))
                .then(|| Packing::new(&c_rows, &c_columns, cell, lanes)),
            height: (2 * ROW_GROUP * row_groups).min(rows),
            cycles: 0.0,
            fetches_c: false,
            streams_b,
            partners: [0; 3],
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
            slab,
            width,
        };
        layout.fetches_c =
            layout.buffer_c.is_none() && layout.is_large(C) && rows * columns * cell > SMALL_MATRIX;
        layout.cycles = cost::of_patches(&layout, machine);
        layout
    }
}

/// Packing B pays once enough rows use the panels: sooner if its lines are far apart, or its vectors straddle them.
fn most_rows_in_place(step: usize, slab: usize, machine: &Machine) -> usize {
    let is_aligned = step.is_multiple_of(machine.lanes * machine.cell);
    match step.saturating_mul(slab) {
        _ if is_aligned && step <= (machine.panel() * machine.cell).max(NEAR_STEP) => usize::MAX,
        ..=FIRST_LEVEL_CACHE => usize::MAX,
        // Such lines share few sets of the cache.
        bytes if step.is_multiple_of(1024) && bytes > SECOND_LEVEL_CACHE / 4 => 32,
        ..=SECOND_LEVEL_CACHE if is_aligned => 128,
        _ => 32,
    }
}
