//! The same cells in another type, order or place, which may take a run.

use std::panic::Location;
use std::sync::Arc;

use einfach_kernels::{DType, Device};

use crate::tensor::Data;
use crate::{Result, Tensor, stop_gradient};

impl Data {
    /// Untyped cells, as they are once they meet a tensor of `dtype`.
    #[track_caller]
    pub(crate) fn typed(&self, dtype: DType) -> Result<Data> {
        if dtype == self.dtype {
            return Ok(Data { is_untyped: false, ..self.clone() });
        }
        match self.as_number() {
            Some(number) => Data::scalar(number.fitted(dtype)?),
            None => Tensor::closed(self.clone(), Location::caller()).adapted(dtype).read().cloned(),
        }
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
        let dtype = self.ty().held_on(device);
        if dtype != self.dtype {
            // Only the host is sure to have both types.
            let on_host =
                Data { buffer: Arc::new(self.buffer.to(&Device::cpu())?), is_untyped: false, ..self.clone() };
            let held = Tensor::closed(on_host, Location::caller());
            let converted = held.fitted(dtype).read()?.to(device)?;
            return Ok(Data { is_untyped: true, ..converted });
        }
        if self.device() == *device {
            return Ok(self.clone());
        }
        Ok(Data { buffer: Arc::new(self.compact()?.buffer.to(device)?), layout: None, ..self.clone() })
    }
}
