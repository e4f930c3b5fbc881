//! Tensors from numbers, vectors and ndarrays.

use std::panic::Location;
use std::sync::Arc;

use einfach_kernels::{Buffer, DType, Device, Element, bf16, f16};
use einfach_shape_inference::{Shape, ShapeRules};
use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, Dimension};
use num_complex::{Complex32, Complex64};

use crate::tensor::Number;
use crate::tensor::{Data, byte_size};
use crate::tensor::{Known, Operation};
use crate::{Error, ErrorKind, IntoShape, Result, Tensor};
use einfach_compiler::Layout;

/// Takes over an array's memory without a copy, whatever its strides, unless it is complex. Its uses split its dimensions into kinds;
/// with no demand they are all output axes. `Tensor::from` does the same.
///
/// ```
/// # use einfach::prelude::*;
/// use einfach::ndarray::Array2;
///
/// let w = wrap(Array2::<f32>::ones((10, 64)));
/// let x = wrap(Array2::<f32>::ones((32, 64))).rebatch();
/// assert_eq!(w.apply(x).shape()?, "32|10");
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn wrap<T: Element, D: Dimension>(array: Array<T, D>) -> Tensor {
    // A layout counts real cells.
    let array = if T::DTYPE.is_complex() && array.as_slice().is_none() {
        array.as_standard_layout().into_owned()
    } else {
        array
    };
    let shape = Shape::output(array.shape());
    let is_dense = array.is_standard_layout();
    let strides = array.strides().iter().map(|&stride| stride as i64).collect();
    let (mut cells, offset) = array.into_raw_vec_and_offset();
    let layout = match offset {
        Some(offset) if T::DTYPE.is_complex() => {
            cells.drain(..offset);
            cells.truncate(shape.cells());
            None
        }
        Some(offset) if offset > 0 || !is_dense => Some(Arc::new(Layout { offset, strides })),
        _ => {
            cells.truncate(shape.cells());
            None
        }
    };
    wrapped(Data {
        buffer: Arc::new(Buffer::from_vec(cells)),
        dtype: T::DTYPE,
        is_untyped: false,
        shape,
        layout,
    })
    .unwrap_or_else(Tensor::from)
}

#[track_caller]
fn wrapped(data: Data) -> Result<Tensor> {
    data.shape.check_limits()?;
    let known = Known::wrapped(data.shape.dims());
    Ok(Tensor::of_data(data, known, Location::caller()))
}

impl Tensor {
    /// Takes over `cells`, in row-major order, without a copy. With bare sizes for a shape, it [wraps](wrap) them.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3]).shape()?, "2,3");
    /// assert_eq!(Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], "2 | 3").shape()?, "2|3");
    /// assert!(Tensor::from_vec(vec![1, 2, 3], [2, 3]).shape().is_err());
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn from_vec<T: Element>(cells: Vec<T>, shape: impl IntoShape) -> Tensor {
        let (count, buffer) = (cells.len(), Buffer::from_vec(cells));
        match DataShape::of(shape) {
            Ok(Some(given)) => given.onto(from_buffer(buffer, T::DTYPE, given.shape.dims())),
            Ok(None) => Tensor::build(Operation::Reshape, [from_buffer(buffer, T::DTYPE, &[count])]),
            Err(error) => error.into(),
        }
    }

    /// The value of `f` at each position, which it is given in row-major order. See [`from_vec`](Tensor::from_vec).
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let table = Tensor::from_fn([2, 3], |at| (10 * at[0] + at[1]) as i32);
    /// assert_eq!(table.to_vec::<i32>()?, [0, 1, 2, 10, 11, 12]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn from_fn<T: Element>(shape: impl IntoShape, mut f: impl FnMut(&[usize]) -> T) -> Tensor {
        let given = match DataShape::of(shape) {
            Ok(Some(given)) => given,
            Ok(None) => {
                return Error::new(ErrorKind::Shape, "`from_fn` runs at once, so it needs sizes").into();
            }
            Err(error) => return error.into(),
        };
        let dims = given.shape.dims();
        let fill = |bytes: &mut [u8]| {
            let mut position = vec![0; dims.len()];
            for cell in bytes.chunks_exact_mut(size_of::<T>()) {
                cell.copy_from_slice(bytemuck::bytes_of(&f(&position)));
                for (index, &size) in position.iter_mut().zip(dims).rev() {
                    *index = if *index + 1 < size { *index + 1 } else { 0 };
                    if *index > 0 {
                        break;
                    }
                }
            }
            Ok(())
        };
        given.onto(Tensor::from_bytes(T::DTYPE, dims, fill).unwrap_or_else(Tensor::from))
    }

    /// [Wraps](wrap) new memory that `fill` writes, so that a reader of files needs no second copy.
    ///
    /// `fill` gets zeros, and writes the cells in row-major order and this machine's order of bytes. Any byte but 0
    /// is a true bool.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from_bytes(DType::U8, &[3], |bytes| Ok(bytes.copy_from_slice(b"abc")))?;
    /// assert_eq!(x.to_vec::<u8>()?, [97, 98, 99]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    ///
    /// # Errors
    /// The dimensions are past the limits, there is no such memory, or `fill` fails.
    #[track_caller]
    pub fn from_bytes(
        dtype: DType,
        dims: &[usize],
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Tensor> {
        let shape = Shape::output(dims);
        let mut buffer = Buffer::zeroed(&Device::cpu(), byte_size(dtype, &shape)?)?;
        let bytes = buffer.bytes_mut().unwrap_or_default();
        fill(bytes)?;
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        wrapped(Data::dense(buffer, dtype, shape))
    }
}

/// The shape that a caller gives data.
struct DataShape {
    shape: Shape,
    has_kinds: bool,
}

impl DataShape {
    #[track_caller]
    fn of<S: IntoShape>(shape: S) -> Result<Option<DataShape>> {
        Ok(shape.into_shape()?.map(|shape| DataShape { shape, has_kinds: !S::IS_BARE }))
    }

    fn onto(&self, wrapped: Tensor) -> Tensor {
        match wrapped.data().filter(|_| self.has_kinds) {
            Some(data) => Tensor::closed(data.with_kinds(self.shape.clone()), wrapped.node().at),
            None => wrapped,
        }
    }
}

/// Wraps the cells as one axis.
impl<T: Element> FromIterator<T> for Tensor {
    #[track_caller]
    fn from_iter<I: IntoIterator<Item = T>>(cells: I) -> Tensor {
        Vec::from_iter(cells).into()
    }
}

/// Wraps dense cells.
#[track_caller]
fn from_buffer(buffer: Buffer, dtype: DType, dims: &[usize]) -> Tensor {
    let shape = Shape::output(dims);
    match byte_size(dtype, &shape) {
        Ok(bytes) if bytes == buffer.len() => wrapped(Data::dense(buffer, dtype, shape)),
        Ok(_) => {
            let (wanted, given) = (shape.cells(), buffer.len() / dtype.size());
            let message = format!("the dimensions {dims:?} hold {wanted} cells, but {given} are given");
            Err(Error::new(ErrorKind::Shape, message))
        }
        Err(error) => Err(error),
    }
    .unwrap_or_else(Tensor::from)
}

macro_rules! conversions {
    ($($(#[$doc:meta])* [$($generics:tt)*] $source:ty, |$value:ident| $tensor:expr;)*) => {$(
        $(#[$doc])*
        impl<$($generics)*> From<$source> for Tensor {
            #[track_caller]
            fn from($value: $source) -> Tensor {
                $tensor
            }
        }
    )*};
}

conversions! {
    /// See [`wrap`].
    [T: Element, D: Dimension] Array<T, D>, |array| wrap(array);
    /// Wraps a copy.
    [T: Element, D: Dimension] &ArrayRef<T, D>, |array| match array.as_slice() {
        Some(cells) => copied(cells, array.shape()),
        None => wrap(array.to_owned()),
    };
    /// Wraps a copy.
    [T: Element, D: Dimension] ArrayView<'_, T, D>, |view| Tensor::from(&*view);
    /// Wraps a copy.
    [T: Element, S: ndarray::Data<Elem = T>, D: Dimension] &ArrayBase<S, D>, |array| Tensor::from(array.view());
    /// Wraps the vector's memory as one axis.
    [T: Element] Vec<T>, |cells| {
        let dims = [cells.len()];
        Tensor::from_vec(cells, dims)
    };
    /// Wraps a copy, as one axis.
    [T: Element] &[T], |cells| copied(cells, &[cells.len()]);
    /// Wraps a copy, as one axis.
    [T: Element] &Vec<T>, |cells| copied(cells, &[cells.len()]);
    /// Wraps the cells as one axis.
    [T: Element, const N: usize] [T; N], |cells| copied(&cells, &[N]);
    /// A bool scalar.
    [] bool, |flag| Tensor::from(u8::from(flag)).cast(DType::Bool);
    /// An `f16` scalar.
    [] f16, |value| Tensor::from(value.to_f64()).cast(DType::F16);
    /// A complex number, which has no element type until it meets a tensor.
    [] Complex64, |value| crate::tensor::complex::join(value.re, value.im);
    /// A complex number, which has no element type until it meets a tensor.
    [] Complex32, |value| crate::tensor::complex::join(value.re, value.im);
    /// A `bf16` scalar.
    [] bf16, |value| Tensor::from(value.to_f64()).cast(DType::BF16);
}

#[track_caller]
fn copied<T: Element>(cells: &[T], dims: &[usize]) -> Tensor {
    match Buffer::from_slice(&Device::cpu(), cells) {
        Ok(buffer) => from_buffer(buffer, T::DTYPE, dims),
        Err(error) => Error::from(error).into(),
    }
}

macro_rules! numbers {
    ($($source:ty),* => |$value:ident| $number:expr) => {
        conversions! {$(
            /// A number, which has no element type until it meets a tensor.
            [] $source, |$value| Tensor::number($number);
            /// A number, which has no element type until it meets a tensor.
            [] &$source, |value| Tensor::from(*value);
        )*}
    };
}

numbers!(f32 => |value| Number::Float(f64::from(value).to_bits()));
numbers!(f64 => |value| Number::Float(value.to_bits()));
numbers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |value| Number::Integer(value as i128));
