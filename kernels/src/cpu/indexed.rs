//! Gather and scatter.
//!
//! Loops keep their order, which settles who wins and how sums round. Threads split one loop between them: any
//! for a gather, and for a scatter one that the table names, so that each target belongs to one block.

use std::ops::Range;

use half::{bf16, f16};
use smallvec::SmallVec;

use super::{Frame, Needs};
use crate::DType;
use crate::ir::{Access, Affine, Indexed, Var, View};

/// The cells that are worth a block.
const BLOCK_CELLS: usize = 16 << 10;
/// The least width in bytes of a block that splits the rows, which keeps threads off each other's cache lines.
const NARROWEST: usize = 256;
/// Where more floats than this may meet in one cell, each sum keeps what it has lost to rounding (Kahan's method).
const LONGEST_PLAIN_SUM: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transfer {
    Gather,
    Scatter,
    ScatterAdd,
}

/// A value for the table, the cells, and then each position.
type Each<T> = SmallVec<[T; 32]>;

pub(super) struct CompiledIndexed {
    transfer: Transfer,
    /// The view and the address in cells of the table, the cells, and then each position.
    arrays: Vec<(View, Affine)>,
    positions: Vec<Position>,
    /// Never empty. The last is a row.
    axes: Vec<Axis>,
    /// The axis that blocks split, and how much of it each takes.
    split: (usize, usize),
    /// Each block takes these in turn.
    passes: Vec<RowFn>,
    /// The size in bytes of a shadow of the table, which holds what each sum has lost. Only its targets are touched.
    shadow: usize,
}

struct Position {
    wide: bool,
    /// The size of the table's axis, and its stride in bytes.
    size: i64,
    step: isize,
}

struct Axis {
    extent: usize,
    /// In bytes, for each array.
    steps: Vec<isize>,
}

/// Transfers `len` cells, given the first cell of each array, and the table and its shadow.
type RowFn = unsafe fn(&CompiledIndexed, &[*mut u8], usize, Shadow);

#[derive(Clone, Copy)]
struct Shadow {
    table: *mut u8,
    start: *mut u8,
}

impl Shadow {
    fn of<T>(self, cell: *mut T) -> *mut T {
        self.start.wrapping_add(cell.addr() - self.table.addr()).cast()
    }
}

impl CompiledIndexed {
    pub fn new(indexed: &Indexed, transfer: Transfer) -> CompiledIndexed {
        let Indexed { loops, table, positions, cells } = indexed;
        let accesses = [table, cells].into_iter().chain(positions.iter().map(|(_, access)| access));
        let arrays: Vec<_> = accesses.map(|access| (access.view.clone(), access.address())).collect();
        let cell = table.view.dtype.size();
        let position = |(axis, access): &(usize, Access)| Position {
            wide: access.view.dtype == DType::I64,
            size: table.view.dims[*axis] as i64,
            step: (table.view.strides[*axis] as isize).wrapping_mul(cell as isize),
        };

        let mut axes = vec![Axis { extent: 1, steps: vec![0; arrays.len()] }];
        for (index, &extent) in loops.iter().enumerate().filter(|&(_, &extent)| extent != 1) {
            let step = |(view, address): &(View, Affine)| {
                address.coefficient(Var::Loop(index)) as isize * view.dtype.size() as isize
            };
            let mut axis = Axis { extent, steps: arrays.iter().map(step).collect() };
            let continues = |outer: &mut Axis| {
                outer.extent == 1
                    || outer.steps.iter().zip(&axis.steps).all(|(&a, &b)| a == b * extent as isize)
            };
            axis.extent *= axes.pop_if(continues).map_or(1, |outer| outer.extent);
            axes.push(axis);
        }
        if loops.contains(&0) || table.view.dims.contains(&0) {
            axes = vec![Axis { extent: 0, steps: vec![0; arrays.len()] }];
        }

        let points: usize = axes.iter().map(|axis| axis.extent).product();
        let share = |(index, axis): (usize, &Axis)| {
            let written = axis.steps[usize::from(transfer == Transfer::Gather)].unsigned_abs();
            let least = if written == 0 { axis.extent } else { NARROWEST.div_ceil(written) };
            (index, axis.extent.div_ceil((points / BLOCK_CELLS).clamp(1, 64)).max(least).max(1))
        };
        let blocks = |&(index, share): &(usize, usize)| axes[index].extent.div_ceil(share).min(8);
        let split = axes.iter().enumerate().rev().map(share).max_by_key(blocks).unwrap_or((0, 1));

        let meeting: usize = axes.iter().filter(|axis| axis.steps[0] == 0).map(|axis| axis.extent).product();
        let is_long = transfer == Transfer::ScatterAdd
            && meeting > LONGEST_PLAIN_SUM
            && table.view.strides.iter().all(|&stride| stride >= 0);
        let (passes, shadow) = match compensated(table.view.dtype).filter(|_| is_long) {
            Some(passes) => {
                let View { dims, strides, .. } = &table.view;
                let last = dims.iter().zip(strides).map(|(size, &stride)| (size - 1) * stride as usize);
                (passes.to_vec(), (last.sum::<usize>() + 1) * cell)
            }
            None => (vec![row_fn(transfer, table.view.dtype)], 0),
        };
        let positions = positions.iter().map(position).collect();
        CompiledIndexed { transfer, arrays, positions, axes, split, passes, shadow }
    }

    pub fn needs(&self) -> Needs {
        Needs { shared: self.shadow, private: 0 }
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and has the memory that this needs.
    pub unsafe fn run(&self, frame: &Frame) {
        let (axis, share) = self.split;
        let extent = self.axes[axis].extent;
        frame.for_each(extent.div_ceil(share), |frame, block| {
            let first = |(view, address): &(View, Affine)| {
                frame.origin(view).wrapping_offset(frame.eval(address) as isize * view.dtype.size() as isize)
            };
            let mut cursors: Each<*mut u8> = self.arrays.iter().map(first).collect();
            let shadow = Shadow { table: frame.origin(&self.arrays[0].0), start: frame.shared };
            let block = block * share..extent.min((block + 1) * share);
            for &pass in &self.passes {
                // SAFETY: verification found every index expression inside its view, and the shadow spans the table.
                unsafe { self.walk(0, &block, &mut cursors, (pass, shadow)) }
            }
        });
    }

    unsafe fn walk(
        &self,
        depth: usize,
        block: &Range<usize>,
        cursors: &mut [*mut u8],
        pass: (RowFn, Shadow),
    ) {
        let Axis { extent, steps } = &self.axes[depth];
        let range = if depth == self.split.0 { block.clone() } else { 0..*extent };
        let advance = |cursors: &mut [*mut u8], by: isize| {
            cursors
                .iter_mut()
                .zip(steps)
                .for_each(|(cursor, step)| *cursor = cursor.wrapping_offset(by * step));
        };
        advance(cursors, range.start as isize);
        if depth + 1 == self.axes.len() {
            // SAFETY: the cursors are at the start of a row.
            unsafe { (pass.0)(self, cursors, range.len(), pass.1) };
            return advance(cursors, -(range.start as isize));
        }
        for _ in range.clone() {
            // SAFETY: the cursors are at a point of the loops.
            unsafe { self.walk(depth + 1, block, cursors, pass) };
            advance(cursors, 1);
        }
        advance(cursors, -(range.end as isize));
    }

    /// The bytes that the positions add to the table's address at one point of a row, or `None` if it is dropped.
    #[inline(always)]
    unsafe fn locate(&self, cursors: &[*mut u8], steps: &[isize], at: isize) -> Option<isize> {
        let mut offset = 0;
        for ((position, cursor), step) in self.positions.iter().zip(cursors).zip(steps) {
            // SAFETY: the point is inside the position's view, whose cells have this type.
            let value = unsafe {
                let cell = cursor.offset(at * step);
                if position.wide { *cell.cast::<i64>() } else { (*cell.cast::<i32>()).into() }
            };
            let clamped = value.max(0).min(position.size - 1);
            if clamped != value && self.transfer != Transfer::Gather {
                return None;
            }
            offset += clamped as isize * position.step;
        }
        Some(offset)
    }

    /// Calls `transfer(table, cell)` at each point of a row.
    #[inline(always)]
    unsafe fn each<T>(&self, cursors: &[*mut u8], len: usize, transfer: impl Fn(*mut T, *mut T)) {
        let (&[table, cells, ref cursors @ ..], &[table_step, cell_step, ref steps @ ..]) =
            (cursors, &self.axes[self.axes.len() - 1].steps[..])
        else {
            unreachable!("there is a table, and there are cells")
        };
        let at = |offset: isize, i: isize| {
            transfer(
                table.wrapping_offset(offset + i * table_step).cast(),
                cells.wrapping_offset(i * cell_step).cast(),
            )
        };
        // SAFETY: `i` is a point of the row.
        let locate = |i| unsafe { self.locate(cursors, steps, i) };
        if steps.iter().any(|&step| step != 0) {
            (0..len as isize).for_each(|i| locate(i).into_iter().for_each(|offset| at(offset, i)));
        } else if let Some(offset) = locate(0) {
            if [table_step, cell_step] == [size_of::<T>() as isize; 2] {
                let (table, cells) = (table.wrapping_offset(offset).cast::<T>(), cells.cast::<T>());
                (0..len).for_each(|i| transfer(table.wrapping_add(i), cells.wrapping_add(i)));
            } else {
                (0..len as isize).for_each(|i| at(offset, i));
            }
        }
    }
}

/// The two passes of a long sum: one clears the shadow of each target, and one adds.
fn compensated(dtype: DType) -> Option<[RowFn; 2]> {
    macro_rules! passes {
        ($cell:ty) => {
            Some([
                // SAFETY: the pointer is to a cell of the table, which the shadow spans.
                |this, cursors, len, shadow| unsafe {
                    this.each::<$cell>(cursors, len, |table, _| *shadow.of(table) = 0.0)
                },
                // SAFETY: likewise, and the other is to a cell of this size inside its view.
                |this, cursors, len, shadow| unsafe {
                    this.each::<$cell>(cursors, len, |table, cell| {
                        let (before, term) = (*table, *cell + *shadow.of(table));
                        *table = before + term;
                        let lost = term - (*table - before);
                        *shadow.of(table) = if lost.is_finite() { lost } else { 0.0 };
                    })
                },
            ])
        };
    }
    match dtype {
        DType::F32 => passes!(f32),
        DType::F64 => passes!(f64),
        _ => None,
    }
}

fn row_fn(transfer: Transfer, dtype: DType) -> RowFn {
    macro_rules! row {
        ($cell:ty, |$table:ident, $cells:ident| $transfer:expr) => {
            // SAFETY: both pointers are to cells of this size inside their views.
            |this, cursors, len, _| unsafe { this.each::<$cell>(cursors, len, |$table, $cells| $transfer) }
        };
    }
    macro_rules! by_size {
        (|$table:ident, $cells:ident| $transfer:expr) => {
            match dtype.size() {
                1 => row!(u8, |$table, $cells| $transfer),
                2 => row!(u16, |$table, $cells| $transfer),
                4 => row!(u32, |$table, $cells| $transfer),
                _ => row!(u64, |$table, $cells| $transfer),
            }
        };
    }
    match (transfer, dtype) {
        (Transfer::Gather, _) => by_size!(|table, cell| *cell = *table),
        (Transfer::Scatter, _) => by_size!(|table, cell| *table = *cell),
        (Transfer::ScatterAdd, DType::Bool) => row!(u8, |table, cell| *table = u8::from(*table | *cell != 0)),
        (Transfer::ScatterAdd, DType::F16) => row!(f16, |table, cell| *table += *cell),
        (Transfer::ScatterAdd, DType::BF16) => row!(bf16, |table, cell| *table += *cell),
        (Transfer::ScatterAdd, DType::F32) => row!(f32, |table, cell| *table += *cell),
        (Transfer::ScatterAdd, DType::F64) => row!(f64, |table, cell| *table += *cell),
        (Transfer::ScatterAdd, _) => by_size!(|table, cell| *table = (*table).wrapping_add(*cell)),
    }
}
