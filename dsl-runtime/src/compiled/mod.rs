//! The ways to compile once and run often: a function of trees, a program with named arguments, and one spec.

mod einsum;
mod jit;
mod kinds;
mod lengths;
pub(crate) mod program;
mod traces;

pub use self::einsum::Einsum;
pub use self::jit::{Jit, jit};
pub use self::program::{
    Argument, Definition, Destination, Direction, Interface, Profile, Program, Source, Weights,
};
