//! Transformations that turn graph into more graph, and therefore compose: gradients and batching.

mod call_gradient;
mod contraction_gradient;
mod indexed_gradient;
mod slopes;
mod vjp;
mod vmap;

pub use vjp::NoGradient;
