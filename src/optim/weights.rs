//! Finding the weights of a tree, and updating them by a rule.

use std::collections::{BTreeMap, HashMap};

use crate::complex::{complex, imag, real};
use crate::precision::narrowed;
use crate::prelude::*;
use crate::refusal::refused;
use crate::{Error, ErrorKind};

/// The tensors of a tree of any type. What works on these is not compiled again in each user's crate.
pub(super) struct Weights {
    all: Vec<(String, Tensor)>,
    /// Those that can be trained, with their paths. Those that share a path with another carry an error.
    pub floats: Vec<(String, Tensor)>,
}

impl Weights {
    #[track_caller]
    pub fn of(tree: &impl Tree) -> Weights {
        Weights::new(tree.named_tensors(), tree.named_weights())
    }

    #[track_caller]
    fn new(all: Vec<(String, Tensor)>, mut floats: Vec<(String, Tensor)>) -> Weights {
        let mut counts = HashMap::<&str, usize>::new();
        all.iter().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
        // A failed tensor stays, so that its error comes out.
        floats.retain(|(_, weight)| weight.dtype().map_or(true, DType::is_continuous));
        for (name, weight) in floats.iter_mut().filter(|(name, _)| counts[name.as_str()] > 1) {
            let message = format!(
                "two tensors have the path `{}`, so neither can be matched by it",
                name.escape_debug()
            );
            *weight = refused(message);
        }
        Weights { all, floats }
    }

    fn by_path(&self) -> HashMap<&str, &Tensor> {
        self.floats.iter().map(|(name, weight)| (name.as_str(), weight)).collect()
    }

    /// All the tensors, with `change` of each that can be trained in its place.
    pub fn changed(&self, change: &mut dyn FnMut(&str, &Tensor) -> Tensor) -> Vec<Tensor> {
        let floats = self.by_path();
        let new = |(name, tensor): &(String, Tensor)| match floats.get(name.as_str()) {
            Some(weight) => change(name, weight),
            None => tensor.clone(),
        };
        self.all.iter().map(new).collect()
    }
}

/// A tree with `change` of each tensor that can be trained in its place.
#[track_caller]
pub(super) fn map_weights<T: Tree>(tree: &T, mut change: impl FnMut(&Tensor) -> Tensor) -> T {
    tree.with_tensors(Weights::of(tree).changed(&mut |_, weight| change(weight)))
}

/// A function of real tensors, which takes each part of a complex weight for a weight of its own.
#[track_caller]
pub(super) fn by_parts<const N: usize>(tensors: [&Tensor; N], f: impl Fn([Tensor; N]) -> Tensor) -> Tensor {
    match tensors[0].dtype().is_ok_and(DType::is_complex) {
        true => complex(f(tensors.map(real)), f(tensors.map(imag))),
        false => f(tensors.map(Tensor::clone)),
    }
}

/// What an optimiser remembers of each weight at first. `memory` gets zeros like the weight.
#[track_caller]
pub(super) fn remember<M>(weights: &Weights, memory: impl Fn(Tensor) -> M) -> BTreeMap<String, M> {
    let zeros = |weight: &Tensor| zeros_like(weight.widened());
    weights.floats.iter().map(|(name, weight)| (name.clone(), memory(zeros(weight)))).collect()
}

/// The tensors of `weights`, with each trained one replaced by `rule(path, memory, weight, gradient)`, which works in f32 or better.
#[track_caller]
pub(super) fn train<M: Tree>(
    memories: &mut BTreeMap<String, M>,
    weights: &Weights,
    grads: &Weights,
    mut rule: impl FnMut(&str, &mut M, Tensor, Tensor) -> Tensor,
) -> Vec<Tensor> {
    let (grads, mut is_idle) = (grads.by_path(), true);
    let trained = weights.changed(&mut |name, weight| {
        let (Some(memory), Some(grad)) = (memories.get_mut(name), grads.get(name)) else {
            return weight.clone();
        };
        is_idle = false;
        // A weight from a file gets its kinds from the model, which the memory has never seen.
        memory.visit_mut(&mut |tensor| {
            *tensor = tensor.reshape(..).shaped_like(weight, "an optimiser keeps the shape of a weight")
        });
        let grad = grad.shaped_like(weight, "a gradient has the shape of its weight");
        narrowed(rule(name, memory, weight.widened(), grad.widened()), weight)
    });
    if !is_idle {
        return trained;
    }
    let message = "nothing to train: the optimiser, the weights and the gradients have no path in common";
    vec![Error::new(ErrorKind::Argument, message).into(); trained.len()]
}
