//! The loops of one task of an [`Interpreter`].

use std::ops::Range;
use std::slice;

use smallvec::{SmallVec, smallvec};

use super::super::space::{Space, Stream};
use super::cells::{Run, lane_size, ramp};
use super::lanes::{CHUNK, Lanewise, Source, Strips};
use super::{Fill, Interpreter, MOST_ROWS};
use crate::cpu::Frame;
use crate::cpu::arithmetic::within;
use crate::ir::{Affine, Bound, Scalar, Var};

/// The lanes that count in one row of a strip.
type Span = Range<u16>;

struct Walk<'a> {
    interpreter: &'a Interpreter,
    frame: &'a Frame<'a>,
    /// The position of each loop at the strip's first point.
    positions: SmallVec<[i64; 32]>,
    rows: usize,
    columns: usize,
    /// The first slot.
    slots: *mut u8,
    /// For each value's slot, where the value is: in the slot, or in the array that it comes from or goes to.
    sources: &'a mut [Source],
}

impl Interpreter {
    /// # Safety
    ///
    /// As for [`CompiledNest::run`](super::super::CompiledNest::run), and no other thread runs this task.
    pub unsafe fn run(&self, frame: &Frame, mut task: usize) {
        let axes = &self.schedule.space.axes;
        // SAFETY: this thread's private memory is aligned and begins with the table, and any bits are a source.
        let sources = unsafe { slice::from_raw_parts_mut(frame.private.cast(), self.spare) };
        let (positions, slots) = (smallvec![0; axes.len()], frame.private.wrapping_add(self.table_bytes()));
        let mut walk = Walk { interpreter: self, frame, positions, rows: 1, columns: 0, slots, sources };
        for &axis in self.schedule.tasks.iter().rev() {
            walk.positions[axis] = (task % axes[axis].extent) as i64;
            task /= axes[axis].extent;
        }
        for &(slot, scalar, whole) in &self.constants {
            let strip = walk.slot(slot);
            let (lanes, source) =
                if whole { (self.lanes, Source::whole(strip)) } else { (CHUNK, Source::repeated(strip)) };
            walk.fill(slot, scalar, lanes);
            walk.sources[slot] = source;
        }
        walk.kept(0);
    }
}

/// Narrows each span to where a [traced](Walk::trace) expression lies in `0..size`.
fn clip(spans: &mut [Span], [first, down, across]: [i64; 3], size: i64) {
    for (row, span) in (0..).zip(spans) {
        let inside = within(span.start.into()..span.end.into(), first + row * down, across, size);
        *span = inside.start as u16..inside.end as u16;
    }
}

/// Only [`Interpreter::run`] makes a walk, so its frame is sound: every slot lies in private memory, and every
/// cell of a stream whose point meets the limits and the stream's guards lies in a verified view.
impl Walk<'_> {
    fn slot(&self, slot: usize) -> *mut u8 {
        self.slots.wrapping_add(slot * self.interpreter.slot_bytes)
    }

    fn accumulator(&self, level: usize, output: usize) -> usize {
        self.interpreter.spare + 1 + level * self.interpreter.outputs.len() + output
    }

    /// `lanes` are those of a strip or of a chunk.
    fn fill(&self, slot: usize, scalar: Scalar, lanes: usize) {
        // SAFETY: a slot has that many lanes.
        unsafe { ramp(self.slot(slot), lanes, scalar, 0) }
    }

    /// Folds `terms` into `totals`. They are lanes that do not overlap, in slots or in a stream's cells.
    fn join(&self, fold: &Lanewise, totals: *mut u8, terms: *const u8, lanes: usize) {
        // SAFETY: slots hold a strip of the widest lanes, and the setup vouched for the instruction set.
        unsafe { fold.run(&Strips { result: totals, operands: [Source::whole(terms); 3], lanes }) }
    }

    /// The value at the strip's first point, and its steps from row to row and from lane to lane.
    fn trace(&self, affine: &Affine) -> [i64; 3] {
        let mut trace = [affine.offset, 0, 0];
        for &(var, coefficient) in affine.terms() {
            match var {
                Var::Counter(depth) => trace[0] += coefficient * self.frame.counters[depth],
                Var::Loop(axis) => {
                    trace[0] += coefficient * self.positions[axis];
                    if axis == self.interpreter.schedule.shape.vector_axis {
                        trace[2] = coefficient;
                    } else if self.interpreter.rows.is_some_and(|(rows, _)| rows == axis) {
                        trace[1] = coefficient;
                    }
                }
            }
        }
        trace
    }

    /// Narrows each span to where `guards` and the limits of the first `depth` loops hold.
    fn narrow(&self, spans: &mut [Span], guards: &[Bound], depth: usize) {
        let schedule = &self.interpreter.schedule;
        for &axis in &schedule.order[..depth] {
            for limit in &schedule.space.axes[axis].limits {
                // The loop has kept to every limit that is the same in all rows.
                let [first, down, _] = self.trace(limit);
                if down != 0 {
                    let across = -i64::from(axis == schedule.shape.vector_axis);
                    clip(spans, [first - 1 - self.positions[axis], down, across], 1 << 62);
                }
            }
        }
        guards.iter().for_each(|guard| clip(spans, self.trace(&guard.index), guard.size as i64));
    }

    /// Calls `body` at each strip along the loop at `depth`.
    fn each(&mut self, depth: usize, mut body: impl FnMut(&mut Self)) {
        let Interpreter { schedule, rows, pitch, .. } = self.interpreter;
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
        if depth < self.interpreter.first_folded {
            return self.each(depth, |walk| walk.kept(depth + 1));
        }
        self.clear(0);
        self.folded(depth, 0);
        self.finish(depth);
    }

    fn clear(&self, level: usize) {
        for (number, output) in self.interpreter.schedule.space.outputs.iter().enumerate() {
            if let Some(folding) = output.folding {
                self.fill(self.accumulator(level, number), folding.neutral, self.interpreter.lanes);
            }
        }
    }

    fn folded(&mut self, depth: usize, level: usize) {
        let Interpreter { schedule, outputs, lanes, .. } = self.interpreter;
        match schedule.order.get(depth) {
            None => self.strip(level),
            Some(&axis) if !schedule.space.axes[axis].fresh => {
                self.each(depth, |walk| walk.folded(depth + 1, level))
            }
            Some(_) => self.each(depth, |walk| {
                walk.clear(level + 1);
                walk.folded(depth + 1, level + 1);
                for (number, (_, join)) in outputs.iter().enumerate() {
                    let [total, part] =
                        [level, level + 1].map(|level| walk.slot(walk.accumulator(level, number)));
                    join.iter().for_each(|join| walk.join(join, total, part, *lanes));
                }
            }),
        }
    }

    /// For each span that has any lanes: its row, its first column, its distance in lanes into a slot, and its length.
    fn pieces<'s>(&self, spans: &'s [Span]) -> impl Iterator<Item = (i64, i64, usize, usize)> + 's {
        let pitch = self.interpreter.pitch;
        spans.iter().enumerate().filter(|(_, span)| !span.is_empty()).map(move |(row, span)| {
            (row as i64, span.start.into(), row * pitch + usize::from(span.start), span.len())
        })
    }

    /// Loads or stores the spans of a stream, which must meet its guards.
    fn transfer(&self, stream: &Stream, strip: *mut u8, spans: &[Span], how: unsafe fn(Run)) {
        let (origin, [first, down, across]) = (stream.origin.base(self.frame), self.trace(&stream.address));
        for (row, column, lane, count) in self.pieces(spans) {
            let cells = origin.wrapping_offset((first + row * down + column * across) as isize);
            let lanes = strip.wrapping_add(lane * lane_size(stream.dtype));
            // SAFETY: the span lies in the strip, and meets the limits and the stream's guards.
            unsafe { how(Run { cells, stride: across as isize, dtype: stream.dtype, lanes, count }) }
        }
    }

    /// Loads the spans of a lookup, which must meet its guards.
    fn look_up(&self, read: &Stream, positions: Source, strip: *mut u8, spans: &[Span]) {
        let (origin, [first, down, across]) = (read.origin.base(self.frame), self.trace(&read.address));
        let step = read.lookup.as_ref().map_or(0, |lookup| lookup.step);
        let jumps = read.jumps_along(self.interpreter.schedule.shape.vector_axis);
        for (row, column, lane, count) in self.pieces(spans) {
            let run = if jumps { 1 } else { count };
            for at in (0..count).step_by(run) {
                // SAFETY: the span lies in the strip, its positions are clamped, and it meets the limits and guards.
                unsafe {
                    let start = first + i64::from(*positions.lane::<i32>(lane + at)) * step;
                    let cells =
                        origin.wrapping_offset((start + row * down + (column + at as i64) * across) as isize);
                    let lanes = strip.add((lane + at) * lane_size(read.dtype));
                    Run { cells, stride: across as isize, dtype: read.dtype, lanes, count: run }.load();
                }
            }
        }
    }

    /// The cells of a strip of `rows` rows, if they lie in memory as they would in a slot.
    fn in_place(&self, stream: &Stream, rows: usize) -> Option<*mut u8> {
        let ([first, down, across], size) = (self.trace(&stream.address), stream.dtype.size() as i64);
        let dense =
            size >= 4 && across == size && (rows == 1 || down == size * self.interpreter.pitch as i64);
        dense.then(|| stream.origin.base(self.frame).wrapping_offset(first as isize))
    }

    /// If all spans of a read are one and the same cell, fills a chunk with it.
    fn broadcast(&self, read: &Stream, strip: *mut u8, rows: usize) -> Option<Source> {
        let [first, down, across] = self.trace(&read.address);
        (across == 0 && (rows == 1 || down == 0)).then(|| {
            let cells = read.origin.base(self.frame).wrapping_offset(first as isize);
            // SAFETY: some point of the strip counts and reads this cell, and a slot holds a chunk.
            unsafe { Run { cells, stride: 0, dtype: read.dtype, lanes: strip, count: CHUNK }.load() };
            Source::repeated(strip)
        })
    }

    /// Finds the values of the first `lanes` lanes. `solid` says that all of those count.
    fn evaluate(&mut self, spans: &[Span], lanes: usize, solid: bool) {
        let Space { reads, outputs, .. } = &self.interpreter.schedule.space;
        // Steps run to the end of a chunk, which may be past the end of an array.
        let (exact, rows) = (solid && lanes.is_multiple_of(CHUNK), spans.len());
        for &(slot, ref fill) in &self.interpreter.fills {
            let strip = self.slot(slot);
            self.sources[slot] = match *fill {
                Fill::Step { ref code, operands, output } => {
                    let cells =
                        output.filter(|_| exact).and_then(|at| self.in_place(&outputs[at].stream, rows));
                    let (result, operands) =
                        (cells.unwrap_or(strip), operands.map(|slot| self.sources[slot]));
                    // SAFETY: slots hold whole chunks of the widest lanes, cells stand in for one only where they are
                    // whole chunks that count, and the setup vouched for the instruction set.
                    unsafe { code.run(&Strips { result, operands, lanes }) };
                    Source::whole(result)
                }
                Fill::Read { read, written, is_result } => {
                    let read = &reads[read];
                    let borrowed = self.in_place(read, rows).filter(|_| exact && !written);
                    borrowed
                        .map(|cells| Source::whole(cells))
                        .or_else(|| if is_result { None } else { self.broadcast(read, strip, rows) })
                        .unwrap_or_else(|| {
                            self.transfer(read, strip, spans, Run::load);
                            Source::whole(strip)
                        })
                }
                Fill::Lookup { read, positions } => {
                    self.look_up(&reads[read], self.sources[positions], strip, spans);
                    Source::whole(strip)
                }
                Fill::Index(ref index, dtype) => {
                    let [first, down, across] = self.trace(index);
                    for (row, column, lane, count) in self.pieces(spans) {
                        let start = Scalar::from_i128(dtype, (first + row * down + column * across).into());
                        // SAFETY: the span lies in the slot.
                        unsafe { ramp(strip.add(lane * dtype.size()), count, start, across) }
                    }
                    Source::whole(strip)
                }
            };
        }
    }

    fn strip(&mut self, level: usize) {
        let Interpreter { schedule, pitch, outputs, .. } = self.interpreter;
        let mut spans: [Span; MOST_ROWS] = std::array::from_fn(|_| 0..self.columns as u16);
        self.narrow(&mut spans[..self.rows], &schedule.space.guards, schedule.order.len());
        let Some(last) = spans[..self.rows].iter().rposition(|span| !span.is_empty()) else { return };
        let (lanes, counted) = (last * pitch + usize::from(spans[last].end), &spans[..=last]);
        let solid = counted.iter().map(Span::len).sum::<usize>() == lanes;
        self.evaluate(counted, lanes, solid);
        for (number, (output, &(value, ref join))) in schedule.space.outputs.iter().zip(outputs).enumerate() {
            let (value, total) = (self.sources[value].lanes, self.slot(self.accumulator(level, number)));
            match (output.folding, join) {
                (_, Some(join)) if solid => self.join(join, total, value, lanes),
                (Some(folding), Some(join)) => {
                    for (.., lane, count) in self.pieces(counted) {
                        let at = lane * folding.neutral.dtype.size();
                        self.join(join, total.wrapping_add(at), value.wrapping_add(at), count);
                    }
                }
                _ if self.in_place(&output.stream, counted.len()) == Some(value.cast_mut()) => {}
                _ if output.stream.guards.is_empty() => {
                    self.transfer(&output.stream, value.cast_mut(), counted, Run::store)
                }
                _ => {
                    let inside = &mut spans.clone()[..=last];
                    self.narrow(inside, &output.stream.guards, 0);
                    self.transfer(&output.stream, value.cast_mut(), inside, Run::store);
                }
            }
        }
    }

    /// Stores the accumulators of the cells that the first `depth` loops, the kept ones, have reached.
    fn finish(&self, depth: usize) {
        let Interpreter { schedule, pitch, outputs, spare, .. } = self.interpreter;
        let across_lanes = schedule.space.axes[schedule.shape.vector_axis].folded;
        for (number, (output, (_, join))) in schedule.space.outputs.iter().zip(outputs).enumerate() {
            let (Some(folding), Some(join)) = (output.folding, join) else { continue };
            let (total, size) = (self.slot(self.accumulator(0, number)), folding.neutral.dtype.size());
            let mut spans: [Span; MOST_ROWS] =
                std::array::from_fn(|_| 0..if across_lanes { 1 } else { self.columns as u16 });
            let spans = &mut spans[..self.rows];
            self.narrow(spans, &output.stream.guards, depth);
            for (.., lane, _) in self.pieces(spans).filter(|_| across_lanes) {
                let (row, mut count) = (total.wrapping_add(lane * size), *pitch);
                while count > 1 {
                    self.join(join, row, row.wrapping_add(count.div_ceil(2) * size), count / 2);
                    count = count.div_ceil(2);
                }
            }
            if folding.accumulate {
                self.transfer(&output.stream, self.slot(*spare), spans, Run::load);
                self.join(join, total, self.slot(*spare), self.rows * pitch);
            }
            self.transfer(&output.stream, total, spans, Run::store);
        }
    }
}
