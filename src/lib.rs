//! An einsum language embedded in Rust, with inferred shapes, exact gradients and fused kernels.
//!
//! ```
//! use einfach::prelude::*;
//!
//! fn main() -> einfach::Result<()> {
//!     let a = tensor!([[1.0, 2.0], [3.0, 4.0]]);
//!     let b = Tensor::from(einfach::ndarray::array![[5.0f32, 6.0], [7.0, 8.0]]);
//!     let c = tensor!(einsum("ij;jk=>ik", a, b) + 1.0);
//!     let da = tensor!(einmax("ij=>", c)).grad(&a);
//!     let (c, da) = (c, da).eval()?;
//!     assert_eq!(c.to_vec::<f32>()?, [20.0, 23.0, 44.0, 51.0]);
//!     assert_eq!(da.to_vec::<f32>()?, [0.0, 0.0, 6.0, 8.0]);
//!     Ok(())
//! }
//! ```
//!
//! - A [`Tensor`] has batch, input and output axes. Operations only build a graph, and never fail: a mistake
//!   comes out as an [`Error`], with its file and line, when a value or a shape is read.
//! - [`einsum`] and its kin take a spec, which [`tensor!`] and [`op`] check when the crate compiles.
//! - [`Tensor::grad`] builds more graph, and [`jit`] compiles a function of [`Tree`](trait@Tree)s once for many calls.

extern crate self as einfach;

pub mod axes;
mod batches;
#[cfg(doctest)]
mod book;
#[cfg(feature = "mpi")]
pub mod distributed;
pub mod files;
pub mod nn;
pub mod optim;
mod params;
mod precision;
pub mod quantized;
mod refusal;
mod saved;

pub use einfach_macros::{Tree, op, tensor};
#[doc(hidden)]
pub use einfach_runtime::macro_support as __private;
pub use einfach_runtime::operations::*;
pub use einfach_runtime::{
    Argument, CellFunction, DType, Definition, Destination, Device, Direction, Einsum, Element, Error,
    ErrorKind, Interface, IntoShape, IntoSpec, Jit, KernelProfile, Kind, NearestNeighbors, Operands, Options,
    ParseDTypeError, ParseDeviceError, ParseShapeError, Profile, Program, Result, Shape, Source, Static,
    Tensor, Tree, TreeRef, Visitor, Weights, Workspace, bf16, cache, complex, control_depth, f16, fft,
    inference, lenient, linalg, network, numeric,
};
/// The version of `ndarray` whose arrays tensors are made from.
pub use ndarray;

pub use self::batches::{Batches, LastBatch};
pub use self::params::{Init, Params};
pub use self::saved::SavedProgram;

/// What nearly every program uses: the macros, the operations and the main types.
///
/// A new name here could clash with another glob import, so new families of operations have modules of their own.
pub mod prelude {
    pub use einfach_runtime::operations::*;
    pub use ndarray::s;

    pub use crate::Kind::{Batch, Input, Output};
    pub use crate::optim::{Adam, AdamW, Optimizer, Sgd};
    pub use crate::{DType, Device, Init, Jit, Params, Shape, Static, Tensor, Tree, op, tensor};
}
