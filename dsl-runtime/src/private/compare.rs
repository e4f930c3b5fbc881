//! The comparisons of `tensor!`: Rust's own for plain values, cell by cell if either side is a tensor.
//!
//! The marker parameter keeps the three implementations apart, and Rust infers it.

use crate::Tensor;

/// Marks Rust's own comparison.
pub struct Native;

/// Marks a comparison with a tensor on the left.
pub struct TensorFirst;

/// Marks a comparison of a number with a tensor.
pub struct NumberFirst;

/// A tensor behind any number of references.
pub trait AsTensor {
    /// The tensor.
    fn as_tensor(&self) -> &Tensor;
}

impl AsTensor for Tensor {
    fn as_tensor(&self) -> &Tensor {
        self
    }
}

impl<T: AsTensor> AsTensor for &T {
    fn as_tensor(&self) -> &Tensor {
        T::as_tensor(self)
    }
}

macro_rules! comparisons {
    ($name:ident: $native:ident, $($method:ident $cellwise:ident),*) => {
        #[doc = concat!("`", stringify!($native), "`, widened to tensors.")]
        #[diagnostic::on_unimplemented(message = "can't compare `{Self}` with `{Other}`")]
        pub trait $name<Other: ?Sized, Marker> {
            /// `bool` or `Tensor`.
            type Output;

            $(
                /// The comparison of this name.
                #[track_caller]
                fn $method(this: &Self, other: &Other) -> Self::Output;
            )*
        }

        impl<A: $native<B> + ?Sized, B: ?Sized> $name<B, Native> for A {
            type Output = bool;

            $(#[inline]
            fn $method(this: &A, other: &B) -> bool {
                $native::$method(this, other)
            })*
        }

        impl<A: AsTensor, B: Clone + Into<Tensor>> $name<B, TensorFirst> for A {
            type Output = Tensor;

            $(fn $method(this: &A, other: &B) -> Tensor {
                crate::$cellwise(this.as_tensor(), other.clone())
            })*
        }

        comparisons!(@number f64, $name, $($method $cellwise),*);
        comparisons!(@number i64, $name, $($method $cellwise),*);

        $(
            /// What the macro makes of the operator of this name.
            #[inline]
            #[track_caller]
            pub fn $method<A: $name<B, Marker> + ?Sized, B: ?Sized, Marker>(a: &A, b: &B) -> A::Output {
                <A as $name<B, Marker>>::$method(a, b)
            }
        )*
    };
    (@number $number:ty, $name:ident, $($method:ident $cellwise:ident),*) => {
        impl<B: AsTensor> $name<B, NumberFirst> for $number {
            type Output = Tensor;

            $(fn $method(this: &$number, other: &B) -> Tensor {
                crate::$cellwise(*this, other.as_tensor())
            })*
        }
    };
}

comparisons!(Equated: PartialEq, eq equal, ne not_equal);
comparisons!(Ordered: PartialOrd, lt less, le less_equal, gt greater, ge greater_equal);
