//! How the loops of a nest are ordered, cut and shared between threads.
//!
//! Kept loops run outside folded ones, so a cell's accumulator lives in a register. Every choice follows from
//! the nest and the instruction set alone, so the number of threads cannot change a bit of the result.

use std::cmp::Reverse;

use super::lane_term::{LaneTerm, Step};
use super::shape::{Machine, Shape};
use super::space::{Axis, Folding, Origin, Output, Space, Stream};
use crate::Sorting;
use crate::cpu::Frame;
use crate::cpu::memory::LINE;
use crate::cpu::pool::blocks_for;
use crate::ir::{Affine, Bound, Fold, Op, Val};

/// The work, in instructions times lanes, that is worth a task: about two microseconds.
const GRAIN: usize = 1 << 18;
/// The most terms that one accumulator adds before its total moves into another.
const RUN: usize = 512;
/// Bytes that a core cannot expect to find in its own cache on a second visit.
pub const BEYOND_CACHE: usize = 1 << 19;
/// The terms in a chunk of a fold whose reads do not fit in the cache.
const CHUNK: usize = 16;
/// Those reads are at least this many times larger than the partial folds of their chunks.
const PARTIALS_SHARE: usize = 8;

/// One pass over a space.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub space: Space,
    pub shape: Shape,
    /// Kept loops without limits. Each of their points is one task, which runs the other loops.
    pub tasks: Vec<usize>,
    /// The other loops, the outermost first. The vector loop is the last of the kept or of the folded ones.
    pub order: Vec<usize>,
}

/// How many tasks a run has. Those past a length that is known only then are left out.
#[derive(Clone, Debug)]
pub struct Tasks {
    most: usize,
    /// The length, the part of it that one round of the first loop of the tasks covers, and the tasks of that round.
    end: Option<(Affine, usize, usize)>,
}

impl Tasks {
    #[inline]
    pub fn count(&self, frame: &Frame) -> usize {
        let before = |(end, step, each): &(_, _, _)| {
            (frame.eval(end).max(0) as usize).div_ceil(*step).saturating_mul(*each)
        };
        self.end.as_ref().map_or(self.most, |end| before(end).min(self.most))
    }
}

/// The passes that run `space`, and the bytes of partial folds between them. An unrolled space comes with its vector loop.
pub fn plan(
    space: Space,
    vector_axis: Option<usize>,
    machine: Machine,
    serial: bool,
) -> (Vec<Schedule>, usize) {
    let mut first = match vector_axis {
        Some(axis) => Schedule::with_shape(Shape::along(axis, &space, machine), space),
        None => Schedule::new(space, machine),
    };
    let chunks = if serial { Vec::new() } else { first.cut_into_chunks() };
    let (mut passes, bytes) = match chunks.is_empty() {
        true => (vec![first], 0),
        false => {
            let (rest, bytes) = first.keep_partial_folds(&chunks);
            (vec![first, Schedule::new(rest, machine)], bytes)
        }
    };
    for pass in &mut passes {
        pass.block_transposes();
        pass.shorten_sums();
        if !serial {
            pass.share_out();
        }
    }
    (passes, bytes)
}

/// The one pass of a space whose one folded loop is its [rounds](super::rounds).
pub fn in_rounds(mut space: Space, machine: Machine, serial: bool) -> Schedule {
    if space.axes.iter().all(|axis| axis.folded) {
        space.axes.push(Axis::new(1, false));
    }
    let mut pass = Schedule::with_shape(Shape::across_rounds(&space, machine), space);
    if !serial {
        pass.share_out();
    }
    pass
}

/// A size from `least` up that divides `extent`, or else `least`. Both are multiples of `step`.
fn even_size(extent: usize, least: usize, step: usize) -> usize {
    let least = least.next_multiple_of(step);
    (least..least + least / 2)
        .step_by(step)
        .take(64)
        .find(|&size| extent.is_multiple_of(size))
        .unwrap_or(least)
}

impl Schedule {
    fn new(space: Space, machine: Machine) -> Schedule {
        Schedule::with_shape(Shape::choose(&space, machine), space)
    }

    fn with_shape(shape: Shape, space: Space) -> Schedule {
        let mut order: Vec<usize> = (0..space.axes.len()).collect();
        order.order_by(|&axis| {
            (
                space.axes[axis].folded,
                axis == shape.vector_axis,
                Some(axis) == shape.row_axis && space.reach(axis)[0] == 0,
                Reverse(space.reach(axis)),
            )
        });
        Schedule { space, shape, tasks: Vec::new(), order }
    }

    pub fn all_tasks(&self) -> Tasks {
        let most = self.tasks.iter().map(|&axis| self.space.axes[axis].extent).product();
        let end = self.ends(&self.order[..self.first_folded()]).find_map(|end| {
            match Vec::from_iter(end.loops())[..] {
                [(axis, step @ ..0)] if self.tasks.first() == Some(&axis) => {
                    Some((end.clone(), step.unsigned_abs() as usize, most / self.space.axes[axis].extent))
                }
                _ => None,
            }
        });
        Tasks { most, end }
    }

    /// The limits of these loops that change from run to run.
    fn ends(&self, axes: &[usize]) -> impl Iterator<Item = &Affine> {
        let limits = axes.iter().flat_map(|&axis| &self.space.axes[axis].limits);
        limits.filter(|limit| limit.terms().len() > limit.loops().count())
    }

    /// Where the folded loops begin in `order`.
    pub fn first_folded(&self) -> usize {
        self.order.partition_point(|&axis| !self.space.axes[axis].folded)
    }

    /// The tasks that the work would fill.
    fn tasks_wanted(&self) -> usize {
        let Schedule { space, shape, .. } = self;
        let extent = space.axes[shape.vector_axis].extent;
        let lanes = (space.points(false) * space.points(true) / extent)
            .saturating_mul(extent.next_multiple_of(shape.lanes));
        let access = |stream: &Stream| match shape.vector_axis {
            axis if !stream.moves_along(axis) => 0,
            axis if stream.is_dense_along(axis) => 3,
            _ => 12,
        };
        let cost = 1 + space.term.cost() + space.streams().map(access).sum::<usize>();
        blocks_for(lanes.saturating_mul(cost) / GRAIN)
    }

    /// Splits the loop at `depth` in two neighbours, and returns the outer.
    pub fn split(&mut self, depth: usize, least: usize) -> usize {
        let axis = self.order[depth];
        let size = even_size(self.space.axes[axis].extent, least, self.shape.step(axis));
        let outer = self.space.split(axis, size);
        self.order.insert(depth, outer);
        outer
    }

    /// The outer folded loops whose rounds are better folded apart, to be joined in a second pass.
    ///
    /// That gives threads work when there are few cells. And where each patch of cells would take a thin slice
    /// from every row of a large array, it lets all patches finish a few rows before any moves on.
    fn cut_into_chunks(&mut self) -> Vec<usize> {
        let Schedule { space, shape, .. } = &*self;
        let (cells, terms) = (space.points(false), space.points(true));
        let kept = self.order[..self.first_folded()].iter();
        let patches: usize = kept.map(|&axis| space.axes[axis].extent.div_ceil(shape.step(axis))).product();
        let cell_bytes: usize = space.foldings().map(|folding| folding.neutral.dtype.size()).sum();
        let read_bytes = space.reads.iter().map(|read| space.footprint(read)).fold(0, usize::saturating_add);

        let affordable = read_bytes / PARTIALS_SHARE / cells / cell_bytes.max(1);
        let mut wanted = match patches {
            ..16 => self.tasks_wanted().min(affordable.max(64)),
            _ => (self.tasks_wanted() / 4 / patches).min(affordable / 8),
        };
        if patches > 1 && read_bytes > BEYOND_CACHE {
            let is_strided = |read: &Stream| self.transposed_stride(read).is_some();
            let chunk = match space.axes[shape.vector_axis].folded {
                false => CHUNK,
                true if space.reads.iter().any(is_strided) => CHUNK * CHUNK,
                true => usize::MAX,
            };
            wanted = wanted.max((terms / chunk).min(affordable));
        }
        let mut chunks = Vec::new();
        let mut depth = self.first_folded();
        while wanted > 1 && depth < self.order.len() {
            let axis = self.order[depth];
            let extent = self.space.axes[axis].extent;
            if extent <= wanted && axis != self.shape.vector_axis {
                chunks.push(axis);
                (wanted, depth) = (wanted / extent, depth + 1);
            } else {
                if extent > self.shape.step(axis) {
                    chunks.push(self.split(depth, extent.div_ceil(wanted)));
                }
                break;
            }
        }
        chunks
    }

    /// Makes `chunks` kept loops that fold into memory of their own. Returns the pass that joins them, and its bytes.
    fn keep_partial_folds(&mut self, chunks: &[usize]) -> (Space, usize) {
        let kept = self.first_folded();
        self.order[..kept + chunks.len()].rotate_left(kept);
        let (cell_axes, within) = self.order.split_at(kept + chunks.len());
        let ends = self.ends(within).filter(|end| end.loops().all(|(axis, _)| chunks.contains(&axis)));
        let ends = Vec::from_iter(ends.cloned());
        let (mut cell, mut cells) = (Affine::default(), 1);
        let mut axes = vec![Axis::new(1, false); self.space.axes.len()];
        for &axis in cell_axes.iter().rev() {
            cell = cell + Affine::of_loop(axis) * cells as i64;
            cells *= self.space.axes[axis].extent;
            axes[axis] = self.space.axes[axis].clone();
            self.space.axes[axis].folded = false;
        }
        let (counters, term) = (self.space.counters.clone(), LaneTerm::default());
        let mut rest =
            Space { axes, counters, reads: Vec::new(), guards: Vec::new(), term, outputs: Vec::new() };
        let mut bytes = 0;
        for output in &mut self.space.outputs {
            let Some(folding) = output.folding else { continue };
            let (dtype, read) = (folding.neutral.dtype, rest.reads.len());
            let address = cell.clone() * dtype.size() as i64 + bytes as i64;
            let stream = Stream {
                origin: Origin::Partials,
                start: bytes,
                last: Some(bytes + (cells - 1) * dtype.size()),
                dtype,
                address,
                guards: Vec::new(),
                lookup: None,
            };
            bytes += (cells * dtype.size()).next_multiple_of(LINE);
            rest.reads.push(stream.clone());
            rest.term.steps.push((Step::Basic(Op::Read(read)), dtype));
            let partial = Output {
                stream,
                value: output.value,
                folding: Some(Folding { accumulate: false, ..folding }),
            };
            rest.outputs.push(Output { value: Val(read), ..std::mem::replace(output, partial) });
        }
        // A chunk past the end of a fold that stops early is neither computed nor joined.
        if !ends.is_empty() {
            let reached = |end: &Affine| {
                let size = end.range(|var| self.space.extent(var)).1.max(1) as usize;
                Bound { index: end.clone() + -1, size }
            };
            rest.guards.extend(ends.iter().map(reached));
            self.order.insert(chunks.len(), self.space.axes.len());
            self.space.axes.push(Axis { limits: ends, ..Axis::new(1, false) });
        }
        rest.coalesce();
        (rest, bytes)
    }

    /// Turns long sums of floats into sums of sums, as one running total would stop growing.
    fn shorten_sums(&mut self) {
        if !self.space.foldings().any(|folding| folding.fold == Fold::Sum && folding.neutral.dtype.is_float())
        {
            return;
        }
        let mut run = 1;
        let mut depth = self.order.len();
        while depth > self.first_folded() {
            let axis = self.order[depth - 1];
            let step = self.shape.step(axis);
            let rounds = self.space.axes[axis].extent.div_ceil(step);
            if run * rounds <= 2 * RUN {
                (run, depth) = (run * rounds, depth - 1);
            } else {
                let outer = if run * 2 > RUN { axis } else { self.split(depth - 1, RUN / run * step) };
                self.space.axes[outer].fresh = true;
                run = 1;
            }
        }
    }

    /// Turns the outer kept loops into tasks.
    fn share_out(&mut self) {
        let mut wanted = self.tasks_wanted();
        let mut depth = 0;
        while wanted > 1 && depth < self.first_folded() {
            let axis = self.order[depth];
            let (extent, step) = (self.space.axes[axis].extent, self.shape.step(axis));
            let unrolled = axis == self.shape.vector_axis || Some(axis) == self.shape.row_axis;
            let whole = extent <= wanted && !unrolled && self.space.axes[axis].limits.is_empty();
            if whole || extent > step {
                if !whole {
                    self.split(depth, extent.div_ceil(wanted));
                }
                let task = self.order.remove(depth);
                self.tasks.push(task);
                wanted /= self.space.axes[task].extent;
            }
            depth += usize::from(!whole);
        }
    }
}
