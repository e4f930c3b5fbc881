//! The operations that are made of others, one family to a file. Those that need solved shapes to be taken apart
//! are each a [`Composite`](crate::tensor::composite::Composite).

pub(crate) mod creation;
pub(crate) mod factor;
pub(crate) mod fill;
pub(crate) mod fourier;
pub(crate) mod halving;
pub(crate) mod indexing;
pub(crate) mod linalg;
pub(crate) mod loss;
pub(crate) mod masks;
pub(crate) mod neighbors;
pub(crate) mod norms;
pub(crate) mod random;
pub(crate) mod ranking;
pub(crate) mod reduction;
pub(crate) mod rows;
pub(crate) mod slicing;
pub(crate) mod softmax;

/// The value of a `Result`, or else returns a tensor that carries its error. A closure would lose the caller's line.
macro_rules! attempt {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return $crate::Tensor::from($crate::Error::from(error)),
        }
    };
}

pub(super) use attempt;
