//! What a model declares of its inputs and outputs.

use std::fmt;

use einfach::{DType, Error, ErrorKind, Result, Tensor};

use crate::array::dims;
use crate::error::quoted;

/// The name, type and dimensions of an input or an output. It prints as `input_ids: i64[batch,128]`.
#[derive(Clone, Debug)]
pub struct Signature {
    pub(crate) name: String,
    pub(crate) dtype: Option<DType>,
    pub(crate) axes: Option<Vec<Axis>>,
}

/// One dimension of a [`Signature`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    /// It has this size.
    Fixed(usize),
    /// It has any size. Its name may be empty.
    Dynamic(String),
}

impl Signature {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its element type, if the file has one.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// Its dimensions, if the file has them.
    pub fn axes(&self) -> Option<&[Axis]> {
        self.axes.as_deref()
    }

    /// `given` with only output axes, if it fits. Exporters give one name to axes that differ, so names tie nothing.
    pub(crate) fn admit(&self, given: &Tensor) -> Result<Tensor> {
        let (dtype, dims) = (given.dtype()?, dims(given)?);
        let fits =
            |(axis, &size): (&Axis, &usize)| matches!(axis, Axis::Dynamic(_)) || *axis == Axis::Fixed(size);
        let kind = match self.axes() {
            Some(axes) if axes.len() != dims.len() || !axes.iter().zip(&dims).all(fits) => ErrorKind::Shape,
            _ if self.dtype.is_some_and(|wanted| wanted != dtype) => ErrorKind::Type,
            _ => return Ok(given.with_shape(dims).cast(dtype)),
        };
        let sizes = Vec::from_iter(dims.iter().map(usize::to_string)).join(",");
        let (name, wanted) = (quoted(&self.name), self.form());
        Err(Error::new(kind, format!("the input {name} is {dtype}[{sizes}], but the model takes {wanted}")))
    }

    fn form(&self) -> String {
        let axis = |axis: &Axis| match axis {
            Axis::Fixed(size) => size.to_string(),
            Axis::Dynamic(name) if name.is_empty() => "_".into(),
            Axis::Dynamic(name) => name.escape_debug().to_string(),
        };
        let axes = self.axes().map_or("...".into(), |axes| Vec::from_iter(axes.iter().map(axis)).join(","));
        format!("{}[{axes}]", self.dtype.map_or("_".into(), |dtype| dtype.to_string()))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name.escape_debug(), self.form())
    }
}
