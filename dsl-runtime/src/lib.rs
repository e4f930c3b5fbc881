//! The tensors, gradients and compiler of einfach.
//!
//! This crate is an implementation detail of `einfach`, which re-exports what users need.

pub mod graph;
pub mod passes;
pub mod transform;
