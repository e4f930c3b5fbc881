//! All that the code of a kernel depends on.
//!
//! Every address, index and guard is a *cursor*: a number that the caller starts off and that each loop moves by a
//! fixed step. A guard shortens the innermost loop that it names, so it costs nothing at each point. Only where
//! lanes would need different loops, or a cell that gets no term must still be written, does it become a mask.

use super::super::lane_term::{LaneTerm, Step};
use super::super::rounds::Rounds;
use super::super::schedule::{BEYOND_CACHE, Schedule};
use super::super::space::{Folding, Origin, Output, Space, Stream};
use super::memory::FAR_AHEAD;
use crate::cpu::memory::LINE;
use crate::ir::{Affine, Bound, Op, Val, Var};
use crate::{DType, InstructionSet};

/// A loop runs only where `cursor + coefficient × position >= 0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Clip {
    pub cursor: usize,
    pub coefficient: i64,
}

/// A loop. Levels are numbered from the outermost.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Level {
    pub extent: usize,
    pub fresh: bool,
    pub clips: Vec<Clip>,
}

/// The lanes where `cursor < size` in the unsigned `dtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mask {
    pub cursor: usize,
    pub size: usize,
    pub dtype: DType,
}

/// How a stream should treat the caches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Traffic {
    /// Leaves all to the processor, which foresees a few long runs better than we can.
    Plain,
    /// Prefetches, since a transpose follows more runs at once than the processor does.
    Scattered,
    /// Prefetches far ahead. Narrow cells take so many instructions for each line that the processor sees too few loads at once.
    Long,
    /// Prefetches so many bytes on. The runs are too short, and too far apart, for the processor to foresee the next.
    Leaping(i64),
    /// Stores past the caches, which saves reading each line only to overwrite it. The cursor must start on a line.
    Streaming,
}

/// The bytes of a read that repay [`Traffic::Long`].
const LONG_RUN: usize = 32 << 10;
/// The most bytes of a run that leaps, the least of a leap, and the lines that are on their way at a time.
const SHORT_RUN: i64 = 256;
const LEAST_LEAP: u64 = 1024;
const LINES_AHEAD: usize = 64;
const ROWS_AHEAD: i64 = 12;
/// The bytes of a nest beyond which its results would hardly be in any cache when they are next read.
const BEYOND_ALL_CACHES: usize = 24 << 20;

/// A stream of cells.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Port {
    pub cursor: usize,
    /// The bytes from the cursor to its cell. The streams of an array that move alike share their cursor.
    pub offset: i64,
    pub dtype: DType,
    /// How many levels must be entered before the address is right and valid.
    pub depth: usize,
    pub masks: Vec<Mask>,
    /// Whether the kernel writes these cells.
    pub written: bool,
    pub traffic: Traffic,
    /// For a lookup: the bytes from one position to the next, and whether the lanes of a vector may differ in theirs.
    pub lookup: Option<(i64, bool)>,
    pub foresight: Option<Foresight>,
}

/// Where a lookup of rows finds a position that is yet to come, so that its row can be on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Foresight {
    pub cursor: usize,
    pub offset: i64,
    /// The cursor of the last position, past which nothing may be read.
    pub last: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blueprint {
    pub set: InstructionSet,
    pub lanes: usize,
    pub levels: Vec<Level>,
    pub first_folded: usize,
    pub vector_level: usize,
    pub vectors: usize,
    pub row_level: Option<usize>,
    pub rows: usize,
    /// For each cursor, its step along each level.
    pub steps: Vec<Vec<i64>>,
    pub term: LaneTerm,
    /// The cursor of each index in the lane term.
    pub indices: Vec<(Val, usize)>,
    pub reads: Vec<Port>,
    /// The guards on a point that no clip covers.
    pub masks: Vec<Mask>,
    pub outputs: Vec<(Port, Val, Option<Folding>)>,
    /// If the last level runs in order, what ends it.
    pub rounds: Option<Rounds>,
}

/// The first value of a cursor.
pub struct Start {
    pub origin: Option<Origin>,
    /// Its loops are those of the tasks, numbered from 0.
    pub offset: Affine,
}

impl Blueprint {
    pub fn new(schedule: &Schedule, rounds: Option<Rounds>, set: InstructionSet) -> (Blueprint, Vec<Start>) {
        let Schedule { space, shape, order, .. } = schedule;
        let level = |&axis: &usize| Level {
            extent: space.axes[axis].extent,
            fresh: space.axes[axis].fresh,
            clips: Vec::new(),
        };
        let mut levels: Vec<Level> = order.iter().map(level).collect();
        let (first_folded, folds) = (schedule.first_folded(), space.foldings().next().is_some());
        if folds && first_folded == levels.len() {
            // Guards need a folded loop to empty.
            levels.push(Level { extent: 1, fresh: false, clips: Vec::new() });
        }
        let (steps, starts, ported) = Default::default();
        let scatters = space
            .streams()
            .any(|it| schedule.transposed_stride(it).is_some_and(|stride| stride.abs() > SHORT_RUN));
        let mut planner = Planner { schedule, folds, scatters, levels, steps, starts, ported };
        for (level, &axis) in order.iter().enumerate() {
            for limit in &space.axes[axis].limits {
                planner.clip(level, limit.clone() + -1 - Affine::of_loop(axis));
            }
        }
        let mut masks = Vec::new();
        for guard in &space.guards {
            match planner.clipped_level(guard) {
                Some(level) => {
                    planner.clip(level, guard.index.clone());
                    planner.clip(level, -guard.index.clone() + (guard.size as i64 - 1));
                }
                None => masks.push(planner.mask(guard)),
            }
        }
        let mut reads = Vec::from_iter(space.reads.iter().map(|read| planner.port(read, true)));
        for (step, _) in &space.term.steps {
            if let &Step::Basic(Op::Lookup { read, position, .. }) = step {
                reads[read].foresight =
                    space.source_of(position).and_then(|it| planner.foresight(&space.reads[read], it));
            }
        }
        let outputs =
            space.outputs.iter().map(|it| (planner.port(&it.stream, false), it.value, it.folding)).collect();
        let indices = space.term.steps.iter().enumerate().filter_map(|(value, (step, _))| match step {
            Step::Basic(Op::Index(index)) => Some((Val(value), planner.cursor(None, index))),
            _ => None,
        });
        let indices = indices.collect();
        let level_of =
            |axis| order.iter().position(|&other| other == axis).expect("unrolled loops are no tasks");
        let blueprint = Blueprint {
            set,
            lanes: shape.lanes,
            levels: planner.levels,
            first_folded,
            vector_level: level_of(shape.vector_axis),
            vectors: shape.vectors,
            row_level: shape.row_axis.map(level_of),
            rows: shape.rows,
            steps: planner.steps,
            term: space.term.clone(),
            indices,
            reads,
            masks,
            outputs,
            rounds,
        };
        (blueprint, planner.starts)
    }

    /// The same kernel with streaming stores, if any would gain by them.
    pub fn streaming(&self, space: &Space) -> Option<Blueprint> {
        let bytes = space.streams().map(|stream| space.footprint(stream)).fold(0, usize::saturating_add);
        let starts_at_zero = self.levels[self.vector_level].clips.iter().all(|clip| clip.coefficient <= 0);
        if bytes < BEYOND_ALL_CACHES || !starts_at_zero {
            return None;
        }
        let mut streaming = self.clone();
        for ((port, _, folding), Output { stream, .. }) in streaming.outputs.iter_mut().zip(&space.outputs) {
            let is_read = folding.is_some_and(|it| it.accumulate)
                || self.reads.iter().any(|read| read.cursor == port.cursor);
            let mut steps = self.steps[port.cursor].iter().enumerate();
            let aligned = port.offset % LINE as i64 == 0
                && steps.all(|(level, step)| level == self.vector_level || step % LINE as i64 == 0);
            let large = stream.origin != Origin::Partials && space.footprint(stream) > bytes / 16;
            if large && aligned && !is_read && port.dtype.size() >= 4 {
                port.traffic = Traffic::Streaming;
            }
        }
        (streaming != *self).then_some(streaming)
    }
}

/// How many levels must be entered before a cursor with these steps has its value.
pub fn depth_of(steps: &[i64]) -> usize {
    steps.iter().rposition(|&step| step != 0).map_or(0, |level| level + 1)
}

struct Planner<'a> {
    schedule: &'a Schedule,
    folds: bool,
    /// Whether it transposes lines that are far apart.
    scatters: bool,
    levels: Vec<Level>,
    steps: Vec<Vec<i64>>,
    starts: Vec<Start>,
    /// The streams that have cursors of their own.
    ported: Vec<&'a Stream>,
}

impl<'a> Planner<'a> {
    fn steps_of(&self, affine: &Affine) -> Vec<i64> {
        let mut steps: Vec<i64> =
            self.schedule.order.iter().map(|&axis| affine.coefficient(Var::Loop(axis))).collect();
        steps.resize(self.levels.len(), 0);
        steps
    }

    fn cursor(&mut self, origin: Option<Origin>, affine: &Affine) -> usize {
        let offset = affine.substitute(|var| match var {
            Var::Loop(axis) => self
                .schedule
                .tasks
                .iter()
                .position(|&task| task == axis)
                .map(Affine::of_loop)
                .unwrap_or_default(),
            counter => counter.into(),
        });
        let steps = self.steps_of(affine);
        let same = |(start, other): (&Start, &Vec<i64>)| {
            start.origin == origin && start.offset == offset && *other == steps
        };
        self.starts.iter().zip(&self.steps).position(same).unwrap_or_else(|| {
            self.starts.push(Start { origin, offset });
            self.steps.push(steps);
            self.steps.len() - 1
        })
    }

    /// Keeps `level` to where `affine >= 0`.
    fn clip(&mut self, level: usize, mut affine: Affine) {
        if affine.range(|var| self.schedule.space.extent(var)).0 >= 0 {
            return;
        }
        let mut coefficient = 0;
        if let Some(&axis) = self.schedule.order.get(level) {
            coefficient = affine.coefficient(Var::Loop(axis));
            affine = affine - Affine::of_loop(axis) * coefficient;
        }
        let cursor = self.cursor(None, &affine);
        self.levels[level].clips.push(Clip { cursor, coefficient });
    }

    /// The level that a guard on a point shortens, unless it must be a mask.
    fn clipped_level(&self, guard: &Bound) -> Option<usize> {
        let (first_folded, vector_axis) = (self.schedule.first_folded(), self.schedule.shape.vector_axis);
        let innermost = depth_of(&self.steps_of(&guard.index)).saturating_sub(1);
        let level = if self.folds { innermost.max(first_folded) } else { innermost };
        let across_lanes = guard.index.coefficient(Var::Loop(vector_axis)) != 0;
        (!across_lanes || self.schedule.order.get(level) == Some(&vector_axis)).then_some(level)
    }

    fn mask(&mut self, guard: &Bound) -> Mask {
        let (least, greatest) = guard.index.range(|var| self.schedule.space.extent(var));
        let small = [least, greatest, guard.size as i128].iter().all(|&value| i32::try_from(value).is_ok());
        Mask {
            cursor: self.cursor(None, &guard.index),
            size: guard.size,
            dtype: if small { DType::U32 } else { DType::U64 },
        }
    }

    /// How far ahead to prefetch, if the innermost loop is a short run and the one around it leaps.
    fn leap(&self, cursor: usize) -> Option<i64> {
        let loops = self.levels.iter().zip(&self.steps[cursor]);
        let mut loops = loops.filter(|(level, _)| level.extent > 1).rev();
        let ((inner, step), (outer, leap)) = (loops.next()?, loops.next()?);
        let run = step.saturating_mul(inner.extent as i64);
        let streams =
            self.schedule.space.streams().filter(|it| self.steps_of(&it.address) == self.steps[cursor]);
        let lines = streams.count() * (run.clamp(1, SHORT_RUN) as usize).div_ceil(LINE);
        let leaps = (1..=SHORT_RUN).contains(&run) && leap.unsigned_abs() >= LEAST_LEAP && outer.extent >= 16;
        leap.checked_mul(LINES_AHEAD.div_ceil(lines).min(8) as i64)
            .filter(|ahead| leaps && ahead.abs() < 1 << 30)
    }

    /// The traffic of a stream in a nest that transposes lines which are far apart.
    fn transposed(&self, stream: &Stream) -> Option<Traffic> {
        let shape = self.schedule.shape;
        match self.schedule.transposed_stride(stream) {
            Some(stride @ 1..=SHORT_RUN) => {
                let step = stride * shape.step(shape.vector_axis) as i64;
                Some(Traffic::Leaping(step * (FAR_AHEAD / step).max(1)))
            }
            _ => self.scatters.then_some(Traffic::Scattered),
        }
    }

    fn foresight(&mut self, table: &Stream, positions: &'a Stream) -> Option<Foresight> {
        let is_of_rows =
            table.is_dense_along(self.schedule.shape.vector_axis) && table.last? - table.start > BEYOND_CACHE;
        let is_plain = positions.guards.is_empty() && matches!(positions.dtype, DType::I32 | DType::I64);
        let step = self.steps_of(&positions.address).into_iter().rfind(|&step| step != 0)?;
        let last = positions.last?;
        (is_of_rows && is_plain && (1..1 << 20).contains(&step)).then(|| {
            let Port { cursor, offset, .. } = self.port(positions, true);
            let last = self.cursor(Some(positions.origin), &Affine::constant(last as i64));
            Foresight { cursor, offset: offset + ROWS_AHEAD * step, last }
        })
    }

    fn port(&mut self, stream: &'a Stream, read: bool) -> Port {
        let key = |it: &'a Stream| (it.origin, it.start, it.address.terms());
        let leader =
            self.ported.iter().copied().find(|&other| key(other) == key(stream)).unwrap_or_else(|| {
                self.ported.push(stream);
                stream
            });
        let cursor = self.cursor(Some(stream.origin), &leader.address);
        let offset = stream.address.offset - leader.address.offset;
        let (mut depth, mut masks) = (depth_of(&self.steps[cursor]), Vec::new());
        for guard in &stream.guards {
            match self.clipped_level(guard).filter(|_| read) {
                Some(level) => depth = depth.max(level + 1),
                None => masks.push(self.mask(guard)),
            }
        }
        let written = self.schedule.space.writes(stream);
        let is_large = self.schedule.space.sweep(stream) > BEYOND_CACHE;
        let traffic = match stream.dtype.size() {
            _ if is_large && let Some(traffic) = self.transposed(stream) => traffic,
            _ if is_large && let Some(leap) = self.leap(cursor) => Traffic::Leaping(leap),
            ..=2 if read && self.folds && self.schedule.space.footprint(stream) > LONG_RUN => Traffic::Long,
            _ => Traffic::Plain,
        };
        let jumps = stream.jumps_along(self.schedule.shape.vector_axis);
        let lookup = stream.lookup.as_ref().map(|lookup| (lookup.step, jumps));
        Port { cursor, offset, dtype: stream.dtype, depth, masks, written, traffic, lookup, foresight: None }
    }
}
