//! A rough count of the instructions of a nest, with or without unrolling.

use super::super::schedule::BEYOND_CACHE;
use super::super::shape::Machine;
use super::super::space::{Space, Stream};
use super::{Unrolling, is_strided, next_axis};

/// The cycles of an instruction.
const CYCLES: f64 = 0.4;
/// In instructions: waiting for the last term of a sum, starting a loop, and folding the lanes of a vector into one.
const LATENCY: f64 = 10.0;
const START: f64 = 4.0;
const ACROSS_LANES: f64 = 9.0;
/// The instructions of a loop that a processor keeps decoded.
const DECODED: f64 = 2000.0;
/// The bytes of a run that memory gives at full speed.
const RUN: usize = 256;

impl Unrolling {
    /// The unrolled points of the loops that count.
    pub(super) fn points(&self, counts: impl Fn(usize) -> bool) -> usize {
        (0..self.factors.len()).filter(|&axis| counts(axis)).map(|axis| self.factors[axis]).product()
    }

    /// The neighbouring cells of a stream in loops that each run over so many positions.
    fn run(stream: &Stream, positions: impl Fn(usize) -> usize) -> usize {
        let mut cells = 1;
        while let Some(more @ 2..) = next_axis(stream, cells).map(&positions) {
            cells *= more;
        }
        cells
    }

    fn fields(&self, stream: &Stream) -> usize {
        Unrolling::run(stream, |axis| self.factors[axis])
    }

    /// The instructions that move one vector, where a plain move takes `weight`.
    fn moving(&self, stream: &Stream, weight: f64, space: &Space, machine: Machine) -> f64 {
        let (size, stride) = (stream.dtype.size(), stream.stride(self.vector_axis).unsigned_abs() as usize);
        let (record, transposing) = (size * self.fields(stream), weight * machine.lanes as f64 / 4.0 + 2.0);
        let instructions = match stride {
            0 => return 0.5,
            _ if !is_strided(stream, self.vector_axis) => weight,
            _ if size == 4 && stride == record => transposing,
            _ if size >= 4 && record >= 16 => {
                transposing * record.next_multiple_of(16) as f64 / record as f64
            }
            _ if size >= 4 && stride <= 4 * size => weight * weight * 3.0 * (stride / size) as f64,
            _ => 3.0 * machine.lanes as f64,
        };
        if space.footprint(stream) <= BEYOND_CACHE {
            return instructions;
        }
        // The other kept loops run outside these.
        let inner = |axis: usize| match space.axes[axis].folded || axis == self.vector_axis {
            true => space.axes[axis].extent,
            false => self.factors[axis],
        };
        let seeking = (RUN / (size * Unrolling::run(stream, inner))).min(8) as f64;
        let apart = match stride {
            _ if stride <= record.max(64) => 0.0,
            // These lanes evict each other's lines.
            _ if stride.is_multiple_of(2048) => 4.0,
            _ => 1.0,
        };
        instructions + weight * (seeking + apart)
    }

    /// The cycles of a point, with so many vectors side by side.
    pub(super) fn estimate(&self, space: &Space, machine: Machine, vectors: usize) -> f64 {
        let (points, cells) = (self.points(|_| true), self.points(|axis| !space.axes[axis].folded));
        let vector = &space.axes[self.vector_axis];
        let (needed, rounds) =
            (vector.extent.div_ceil(machine.lanes) as f64, (space.points(true) / (points / cells)) as f64);
        let is_looped = |axis: usize| space.axes[axis].folded && self.factors[axis] < space.axes[axis].extent;
        let moves = |stream: &Stream, weight: f64| {
            let copies = self.points(|axis| stream.moves_along(axis)) as f64;
            let is_ragged =
                stream.moves_along(self.vector_axis) && !vector.extent.is_multiple_of(machine.lanes);
            let each =
                self.moving(stream, weight, space, machine) + f64::from(is_ragged) * weight * weight / needed;
            each * copies / if stream.address.loops().any(|(axis, _)| is_looped(axis)) { 1.0 } else { rounds }
        };
        let reads = space.reads.iter().map(|read| moves(read, 1.0));
        let moves: f64 = reads.chain(space.outputs.iter().map(|it| moves(&it.stream, 1.5))).sum();
        let folds = space.foldings().count();
        let arithmetic = (points * (space.term.cost() - space.reads.len()).max(folds)) as f64;
        let totals = if rounds > 1.0 { (cells * folds) as f64 } else { 0.0 };
        let transposed = space.reads.iter().filter(|read| is_strided(read, self.vector_axis));
        let fields: usize = transposed.map(|read| self.points(|axis| read.moves_along(axis))).sum();
        let spills = 2.0 * (totals + fields as f64 - (machine.registers * 3 / 2) as f64).max(0.0);
        let work = moves + arithmetic + spills + 1.0 / vectors as f64 + START / needed;
        let work = work * (1.0 + (work / DECODED).min(1.0) / 2.0);
        let waiting = LATENCY * totals.min(1.0) / vectors as f64;
        let across = if vector.folded { ACROSS_LANES * totals / rounds } else { 0.0 };
        CYCLES * (work.max(waiting) * needed / vector.extent as f64 + across) / points as f64
    }
}
