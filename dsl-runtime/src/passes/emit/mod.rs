//! Turns a simplified graph into kernels over buffers, and runs the passes from `recompute` to `epilogue` on each body.
//!
//! An update, a carry and an output each start as a copy, so nothing here reasons about overwriting.
//! `coalesce` removes the copies that nobody could notice.

mod calls;
mod nest;
mod node;

use einfach_kernels::ir::{Kernel, View};
use rustc_hash::FxHashSet;

use self::node::{kernels_of, stored};
use super::checks::Checks;
use super::common::budget::Budget;
use super::common::draft::{Draft, Home, buffer, reshaped};
use super::common::nests::copy;
use super::common::schedule::Task;
use super::{Layout, Options, epilogue, fuse, merge, prelude, recompute, tile};
use crate::graph::{Graph, Id, Op};

/// With `checks`, the last output of `graph` is their record, which only the host reads.
pub(super) fn emit(graph: &Graph, checks: Option<Checks>, options: &Options) -> Draft {
    let mut draft = Draft::default();
    let mut argument = |home, id: Id, layout: Option<&Option<Layout>>| {
        let view = draft.add(home, graph.dtype(id), graph.dims(id));
        draft.buffers[buffer(&view)].layout = layout.cloned().flatten();
        view
    };
    let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
    for (index, &id) in graph.inputs.iter().enumerate() {
        let home = Home::Input { index, donated: options.donated.get(index) == Some(&true) };
        inputs.push(argument(home, id, options.input_layouts.get(index)));
    }
    for (index, &id) in
        graph.outputs[..graph.outputs.len() - usize::from(checks.is_some())].iter().enumerate()
    {
        outputs.push(argument(Home::Output { index, donor: None }, id, options.output_layouts.get(index)));
    }

    // Only contractions read through strides.
    let (mut kernels, uses, mut must_be_dense) = (Vec::new(), graph.uses(), vec![false; graph.nodes.len()]);
    let readers = graph.ids().filter(|&id| uses[id.0] > 0 && graph.contraction(id).is_none());
    readers.flat_map(|id| &graph.node(id).inputs).for_each(|input| must_be_dense[input.0] = true);
    let mut emitter = Emitter { draft, options, depth: 0 };
    for (input, id) in inputs.iter_mut().zip(&graph.inputs) {
        if must_be_dense[id.0] && emitter.draft.buffers[buffer(input)].layout.is_some() {
            *input = emitter.copied(input, &mut kernels);
        }
    }
    let (work, results) = emitter.graph(graph, &inputs, checks);
    kernels.extend(work);
    emitter.assign(&results, &outputs, &mut kernels);
    Draft { kernels, ..emitter.draft }
}

struct Emitter<'a> {
    draft: Draft,
    options: &'a Options,
    /// The number of repeats around the kernels that are being made.
    depth: usize,
}

impl Emitter<'_> {
    fn copied(&mut self, view: &View, kernels: &mut Vec<Kernel>) -> View {
        let fresh = self.draft.temporary(view.dtype, &view.dims);
        kernels.push(copy(view, &fresh));
        fresh
    }

    /// The kernels of a graph whose results go to `outputs`.
    fn graph_into(&mut self, graph: &Graph, inputs: &[View], outputs: &[View]) -> Vec<Kernel> {
        let (mut kernels, results) = self.graph(graph, inputs, None);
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
    fn graph(&mut self, graph: &Graph, inputs: &[View], checks: Option<Checks>) -> (Vec<Kernel>, Vec<View>) {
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
                    let results: Vec<View> =
                        ids.iter().map(|&id| self.draft.temporary(graph.dtype(id), graph.dims(id))).collect();
                    tasks.push(Task::new(self.call(call, &inputs, &results)));
                    ids.iter().zip(results).for_each(|(id, view)| views[id.0] = Some(view));
                }
                _ => {
                    let result = self.draft.temporary(node.dtype, &node.dims);
                    tasks.extend(
                        (!node.dims.contains(&0)).then(|| Task::new(kernels_of(graph, &views, id, &result))),
                    );
                    views[id.0] = Some(result);
                }
            }
        }

        let mut results: Vec<View> = graph.outputs.iter().map(|&id| stored(&views, id).clone()).collect();
        tasks.extend(checks.and_then(|checks| Some(Task::new(vec![checks.into_kernel(results.pop()?)]))));
        let [first, rest] = prelude::split(tasks, &self.draft, budget);
        let last_needed: Vec<usize> = results.iter().map(buffer).collect();
        let first_needed = rest.iter().flat_map(|task| &task.reads).chain(&last_needed).copied().collect();
        let mut kernels = Vec::new();
        for (mut tasks, needed) in [(first, first_needed), (rest, last_needed)] {
            if self.options.optimize {
                tasks = merge::merge(tasks, &needed);
                tasks = tile::tile(tasks, &needed, &mut self.draft, budget, self.depth);
                tasks = epilogue::attach_epilogues(tasks, &needed);
            }
            kernels.extend(tasks.into_iter().flat_map(|task| task.kernels));
        }
        (kernels, results)
    }
}
