//! Builds one nest from a stored node and the contractions that `fuse` has inlined into it.

use einfach_kernels::DType;
use einfach_kernels::ir::{self, Access, Affine, Binary, Nest, Store, Term, Val, View};

use crate::graph::{Graph, Id};
use crate::passes::common::algebra;
use crate::passes::common::nests::prune;

pub(super) struct NestBuilder<'a> {
    graph: &'a Graph,
    /// The view of each stored node.
    views: &'a [Option<View>],
    reads: Vec<Access>,
    /// The cells of inlined nodes that the term has already.
    known: Vec<(Id, Vec<Affine>, Val)>,
}

impl<'a> NestBuilder<'a> {
    pub fn new(graph: &'a Graph, views: &'a [Option<View>]) -> Self {
        NestBuilder { graph, views, reads: Vec::new(), known: Vec::new() }
    }

    /// The nest that computes the contraction `id` into `result`.
    pub fn contraction(mut self, id: Id, result: Access) -> Nest {
        let (graph, mut term) = (self.graph, Term::default());
        let (contraction, node) = (graph.contraction(id).expect("the node is a contraction"), graph.node(id));
        let value = self.evaluate(&mut term, id, &Affine::identity(contraction.loops.len()));
        let fold =
            Some(contraction.fold).filter(|_| !contraction.is_pointwise(graph, &node.inputs, &node.dims));
        let store = Store { access: result, value, fold, accumulate: false };
        let mut nest = self.finish(&contraction.loops, node.dims.len(), term, store);

        let reads = node.inputs.iter().zip(&contraction.reads);
        let guards = reads.flat_map(|(&input, index)| contraction.guards(index, graph.dims(input)));
        let implied = nest.guards(&[]);
        nest.bounds = guards
            .chain(contraction.bounds.iter().cloned())
            .filter(|bound| !implied.contains(bound))
            .collect();
        nest
    }

    /// The nest that puts each cell of `id` at `result`, or adds it there.
    pub fn placement(mut self, id: Id, result: Access, add: bool) -> Nest {
        let (dims, mut term) = (self.graph.dims(id), Term::default());
        let mut value = self.cell(&mut term, id, Affine::identity(dims.len()));
        if add {
            let dtype = result.view.dtype;
            let old = term.read(algebra::intern(&mut self.reads, result.clone()), dtype);
            let [old, new] = [old, value].map(|value| term.cast(value, dtype.arithmetic()));
            let sum = term.binary(if dtype == DType::Bool { Binary::Or } else { Binary::Add }, old, new);
            value = term.cast(sum, dtype);
        }
        self.finish(dims, dims.len(), term, Store { access: result, value, fold: None, accumulate: false })
    }

    fn finish(self, loops: &[usize], kept: usize, term: Term, store: Store) -> Nest {
        let loops = loops.iter().map(|&extent| extent.into()).collect();
        let mut nest = Nest { loops, kept, reads: self.reads, bounds: Vec::new(), term, stores: vec![store] };
        prune(&mut nest);
        nest
    }

    fn cell(&mut self, term: &mut Term, id: Id, index: Vec<Affine>) -> Val {
        if let Some(view) = &self.views[id.0] {
            let read = algebra::intern(&mut self.reads, Access { view: view.clone(), index });
            return algebra::add(term, ir::Op::Read(read), view.dtype);
        }
        if let Some(known) = self.known.iter().find(|known| known.0 == id && known.1 == index) {
            return known.2;
        }
        // `MOST_STEPS` bounds the depth of this recursion.
        let value = self.evaluate(term, id, &index);
        self.known.push((id, index, value));
        value
    }

    /// The term of the contraction `id` at a point.
    fn evaluate(&mut self, term: &mut Term, id: Id, point: &[Affine]) -> Val {
        let graph = self.graph;
        let contraction = graph.contraction(id).expect("only contractions are inlined");
        let read = |term: &mut Term, read: usize| {
            let index = contraction.reads[read].iter().map(|index| index.compose(point)).collect();
            self.cell(term, graph.node(id).inputs[read], index)
        };
        algebra::splice(term, &contraction.term, |index| index.compose(point), read)[contraction.value.0]
    }
}
