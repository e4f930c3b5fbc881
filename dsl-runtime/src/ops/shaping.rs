//! Open tensors, and the operations that give a tensor its shape.

use einfach_kernels::DType;

use crate::tensor::{Known, Operation};
use crate::{IntoShape, IntoSpec, Tensor};

/// `x`, broadcast to whatever shape its uses ask for.
///
/// ```
/// # use einfach::prelude::*;
/// let a = tensor!([[1.0, 2.0], [3.0, 4.0]]);
/// assert_eq!(einsum("ij;j=>i", (a, stretch(1.0))).to_vec::<f32>()?, [3.0, 7.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn stretch(x: impl Into<Tensor>) -> Tensor {
    Tensor::build(Operation::Stretch, [x.into()])
}

/// An `i64` tensor of whatever shape its uses ask for, in which each cell holds its own row-major position.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from([10.0f32, 10.0, 10.0]);
/// assert_eq!((x + 0.5 * offsets()).to_vec::<f32>()?, [10.0, 10.5, 11.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn offsets() -> Tensor {
    Tensor::build(Operation::Offsets(DType::I64), [])
}

impl Tensor {
    /// The same cells in row-major order, in another shape. Its uses decide what `shape` leaves open.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from([1, 2, 3, 4, 5, 6]);
    /// assert_eq!(x.reshape([3, 2]).shape()?, "3,2");
    /// assert_eq!(x.reshape("2 | _").shape()?, "2|3");
    /// assert_eq!((x.reshape(..) + zeros([1, 6], DType::I32)).shape()?, "1,6");
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn reshape(&self, shape: impl IntoShape) -> Tensor {
        Tensor::build(Operation::Reshape, [self.clone()]).declare("in `reshape`", shape)
    }

    /// The same dimensions, with the first as the batch row and the rest as the output row.
    #[track_caller]
    pub fn rebatch(&self) -> Tensor {
        match "_ | ...".into_declaration() {
            Ok(declaration) => Tensor::build(Operation::Split(declaration), [self.clone()]),
            Err(error) => error.into(),
        }
    }

    /// Gives the dimensions their kinds, or an open tensor its shape. No cell moves.
    ///
    /// `shape` is a declaration, in which a number is a size. Memory order is batch, output, input.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let w = Tensor::from_vec(vec![0.0f32; 640], [10, 64]);
    /// assert_eq!(w.with_shape("_ -> _").shape()?, "64->10");
    /// assert_eq!(stretch(0.0).with_shape("2 | 3").shape()?, "2|3");
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn with_shape(&self, shape: impl IntoShape) -> Tensor {
        self.declare("in `with_shape`", shape)
    }

    /// An open tensor takes the shape, and any other is split into its kinds.
    #[track_caller]
    fn declare(&self, subject: &'static str, shape: impl IntoShape) -> Tensor {
        let op = match shape.declared() {
            Ok(Some(declaration)) if *self.known() == Known::Open => {
                Operation::Declare { subject: subject.into(), shapes: vec![declaration] }
            }
            Ok(Some(declaration)) => Operation::Split(declaration),
            Ok(None) => return self.clone(),
            Err(error) => return error.into(),
        };
        Tensor::build(op, [self.clone()])
    }
}
