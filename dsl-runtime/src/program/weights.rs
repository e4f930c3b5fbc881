//! The weights of a saved program.

use std::panic::Location;
use std::sync::Arc;

use einfach_shape_inference::Shape;

use crate::data::Data;
use crate::{Result, Tensor};

/// The data that several definitions share.
#[derive(Clone, Default)]
pub struct Weights(pub(super) Vec<Data>);

impl Weights {
    /// The weights that `tensors` hold.
    pub fn new(tensors: &[Tensor]) -> Result<Weights> {
        tensors.iter().map(|tensor| tensor.read().cloned()).collect::<Result<_>>().map(Weights)
    }

    /// Each weight, with its dimensions as output axes.
    #[track_caller]
    pub fn tensors(&self) -> Vec<Tensor> {
        let at = Location::caller();
        self.0
            .iter()
            .map(|data| Tensor::closed(data.with_kinds(Shape::output(data.shape.dims())), at))
            .collect()
    }

    pub(super) fn index_of(&mut self, data: &Data) -> usize {
        let is_same = |held: &Data| {
            Arc::ptr_eq(&held.buffer, &data.buffer)
                && (held.shape.dims(), &held.layout) == (data.shape.dims(), &data.layout)
        };
        self.0.iter().position(is_same).unwrap_or_else(|| {
            self.0.push(Data { is_untyped: false, ..data.clone() });
            self.0.len() - 1
        })
    }
}
