//! The notation and the solver, through the crate's public interface.

mod compile_time;
mod graph;
mod messages;
mod notation;
mod shuffle;
mod spaces;
mod tables;
