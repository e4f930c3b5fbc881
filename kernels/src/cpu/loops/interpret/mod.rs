//! The portable path: runs a lane term one step at a time over strips of up to a thousand points.
//!
//! A strip is a stretch of the vector loop. Where that loop is short, it is several rows of it along the innermost
//! other kept loop, so that the cost of choosing a step is still spread thin. Guards are affine, so in each row
//! they leave one run of points. Loads and stores keep to that run, and the steps compute on stale lanes too.
//!
//! A step costs about as much as its loads and stores, so values move as little as they can. One that is the same in
//! all lanes fills a single chunk, a bitcast shares its operand's lanes, and dense cells are used where they lie.

mod cells;
mod lanes;
mod slots;
mod walk;

use super::lane_term::Step;
use super::schedule::{Schedule, Tasks};
use super::space::Output;
use crate::cpu::memory::LINE;
use crate::ir::{Affine, Op, Scalar};
use crate::{DType, InstructionSet};
use lanes::{CHUNK, Lanewise, Source};
use slots::Slots;

/// The most bytes of one value of a strip. The few that are live at once then stay in the first-level cache.
const STRIP_BYTES: usize = 4096;
const MOST_ROWS: usize = 32;

/// What fills a slot, which is the memory of one value of a strip.
enum Fill {
    Read {
        read: usize,
        /// Whether a store of the nest overwrites these cells.
        written: bool,
        /// Whether an output takes the value, and so needs all its lanes.
        is_result: bool,
    },
    Lookup {
        read: usize,
        /// The slot of the positions.
        positions: usize,
    },
    Index(Affine, DType),
    Step {
        code: Lanewise,
        operands: [usize; 3],
        /// The output whose cells may take the slot's place.
        output: Option<usize>,
    },
}

/// A schedule, ready to interpret.
pub struct Interpreter {
    schedule: Schedule,
    pub tasks: Tasks,
    /// The loop that a strip's rows run along, and the most rows.
    rows: Option<(usize, usize)>,
    /// The lanes in each row.
    pitch: usize,
    /// The lanes of a whole strip, and the distance between slots.
    lanes: usize,
    slot_bytes: usize,
    first_folded: usize,
    /// The slot of each constant, and whether it needs all its lanes.
    constants: Vec<(usize, Scalar, bool)>,
    fills: Vec<(usize, Fill)>,
    /// For each output, the slot of its value, and how it folds.
    outputs: Vec<(usize, Option<Lanewise>)>,
    /// The first slot after the values. It is spare, and the accumulators of each level of partial sums follow.
    spare: usize,
}

impl Interpreter {
    pub fn new(schedule: Schedule, set: InstructionSet) -> Interpreter {
        let Schedule { space, shape, order, .. } = &schedule;
        let term = &space.term;
        let Slots { of_value: slots, count: spare, is_result } = Slots::new(space);
        let in_place = space.reads.iter().any(|read| space.writes(read));
        let (mut constants, mut fills) = (Vec::new(), Vec::new());
        for (value, (step, dtype)) in term.steps.iter().enumerate() {
            let (slot, is_result) = (slots[value], is_result[value]);
            match step {
                Step::Basic(Op::Bitcast(_)) => {}
                Step::Basic(Op::Const(scalar)) => constants.push((slot, *scalar, is_result)),
                &Step::Basic(Op::Read(read)) => fills
                    .push((slot, Fill::Read { read, written: space.writes(&space.reads[read]), is_result })),
                &Step::Basic(Op::Lookup { read, position, .. }) => {
                    fills.push((slot, Fill::Lookup { read, positions: slots[position.0] }))
                }
                Step::Basic(Op::Index(index)) => fills.push((slot, Fill::Index(index.clone(), *dtype))),
                _ => {
                    let operands = step.operands();
                    let code = lanes::compile(step, term.dtype(operands[0]), *dtype, set);
                    let operands = [0, 1, 2].map(|at| slots[operands[at.min(operands.len() - 1)].0]);
                    let stores = |output: &Output| {
                        slots[output.value.0] == slot
                            && output.folding.is_none()
                            && output.stream.guards.is_empty()
                    };
                    // In place, a later read could find cells that the step has overwritten.
                    let output = space.outputs.iter().position(stores).filter(|_| is_result && !in_place);
                    fills.push((slot, Fill::Step { code, operands, output }));
                }
            }
        }
        let outputs = space.outputs.iter().map(|output| {
            let join = output.folding.map(|it| lanes::fold(it.fold, it.neutral.dtype, set));
            (slots[output.value.0], join)
        });
        let widest = term.steps.iter().map(|&(_, dtype)| cells::lane_size(dtype)).fold(4, usize::max);
        // A fold pays for each lane of its accumulators, to clear it and to join it.
        let strip = STRIP_BYTES / widest / if space.foldings().next().is_some() { 2 } else { 1 };
        let pitch = space.axes[shape.vector_axis].extent.min(strip);
        let row_axis = order[..schedule.first_folded()].iter().rfind(|&&axis| axis != shape.vector_axis);
        let rows = row_axis.map(|&axis| (axis, (strip / pitch).min(MOST_ROWS).min(space.axes[axis].extent)));
        let outputs = outputs.collect();
        let (lanes, first_folded) = (pitch * rows.map_or(1, |(_, most)| most), schedule.first_folded());
        let slot_bytes = widest * lanes.next_multiple_of(CHUNK);
        Interpreter {
            tasks: schedule.all_tasks(),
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

    /// The bytes of the table of [`Source`]s, one for each value's slot, with which a thread's memory begins.
    fn table_bytes(&self) -> usize {
        (self.spare * size_of::<Source>()).next_multiple_of(LINE)
    }

    /// The memory of a thread: the table, and then the slots.
    pub fn private_bytes(&self) -> usize {
        let levels = 1 + self.schedule.space.axes.iter().filter(|axis| axis.fresh).count();
        self.table_bytes() + (self.spare + 1 + levels * self.outputs.len()) * self.slot_bytes
    }
}
