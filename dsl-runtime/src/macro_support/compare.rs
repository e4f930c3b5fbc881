//! The comparisons of `tensor!`: Rust's own for plain values, cell by cell if either side is a tensor.
//!
//! A marker parameter, which Rust infers, tells a tensor on the left from a plain value. So the type of that side need
//! not be known yet. Only where neither applies is it a number before a tensor.

use std::ops::Deref;

use super::Probe;
use crate::Tensor;

/// Marks Rust's own comparison.
pub struct Native;

/// Marks a comparison with a tensor on the left.
pub struct TensorFirst;

/// A tensor behind any number of pointers.
pub trait AsTensor {
    /// The tensor.
    fn as_tensor(&self) -> &Tensor;
}

impl AsTensor for Tensor {
    fn as_tensor(&self) -> &Tensor {
        self
    }
}

impl<T: Deref<Target: AsTensor>> AsTensor for T {
    fn as_tensor(&self) -> &Tensor {
        T::Target::as_tensor(self)
    }
}

/// What may stand on the left of a comparison with the tensor `Other`.
#[diagnostic::on_unimplemented(message = "can't compare `{Self}` with `{Other}`")]
pub trait Before<Other: ?Sized> {
    /// Both sides.
    #[track_caller]
    fn tensors(this: &Self, other: &Other) -> [Tensor; 2];
}

#[diagnostic::do_not_recommend]
impl<A: Clone + Into<Tensor>, B: AsTensor> Before<B> for A {
    fn tensors(this: &A, other: &B) -> [Tensor; 2] {
        [this.clone().into(), other.as_tensor().clone()]
    }
}

macro_rules! comparisons {
    ($name:ident: $native:ident, $($method:ident $cellwise:ident),*) => {
        #[doc = concat!("`", stringify!($native), "`, widened to tensors on the left.")]
        #[diagnostic::on_unimplemented(message = "can't compare `{Self}` with `{Other}`")]
        pub trait $name<Other: ?Sized, Marker> {
            /// `bool` or `Tensor`.
            type Output;

            $(
                /// The comparison of this name.
                #[track_caller]
                fn $cellwise(this: &Self, other: &Other) -> Self::Output;
            )*
        }

        impl<A: $native<B> + ?Sized, B: ?Sized> $name<B, Native> for A {
            type Output = bool;

            $(#[inline]
            fn $cellwise(this: &A, other: &B) -> bool {
                $native::$method(this, other)
            })*
        }

        impl<A: AsTensor, B: Clone + Into<Tensor>> $name<B, TensorFirst> for A {
            type Output = Tensor;

            $(fn $cellwise(this: &A, other: &B) -> Tensor {
                crate::$cellwise(this.as_tensor(), other.clone())
            })*
        }

        impl<A: $name<B, Marker> + ?Sized, B: ?Sized, Marker> Probe<0, A, B, Marker> {$(
            /// What the macro makes of the operator of this name.
            #[inline]
            #[track_caller]
            pub fn $cellwise(&self, a: &A, b: &B) -> A::Output {
                A::$cellwise(a, b)
            }
        )*}

        impl<B: AsTensor> Probe<1, i64, B> {$(
            /// An integer that has no type yet is an `i64`, as it is before any other operator.
            #[track_caller]
            pub fn $cellwise(&self, a: &i64, b: &B) -> Tensor {
                crate::$cellwise(a, b.as_tensor())
            }
        )*}

        impl<A: ?Sized, B: ?Sized> Probe<2, A, B> {$(
            /// Any other number before a tensor.
            #[track_caller]
            pub fn $cellwise(&self, a: &A, b: &B) -> Tensor where A: Before<B> {
                let [a, b] = A::tensors(a, b);
                crate::$cellwise(a, b)
            }
        )*}
    };
}

comparisons!(Equated: PartialEq, eq equal, ne not_equal);
comparisons!(Ordered: PartialOrd, lt less, le less_equal, gt greater, ge greater_equal);
