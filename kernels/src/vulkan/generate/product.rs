//! Products in every semiring, by blocks in shared memory and patches in registers.
//!
//! The kept loops are sorted into rows, columns and batches, and the folded ones make up the depth. Each of the four
//! is numbered row-major, so a convolution or a permuted contraction is a matrix product with other addresses.

use super::arithmetic::fold;
use super::cast::{cast, constant, register_type};
use super::flat::{Cell, Flat, mentions};
use super::panel::Panel;
use super::point::{Patch, Point};
use super::{Generator, Refusal};
use crate::DType;
use crate::ir::{Bound, Fold, Product};
use crate::vulkan::limits::Limits;
use crate::vulkan::shader::{Form, Teamwork, Value};

/// A product with no more rows or columns than this is bound by memory, and runs as fused loops.
const THIN: usize = 8;
/// The most depth that one group folds, which bounds the rounding error of a sum and the time of a group.
const MOST_DEPTH: usize = 8192;
/// The least depth that is worth a group of its own.
const LEAST_DEPTH: usize = 128;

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
}

/// Where a group works.
pub struct Station<'s> {
    pub matrices: &'s Matrices,
    pub block: Block,
    /// The batch and the part; every other loop is 0.
    pub point: Point<'s>,
    /// The first row and the first column.
    pub corner: [Value<'s>; 2],
    /// The start of the depth, the number of steps, and the end of the depth.
    pub start: Value<'s>,
    pub steps: usize,
    pub end: Value<'s>,
}

impl Generator<'_> {
    pub(super) fn product(&mut self, product: &Product) -> Result<(), Refusal> {
        let flat = Flat::new(&product.to_nest(), product.epilogue.as_ref(), product.transient, self.counts);
        let matrices = Matrices::new(flat.clone()).filter(|matrices| matrices.dtype.is_float());
        let Some(mut matrices) = matrices else { return self.loops(flat) };
        if self.limits.naive {
            return self.naive_loops(flat);
        }
        let cooperation = self.cooperation(&matrices);
        let block = cooperation.map_or_else(|| matrices.block(self.limits), |cooperation| cooperation.block);
        let (depth, blocks) = (matrices.depth.size, matrices.blocks(block.sizes));
        let to_fill =
            (self.limits.occupancy / 2 / blocks.saturating_mul(block.threads)).min(depth / LEAST_DEPTH);
        let steps = depth.div_ceil(to_fill.max(depth.div_ceil(MOST_DEPTH))).div_ceil(block.depth);
        let parts = depth.div_ceil(steps * block.depth);
        let second = (parts > 1).then(|| self.split(&mut matrices.flat, parts));

        let (flat, threads) = (&matrices.flat, block.threads);
        let teamwork = if cooperation.is_some() { Teamwork::Matrices } else { Teamwork::None };
        let shader = self.shader(Form { threads, index: self.index_type_of(flat), teamwork });
        let [down, across] = [0, 1].map(|side| matrices.sides[side].axis.size.div_ceil(block.sizes[side]));
        let group = shader.group();
        let corner = [group / across % down * block.sizes[0], group % across * block.sizes[1]];
        let (batch, part) = (group / (down * across) % matrices.batch.size, group / blocks % parts);
        let mut point = Point::origin(&shader, flat.extents.len(), Patch::default());
        point = point.moved(&matrices.batch.loops, &flat.extents, batch);
        point.positions.push(part);
        let start = part * (steps * block.depth);
        let end = (start + steps * block.depth).min(depth);
        let station = Station { matrices: &matrices, block, point, corner, start, steps, end };
        match cooperation {
            Some(cooperation) => cooperation.multiply(&station),
            None => multiply_in_registers(&station),
        }
        let work = 2 * steps * block.depth * block.sizes[0] * block.sizes[1] / threads;
        self.launch(shader, blocks.saturating_mul(parts), work, flat.reads(), flat.written())?;
        second.map_or(Ok(()), |second| self.loops(second))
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
        if rows.size.min(columns.size) <= THIN || depth.size < 4 || batch.size == 0 {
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

    /// The block that costs least, counting the cells that hang over the edge, the loads, and idle invocations.
    fn block(&self, limits: &Limits) -> Block {
        let size = self.dtype.size();
        let sides: &[usize] = if size == 8 { &[64, 32, 16] } else { &[128, 64, 32, 16] };
        let all = sides.iter().flat_map(|&rows| sides.iter().map(move |&columns| [rows, columns]));
        let blocks = all.filter_map(|sizes| {
            let threads = sizes.map(|size| size / register_side(size)).iter().product();
            let fits = |depth: &usize| depth * (sizes[0] + sizes[1] + 8) * size <= limits.shared_bytes;
            let depth = [16, 8, 4].into_iter().filter(|&depth| depth < 2 * self.depth.size).find(fits)?;
            (32..=limits.threads).contains(&threads).then_some(Block { sizes, depth, threads })
        });
        let cost = |block: &Block| {
            let [rows, columns] = block.sizes;
            let loads =
                2 * (register_side(rows) + register_side(columns)) + 16 * (rows + columns) / block.threads;
            let each = register_side(rows) * register_side(columns) + loads;
            let parts = (self.depth.size / (4 * LEAST_DEPTH)).max(1);
            let invocations = self.blocks(block.sizes) as f64 * (block.threads * parts) as f64;
            invocations.max(limits.occupancy as f64 / 4.0) * each as f64
        };
        blocks.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("the smaller blocks fit every device")
    }
}

/// How many of the rows or columns of a block one invocation takes.
fn register_side(size: usize) -> usize {
    if size == 128 { 8 } else { 4 }
}

impl<'s> Station<'s> {
    /// Passes totals through `multiply` for each step of the depth, with that step's cells in the panels.
    /// The loads of one step are issued before the arithmetic of the last, which hides their latency.
    pub fn sweep(
        &self,
        panels: &[Panel<'s>; 2],
        totals: &[Value<'s>],
        multiply: impl FnOnce(&[Value<'s>]) -> Vec<Value<'s>>,
    ) -> Vec<Value<'s>> {
        let shader = self.point.shader;
        shader.repeat(shader.index(self.steps + 1), false, totals, |step, totals| {
            let fetched =
                panels.each_ref().map(|panel| panel.fetch(self, self.start + step * self.block.depth));
            let totals = shader.choose(!step.equals(0), totals, || multiply(totals));
            shader.barrier();
            panels.iter().zip(fetched).for_each(|(panel, cells)| panel.fill(&cells));
            shader.barrier();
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

    let fours = block.sizes.map(|size| register_side(size) / 4);
    let spread = block.sizes.map(|size| size / register_side(size));
    let seat = [shader.thread() / spread[1], shader.thread() % spread[1]];
    let columns = 4 * fours[1];
    let totals = station.sweep(&panels, &vec![neutral; 4 * fours[0] * columns], |totals| {
        shader.repeat(shader.uint(block.depth), shader.limits.unrolls, totals, |depth, totals| {
            let [left, right] = [0, 1].map(|side| -> Vec<Value<'s>> {
                let panel = &panels[side];
                let four = |k| panel.shared.load(depth * panel.stride + seat[side] + k * spread[side]);
                (0..fours[side])
                    .map(four)
                    .flat_map(|vector| (0..4).map(move |k| vector.component(k)))
                    .collect()
            });
            let step = |(at, &total): (usize, &Value<'s>)| {
                let (a, b) = (left[at / columns], right[at % columns]);
                if kind == Fold::Sum {
                    return a.fma(b, total);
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
