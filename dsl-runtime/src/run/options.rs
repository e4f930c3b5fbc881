//! The choices that a caller has in compiling.

use einfach_kernels::Device;
use einfach_kernels::cost::Machine;

use crate::Result;

/// How a [`Jit`](crate::Jit) or a [`Program`](crate::Program) is compiled.
///
/// ```
/// let options = einfach::Options::new().threads(1).optimize(false);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Options {
    threads: Option<usize>,
    optimize: bool,
    portable: bool,
    pub(crate) share_lengths: bool,
    pub(crate) cache_capacity: usize,
}

impl Options {
    /// The defaults: every core, and every optimisation.
    pub const fn new() -> Options {
        Options { threads: None, optimize: true, portable: false, share_lengths: true, cache_capacity: 64 }
    }

    /// The most CPU threads that a run uses, the caller's included. Results do not depend on it.
    pub const fn threads(self, threads: usize) -> Options {
        Options { threads: Some(threads), ..self }
    }

    /// Whether operations are simplified and fused. Without, each is a kernel of its own in the profile.
    pub const fn optimize(self, optimize: bool) -> Options {
        Options { optimize, ..self }
    }

    /// For how many combinations of arguments a [`Jit`](crate::Jit) or an [`Einsum`](crate::Einsum) keeps its
    /// compiled code. It forgets the one that was used longest ago. The default is 64.
    pub const fn cache_capacity(self, cache_capacity: usize) -> Options {
        Options { cache_capacity, ..self }
    }

    /// Whether work is fused and tiled for one typical processor, rather than for the caches of this one. Then every
    /// machine gets the same plan.
    pub const fn portable(self, portable: bool) -> Options {
        Options { portable, ..self }
    }

    /// Whether a [`Jit`](crate::Jit) serves many lengths from a few programs. Without, each shape is compiled, and the
    /// order of a sum does not depend on the calls that came before.
    pub const fn share_lengths(self, share_lengths: bool) -> Options {
        Options { share_lengths, ..self }
    }

    /// What the cost model knows of a device.
    pub(crate) fn machine(&self, device: &Device) -> Result<Machine> {
        if self.portable && device.is_cpu() {
            return Ok(einfach_compiler::Options::default().machine);
        }
        Ok(self.for_kernels().machine(device)?.0)
    }

    pub(crate) fn optimizes(&self) -> bool {
        self.optimize
    }

    pub(crate) fn for_kernels(&self) -> einfach_kernels::Options {
        einfach_kernels::Options { threads: self.threads, ..Default::default() }
    }
}

impl Default for Options {
    fn default() -> Options {
        Options::new()
    }
}
