//! The CPU back end.
//!
//! [`Program`] prepares each kernel of a verified plan once, and then runs them in a [`Frame`]. Every kernel
//! splits its work into blocks that do not depend on the number of threads, so neither do the results.

#![allow(unsafe_code)]

mod arithmetic;
mod frame;
mod indexed;
mod loops;
mod memory;
mod pool;
mod prefix;
mod product;
mod program;
mod runner;
mod sort;
mod step;

pub(crate) use frame::{Frame, Needs, Setup};
pub(crate) use memory::Memory;
pub(crate) use program::Program;
