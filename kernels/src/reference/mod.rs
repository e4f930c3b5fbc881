//! The plain meaning of the kernel IR, one scalar and one point at a time.
//!
//! The compiler folds constants with [`apply`], and the tests hold every fast path against [`run_nest`].

mod nest;
mod step;

pub use nest::{Cells, Memory, run_nest};
pub use step::{apply, binary};
