//! Builds one nest from a stored node and the contractions and gathers that `fuse` has inlined into it.

use std::ops::Range;

use einfach_kernels::DType;
use einfach_kernels::ir::{self, Access, Affine, Binary, Let, Nest, Scalar, Store, Term, Val, Var, View};

use crate::graph::length::as_limit;
use crate::graph::{Graph, Id, Primitive, cells};
use crate::passes::common::algebra;
use crate::passes::common::assembly::Assembly;
use crate::passes::common::draft::reshaped;
use crate::passes::common::forms::looked_up_axes;
use crate::passes::common::nests::prune;
use crate::passes::fuse::Fusion;

/// What emitting one graph knows.
#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub graph: &'a Graph,
    pub fusion: &'a Fusion,
    /// The view of each stored node.
    pub views: &'a [Option<View>],
}

/// A nest reads several parts of an assembly that is not stored.
pub(super) struct Straddle {
    pub assembly: Id,
    /// A loop, and the position in it where the next part begins, if there is such a loop.
    pub seam: Option<(usize, usize)>,
}

pub(super) struct NestBuilder<'a> {
    sources: Sources<'a>,
    /// The part of each loop that the nest runs over.
    ranges: &'a [Range<usize>],
    reads: Vec<Access>,
    /// The cells of inlined nodes that the term has already.
    known: Vec<(Id, Vec<Affine>, Val)>,
    straddle: Option<Straddle>,
}

impl<'a> NestBuilder<'a> {
    pub fn new(sources: Sources<'a>, ranges: &'a [Range<usize>]) -> Self {
        NestBuilder { sources, ranges, reads: Vec::new(), known: Vec::new(), straddle: None }
    }

    /// Each of the node's loops, in terms of the nest's.
    fn point(&self) -> Vec<Affine> {
        self.ranges
            .iter()
            .enumerate()
            .map(|(index, range)| Affine::of_loop(index) + range.start as i64)
            .collect()
    }

    /// The nest that computes the contraction `id` into `result`.
    pub fn contraction(mut self, id: Id, result: Access) -> Result<Nest, Straddle> {
        let (graph, mut term) = (self.sources.graph, Term::default());
        let (contraction, node) = (graph.contraction(id).expect("the node is a contraction"), graph.node(id));
        let value = self.evaluate(&mut term, id, &self.point());
        let fold =
            Some(contraction.fold).filter(|_| !contraction.is_pointwise(graph, &node.inputs, &node.dims));
        let store = Store { access: result.composed(&self.point()), value, fold, accumulate: false };
        let mut nest = self.finish(id, node.dims.len(), term, store)?;

        let reads = node.inputs.iter().zip(&contraction.reads);
        let guards = reads.flat_map(|(&input, index)| contraction.guards(index, graph.dims(input)));
        let implied = nest.guards(&[]);
        let bounds =
            guards.chain(contraction.bounds.iter().cloned()).filter(|bound| !implied.contains(bound));
        for bound in bounds.collect::<Vec<_>>() {
            match as_limit(&bound)
                .filter(|(index, _)| *index >= nest.kept && nest.loops[*index].limit.is_none())
            {
                Some((index, end)) => nest.loops[index].limit = Some(end),
                None => nest.bounds.push(bound),
            }
        }
        Ok(nest)
    }

    /// The nest that puts each cell of `id` at `result`, or adds it there.
    pub fn placement(mut self, id: Id, result: Access, add: bool) -> Result<Nest, Straddle> {
        let result = result.composed(&self.point());
        let (dims, mut term) = (self.sources.graph.dims(id), Term::default());
        let mut value = self.cell(&mut term, id, self.point());
        if add {
            let dtype = result.view.dtype;
            let old = term.read(algebra::intern(&mut self.reads, result.clone()), dtype);
            let [old, new] = [old, value].map(|value| term.cast(value, dtype.arithmetic()));
            let sum = term.binary(if dtype == DType::Bool { Binary::Or } else { Binary::Add }, old, new);
            value = term.cast(sum, dtype);
        }
        self.finish(id, dims.len(), term, Store { access: result, value, fold: None, accumulate: false })
    }

    /// `id` is the node whose cells are its kept loops.
    fn finish(self, id: Id, kept: usize, term: Term, store: Store) -> Result<Nest, Straddle> {
        self.straddle.map_or(Ok(()), Err)?;
        let loops = self.ranges.iter().map(|range| range.len().into()).collect();
        let mut nest = Nest { loops, kept, reads: self.reads, bounds: Vec::new(), term, stores: vec![store] };
        let wanted =
            self.sources.graph.contraction(id).into_iter().flat_map(|contraction| &contraction.wanted);
        for (index, end) in wanted.filter_map(as_limit).filter(|(index, _)| *index < kept) {
            nest.loops[index].limit = Some(end + -(self.ranges[index].start as i64));
        }
        prune(&mut nest);
        Ok(nest)
    }

    fn cell(&mut self, term: &mut Term, id: Id, index: Vec<Affine>) -> Val {
        if let Some(view) = &self.sources.views[id.0] {
            let read = algebra::intern(&mut self.reads, Access { view: view.clone(), index });
            return algebra::add(term, ir::Op::Read(read), view.dtype);
        }
        if let Some(known) = self.known.iter().find(|known| known.0 == id && known.1 == index) {
            return known.2;
        }
        // `MOST_STEPS` bounds the depth of this recursion.
        let value = match self.sources.fusion.assembly(id) {
            Some(assembly) => self.assembled(term, id, assembly, &index),
            None if self.sources.fusion.is_lookup(self.sources.graph, id) => self.look_up(term, id, &index),
            None => self.evaluate(term, id, &index),
        };
        self.known.push((id, index, value));
        value
    }

    /// The cell of an assembly, if all the nest's points find it in one part.
    fn assembled(&mut self, term: &mut Term, id: Id, assembly: &Assembly, index: &[Affine]) -> Val {
        let (graph, ranges) = (self.sources.graph, self.ranges);
        let extent = |var| if let Var::Loop(index) = var { ranges[index].len() } else { Let::GREATEST_COUNT };
        let reach: Vec<(i128, i128)> = index.iter().map(|index| index.range(extent)).collect();
        let meets = |(span, &(least, greatest)): (&Range<i64>, &(i128, i128))| {
            least < span.end.into() && greatest >= span.start.into()
        };
        let Some(part) = assembly.parts.iter().find(|part| part.spans.iter().zip(&reach).all(meets)) else {
            // Without a rest, these points are all padding, and are skipped.
            return algebra::constant(term, assembly.rest.unwrap_or(Scalar::lowest(graph.dtype(id))));
        };
        let edges =
            part.spans.iter().enumerate().flat_map(|(axis, span)| [(axis, span.start), (axis, span.end)]);
        let mut crossed =
            edges.filter(|&(axis, edge)| (reach[axis].0 + 1..=reach[axis].1).contains(&edge.into()));
        if let Some((axis, edge)) = crossed.next() {
            let seam = match *index[axis].terms() {
                [(Var::Loop(own), step)] => {
                    let distance =
                        if step > 0 { edge - index[axis].offset } else { index[axis].offset - edge + 1 };
                    Some((
                        own,
                        ranges[own].start + distance.unsigned_abs().div_ceil(step.unsigned_abs()) as usize,
                    ))
                }
                _ => None,
            };
            self.straddle.get_or_insert(Straddle { assembly: id, seam });
        }
        self.cell(term, part.cells, part.own_index(index, graph.dims(part.cells).len()))
    }

    /// The cell of a gather.
    fn look_up(&mut self, term: &mut Term, id: Id, point: &[Affine]) -> Val {
        let (graph, node) = (self.sources.graph, self.sources.graph.node(id));
        let (Primitive::Gather(index), Some(axes)) = (&node.primitive, looked_up_axes(graph, id)) else {
            unreachable!("the node is a lookup")
        };
        let table = self.sources.views[node.inputs[0].0].as_ref().expect("a table is stored");
        let (mut given, mut position) = (node.inputs[1..].iter(), None);
        for axis in axes.clone() {
            let own = match &index[axis] {
                Some(index) => algebra::add(term, ir::Op::Index(index.compose(point)), DType::I32),
                None => self.cell(term, *given.next().expect("each has positions"), point.to_vec()),
            };
            // The lookup itself clamps only the whole.
            position = Some(if axes.len() == 1 { own } else { finer(term, position, own, table.dims[axis]) });
        }
        let (position, size) = (position.expect("there is an axis"), cells(&table.dims[axes.clone()]));
        let mut dims = table.dims.clone();
        let mut index: Vec<Affine> =
            index.iter().map(|it| it.clone().unwrap_or_default().compose(point)).collect();
        dims.splice(axes.clone(), [size]);
        index.splice(axes.clone(), [Affine::default()]);
        let read = algebra::intern(&mut self.reads, Access { view: reshaped(table, &dims), index });
        // So a table is never at the same cell as a whole store, which passes look for.
        let op =
            if size == 1 { ir::Op::Read(read) } else { ir::Op::Lookup { read, axis: axes.start, position } };
        algebra::add(term, op, node.dtype)
    }

    /// The term of the contraction `id` at a point.
    fn evaluate(&mut self, term: &mut Term, id: Id, point: &[Affine]) -> Val {
        let graph = self.sources.graph;
        let contraction = graph.contraction(id).expect("only contractions are inlined");
        let read = |term: &mut Term, read: usize| {
            let index = Affine::compose_all(&contraction.reads[read], point);
            self.cell(term, graph.node(id).inputs[read], index)
        };
        algebra::splice(term, &contraction.term, |index| index.compose(point), read)[contraction.value.0]
    }
}

/// The row-major position of `inner`, clamped to an axis of this size, within `outer`.
fn finer(term: &mut Term, outer: Option<Val>, inner: Val, size: usize) -> Val {
    let mut with = |op, value: Val, number: usize| {
        let dtype = term.dtype(value);
        let number = algebra::constant(term, Scalar::from_i128(dtype, number as i128));
        algebra::add(term, ir::Op::Binary(op, value, number), dtype)
    };
    let at_least = with(Binary::Max, inner, 0);
    let (inner, outer) = (with(Binary::Min, at_least, size - 1), outer.map(|it| with(Binary::Mul, it, size)));
    let inner = algebra::add(term, ir::Op::Cast(inner), DType::I32);
    outer.map_or(inner, |outer| algebra::add(term, ir::Op::Binary(Binary::Add, outer, inner), DType::I32))
}
