//! The CPU back end.
//!
//! [`Executable`] prepares each kernel of a verified plan once, and then runs them in a [`Frame`]. Every kernel
//! splits its work into blocks that do not depend on the number of threads, so neither do the results.

#![allow(unsafe_code)]

mod arithmetic;
mod executable;
mod frame;
mod indexed;
mod loops;
mod memory;
mod pool;
mod prefix;
mod product;
mod runner;
mod simulation;
mod sort;
mod step;

pub(crate) use executable::Executable;
pub(crate) use frame::{Frame, Needs, Setup};
pub(crate) use memory::Memory;
