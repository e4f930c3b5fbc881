//! ONNX models in [einfach]: they run on any of its devices, have gradients, and can be saved as programs.
//!
//! ```no_run
//! use einfach::prelude::*;
//!
//! let model = einfach_onnx::Model::load("resnet.onnx")?;
//! let outputs = model.run(&[("x", zeros([1, 3, 224, 224], DType::F32))])?;
//! println!("{}", outputs["logits"]);
//! # Ok::<(), einfach::Error>(())
//! ```

mod array;
mod error;
mod graph;
mod load;
mod model;
mod signature;
mod types;

pub use self::model::Model;
pub use self::signature::{Axis, Signature};

/// The newest version of the standard operators that is known.
pub const NEWEST_OPSET: i64 = 29;

/// Each family of operators that einfach has, with their names.
pub fn operators() -> impl Iterator<Item = (&'static str, Vec<&'static str>)> {
    graph::operators::FAMILIES
        .iter()
        .map(|(family, all)| (*family, all.iter().map(|operator| operator.name).collect()))
}

#[cfg(doctest)]
#[doc = include_str!("../../book/src/onnx.md")]
mod book {}
