//! The loops of one task of an [`Interpreter`].

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::super::space::Stream;
use super::cells::{Run, lane_size, ramp};
use super::lanes::{CHUNK, Lanewise, Tiles, fold_row};
use super::{Fill, Interpreter, TILE};
use crate::cpu::Frame;
use crate::ir::{Affine, Bound, Scalar, Var};

/// For each row of a tile, the lanes that count.
type Spans = SmallVec<[Range<u16>; TILE]>;

struct Walk<'a> {
    program: &'a Interpreter,
    frame: &'a Frame<'a>,
    /// The position of each loop at the tile's first point.
    positions: SmallVec<[i64; 32]>,
    rows: usize,
    columns: usize,
}

impl Interpreter {
    /// # Safety
    ///
    /// As for [`CompiledNest::run`](super::super::CompiledNest::run), and no other thread runs this task.
    pub unsafe fn run(&self, frame: &Frame, mut task: usize) {
        let axes = &self.schedule.space.axes;
        let mut walk =
            Walk { program: self, frame, positions: smallvec![0; axes.len()], rows: 1, columns: 0 };
        for &axis in self.schedule.tasks.iter().rev() {
            walk.positions[axis] = (task % axes[axis].extent) as i64;
            task /= axes[axis].extent;
        }
        self.constants.iter().for_each(|&(slot, scalar)| walk.fill(slot, scalar));
        walk.kept(0);
    }
}

/// Only [`Interpreter::run`] makes a walk, so its frame is sound: every slot lies in private memory, and every
/// cell of a stream whose point meets the limits and the stream's guards lies in a verified view.
impl Walk<'_> {
    fn slot(&self, slot: usize) -> *mut u8 {
        self.frame.private.wrapping_add(slot * self.program.lanes() * 8)
    }

    fn accumulator(&self, level: usize, output: usize) -> usize {
        self.program.spare + 1 + level * self.program.outputs.len() + output
    }

    fn fill(&self, slot: usize, scalar: Scalar) {
        // SAFETY: a slot has that many lanes.
        unsafe { ramp(self.slot(slot), self.program.lanes(), scalar, 0) }
    }

    fn apply(&self, step: &Lanewise, result: usize, operands: [usize; 3], lanes: usize) {
        let operands = operands.map(|operand| self.slot(operand).cast_const());
        // SAFETY: slots hold whole chunks of the widest lanes, and the setup vouched for the instruction set.
        unsafe { step.run(Tiles { result: self.slot(result), operands, chunks: lanes.div_ceil(CHUNK) }) }
    }

    /// The value at the tile's first point, and its steps from row to row and from lane to lane.
    fn trace(&self, affine: &Affine) -> [i64; 3] {
        let mut trace = [affine.offset, 0, 0];
        for &(var, coefficient) in affine.terms() {
            match var {
                Var::Counter(depth) => trace[0] += coefficient * self.frame.counters[depth],
                Var::Loop(axis) => {
                    trace[0] += coefficient * self.positions[axis];
                    if axis == self.program.schedule.shape.vector_axis {
                        trace[2] = coefficient;
                    } else if self.program.rows.is_some_and(|(rows, _)| rows == axis) {
                        trace[1] = coefficient;
                    }
                }
            }
        }
        trace
    }

    /// Narrows each span to where `0 <= traced < size`.
    fn clip(spans: &mut Spans, [first, down, across]: [i64; 3], size: i64) {
        for (row, span) in (0..).zip(spans) {
            let start = first + row * down;
            // Mirroring the range makes a falling expression rise.
            let (start, step) = if across < 0 { (size - 1 - start, -across) } else { (start, across) };
            let reaches = |value: i64| match step {
                0 => i64::from(start < value) * TILE as i64,
                1 => value - start,
                _ => (value - start + step - 1).div_euclid(step),
            };
            let [from, to] =
                [0, size].map(|value| reaches(value).clamp(span.start.into(), span.end.into()) as u16);
            *span = from..to;
        }
    }

    /// The first `columns` lanes of each row that meet `guards` and the limits of the first `depth` loops.
    fn spans(&self, columns: usize, guards: &[Bound], depth: usize) -> Spans {
        let schedule = &self.program.schedule;
        let mut spans = smallvec![0..columns as u16; self.rows];
        for &axis in &schedule.order[..depth] {
            for limit in &schedule.space.axes[axis].limits {
                // The loop has kept to every limit that is the same in all rows.
                let [first, down, _] = self.trace(limit);
                if down != 0 {
                    let across = -i64::from(axis == schedule.shape.vector_axis);
                    Walk::clip(&mut spans, [first - 1 - self.positions[axis], down, across], 1 << 62);
                }
            }
        }
        guards.iter().for_each(|guard| Walk::clip(&mut spans, self.trace(&guard.index), guard.size as i64));
        spans
    }

    /// Calls `body` at each tile along the loop at `depth`.
    fn each(&mut self, depth: usize, mut body: impl FnMut(&mut Self)) {
        let Interpreter { schedule, rows, pitch, .. } = self.program;
        let axis = schedule.order[depth];
        let longest = |limit| {
            let [first, down, _] = self.trace(limit);
            (first + down.max(0) * (self.rows as i64 - 1)).max(0) as usize
        };
        let count = schedule.space.axes[axis]
            .limits
            .iter()
            .map(longest)
            .fold(schedule.space.axes[axis].extent, usize::min);
        let mut position = 0;
        while position < count {
            self.positions[axis] = position as i64;
            position += match *rows {
                _ if axis == schedule.shape.vector_axis => {
                    self.columns = (count - position).min(*pitch);
                    self.columns
                }
                Some((rows, most)) if rows == axis => {
                    self.rows = (count - position).min(most);
                    self.rows
                }
                _ => 1,
            };
            body(self);
        }
    }

    fn kept(&mut self, depth: usize) {
        if depth < self.program.schedule.first_folded() {
            return self.each(depth, |walk| walk.kept(depth + 1));
        }
        self.clear(0);
        self.folded(depth, 0);
        self.finish(depth);
    }

    fn clear(&self, level: usize) {
        for (number, output) in self.program.schedule.space.outputs.iter().enumerate() {
            output.folding.inspect(|folding| self.fill(self.accumulator(level, number), folding.neutral));
        }
    }

    fn folded(&mut self, depth: usize, level: usize) {
        let Interpreter { schedule, outputs, .. } = self.program;
        match schedule.order.get(depth) {
            None => self.tile(level),
            Some(&axis) if !schedule.space.axes[axis].fresh => {
                self.each(depth, |walk| walk.folded(depth + 1, level))
            }
            Some(_) => self.each(depth, |walk| {
                walk.clear(level + 1);
                walk.folded(depth + 1, level + 1);
                for (number, (_, join)) in outputs.iter().enumerate() {
                    let [total, part] = [level, level + 1].map(|level| walk.accumulator(level, number));
                    join.iter()
                        .for_each(|join| walk.apply(join, total, [total, part, part], walk.program.lanes()));
                }
            }),
        }
    }

    /// The lanes of each span that has any: their row, their first column, their address and their number.
    fn pieces<'s>(
        &self,
        spans: &'s Spans,
        slot: usize,
        size: usize,
    ) -> impl Iterator<Item = (i64, i64, *mut u8, usize)> + 's {
        let (slot, pitch) = (self.slot(slot), self.program.pitch);
        spans.iter().enumerate().filter(|(_, span)| !span.is_empty()).map(move |(row, span)| {
            let lanes = slot.wrapping_add((row * pitch + usize::from(span.start)) * size);
            (row as i64, span.start.into(), lanes, span.len())
        })
    }

    /// Loads or stores the spans of a stream, which must meet its guards.
    fn transfer(&self, stream: &Stream, slot: usize, spans: &Spans, how: unsafe fn(Run)) {
        let (origin, [first, down, across]) = (stream.origin.base(self.frame), self.trace(&stream.address));
        for (row, column, lanes, count) in self.pieces(spans, slot, lane_size(stream.dtype)) {
            let cells = origin.wrapping_offset((first + row * down + column * across) as isize);
            // SAFETY: the span lies in the slot, and meets the limits and the stream's guards.
            unsafe { how(Run { cells, stride: across as isize, dtype: stream.dtype, lanes, count }) }
        }
    }

    fn tile(&self, level: usize) {
        let Interpreter { schedule, pitch, fills, outputs, spare, .. } = self.program;
        let spans = self.spans(self.columns, &schedule.space.guards, schedule.order.len());
        let Some(last) = spans.iter().rposition(|span| !span.is_empty()) else { return };
        let lanes = last * pitch + usize::from(spans[last].end);
        for &(slot, ref fill) in fills {
            match fill {
                Fill::Step(step, operands) => self.apply(step, slot, *operands, lanes),
                Fill::Read(read) => self.transfer(&schedule.space.reads[*read], slot, &spans, Run::load),
                Fill::Index(index, dtype) => {
                    let [first, down, across] = self.trace(index);
                    for (row, column, lanes, count) in self.pieces(&spans, slot, dtype.size()) {
                        let start = Scalar::from_i128(*dtype, (first + row * down + column * across).into());
                        // SAFETY: the span lies in the slot.
                        unsafe { ramp(lanes, count, start, across) }
                    }
                }
            }
        }
        // Lanes past the last row reach no cell, so only gaps within the rows need the neutral value.
        let gapless = spans.iter().all(|span| span.len() == *pitch);
        for (number, (output, (value, join))) in schedule.space.outputs.iter().zip(outputs).enumerate() {
            if let (Some(folding), Some(join)) = (output.folding, join) {
                if !gapless {
                    self.fill(*spare, folding.neutral);
                    let pieces = |slot| self.pieces(&spans, slot, folding.neutral.dtype.size());
                    for ((.., from, count), (.., to, _)) in pieces(*value).zip(pieces(*spare)) {
                        // SAFETY: the span lies in both slots.
                        unsafe { from.copy_to_nonoverlapping(to, count * folding.neutral.dtype.size()) }
                    }
                }
                let (total, terms) = (self.accumulator(level, number), if gapless { *value } else { *spare });
                self.apply(join, total, [total, terms, terms], lanes);
            } else {
                let mut spans = spans.clone();
                for guard in &output.stream.guards {
                    Walk::clip(&mut spans, self.trace(&guard.index), guard.size as i64);
                }
                self.transfer(&output.stream, *value, &spans, Run::store);
            }
        }
    }

    /// Stores the accumulators of the cells that the first `depth` loops, the kept ones, have reached.
    fn finish(&self, depth: usize) {
        let Interpreter { schedule, pitch, outputs, spare, .. } = self.program;
        let across_lanes = schedule.space.axes[schedule.shape.vector_axis].folded;
        for (number, (output, (_, join))) in schedule.space.outputs.iter().zip(outputs).enumerate() {
            let (Some(folding), Some(join)) = (output.folding, join) else { continue };
            let (total, dtype) = (self.accumulator(0, number), folding.neutral.dtype);
            let spans = self.spans(if across_lanes { 1 } else { self.columns }, &output.stream.guards, depth);
            if across_lanes {
                for (.., row, _) in self.pieces(&spans, total, dtype.size()) {
                    // SAFETY: the row lies in the slot.
                    unsafe { fold_row(folding.fold, dtype, row, *pitch) }
                }
            }
            if folding.accumulate {
                self.transfer(&output.stream, *spare, &spans, Run::load);
                self.apply(join, total, [total, *spare, *spare], self.rows * pitch);
            }
            self.transfer(&output.stream, total, &spans, Run::store);
        }
    }
}
