//! The fast path: machine code.
//!
//! A schedule becomes a [`Blueprint`], which says nothing of where the arrays lie, so equal layers share their
//! code. [`lower`] unrolls it into [`instruction`]s on numbered values, through [`steps`], [`memory`] and [`records`], and
//! [`builder`] hoists and shares them. [`homes`] decides what keeps a register across loops, [`allocate`] assigns the
//! others, and [`control`] runs the loops. Those two hand their instructions to the [`assembler`].
//!
//! All that is shared by every instruction set. [`target`] says what one must supply, and `x86` and `aarch64` supply it.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod allocate;
mod assembler;
mod blueprint;
mod builder;
mod compose;
mod control;
mod homes;
mod instruction;
mod lower;
mod mapping;
mod memory;
mod records;
mod steps;
mod target;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::mem::MaybeUninit;

use rustc_hash::FxHashMap;

use super::rounds::Rounds;
use super::schedule::{Schedule, Tasks};
use crate::InstructionSet;
use crate::cpu::Frame;
use crate::cpu::memory::LINE;
use crate::ir::Var;
use assembler::Assembler;
use blueprint::{Blueprint, Start, Traffic};
use builder::{Builder, Pool};
use target::{Arithmetic, Encode};

/// The most cursors of a kernel, whose starts are passed on the stack.
const MOST_CURSORS: usize = 256;
/// The most loops that tasks are made of. Each at least doubles their number.
const MOST_TASK_LOOPS: usize = 16;

/// Collects the code of one plan.
#[derive(Default)]
pub struct Generator {
    code: Vec<u8>,
    pool: Pool,
    /// Where each kernel starts in `code`.
    entries: FxHashMap<Blueprint, Option<usize>>,
}

/// Read-only executable memory: the constants, last to first, and then the code.
pub struct Mapping {
    memory: Option<mapping::Mapping>,
    code_start: usize,
}

/// A kernel and its arguments.
pub struct Call {
    entry: usize,
    /// A faster entry, for when these cursors start on a cache line.
    streaming: Option<(usize, Vec<usize>)>,
    starts: Vec<Start>,
    task_extents: Vec<usize>,
    pub tasks: Tasks,
}

impl Generator {
    /// `None` if the interpreter must run this. With `rounds`, the last loop runs in order.
    pub fn add(&mut self, schedule: &Schedule, rounds: Option<Rounds>, set: InstructionSet) -> Option<Call> {
        if !Builder::supports(set, &schedule.space.term) {
            return None;
        }
        let (blueprint, starts) = Blueprint::new(schedule, rounds, set);
        let mut steps = blueprint.reads.iter().filter_map(|port| port.lookup);
        if steps.any(|(step, _)| i32::try_from(step).is_err())
            || starts.len() > MOST_CURSORS
            || schedule.tasks.len() > MOST_TASK_LOOPS
        {
            return None;
        }
        let streaming = blueprint.streaming(&schedule.space).and_then(|streaming| {
            let ports = streaming.outputs.iter().filter(|(port, ..)| port.traffic == Traffic::Streaming);
            let cursors = ports.map(|(port, ..)| port.cursor).collect();
            Some((self.entry(streaming)?, cursors))
        });
        let task_extents = schedule.tasks.iter().map(|&axis| schedule.space.axes[axis].extent).collect();
        Some(Call {
            entry: self.entry(blueprint)?,
            streaming,
            starts,
            task_extents,
            tasks: schedule.all_tasks(),
        })
    }

    fn entry(&mut self, blueprint: Blueprint) -> Option<usize> {
        *self.entries.entry(blueprint).or_insert_with_key(|blueprint| {
            let listing = lower::lower(blueprint, &mut self.pool);
            let start = self.code.len();
            let entry = allocate::emit(blueprint, &listing, &mut self.code);
            let entry = entry.filter(|_| self.pool.bytes() + self.code.len() <= Assembler::REACH);
            if entry.is_none() {
                self.code.truncate(start);
            }
            entry
        })
    }

    /// `None` if the system refuses executable memory.
    pub fn finish(self) -> Option<Mapping> {
        let code_start = self.pool.bytes();
        let bytes = code_start + self.code.len();
        let fill = |memory: &mut [u8]| {
            self.pool.write(&mut memory[..code_start]);
            memory[code_start..].copy_from_slice(&self.code);
        };
        let memory =
            (!self.code.is_empty()).then(|| mapping::map_executable(bytes, fill)).transpose().ok()?;
        Some(Mapping { memory, code_start })
    }
}

impl Call {
    /// # Safety
    ///
    /// As for [`CompiledNest::run`](super::CompiledNest::run), and no other thread runs this task.
    #[inline]
    pub unsafe fn run(&self, mapping: &Mapping, frame: &Frame, mut task: usize) {
        let mut positions = [0; MOST_TASK_LOOPS];
        for (position, &extent) in positions.iter_mut().zip(&self.task_extents).rev() {
            (*position, task) = ((task % extent) as i64, task / extent);
        }
        let mut cursors = [MaybeUninit::<i64>::uninit(); MOST_CURSORS];
        for (cursor, start) in cursors.iter_mut().zip(&self.starts) {
            let offset = start.offset.eval(|var| match var {
                Var::Loop(task_loop) => positions[task_loop],
                Var::Counter(depth) => frame.counters[depth],
            });
            cursor.write(
                offset + start.origin.map_or(0, |origin| origin.base(frame).expose_provenance() as i64),
            );
        }
        let memory = mapping.memory.as_ref().expect("a plan with a call has code");
        // SAFETY: each cursor has a start, and so was written above.
        let is_aligned = |&cursor: &usize| unsafe { cursors[cursor].assume_init() } % LINE as i64 == 0;
        let entry = match &self.streaming {
            Some((entry, cursors)) if cursors.iter().all(is_aligned) => *entry,
            _ => self.entry,
        };
        let entry = memory[mapping.code_start + entry..].as_ptr();
        // SAFETY: a kernel starts there. It reads as many cursors as there are starts, and touches
        // only cells whose points meet the limits and guards, which lie in verified views.
        unsafe { Assembler::call(entry, cursors.as_ptr().cast()) }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Compiler;
    use crate::InstructionSet;
    use crate::cpu::Setup;
    use crate::ir::Place;
    use crate::testing::{Case, Profile};

    #[test]
    fn nests_that_differ_only_in_where_their_reads_lie_share_their_code() {
        let mut compiler = Compiler::default();
        for seed in 0..50 {
            let Case { mut nest, counts, .. } = Case::random(seed, &Profile::default());
            // Nothing runs, so the processor need not have these instructions.
            let setup = Setup {
                instruction_set: if cfg!(target_arch = "aarch64") {
                    InstructionSet::Neon
                } else {
                    InstructionSet::Avx512
                },
                generate_code: true,
                counters: &counts,
                serial: false,
            };
            compiler.add(&nest, &setup);
            let size = compiler.generator.code.len();
            for view in nest.reads.iter_mut().map(|read| &mut read.view) {
                if let Place::Input(index) = view.place {
                    (view.place, view.start) = (Place::Input(index + 1), view.start + 64);
                }
            }
            compiler.add(&nest, &setup);
            assert_eq!(compiler.generator.code.len(), size, "seed {seed}");
        }
        assert!(compiler.generator.entries.len() > 25);
    }
}
