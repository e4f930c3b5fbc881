//! Decides which nodes of a simplified graph are computed inside their readers. The others are stored.

use std::collections::{BTreeMap, BTreeSet};

use einfach_kernels::DType;
use einfach_kernels::cost::Machine;

use super::common::assembly::Assembly;
use super::common::forms::{as_view, looked_up_axes, product_operands, widened};
use crate::graph::{Graph, Id, Primitive, cells};

/// A term that has grown to this many steps is stored, so that kernels stay quick to compile.
const MOST_STEPS: usize = 128;
/// What cutting a reader in one more piece costs, in starts of a kernel. It is also one more to compile, and joins no others.
const PIECE_STARTS: f64 = 8.0;

/// What a lookup costs, in additions, where each cell has a position of its own.
const SCATTERED_STEPS: f64 = 64.0;

/// The choice for a graph and its bodies. The default stores every node.
#[derive(Default)]
pub(super) struct Fusion {
    is_inlined: Vec<bool>,
    /// Whether gathers become lookups in nests, and scatters may compute their cells.
    has_lookups: bool,
    /// The last node of each assembly. Its other updates count as inlined.
    assemblies: BTreeMap<Id, Assembly>,
    bodies: BTreeMap<(Id, usize), Fusion>,
}

impl Fusion {
    pub fn is_inlined(&self, id: Id) -> bool {
        self.is_inlined.get(id.0) == Some(&true)
    }

    pub fn is_lookup(&self, graph: &Graph, id: Id) -> bool {
        self.has_lookups && looked_up_axes(graph, id).is_some()
    }

    pub fn assembly(&self, id: Id) -> Option<&Assembly> {
        self.assemblies.get(&id)
    }

    /// The choice for the body of this number of a call.
    pub fn body(&self, call: Id, number: usize) -> &Fusion {
        static NONE: Fusion = Fusion {
            is_inlined: Vec::new(),
            has_lookups: false,
            assemblies: BTreeMap::new(),
            bodies: BTreeMap::new(),
        };
        self.bodies.get(&(call, number)).unwrap_or(&NONE)
    }
}

pub(super) fn fuse(graph: &Graph, machine: &Machine) -> Fusion {
    let (uses, mut bodies) = (graph.uses(), BTreeMap::new());
    for id in graph.ids().filter(|id| uses[id.0] > 0) {
        if let Primitive::Call(call) = &graph.node(id).primitive {
            bodies.extend(
                call.bodies()
                    .into_iter()
                    .enumerate()
                    .map(|(number, body)| ((id, number), fuse(body, machine))),
            );
        }
    }
    let (assemblies, has_lookups) = (assemblies(graph, &uses), !machine.is_gpu);
    let fusion = Fusion { is_inlined: Vec::new(), has_lookups, assemblies, bodies };
    let mut is_inlined = choose_inlined(graph, &uses, &fusion, machine);
    let steps = fusion.assemblies.values().flat_map(|assembly| &assembly.steps);
    steps.for_each(|step| is_inlined[step.0] = true);
    Fusion { is_inlined, ..fusion }
}

fn assemblies(graph: &Graph, uses: &[usize]) -> BTreeMap<Id, Assembly> {
    let mut is_updated = vec![false; uses.len()];
    let live = || graph.ids().filter(|id| uses[id.0] > 0);
    for node in
        live().map(|id| graph.node(id)).filter(|node| matches!(node.primitive, Primitive::Scatter { .. }))
    {
        is_updated[node.inputs[0].0] = true;
    }
    live()
        .filter(|id| !is_updated[id.0])
        .filter_map(|id| Some((id, Assembly::of(graph, uses, id)?)))
        .collect()
}

/// What it takes to compute one cell of a node from stored arrays.
#[derive(Clone, Copy, Default)]
struct Effort {
    steps: usize,
    /// The time of the arithmetic.
    time: f64,
    /// The bytes of the stored arrays, for each cell of the node.
    traffic: f64,
    /// Of those arrays, the first to be updated in place.
    updated: Option<Id>,
}

/// What the readers of each node ask of it.
struct Demands {
    /// Whether one needs it in memory.
    demanded: Vec<bool>,
    /// The number of points that read it.
    points: Vec<f64>,
    /// Whether it is the cells of a scatter that may compute them.
    scattered: Vec<bool>,
}

fn demands(graph: &Graph, uses: &[usize], fusion: &Fusion, machine: &Machine) -> Demands {
    let assembled: BTreeSet<Id> =
        fusion.assemblies.iter().flat_map(|(&id, it)| it.steps.iter().copied().chain([id])).collect();
    let (mut demanded, mut points) = (vec![false; uses.len()], vec![0.0; uses.len()]);
    let mut scattered = demanded.clone();
    graph.outputs.iter().for_each(|output| demanded[output.0] = true);
    for id in graph.ids().filter(|id| uses[id.0] > 0) {
        let (node, operands) = (graph.node(id), product_operands(graph, id));
        for (position, &input) in node.inputs.iter().enumerate() {
            let stored = match &node.primitive {
                Primitive::Contract(_) if let Some(operands) = operands => operands[position],
                Primitive::Contract(contraction) => {
                    points[input.0] += cells(&contraction.loops) as f64;
                    continue;
                }
                Primitive::Scatter { .. } if position == 0 && assembled.contains(&id) => continue,
                Primitive::Scatter { .. } if node.inputs.len() == 2 && position == 1 => {
                    points[input.0] += graph.cells(input) as f64;
                    continue;
                }
                Primitive::Scatter { .. }
                    if position == 1
                        && fusion.has_lookups
                        && graph.bytes(input) > machine.caches[1] / 2
                        && !graph.dims(input).is_empty() =>
                {
                    points[input.0] += graph.cells(input) as f64;
                    scattered[input.0] = true;
                    continue;
                }
                Primitive::Gather(_) if position > 0 && fusion.is_lookup(graph, id) => {
                    points[input.0] += graph.cells(input) as f64;
                    continue;
                }
                Primitive::Gather(_) | Primitive::Scatter { .. } if position > 0 => {
                    as_view(graph, input).map_or(input, |view| view.0)
                }
                Primitive::Fourier(_) => as_view(graph, input).map_or(input, |view| view.0),
                _ => input,
            };
            demanded[stored.0] = true;
        }
    }
    Demands { demanded, points, scattered }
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
fn choose_inlined(graph: &Graph, uses: &[usize], fusion: &Fusion, machine: &Machine) -> Vec<bool> {
    let Demands { demanded, points, scattered } = demands(graph, uses, fusion, machine);
    let last_reader = last_readers(graph, uses);
    let ends_as_table = |id: &Id| {
        let last = last_reader[id.0].map(|reader| graph.node(reader));
        last.is_some_and(|last| matches!(last.primitive, Primitive::Scatter { .. }) && last.inputs[0] == *id)
    };
    let mut efforts: Vec<Option<Effort>> = vec![None; uses.len()];
    for id in graph.ids().filter(|id| uses[id.0] > 0 && !demanded[id.0]) {
        let node = graph.node(id);
        if let Some(assembly) = fusion.assembly(id) {
            // A reader runs once for each part, and reads only that one.
            let stored = Effort { traffic: node.dtype.size() as f64, ..Effort::default() };
            let parts = assembly.parts.iter().map(|part| efforts[part.cells.0].unwrap_or(stored));
            let effort = parts.max_by(|a, b| a.time.total_cmp(&b.time)).unwrap_or(stored);
            let saved = graph.bytes(id) as f64 * machine.byte_times[1];
            let pays = saved > PIECE_STARTS * assembly.parts.len() as f64 * machine.start_time
                && is_cheaper_inlined(machine, &effort, graph, id, points[id.0], uses[id.0]);
            efforts[id.0] = Some(Effort { steps: effort.steps + 1, ..effort }).filter(|_| pays);
            continue;
        }
        let mut effort = match graph.contraction(id) {
            Some(this) if this.is_pointwise(graph, &node.inputs, &node.dims) => {
                Effort { steps: this.term.instrs.len(), time: machine.term(&this.term), ..Effort::default() }
            }
            // Loops can skip what a mask removes only if it is in memory, or made of what is.
            None if fusion.is_lookup(graph, id) && node.dtype != DType::Bool => of_lookup(graph, id, machine),
            _ => continue,
        };
        for &input in &node.inputs {
            let traffic = graph.dtype(input).size() as f64;
            let stored = Effort { traffic, updated: Some(input).filter(ends_as_table), ..Effort::default() };
            let inner = efforts[input.0].unwrap_or(stored);
            effort.updated =
                effort.updated.into_iter().chain(inner.updated).min_by_key(|table| last_reader[table.0]);
            effort.steps += inner.steps;
            effort.time += inner.time;
            effort.traffic += inner.traffic * (graph.cells(input) as f64 / graph.cells(id) as f64).min(1.0);
        }
        let only_moves = as_view(graph, id).is_some() || widened(graph, id).is_some();
        let free = only_moves && efforts[node.inputs[0].0].is_none();
        let worthwhile = is_cheaper_inlined(machine, &effort, graph, id, points[id.0], uses[id.0]);
        // Reading a table during or after its update would force a copy of all of it.
        let too_late = effort.updated.is_some_and(|table| {
            last_reader[id.0] >= last_reader[table.0] && graph.cells(id) < graph.cells(table)
        });
        // A scatter may be one thread's work, so it computes only what is about as quick to make as to move.
        let too_slow =
            scattered[id.0] && effort.time > 2.0 * node.dtype.size() as f64 * machine.byte_times[3];
        efforts[id.0] = Some(effort)
            .filter(|_| effort.steps <= MOST_STEPS && !too_late && !too_slow && (free || worthwhile));
    }
    efforts.iter().map(Option::is_some).collect()
}

/// The effort of a gather, apart from its inputs.
fn of_lookup(graph: &Graph, id: Id, machine: &Machine) -> Effort {
    let node = graph.node(id);
    let last = node.dims.iter().rposition(|&size| size > 1);
    let is_of_rows = |&position: &Id| {
        let index = as_view(graph, position).map(|view| view.1);
        index.is_some_and(|index| index.iter().flat_map(|it| it.loops()).all(|(axis, _)| Some(axis) != last))
    };
    let steps = if node.inputs[1..].iter().all(is_of_rows) { 1.0 } else { SCATTERED_STEPS };
    Effort { steps: 4 * node.inputs.len(), time: steps * machine.step_time, ..Effort::default() }
}

/// Whether computing a node at each of the `points` of its `readers` takes less time than storing and loading it.
fn is_cheaper_inlined(
    machine: &Machine,
    effort: &Effort,
    graph: &Graph,
    id: Id,
    points: f64,
    readers: usize,
) -> bool {
    // A narrow cell is widened to a lane, so it moves no faster.
    let (cells, bytes) = (graph.cells(id) as f64, (graph.cells(id) * graph.dtype(id).size().max(4)) as f64);
    let (sources, in_cache) = (cells * effort.traffic, machine.byte_times[1]);
    // Tiling keeps in cache what is made from as much as it is. What is made from little would be whole in memory.
    let (byte_time, holding) = match 2.0 * sources < bytes {
        true => (machine.byte_time(bytes).max(in_cache), machine.holding(bytes, sources)),
        false => (in_cache, 0.0),
    };
    let stored =
        cells * effort.time + sources * in_cache + (1 + readers) as f64 * bytes * byte_time + holding;
    let inlined = points * effort.time + readers as f64 * sources * in_cache;
    let is_free = 64.0 * sources <= bytes && effort.time <= 2.0 * 4.0 * in_cache;
    is_free || inlined <= stored && (points <= readers as f64 * cells || holding > stored / 2.0)
}
