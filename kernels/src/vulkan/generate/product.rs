//! Products in every semiring, by blocks in shared memory and patches in registers.
//!
//! The kept loops are sorted into rows, columns and batches, and the folded ones make up the depth. Each of the four
//! is numbered row-major, so a convolution or a permuted contraction is a matrix product with other addresses.

use super::arithmetic::fold;
use super::cast::{cast, constant, register_type};
use super::flat::{Cell, Flat, mentions};
use super::panel::{Fetched, Panel};
use super::point::{Patch, Point};
use super::{Generator, Refusal};
use crate::ir::{Bound, Fold, Product};
use crate::vulkan::limits::Limits;
use crate::vulkan::shader::{Form, Teamwork, Value};
use crate::{DType, Sorting};

/// A product with no more rows or columns than this is bound by memory, and runs as fused loops.
const THIN: usize = 8;
/// The most depth that one group folds, which bounds the rounding error of a sum and the time of a group.
const MOST_DEPTH: usize = 8192;
/// The least depth that is worth a group of its own.
const LEAST_DEPTH: usize = 128;
/// A device that fewer parts would fill is busy enough not to repay a second dispatch.
const FEWEST_PARTS: usize = 4;

/// Loops that are numbered together.
#[derive(Clone, Debug, Default)]
pub struct Axis {
    pub loops: Vec<usize>,
    pub size: usize,
}

/// One factor of a product.
pub struct Side {
    pub cell: Cell,
    /// The rows or the columns.
    pub axis: Axis,
    /// The conditions under which a cell of this factor takes part.
    pub guards: Vec<Bound>,
}

/// A product as a batch of matrix products.
pub struct Matrices {
    pub flat: Flat,
    pub kind: Fold,
    /// The type of the result.
    pub dtype: DType,
    /// The factor with the rows, and that with the columns.
    pub sides: [Side; 2],
    pub batch: Axis,
    pub depth: Axis,
    /// The conditions on both a row and a column, which apply to a finished cell.
    late_guards: Vec<Bound>,
}

/// The share of a product that a group takes in one step.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// The rows and the columns.
    pub sizes: [usize; 2],
    pub depth: usize,
    pub threads: usize,
    /// The rows and the columns that one invocation holds, unless it holds matrices.
    pub patch: [usize; 2],
}

/// Where a group works.
pub struct Station<'s> {
    pub matrices: &'s Matrices,
    pub block: Block,
    /// The batch and the part; every other loop is 0.
    pub point: Point<'s>,
    /// The first row and the first column.
    pub corner: [Value<'s>; 2],
    /// The start of the depth, and its end unless that is the end of a step.
    pub start: Value<'s>,
    pub end: Option<Value<'s>>,
    /// The number of steps, and the most that it can be.
    pub steps: (Value<'s>, usize),
}

impl Generator<'_> {
    pub(super) fn product(&mut self, product: &Product) -> Result<(), Refusal> {
        let flat = Flat::new(&product.to_nest(), product.epilogue.as_ref(), product.transient, self.counts);
        let matrices = Matrices::new(flat.clone()).filter(|matrices| matrices.dtype != DType::I64);
        let Some(mut matrices) = matrices else { return self.loops(flat) };
        if self.limits.naive {
            return self.naive_loops(flat);
        }
        let cooperation = self.cooperation(&matrices);
        let ranked = cooperation
            .map_or_else(|| matrices.ranked_blocks(self.limits, self.host.is_some()), |it| vec![it.block]);
        let Some(&first) = ranked.first() else { return self.loops(flat) };
        // The parts of the depth follow from the first block, so that every other sums in the same order.
        let (block, depth) = (ranked.get(self.rank).copied().unwrap_or(first), matrices.depth.size);
        let to_fill = self.limits.occupancy / 2 / matrices.blocks(first.sizes).saturating_mul(first.threads);
        let to_fill = if to_fill < FEWEST_PARTS { 1 } else { to_fill.min(depth / LEAST_DEPTH) };
        let parts = to_fill.max(depth.div_ceil(MOST_DEPTH));
        let steps = depth.div_ceil(parts).div_ceil(block.depth);
        let (length, blocks) = (steps * block.depth, matrices.blocks(block.sizes));
        let parts = depth.div_ceil(length);
        let second = self.split(&mut matrices.flat, parts)?;

        let (flat, threads, count) = (&matrices.flat, block.threads, blocks.saturating_mul(parts));
        let teamwork = if cooperation.is_some() { Teamwork::Matrices } else { Teamwork::None };
        let own = self.own_shader(Form { threads, index: self.index_type_of(flat), teamwork })?;
        self.each_block(&own, count, |group| {
            let [down, across] =
                [0, 1].map(|side| matrices.sides[side].axis.size.div_ceil(block.sizes[side]));
            let corner = [group / across % down * block.sizes[0], group % across * block.sizes[1]];
            let (batch, part) = (group / (down * across) % matrices.batch.size, group / blocks % parts);
            let mut point = Point::origin(group.shader, flat.extents.len(), Patch::default());
            point = point.moved(&matrices.batch.loops, &flat.extents, batch);
            point.positions.push(part);
            let (start, limit) = (part * length, matrices.depth.limit(&point, flat, &flat.guards));
            let end = (start + length).min(limit.unwrap_or(start.with_bits(depth as u64)));
            let taken = match limit.is_some() || parts * length >= depth + block.depth {
                true => (start.below(end).select(end - start, 0) + (block.depth - 1)) / block.depth,
                false => start.with_bits(steps as u64),
            };
            let is_wanted = (0..2).fold(group.shader.boolean(true), |is_wanted, side| {
                let limit = matrices.sides[side].axis.limit(&point, flat, &flat.body.writes[0].cell.bounds);
                limit.map_or(is_wanted, |limit| is_wanted & corner[side].below(limit))
            });
            let (end, steps) = ((depth % block.depth != 0).then_some(end), (taken, steps));
            let station = Station { matrices: &matrices, block, point, corner, start, end, steps };
            group.shader.when(is_wanted, || match cooperation {
                Some(cooperation) => cooperation.multiply(&station),
                None => multiply_in_registers(&station),
            });
        });
        self.conclude(own, count, 2 * length * block.sizes[0] * block.sizes[1] / threads, flat)?;
        second.map_or(Ok(()), |second| self.loops(second))
    }
}

impl Axis {
    /// A number of points past which `bounds` fail, if one of them stops the outermost loop at a length.
    fn limit<'s>(&self, origin: &Point<'s>, flat: &Flat, bounds: &[Bound]) -> Option<Value<'s>> {
        let outermost = *self.loops.first()?;
        let bound = bounds.iter().find(|bound| bound.index.loops().eq([(outermost, -1)]))?;
        let (last, extent) = (origin.evaluate(&bound.index), flat.extents[outermost]);
        Some(last.is_negative().select(last.with_bits(0), last.min(extent - 1) + 1) * (self.size / extent))
    }
}

impl Matrices {
    /// `None` if blocks would be wasted on it, or a condition ties a row, a column and the depth together.
    fn new(mut flat: Flat) -> Option<Matrices> {
        let factors =
            |flat: &Flat| [0, 1].map(|side| flat.body.reads[side].clone().expect("a factor is a cell"));
        let owners = |factors: &[Cell; 2], index| factors.each_ref().map(|cell| cell.depends_on(index));
        let (cells, result, kept) = (factors(&flat), flat.body.writes[0].clone(), flat.kept);
        flat.arrange(|index| {
            let steps = cells.each_ref().map(|cell| cell.distance(index));
            match index < kept {
                true => (owners(&cells, index), result.cell.step(index).unsigned_abs(), 0),
                false => ([true; 2], steps[0].min(steps[1]), steps[0]),
            }
        });

        let mut cells = factors(&flat);
        let axis = |belongs: &dyn Fn(usize) -> bool| {
            let loops: Vec<usize> = (0..flat.extents.len()).filter(|&index| belongs(index)).collect();
            Axis { size: loops.iter().map(|&index| flat.extents[index]).product(), loops }
        };
        let kept_by =
            |cells: &[Cell; 2], which| axis(&|index| index < flat.kept && owners(cells, index) == which);
        // Neighbouring invocations take neighbouring columns, so the result should run along those.
        let fastest =
            (0..flat.kept).min_by_key(|&index| flat.body.writes[0].cell.step(index).unsigned_abs())?;
        if owners(&cells, fastest) == [true, false] {
            cells.reverse();
        }
        let [rows, columns] = [[true, false], [false, true]].map(|which| kept_by(&cells, which));
        let batch =
            axis(&|index| index < flat.kept && cells[0].depends_on(index) == cells[1].depends_on(index));
        let depth = axis(&|index| index >= flat.kept);
        if rows.size.min(columns.size) <= THIN
            || depth.size < 4
            || batch.size == 0
            || cells.iter().any(|it| it.bytes.is_empty())
        {
            return None;
        }

        let (mut guards, mut late_guards) = ([Vec::new(), Vec::new()], Vec::new());
        for guard in &flat.guards {
            let names =
                |axis: &Axis| axis.loops.iter().any(|&index| mentions(std::slice::from_ref(guard), index));
            match (names(&rows), names(&columns)) {
                (true, true) if names(&depth) => return None,
                (true, true) => late_guards.push(guard.clone()),
                (true, false) => guards[0].push(guard.clone()),
                (false, true) => guards[1].push(guard.clone()),
                (false, false) => guards.iter_mut().for_each(|side| side.push(guard.clone())),
            }
        }
        let ([a, b], [a_guards, b_guards]) = (cells, guards);
        let sides = [
            Side { cell: a, axis: rows, guards: a_guards },
            Side { cell: b, axis: columns, guards: b_guards },
        ];
        Some(Matrices {
            flat,
            kind: result.fold?,
            dtype: result.cell.dtype,
            sides,
            batch,
            depth,
            late_guards,
        })
    }

    /// The number of blocks that cover the result.
    pub fn blocks(&self, sizes: [usize; 2]) -> usize {
        self.batch.size
            * self.sides[0].axis.size.div_ceil(sizes[0])
            * self.sides[1].axis.size.div_ceil(sizes[1])
    }

    /// The blocks that fit, all of one depth, by their cost: the cells that hang over the edge, the loads, and idle
    /// invocations. The group of a host has its usual size.
    fn ranked_blocks(&self, limits: &Limits, is_hosted: bool) -> Vec<Block> {
        let size = self.dtype.size();
        let sides = [(128, 8), (128, 4), (64, 8), (64, 4), (32, 4), (16, 4)];
        let blocks =
            sides.into_iter().flat_map(|rows| sides.map(|columns| [rows, columns])).filter_map(|both| {
                let (sizes, patch) = (both.map(|side| side.0), both.map(|side| side.1));
                let threads = sizes[0] / patch[0] * (sizes[1] / patch[1]);
                let room = limits.shared_bytes / if is_hosted { 2 } else { 1 };
                let fits = |depth: &usize| depth * (sizes[0] + sizes[1] + 8) * size <= room;
                let depth = [16, 8, 4].into_iter().filter(|&depth| depth < 2 * self.depth.size).find(fits)?;
                let is_group = if is_hosted {
                    threads == limits.group_size()
                } else {
                    (32..=limits.group_size()).contains(&threads)
                };
                let is_held =
                    patch[0] * patch[1] * (size / 4).pow(2) <= limits.patch.max(16 * (size / 4).pow(2));
                // What is fetched for the next step needs registers too.
                let is_fetched = depth * (sizes[0] + sizes[1]) <= 24 * threads;
                (is_group && is_held && is_fetched).then_some(Block { sizes, depth, threads, patch })
            });
        let cost = |block: &Block| {
            let ([rows, columns], [down, across]) = (block.sizes, block.patch);
            let each = down * across + 2 * (down + across) + 16 * (rows + columns) / block.threads;
            let parts = if is_hosted { 1 } else { (self.depth.size / (4 * LEAST_DEPTH)).max(1) };
            let invocations = self.blocks(block.sizes) as f64 * (block.threads * parts) as f64;
            invocations.max(limits.occupancy as f64 / 4.0) * each as f64
        };
        let mut blocks = Vec::from_iter(blocks);
        blocks.order_by(|block| cost(block).to_bits());
        let depth = blocks.first().map(|block| block.depth);
        blocks.retain(|block| Some(block.depth) == depth);
        blocks
    }
}

impl<'s> Station<'s> {
    /// Passes totals through `multiply` for each step of the depth, with that step's cells in the panels.
    /// The loads of the next step are issued before the arithmetic of this one, which hides their latency.
    pub fn sweep(
        &self,
        panels: &[Panel<'s>; 2],
        totals: &[Value<'s>],
        multiply: impl FnOnce(&[Value<'s>]) -> Vec<Value<'s>>,
    ) -> Vec<Value<'s>> {
        let (shader, (steps, most)) = (self.point.shader, self.steps);
        let fetch = |step: Value<'s>| {
            panels.each_ref().map(|panel| panel.fetch(self, self.start + step * self.block.depth))
        };
        let fill = |fetched: [Fetched<'s>; 2]| {
            panels.iter().zip(&fetched).for_each(|(panel, cells)| panel.fill(cells));
            shader.barrier();
        };
        fill(fetch(shader.index(0)));
        shader.repeat_at_most(most, steps, false, totals, |step, totals| {
            // The last step fetches itself again, which spares the loop a branch.
            let next = (most > 1).then(|| fetch((step + 1).min(steps - 1)));
            let totals = multiply(totals);
            shader.barrier();
            next.into_iter().for_each(fill);
            totals
        })
    }

    /// Runs `finish` on each `count` of the totals in turn. It is a loop that shifts the totals down, which keeps
    /// them in registers and a long epilogue from being repeated in the code.
    pub fn drain(&self, totals: &[Value<'s>], count: usize, finish: impl FnOnce(Value<'s>, &[Value<'s>])) {
        let shader = self.point.shader;
        shader.repeat(shader.uint(totals.len() / count), false, totals, |round, totals| {
            finish(round, &totals[..count]);
            [&totals[count..], &totals[totals.len() - count..]].concat()
        });
    }

    /// Finishes four neighbouring cells in a row of the block, the first in a column that is a multiple of four.
    pub fn finish_four(&self, row: Value<'s>, column: Value<'s>, totals: &[Value<'s>]) {
        let (shader, Matrices { flat, sides: [left, right], late_guards, kind, dtype, .. }) =
            (self.point.shader, self.matrices);
        let [row, column] =
            [(0, row), (1, column)].map(|(side, at)| self.corner[side] + at.resize(shader.form.index));
        let last = *right.axis.loops.last().expect("there are several columns");
        let width = if flat.extents[last] % 4 == 0 && !flat.is_guarded(last) { 4 } else { 1 };
        let point = self.point.clone().with_patch(Patch(vec![(last, width)]));
        let point = point.moved(&left.axis.loops, &flat.extents, row);
        self.drain(totals, width, |round, totals| {
            let column = column + round.resize(column.ty);
            shader.when(row.below(left.axis.size) & column.below(right.axis.size), || {
                let point = point.moved(&right.axis.loops, &flat.extents, column / width);
                let (counts, neutral) = (point.meets(late_guards), constant(shader, kind.neutral(*dtype)));
                point.finish(
                    flat,
                    &totals.iter().map(|&total| counts.select(total, neutral)).collect::<Vec<_>>(),
                );
            });
        });
    }
}

/// Each invocation folds a patch of up to 8 × 8 cells. Its rows and columns come in fours that lie a whole group's
/// worth apart, so that a subgroup reads consecutive vectors of shared memory.
fn multiply_in_registers<'s>(station: &Station<'s>) {
    let (shader, block, &Matrices { kind, dtype, ref sides, .. }) =
        (station.point.shader, station.block, station.matrices);
    let (ty, neutral) = (register_type(dtype), constant(shader, kind.neutral(dtype)));
    // The neutral value of a maximum does not cancel an infinity or a NaN, so padding there is marked by bits that
    // no cell keeps: those of one NaN.
    let marks_padding = kind != Fold::Sum && sides.iter().any(|side| !side.guards.is_empty());
    let padding = if marks_padding { shader.constant(ty.bits(), u64::MAX) } else { neutral };
    let convert = move |cell: Value<'s>, from: DType| {
        let cell = cast(cell, from, dtype);
        if !marks_padding {
            return cell;
        }
        let bits = cell.bitcast(ty.bits());
        bits.equals(padding).select(bits - 1, bits)
    };
    let panels = [0, 1].map(|side| Panel::new(station, side, padding, ty.size(), Box::new(convert)));

    let fours = block.patch.map(|side| side / 4);
    let spread = [0, 1].map(|side| block.sizes[side] / block.patch[side]);
    let seat = [shader.thread() / spread[1], shader.thread() % spread[1]];
    let columns = 4 * fours[1];
    let totals = station.sweep(&panels, &vec![neutral; 4 * fours[0] * columns], |totals| {
        shader.repeat(shader.uint(block.depth), shader.limits.unrolls, totals, |depth, totals| {
            let [left, right] = [0, 1].map(|side| -> Vec<Value<'s>> {
                let panel = &panels[side];
                let first = |k: usize| (depth * panel.stride + seat[side] + k * spread[side]) * 4;
                (0..fours[side])
                    .map(first)
                    .flat_map(|first| (0..4).map(move |k| panel.shared.load(first + k)))
                    .collect()
            });
            let step = |(at, &total): (usize, &Value<'s>)| {
                let (a, b) = (left[at / columns], right[at % columns]);
                if kind == Fold::Sum {
                    return if dtype.is_float() { a.fma(b, total) } else { a * b + total };
                }
                let folded = fold(kind, dtype, total, a.bitcast(ty) + b.bitcast(ty));
                if marks_padding {
                    (a.equals(padding) | b.equals(padding)).select(total, folded)
                } else {
                    folded
                }
            };
            totals.iter().enumerate().map(step).collect()
        })
    });
    station.drain(&totals, columns, |row, totals| {
        let row = (row / 4 * spread[0] + seat[0]) * 4 + row % 4;
        station.drain(totals, 4, |four, totals| {
            station.finish_four(row, (four * spread[1] + seat[1]) * 4, totals)
        });
    });
}
