//! Unrolls short axes, so that vectors can run along a long one.
//!
//! Where an array's inner axes are unrolled, its cells are the fields of records, which the generated code transposes in
//! registers. So a million points times a 3 × 3 matrix are nine multiply-adds on three vectors of coordinates.

mod estimate;
mod expand;

use super::shape::{Machine, Shape};
use super::space::{Axis, Output, Space, Stream};

/// The most steps of an unrolled term, and its most results.
const MOST_STEPS: usize = 4000;
const MOST_RESULTS: usize = 160;
/// How often a step must run to repay its code.
const LEAST_RUNS: usize = 32;
/// An axis is unrolled whole up to the first length, and up to the second if no short piece divides it.
const SHORT: [usize; 2] = [16, 48];
/// The cells of a record from which more would gain nothing.
const RECORD: usize = 8;
/// The share of the time that an unrolling must save.
const GAIN: f64 = 0.1;

/// Spaces that do the work of `space` when run in order, each with the loop that its vectors should run along.
pub fn unroll(space: Space, machine: Machine) -> Vec<(Space, Option<usize>)> {
    match Unrolling::choose(&space, machine) {
        Some(unrolling) => unrolling.apply(&space, machine),
        None => vec![(space, None)],
    }
}

pub struct Unrolling {
    vector_axis: usize,
    /// How many positions of each loop are unrolled.
    factors: Vec<usize>,
    /// The estimate for each point.
    pub cycles: f64,
}

impl Unrolling {
    /// The best, if it is quicker than plain loops.
    pub fn choose(space: &Space, machine: Machine) -> Option<Unrolling> {
        let folds_in_lanes = |it: &Output| it.folding.is_none() || it.stream.dtype.size() >= 4;
        if machine.interpreted
            || space.axes.len() < 2
            || space.streams().any(|stream| stream.lookup.is_some())
            || !space.outputs.iter().all(folds_in_lanes)
        {
            return None;
        }
        let long = (0..space.axes.len()).filter(|&axis| space.axes[axis].extent >= machine.lanes);
        let best = long.filter_map(|axis| Unrolling::along(axis, space, machine));
        let best = best.min_by(|a, b| a.cycles.total_cmp(&b.cycles))?;
        let plain = Unrolling::plain_cycles(space, machine);
        (best.cycles < (1.0 - GAIN) * plain).then_some(best)
    }

    /// The estimate for each point without any, but for the rows of a patch.
    pub fn plain_cycles(space: &Space, machine: Machine) -> f64 {
        let Shape { vector_axis, vectors, row_axis, rows, .. } = Shape::choose(space, machine);
        let factors =
            (0..space.axes.len()).map(|axis| if Some(axis) == row_axis { rows } else { 1 }).collect();
        Unrolling { vector_axis, factors, cycles: 0.0 }.estimate(space, machine, vectors)
    }

    /// The one that makes records of the arrays that are not dense along this loop, if there are any.
    fn along(vector_axis: usize, space: &Space, machine: Machine) -> Option<Unrolling> {
        let mut best = Unrolling { vector_axis, factors: vec![1; space.axes.len()], cycles: 0.0 };
        let is_free = |axis: &usize| {
            *axis != vector_axis && space.axes[*axis].limits.is_empty() && !space.is_guarded(*axis)
        };
        for stream in space.streams().filter(|it| is_strided(it, vector_axis) && it.dtype.size() >= 4) {
            let mut cells = 1;
            while cells < RECORD
                && let Some(axis) = next_axis(stream, cells).filter(is_free)
            {
                let extent = space.axes[axis].extent;
                let divisor = [8, 4, 6, 10, 5, 7, 9].into_iter().find(|&it| extent.is_multiple_of(it));
                let is_whole =
                    extent * cells <= SHORT[0] || extent < RECORD || divisor.is_none() && extent <= SHORT[1];
                if !is_whole && cells >= RECORD / 2 {
                    break;
                }
                let factor = if is_whole { extent } else { divisor.unwrap_or(RECORD) };
                best.factors[axis] = best.factors[axis].max(factor);
                cells = if is_whole { cells * extent } else { RECORD };
            }
        }
        (best.points(|_| true) > 1 && best.fits(space, machine)).then_some(())?;
        best.cycles = best.estimate(space, machine, 1);
        // More positions of the other loops may share what is transposed.
        for axis in (0..space.axes.len()).filter(is_free) {
            let Axis { extent, folded, .. } = space.axes[axis];
            let parts = [2, 4].into_iter().filter(|&part| !folded && extent.is_multiple_of(part));
            for more in parts.chain((extent <= SHORT[0]).then_some(extent)) {
                let factor = std::mem::replace(&mut best.factors[axis], more);
                match (more > factor && best.fits(space, machine)).then(|| best.estimate(space, machine, 1)) {
                    Some(cycles) if cycles < (1.0 - GAIN) * best.cycles => best.cycles = cycles,
                    _ => best.factors[axis] = factor,
                }
            }
        }
        Some(best)
    }

    /// Whether the code is short enough and runs often enough, and no second pass would read what the first has written.
    fn fits(&self, space: &Space, machine: Machine) -> bool {
        let (points, cells) = (self.points(|_| true), self.points(|axis| !space.axes[axis].folded));
        let all = space.counters.iter().fold(space.points(false), |all, &count| all.saturating_mul(count));
        let mut axes = space.axes.iter().zip(&self.factors);
        let leaves_terms = axes.any(|(axis, &factor)| axis.folded && !axis.extent.is_multiple_of(factor));
        points.saturating_mul(space.term.cost()) <= MOST_STEPS
            && cells * space.outputs.len() <= MOST_RESULTS
            && all.saturating_mul(space.points(true)) / points >= LEAST_RUNS * machine.lanes
            && !(leaves_terms && space.reads.iter().any(|read| space.writes(read)))
    }

    fn apply(&self, space: &Space, machine: Machine) -> Vec<(Space, Option<usize>)> {
        let (mut main, mut rests) = (space.clone(), Vec::new());
        for (axis, &factor) in self.factors.iter().enumerate() {
            let (extent, whole) = (main.axes[axis].extent, main.axes[axis].extent / factor * factor);
            if whole < extent {
                rests.push(main.later_part(axis, whole..extent));
                main.axes[axis].extent = whole;
            }
        }
        let rests = rests.into_iter().rev().flat_map(|rest| unroll(rest, machine));
        [(self.expand(main), Some(self.vector_axis))].into_iter().chain(rests).collect()
    }
}

fn is_strided(stream: &Stream, axis: usize) -> bool {
    stream.moves_along(axis) && !stream.is_dense_along(axis)
}

/// The loop that goes on where a run of so many cells ends.
fn next_axis(stream: &Stream, cells: usize) -> Option<usize> {
    let step = (cells * stream.dtype.size()) as i64;
    stream.address.loops().find(|&(_, stride)| stride == step).map(|(axis, _)| axis)
}
