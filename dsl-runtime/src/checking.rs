//! Checks on values, which are made while a program runs.

use einfach_kernels::DType;

use crate::node::Op;
use crate::types::Type;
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
        Tensor::build(Op::Require(message.into()), [self.clone(), condition.into()])
    }

    /// As [`cast`](Tensor::cast), but an integer that would wrap is an error.
    #[track_caller]
    pub(crate) fn fitted(&self, dtype: DType) -> Tensor {
        let narrow = self.cast(dtype);
        match self.ty() {
            Type::Of(own) if own != dtype && own.is_integer() && dtype.is_integer() => {
                self.require(equal(narrow.cast(own), self), &crate::lower::misfit(dtype)).cast(dtype)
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
