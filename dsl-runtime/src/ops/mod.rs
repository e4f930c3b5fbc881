//! The operations around the notation, one family to a file.
//!
//! A pointwise function is a row of a table, made by `define::functions`. Everything else is composed from
//! other operations, or is a [`Primitive`], which is lowered to the graph once its shapes are known.

mod activation;
mod arithmetic;
mod cell;
mod creation;
mod define;
mod display;
mod exponential;
mod fill;
mod halving;
pub(crate) mod indexing;
mod linalg;
mod loss;
mod masks;
pub(crate) mod neighbors;
mod norms;
mod primitive;
mod random;
mod ranking;
mod reduction;
mod rows;
mod slicing;
mod softmax;
mod trigonometry;

pub use activation::*;
pub use arithmetic::*;
pub use creation::*;
pub use exponential::*;
pub use halving::*;
pub(crate) use indexing::is_inside;
pub use indexing::{put, put_add, take};
pub use linalg::*;
pub use loss::*;
pub use masks::*;
pub use norms::*;
pub(crate) use primitive::Primitive;
pub use random::*;
pub use ranking::*;
pub use reduction::*;
pub use softmax::*;
pub use trigonometry::*;

use crate::pointwise::Function;

/// Every pointwise function of the library, for loading by name.
pub(crate) fn functions() -> impl Iterator<Item = &'static Function> {
    let tables =
        [activation::FUNCTIONS, arithmetic::FUNCTIONS, exponential::FUNCTIONS, trigonometry::FUNCTIONS];
    tables.into_iter().flatten().copied()
}

/// The value of a `Result`, or else returns a tensor that carries its error. A closure would lose the caller's line.
macro_rules! attempt {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return $crate::Tensor::from($crate::Error::from(error)),
        }
    };
}

use attempt;
