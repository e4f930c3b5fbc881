//! Checks on shapes, and on values while a program runs.

use einfach_kernels::DType;

use crate::tensor::Operation;
use crate::tensor::{Number, Type, misfit};
use crate::{Tensor, equal, scalar};

impl Tensor {
    /// This tensor. A run that needs it, or a gradient through it, is an error if `condition` is false anywhere.
    ///
    /// The two broadcast. The error has this line, and `message` with an offending cell in place of `{}`.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let ages = Tensor::from([30, -4]);
    /// let checked = ages.require(greater_equal(&ages, 0), "an age is at least 0, not {}");
    /// assert_eq!(checked.sum().item::<i32>().unwrap_err().message(), "an age is at least 0, not -4");
    /// ```
    #[track_caller]
    pub fn require(&self, condition: impl Into<Tensor>, message: &str) -> Tensor {
        Tensor::build(Operation::Require(message.into()), [self.clone(), condition.into()])
    }

    /// This tensor, which must have the shape of `other`, for the `reason` that an error gives.
    ///
    /// An open tensor takes that shape. It is computed on the device of `other`, whose cells are not needed.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let (guess, truth) = (Tensor::from([1.0f32, 2.0]), Tensor::from([1.0f32]));
    /// let error = guess.shaped_like(&truth, "a guess has the shape of the truth").shape().unwrap_err();
    /// assert!(error.message().starts_with("a guess has the shape of the truth"));
    /// ```
    #[track_caller]
    pub fn shaped_like(&self, other: &Tensor, reason: &'static str) -> Tensor {
        Tensor::build(Operation::Like(reason.into()), [self.clone(), other.clone()])
    }

    /// This tensor, which must be a scalar for the reason given.
    #[track_caller]
    pub(crate) fn as_scalar(&self, reason: &'static str) -> Tensor {
        match self.known().closed() {
            Some(shape) if shape.rank() == 0 => self.clone(),
            _ => self.shaped_like(&Tensor::number(Number::Integer(0)), reason),
        }
    }

    /// As [`cast`](Tensor::cast), but an integer that would wrap is an error.
    #[track_caller]
    pub(crate) fn fitted(&self, dtype: DType) -> Tensor {
        let narrow = self.cast(dtype);
        match self.ty() {
            Type::Of(own) if own != dtype && own.is_integer() && dtype.is_integer() => {
                self.require(equal(narrow.cast(own), self), &misfit(dtype)).cast(dtype)
            }
            _ => narrow,
        }
    }

    /// What has no type yet, as it is once it meets a tensor of `dtype`.
    #[track_caller]
    pub(crate) fn adapted(&self, dtype: DType) -> Tensor {
        match self.ty() {
            Type::Integer if dtype.is_integer() && self.as_number().is_none() => self * scalar(1, dtype),
            _ => scalar(self, dtype),
        }
    }
}
