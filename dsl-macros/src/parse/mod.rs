//! Reads Rust's syntax, and finds what in it concerns tensors.

pub mod declared;
mod flow;
pub mod literal;
pub mod macros;
pub mod names;
mod scope;
pub mod steps;
pub mod syntax;
mod types;
mod uses;

pub use flow::read;
