//! The kernel IR of einfach, and its CPU and Vulkan back ends.
//!
//! This crate is an implementation detail of `einfach`. It knows nothing of specs or gradients.

mod dtype;
pub mod ir;
pub mod reference;

pub use dtype::DType;
