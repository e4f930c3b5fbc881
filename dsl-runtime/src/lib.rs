//! The tensors, gradients and compiler of einfach.
//!
//! This crate is an implementation detail of `einfach`, which re-exports what users need.
//!
//! A [`Tensor`] is a node of the graph that users build. Reading one lists its history (`listing`), finds its
//! shapes (`solve`), turns it into a `graph` of primitives (`lower`), and compiles (`passes`) and runs that
//! (`computation`).

mod cache;
mod checking;
mod computation;
mod constants;
mod control;
mod convert;
mod data;
mod derivative;
mod device;
mod error;
mod eval;
mod formula;
mod graph;
mod hot_loop;
mod into_shape;
mod jit;
mod listing;
mod lower;
mod node;
mod notation;
mod operands;
mod operators;
mod ops;
mod options;
mod passes;
mod placement;
mod pointwise;
mod program;
mod read;
mod shaping;
mod solve;
mod spec;
mod text;
mod transform;
mod tree;
mod types;

#[doc(hidden)]
#[path = "private/mod.rs"]
pub mod __private;

pub use einfach_kernels::{DType, Element, KernelProfile, ParseDTypeError, bf16, f16};
pub use einfach_shape_inference::{Kind, ParseShapeError, Shape};

pub use self::control::control_depth;
pub use self::device::{Device, ParseDeviceError, Workspace};
pub use self::error::{Error, ErrorKind, Result};
pub use self::hot_loop::Einsum;
pub use self::into_shape::IntoShape;
pub use self::jit::Jit;
pub use self::node::Tensor;
pub use self::notation::CellFunction;
pub use self::operands::Operands;
pub use self::operations::*;
pub use self::ops::indexing::lenient;
pub use self::ops::neighbors::NearestNeighbors;
pub use self::options::Options;
pub use self::program::{Argument, Destination, Direction, Interface, Profile, Program, Source};
pub use self::spec::IntoSpec;
pub use self::tree::{Static, Tree, TreeRef, Visitor};

/// Every operation on tensors.
pub mod operations {
    pub use crate::__private::labels::dim;
    pub use crate::control::{checkpoint, cond, debug_print, host_function, scan, vmap, while_loop};
    pub use crate::convert::wrap;
    pub use crate::derivative::custom_gradient;
    pub use crate::jit::jit;
    pub use crate::notation::{
        concat, einmap, einmax, einmax_first, einmin, einmin_first, einsum, log_einsum, mean, min_plus,
        min_plus_first, outer_sum, select_by, stack, tropical, tropical_first,
    };
    pub use crate::operators::{
        equal, greater, greater_equal, less, less_equal, not_equal, select, stop_gradient,
    };
    pub use crate::ops::*;
    pub use crate::shaping::{offsets, stretch};
}
