//! Running a graph of tensors on a device, and reading its cells.

pub mod cache;
mod computation;
pub(crate) mod constants;
mod device;
mod display;
pub(crate) mod eval;
mod keeping;
mod literals;
mod options;
pub(crate) mod placement;
mod prepared;
mod read;
mod transfer;
mod workspaces;

pub(crate) use self::computation::{Computation, compile, plan};
pub use self::device::{Device, ParseDeviceError, Workspace};
pub use self::options::Options;
pub(crate) use self::prepared::{Prepared, Sites, captured};
pub(crate) use self::workspaces::Workspaces;
