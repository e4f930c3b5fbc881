//! Computes a huge intermediate again, rather than keeping it for a much later reader.
//!
//! A product that is far larger than its operands, and the pointwise work on it, need never be whole in memory if all
//! their readers can run together, tile by tile. A reader that waits for a product of them cannot, as in the
//! gradient of attention. It gets a copy of the computation.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::common::budget::Budget;
use super::common::forms::is_product;
use crate::graph::{Graph, Id, Primitive};

/// How many times larger than what it is computed from an array must be.
const LEAST_EXPANSION: usize = 8;
/// The longest chain of nodes that is computed again.
const MOST_DEPTH: usize = 24;

#[derive(Clone, Copy, Default)]
struct Facts {
    /// The most products of huge arrays on any path to this node.
    epoch: usize,
    /// For a huge array, the length of the chain of huge arrays that ends with it; else 0.
    depth: usize,
}

#[derive(Default)]
struct Rebuild {
    least_bytes: usize,
    graph: Graph,
    facts: Vec<Facts>,
    copies: FxHashMap<(Id, usize), Id>,
}

/// Takes and gives a simplified graph.
pub(super) fn recompute(mut graph: Graph, budget: Budget) -> Graph {
    for node in &mut graph.nodes {
        if let Primitive::Call(call) = &mut node.primitive {
            for body in Arc::make_mut(call).bodies_mut() {
                *body = recompute(std::mem::take(body), budget);
            }
        }
    }
    rebuilt(&graph, budget.recomputed_array).unwrap_or(graph)
}

/// `None` if no product has `least_bytes`.
fn rebuilt(source: &Graph, least_bytes: usize) -> Option<Graph> {
    source.ids().find(|&id| source.bytes(id) >= least_bytes && is_product(source, id))?;
    let (mut rebuild, mut moved) =
        (Rebuild { least_bytes, ..Rebuild::default() }, Vec::with_capacity(source.nodes.len()));
    for node in &source.nodes {
        let inputs: Vec<Id> = node.inputs.iter().map(|input| moved[input.0]).collect();
        let epoch = inputs.iter().map(|input| rebuild.facts[input.0].epoch).max().unwrap_or(0);
        let inputs = inputs.into_iter().map(|input| rebuild.fresh(input, epoch)).collect();
        let id = rebuild.graph.push(node.primitive.clone(), inputs, node.dtype, &node.dims);
        rebuild.facts.push(rebuild.facts_of(id, epoch));
        moved.push(id);
    }
    rebuild.graph.inputs = source.inputs.iter().map(|input| moved[input.0]).collect();
    rebuild.graph.outputs = source.outputs.iter().map(|output| moved[output.0]).collect();
    Some(rebuild.graph)
}

impl Rebuild {
    fn facts_of(&self, id: Id, epoch: usize) -> Facts {
        let (graph, node) = (&self.graph, self.graph.node(id));
        let deepest = node.inputs.iter().map(|input| self.facts[input.0].depth).max().unwrap_or(0);
        let small = |input: &Id| graph.cells(*input) <= graph.cells(id) / LEAST_EXPANSION;
        let huge = match graph
            .contraction(id)
            .filter(|_| graph.bytes(id) >= self.least_bytes && deepest < MOST_DEPTH)
        {
            Some(_) if is_product(graph, id) => node.inputs.iter().all(small),
            Some(contraction) => {
                let made_of_nothing =
                    |input: &Id| graph.contraction(*input).is_some_and(|inner| inner.reads.is_empty());
                let cheap =
                    |input: &Id| self.facts[input.0].depth > 0 || small(input) || made_of_nothing(input);
                deepest > 0 && contraction.loops == node.dims && node.inputs.iter().all(cheap)
            }
            None => false,
        };
        let consumes = !huge && deepest > 0 && is_product(graph, id);
        Facts { epoch: epoch + usize::from(consumes), depth: if huge { deepest + 1 } else { 0 } }
    }

    /// The value of `id` for a reader of this epoch.
    fn fresh(&mut self, id: Id, epoch: usize) -> Id {
        let facts = self.facts[id.0];
        if facts.depth == 0 || facts.epoch == epoch {
            return id;
        }
        if let Some(&copy) = self.copies.get(&(id, epoch)) {
            return copy;
        }
        let node = self.graph.node(id).clone();
        let inputs = node.inputs.iter().map(|&input| self.fresh(input, epoch)).collect();
        let copy = self.graph.push(node.primitive, inputs, node.dtype, &node.dims);
        self.facts.push(Facts { epoch, ..facts });
        self.copies.insert((id, epoch), copy);
        copy
    }
}
