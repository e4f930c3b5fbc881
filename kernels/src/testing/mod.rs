//! Random valid nests, and the check of a back end against the reference.

mod fenced;
mod nests;
mod random;
mod terms;

pub use fenced::run_fenced;
pub use nests::{Case, Profile};
pub use random::Random;
