//! A plan compiled for a device, and the checks of its arguments.

use std::sync::Mutex;
use std::time::Duration;

use smallvec::SmallVec;

use super::dispatches::{Dispatches, dispatch_count};
use super::generate::ALIGNMENT;
use super::memory::Memory;
use super::pipeline::Pipeline;
use super::run::{Recording, Run};
use super::{Gpu, lock, tuning};
use crate::Error;
use crate::ir::{Plan, Product};

pub struct Executable {
    pub(super) dispatches: Dispatches,
    pub(super) pipelines: Vec<Pipeline>,
    /// The size of each input, and then of each output.
    sizes: Vec<usize>,
    pub(super) inputs: usize,
    /// One for each run that has been in progress at once.
    idle: Mutex<Vec<Recording>>,
    pub(super) gpu: Gpu,
}

impl Executable {
    /// The plan must have been verified.
    pub fn new(plan: &Plan, gpu: &Gpu) -> Result<Executable, Error> {
        Executable::with_blocks(plan, gpu, &|product, counts| tuning::best_rank(gpu, product, counts))
    }

    /// `rank_of` is as in [`Dispatches::new`].
    pub(super) fn with_blocks(
        plan: &Plan,
        gpu: &Gpu,
        rank_of: &dyn Fn(&Product, &[usize]) -> usize,
    ) -> Result<Executable, Error> {
        let mut dispatches = Dispatches::new(plan, &gpu.limits, rank_of)
            .map_err(|refusal| Error::Device(format!("{gpu:?} {refusal}")))?;
        let pipelines = gpu.pipelines_of(&std::mem::take(&mut dispatches.codes))?;
        let (sizes, inputs) = ([&plan.inputs[..], &plan.outputs].concat(), plan.inputs.len());
        Ok(Executable { dispatches, pipelines, sizes, inputs, idle: Mutex::default(), gpu: gpu.clone() })
    }

    pub fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    /// Those of one run, with both sides of each branch, and without those of loops that test a flag.
    pub fn dispatch_count(&self) -> usize {
        dispatch_count(&self.dispatches.steps)
    }

    pub fn workspace_size(&self) -> usize {
        self.dispatches.workspace
    }

    /// Submits a run. With `measured`, it waits for each kernel, and notes its calls and its time.
    /// An argument that is `None` is on the CPU.
    ///
    /// # Safety
    ///
    /// Nothing else uses the outputs during the call, as if they were borrowed mutably.
    pub unsafe fn run<'i, 'o>(
        &self,
        inputs: impl Iterator<Item = Option<&'i Memory>>,
        outputs: impl Iterator<Item = Option<&'o Memory>>,
        workspace: &mut Memory,
        measured: Option<&mut Vec<(u64, Duration)>>,
    ) -> Result<(), Error> {
        let mut arguments = SmallVec::<[Option<&Memory>; 32]>::new();
        self.accept("input", &self.sizes[..self.inputs], inputs, &mut arguments)?;
        self.accept("output", &self.sizes[self.inputs..], outputs, &mut arguments)?;
        let idle = lock(&self.idle).pop();
        let mut recording = idle.map_or_else(|| Recording::new(self), Ok)?;
        let result = Run::new(self, &arguments, workspace, &mut recording).start(measured);
        let latest = self.gpu.queue().latest();
        arguments
            .iter()
            .flatten()
            .copied()
            .chain([&*workspace, &recording.control])
            .for_each(|block| block.mark(latest));
        // After a failure the recording may be incomplete.
        result?;
        lock(&self.idle).push(recording);
        self.gpu.instance.check()
    }

    /// Checks arguments against their sizes. One of no bytes may be anywhere.
    fn accept<'a: 'b, 'b>(
        &self,
        kind: &str,
        sizes: &[usize],
        given: impl Iterator<Item = Option<&'a Memory>>,
        arguments: &mut SmallVec<[Option<&'b Memory>; 32]>,
    ) -> Result<(), Error> {
        let (gpu, first) = (&self.gpu, arguments.len());
        for (number, lent) in given.enumerate() {
            let needed = sizes.get(number).copied().unwrap_or(0);
            let fault = match lent {
                _ if needed == 0 => {
                    arguments.push(None);
                    continue;
                }
                None => format!("is on cpu, but the program runs on {gpu}"),
                Some(memory) if memory.gpu() != gpu => {
                    format!("is on {}, but the program runs on {gpu}", memory.gpu())
                }
                Some(memory) if memory.len() < needed => {
                    format!("has {} bytes, but needs {needed}", memory.len())
                }
                Some(memory) => {
                    arguments.push(Some(memory));
                    continue;
                }
            };
            return Err(Error::Argument(format!("{kind} {number} {fault}")));
        }
        match arguments.len() - first {
            count if count == sizes.len() => Ok(()),
            count => Err(Error::Argument(format!(
                "the program has {} {kind}s, but {count} were given",
                sizes.len()
            ))),
        }
    }

    pub(super) fn table_start(&self) -> usize {
        size_of_val(&self.dispatches.gates[..]).next_multiple_of(ALIGNMENT)
    }
}
