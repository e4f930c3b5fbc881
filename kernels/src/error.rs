//! What can go wrong below the graph.

use std::fmt;

/// A failure to find a device, to allocate, or to compile or run a plan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The device cannot supply a block of memory.
    OutOfMemory {
        /// The size of the block.
        bytes: usize,
    },
    /// The device is unknown, missing or lost, or cannot do what is asked.
    Device(String),
    /// An option has a value that cannot be used.
    Option(String),
    /// The job is too large, or nests too deep.
    Limit(String),
    /// The plan breaks a rule of the IR, which is a bug in what made it.
    InvalidPlan(String),
    /// The arguments of a run do not fit the plan.
    Argument(String),
    /// The workspace is smaller than the plan needs.
    WorkspaceTooSmall {
        /// What the plan needs, in bytes.
        needed: usize,
        /// What the workspace has.
        given: usize,
    },
    /// A host function returned an error.
    Host {
        /// The function's name.
        name: String,
        /// What it returned.
        message: String,
    },
    /// A value of the run is not what the program requires.
    Check {
        /// What the plan's maker knows the check by.
        origin: usize,
        /// What is wrong.
        message: String,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::OutOfMemory { bytes } => write!(f, "out of memory: cannot allocate {bytes} bytes"),
            Error::Device(cause) | Error::Option(cause) | Error::Argument(cause) => f.write_str(cause),
            Error::Limit(cause) => write!(f, "the program cannot be compiled: {cause}"),
            Error::InvalidPlan(cause) => {
                write!(f, "this is a bug in einfach, which compiled the program to an invalid plan: {cause}")
            }
            Error::WorkspaceTooSmall { needed, given } => {
                write!(f, "the workspace has {given} bytes, but the program needs {needed}")
            }
            Error::Host { name, message } => write!(f, "the host function {name:?} failed: {message}"),
            Error::Check { message, .. } => f.write_str(message),
        }
    }
}

impl std::error::Error for Error {}
