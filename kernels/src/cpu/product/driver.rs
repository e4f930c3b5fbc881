//! The division of a product among threads.
//!
//! Each cell sums its slabs in the same order however the rows and columns are cut, so those cuts follow the
//! number of threads. Only the splitting of the depth changes the rounding, and it depends on the shape alone.

use std::ops::Range;

use super::block::{self, Worker};
use super::layout::{C, Layout};
use super::machine::{Machine, ROW_GROUP};
use crate::cpu::Frame;
use crate::cpu::pool::blocks_for;

/// The cycles below which a second thread costs more than it gives, counting the cache lines that it takes away.
const WORTH_SHARING: f64 = 24e3;
/// The cycles of a task that repay handing it out.
const WORTH_A_TASK: f64 = 10e3;
const TASKS_PER_THREAD: usize = 16;
/// The rows that repay fetching and packing a slab of B again.
const WORTH_REPACKING: usize = 10 * ROW_GROUP;

pub(super) struct Driver {
    pub layout: Layout,
    pub machine: Machine,
    /// The parts of the depth that are folded into results of their own, which then follow each other densely.
    pub splits: usize,
    /// Whether cells whose column is past their row may be left as they are.
    pub is_triangle: bool,
}

/// One run.
pub(super) struct Job<'a> {
    /// The first cell of A, B and C.
    pub origins: [*mut u8; 3],
    /// The extents of the loops that vary.
    pub clipped: &'a [usize],
    /// Whether there are no terms, whatever the depth.
    pub empty: bool,
    pub accumulate: bool,
    pub finish: Option<Finish<'a>>,
}

/// Receives the matrix, the rows and the columns of each finished block.
pub(super) type Finish<'a> = &'a (dyn Fn(&Frame, usize, Range<usize>, Range<usize>) + Sync);

// SAFETY: tasks read A and B, and each writes its own cells of C.
unsafe impl Sync for Job<'_> {}

/// A length, cut into equal parts.
#[derive(Clone, Copy)]
struct Cut {
    len: usize,
    part: usize,
    parts: usize,
}

impl Cut {
    fn whole(len: usize) -> Cut {
        Cut { len, part: len, parts: 1 }
    }

    /// About `parts` parts, each a multiple of `unit`.
    fn new(len: usize, parts: usize, unit: usize) -> Cut {
        if parts <= 1 {
            return Cut::whole(len);
        }
        let part = len.div_ceil(parts).max(1).next_multiple_of(unit);
        Cut { len, part, parts: len.div_ceil(part) }
    }

    fn range(&self, at: usize) -> Range<usize> {
        self.len.min(at * self.part)..self.len.min((at + 1) * self.part)
    }
}

/// Tasks, numbered by split, then batch, band of rows, columns, and piece of the band. A thread starts on
/// consecutive tasks, so it mostly keeps its packed B, and its band stays in its cache for the next kernel.
struct Tasks {
    depth: Cut,
    batch: Cut,
    bands: Cut,
    columns: Cut,
    pieces: Cut,
}

impl Driver {
    pub fn private_needs(&self) -> usize {
        block::needs(&self.layout, &self.machine)
    }

    /// Columns in at least `parts` blocks where there are enough, none wider than the layout allows.
    fn cut_columns(&self, columns: usize, parts: usize) -> Cut {
        let least = if columns <= self.layout.width { 1 } else { columns.div_ceil(self.layout.width) };
        Cut::new(columns, least.next_multiple_of(parts), self.machine.panel())
    }

    /// The estimate for a run whose loops may have stopped early.
    fn cycles(&self, sizes: [usize; 4]) -> f64 {
        let all: f64 =
            self.layout.sizes().iter().chain([&self.layout.batch[C].most()]).map(|&it| it as f64).product();
        self.layout.cycles * sizes.iter().map(|&size| size as f64).product::<f64>() / all
    }

    fn tasks(&self, sizes @ [batch, rows, depth, columns]: [usize; 4], threads: usize) -> Tasks {
        let layout = &self.layout;
        let depth = Cut { parts: self.splits, ..Cut::new(depth, self.splits, 16) };
        let wanted = blocks_for((self.cycles(sizes) / WORTH_A_TASK) as usize).min(threads * TASKS_PER_THREAD);
        let matrices = self.splits * batch;
        // Threads that share a matrix form the grid that gives each the least of A and B to read.
        let sharing = if matrices >= 2 * threads { 1 } else { threads.min(wanted) };
        let bands = (sharing as f64 * rows as f64 / columns as f64).sqrt() + 0.6;
        let across = sharing / (bands as usize).clamp(1, sharing);
        let columns = self.cut_columns(columns, across);
        let bands = Cut::new(rows, sharing.div_ceil(across.min(columns.parts)), ROW_GROUP / 2);
        let mut pieces = wanted.div_ceil(matrices * bands.parts * columns.parts);
        if depth.part > layout.slab {
            pieces = pieces.min(bands.part / WORTH_REPACKING);
        }
        let pieces = Cut::new(bands.part, pieces, 2 * ROW_GROUP);
        Tasks { depth, batch: Cut::new(batch, wanted.div_ceil(self.splits), 1), bands, columns, pieces }
    }

    /// # Safety
    ///
    /// The processor has the machine's instructions, `frame` has the private memory, and the job's points lead from
    /// its origins to cells of A, B and C.
    pub unsafe fn run(&self, job: &Job, frame: &Frame) {
        let layout = &self.layout;
        let [batch, rows, columns] =
            [&layout.batch[C], &layout.c_rows, &layout.c_columns].map(|walk| walk.len(job.clipped));
        let depth = if job.empty { 0 } else { layout.a_depth.len(job.clipped) };
        if batch * rows * columns == 0 || (depth == 0 && job.accumulate && job.finish.is_none()) {
            return;
        }
        // SAFETY: a thread has one worker at a time.
        let worker =
            |frame: &Frame| unsafe { Worker::new(layout, &self.machine, job.clipped, frame.private) };
        let sizes = [batch, rows, depth, columns];
        if self.splits == 1 && (frame.threads == 1 || self.cycles(sizes) < WORTH_SHARING) {
            let (worker, columns) = (&mut worker(frame), self.cut_columns(columns, 1));
            for at in 0..columns.parts {
                // SAFETY: the caller's promise.
                unsafe { self.task(job, frame, worker, 0, [0..batch, 0..rows, 0..depth, columns.range(at)]) };
            }
            return;
        }
        let tasks = self.tasks(sizes, frame.threads);
        let cuts = [tasks.pieces, tasks.columns, tasks.bands, tasks.batch, tasks.depth];
        let split_size = batch * rows * columns * self.machine.cell;
        frame.share(cuts.iter().map(|cut| cut.parts).product(), |frame, numbers| {
            let worker = &mut worker(frame);
            for mut number in numbers {
                let at = cuts.map(|cut| {
                    let at = number % cut.parts;
                    number /= cut.parts;
                    at
                });
                let [piece, columns, band, batch, depth] =
                    std::array::from_fn(|cut| cuts[cut].range(at[cut]));
                let rows = band.start + piece.start..band.end.min(band.start + piece.end);
                // SAFETY: the caller's promise, and no two tasks share a cell.
                unsafe { self.task(job, frame, worker, at[4] * split_size, [batch, rows, depth, columns]) };
            }
        });
    }

    #[inline(never)]
    unsafe fn task(
        &self,
        job: &Job,
        frame: &Frame,
        worker: &mut Worker,
        c_offset: usize,
        [batch, rows, depth, columns]: [Range<usize>; 4],
    ) {
        let layout = &self.layout;
        let skipped = if self.is_triangle { columns.start } else { 0 };
        let rows = rows.start.max(skipped)..rows.end;
        worker.select_columns(columns.clone());
        for matrix in batch {
            let mut matrices = job.origins;
            for (origin, walk) in matrices.iter_mut().zip(&layout.batch) {
                *origin = origin.wrapping_offset(walk.at(matrix, job.clipped));
            }
            matrices[C] = matrices[C].wrapping_add(c_offset);
            let mut slab = depth.start;
            loop {
                let end = depth.end.min(slab + layout.slab);
                worker.select_depth(slab..end);
                let mut row = rows.start;
                while row < rows.end {
                    let block = row..rows.end.min(row + layout.height);
                    row = block.end;
                    worker.select_rows(block.clone());
                    // SAFETY: the caller's promise.
                    unsafe {
                        worker.multiply(matrices, job.accumulate || slab > depth.start, self.is_triangle)
                    };
                    if let Some(finish) = job.finish.filter(|_| end == depth.end) {
                        finish(frame, matrix, block, columns.clone());
                    }
                }
                if end == depth.end {
                    break;
                }
                slab = end;
            }
        }
    }
}
