//! Decides which nodes of a simplified graph are stored, and computes the others inside their readers.

use einfach_kernels::DType;
use einfach_kernels::ir::{
    self, Access, Affine, Binary, Fold, Kernel, Nest, Product, Store, Term, Unary, Val, View,
};

use super::algebra;
use super::simplify::as_view;
use crate::graph::{Contraction, Graph, Id, Op, cells};

/// A term that has grown to this many steps is stored, so that kernels stay quick to compile.
const MOST_STEPS: usize = 128;
/// Work up to this cost is cheaper to repeat in each reader than to store.
const CHEAP: usize = 6;
/// An array of this many cells, and this many times larger than what it is made from, is worth repeating more for.
const BLOATED: (usize, f64) = (1 << 20, 16.0);

/// What it takes to compute one cell of a node from stored arrays.
#[derive(Clone, Copy, Default)]
struct Effort {
    steps: usize,
    /// In additions, roughly.
    cost: usize,
    /// The cells of the stored arrays, for each cell of the node.
    traffic: f64,
    /// Of those arrays, the first to be updated in place.
    updated: Option<Id>,
}

fn cost(op: &ir::Op) -> usize {
    use Unary::{Abs, Ceil, Floor, Neg, Not, Round, Sqrt, Trunc};
    match op {
        ir::Op::Read(_) | ir::Op::Const(_) | ir::Op::Index(_) => 0,
        ir::Op::Unary(Sqrt, _) | ir::Op::Binary(Binary::Div, ..) => 4,
        ir::Op::Unary(Neg | Abs | Not | Floor | Ceil | Round | Trunc, _) => 1,
        ir::Op::Unary(..) | ir::Op::Binary(Binary::Pow | Binary::Rem, ..) => 16,
        _ => 1,
    }
}

/// Whether a term and a fold are a semiring's, over two reads that may be widened.
fn is_semiring(term: &Term, value: Val, fold: Fold) -> bool {
    let read = |value: Val| match *term.op(value) {
        ir::Op::Cast(narrow) if term.dtype(narrow).arithmetic() == term.dtype(value) => term.op(narrow),
        ref op => op,
    };
    let times = if fold == Fold::Sum { Binary::Mul } else { Binary::Add };
    let ir::Op::Binary(op, a, b) = *term.op(value) else { return false };
    op == times
        && matches!(term.dtype(value), DType::F32 | DType::F64)
        && matches!((read(a), read(b)), (ir::Op::Read(a), ir::Op::Read(b)) if a != b)
}

/// Whether each of two operands is reused along a kept loop, which is what makes packing pay.
fn reuses_both(a: &[Affine], b: &[Affine], kept: usize) -> bool {
    let loops =
        |index: &[Affine]| index.iter().flat_map(Affine::loops).map(|(index, _)| index).collect::<Vec<_>>();
    let (a, b) = (loops(a), loops(b));
    [(&a, &b), (&b, &a)]
        .iter()
        .all(|(own, other)| own.iter().any(|index| *index < kept && !other.contains(index)))
}

/// Whether a simplified node is for the microkernel.
pub(super) fn is_product(graph: &Graph, id: Id) -> bool {
    graph.contraction(id).is_some_and(|Contraction { loops, reads, term, value, fold, write, .. }| {
        loops.len() > write.len()
            && is_semiring(term, *value, *fold)
            && reuses_both(&reads[0], &reads[1], write.len())
    })
}

/// A nest as a product if it is one.
pub(super) fn to_kernel(nest: Nest) -> Kernel {
    if let ([a, b], &[Store { ref access, value, fold: Some(fold), accumulate }]) =
        (&nest.reads[..], &nest.stores[..])
        && nest.loops.len() > nest.kept
        && is_semiring(&nest.term, value, fold)
        && reuses_both(&a.index, &b.index, nest.kept)
    {
        let (operands, result, epilogue, transient) = ([a.clone(), b.clone()], access.clone(), None, false);
        let Nest { loops, kept, bounds, .. } = nest;
        return Kernel::Product(Box::new(Product {
            loops,
            kept,
            operands,
            bounds,
            fold,
            result,
            accumulate,
            epilogue,
            transient,
        }));
    }
    Kernel::Nest(nest)
}

/// The half-precision array that a node only widens.
fn widened(graph: &Graph, id: Id) -> Option<Id> {
    let (contraction, node) = (graph.contraction(id)?, graph.node(id));
    let widens = contraction.term.instrs.len() == 2
        && matches!(contraction.term.op(contraction.value), ir::Op::Cast(_))
        && node.inputs.first().is_some_and(|&input| graph.dtype(input).arithmetic() == node.dtype);
    (widens && contraction.is_pointwise(graph, &node.inputs, &node.dims)).then(|| node.inputs[0])
}

/// For each node, whether a reader needs it in memory, and whether one reads its cells several times each.
fn demands(graph: &Graph, uses: &[usize]) -> (Vec<bool>, Vec<bool>) {
    let (mut demanded, mut reused) = (vec![false; uses.len()], vec![false; uses.len()]);
    graph.outputs.iter().for_each(|output| demanded[output.0] = true);
    for id in graph.ids().filter(|id| uses[id.0] > 0) {
        let (node, product) = (graph.node(id), is_product(graph, id));
        for (position, &input) in node.inputs.iter().enumerate() {
            let stored = match &node.op {
                Op::Contract(_) if product => widened(graph, input).unwrap_or(input),
                Op::Contract(contraction) => {
                    reused[input.0] |= cells(&contraction.loops) > graph.cells(input);
                    continue;
                }
                Op::Scatter { .. } if node.inputs.len() == 2 && position == 1 => continue,
                Op::Gather(_) | Op::Scatter { .. } if position > 0 => {
                    as_view(graph, input).map_or(input, |view| view.0)
                }
                _ => input,
            };
            demanded[stored.0] = true;
        }
    }
    (demanded, reused)
}

/// For each node, the last node that reads it. An output has none.
fn last_readers(graph: &Graph, uses: &[usize]) -> Vec<Option<Id>> {
    let mut last = vec![None; uses.len()];
    for id in graph.ids().filter(|id| uses[id.0] > 0) {
        graph.node(id).inputs.iter().for_each(|input| last[input.0] = Some(id));
    }
    graph.outputs.iter().for_each(|output| last[output.0] = None);
    last
}

/// For each node, whether it is computed inside its readers.
pub(super) fn choose_inlined(graph: &Graph, uses: &[usize]) -> Vec<bool> {
    let (demanded, reused) = demands(graph, uses);
    let last_reader = last_readers(graph, uses);
    let ends_as_table = |id: &Id| {
        let last = last_reader[id.0].map(|reader| graph.node(reader));
        last.is_some_and(|last| matches!(last.op, Op::Scatter { .. }) && last.inputs[0] == *id)
    };
    let mut efforts: Vec<Option<Effort>> = vec![None; uses.len()];
    for id in graph.ids().filter(|id| uses[id.0] > 0 && !demanded[id.0]) {
        let node = graph.node(id);
        let Some(contraction) =
            graph.contraction(id).filter(|this| this.is_pointwise(graph, &node.inputs, &node.dims))
        else {
            continue;
        };
        let instrs = &contraction.term.instrs;
        let mut effort = Effort {
            steps: instrs.len(),
            cost: instrs.iter().map(|instr| cost(&instr.op)).sum(),
            ..Effort::default()
        };
        for &input in &node.inputs {
            let stored =
                Effort { traffic: 1.0, updated: Some(input).filter(ends_as_table), ..Effort::default() };
            let inner = efforts[input.0].unwrap_or(stored);
            effort.updated =
                effort.updated.into_iter().chain(inner.updated).min_by_key(|table| last_reader[table.0]);
            effort.steps += inner.steps;
            effort.cost += inner.cost;
            effort.traffic += inner.traffic * (graph.cells(input) as f64 / graph.cells(id) as f64).min(1.0);
        }
        let only_moves = as_view(graph, id).is_some() || widened(graph, id).is_some();
        let free = (only_moves && efforts[node.inputs[0].0].is_none())
            || (effort.cost <= CHEAP && effort.traffic == 0.0);
        let bloated =
            graph.cells(id) >= BLOATED.0 && effort.traffic * BLOATED.1 <= 1.0 && effort.cost <= 4 * CHEAP;
        let repeatable = bloated || (effort.cost <= CHEAP && effort.traffic < 1.5);
        let worthwhile = !reused[id.0] && (uses[id.0] == 1 || repeatable);
        // Reading a table during or after its update would force a copy of all of it.
        let too_late = effort.updated.is_some_and(|table| {
            last_reader[id.0] >= last_reader[table.0] && graph.cells(id) < graph.cells(table)
        });
        efforts[id.0] =
            Some(effort).filter(|_| effort.steps <= MOST_STEPS && !too_late && (free || worthwhile));
    }
    efforts.iter().map(Option::is_some).collect()
}

/// Builds one nest from the contractions that are inlined into it.
pub(super) struct NestBuilder<'a> {
    graph: &'a Graph,
    /// The view of each stored node.
    views: &'a [Option<View>],
    reads: Vec<Access>,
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

/// Drops the steps and reads that no store needs, whether or not those reads had padding.
pub(super) fn prune(nest: &mut Nest) {
    let mut used =
        nest.term.prune(nest.stores.iter_mut().map(|store| &mut store.value), nest.reads.len()).into_iter();
    nest.reads.retain(|_| used.next() == Some(true));
}
