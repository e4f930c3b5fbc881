//! Keeps a [decoded](super::common::codes) operand from ever being whole in memory.
//!
//! | Its reader | What happens |
//! |---|---|
//! | Uses each cell only a few times | It decodes in its own term, and `factor` takes the scales out of each block's sum |
//! | Is any other product | It reads a node of its own, in the order that the microkernel wants, which `tiles` cuts up |
//! | Takes a few rows | Only those are decoded |
//!
//! The codes have more axes than the reader sees, so `align` first splits its loops to match.

mod align;
mod factor;
mod tiles;

use std::sync::Arc;

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Affine, Fold, Op, Term, Val};
use rustc_hash::FxHashMap;

use self::align::align;
use self::factor::Factored;
pub(super) use self::tiles::decode_in_tiles;
use super::common::algebra;
use super::common::codes::Sources;
use super::common::forms::{as_semiring, as_view, is_product, unshaped};
use crate::graph::{Contraction, Graph, Id, Node, Primitive, cell, cells, index_type};

/// Up to so many uses of a cell, decoding it for each is as quick as passing it through a tile.
const FEW_USES: usize = 3;
/// The most nodes that decoding a cell may pass through.
const MOST_NODES: usize = 64;

/// Takes a simplified graph. It is `None` if nothing in it is decoded.
pub(super) fn decode_in_readers(source: &Graph) -> Option<Graph> {
    let (uses, sources) = (source.uses(), Sources::of_all(source));
    let has_bodies = source.calls().any(|call| !call.bodies().is_empty());
    (has_bodies || source.ids().any(|id| sources[id.0].decode(source, id))).then_some(())?;
    let mut pass =
        Pass { source, sources, graph: Graph::default(), moved: Vec::new(), known: FxHashMap::default() };
    let mut has_changed = false;
    for id in source.ids() {
        let mut node = source.node(id).clone();
        let new = match &mut node.primitive {
            _ if uses[id.0] == 0 => None,
            Primitive::Contract(_) => (0..node.inputs.len()).rev().find_map(|read| pass.product(id, read)),
            Primitive::Gather(index) => pass.rows(source.node(id), index),
            Primitive::Call(call) => {
                let bodies: Vec<_> = call.bodies().into_iter().map(decode_in_readers).collect();
                for (at, body) in bodies.into_iter().enumerate().filter_map(|(at, it)| Some((at, it?))) {
                    (*Arc::make_mut(call).bodies_mut()[at], has_changed) = (body, true);
                }
                None
            }
            _ => None,
        };
        has_changed |= new.is_some();
        let inputs = pass.all_moved(&node.inputs);
        let new = new.unwrap_or_else(|| pass.graph.push(node.primitive, inputs, node.dtype, &node.dims));
        pass.moved.push(new);
    }
    let [inputs, outputs] = [&source.inputs, &source.outputs].map(|ids| pass.all_moved(ids));
    has_changed.then_some(Graph { inputs, outputs, ..pass.graph })
}

struct Pass<'a> {
    source: &'a Graph,
    sources: Vec<Sources>,
    graph: Graph,
    moved: Vec<Id>,
    /// The layers of a model are alike, and factoring takes a while.
    known: FxHashMap<Contraction, Option<Factored>>,
}

/// A term that is being spliced together, and what it reads in the source.
#[derive(Default)]
struct Spliced {
    reads: Vec<(Id, Vec<Affine>)>,
    nodes: usize,
}

impl Pass<'_> {
    fn all_moved(&self, ids: &[Id]) -> Vec<Id> {
        ids.iter().map(|id| self.moved[id.0]).collect()
    }

    fn decoded(&self, id: Id) -> Option<Id> {
        Some(unshaped(self.source, id)).filter(|&id| self.sources[id.0].decode(self.source, id))
    }

    /// Appends the cell of a node to `term`. With `expands`, it is computed from its sources.
    fn cell(&self, term: &mut Term, spliced: &mut Spliced, id: Id, index: Vec<Affine>, expands: bool) -> Val {
        spliced.nodes += 1;
        let expands = expands && self.sources[id.0].is_expanded && spliced.nodes <= MOST_NODES;
        let Some(work) = self.source.contraction(id).filter(|_| expands) else {
            let read = algebra::intern(&mut spliced.reads, (id, index));
            return algebra::add(term, Op::Read(read), self.source.dtype(id));
        };
        let read = |term: &mut Term, read: usize| {
            let inner = Affine::compose_all(&work.reads[read], &index);
            self.cell(term, spliced, self.source.node(id).inputs[read], inner, true)
        };
        algebra::splice(term, &work.term, |axis| axis.compose(&index), read)[work.value.0]
    }

    /// The loop of `index` along which the codes of `decoded` lie side by side.
    fn dense_loop(&self, decoded: Id, index: &[Affine]) -> Option<usize> {
        let mut spliced = Spliced::default();
        self.cell(&mut Term::default(), &mut spliced, decoded, index.to_vec(), true);
        let integers = spliced.reads.iter().filter(|(id, _)| self.source.dtype(*id).is_integer());
        let (_, index) = integers.max_by_key(|(id, _)| self.source.bytes(*id))?;
        Some(index.iter().flat_map(Affine::loops).last()?.0)
    }

    /// One node with the cell of `decoded` at `index` for each point of `order`, which are some of `loops`.
    fn over_loops(&mut self, decoded: Id, index: &[Affine], loops: &[usize], order: &[usize]) -> Id {
        let (mut work, mut spliced) =
            (Contraction::new(loops.to_vec(), Vec::new(), Vec::new()), Spliced::default());
        work.value = self.cell(&mut work.term, &mut spliced, decoded, index.to_vec(), true);
        let (inputs, reads): (Vec<Id>, _) = spliced.reads.into_iter().unzip();
        work.reads = reads;
        work.select_loops(order);
        work.write = Affine::identity(order.len());
        let (inputs, dims) = (self.all_moved(&inputs), work.loops.clone());
        self.graph.contract(work, inputs, &dims)
    }

    /// The contraction `id`, if it is one of two operands and that of this number is decoded.
    fn product(&mut self, id: Id, read: usize) -> Option<Id> {
        let (source, node) = (self.source, self.source.node(id));
        let decoded = self.decoded(node.inputs[read])?;
        let mut reader = source.contraction(id).filter(|it| it.loops.len() > it.write.len())?.clone();
        as_semiring(&reader.term, reader.value, reader.fold)?;
        let other = 1 - read;
        if self.decoded(node.inputs[other]).is_some_and(|it| source.cells(it) > source.cells(decoded)) {
            return None;
        }
        let index = align(&mut reader, read, source.dims(node.inputs[read]), source.dims(decoded))?;
        let mut named: Vec<usize> = Vec::new();
        index.iter().flat_map(Affine::loops).for_each(|(own, _)| _ = algebra::intern(&mut named, own));
        let points = cells(&Vec::from_iter(named.iter().map(|&own| reader.loops[own])));
        (points <= source.cells(decoded)).then_some(())?;

        let mut inputs = self.all_moved(&node.inputs);
        if cells(&reader.loops) / points > FEW_USES && is_product(source, id) {
            let is_kept = |own: usize| reader.write.iter().flat_map(Affine::loops).any(|it| it.0 == own);
            let dense = self.dense_loop(decoded, &index);
            named.order_by(|&own| (Some(own) == dense, is_kept(own)));
            inputs[read] = self.over_loops(decoded, &index, &reader.loops, &named);
            reader.reads[read] = Affine::of_loops(&named);
            return Some(self.graph.contract(reader, inputs, &node.dims));
        }

        let (mut term, mut spliced) = (Term::default(), Spliced::default());
        let operand = |term: &mut Term, own: usize| match own == read {
            true => self.cell(term, &mut spliced, decoded, index.clone(), true),
            false => self.cell(term, &mut spliced, node.inputs[own], reader.reads[own].clone(), false),
        };
        reader.value = algebra::splice(&mut term, &reader.term, Affine::clone, operand)[reader.value.0];
        let is_plain = reader.fold == Fold::Sum
            && reader.bounds.is_empty()
            && reader.guards(&reader.reads[other], source.dims(node.inputs[other])).is_empty();
        let (ids, reads): (Vec<Id>, _) = spliced.reads.into_iter().unzip();
        (reader.term, reader.reads, inputs) = (term, reads, self.all_moved(&ids));
        let is_code = |&at: &usize| source.dtype(ids[at]).is_integer() && ids[at] != node.inputs[other];
        let codes = (0..ids.len()).filter(is_code).max_by_key(|&at| source.bytes(ids[at]));
        let factored = codes.filter(|_| is_plain).and_then(|codes| {
            self.known.entry(reader.clone()).or_insert_with(|| Factored::of(&reader, codes)).as_ref()
        });
        Some(match factored {
            Some(factored) => factored.build(&mut self.graph, &inputs, &node.dims),
            None => self.graph.contract(reader, inputs, &node.dims),
        })
    }

    /// A gather from a decoded table, with positions along the table's own axes. `simplify` moves it on to the codes.
    fn rows(&mut self, gather: &Node, index: &[Option<Affine>]) -> Option<Id> {
        let (source, table, rank) = (self.source, gather.inputs[0], gather.dims.len());
        let (whole, part) = as_view(source, table).map_or((table, None), |(whole, part)| (whole, Some(part)));
        let decoded = self.decoded(whole).filter(|&decoded| cells(&gather.dims) < source.cells(decoded))?;

        // One more loop stands for each position, and a second read follows every loop through the splits.
        let (mut loops, mut point) = (gather.dims.clone(), Vec::new());
        for (axis, &size) in index.iter().zip(source.dims(table)) {
            point.push(axis.clone().unwrap_or_else(|| Affine::of_loop(loops.len())));
            loops.extend(axis.is_none().then_some(size));
        }
        let point = part.map_or(point.clone(), |part| Affine::compose_all(part, &point));
        let mut reader =
            Contraction::new(loops.clone(), vec![point, Affine::identity(loops.len())], Vec::new());
        let index = align(&mut reader, 0, source.dims(whole), source.dims(decoded))?;
        let (of_result, of_positions) = reader.reads[1].split_at(rank);
        let dims = &reader.loops[..of_result.iter().flat_map(Affine::loops).count()];
        (cells(dims) == cells(&gather.dims)).then_some(())?;

        let mut positions = Vec::new();
        for ((&given, whole), &size) in gather.inputs[1..].iter().zip(of_positions).zip(&loops[rank..]) {
            let given = self.graph.view(self.moved[given.0], dims, of_result.to_vec());
            for (own, step) in whole.loops() {
                let extent = reader.loops[own] as i64;
                let digit = cell::map(&mut self.graph, dims, [given], |[at]| {
                    let at = at.unless(at.lt(0), 0).unless(at.gt(size as i64 - 1), size as i64 - 1);
                    at.cast(index_type(size)) / step % extent
                });
                positions.push((own, digit));
            }
        }
        let mut named: Vec<usize> = index.iter().flat_map(Affine::loops).map(|(own, _)| own).collect();
        named.sort_unstable();
        named.dedup();
        positions.retain(|(own, _)| named.contains(own));
        positions.sort_unstable();
        let table = self.over_loops(decoded, &index, &reader.loops, &named);
        let index = named.iter().map(|&own| (own < dims.len()).then(|| Affine::of_loop(own))).collect();
        let positions: Vec<Id> = positions.into_iter().map(|(_, digit)| digit).collect();
        let rows = self.graph.gather(table, index, &positions, dims);
        Some(self.graph.reshape(rows, &gather.dims))
    }
}
