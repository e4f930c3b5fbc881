//! The tensors and operations of einfach, and the ways to run them.
//!
//! This crate is an implementation detail of `einfach`, which re-exports what users need.
//!
//! A [`Tensor`] is a node of the graph that users build. Reading one lists its history, finds its shapes, lowers it
//! to a graph of primitives, and has that compiled and run.

// Each of these imports only those above it.
mod error;

mod memo;

mod tensor;

mod args;

mod lower;

mod run;

mod tree;

mod ops;

mod compiled;

mod format;

#[doc(hidden)]
pub mod macro_support;

pub use einfach_kernels::{DType, Element, KernelProfile, ParseDTypeError, bf16, f16};
pub use einfach_shape_inference::{Kind, ParseShapeError, Shape};

pub use self::args::{IntoShape, IntoSpec, Operands};
pub use self::compiled::{
    Argument, Definition, Destination, Direction, Einsum, Interface, Jit, Profile, Program, Source, Weights,
};
pub use self::error::{Error, ErrorKind, Result};
pub use self::operations::*;
pub use self::ops::{
    CellFunction, NearestNeighbors, complex, control_depth, fft, inference, lenient, linalg, network, numeric,
};
pub use self::run::{Device, Options, ParseDeviceError, Workspace, cache};
pub use self::tensor::Tensor;
pub use self::tree::{Static, Tree, TreeRef, Visitor};

/// The operations of the prelude.
pub mod operations {
    pub use crate::args::wrap;
    pub use crate::compiled::jit;
    pub use crate::macro_support::dim;
    pub use crate::ops::prelude::*;
    pub use crate::tensor::operators::{
        equal, greater, greater_equal, less, less_equal, not_equal, scalar, select, stop_gradient,
    };
}
