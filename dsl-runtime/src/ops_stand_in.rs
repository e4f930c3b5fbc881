//! Stands in for `ops/`.
use crate::graph::{Graph, Id};
use crate::types::Type;
use crate::{DType, Result, Shape};
#[derive(Clone, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum Primitive {}
impl Primitive {
    pub fn name(&self) -> &'static str {
        match *self {}
    }
    pub fn types(&self, _: &[Type]) -> Result<(Vec<DType>, DType)> {
        match *self {}
    }
    pub fn spec(&self) -> Option<einfach_shape_inference::Spec> {
        match *self {}
    }
    pub fn ranks(&self, _: &[[usize; 3]]) -> Result<[usize; 3]> {
        match *self {}
    }
    pub fn shape(&self, _: &[Shape]) -> Result<Shape> {
        match *self {}
    }
    pub fn lower(&self, _: &mut Graph, _: &[Id], _: &[Shape], _: &Shape) -> Result<Id> {
        match *self {}
    }
}
pub(crate) fn functions() -> impl Iterator<Item = &'static crate::pointwise::Function> {
    std::iter::empty()
}
impl std::fmt::Display for crate::Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}
