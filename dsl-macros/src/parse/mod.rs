//! Reads Rust's syntax, and finds what in it concerns tensors.

mod bindings;
mod calls;
pub mod declared;
mod fields;
mod flow;
pub mod literal;
pub mod macros;
pub mod marks;
pub mod names;
pub mod outline;
mod scope;
mod sizes;
pub mod steps;
pub mod syntax;
mod types;
mod uses;

pub use flow::read;
