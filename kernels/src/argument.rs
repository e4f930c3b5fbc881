//! The memory that a caller lends to a run.

use std::marker::PhantomData;

use ndarray::{ArrayView, ArrayViewMut, Dimension};

use crate::buffer::Storage;
#[cfg(feature = "vulkan")]
use crate::vulkan;
use crate::{Buffer, Element};

/// Memory that a run reads: made `from` a [`Buffer`], a slice or an ndarray view.
///
/// A view lends the span from its lowest address to its highest, so the cell with all indices 0 lies
/// [`view_offset`] cells in. The plan must be made for the view's strides, and so touch no gap in the span.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub(crate) Lent<'a>);

/// Memory that a run writes. See [`Input`].
pub struct Output<'a>(pub(crate) Lent<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Lent<'a> {
    Host {
        start: *mut u8,
        bytes: usize,
        borrow: PhantomData<&'a [u8]>,
    },
    #[cfg(feature = "vulkan")]
    Vulkan(&'a vulkan::Memory),
}

impl<'a> Lent<'a> {
    /// The first byte and the size, if the memory is the host's.
    pub fn on_host(self) -> Option<(*mut u8, usize)> {
        match self {
            Lent::Host { start, bytes, .. } => Some((start, bytes)),
            #[cfg(feature = "vulkan")]
            Lent::Vulkan(_) => None,
        }
    }

    /// The memory, if it is a Vulkan device's.
    #[cfg(feature = "vulkan")]
    pub fn on_vulkan(self) -> Option<&'a vulkan::Memory> {
        match self {
            Lent::Host { .. } => None,
            Lent::Vulkan(memory) => Some(memory),
        }
    }

    fn host<T>(start: *const T, cells: usize) -> Self {
        Lent::Host { start: start.cast_mut().cast(), bytes: cells * size_of::<T>(), borrow: PhantomData }
    }

    fn strided<T>(origin: *const T, dims: &[usize], strides: &[isize]) -> Self {
        if dims.contains(&0) {
            return Lent::host(origin, 0);
        }
        let reach: usize = dims.iter().zip(strides).map(|(dim, step)| (dim - 1) * step.unsigned_abs()).sum();
        Lent::host(origin.wrapping_sub(view_offset(dims, strides)), reach + 1)
    }
}

/// How many cells of a strided view's span lie before the cell with all indices 0.
pub fn view_offset(dims: &[usize], strides: &[isize]) -> usize {
    if dims.contains(&0) {
        return 0;
    }
    dims.iter().zip(strides).map(|(dim, step)| (dim - 1) * step.min(&0).unsigned_abs()).sum()
}

impl<'a> From<&'a Buffer> for Input<'a> {
    fn from(buffer: &'a Buffer) -> Self {
        match &buffer.0 {
            Storage::Cpu(memory) => memory.bytes().into(),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(memory) => Input(Lent::Vulkan(memory)),
        }
    }
}

impl<'a> From<&'a mut Buffer> for Output<'a> {
    fn from(buffer: &'a mut Buffer) -> Self {
        match &mut buffer.0 {
            Storage::Cpu(memory) => memory.bytes_mut().into(),
            #[cfg(feature = "vulkan")]
            Storage::Vulkan(memory) => Output(Lent::Vulkan(memory)),
        }
    }
}

impl<'a, T: Element> From<&'a [T]> for Input<'a> {
    fn from(cells: &'a [T]) -> Self {
        Input(Lent::host(cells.as_ptr(), cells.len()))
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Output<'a> {
    fn from(cells: &'a mut [T]) -> Self {
        Output(Lent::host(cells.as_mut_ptr(), cells.len()))
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Input<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        Input(Lent::strided(view.as_ptr(), view.shape(), view.strides()))
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ndarray::ArrayRef<T, D>> for Input<'a> {
    fn from(array: &'a ndarray::ArrayRef<T, D>) -> Self {
        Input(Lent::strided(array.as_ptr(), array.shape(), array.strides()))
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for Output<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        Output(Lent::strided(view.as_mut_ptr(), view.shape(), view.strides()))
    }
}

impl<'a, T: Element, D: Dimension> From<&'a mut ndarray::ArrayRef<T, D>> for Output<'a> {
    fn from(array: &'a mut ndarray::ArrayRef<T, D>) -> Self {
        Output(Lent::strided(array.as_mut_ptr(), array.shape(), array.strides()))
    }
}
