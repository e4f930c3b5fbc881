//! Moves rows of cells from or to their targets in a table.

use std::ops::{Add, Sub};
use std::slice;

use half::{bf16, f16};

use super::Transfer;
use crate::DType;
use crate::cpu::arithmetic::prefetch;
use crate::cpu::memory::LINE;
use crate::ir::View;

/// The target of a row whose position is out of range.
pub const DROPPED: isize = isize::MIN;
/// From so many terms on, a sum of floats keeps what it loses to rounding (Kahan's method).
pub const LONGEST_PLAIN_SUM: u16 = 1024;
/// How many rows ahead a target is asked for, and how many bytes of it. The processor foresees the rest.
const ROWS_AHEAD: usize = 8;
const BYTES_AHEAD: usize = 4 * LINE;
/// How many cells of a row are moved at once, and how many targets of single cells are loaded at once.
const RUN: usize = 16;
const GROUP: usize = 8;

/// Steps are in bytes.
#[derive(Clone, Copy)]
pub struct Row {
    pub len: usize,
    pub table_step: isize,
    pub cell_step: isize,
}

pub struct Rows<'a> {
    pub table: *mut u8,
    /// The bytes from `table` to each row.
    pub targets: &'a [isize],
    /// The first cell of the first row, and the bytes to that of the next.
    pub cells: *mut u8,
    pub step: isize,
    pub row: Row,
    pub hits: Option<Hits>,
}

/// What the rows of a table have received so far.
#[derive(Clone, Copy)]
pub struct Hits {
    /// At each target, shifted to the right: the number of terms, up to one past [`LONGEST_PLAIN_SUM`].
    pub counts: *mut u16,
    pub shift: u32,
    /// It is laid out as the table, and holds what each long sum has lost. Its other cells are never touched.
    pub shadow: *mut u8,
}

/// Each row lies inside its array, and no other thread touches those that are written.
pub type RowsFn = unsafe fn(&Rows);

impl Rows<'_> {
    /// Calls `visit` with the target and the first cell of each row that is not dropped, and with the row's form.
    #[inline(always)]
    fn each<T>(&self, visit: impl Fn(isize, *mut T, Row)) {
        let Rows { table, targets, cells, step, row, .. } = *self;
        let visit = |at: usize, target: isize, row: Row| {
            if target != DROPPED {
                visit(target, cells.wrapping_offset(at as isize * step).cast(), row);
            }
        };
        let mut done = 0;
        if row.len == 1 {
            // Where loads may not pass a store whose address is unknown, each target would wait for the last.
            for &group in targets.as_chunks::<GROUP>().0 {
                let one = Row { len: 1, table_step: 0, cell_step: 0 };
                (0..GROUP).for_each(|at| visit(done + at, group[at], one));
                done += GROUP;
            }
        }
        let bytes = if row.is_dense::<T>() { BYTES_AHEAD.min(row.len * size_of::<T>()) } else { 0 };
        for (at, &target) in targets.iter().enumerate().skip(done) {
            if let Some(&later) = targets.get(at + ROWS_AHEAD) {
                let later = table.wrapping_offset(later);
                (0..bytes).step_by(LINE).for_each(|byte| prefetch(later.wrapping_add(byte)));
            }
            visit(at, target, row);
        }
    }

    /// Replaces each cell of the table's rows by `update(it, cell)`.
    #[inline(always)]
    unsafe fn update<T: Copy>(&self, update: impl Fn(T, T) -> T) {
        // SAFETY: the rows lie inside their arrays.
        self.each(|target, cells, row| unsafe {
            row.update(self.table.offset(target).cast(), cells, &update)
        });
    }

    #[inline(always)]
    unsafe fn gather<T: Copy>(&self) {
        self.each::<T>(|target, cells, row| {
            let row = Row { table_step: row.cell_step, cell_step: row.table_step, ..row };
            // SAFETY: the rows lie inside their arrays.
            unsafe { row.update(cells, self.table.offset(target).cast(), |_, taken| taken) }
        });
    }
}

impl Row {
    fn is_dense<T>(self) -> bool {
        [self.table_step, self.cell_step] == [size_of::<T>() as isize; 2]
    }

    /// Visits the cells of the table and the others side by side: in runs, which vectorise, and then one by one.
    #[inline(always)]
    fn each<T>(
        self,
        [table, cells]: [*mut T; 2],
        run: impl Fn(*mut [T; RUN], *mut [T; RUN]),
        one: impl Fn(*mut [T; 1], *mut [T; 1]),
    ) {
        let runs = if self.is_dense::<T>() { self.len / RUN } else { 0 };
        (0..runs)
            .for_each(|at| run(table.wrapping_add(at * RUN).cast(), cells.wrapping_add(at * RUN).cast()));
        for at in (runs * RUN) as isize..self.len as isize {
            let table = table.wrapping_byte_offset(at * self.table_step);
            one(table.cast(), cells.wrapping_byte_offset(at * self.cell_step).cast());
        }
    }

    #[inline(always)]
    unsafe fn update<T: Copy>(self, table: *mut T, cells: *mut T, update: impl Fn(T, T) -> T) {
        // SAFETY: the caller gives both rows.
        unsafe {
            self.each(
                [table, cells],
                |table, cells| *table = zip(*table, *cells, &update),
                |table, cells| *table = zip(*table, *cells, &update),
            )
        }
    }
}

#[inline(always)]
fn zip<T: Copy, const N: usize>(mut a: [T; N], b: [T; N], f: impl Fn(T, T) -> T) -> [T; N] {
    for at in 0..N {
        a[at] = f(a[at], b[at]);
    }
    a
}

pub fn plain(transfer: Transfer, dtype: DType) -> RowsFn {
    macro_rules! rows {
        ($cell:ty, $method:ident($($update:expr)?)) => {
            // SAFETY: the promise of a `RowsFn`, and the cells have this size.
            |rows| unsafe { rows.$method::<$cell>($($update)?) }
        };
    }
    macro_rules! by_size {
        ($method:ident($($update:expr)?)) => {
            match dtype.size() {
                1 => rows!(u8, $method($($update)?)),
                2 => rows!(u16, $method($($update)?)),
                4 => rows!(u32, $method($($update)?)),
                _ => rows!(u64, $method($($update)?)),
            }
        };
    }
    match (transfer, dtype) {
        (Transfer::Gather, _) => by_size!(gather()),
        (Transfer::Scatter, _) => by_size!(update(|_, cell| cell)),
        (Transfer::ScatterAdd, DType::Bool) => rows!(u8, update(|old, cell| u8::from(old | cell != 0))),
        (Transfer::ScatterAdd, DType::F16) => rows!(f16, update(Add::add)),
        (Transfer::ScatterAdd, DType::BF16) => rows!(bf16, update(Add::add)),
        (Transfer::ScatterAdd, DType::F32) => rows!(f32, update(Add::add)),
        (Transfer::ScatterAdd, DType::F64) => rows!(f64, update(Add::add)),
        (Transfer::ScatterAdd, _) => by_size!(update(|old, cell| old.wrapping_add(cell))),
    }
}

/// The sum that counts its [`Hits`], for the types that have one.
pub fn compensated(dtype: DType) -> Option<RowsFn> {
    match dtype {
        DType::F32 => Some(add_long::<f32>),
        DType::F64 => Some(add_long::<f64>),
        _ => None,
    }
}

trait Float: Copy + Default + PartialEq + Add<Output = Self> + Sub<Output = Self> {}

impl Float for f32 {}
impl Float for f64 {}

unsafe fn add_long<T: Float>(rows: &Rows) {
    let (Some(Hits { counts, shift, shadow }), origin) = (rows.hits, rows.table) else { return };
    let lost_at = |cell: *mut u8| shadow.wrapping_add(cell.addr() - origin.addr());
    // SAFETY: the counts and the shadow span the table, and the cells lie inside their views.
    rows.each::<T>(|target, cells, row| unsafe {
        let (count, table) = (&mut *counts.add(target as usize >> shift), origin.offset(target));
        if *count < LONGEST_PLAIN_SUM {
            *count += 1;
            return row.update(table.cast(), cells, T::add);
        } else if *count == LONGEST_PLAIN_SUM {
            *count += 1;
            row.update(lost_at(table).cast(), cells, |_, _| T::default());
        }
        row.each(
            [table.cast(), cells],
            |table, cells| add_keeping(table, *cells, lost_at(table.cast()).cast()),
            |table, cells| add_keeping(table, *cells, lost_at(table.cast()).cast()),
        );
    });
}

/// Adds terms and what was `lost` before to `sums`, and keeps what this loses.
#[inline(always)]
unsafe fn add_keeping<T: Float, const N: usize>(sums: *mut [T; N], terms: [T; N], lost: *mut [T; N]) {
    // SAFETY: the caller gives both.
    unsafe {
        let (before, terms) = (*sums, zip(terms, *lost, T::add));
        let after = zip(before, terms, T::add);
        *sums = after;
        *lost = zip(terms, zip(after, before, T::sub), |term, added| {
            let (lost, zero) = (term - added, T::default());
            // That is NaN unless it is finite.
            if T::sub(lost, lost) == zero { lost } else { zero }
        });
    }
}

/// Clears the count of each target.
pub unsafe fn forget(rows: &Rows) {
    let Some(Hits { counts, shift, .. }) = rows.hits else { return };
    for &target in rows.targets.iter().filter(|&&target| target != DROPPED) {
        // SAFETY: the counts span the table.
        unsafe { *counts.add(target as usize >> shift) = 0 };
    }
}

/// Fills a dense table of 32 or 64 bits with what changes no sum, which for floats is −0.
///
/// # Safety
///
/// `table` is aligned, has room for the cells of `view`, and is the caller's own.
pub unsafe fn clear(table: *mut u8, view: &View) {
    let sign = u64::from(view.dtype.is_float());
    // SAFETY: the caller's promise.
    unsafe {
        match view.dtype.size() {
            4 => slice::from_raw_parts_mut(table.cast(), view.cells()).fill((sign as u32) << 31),
            _ => slice::from_raw_parts_mut(table.cast(), view.cells()).fill(sign << 63),
        }
    }
}
