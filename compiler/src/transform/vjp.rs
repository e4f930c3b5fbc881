//! Reverse-mode differentiation, and forward mode as its transpose.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::contraction_gradient::TieCounts;
use crate::graph::{Graph, Id, Primitive};

/// An operation that stands in a gradient's way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoGradient {
    /// A loop whose length depends on values.
    WhileLoop,
    /// A function of the host with this name.
    Host(Arc<str>),
}

impl fmt::Display for NoGradient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NoGradient::WhileLoop => {
                f.write_str("`while_loop` has no gradient; use `scan`, which has a fixed number of steps")
            }
            NoGradient::Host(name) => {
                write!(f, "the host function {name:?} has no gradient; give it a gradient rule")
            }
        }
    }
}

/// A cotangent for each of some nodes, or `None` for one that gets nothing.
pub(super) type Cotangents = Result<Vec<Option<Id>>, NoGradient>;

/// The sum of the parts of each node's cotangent so far. Half precision is summed in `f32`, and rounded once.
#[derive(Default)]
struct Sums(FxHashMap<Id, Id>);

impl Sums {
    fn add(&mut self, graph: &mut Graph, id: Id, part: Id) {
        let add = |sum: &mut Id| {
            let [so_far, part] = [*sum, part].map(|summand| graph.widen(summand));
            *sum = graph.add(so_far, part);
        };
        self.0.entry(id).and_modify(add).or_insert(part);
    }

    /// A node's cotangent in its own type. An empty node has none, as it could only pass zeros on.
    fn total(&self, graph: &mut Graph, id: Id) -> Option<Id> {
        let &sum = self.0.get(&id).filter(|_| graph.cells(id) > 0)?;
        Some(graph.cast(sum, graph.dtype(id)))
    }
}

impl Graph {
    /// The cotangent of each target, given pairs of a result and its cotangent.
    pub fn vjp(&mut self, seeds: &[(Id, Id)], targets: &[Id]) -> Cotangents {
        let varying = self.varying(seeds.iter().map(|seed| seed.0), targets);
        let varies = |id: Id| varying.contains(&id);
        let (mut sums, mut counts) = (Sums::default(), TieCounts::default());
        for &(result, cotangent) in seeds.iter().filter(|seed| varies(seed.0)) {
            sums.add(self, result, cotangent);
        }
        for &id in varying.iter().rev() {
            let wanted: Vec<bool> = self.node(id).inputs.iter().map(|&input| varies(input)).collect();
            if !wanted.contains(&true) {
                continue;
            }
            let parts = if let Primitive::Call(call) = self.node(id).primitive.clone() {
                let cotangents: Vec<_> =
                    self.results(id).into_iter().map(|result| sums.total(self, result)).collect();
                if cotangents.iter().all(Option::is_none) {
                    continue;
                }
                self.call_vjp(id, &call, &cotangents, &wanted)?
            } else {
                let Some(cotangent) = sums.total(self, id) else { continue };
                self.node_vjp(id, cotangent, &wanted, &mut counts)?
            };
            for (position, part) in parts.into_iter().enumerate() {
                if let (Some(part), true) = (part, wanted[position]) {
                    let input = self.node(id).inputs[position];
                    sums.add(self, input, part);
                }
            }
        }
        Ok(targets.iter().map(|&target| sums.total(self, target)).collect())
    }

    /// The tangent of each result, given pairs of a target and its tangent.
    ///
    /// A vjp is linear in its cotangents, so its own vjp is the jvp, and no operation needs a second rule.
    pub fn jvp(&mut self, results: &[Id], tangents: &[(Id, Id)]) -> Cotangents {
        let probes: Vec<Id> = results.iter().map(|&result| self.zeros_like(result)).collect();
        let seeds: Vec<_> = results.iter().copied().zip(probes.iter().copied()).collect();
        let targets: Vec<Id> = tangents.iter().map(|pair| pair.0).collect();
        let pulled = self.vjp(&seeds, &targets)?;
        let seeds: Vec<_> =
            pulled.iter().zip(tangents).filter_map(|(pulled, pair)| Some(((*pulled)?, pair.1))).collect();
        self.vjp(&seeds, &probes)
    }

    /// The nodes on the way to `results` that a change of the targets can change smoothly.
    pub(super) fn varying(&self, results: impl Iterator<Item = Id>, targets: &[Id]) -> BTreeSet<Id> {
        let targets: BTreeSet<Id> = targets.iter().copied().collect();
        let (mut history, mut pending) = (BTreeSet::new(), Vec::from_iter(results));
        while let Some(id) = pending.pop() {
            if targets.first().is_some_and(|&first| id >= first) && history.insert(id) {
                pending.extend(&self.node(id).inputs);
            }
        }
        let mut varying = BTreeSet::new();
        for id in history {
            let node = self.node(id);
            let reached = node.inputs.iter().any(|input| varying.contains(input));
            let varies = match node.primitive {
                Primitive::Call(_) => reached,
                Primitive::StopGradient => targets.contains(&id) && node.dtype.is_float(),
                _ => (targets.contains(&id) || reached) && node.dtype.is_float(),
            };
            varying.extend(varies.then_some(id));
        }
        varying
    }

    /// The table of gradient rules, for the operations with one result. A cotangent may come out widened.
    fn node_vjp(&mut self, id: Id, cotangent: Id, wanted: &[bool], counts: &mut TieCounts) -> Cotangents {
        let inputs = self.node(id).inputs.clone();
        let dims = self.dims(inputs[0]).to_vec();
        Ok(match self.node(id).primitive.clone() {
            Primitive::Input
            | Primitive::StopGradient
            | Primitive::Argsort { .. }
            | Primitive::Call(_)
            | Primitive::Result(_) => Vec::new(),
            Primitive::Contract(_) => self.contraction_vjp(id, cotangent, wanted, counts),
            Primitive::Reshape | Primitive::Barrier => vec![Some(self.reshape(cotangent, &dims))],
            // A gradient may not need the value, but is as wrong as it.
            check @ Primitive::Check(_) => {
                let checked = [&[cotangent], &inputs[1..]].concat();
                vec![Some(self.push(check, checked, self.dtype(id), &dims))]
            }
            Primitive::Prefix { axis, reverse } => vec![Some(self.prefix(cotangent, axis, !reverse))],
            Primitive::Fourier(fourier) => {
                let cotangent = self.parts_of_transform(cotangent, fourier.axis);
                let parts = self.fourier(cotangent, fourier.adjoint());
                [Some(parts.real), parts.imag][..inputs.len()].to_vec()
            }
            Primitive::Gather(index) => vec![Some(self.gather_vjp(index, &inputs, cotangent))],
            Primitive::Scatter { index, add } => self.scatter_vjp(index, add, &inputs, cotangent, wanted[1]),
        })
    }
}
