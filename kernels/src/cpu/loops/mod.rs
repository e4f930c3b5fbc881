//! Fused loops: runs a [`Nest`] as generated machine code, or in a strip interpreter.
//!
//! A nest becomes a [`space::Space`] of loops and byte addresses around a [`lane_term::LaneTerm`]. Then [`peel`] may
//! cut off its borders, [`shape`] picks the patch of points that is computed at once, and [`schedule`] orders, cuts
//! and shares out the loops. Either path runs the result, and both round every pointwise step alike.
//! Before that, [`unroll`] may write out its short axes. A nest that has no long one may run as a table of shuffles.
//! With [`rounds`], generated code also runs a loop around the nest.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod generate;
mod interpret;
mod lane_term;
mod peel;
mod rounds;
mod schedule;
mod shape;
#[cfg(target_arch = "x86_64")]
mod shuffle;
mod space;
#[cfg(test)]
mod tests;
mod transposes;
mod unroll;

use super::{Frame, Needs, Setup};
use crate::cost;
use crate::ir::{Kernel, Loop, Nest};
use interpret::Interpreter;
use rounds::Rounds;
use schedule::Schedule;
use shape::Machine;
use space::Space;
use unroll::Unrolling;

/// Compiles the nests of one plan, whose machine code shares one mapping.
#[derive(Default)]
pub(crate) struct Compiler {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    generator: generate::Generator,
}

/// The machine code of a plan.
pub(crate) struct Code {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    mapping: generate::Mapping,
}

pub(crate) struct CompiledNest {
    passes: Vec<Pass>,
    partial_bytes: usize,
    /// The loops that may stop early, and the nanoseconds that it takes if none does.
    limited: Vec<Loop>,
    time: f64,
}

enum Pass {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    Generated(generate::Call),
    #[cfg(target_arch = "x86_64")]
    Shuffled(Box<shuffle::Shuffled>),
    Interpreted(Box<Interpreter>),
}

impl Compiler {
    pub fn add(&mut self, nest: &Nest, setup: &Setup) -> CompiledNest {
        let machine = Machine::new(setup);
        let space = Space::new(nest, setup.counters, machine);
        let limited: Vec<Loop> =
            nest.loops.iter().filter(|each| each.limit.is_some() && !setup.serial).cloned().collect();
        let time = || cost::Machine::typical(setup.instruction_set).time(&Kernel::Nest(nest.clone()));
        let time = if limited.is_empty() { f64::INFINITY } else { time() };
        let mut compiled = CompiledNest { passes: Vec::new(), partial_bytes: 0, limited, time };
        #[cfg(target_arch = "x86_64")]
        if let Some(shuffled) = space.as_ref().and_then(|space| shuffle::Shuffled::new(nest, space, setup)) {
            compiled.passes.push(Pass::Shuffled(Box::new(shuffled)));
            return compiled;
        }
        let pieces = space.into_iter().flat_map(|space| peel::peel(space, machine));
        for (piece, vector_axis) in pieces.flat_map(|piece| unroll::unroll(piece, machine)) {
            let (schedules, bytes) = schedule::plan(piece, vector_axis, machine, setup.serial);
            compiled.passes.extend(schedules.into_iter().map(|schedule| self.pass(schedule, setup)));
            compiled.partial_bytes = compiled.partial_bytes.max(bytes);
        }
        compiled
    }

    /// All the rounds of a repeat, or those of a while whose flag is true, if they can be one kernel.
    pub fn add_loop(&mut self, kernel: &Kernel, setup: &Setup) -> Option<CompiledNest> {
        let ((nest, rounds), machine) = (rounds::as_nest(kernel, setup.counters)?, Machine::new(setup));
        let schedule =
            schedule::in_rounds(Space::new(&nest, setup.counters, machine)?, machine, setup.serial);
        let passes = vec![self.generated(&schedule, Some(rounds), setup)?];
        Some(CompiledNest { passes, partial_bytes: 0, limited: Vec::new(), time: f64::INFINITY })
    }

    fn pass(&mut self, schedule: Schedule, setup: &Setup) -> Pass {
        self.generated(&schedule, None, setup)
            .unwrap_or_else(|| Pass::Interpreted(Box::new(Interpreter::new(schedule, setup.instruction_set))))
    }

    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
    fn generated(&mut self, schedule: &Schedule, rounds: Option<Rounds>, setup: &Setup) -> Option<Pass> {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if setup.generate_code {
            return self.generator.add(schedule, rounds, setup.instruction_set).map(Pass::Generated);
        }
        None
    }

    /// `None` if the system refuses executable memory.
    pub fn finish(self) -> Option<Code> {
        Some(Code {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            mapping: self.generator.finish()?,
        })
    }
}

/// The cycles of a nest on one thread, if its short axes would be unrolled or shuffled.
pub(crate) fn cycles_of_short_axes(nest: &Nest, setup: &Setup) -> Option<f64> {
    let machine = Machine::new(setup);
    let space = Space::new(nest, setup.counters, machine)?;
    #[cfg(target_arch = "x86_64")]
    if let Some(shuffled) = shuffle::Shuffled::new(nest, &space, setup) {
        return Some(shuffled.cycles());
    }
    Some(Unrolling::choose(&space, machine)?.cycles * space.points(false) as f64 * space.points(true) as f64)
}

impl CompiledNest {
    pub fn needs(&self) -> Needs {
        let private = self.passes.iter().map(|pass| match pass {
            #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
            Pass::Generated(_) => 0,
            #[cfg(target_arch = "x86_64")]
            Pass::Shuffled(_) => 0,
            Pass::Interpreted(interpreter) => interpreter.private_bytes(),
        });
        Needs { shared: self.partial_bytes, private: private.max().unwrap_or(0) }
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan that this was made from, and meets its needs. `code` comes from the
    /// compiler that made this.
    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(unused_variables))]
    pub unsafe fn run(&self, code: &Code, frame: &Frame) {
        let share = |each: &Loop| frame.extent(each) as f64 / each.extent as f64;
        let is_short = self.time * self.limited.iter().map(share).product::<f64>() < cost::LEAST_SHARED;
        let frame = &Frame { threads: if is_short { 1 } else { frame.threads }, ..*frame };
        for pass in &self.passes {
            match pass {
                #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
                Pass::Generated(call) => {
                    // SAFETY: the caller's promise, and each task runs once.
                    frame.for_each(call.tasks.count(frame), |frame, task| unsafe {
                        call.run(&code.mapping, frame, task)
                    });
                }
                #[cfg(target_arch = "x86_64")]
                // SAFETY: the caller's promise.
                Pass::Shuffled(shuffled) => unsafe { shuffled.run(frame) },
                Pass::Interpreted(interpreter) => {
                    // SAFETY: the caller's promise, and each task runs once.
                    frame.for_each(interpreter.tasks.count(frame), |frame, task| unsafe {
                        interpreter.run(frame, task)
                    });
                }
            }
        }
    }
}
