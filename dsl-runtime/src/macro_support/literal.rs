//! The array literals and operand lists of `tensor!`.

use einfach_kernels::Element;

use super::{AsTensor, Probe};
use crate::Tensor;

/// A cell of type `T`, or arrays of them nested to any depth. `Depth` tells the two apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an array of numbers or of bools",
    note = "to join tensors, use `stack` or `concat`"
)]
pub trait Nested<T, Depth> {
    /// Appends the length of each level.
    fn push_dims(dims: &mut Vec<usize>);

    /// Appends the cells in row-major order.
    fn push_cells(self, cells: &mut Vec<T>);
}

impl<T: Element> Nested<T, ()> for T {
    fn push_dims(_: &mut Vec<usize>) {}

    fn push_cells(self, cells: &mut Vec<T>) {
        cells.push(self);
    }
}

impl<T, Depth, Row: Nested<T, Depth>, const N: usize> Nested<T, (Depth,)> for [Row; N] {
    fn push_dims(dims: &mut Vec<usize>) {
        dims.push(N);
        Row::push_dims(dims);
    }

    fn push_cells(self, cells: &mut Vec<T>) {
        self.into_iter().for_each(|row| row.push_cells(cells));
    }
}

/// The tensor that an array literal stands for.
#[track_caller]
pub fn literal<T: Element, Depth, Array: Nested<T, Depth>>(array: Array) -> Tensor {
    let (mut dims, mut cells) = (Vec::new(), Vec::new());
    Array::push_dims(&mut dims);
    array.push_cells(&mut cells);
    Tensor::from_vec(cells, &dims)
}

/// Gives the elements of a list of operands one type.
#[track_caller]
pub fn operand(operand: impl Into<Tensor>) -> Tensor {
    operand.into()
}

/// A probe of an expression, which is not evaluated and moves nothing.
#[doc(hidden)]
#[macro_export]
macro_rules! __einfach_beside {
    ($partner:expr) => {
        match true {
            true => <$crate::macro_support::Probe<0, _> as ::core::default::Default>::default(),
            #[allow(unreachable_code)]
            false => {
                ::core::unreachable!();
                $crate::macro_support::probe(&$partner)
            }
        }
    };
}

macro_rules! tensor_partners {
    ($($rank:literal: $bound:path),*) => {$(
        impl<Partner: $bound> Probe<$rank, Partner> {
            /// An array literal beside a tensor or a number is a tensor.
            #[track_caller]
            pub fn array<T: Element, Depth>(&self, array: impl Nested<T, Depth>) -> Tensor {
                literal(array)
            }

            /// The same, where its floats have no suffix.
            #[track_caller]
            pub fn floats<Depth>(&self, array: impl Nested<f32, Depth>) -> Tensor {
                literal(array)
            }
        }
    )*};
}

tensor_partners!(0: Into<Tensor>, 1: AsTensor);

impl<Partner: ?Sized> Probe<2, Partner> {
    /// Beside any other type it stays an array.
    pub fn array<Array>(&self, array: Array) -> Array {
        array
    }

    /// The same, where its floats have no suffix.
    pub fn floats<Array>(&self, array: Array) -> Array {
        array
    }
}
