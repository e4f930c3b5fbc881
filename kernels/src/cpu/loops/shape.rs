//! The patch of points that a nest computes at once: which loop the lanes run along, and what is unrolled.

use std::cmp::Reverse;

use super::lane_term::Step;
use super::schedule::BEYOND_CACHE;
use super::space::{Space, Stream};
use crate::cpu::Setup;
use crate::ir::Op;
use crate::{DType, InstructionSet};

/// What a nest is prepared for.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The 32-bit lanes of a register. As many 64-bit lanes take a pair of registers.
    pub lanes: usize,
    pub registers: usize,
    /// Whether the interpreter will run the patch, and so pays for each step, strip and row.
    pub interpreted: bool,
    /// Whether it can run [`Step::Scale`]. Generated AVX2 takes the basic steps.
    pub scales: bool,
}

impl Machine {
    pub fn new(setup: &Setup) -> Machine {
        let (lanes, registers, generates, scales) = match setup.instruction_set {
            InstructionSet::Portable => (8, 16, false, false),
            InstructionSet::Neon if setup.generate_code => (4, 32, true, false),
            InstructionSet::Neon => (8, 16, false, false),
            InstructionSet::Avx2 => (8, 16, true, false),
            InstructionSet::Avx512 => (16, 32, true, true),
        };
        let interpreted = !(generates && setup.generate_code);
        Machine { lanes, registers, interpreted, scales: scales || interpreted }
    }

    /// How many vectors of so many registers a patch may hold.
    fn room(self, registers: usize) -> usize {
        (self.registers / 2 / registers).max(1)
    }
}

/// `rows` positions of one kept loop by `vectors` vectors along another loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub vector_axis: usize,
    pub vectors: usize,
    /// No guard or limit names this loop.
    pub row_axis: Option<usize>,
    pub rows: usize,
    pub lanes: usize,
}

/// The cost of a vector moved cell by cell, where one instruction costs 1.
const SCATTERED: f64 = 24.0;
const TRANSPOSED: f64 = 6.0;
/// The cost of starting a row of a strip.
const ROW: f64 = 50.0;
/// The greatest stride, in cells, at which a vector is best picked out of whole vectors.
const NEAR: i64 = 4;
/// The bytes of a row that ends before the processor has begun to fetch ahead in earnest.
const SHORT_RUN: usize = 12 << 10;
/// The cost of folding the lanes of a vector into one.
const ACROSS_LANES: f64 = 14.0;

impl Shape {
    /// A row of vectors along the best of `axes`, each with so many accumulators, and the registers of a vector.
    fn row(
        space: &Space,
        machine: Machine,
        axes: impl Iterator<Item = usize>,
        folds: usize,
    ) -> (Shape, usize) {
        let costs = axes.map(|axis| (cost_per_point(space, axis, machine), axis));
        let (_, vector_axis) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a space has a loop");
        let (cost, lanes) =
            (space.term.cost().saturating_sub(shared_steps(space, vector_axis)), machine.lanes);
        let is_wide = |stream: &Stream| stream.dtype.size() == 8 && stream.moves_along(vector_axis);
        let pair = if space.streams().any(is_wide) { 2 } else { 1 };

        // Independent vectors hide the latency of a long term, but each needs registers of its own.
        let wanted = match cost {
            ..=3 if folds > 0 => 16,
            4..=6 if folds > 0 => 8,
            ..=12 => 4,
            13..=64 => machine.registers / 8,
            65..=400 => 2,
            _ => 1,
        };
        let needed = space.axes[vector_axis].extent.div_ceil(lanes);
        let most = (wanted / pair).min(machine.room(pair) / folds.max(1));
        let most = if space.axes[vector_axis].folded { most.min(4) } else { most };
        (Shape { vector_axis, vectors: most.clamp(1, needed), row_axis: None, rows: 1, lanes }, pair)
    }

    /// For a space whose one folded loop is its [rounds](super::rounds).
    pub fn across_rounds(space: &Space, machine: Machine) -> Shape {
        let carries = space.outputs.iter().filter(|output| !varies_within_cell(space, &output.stream));
        let kept = (0..space.axes.len()).filter(|&axis| !space.axes[axis].folded);
        Shape::row(space, machine, kept, carries.count()).0
    }

    /// For a space whose short axes are [unrolled](super::unroll), and fill the registers by themselves.
    pub fn along(axis: usize, space: &Space, machine: Machine) -> Shape {
        let (shape, _) = Shape::row(space, machine, [axis].into_iter(), space.foldings().count());
        Shape { vectors: shape.vectors.min(if space.streams().count() > 12 { 1 } else { 2 }), ..shape }
    }

    pub fn choose(space: &Space, machine: Machine) -> Shape {
        let (cost, folds) = (space.term.cost(), space.foldings().count());
        let (shape @ Shape { vector_axis, lanes, .. }, pair) =
            Shape::row(space, machine, 0..space.axes.len(), folds);
        let (room, needed) = (machine.room(pair), space.axes[vector_axis].extent.div_ceil(lanes));
        if let Some(axis) = space.reads.iter().find_map(|read| transposing_axis(space, read, vector_axis)) {
            // Whole cache lines at once, since rows far apart tend to evict each other.
            let rows = if cost <= 12 { lanes / pair } else { 4 };
            let rows = rows.min(room / folds.max(1)).min(space.axes[axis].extent / 4 * 4).max(4);
            let vectors = if folds > 0 { 1 } else { (16 / lanes / pair).clamp(1, needed) };
            return Shape { vectors, row_axis: Some(axis), rows, ..shape };
        }
        match sharing_axis(space, vector_axis)
            .filter(|&axis| cost <= 24 && !is_one_run(space, axis, vector_axis))
        {
            Some(axis) => {
                let stays = |read: &&Stream| !varies_within_cell(space, read) && read.stride(axis) != 0;
                let held = folds
                    + space.reads.iter().filter(stays).filter(|read| read.stride(vector_axis) != 0).count();
                let points = (room / held.max(1)).max(1);
                let rows = (points / shape.vectors.min(2)).clamp(1, 4).min(space.axes[axis].extent);
                Shape { vectors: shape.vectors.min(points / rows), row_axis: Some(axis), rows, ..shape }
            }
            None => shape,
        }
    }

    /// How many positions of `axis` one patch covers.
    pub fn step(&self, axis: usize) -> usize {
        match axis {
            _ if axis == self.vector_axis => self.vectors * self.lanes,
            _ if Some(axis) == self.row_axis => self.rows,
            _ => 1,
        }
    }
}

/// Whether cells this many bytes apart are best moved as whole vectors, gaps included.
pub fn is_near(stride: i64, dtype: DType) -> bool {
    dtype.size() >= 4 && stride != 0 && stride.abs() <= NEAR * dtype.size() as i64
}

/// The steps on the way to the positions of lookups that are the same all along `axis`. A row of vectors takes them once.
fn shared_steps(space: &Space, axis: usize) -> usize {
    let mut is_shared = vec![false; space.term.steps.len()];
    for (at, (step, _)) in space.term.steps.iter().enumerate().rev() {
        match step {
            Step::Basic(Op::Lookup { read, position, .. }) if !space.reads[*read].jumps_along(axis) => {
                is_shared[position.0] = true
            }
            Step::Basic(Op::Const(_)) => is_shared[at] = false,
            _ if is_shared[at] => step.operands().iter().for_each(|operand| is_shared[operand.0] = true),
            _ => {}
        }
    }
    is_shared.into_iter().filter(|&it| it).count()
}

fn varies_within_cell(space: &Space, stream: &Stream) -> bool {
    (0..space.axes.len()).any(|axis| space.axes[axis].folded && stream.moves_along(axis))
}

fn can_be_rows(space: &Space, axis: usize, vector_axis: usize) -> bool {
    axis != vector_axis && !space.axes[axis].folded && !space.is_guarded(axis)
}

/// The loop along which `read` is dense, if its vectors are best made by transposing patches.
fn transposing_axis(space: &Space, read: &Stream, vector_axis: usize) -> Option<usize> {
    if read.lookup.is_some()
        || read.dtype.size() < 4
        || read.stride(vector_axis) == 0
        || read.is_dense_along(vector_axis)
    {
        return None;
    }
    let fits = |&axis: &usize| read.is_dense_along(axis) && space.axes[axis].extent >= 4;
    (0..space.axes.len()).filter(fits).find(|&axis| can_be_rows(space, axis, vector_axis))
}

/// Whether rows along `axis` would cut one run through memory into several short ones, which are prefetched worse, only to
/// share loads that hit the first-level cache.
fn is_one_run(space: &Space, axis: usize, vector_axis: usize) -> bool {
    let is_small = |read: &Stream| space.footprint(read) <= SHORT_RUN;
    let has_short_rows = |read: &Stream| {
        space.footprint(read) > SHORT_RUN * 8 && (1..=SHORT_RUN as i64).contains(&read.stride(axis))
    };
    space.axes[vector_axis].folded
        && space.axes[vector_axis].extent >= 256
        && space.reads.iter().any(has_short_rows)
        && space.reads.iter().all(|read| read.moves_along(axis) || is_small(read))
}

/// The kept loop whose neighbouring cells share the most loads of the inner loops.
fn sharing_axis(space: &Space, vector_axis: usize) -> Option<usize> {
    let shared = |axis: usize| {
        let reads =
            space.reads.iter().filter(|read| !read.moves_along(axis) && varies_within_cell(space, read));
        reads.filter(|read| read.moves_along(vector_axis)).count()
    };
    let axes =
        (0..space.axes.len()).filter(|&axis| can_be_rows(space, axis, vector_axis) && shared(axis) > 0);
    // A large array is read once if the patch has all the rows that use it.
    let saves_passes = |axis: usize| {
        let is_large = |read: &Stream| space.footprint(read) > BEYOND_CACHE;
        space.reads.iter().any(|read| !read.moves_along(axis) && is_large(read))
            && !space.reads.iter().any(|read| read.moves_along(axis) && is_large(read))
    };
    axes.max_by_key(|&axis| {
        (shared(axis), saves_passes(axis), space.axes[axis].extent.min(3), Reverse(space.reach(axis)))
    })
}

fn cost_per_point(space: &Space, axis: usize, machine: Machine) -> f64 {
    let lanes = machine.lanes;
    let (extent, folded) = (space.axes[axis].extent, space.axes[axis].folded);
    let terms = space.points(true) as f64;
    let vectors = extent.div_ceil(lanes) as f64;
    let filled = extent as f64 / vectors;
    let access = |stream: &Stream, transposes: bool| {
        let each = match stream.stride(axis) {
            _ if stream.is_dense_along(axis) => 1.0,
            _ if stream.jumps_along(axis) => 1.0 + SCATTERED * filled / lanes as f64,
            0 => 0.5,
            stride if is_near(stride, stream.dtype) => {
                2.0 * (stride.abs() / stream.dtype.size() as i64) as f64
            }
            _ if transposes => TRANSPOSED,
            _ => 1.0 + SCATTERED * filled / lanes as f64,
        };
        if varies_within_cell(space, stream) { each } else { each / terms }
    };
    let reads = space.reads.iter().map(|read| access(read, transposing_axis(space, read, axis).is_some()));
    let stores = space.outputs.iter().map(|output| 1.5 * access(&output.stream, false));
    let masks = if !folded && space.is_guarded(axis) { 3.0 } else { 0.0 };
    let per_vector = 1.0 + space.term.cost() as f64 + masks + reads.chain(stores).sum::<f64>();
    let per_cell = if folded { ACROSS_LANES * space.foldings().count() as f64 } else { 0.0 };
    let per_row = if machine.interpreted { ROW } else { 0.0 };
    per_vector / filled + per_cell / terms + per_row / extent as f64
}
