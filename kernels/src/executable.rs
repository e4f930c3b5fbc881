//! A plan, verified and compiled for a device.

use std::fmt;

use crate::buffer::Storage;
use crate::cost::{INTERPRETED_STEP, Machine};
use crate::device::Backend;
use crate::ir::Plan;
#[cfg(feature = "vulkan")]
use crate::vulkan;
use crate::{Buffer, Device, Error, Input, KernelProfile, Options, Output, cpu, profile, verify};

/// A plan, verified and compiled for a device. Several threads may run it at once, each in its own [`Workspace`].
pub struct Executable {
    plan: Plan,
    device: Device,
    options: Options,
    compiled: Compiled,
}

enum Compiled {
    Cpu(cpu::Executable),
    #[cfg(feature = "vulkan")]
    Vulkan(Box<vulkan::Executable>),
}

/// The memory in which a run keeps its intermediates. It holds nothing from one run to the next, and
/// serves any executable of its device that needs no more.
pub struct Workspace(Buffer, usize);

impl Workspace {
    /// A workspace of a given size.
    pub fn new(device: &Device, bytes: usize) -> Result<Workspace, Error> {
        let buffer = match &device.0 {
            Backend::Cpu => Buffer::for_overwrite(device, bytes)?,
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => Buffer(Storage::Vulkan(Box::new(vulkan::Memory::chained(gpu, bytes)?))),
        };
        Ok(Workspace(buffer, bytes))
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.1
    }
}

impl Executable {
    /// Verifies `plan` and compiles it.
    pub fn new(plan: Plan, device: &Device, options: &Options) -> Result<Executable, Error> {
        let alignments = verify::verify(&plan)?;
        let compiled = match &device.0 {
            Backend::Cpu => Compiled::Cpu(cpu::Executable::new(&plan, alignments, options.resolve()?)?),
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => Compiled::Vulkan(Box::new(vulkan::Executable::new(&plan, gpu)?)),
        };
        Ok(Executable { plan, device: device.clone(), options: *options, compiled })
    }

    /// What this was compiled from.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The text of the plan, with the time that the cost model expects of one call of each kernel.
    pub fn explain(&self) -> Result<String, Error> {
        let (machine, threads) = self.options.machine(&self.device)?;
        let expected = profile::expected(&self.plan.kernels, &machine, threads);
        let remarks = expected.iter().map(|kernel| format!("  (about {:.1} µs)", kernel.time / 1e3));
        let text = self.plan.annotated(remarks.collect()).to_string();
        Ok(match &self.compiled {
            Compiled::Cpu(_) => text,
            #[cfg(feature = "vulkan")]
            Compiled::Vulkan(compiled) => {
                format!("{}\ndispatches: {}\n", text.trim_end(), compiled.dispatch_count())
            }
        })
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The size in bytes of the workspace that a run needs.
    pub fn workspace_size(&self) -> usize {
        match &self.compiled {
            Compiled::Cpu(compiled) => compiled.workspace_size(),
            #[cfg(feature = "vulkan")]
            Compiled::Vulkan(compiled) => compiled.workspace_size(),
        }
    }

    /// A workspace of that size.
    pub fn workspace(&self) -> Result<Workspace, Error> {
        Workspace::new(&self.device, self.workspace_size())
    }

    /// Runs the plan, without allocating. Each argument must have at least the size that the plan gives it.
    /// If the arguments or the workspace do not fit, no output is touched. On Vulkan it only submits the work.
    pub fn run<'i, 'o>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Input<'i>>>,
        outputs: impl IntoIterator<Item = impl Into<Output<'o>>>,
        workspace: &mut Workspace,
    ) -> Result<(), Error> {
        let (inputs, outputs) = (inputs.into_iter(), outputs.into_iter());
        self.launch(&mut inputs.map(Into::into), &mut outputs.map(Into::into), workspace, None)
    }

    /// As [`run`](Executable::run), and measures each kernel.
    pub fn profile<'i, 'o>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Input<'i>>>,
        outputs: impl IntoIterator<Item = impl Into<Output<'o>>>,
        workspace: &mut Workspace,
    ) -> Result<Vec<KernelProfile>, Error> {
        let (inputs, outputs, mut measured) = (inputs.into_iter(), outputs.into_iter(), Vec::new());
        self.launch(
            &mut inputs.map(Into::into),
            &mut outputs.map(Into::into),
            workspace,
            Some(&mut measured),
        )?;
        let (machine, threads) = self.options.machine(&self.device)?;
        Ok(profile::report(&self.plan.kernels, &machine, threads, &mut measured.into_iter()))
    }

    /// `measured` receives the calls and the time of each kernel, each before its body.
    #[allow(unsafe_code)]
    fn launch(
        &self,
        inputs: &mut dyn Iterator<Item = Input<'_>>,
        outputs: &mut dyn Iterator<Item = Output<'_>>,
        workspace: &mut Workspace,
        measured: Option<&mut Vec<(u64, std::time::Duration)>>,
    ) -> Result<(), Error> {
        let (needed, given) = (self.workspace_size(), workspace.size());
        if given < needed {
            return Err(Error::WorkspaceTooSmall { needed, given });
        }
        match (&self.compiled, &mut workspace.0.0) {
            (Compiled::Cpu(compiled), Storage::Cpu(memory)) => {
                let (inputs, outputs) = (inputs.map(|it| it.0.on_host()), outputs.map(|it| it.0.on_host()));
                // SAFETY: an `Input` is a shared borrow and an `Output` a mutable one, which outlive this call.
                unsafe { compiled.run(inputs, outputs, memory, measured) }
            }
            #[cfg(feature = "vulkan")]
            (Compiled::Vulkan(compiled), Storage::Vulkan(memory)) if compiled.gpu() == memory.gpu() => {
                let (inputs, outputs) =
                    (inputs.map(|it| it.0.on_vulkan()), outputs.map(|it| it.0.on_vulkan()));
                // SAFETY: an `Output` is a mutable borrow, which outlives this call.
                unsafe { compiled.run(inputs, outputs, memory, measured) }
            }
            #[cfg(feature = "vulkan")]
            _ => Err(Error::Argument(format!(
                "the workspace is not on {}, where the program runs",
                self.device
            ))),
        }
    }
}

impl Options {
    /// What the cost model knows of a device under these options, and the threads that share its kernels.
    pub fn machine(&self, device: &Device) -> Result<(Machine, usize), Error> {
        match &device.0 {
            Backend::Cpu => {}
            #[cfg(feature = "vulkan")]
            Backend::Vulkan(gpu) => {
                return Ok((Machine { segment: gpu.limits.buffer_bytes, ..Machine::GPU }, 1));
            }
        }
        let choices = self.resolve()?;
        let mut machine = Machine::processor(choices.instruction_set);
        if !choices.generate_code {
            machine.least_step_time = INTERPRETED_STEP;
        }
        Ok((machine, choices.threads))
    }
}

impl fmt::Debug for Executable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Executable({} kernels on {})", self.plan.kernels.len(), self.device)
    }
}

impl fmt::Debug for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Workspace({} bytes)", self.size())
    }
}
