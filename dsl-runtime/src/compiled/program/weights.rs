//! The weights of a saved program.

use std::panic::Location;
use std::sync::Arc;

use einfach_shape_inference::Shape;

use crate::tensor::Data;
use crate::{Result, Tensor};

/// The tensors that some [`Definition`](crate::Definition)s have captured, each once.
#[derive(Clone, Default)]
pub struct Weights(pub(super) Vec<Data>);

impl Weights {
    /// Weights from what [`tensors`](Weights::tensors) gave, in the same order.
    ///
    /// # Errors
    /// The first mistake in the history of a tensor.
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

impl std::fmt::Debug for Weights {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Weights").field(&self.tensors()).finish()
    }
}
