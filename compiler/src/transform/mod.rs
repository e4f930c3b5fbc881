//! Transformations that turn graph into more graph, and therefore compose: gradients, batching, and lengths that
//! change.

mod call_gradient;
mod contraction_gradient;
pub mod elastic;
mod indexed_gradient;
mod slopes;
mod vjp;
mod vmap;

pub use vjp::NoGradient;
