//! Copies, sums and products of many axes that are shorter than a vector.
//!
//! The lanes of a vector are neighbouring cells of the result, whichever loops they belong to. For each term, the cells
//! that those lanes read lie in a few *windows* of an operand, which masked loads join for one shuffle. The pattern repeats after a
//! *period* of a few vectors, so it is a small table. `plan` makes it, and `run` follows it.

mod plan;
mod run;

use self::plan::{Axis, Pass};
use super::shape::Machine;
use super::space::{Origin, Space};
use super::unroll::Unrolling;
use crate::cpu::pool::blocks_for;
use crate::cpu::{Frame, Setup};
use crate::ir::{Affine, Binary, Fold, Nest, Op, Store, Val};
use crate::{DType, InstructionSet, Sorting};

/// Fewer points do not repay the tables.
const LEAST_POINTS: usize = 1 << 13;
const MOST_TERMS: usize = 64;
/// The cycles that are worth a task.
const GRAIN: f64 = 16e3;

pub(super) struct Shuffled {
    /// Of the two operands and the result: where each lies, and its address in bytes.
    arrays: [(Origin, Affine); 3],
    passes: Vec<Pass>,
    kernel: run::Kernel,
}

impl Shuffled {
    /// `None` unless this is quicker than vectors along one loop, with or without unrolling.
    pub fn new(nest: &Nest, space: &Space, setup: &Setup) -> Option<Shuffled> {
        let (machine, points) = (Machine::new(setup), space.points(false).saturating_mul(space.points(true)));
        let ([store], [output]) = (&nest.stores[..], &space.outputs[..]) else { return None };
        let (dtype, is_product) = (store.access.view.dtype, is_product(nest, store)?);
        let is_plain = space.guards.is_empty()
            && space.axes.iter().all(|axis| axis.limits.is_empty())
            && space.streams().all(|stream| stream.guards.is_empty())
            && space.reads.len() <= 1 + usize::from(is_product)
            && !space.reads.iter().any(|read| space.writes(read));
        if setup.instruction_set == InstructionSet::Portable
            || setup.prefers_generated()
            || !is_plain
            || points < LEAST_POINTS
            || space.points(true) > MOST_TERMS
        {
            return None;
        }
        let unrolled = Unrolling::choose(space, machine).map(|it| it.cycles);
        let rival = unrolled.unwrap_or_else(|| Unrolling::plain_cycles(space, machine)) * points as f64;
        if rival < 3.0 * (points * dtype.size() / 4 / machine.lanes) as f64 {
            return None;
        }
        // The smaller operand goes second, where one shuffle may serve several periods.
        let mut streams = [space.reads.first()?, space.reads.last()?, &output.stream];
        streams[..2].order_by(|read| std::cmp::Reverse(space.footprint(read)));
        let axes = |folded: bool| {
            let own = (0..space.axes.len()).filter(|&axis| space.axes[axis].folded == folded);
            Vec::from_iter(own.map(|axis| Axis {
                extent: space.axes[axis].extent,
                steps: streams.map(|it| it.stride(axis) / 4),
            }))
        };
        let form = plan::Form {
            lanes: machine.lanes,
            cell: dtype.size() / 4,
            operands: 1 + usize::from(is_product),
        };
        let passes = form.passes(axes(false), &axes(true))?;
        let arrays = streams.map(|stream| (stream.origin, stream.address.clone()));
        let kernel = run::kernel(setup.instruction_set, dtype.size() == 8, is_product);
        Some(Shuffled { arrays, passes, kernel }).filter(|shuffled| shuffled.cycles() < rival)
    }

    /// The estimate for one thread.
    pub fn cycles(&self) -> f64 {
        self.passes.iter().map(|pass| pass.cycles).sum()
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from.
    pub unsafe fn run(&self, frame: &Frame) {
        for pass in &self.passes {
            let share = pass.periods.div_ceil(blocks_for((pass.cycles / GRAIN) as usize)).next_multiple_of(8);
            frame.for_each(pass.periods.div_ceil(share), |frame, task| {
                let origins = self.arrays.each_ref().map(|(origin, address)| {
                    origin.base(frame).wrapping_offset(frame.eval(address) as isize).cast::<f32>()
                });
                // SAFETY: the kernel is that of this processor, the table reaches only the cells of the nest's points,
                // and no two periods share a cell of the result.
                unsafe { (self.kernel)(pass, origins, task * share..pass.periods.min((task + 1) * share)) }
            });
        }
    }
}

/// Whether the term is a product of two cells, or else one cell. Any other gives `None`.
fn is_product(nest: &Nest, &Store { ref access, value, fold, accumulate }: &Store) -> Option<bool> {
    let is_read = |value: Val| matches!(nest.term.op(value), Op::Read(_));
    let is_float = matches!(access.view.dtype, DType::F32 | DType::F64);
    match (nest.term.op(value), fold) {
        _ if accumulate => None,
        (Op::Read(_), None) => {
            (access.view.dtype.size() >= 4 && nest.kept == nest.loops.len()).then_some(false)
        }
        (Op::Read(_), Some(Fold::Sum)) => is_float.then_some(false),
        (&Op::Binary(Binary::Mul, a, b), None | Some(Fold::Sum)) => {
            (is_float && is_read(a) && is_read(b) && (fold.is_some() || nest.kept == nest.loops.len()))
                .then_some(true)
        }
        _ => None,
    }
}
