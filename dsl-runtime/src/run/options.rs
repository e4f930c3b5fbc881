//! The choices that a caller has in compiling.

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
    pub(crate) cache_capacity: usize,
}

impl Options {
    /// The defaults: every core, and every optimisation.
    pub const fn new() -> Options {
        Options { threads: None, optimize: true, cache_capacity: 64 }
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
