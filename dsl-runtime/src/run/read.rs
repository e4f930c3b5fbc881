//! Asking a tensor for its shape, its device and its cells.

use std::borrow::Cow;
use std::panic::Location;

use einfach_kernels::{DType, Element};
use einfach_shape_inference::Shape;
use ndarray::ArrayD;

use crate::error::{At, hear_leftover};
use crate::run::eval;
use crate::run::placement;
use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::Type;
use crate::tensor::solve;
use crate::tensor::{Answers, CONCRETE, Operation, Value};
use crate::{Device, Error, ErrorKind, Result, Tensor};

impl Tensor {
    /// The shape, solved from this tensor's history. It computes no cell, and works while tracing.
    ///
    /// # Errors
    /// The first mistake in the history, or a size that nothing fixes.
    pub fn shape(&self) -> Result<Shape> {
        let shape = self.solved_shape();
        Answers::note(self, shape.as_ref().ok());
        shape
    }

    pub(crate) fn solved_shape(&self) -> Result<Shape> {
        if let Some(shape) = self.known().shape().or(self.data().map(|data| &data.shape)) {
            return Ok(shape.clone());
        }
        let listing = Listing::of_shapes([self])?;
        Ok(solve::shapes(&listing)?.swap_remove(listing.roots[0]))
    }

    /// Where the cells are, or would be computed.
    ///
    /// # Errors
    /// The first mistake in the history, such as data on two devices.
    pub fn device(&self) -> Result<Device> {
        match self.data() {
            Some(data) => Ok(Device(data.device())),
            None => placement::device(&Listing::of_reads([self])?, &[]).map(Device),
        }
    }

    /// The cells in row-major order. Like every read, it keeps the value and the history.
    ///
    /// # Errors
    /// The first mistake in the history, or a `T` that is not the element type.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let data = self.read_as::<T>()?;
        let bytes = data.buffer.bytes().unwrap_or_default();
        let mut cells = Vec::new();
        if cells.try_reserve_exact(data.shape.cells()).is_err() {
            return Err(einfach_kernels::Error::OutOfMemory { bytes: bytes.len() }.into());
        }
        match data.buffer.cells() {
            Some(valid) => cells.extend_from_slice(valid),
            // A file may hold any byte but 0 for true.
            None => cells.extend(bytes.chunks_exact(size_of::<T>()).map(|cell| {
                let read = bytemuck::checked::try_pod_read_unaligned::<T>;
                read(cell).or_else(|_| read(&[1])).unwrap_or_default()
            })),
        }
        Ok(cells)
    }

    /// The value of a tensor that has one cell.
    ///
    /// # Errors
    /// As [`to_vec`](Tensor::to_vec), or another number of cells.
    #[track_caller]
    pub fn item<T: Element>(&self) -> Result<T> {
        let data = self.read_as::<T>()?;
        if data.shape.cells() != 1 {
            let message = format!("`item` needs one cell, but the shape is `{}`; use `to_vec`", data.shape);
            return Err(Error::new(ErrorKind::Shape, message));
        }
        match data.buffer.cells() {
            Some(&[cell]) => Ok(cell),
            _ => Ok(self.to_vec()?[0]),
        }
    }

    /// The cells as an ndarray, whose dimensions are in memory order: batch, output, input.
    ///
    /// # Errors
    /// As [`to_vec`](Tensor::to_vec).
    #[track_caller]
    pub fn to_array<T: Element>(&self) -> Result<ArrayD<T>> {
        let cells = self.to_vec()?;
        let array = ArrayD::from_shape_vec(self.shape()?.dims(), cells);
        Ok(array.expect("a shape within the limits fits an ndarray"))
    }

    /// The bytes of the cells in row-major order. They are borrowed where they lie so on the host already.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(*Tensor::from([1u8, 2]).to_bytes()?, [1, 2]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    ///
    /// # Errors
    /// The first mistake in the history.
    #[track_caller]
    pub fn to_bytes(&self) -> Result<Cow<'_, [u8]>> {
        let data = self.read()?;
        if let (None, Some(bytes)) = (&data.layout, data.buffer.bytes()) {
            return Ok(Cow::Borrowed(bytes));
        }
        Ok(Cow::Owned(data.on_host()?.buffer.bytes().unwrap_or_default().to_vec()))
    }

    /// Whether the kinds of its axes are settled. Those of [wrapped](crate::wrap) data, and the whole shape of an
    /// open tensor, are left to its uses.
    pub fn has_kinds(&self) -> bool {
        let has_kinds = self.known().closed().is_some();
        if !has_kinds {
            Answers::note(self, self.known().shape());
        }
        has_kinds
    }

    /// The cells in the type that a reader sees. It computes them, unless they are there already.
    #[track_caller]
    pub(crate) fn read(&self) -> Result<&Data> {
        self.read_at(Location::caller())
    }

    pub(crate) fn read_at(&self, at: At) -> Result<&Data> {
        let value = self.value(at)?;
        if !value.data.is_untyped {
            return Ok(&value.data);
        }
        if let Some(typed) = value.typed.get() {
            return Ok(typed);
        }
        let typed = value.data.typed(self.ty().dtype()).map_err(|error| error.at(at))?;
        Ok(value.typed.get_or_init(|| typed.into()))
    }

    /// As [`read_at`](Tensor::read_at), but numbers keep all their digits.
    pub(crate) fn value(&self, at: At) -> Result<&Value> {
        hear_leftover()?;
        if let Some(value) = self.node().value.get() {
            return Ok(value);
        }
        let value = eval::alone(self, at)?;
        Ok(self.node().value.get_or_init(|| value))
    }

    /// The cells, of which those without a type take `dtype` if it holds their kind.
    #[track_caller]
    pub(crate) fn read_for(&self, dtype: DType) -> Result<Data> {
        let holds = match self.ty() {
            Type::Complex => dtype.is_complex(),
            ty => dtype.is_float() || ty == Type::Integer && dtype.is_integer(),
        };
        match self.as_number() {
            _ if self.ty().is_typed() || !holds => self.read().cloned(),
            Some(number) => Data::scalar(number.fitted(dtype)?),
            None => self.value(Location::caller())?.data.to(&einfach_kernels::Device::cpu())?.typed(dtype),
        }
    }

    /// Dense cells of type `T` on the host.
    #[track_caller]
    fn read_as<T: Element>(&self) -> Result<Data> {
        let dtype = self.dtype()?;
        if dtype == T::DTYPE || !self.ty().is_typed() {
            let data = self.read_for(T::DTYPE)?;
            if data.dtype == T::DTYPE {
                return data.on_host();
            }
        }
        let message = format!("the tensor holds {dtype}, not {}; `cast` converts it", T::DTYPE);
        Err(Error::new(ErrorKind::Type, message))
    }

    /// See [`Tree::to`](crate::Tree::to).
    pub(crate) fn moved_to(&self, device: &Device, at: At) -> Tensor {
        let moved = || {
            let is_free = || Listing::of_values([self]).map(|listing| placement::is_free(&listing));
            if self.data().is_none() && (self.node().trace != CONCRETE || is_free()?) {
                return Ok(Tensor::build_at(
                    Operation::On(device.0.clone()),
                    [self.clone()].into_iter().collect(),
                    at,
                ));
            }
            if self.device()? == *device {
                return Ok(self.clone());
            }
            let data = self.value(at)?.data.to(&device.0).map_err(|error| error.at(at))?;
            Ok(Tensor::computed(data, self.node().is_wrapped, at))
        };
        moved().unwrap_or_else(|error: Error| error.into())
    }
}
