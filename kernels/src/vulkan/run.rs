//! One run of an executable: it submits what the device does alone, and steps through the rest on the host.

use std::time::{Duration, Instant};

use ash::vk;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::dispatches::{Action, Part, Step, dispatch_count};
use super::executable::Executable;
use super::memory::Memory;
use super::queue::Garbage;
use super::record::{Recorder, Targets};
use crate::ir::{Host, Place, View};
use crate::{Error, cpu};

/// The most dispatches of a recording that is kept. Longer loops are recorded anew on each run.
const MOST_KEPT: usize = 1 << 15;

/// Command buffers, and the memory that tells them where the arguments of a run are.
pub struct Recording {
    /// The gates, and then the table.
    pub control: Memory,
    /// What the table holds now.
    table: Vec<u64>,
    /// The commands of each stretch of steps between stalls, by the number of its first.
    commands: FxHashMap<(usize, usize), Vec<vk::CommandBuffer>>,
}

impl Recording {
    pub fn new(executable: &Executable) -> Result<Recording, Error> {
        let table = vec![0u64; executable.dispatches.table.len()];
        let control = Memory::new(&executable.gpu, executable.table_start() + size_of_val(&table[..]))?;
        // SAFETY: nobody else has the block yet.
        unsafe { control.write(0, bytemuck::cast_slice(&executable.dispatches.gates)) }?;
        Ok(Recording { control, table, commands: FxHashMap::default() })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let mut queue = self.control.gpu().queue();
        self.commands.values().flatten().for_each(|&commands| queue.retire(Garbage::Commands(commands)));
    }
}

pub struct Run<'a> {
    executable: &'a Executable,
    arguments: &'a [Option<&'a Memory>],
    workspace: &'a Memory,
    recording: &'a mut Recording,
    /// The rounds of the repeats that the host is stepping through.
    counters: SmallVec<[u32; 8]>,
}

impl<'a> Run<'a> {
    /// The executable must have checked the arguments.
    pub fn new(
        executable: &'a Executable,
        arguments: &'a [Option<&'a Memory>],
        workspace: &'a Memory,
        recording: &'a mut Recording,
    ) -> Run<'a> {
        Run { executable, arguments, workspace, recording, counters: SmallVec::new() }
    }

    /// As [`Executable::run`].
    pub fn start(mut self, measured: Option<&mut Vec<(u64, Duration)>>) -> Result<(), Error> {
        let Executable { dispatches, gpu, .. } = self.executable;
        self.point_table()?;
        let Some(measured) = measured else { return self.steps(&dispatches.steps) };
        *measured = vec![Default::default(); dispatches.kernels];
        gpu.wait()?;
        self.measure(&dispatches.steps, measured)
    }

    /// The block that a byte of a place is in, unless the place is empty, and the byte's place in that.
    fn locate(&self, place: Place, byte: usize) -> Option<(&Memory, usize)> {
        let Executable { inputs, dispatches, .. } = self.executable;
        Some(match place {
            Place::Input(index) => (self.arguments[index]?, byte),
            // The output after the last holds the gates.
            Place::Output(index) => {
                (self.arguments.get(inputs + index).map_or(Some(&self.recording.control), |it| *it)?, byte)
            }
            Place::Workspace => self.workspace.find(byte),
            Place::Scratch => self.workspace.find(dispatches.scratch + byte),
        })
    }

    /// Makes the table point to this run's memory, if it does not already.
    fn point_table(&mut self) -> Result<(), Error> {
        let mut has_changed = false;
        for (entry, &(place, byte)) in self.executable.dispatches.table.iter().enumerate() {
            let address = self.locate(place, byte).map_or(0, |(block, byte)| block.address() + byte as u64);
            has_changed |= std::mem::replace(&mut self.recording.table[entry], address) != address;
        }
        let Recording { control, table, .. } = &*self.recording;
        if has_changed {
            // SAFETY: this run has the recording to itself.
            unsafe { control.write(self.executable.table_start(), bytemuck::cast_slice(table)) }?;
        }
        Ok(())
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), Error> {
        steps.chunk_by(|a, b| !a.stalls && !b.stalls).try_for_each(|stretch| match stretch {
            [step] if step.stalls => self.on_host(step, Self::steps),
            _ => self.submit(stretch, true),
        })
    }

    /// Runs the steps one by one, and times each with the wait for it.
    fn measure(&mut self, steps: &[Step], measured: &mut [(u64, Duration)]) -> Result<(), Error> {
        for step in steps {
            let start = Instant::now();
            self.on_host(step, |run, body| run.measure(body, measured))?;
            self.executable.gpu.wait()?;
            let time = start.elapsed();
            for &Part { number: (kernel, launch), share } in &step.parts {
                measured[kernel].0 += u64::from(launch == 0);
                measured[kernel].1 += time.mul_f64(share);
            }
        }
        Ok(())
    }

    /// Follows the control flow of a step on the host, and gives its bodies to `run`.
    fn on_host(
        &mut self,
        step: &Step,
        mut run: impl FnMut(&mut Self, &[Step]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        match &step.action {
            Action::Launch(_) => self.submit(std::slice::from_ref(step), false),
            Action::Repeat { count, body } => (0..*count as u32).try_for_each(|round| {
                self.counters.push(round);
                run(self, body)?;
                self.counters.pop();
                Ok(())
            }),
            Action::If { flag, then, otherwise, .. } => {
                let branch = if self.holds(flag)? { then } else { otherwise };
                run(self, branch)
            }
            Action::While { flag, body } => {
                while self.holds(flag)? {
                    run(self, body)?;
                }
                Ok(())
            }
            Action::Host(host) => self.call(host),
        }
    }

    /// Submits steps that do not stall. `is_whole` says that they are a whole stretch, with its branches undecided.
    fn submit(&mut self, steps: &[Step], is_whole: bool) -> Result<(), Error> {
        let Executable { gpu, pipelines, .. } = self.executable;
        let Recording { control, commands, .. } = &mut *self.recording;
        let (mut queue, number) = (gpu.queue(), steps[0].parts[0].number);
        let is_kept = is_whole && self.counters.is_empty() && dispatch_count(steps) <= MOST_KEPT;
        if is_kept && let Some(recorded) = commands.get(&number) {
            return recorded.iter().try_for_each(|&commands| queue.submit(commands).map(drop));
        }
        let targets =
            Targets { gpu, pipelines, control, table: self.executable.table_start(), heeds_gates: is_whole };
        Recorder::submit(
            targets,
            &mut queue,
            steps,
            &self.counters,
            is_kept.then(|| commands.entry(number).or_default()),
        )
    }

    /// The block and the first byte of a view that has cells, noted as used by all work so far.
    fn settle(&self, view: &View) -> (&Memory, usize) {
        let (block, start) =
            self.locate(view.place, view.start).expect("a verified view lies inside its place");
        block.mark(self.executable.gpu.queue().latest());
        (block, start)
    }

    fn holds(&self, flag: &View) -> Result<bool, Error> {
        let (mut byte, (block, start)) = ([0], self.settle(flag));
        block.read(start, &mut byte)?;
        Ok(byte != [0])
    }

    fn call(&self, host: &Host) -> Result<(), Error> {
        let allocate = |views: &[View]| -> Result<Vec<cpu::Memory>, Error> {
            views.iter().map(|view| cpu::Memory::zeroed(view.cells() * view.dtype.size())).collect()
        };
        let (mut inputs, mut outputs) = (allocate(&host.inputs)?, allocate(&host.outputs)?);
        for (view, input) in host.inputs.iter().zip(&mut inputs).filter(|(view, _)| view.cells() > 0) {
            let (block, start) = self.settle(view);
            block.read(start, input.bytes_mut())?;
        }
        let inputs: Vec<&[u8]> = inputs.iter().map(cpu::Memory::bytes).collect();
        let mut outputs: Vec<&mut [u8]> = outputs.iter_mut().map(cpu::Memory::bytes_mut).collect();
        host.call(&inputs, &mut outputs)?;
        for (view, output) in host.outputs.iter().zip(outputs).filter(|(view, _)| view.cells() > 0) {
            let (block, start) = self.settle(view);
            // SAFETY: a verified plan writes only outputs and the workspace, which this run has borrowed mutably.
            unsafe { block.write(start, &output[..view.cells() * view.dtype.size()]) }?;
        }
        Ok(())
    }
}
