//! The array literals and operand lists of `tensor!`.

use einfach_kernels::Element;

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
