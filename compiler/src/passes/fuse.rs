//! Decides which nodes of a simplified graph are computed inside their readers. The others are stored.

use std::collections::BTreeMap;

use einfach_kernels::ir::{self, Binary, Unary};

use super::common::forms::{as_view, is_product, widened};
use crate::graph::{Graph, Id, Primitive, cells};

/// A term that has grown to this many steps is stored, so that kernels stay quick to compile.
const MOST_STEPS: usize = 128;
/// Work up to this cost is cheaper to repeat in each reader than to store.
const CHEAP: usize = 6;
/// An array of this many cells, and this many times larger than what it is made from, is worth repeating more for.
const BLOATED: (usize, f64) = (1 << 20, 16.0);

/// The choice for a graph and its bodies. The default stores every node.
#[derive(Default)]
pub(super) struct Fusion {
    is_inlined: Vec<bool>,
    bodies: BTreeMap<(Id, usize), Fusion>,
}

impl Fusion {
    pub fn is_inlined(&self, id: Id) -> bool {
        self.is_inlined.get(id.0) == Some(&true)
    }

    /// The choice for the body of this number of a call.
    pub fn body(&self, call: Id, number: usize) -> &Fusion {
        static NONE: Fusion = Fusion { is_inlined: Vec::new(), bodies: BTreeMap::new() };
        self.bodies.get(&(call, number)).unwrap_or(&NONE)
    }
}

pub(super) fn fuse(graph: &Graph) -> Fusion {
    let (uses, mut bodies) = (graph.uses(), BTreeMap::new());
    for id in graph.ids().filter(|id| uses[id.0] > 0) {
        if let Primitive::Call(call) = &graph.node(id).primitive {
            bodies.extend(
                call.bodies().into_iter().enumerate().map(|(number, body)| ((id, number), fuse(body))),
            );
        }
    }
    Fusion { is_inlined: choose_inlined(graph, &uses), bodies }
}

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

/// For each node, whether a reader needs it in memory, and whether one reads its cells several times each.
fn demands(graph: &Graph, uses: &[usize]) -> (Vec<bool>, Vec<bool>) {
    let (mut demanded, mut reused) = (vec![false; uses.len()], vec![false; uses.len()]);
    graph.outputs.iter().for_each(|output| demanded[output.0] = true);
    for id in graph.ids().filter(|id| uses[id.0] > 0) {
        let (node, product) = (graph.node(id), is_product(graph, id));
        for (position, &input) in node.inputs.iter().enumerate() {
            let stored = match &node.primitive {
                Primitive::Contract(_) if product => widened(graph, input).unwrap_or(input),
                Primitive::Contract(contraction) => {
                    reused[input.0] |= cells(&contraction.loops) > graph.cells(input);
                    continue;
                }
                Primitive::Scatter { .. } if node.inputs.len() == 2 && position == 1 => continue,
                Primitive::Gather(_) | Primitive::Scatter { .. } if position > 0 => {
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
fn choose_inlined(graph: &Graph, uses: &[usize]) -> Vec<bool> {
    let (demanded, reused) = demands(graph, uses);
    let last_reader = last_readers(graph, uses);
    let ends_as_table = |id: &Id| {
        let last = last_reader[id.0].map(|reader| graph.node(reader));
        last.is_some_and(|last| matches!(last.primitive, Primitive::Scatter { .. }) && last.inputs[0] == *id)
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
