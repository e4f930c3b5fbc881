//! Finding the weights of a tree, and updating them by a rule.

use std::collections::{BTreeMap, HashMap};

use crate::complex::{complex, imag, real};
use crate::precision::narrowed;
use crate::prelude::*;
use crate::refusal::refused;
use crate::{Error, ErrorKind};

/// The tensors that can be trained, with their paths. Those that share a path with another carry an error.
#[track_caller]
pub(super) fn float_weights(tree: &impl Tree) -> Vec<(String, Tensor)> {
    let mut counts = HashMap::<String, usize>::new();
    tree.named_tensors().into_iter().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
    let mut weights = tree.named_weights();
    // A failed tensor stays, so that its error comes out.
    weights.retain(|(_, weight)| weight.dtype().map_or(true, DType::is_continuous));
    for (name, weight) in weights.iter_mut().filter(|(name, _)| counts[name] > 1) {
        let message =
            format!("two tensors have the path `{}`, so neither can be matched by it", name.escape_debug());
        *weight = refused(message);
    }
    weights
}

/// A tree with `change` of each tensor that can be trained in its place.
#[track_caller]
pub(super) fn map_weights<T: Tree>(tree: &T, mut change: impl FnMut(&str, &Tensor) -> Tensor) -> T {
    let trainable: HashMap<_, _> = float_weights(tree).into_iter().collect();
    let mut names = tree.named_tensors().into_iter().map(|(name, _)| name);
    tree.map(|tensor| match names.next().and_then(|name| trainable.get_key_value(&name)) {
        Some((name, weight)) => change(name, weight),
        None => tensor.clone(),
    })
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
pub(super) fn remember<M>(weights: &impl Tree, memory: impl Fn(Tensor) -> M) -> BTreeMap<String, M> {
    let zeros = |weight: &Tensor| zeros_like(weight.widened());
    float_weights(weights).into_iter().map(|(name, weight)| (name, memory(zeros(&weight)))).collect()
}

/// Replaces each trained weight by `rule(path, memory, weight, gradient)`, which works in f32 or better.
#[track_caller]
pub(super) fn train<T: Tree, M: Tree>(
    memories: &mut BTreeMap<String, M>,
    weights: &T,
    grads: &T,
    mut rule: impl FnMut(&str, &mut M, Tensor, Tensor) -> Tensor,
) -> T {
    let grads: HashMap<_, _> = float_weights(grads).into_iter().collect();
    let mut is_idle = true;
    let trained = map_weights(weights, |name, weight| {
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
    let failed = Tensor::from(Error::new(ErrorKind::Argument, message));
    trained.map(|_| failed.clone())
}
