//! What all optimisers share: finding the weights of a tree, and their own rate and count.

use std::collections::{BTreeMap, HashMap};

use crate::__private::shaped_like;
use crate::precision::{narrowed, widened};
use crate::prelude::*;
use crate::{Error, ErrorKind};

/// A number that is fixed while a program is traced. It compares by its bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Setting(u64);

impl Setting {
    pub fn new(value: f64) -> Self {
        Self(value.to_bits())
    }

    pub fn get(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.get().fmt(f)
    }
}

/// An optimiser's rate and its count of steps.
#[derive(Clone, Debug, Tree)]
pub(super) struct Progress {
    pub rate: Tensor,
    pub steps: Tensor,
}

impl Progress {
    /// The rate is f64 only beside f64 weights, since not every device has that type.
    #[track_caller]
    pub fn new(weights: &impl Tree, rate: f64) -> Self {
        let weights = float_weights(weights);
        let is_double = weights.iter().any(|(_, weight)| matches!(weight.dtype(), Ok(DType::F64)));
        let rate_type = if is_double { DType::F64 } else { DType::F32 };
        let mut progress = Self { rate: scalar(rate, rate_type), steps: scalar(0, DType::I32) };
        if let Some((_, weight)) = weights.first() {
            // This puts them on the weights' device, and computes no sum.
            progress = progress.map(|scalar| shaped_like(scalar, &weight.sum()));
        }
        progress
            .require((0.0..f64::INFINITY).contains(&rate), || format!("a rate is at least 0, not {rate}"));
        progress
    }

    /// Makes every step fail unless a setting `holds`.
    #[track_caller]
    pub fn require(&mut self, holds: bool, message: impl FnOnce() -> String) {
        if !holds {
            self.rate = Error::new(ErrorKind::Argument, message()).into();
        }
    }

    #[track_caller]
    pub fn set_rate(&mut self, rate: Tensor) {
        self.rate = shaped_like(&rate.cast(self.rate_type()), &self.rate);
    }

    pub fn rate_type(&self) -> DType {
        self.rate.dtype().unwrap_or(DType::F32)
    }
}

/// The tensors that can be trained, with their paths.
pub(super) fn float_weights(tree: &impl Tree) -> Vec<(String, Tensor)> {
    let mut weights = tree.named_weights();
    // A failed tensor stays, so that its error comes out.
    weights.retain(|(_, weight)| weight.dtype().map_or(true, DType::is_float));
    weights
}

/// A tree with `change` of each tensor that can be trained in its place.
pub(super) fn map_weights<T: Tree>(tree: &T, mut change: impl FnMut(&str, &Tensor) -> Tensor) -> T {
    let trainable: HashMap<_, _> = float_weights(tree).into_iter().collect();
    let mut names = tree.named_tensors().into_iter().map(|(name, _)| name);
    tree.map(|tensor| match names.next().filter(|name| trainable.contains_key(name)) {
        Some(name) => change(&name, tensor),
        None => tensor.clone(),
    })
}

/// What an optimiser remembers of each weight at first. `memory` gets zeros like the weight.
#[track_caller]
pub(super) fn remember<M>(weights: &impl Tree, memory: impl Fn(Tensor) -> M) -> BTreeMap<String, M> {
    let zeros = |weight: &Tensor| zeros_like(widened(weight));
    float_weights(weights).into_iter().map(|(name, weight)| (name, memory(zeros(&weight)))).collect()
}

/// Replaces each trained weight by `rule(memory, weight, gradient)`, which works in f32 or better.
#[track_caller]
pub(super) fn train<T: Tree, M: Tree>(
    memories: &mut BTreeMap<String, M>,
    weights: &T,
    grads: &T,
    mut rule: impl FnMut(&mut M, Tensor, Tensor) -> Tensor,
) -> T {
    let grads: HashMap<_, _> = float_weights(grads).into_iter().collect();
    let mut is_idle = true;
    let trained = map_weights(weights, |name, weight| {
        let (Some(memory), Some(grad)) = (memories.get_mut(name), grads.get(name)) else {
            return weight.clone();
        };
        is_idle = false;
        // A weight from a file gets its kinds from the model, which the memory has never seen.
        memory.visit_mut(&mut |tensor| *tensor = shaped_like(&tensor.reshape(), weight));
        narrowed(rule(memory, widened(weight), widened(&shaped_like(grad, weight))), weight)
    });
    if !is_idle {
        return trained;
    }
    let message = "nothing to train: the optimiser, the weights and the gradients have no path in common";
    let failed = Tensor::from(Error::new(ErrorKind::Argument, message));
    trained.map(|_| failed.clone())
}
