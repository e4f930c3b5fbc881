//! Turns a simplified graph into fused kernels over buffers.
//!
//! An update, a carry and an output each start as a copy, so nothing here reasons about overwriting.
//! `coalesce` removes the copies that nobody could notice.

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Host, Indexed, Kernel, Prefix, Repeat, Sort, Var, View};
use rustc_hash::FxHashSet;

use super::budget::Budget;
use super::buffers::{Home, Listing, buffer, copy, copy_cells, reshaped, whole};
use super::fuse::{self, NestBuilder};
use super::schedule::Task;
use super::{Layout, Options, epilogue, merge, recompute, simplify, tile};
use crate::graph::{Call, Graph, Id, Op, cells};

pub(super) fn lower(graph: &Graph, options: &Options) -> Listing {
    let mut listing = Listing::default();
    let mut argument = |home, id: Id, layout: Option<&Option<Layout>>| {
        let view = listing.add(home, graph.dtype(id), graph.dims(id));
        listing.buffers[buffer(&view)].layout = layout.cloned().flatten();
        view
    };
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for (index, &id) in graph.inputs.iter().enumerate() {
        let home = Home::Input { index, donated: options.donated.get(index) == Some(&true) };
        inputs.push(argument(home, id, options.input_layouts.get(index)));
    }
    for (index, &id) in graph.outputs.iter().enumerate() {
        outputs.push(argument(Home::Output { index, donor: None }, id, options.output_layouts.get(index)));
    }

    // Only contractions read through strides.
    let (mut kernels, uses, mut must_be_dense) = (Vec::new(), graph.uses(), vec![false; graph.nodes.len()]);
    let readers = graph.ids().filter(|&id| uses[id.0] > 0 && graph.contraction(id).is_none());
    readers.flat_map(|id| &graph.node(id).inputs).for_each(|input| must_be_dense[input.0] = true);
    let mut lowering = Lowering { listing, options, depth: 0 };
    for (input, id) in inputs.iter_mut().zip(&graph.inputs) {
        if must_be_dense[id.0] && lowering.listing.buffers[buffer(input)].layout.is_some() {
            *input = lowering.copied(input, &mut kernels);
        }
    }
    kernels.extend(lowering.graph_into(graph, &inputs, &outputs));
    Listing { kernels, ..lowering.listing }
}

struct Lowering<'a> {
    listing: Listing,
    options: &'a Options,
    /// The number of repeats around the kernels that are being made.
    depth: usize,
}

fn stored(views: &[Option<View>], id: Id) -> &View {
    views[id.0].as_ref().expect("what a kernel needs whole is stored")
}

impl Lowering<'_> {
    fn copied(&mut self, view: &View, kernels: &mut Vec<Kernel>) -> View {
        let fresh = self.listing.temporary(view.dtype, &view.dims);
        kernels.push(copy(view, &fresh));
        fresh
    }

    fn graph_into(&mut self, graph: &Graph, inputs: &[View], outputs: &[View]) -> Vec<Kernel> {
        let (mut kernels, results) = self.graph(graph, inputs);
        self.assign(&results, outputs, &mut kernels);
        kernels
    }

    /// Copies as if all at once.
    fn assign(&mut self, from: &[View], to: &[View], kernels: &mut Vec<Kernel>) {
        let targets: FxHashSet<usize> = to.iter().map(buffer).collect();
        let safe = |(from, to): (&View, &View)| {
            if from != to && targets.contains(&buffer(from)) {
                self.copied(from, kernels)
            } else {
                from.clone()
            }
        };
        let from: Vec<View> = from.iter().zip(to).map(safe).collect();
        kernels.extend(from.iter().zip(to).map(|(from, to)| copy(from, to)));
    }

    /// The kernels of a graph, and the views of its results.
    fn graph(&mut self, graph: &Graph, inputs: &[View]) -> (Vec<Kernel>, Vec<View>) {
        let budget = Budget::of(self.options.target);
        let recomputed =
            self.options.optimize.then(|| recompute::recompute(graph, budget.recomputed_array)).flatten();
        let graph = recomputed.as_ref().unwrap_or(graph);
        let uses = graph.uses();
        let inlined =
            if self.options.optimize { fuse::choose_inlined(graph, &uses) } else { vec![false; uses.len()] };

        let (mut views, mut tasks) = (vec![None; uses.len()], Vec::new());
        graph.inputs.iter().zip(inputs).for_each(|(id, view)| views[id.0] = Some(view.clone()));
        for id in graph.ids().filter(|id| uses[id.0] > 0 && !inlined[id.0]) {
            let node = graph.node(id);
            match &node.op {
                Op::Input | Op::Result(_) => {}
                Op::Reshape | Op::Barrier => {
                    views[id.0] = Some(reshaped(stored(&views, node.inputs[0]), &node.dims))
                }
                Op::Call(call) => {
                    let inputs: Vec<View> =
                        node.inputs.iter().map(|&input| stored(&views, input).clone()).collect();
                    let ids = graph.results(id);
                    let results: Vec<View> = ids
                        .iter()
                        .map(|&id| self.listing.temporary(graph.dtype(id), graph.dims(id)))
                        .collect();
                    tasks.push(Task::new(self.call(call, &inputs, &results)));
                    ids.iter().zip(results).for_each(|(id, view)| views[id.0] = Some(view));
                }
                _ => {
                    let result = self.listing.temporary(node.dtype, &node.dims);
                    tasks.extend(
                        (!node.dims.contains(&0)).then(|| Task::new(kernels_of(graph, &views, id, &result))),
                    );
                    views[id.0] = Some(result);
                }
            }
        }

        let results: Vec<View> = graph.outputs.iter().map(|&id| stored(&views, id).clone()).collect();
        if self.options.optimize {
            let needed: Vec<usize> = results.iter().map(buffer).collect();
            tasks = merge::merge(tasks, &needed);
            tasks = tile::tile(tasks, &needed, &mut self.listing, budget, self.depth);
            tasks = epilogue::attach_epilogues(tasks, &needed);
        }
        (tasks.into_iter().flat_map(|task| task.kernels).collect(), results)
    }

    fn call(&mut self, call: &Call, inputs: &[View], results: &[View]) -> Vec<Kernel> {
        let mut kernels = Vec::new();
        match call {
            Call::Function { .. } => unreachable!("functions are inlined"),
            Call::Host(host) => {
                let (name, function) = (host.name.clone(), host.function.clone());
                kernels.push(Kernel::Host(Host {
                    name,
                    function,
                    inputs: inputs.to_vec(),
                    outputs: results.to_vec(),
                }));
            }
            Call::Cond { then, otherwise } => {
                let [then, otherwise] =
                    [then, otherwise].map(|branch| self.graph_into(branch, &inputs[1..], results));
                kernels.push(Kernel::If { flag: inputs[0].clone(), then, otherwise });
            }
            Call::While { test, body } => {
                self.assign(&inputs[..results.len()], results, &mut kernels);
                let arguments = [results, &inputs[results.len()..]].concat();
                let flag = [self.listing.temporary(DType::Bool, test.dims(test.outputs[0]))];
                kernels.extend(self.graph_into(test, &arguments, &flag));
                let body =
                    [self.graph_into(body, &arguments, results), self.graph_into(test, &arguments, &flag)]
                        .concat();
                let [flag] = flag;
                kernels.push(Kernel::While { flag, body });
            }
            &Call::Scan { ref body, carries, constants, steps, reverse } => {
                self.assign(&inputs[..carries], &results[..carries], &mut kernels);
                let counter = Affine::from(Var::Counter(self.depth));
                let step = if reverse { -counter + (steps as i64 - 1) } else { counter };
                let fixed = [&results[..carries], &inputs[carries..][..constants]].concat();
                let body =
                    self.round(body, &step, fixed, &inputs[carries + constants..], results.split_at(carries));
                kernels.extend((steps > 0).then_some(Kernel::Repeat(Repeat {
                    count: steps,
                    parallel: false,
                    body,
                })));
            }
        }
        kernels
    }

    /// One step of a scan. `arguments` are its carries and constants.
    fn round(
        &mut self,
        body: &Graph,
        step: &Affine,
        mut arguments: Vec<View>,
        sequences: &[View],
        (carries, stacked): (&[View], &[View]),
    ) -> Vec<Kernel> {
        let item = |sequence: &View| {
            let index =
                std::iter::once(step.clone()).chain(Affine::identity(sequence.dims.len() - 1)).collect();
            Access { view: sequence.clone(), index }
        };
        let (mut kernels, uses) = (Vec::new(), body.uses());
        for sequence in sequences {
            let view = self.listing.temporary(sequence.dtype, &sequence.dims[1..]);
            if uses[body.inputs[arguments.len()].0] > 0 {
                kernels.push(copy_cells(&view.dims, item(sequence), whole(&view)));
            }
            arguments.push(view);
        }
        self.depth += 1;
        let (work, results) = self.graph(body, &arguments);
        self.depth -= 1;
        kernels.extend(work);
        let (next, items) = results.split_at(carries.len());
        kernels.extend(
            items
                .iter()
                .zip(stacked)
                .map(|(view, sequence)| copy_cells(&view.dims, whole(view), item(sequence))),
        );
        self.assign(next, carries, &mut kernels);
        kernels
    }
}

/// The kernels of a stored node that has one result.
fn kernels_of(graph: &Graph, views: &[Option<View>], id: Id, result: &View) -> Vec<Kernel> {
    let node = graph.node(id);
    let first = || stored(views, node.inputs[0]);
    let access = |id: Id| match (&views[id.0], simplify::as_view(graph, id)) {
        (None, Some((source, index))) => {
            Access { view: stored(views, source).clone(), index: index.to_vec() }
        }
        _ => whole(stored(views, id)),
    };
    let in_table = |view: &View, index: &[Option<Affine>]| Access {
        view: view.clone(),
        index: index.iter().map(|axis| axis.clone().unwrap_or_default()).collect(),
    };
    let positions = |index: &[Option<Affine>], ids: &[Id]| {
        (0..index.len()).filter(|&axis| index[axis].is_none()).zip(ids.iter().map(|&id| access(id))).collect()
    };
    match &node.op {
        Op::Contract(_) => {
            vec![fuse::to_kernel(NestBuilder::new(graph, views).contraction(id, whole(result)))]
        }
        Op::Gather(index) => {
            let (table, positions) = (in_table(first(), index), positions(index, &node.inputs[1..]));
            vec![Kernel::Gather(Indexed { loops: node.dims.clone(), table, positions, cells: whole(result) })]
        }
        Op::Scatter { index, add } => {
            let (table, cells) = (in_table(result, index), node.inputs[1]);
            let update = if node.inputs.len() == 2 {
                Kernel::Nest(NestBuilder::new(graph, views).placement(cells, table, *add))
            } else {
                let (loops, positions) = (graph.dims(cells).to_vec(), positions(index, &node.inputs[2..]));
                let indexed = Indexed { loops, table, positions, cells: access(cells) };
                if *add { Kernel::ScatterAdd(indexed) } else { Kernel::Scatter(indexed) }
            };
            vec![copy(first(), result), update]
        }
        &Op::Argsort { descending } => {
            let [keys, order] = [first(), result].map(|view| {
                let (rows, row) = view.dims.split_at(view.dims.len() - 1);
                reshaped(view, &[cells(rows), row[0]])
            });
            vec![Kernel::Sort(Sort { keys, order, descending })]
        }
        &Op::Prefix { axis, fold, reverse } => {
            let dims = [cells(&node.dims[..axis]), node.dims[axis], cells(&node.dims[axis + 1..])];
            let [source, result] = [first(), result].map(|view| reshaped(view, &dims));
            vec![Kernel::Prefix(Prefix { source, result, fold, reverse })]
        }
        Op::Input | Op::Reshape | Op::StopGradient | Op::Barrier | Op::Call(_) | Op::Result(_) => {
            unreachable!("these have no kernel")
        }
    }
}
