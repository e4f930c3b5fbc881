//! The forms in which operations take a shape.

use std::ops::RangeFull;

use einfach_shape_inference::{Shape, ShapeRules, Spec};

use super::Filled;
use crate::{IntoSpec, Result};

/// A shape: text such as `"32 | 64"`, a [`Shape`], bare sizes as in `[2, 3]`, or `..` to let the uses decide.
/// This trait is sealed.
///
/// Bare sizes are output axes, except for data, which they leave [wrapped](crate::wrap). The text of a new tensor has
/// only sizes. Elsewhere it is a declaration, which may have labels, `_` and `...`.
pub trait IntoShape: sealed::Sealed {}

mod sealed {
    use super::{IntoSpec, Result, Shape, ShapeRules, Spec};

    pub trait Sealed: Sized {
        /// Whether it says nothing of kinds.
        const IS_BARE: bool = false;

        /// The shape, unless it is open.
        #[track_caller]
        fn into_shape(self) -> Result<Option<Shape>>;

        /// What it declares, unless it is open.
        #[track_caller]
        fn declared(self) -> Result<Option<Spec>> {
            match self.into_shape()? {
                Some(shape) => {
                    shape.check_limits()?;
                    shape.to_string().into_declaration().map(Some)
                }
                None => Ok(None),
            }
        }
    }
}

macro_rules! shapes {
    ($([$($generics:tt)*] $type:ty { $($items:tt)* })*) => {$(
        impl<$($generics)*> IntoShape for $type {}

        impl<$($generics)*> sealed::Sealed for $type {
            $($items)*
        }
    )*};
}

shapes! {
    [] RangeFull {
        fn into_shape(self) -> Result<Option<Shape>> {
            Ok(None)
        }
    }
    [] Shape {
        fn into_shape(self) -> Result<Option<Shape>> {
            Ok(Some(self))
        }
    }
    [] &Shape {
        fn into_shape(self) -> Result<Option<Shape>> {
            Ok(Some(self.clone()))
        }
    }
    [] &Filled {
        fn into_shape(self) -> Result<Option<Shape>> {
            self.shape().map(Some)
        }

        fn declared(self) -> Result<Option<Spec>> {
            self.into_declaration().map(Some)
        }
    }
}

macro_rules! texts {
    ($($type:ty),*) => {
        shapes! {$([] $type {
            fn into_shape(self) -> Result<Option<Shape>> {
                Ok(Some(self.parse()?))
            }

            fn declared(self) -> Result<Option<Spec>> {
                self.into_declaration().map(Some)
            }
        })*}
    };
}

texts!(&str, String, &String);

macro_rules! sizes {
    ($([$($generics:tt)*] $type:ty),*) => {
        shapes! {$([$($generics)*] $type {
            const IS_BARE: bool = true;

            fn into_shape(self) -> Result<Option<Shape>> {
                Ok(Some(Shape::output(&self[..])))
            }
        })*}
    };
}

sizes!([] &[usize], [] Vec<usize>, [] &Vec<usize>, [const N: usize] [usize; N], [const N: usize] &[usize; N]);
