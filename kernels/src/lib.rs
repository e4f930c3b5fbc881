//! The kernel IR of einfach, and its CPU and Vulkan back ends.
//!
//! This crate is an implementation detail of `einfach`. It knows nothing of specs or gradients.

mod argument;
mod buffer;
mod caches;
pub mod cost;
mod cpu;
mod device;
mod dtype;
mod element;
mod error;
mod executable;
pub mod ir;
mod math;
mod options;
mod profile;
pub mod reference;
mod sorting;
#[cfg(test)]
mod testing;
mod verify;
#[cfg(feature = "vulkan")]
mod vulkan;

pub use argument::{Input, Output, view_offset};
pub use buffer::Buffer;
pub use device::Device;
pub use dtype::{DType, ParseDTypeError};
pub use element::Element;
pub use error::Error;
pub use executable::{Executable, Workspace};
pub use half::{bf16, f16};
pub use options::{InstructionSet, Options};
pub use profile::KernelProfile;
pub use sorting::Sorting;
