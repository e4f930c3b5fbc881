//! The portable path: runs a formula one step at a time over tiles of a few hundred points.
//!
//! A tile is a stretch of the vector loop. Where that loop is short, it is several rows of it along the innermost
//! other kept loop, so that the cost of choosing a step is still spread thin. Guards are affine, so in each row
//! they leave one run of points. Loads and stores keep to that run, and the steps compute on stale lanes too.

mod cells;
mod lanes;
mod walk;

use super::formula::{Formula, Step};
use super::schedule::Schedule;
use crate::InstructionSet;
use crate::ir::{Affine, Op, Scalar, Val};
use lanes::Lanewise;

/// The most points in a tile. Its values then stay in the first-level cache.
const TILE: usize = 512;
const MOST_ROWS: usize = 32;

/// What fills a slot, which is the memory of one value of a tile.
enum Fill {
    /// `written` says that a store of the nest overwrites these cells.
    Read {
        read: usize,
        written: bool,
    },
    Index(Affine, crate::DType),
    Step(Lanewise, [usize; 3]),
}

/// A schedule, ready to interpret.
pub struct Interpreter {
    schedule: Schedule,
    /// The loop that a tile's rows run along, and the most rows.
    rows: Option<(usize, usize)>,
    /// The lanes in each row.
    pitch: usize,
    /// The lanes of a whole tile, and the distance between slots.
    lanes: usize,
    slot_bytes: usize,
    first_folded: usize,
    constants: Vec<(usize, Scalar)>,
    fills: Vec<(usize, Fill)>,
    /// For each output, the slot of its value, and how it folds.
    outputs: Vec<(usize, Option<Lanewise>)>,
    /// The first slot after the values. It is spare, and the accumulators of each level of partial sums follow.
    spare: usize,
}

impl Interpreter {
    pub fn new(schedule: Schedule, set: InstructionSet) -> Interpreter {
        let Schedule { space, shape, order, .. } = &schedule;
        let formula = &space.formula;
        let (slots, spare) = assign_slots(formula, space.outputs.iter().map(|output| output.value));
        let (mut constants, mut fills) = (Vec::new(), Vec::new());
        for ((step, dtype), &slot) in formula.steps.iter().zip(&slots) {
            match step {
                Step::Basic(Op::Const(scalar)) => constants.push((slot, *scalar)),
                &Step::Basic(Op::Read(read)) => {
                    fills.push((slot, Fill::Read { read, written: space.writes(&space.reads[read]) }))
                }
                Step::Basic(Op::Index(index)) => fills.push((slot, Fill::Index(index.clone(), *dtype))),
                _ => {
                    let operands = step.operands();
                    let code = lanes::compile(step, formula.dtype(operands[0]), *dtype, set);
                    let operands = [0, 1, 2].map(|at| slots[operands[at.min(operands.len() - 1)].0]);
                    fills.push((slot, Fill::Step(code, operands)));
                }
            }
        }
        let outputs = space.outputs.iter().map(|output| {
            let join = output.folding.map(|it| lanes::fold(it.fold, it.neutral.dtype, set));
            (slots[output.value.0], join)
        });
        let pitch = space.axes[shape.vector_axis].extent.min(TILE);
        let row_axis = order[..schedule.first_folded()].iter().rfind(|&&axis| axis != shape.vector_axis);
        let rows = row_axis.map(|&axis| (axis, (TILE / pitch).min(MOST_ROWS).min(space.axes[axis].extent)));
        let outputs = outputs.collect();
        let (lanes, first_folded) = (pitch * rows.map_or(1, |(_, most)| most), schedule.first_folded());

        let widest = formula.steps.iter().map(|&(_, dtype)| cells::lane_size(dtype)).fold(4, usize::max);
        let slot_bytes = (widest * lanes).next_multiple_of(64);
        Interpreter {
            schedule,
            rows,
            pitch,
            lanes,
            slot_bytes,
            first_folded,
            constants,
            fills,
            outputs,
            spare,
        }
    }

    pub fn task_count(&self) -> usize {
        self.schedule.task_count()
    }

    /// The memory of a thread's slots.
    pub fn private_bytes(&self) -> usize {
        let levels = 1 + self.schedule.space.axes.iter().filter(|axis| axis.fresh).count();
        (self.spare + 1 + levels * self.outputs.len()) * self.slot_bytes
    }
}

/// A slot for each value, and the number of slots. A slot is used again after the last step that reads it.
fn assign_slots(formula: &Formula, results: impl Iterator<Item = Val>) -> (Vec<usize>, usize) {
    let mut last_use = vec![0; formula.steps.len()];
    for (position, (step, _)) in formula.steps.iter().enumerate() {
        step.operands().iter().for_each(|operand| last_use[operand.0] = position);
    }
    results.for_each(|result| last_use[result.0] = usize::MAX);
    let (mut slots, mut free, mut count) = (Vec::<usize>::new(), Vec::new(), 0);
    for (position, (step, _)) in formula.steps.iter().enumerate() {
        // Constants are filled in once, before all tiles, so they share with nothing.
        let reused = if formula.as_const(Val(position)).is_some() { None } else { free.pop() };
        slots.push(reused.unwrap_or(count));
        count += usize::from(reused.is_none());
        for operand in step.operands() {
            if last_use[operand.0] == position && formula.as_const(operand).is_none() {
                free.push(slots[operand.0]);
                last_use[operand.0] = usize::MAX;
            }
        }
    }
    (slots, count)
}
