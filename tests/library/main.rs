//! The operations, through the public interface, against naive loops and finite differences.
//!
//! They run on the device that `EINFACH_TEST_DEVICE` names, or else on the CPU.

mod check;
mod checks;
mod complex;
mod creation;
mod display;
mod edge_cases;
#[cfg(feature = "linalg")]
mod factorisations;
#[cfg(feature = "npz")]
mod files;
mod fourier;
mod gguf;
mod gradients;
mod indexing;
mod integers;
mod linalg;
mod numbers;
mod numeric;
mod pointwise;
mod quantized;
mod random;
mod ranking;
mod reductions;
mod saved;
mod scales;
mod spec_model;
mod specs;
mod winograd;
