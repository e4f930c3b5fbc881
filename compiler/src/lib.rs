//! The compiler of einfach: from a shaped [`Graph`](graph::Graph) to a plan of kernels.
//!
//! This crate is an implementation detail of `einfach`. It knows no tensor, spec, axis kind or line of the user's.

pub mod graph;
mod options;
pub mod order;
mod passes;
pub mod transform;

pub use self::options::{Layout, Options};
pub use self::passes::{Compilation, Trace, compile};
