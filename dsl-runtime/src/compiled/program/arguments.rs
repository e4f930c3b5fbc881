//! What a program says of its arguments, and the memory that a caller lends for them.

use std::fmt;

use einfach_kernels::{DType, Device, Element, Input, Output};
use einfach_shape_inference::Shape;
use ndarray::{ArrayBase, ArrayRef, Dimension};

use crate::tensor::Data;
use crate::{Error, ErrorKind, Result, Tensor};

/// Whether a program reads an argument or writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// The program reads it.
    Input,
    /// The program writes it.
    Output,
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Direction::Input { "input" } else { "output" })
    }
}

/// An input or an output of a program. While its dynamic axes are unbound, its shape is text, such as `n|64`.
///
/// It prints as `input x: f32[32|64]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument<S = Shape> {
    name: String,
    direction: Direction,
    dtype: DType,
    shape: S,
}

impl<S> Argument<S> {
    pub(super) fn new(name: String, direction: Direction, dtype: DType, shape: S) -> Argument<S> {
        Argument { name, direction, dtype, shape }
    }

    /// The name by which a run is given it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is read or written.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// Its element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Its shape.
    pub fn shape(&self) -> &S {
        &self.shape
    }
}

impl<S: fmt::Display> fmt::Display for Argument<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}[{}]", self.direction, self.name.escape_debug(), self.dtype, self.shape)
    }
}

impl Argument {
    pub(super) fn bytes(&self) -> usize {
        self.shape.cells().saturating_mul(self.dtype.size())
    }

    pub(super) fn check(&self, dtype: DType, dims: &[usize]) -> Result<()> {
        if dims != self.shape.dims() {
            return Err(self.refuse(ErrorKind::Shape, format_args!("is given the dimensions {dims:?}")));
        }
        self.check_type(dtype)
    }

    fn check_type(&self, dtype: DType) -> Result<()> {
        if dtype == self.dtype {
            Ok(())
        } else {
            Err(self.refuse(ErrorKind::Type, format_args!("is given {dtype}")))
        }
    }

    fn check_lent(&self, lent: Lent) -> Result<()> {
        match lent {
            Lent::Slice(dtype, cells) if cells == self.shape.cells() => self.check_type(dtype),
            Lent::Slice(_, cells) => {
                Err(self.refuse(ErrorKind::Shape, format_args!("is given {cells} cells")))
            }
            Lent::Array(dtype, dims) => self.check(dtype, &dims),
            Lent::Strided => {
                Err(self.refuse(ErrorKind::Argument, "is given cells that are not dense and row-major"))
            }
        }
    }

    fn check_data(&self, data: &Data, device: &Device) -> Result<()> {
        if data.device() != *device {
            let cause = format_args!("is on {}, and the program on {device}", data.device());
            return Err(self.refuse(ErrorKind::Device, cause));
        }
        self.check_lent(if data.layout.is_some() {
            Lent::Strided
        } else {
            Lent::Array(data.dtype, data.shape.dims().into())
        })
    }

    fn refuse(&self, kind: ErrorKind, cause: impl fmt::Display) -> Error {
        let Argument { name, direction, dtype, shape } = self;
        Error::new(kind, format!("the {direction} `{name}` is {dtype}[{shape}], but it {cause}"))
    }
}

/// What is known of borrowed cells.
enum Lent {
    Slice(DType, usize),
    Array(DType, smallvec::SmallVec<[usize; 8]>),
    Strided,
}

impl Lent {
    fn array<T: Element, D: Dimension>(array: &ArrayRef<T, D>) -> Lent {
        if array.is_standard_layout() { Lent::Array(T::DTYPE, array.shape().into()) } else { Lent::Strided }
    }
}

/// The cells of an input of [`Program::run`](crate::Program::run), in row-major order: made `from` a slice, a
/// borrowed ndarray or a borrowed tensor.
pub struct Source<'a>(Memory<Input<'a>, &'a Tensor>);

/// The room for an output of [`Program::run`](crate::Program::run), in row-major order: made `from` a mutable
/// slice or ndarray, or from an evaluated tensor that nobody else holds.
pub struct Destination<'a>(Memory<Output<'a>, &'a mut Tensor>);

enum Memory<H, T> {
    Host(H, Lent),
    Tensor(T),
}

impl<'a> Source<'a> {
    pub(super) fn lend(self, argument: &Argument, device: &Device) -> Result<Input<'a>> {
        match self.0 {
            Memory::Host(input, lent) => argument.check_lent(lent).map(|()| input),
            Memory::Tensor(tensor) => {
                let data = tensor.read()?;
                argument.check_data(data, device).map(|()| Input::from(&*data.buffer))
            }
        }
    }
}

impl<'a> Destination<'a> {
    pub(super) fn lend(self, argument: &Argument, device: &Device) -> Result<Output<'a>> {
        match self.0 {
            Memory::Host(output, lent) => argument.check_lent(lent).map(|()| output),
            Memory::Tensor(tensor) => {
                tensor.check()?;
                tensor
                    .data()
                    .filter(|data| !data.is_untyped)
                    .map_or(Ok(()), |data| argument.check_data(data, device))?;
                let cause = "is given a tensor that is shared, or that `eval` has not computed";
                tensor
                    .buffer_mut()
                    .map(Output::from)
                    .ok_or_else(|| argument.refuse(ErrorKind::Argument, cause))
            }
        }
    }
}

impl<'a, T: Element> From<&'a [T]> for Source<'a> {
    fn from(cells: &'a [T]) -> Self {
        Source(Memory::Host(cells.into(), Lent::Slice(T::DTYPE, cells.len())))
    }
}

impl<'a, T: Element, S: ndarray::Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Source<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        Source(Memory::Host((&**array).into(), Lent::array(array)))
    }
}

impl<'a> From<&'a Tensor> for Source<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Source(Memory::Tensor(tensor))
    }
}

impl<'a, T: Element> From<&'a mut [T]> for Destination<'a> {
    fn from(cells: &'a mut [T]) -> Self {
        let lent = Lent::Slice(T::DTYPE, cells.len());
        Destination(Memory::Host(cells.into(), lent))
    }
}

impl<'a, T: Element, S: ndarray::DataMut<Elem = T>, D: Dimension> From<&'a mut ArrayBase<S, D>>
    for Destination<'a>
{
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        let array: &mut ArrayRef<T, D> = array;
        let lent = Lent::array(array);
        Destination(Memory::Host(array.into(), lent))
    }
}

impl<'a> From<&'a mut Tensor> for Destination<'a> {
    fn from(tensor: &'a mut Tensor) -> Self {
        Destination(Memory::Tensor(tensor))
    }
}

impl fmt::Debug for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}

impl fmt::Debug for Destination<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Destination").finish_non_exhaustive()
    }
}
