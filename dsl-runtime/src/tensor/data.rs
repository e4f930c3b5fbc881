//! Cells on a device.

use std::sync::Arc;

use einfach_kernels::ir::Scalar;
use einfach_kernels::{Buffer, DType, Device};
use einfach_shape_inference::{Shape, ShapeRules};

use crate::tensor::{Number, Type};
use crate::{Error, ErrorKind, Result};
use einfach_compiler::Layout;

/// The cells of a tensor. Whoever holds the only reference to the buffer may overwrite it.
#[derive(Clone)]
pub(crate) struct Data {
    pub(crate) buffer: Arc<Buffer>,
    pub(crate) dtype: DType,
    /// Whether these are numbers that have met no tensor, so that `dtype` only holds them.
    pub(crate) is_untyped: bool,
    pub(crate) shape: Shape,
    /// Where the cells lie, unless they fill the buffer in row-major order.
    pub(crate) layout: Option<Arc<Layout>>,
}

impl Data {
    pub(crate) fn dense(buffer: Buffer, dtype: DType, shape: Shape) -> Data {
        Data { buffer: Arc::new(buffer), dtype, is_untyped: false, shape, layout: None }
    }

    /// One cell on the host.
    pub(crate) fn scalar(cell: Scalar) -> Result<Data> {
        let (bits, size) = (cell.bits.to_ne_bytes(), cell.dtype.size());
        let bytes = if cfg!(target_endian = "little") { &bits[..size] } else { &bits[8 - size..] };
        Ok(Data::dense(Buffer::from_bytes(&Device::cpu(), bytes)?, cell.dtype, Shape::scalar()))
    }

    pub(crate) fn ty(&self) -> Type {
        match self.is_untyped {
            true if self.dtype.is_float() => Type::Float,
            true if self.dtype.is_complex() => Type::Complex,
            true => Type::Integer,
            false => Type::Of(self.dtype),
        }
    }

    /// The number that this is, if it is one untyped cell on the host.
    pub(crate) fn as_number(&self) -> Option<Number> {
        let bytes = self.buffer.bytes().filter(|_| self.is_untyped && self.shape.rank() == 0)?;
        match self.dtype {
            DType::F64 => bytemuck::try_pod_read_unaligned(bytes).ok().map(Number::Float),
            DType::I64 => {
                bytemuck::try_pod_read_unaligned(bytes).ok().map(|whole: i64| Number::Integer(whole.into()))
            }
            _ => None,
        }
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
