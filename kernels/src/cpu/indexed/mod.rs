//! Gather and scatter.
//!
//! Loops keep their order, which settles who wins and how sums round. Blocks split one loop between them: any for a
//! gather, and for a scatter one that the table names, so that each target belongs to one block. Where there is none,
//! and the table is small, each block adds to a table of its own.
//!
//! This file walks the loops and finds the targets. [`rows`] moves the cells, and [`source`] computes them.

mod rows;
mod source;

use std::ops::Range;

use smallvec::SmallVec;

use self::rows::{DROPPED, Hits, LONGEST_PLAIN_SUM, Row, Rows, RowsFn};
use self::source::Source;
use super::loops::{Code, Compiler};
use super::memory::LINE;
use super::{Frame, Needs, Setup};
use crate::DType;
use crate::ir::{Access, Affine, Indexed, Var, View};

/// The cells that are worth a block.
const BLOCK_CELLS: usize = 16 << 10;
/// The least width in bytes of a block that splits the rows, which keeps threads off each other's cache lines.
const NARROWEST: usize = 256;
/// The most tables that blocks add to, and how many points repay each cell of one. A row of them counts for less.
const MOST_PARTS: usize = 16;
const POINTS_PER_CELL: usize = 4;
/// How many targets are found at once.
const TARGETS: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transfer {
    Gather,
    Scatter,
    ScatterAdd,
}

/// A value for the table, the cells, and then each position.
type Each<T> = SmallVec<[T; 8]>;

pub(super) struct CompiledIndexed {
    transfer: Transfer,
    /// The view and the address in cells of the table, the cells, and then each position.
    arrays: Vec<(View, Affine)>,
    positions: Vec<Position>,
    /// At least two. The last is a row, along which the positions stay.
    axes: Vec<Axis>,
    /// The axis that blocks split, and how much of it each takes.
    split: (usize, usize),
    /// How many tables there are. Those after the first are in shared memory, and are added to it at the end.
    parts: usize,
    /// The bytes that the table spans, in whole cache lines.
    span: usize,
    rows: RowsFn,
    long_sums: Option<LongSums>,
    source: Option<Source>,
}

/// The memory for [`Hits`]: a shadow for each table, and then `sets` of counts.
#[derive(Clone, Copy)]
struct LongSums {
    shift: u32,
    /// One for each table, or for each piece of the rows.
    sets: usize,
    counts: usize,
    /// Whether the targets are so few that they had better clear just their own counts.
    is_sparse: bool,
}

struct Position {
    wide: bool,
    /// The size of the table's axis, and its stride in bytes.
    size: u64,
    step: isize,
}

struct Axis {
    extent: usize,
    /// In bytes, for each array.
    steps: Vec<isize>,
}

/// One pass over one block.
#[derive(Clone)]
struct Walk<'a> {
    /// The part of each axis.
    ranges: Each<Range<usize>>,
    /// The table's first cell.
    table: *mut u8,
    rows: RowsFn,
    hits: Option<Hits>,
    source: Option<(&'a Source, &'a Code, &'a Frame<'a>)>,
}

/// The loops, with those joined that every array walks as one. The loop that is cut into strips keeps its `depth`.
fn axes(loops: &[usize], arrays: &[(View, Affine)], depth: Option<usize>) -> Vec<Axis> {
    let unit = || Axis { extent: 1, steps: vec![0; arrays.len()] };
    let mut axes = Vec::from_iter(depth.is_none().then(unit));
    for (index, &extent) in
        loops.iter().enumerate().filter(|&(index, &extent)| extent != 1 || Some(index) <= depth)
    {
        let step = |(view, address): &(View, Affine)| {
            address.coefficient(Var::Loop(index)) as isize * view.dtype.size() as isize
        };
        let mut axis = Axis { extent, steps: arrays.iter().map(step).collect() };
        let continues = |outer: &mut Axis| {
            Some(index) > depth
                && outer.steps.iter().zip(&axis.steps).all(|(&a, &b)| a == b * extent as isize)
        };
        axis.extent *= axes.pop_if(continues).map_or(1, |outer| outer.extent);
        axes.push(axis);
    }
    if axes.len() < depth.unwrap_or(0) + 2 || axes[axes.len() - 1].steps[2..].iter().any(|&step| step != 0) {
        axes.push(unit());
    }
    axes
}

impl CompiledIndexed {
    pub fn new(
        indexed: &Indexed,
        transfer: Transfer,
        setup: &Setup,
        compiler: &mut Compiler,
    ) -> CompiledIndexed {
        let Indexed { loops, table, positions, cells, .. } = indexed;
        let is_empty = loops.contains(&0) || table.view.dims.contains(&0);
        let source =
            indexed.source.as_ref().filter(|_| !is_empty).map(|nest| Source::new(nest, setup, compiler));
        let cells = source.as_ref().map_or(cells, |source| &source.cells);
        let accesses = [table, cells].into_iter().chain(positions.iter().map(|(_, access)| access));
        let arrays: Vec<_> = accesses.map(|access| (access.view.clone(), access.address())).collect();
        let View { dtype, ref dims, ref strides, .. } = table.view;
        let position = |(axis, access): &(usize, Access)| Position {
            wide: access.view.dtype == DType::I64,
            size: dims[*axis] as u64,
            step: (strides[*axis] as isize).wrapping_mul(dtype.size() as isize),
        };
        let axes = axes(if is_empty { &[0] } else { loops }, &arrays, source.as_ref().map(|it| it.depth));
        let reach =
            dims.iter().zip(strides).map(|(size, &stride)| size.saturating_sub(1) * stride.max(0) as usize);
        let mut compiled = CompiledIndexed {
            transfer,
            arrays,
            positions: positions.iter().map(position).collect(),
            axes,
            split: (0, 1),
            parts: 1,
            span: if is_empty {
                0
            } else {
                ((reach.sum::<usize>() + 1) * dtype.size()).next_multiple_of(LINE)
            },
            rows: rows::plain(transfer, dtype),
            long_sums: None,
            source,
        };
        compiled.share_out();
        compiled.compensate();
        compiled
    }

    fn table(&self) -> &View {
        &self.arrays[0].0
    }

    fn row(&self) -> &Axis {
        &self.axes[self.axes.len() - 1]
    }

    fn points(&self) -> usize {
        self.axes.iter().map(|axis| axis.extent).product()
    }

    fn blocks(&self, (axis, share): (usize, usize)) -> usize {
        self.axes[axis].extent.div_ceil(share)
    }

    /// A share of at least `least` positions, that makes about so many blocks of whole strips.
    fn share(&self, axis: usize, blocks: usize, least: usize) -> (usize, usize) {
        let (extent, source) = (self.axes[axis].extent, self.source.as_ref());
        let share = extent.div_ceil(blocks).max(least).max(1);
        match source {
            Some(source) if axis == source.depth => (axis, share.next_multiple_of(source.strip(extent))),
            Some(source) if axis > source.depth => (axis, extent),
            _ => (axis, share),
        }
    }

    fn share_out(&mut self) {
        let (points, table) = (self.points(), self.table());
        let wanted = super::pool::blocks_for(points / BLOCK_CELLS).min(super::pool::MOST_THREADS);
        let of_own_targets = |axis: usize| {
            let Axis { extent, ref steps } = self.axes[axis];
            let written = steps[usize::from(self.transfer == Transfer::Gather)].unsigned_abs();
            self.share(axis, wanted, if written == 0 { extent } else { NARROWEST.div_ceil(written) })
        };
        let all = || (0..self.axes.len()).rev();
        let split =
            all().map(of_own_targets).max_by_key(|&split| self.blocks(split).min(8)).unwrap_or((0, 1));

        let has_parts = self.transfer == Transfer::ScatterAdd
            && table.dtype.size() >= 4
            && *table == View::dense(table.place, table.start, table.dtype, &table.dims);
        let each = POINTS_PER_CELL * self.row().extent.min(4);
        let parts = (points / each / table.cells().max(1)).min(wanted / 4).clamp(1, MOST_PARTS);
        let of_own_table = |axis| self.share(axis, 1 << parts.ilog2(), 1);
        let parted = all().skip(1).map(of_own_table).max_by_key(|&split| self.blocks(split));
        (self.split, self.parts) = match parted {
            Some(parted) if has_parts && self.blocks(parted) > self.blocks(split) => {
                (parted, self.blocks(parted))
            }
            _ => (split, 1),
        };
    }

    /// Makes sums of floats keep what they lose to rounding, if some may grow long.
    fn compensate(&mut self) {
        let (table, row) = (self.table(), self.row());
        let meeting: usize =
            self.axes.iter().filter(|axis| axis.steps[0] == 0).map(|axis| axis.extent).product();
        let is_long = self.transfer == Transfer::ScatterAdd
            && meeting > usize::from(LONGEST_PLAIN_SUM)
            && table.strides.iter().all(|&stride| stride >= 0);
        let Some(rows) = rows::compensated(table.dtype).filter(|_| is_long) else { return };
        if row.extent > 1 && row.steps[0] == 0 {
            // The cells of this row meet, so each must count as a hit.
            self.axes.push(Axis { extent: 1, steps: vec![0; self.arrays.len()] });
        }
        let (cell, row) = (self.table().dtype.size(), self.row());
        let shift = (if row.steps[0] == cell as isize { cell * row.extent } else { cell }).ilog2();
        let splits_rows = self.split.0 == self.axes.len() - 1;
        let sets = if splits_rows { self.blocks(self.split) } else { self.parts };
        let counts = (self.span >> shift) + 1;
        let is_sparse = self.parts == 1 && counts / 32 > self.points() / row.extent;
        (self.rows, self.long_sums) = (rows, Some(LongSums { shift, sets, counts, is_sparse }));
    }

    pub fn needs(&self) -> Needs {
        let sums =
            self.long_sums.map_or(0, |it| self.parts * self.span + it.sets * it.counts * size_of::<u16>());
        Needs {
            shared: (self.parts - 1) * self.span + sums,
            private: self.source.as_ref().map_or(0, Source::needs),
        }
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and has the memory that this needs. `code` comes
    /// from the compiler that made this.
    pub unsafe fn run(&self, code: &Code, frame: &Frame) {
        if self.points() == 0 {
            return;
        }
        let (view, (axis, share), span) = (self.table(), self.split, self.span);
        let table = |frame: &Frame, part: usize| match part {
            0 => frame.origin(view),
            _ => frame.shared.wrapping_add((part - 1) * span),
        };
        let hits = |frame: &Frame, part: usize, set: usize| {
            let shadows = frame.shared.wrapping_add((self.parts - 1) * span);
            let counts = shadows.wrapping_add(self.parts * span).cast::<u16>();
            self.long_sums.map(|it| Hits {
                counts: counts.wrapping_add(if it.sets > 1 { set * it.counts } else { 0 }),
                shift: it.shift,
                shadow: shadows.wrapping_add(part * span),
            })
        };
        if let Some((sums, hits)) = self.long_sums.filter(|it| !it.is_sparse).zip(hits(frame, 0, 0)) {
            // SAFETY: shared memory ends with all the counts.
            unsafe { hits.counts.write_bytes(0, sums.sets * sums.counts) };
        }
        frame.for_each(self.blocks(self.split), |frame, block| {
            let part = if self.parts > 1 { block } else { 0 };
            let mut ranges: Each<_> = self.axes.iter().map(|axis| 0..axis.extent).collect();
            ranges[axis] = block * share..ranges[axis].end.min((block + 1) * share);
            let source = self.source.as_ref().map(|source| (source, code, frame));
            let mut walk = Walk {
                ranges,
                table: table(frame, part),
                rows: self.rows,
                hits: hits(frame, part, block),
                source,
            };
            let first = |(view, address): &(View, Affine), origin: *mut u8| {
                origin.wrapping_offset(frame.eval(address) as isize * view.dtype.size() as isize)
            };
            let mut cursors: Each<_> = [first(&self.arrays[0], walk.table)].into_iter().collect();
            cursors.extend(self.arrays[1..].iter().map(|array| first(array, frame.origin(&array.0))));
            // SAFETY: verification found every index expression inside its view. A table of a part is laid out as the
            // first, and each shadow and set of counts spans it.
            unsafe {
                if part > 0 {
                    rows::clear(walk.table, view);
                }
                if self.long_sums.is_some_and(|it| it.is_sparse) {
                    self.walk(
                        0,
                        &mut cursors,
                        &mut Walk { rows: rows::forget, source: None, ..walk.clone() },
                    );
                }
                self.walk(0, &mut cursors, &mut walk);
            }
        });
        let cell = view.dtype.size() as isize;
        for part in 1..self.parts {
            let row = Row { len: view.cells(), table_step: cell, cell_step: cell };
            let (table, cells) = (table(frame, 0), table(frame, part));
            let rows = Rows { table, targets: &[0], cells, step: 0, row, hits: None };
            // SAFETY: both tables are dense.
            unsafe { rows::plain(self.transfer, view.dtype)(&rows) };
        }
    }

    /// The cursors are at position 0 of the axes from `depth` on.
    unsafe fn walk(&self, depth: usize, cursors: &mut [*mut u8], walk: &mut Walk) {
        let Some((source, code, frame)) = walk.source.filter(|it| it.0.depth == depth) else {
            // SAFETY: the caller's promise.
            return unsafe { self.each(depth, cursors, walk) };
        };
        let (range, Axis { extent, steps }) = (walk.ranges[depth].clone(), &self.axes[depth]);
        let strip = source.strip(*extent);
        for start in range.clone().step_by(strip) {
            let outer: Each<usize> =
                walk.ranges[..depth].iter().map(|range| range.start).chain([start / strip]).collect();
            walk.ranges[depth] = start..range.end.min(start + strip);
            // SAFETY: these are positions of the loops, and the strip holds the cells of the range.
            unsafe {
                cursors[1] = source.run(code, frame, &outer).wrapping_offset(-(start as isize) * steps[1]);
                self.each(depth, cursors, walk);
            }
        }
        walk.ranges[depth] = range;
    }

    /// As [`walk`](Self::walk), once the cells are there. Meanwhile, the range of an outer axis starts at its position.
    unsafe fn each(&self, depth: usize, cursors: &mut [*mut u8], walk: &mut Walk) {
        let (range, steps) = (walk.ranges[depth].clone(), &self.axes[depth].steps);
        let advance = |cursors: &mut [*mut u8], by: isize| {
            cursors
                .iter_mut()
                .zip(steps)
                .for_each(|(cursor, step)| *cursor = cursor.wrapping_offset(by * step));
        };
        let is_last = depth + 2 == self.axes.len();
        advance(cursors, range.start as isize);
        for position in range.clone().step_by(if is_last { TARGETS } else { 1 }) {
            let count = if is_last { TARGETS.min(range.end - position) } else { 1 };
            walk.ranges[depth].start = position;
            // SAFETY: the cursors are at a point of the loops.
            unsafe {
                if is_last {
                    self.transfer(count, steps, cursors, walk)
                } else {
                    self.walk(depth + 1, cursors, walk)
                }
            };
            advance(cursors, count as isize);
        }
        advance(cursors, -(range.end as isize));
        walk.ranges[depth] = range;
    }

    /// Moves `count` rows, which are `steps` apart.
    unsafe fn transfer(&self, count: usize, steps: &[isize], cursors: &[*mut u8], walk: &Walk) {
        let (columns, row) = (&walk.ranges[self.axes.len() - 1], self.row());
        let row = Row { len: columns.len(), table_step: row.steps[0], cell_step: row.steps[1] };
        let first = cursors[0].addr().wrapping_sub(walk.table.addr()) as isize
            + columns.start as isize * row.table_step;
        let mut targets = SmallVec::<[isize; TARGETS]>::new();
        targets.extend((0..count as isize).map(|at| first + at * steps[0]));
        for ((position, &cells), &step) in self.positions.iter().zip(&cursors[2..]).zip(&steps[2..]) {
            let clamps = self.transfer == Transfer::Gather;
            // SAFETY: these points are inside the position's view, whose cells have this type.
            unsafe {
                match position.wide {
                    true => position.add_to::<i64>(&mut targets, cells, step, clamps),
                    false => position.add_to::<i32>(&mut targets, cells, step, clamps),
                }
            }
        }
        let cells = cursors[1].wrapping_offset(columns.start as isize * row.cell_step);
        // SAFETY: each target that is not dropped starts a row inside the table.
        unsafe {
            (walk.rows)(&Rows {
                table: walk.table,
                targets: &targets,
                cells,
                step: steps[1],
                row,
                hits: walk.hits,
            })
        }
    }
}

impl Position {
    /// Moves each target by the position in its cell. The cells are `apart` bytes from each other.
    unsafe fn add_to<T: Copy + Into<i64>>(
        &self,
        targets: &mut [isize],
        cells: *const u8,
        apart: isize,
        clamps: bool,
    ) {
        for (at, target) in (0..).zip(targets) {
            // SAFETY: the caller gives a cell for each target.
            let value: i64 = unsafe { *cells.offset(at * apart).cast::<T>() }.into();
            *target = match value {
                _ if (value as u64) < self.size && *target != DROPPED => *target + value as isize * self.step,
                _ if clamps => *target + value.clamp(0, self.size as i64 - 1) as isize * self.step,
                _ => DROPPED,
            };
        }
    }
}
