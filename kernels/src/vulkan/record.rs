//! Writes steps into command buffers, with barriers only between launches that touch the same bytes.

use ash::vk;

use super::Gpu;
use super::dispatches::{Action, Gate, Step, Task};
use super::hazards::Hazards;
use super::memory::Memory;
use super::pipeline::Pipeline;
use super::queue::{Garbage, Queue};
use super::shader::{FIRST_COUNTER, FIRST_GROUP, PUSH_WORDS};
use crate::Error;

/// The most dispatches in one submission, so that the device starts on a long loop while the host records it.
const MOST_DISPATCHES: usize = 2048;

/// What recorded commands refer to.
#[derive(Clone, Copy)]
pub struct Targets<'a> {
    pub gpu: &'a Gpu,
    pub pipelines: &'a [Pipeline],
    /// The gates, and from byte `table` on the table of addresses.
    pub control: &'a Memory,
    pub table: usize,
    /// Whether dispatches in a branch heed their gates. They do not where the host has decided it.
    pub heeds_gates: bool,
}

pub struct Recorder<'a> {
    targets: Targets<'a>,
    queue: &'a mut Queue,
    /// Where command buffers are kept to be submitted again. Without it, each is submitted once.
    kept: Option<&'a mut Vec<vk::CommandBuffer>>,
    open: Option<Open>,
    constants: [u32; PUSH_WORDS],
    /// The number of enclosing repeats.
    depth: usize,
}

/// A command buffer that is being written.
struct Open {
    commands: vk::CommandBuffer,
    hazards: Hazards,
    bound: vk::Pipeline,
    work: u64,
    dispatches: usize,
}

impl<'a> Recorder<'a> {
    /// Records steps that do not stall, in these rounds of the repeats around them, and submits them.
    pub fn submit(
        targets: Targets<'a>,
        queue: &'a mut Queue,
        steps: &[Step],
        counters: &[u32],
        kept: Option<&'a mut Vec<vk::CommandBuffer>>,
    ) -> Result<(), Error> {
        let mut constants = [0; PUSH_WORDS];
        constants[FIRST_COUNTER..][..counters.len()].copy_from_slice(counters);
        let mut recorder = Recorder { targets, queue, kept, open: None, constants, depth: counters.len() };
        recorder.steps(steps).and_then(|()| recorder.close())
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), Error> {
        steps.iter().filter(|step| step.dispatches > 0).try_for_each(|step| match &step.action {
            Action::Launch(task) => self.task(task),
            Action::Repeat { count, body } => {
                self.depth += 1;
                for round in 0..*count {
                    self.constants[FIRST_COUNTER + self.depth - 1] = round as u32;
                    self.steps(body)?;
                }
                self.depth -= 1;
                Ok(())
            }
            Action::If { decide, then, otherwise, .. } => {
                decide.iter().try_for_each(|task| self.task(task))?;
                self.steps(then).and_then(|()| self.steps(otherwise))
            }
            Action::While { .. } | Action::Host(_) => unreachable!("these stall"),
        })
    }

    fn task(&mut self, task: &Task) -> Result<(), Error> {
        let Targets { gpu, pipelines, control, table, heeds_gates } = self.targets;
        let (device, pipeline) = (&gpu.device.0, *pipelines[task.code]);
        let address = control.address() + (table + 8 * task.table) as u64;
        self.constants[..FIRST_GROUP].copy_from_slice(&[address as u32, (address >> 32) as u32]);
        for (number, (first, groups)) in task.dispatches().enumerate() {
            let mut open = match self.open.take() {
                Some(open) => open,
                None => self.begin()?,
            };
            let commands = open.commands;
            if (number == 0 || task.takes_turns || open.dispatches == 0) && open.hazards.admit(&task.touches)
            {
                self.queue.barrier(commands, Default::default());
            }
            self.constants[FIRST_GROUP] = first;
            // SAFETY: the command buffer is recording, under the queue's lock. The plan is verified and the run has
            // checked its arguments, so the shader stays inside the blocks that the table points to.
            unsafe {
                if std::mem::replace(&mut open.bound, pipeline) != pipeline {
                    device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, pipeline);
                }
                let (layout, constants) = (gpu.pipelines.layout, bytemuck::cast_slice(&self.constants));
                device.cmd_push_constants(commands, layout, vk::ShaderStageFlags::COMPUTE, 0, constants);
                match task.gate.filter(|_| heeds_gates) {
                    Some(gate) => {
                        let offset = (gate + number) * size_of::<Gate>();
                        device.cmd_dispatch_indirect(commands, control.buffer(), offset as u64);
                    }
                    None => device.cmd_dispatch(commands, groups, 1, 1),
                }
            }
            open.work += task.work * u64::from(groups);
            open.dispatches += 1;
            let is_full = open.work >= gpu.limits.work || open.dispatches == MOST_DISPATCHES;
            self.open = Some(open);
            if is_full {
                self.close()?;
            }
        }
        Ok(())
    }

    fn begin(&mut self) -> Result<Open, Error> {
        let commands = self.queue.begin(match self.kept {
            Some(_) => vk::CommandBufferUsageFlags::SIMULTANEOUS_USE,
            None => vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT,
        })?;
        Ok(Open {
            commands,
            hazards: Hazards::default(),
            bound: vk::Pipeline::null(),
            work: 0,
            dispatches: 0,
        })
    }

    fn close(&mut self) -> Result<(), Error> {
        let Some(Open { commands, .. }) = self.open.take() else { return Ok(()) };
        let submitted = self.queue.end(commands).and_then(|()| self.queue.submit(commands));
        match &mut self.kept {
            Some(kept) => kept.push(commands),
            None => self.queue.retire(Garbage::Commands(commands)),
        }
        submitted.map(drop)
    }
}
