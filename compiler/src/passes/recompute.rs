//! Computes a huge intermediate again, rather than keeping it for a much later reader.
//!
//! A product that is far larger than its operands, and the pointwise work on it, need never be whole in memory if all
//! their readers can run together, tile by tile. A reader that waits for a product of them cannot, as in the
//! gradient of attention. It gets a copy of the computation, where the cost model finds that the cheaper.

use std::sync::Arc;

use einfach_kernels::cost::Machine;
use rustc_hash::FxHashMap;

use super::common::draft::least_tiled;
use super::common::forms::is_product;
use crate::graph::{Graph, Id, Primitive, cells};

/// The longest chain of nodes that is computed again, which bounds a recursion.
const MOST_DEPTH: usize = 64;

#[derive(Clone, Copy, Default)]
struct Facts {
    /// The most products of huge arrays on any path to this node.
    epoch: usize,
    /// Whether it is computed cell by cell from nothing but smaller arrays, as a mask is.
    is_light: bool,
    /// For a huge array, the length of the chain of huge arrays that ends with it; else 0.
    depth: usize,
}

struct Rebuild<'a> {
    machine: &'a Machine,
    graph: Graph,
    facts: Vec<Facts>,
    copies: FxHashMap<(Id, usize), Id>,
}

/// Takes and gives a simplified graph.
pub(super) fn recompute(mut source: Graph, machine: &Machine) -> Graph {
    for node in &mut source.nodes {
        if let Primitive::Call(call) = &mut node.primitive {
            for body in Arc::make_mut(call).bodies_mut() {
                *body = recompute(std::mem::take(body), machine);
            }
        }
    }
    if !source.ids().any(|id| is_cheaper_again(&source, id, machine)) {
        return source;
    }
    let mut rebuild =
        Rebuild { machine, graph: Graph::default(), facts: Vec::new(), copies: FxHashMap::default() };
    let mut moved: Vec<Id> = Vec::with_capacity(source.nodes.len());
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
    rebuild.graph
}

/// Whether a node is a product that costs less to compute again, tile by tile, than to write, hold and read.
fn is_cheaper_again(graph: &Graph, id: Id, machine: &Machine) -> bool {
    let Some(contraction) =
        graph.contraction(id).filter(|_| graph.bytes(id) > least_tiled(machine) && is_product(graph, id))
    else {
        return false;
    };
    let (bytes, sources) =
        (graph.bytes(id) as f64, graph.node(id).inputs.iter().map(|&x| graph.bytes(x) as f64).sum());
    let keeping =
        2.0 * bytes * (machine.byte_time(bytes) - machine.byte_times[1]) + machine.holding(bytes, sources);
    let again = cells(&contraction.loops) as f64 * machine.term_time + sources * machine.byte_time(sources);
    again < keeping
}

impl Rebuild<'_> {
    fn facts_of(&self, id: Id, epoch: usize) -> Facts {
        let (graph, node) = (&self.graph, self.graph.node(id));
        let is_pointwise =
            graph.contraction(id).is_some_and(|it| it.is_pointwise(graph, &node.inputs, &node.dims));
        let is_light = |input: &Id| self.facts[input.0].is_light || graph.cells(*input) < graph.cells(id);
        let facts = Facts { epoch, is_light: is_pointwise && node.inputs.iter().all(is_light), depth: 0 };
        let deepest = node.inputs.iter().map(|input| self.facts[input.0].depth).max().unwrap_or(0);
        if deepest == 0 {
            return Facts { depth: is_cheaper_again(graph, id, self.machine).into(), ..facts };
        }
        if is_product(graph, id) {
            return Facts { epoch: epoch + 1, ..facts };
        }
        // Any other operand would have to be held in place of the result.
        let is_cheap = |input: &Id| {
            let is_argument = matches!(graph.node(*input).primitive, Primitive::Input);
            self.facts[input.0].depth > 0 || is_light(input) || is_argument
        };
        let goes_on = is_pointwise && deepest < MOST_DEPTH && node.inputs.iter().all(is_cheap);
        Facts { depth: if goes_on { deepest + 1 } else { 0 }, ..facts }
    }

    /// A node with the value of `id` for a reader of this epoch.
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
