//! Random valid nests, and the check of a back end against the reference.

mod fenced;
mod nests;
mod random;
mod terms;

pub use nests::{Case, Profile};
pub use random::Random;
