//! Cells on a device.

use std::borrow::Cow;
use std::panic::Location;
use std::sync::Arc;

use einfach_kernels::{Buffer, DType, Device};
use einfach_shape_inference::{Shape, ShapeRules};

use crate::passes::Layout;
use crate::{Error, ErrorKind, Result, Tensor, stop_gradient};

/// The cells of a tensor. Whoever holds the only reference to the buffer may overwrite it.
#[derive(Clone)]
pub struct Data {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) dtype: DType,
    pub(crate) shape: Shape,
    /// Where the cells lie, unless they fill the buffer in row-major order.
    pub(crate) layout: Option<Arc<Layout>>,
}

impl Data {
    pub(crate) fn dense(buffer: Buffer, dtype: DType, shape: Shape) -> Data {
        Data { buffer: Arc::new(buffer), dtype, shape, layout: None }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// The cells in row-major order, on the host.
    #[track_caller]
    pub fn dense_bytes(&self) -> Result<Cow<'_, [u8]>> {
        if let (None, Some(bytes)) = (&self.layout, self.buffer.bytes()) {
            return Ok(Cow::Borrowed(bytes));
        }
        Ok(Cow::Owned(self.on_host()?.buffer.bytes().unwrap_or_default().to_vec()))
    }

    /// The same cells in row-major order, on the host.
    #[track_caller]
    pub(crate) fn on_host(&self) -> Result<Data> {
        self.compact()?.to(&Device::cpu())
    }

    /// The same cells in row-major order.
    #[track_caller]
    pub(crate) fn compact(&self) -> Result<Data> {
        match self.layout {
            None => Ok(self.clone()),
            Some(_) => stop_gradient(Tensor::closed(self.clone(), Location::caller())).read().cloned(),
        }
    }

    #[track_caller]
    pub(crate) fn to(&self, device: &Device) -> Result<Data> {
        if self.device() == *device {
            return Ok(self.clone());
        }
        Ok(Data::dense(self.compact()?.buffer.to(device)?, self.dtype, self.shape.clone()))
    }

    pub(crate) fn device(&self) -> Device {
        self.buffer.device()
    }

    /// The same cells, with the same dimensions split into other kinds.
    pub(crate) fn with_kinds(&self, shape: Shape) -> Data {
        Data { shape, ..self.clone() }
    }
}

/// The size of dense cells, or an error if the shape is past the limits.
#[track_caller]
pub(crate) fn byte_size(dtype: DType, shape: &Shape) -> Result<usize> {
    shape.check_limits()?;
    match shape.cells().checked_mul(dtype.size()) {
        Some(bytes) => Ok(bytes),
        None => {
            Err(Error::new(ErrorKind::Limit, format!("the shape `{shape}` is too large for this machine")))
        }
    }
}
