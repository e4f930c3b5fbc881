//! Turns a simplified graph into tasks over buffers: a kernel for each stored node, and a product where it can.
//!
//! An update, a carry and an output each start as a copy, so nothing here reasons about overwriting.
//! `coalesce` removes the copies that nobody could notice.

mod calls;
mod fourier;
mod nest;
mod node;

use einfach_kernels::cost::Machine;
use einfach_kernels::ir::View;
use rustc_hash::{FxHashMap, FxHashSet};

use self::fourier::Site;
use self::nest::Sources;
use self::node::{kernels_of, stored};
use super::checks::Checks;
use super::common::draft::{Home, buffer, reshaped};
use super::common::forms::as_ranked;
use super::common::nests::copy;
use super::common::outline::{Outline, Section, Step, Task};
use super::fuse::Fusion;
use crate::graph::{Graph, Id, Primitive};
use crate::{Layout, Options};

/// With `checks`, the last output of `graph` is their record, which only the host reads.
pub(super) fn emit(graph: &Graph, fusion: &Fusion, checks: Option<Checks>, options: &Options) -> Outline {
    let mut emitter = Emitter { outline: Outline::default(), depth: 0, machine: options.machine };
    let draft = &mut emitter.outline.draft;
    draft
        .lengths
        .extend(options.lengths.iter().enumerate().filter_map(|(input, most)| Some((input, (*most)?))));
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
    let (mut steps, uses, mut must_be_dense) = (Vec::new(), graph.uses(), vec![false; graph.nodes.len()]);
    let readers = graph.ids().filter(|&id| uses[id.0] > 0 && graph.contraction(id).is_none());
    readers.flat_map(|id| &graph.node(id).inputs).for_each(|input| must_be_dense[input.0] = true);
    for (input, id) in inputs.iter_mut().zip(&graph.inputs) {
        if must_be_dense[id.0] && emitter.outline.draft.buffers[buffer(input)].layout.is_some() {
            *input = emitter.copied(input, &mut steps);
        }
    }
    let results = emitter.section(graph, fusion, &inputs, checks, &mut steps);
    emitter.assign(&results, &outputs, &mut steps);
    Outline { steps, ..emitter.outline }
}

struct Emitter {
    outline: Outline,
    /// The number of repeats around the kernels that are being made.
    depth: usize,
    machine: Machine,
}

impl Emitter {
    fn copied(&mut self, view: &View, steps: &mut Vec<Step>) -> View {
        let fresh = self.outline.draft.temporary(view.dtype, &view.dims);
        steps.push(Step::Kernel(copy(view, &fresh)));
        fresh
    }

    /// The work of a graph whose results go to `outputs`.
    fn section_into(
        &mut self,
        graph: &Graph,
        fusion: &Fusion,
        inputs: &[View],
        outputs: &[View],
    ) -> Vec<Step> {
        let mut steps = Vec::new();
        let results = self.section(graph, fusion, inputs, None, &mut steps);
        self.assign(&results, outputs, &mut steps);
        steps
    }

    /// Copies as if all at once.
    fn assign(&mut self, from: &[View], to: &[View], steps: &mut Vec<Step>) {
        let targets: FxHashSet<usize> = to.iter().map(buffer).collect();
        let safe = |(from, to): (&View, &View)| {
            if from != to && targets.contains(&buffer(from)) {
                self.copied(from, steps)
            } else {
                from.clone()
            }
        };
        let from: Vec<View> = from.iter().zip(to).map(safe).collect();
        steps.extend(from.iter().zip(to).map(|(from, to)| Step::Kernel(copy(from, to))));
    }

    /// Adds the task of a node that has one result, after those of any assemblies that it cannot read part by part.
    /// `values` is the node that has the keys of an argsort in their order.
    fn store(
        &mut self,
        graph: &Graph,
        fusion: &Fusion,
        id: Id,
        values: Option<Id>,
        views: &mut [Option<View>],
        tasks: &mut Vec<Task>,
    ) {
        let mut temporary = |id: Id| self.outline.draft.temporary(graph.dtype(id), graph.dims(id));
        let (result, ranked) = (temporary(id), values.map(temporary));
        if !result.dims.contains(&0) {
            loop {
                let site = Site { draft: &mut self.outline.draft, machine: &self.machine, depth: self.depth };
                match kernels_of(Sources { graph, fusion, views }, id, &result, ranked.clone(), site) {
                    Ok(kernels) => break tasks.push(Task::new(kernels)),
                    Err(assembly) => self.store(graph, fusion, assembly, None, views, tasks),
                }
            }
        }
        views[id.0] = Some(result);
        values.into_iter().for_each(|id| views[id.0] = ranked.clone());
    }

    /// Adds the work of a graph to `steps`, and gives the views of its results.
    fn section(
        &mut self,
        graph: &Graph,
        fusion: &Fusion,
        inputs: &[View],
        checks: Option<Checks>,
        steps: &mut Vec<Step>,
    ) -> Vec<View> {
        let uses = graph.uses();
        let (mut views, mut tasks) = (vec![None; uses.len()], Vec::new());
        let live = graph.ids().filter(|id| uses[id.0] > 0);
        let ranked: FxHashMap<Id, Id> = live.filter_map(|id| Some((as_ranked(graph, id)?, id))).collect();
        graph.inputs.iter().zip(inputs).for_each(|(id, view)| views[id.0] = Some(view.clone()));
        for id in graph.ids().filter(|&id| uses[id.0] > 0 && !fusion.is_inlined(id)) {
            let node = graph.node(id);
            match &node.primitive {
                Primitive::Input | Primitive::Result(_) => {}
                Primitive::Reshape | Primitive::Barrier => {
                    views[id.0] = Some(reshaped(stored(&views, node.inputs[0]), &node.dims))
                }
                Primitive::Call(call) => {
                    let inputs: Vec<View> =
                        node.inputs.iter().map(|&input| stored(&views, input).clone()).collect();
                    let ids = graph.results(id);
                    let results: Vec<View> = ids
                        .iter()
                        .map(|&id| self.outline.draft.temporary(graph.dtype(id), graph.dims(id)))
                        .collect();
                    tasks.push(self.call(call, |body| fusion.body(id, body), &inputs, &results));
                    ids.iter().zip(results).for_each(|(id, view)| views[id.0] = Some(view));
                }
                // The sort has given it.
                Primitive::Gather(_) if views[id.0].is_some() => {}
                _ => self.store(graph, fusion, id, ranked.get(&id).copied(), &mut views, &mut tasks),
            }
        }

        let mut results: Vec<View> = graph.outputs.iter().map(|&id| stored(&views, id).clone()).collect();
        tasks.extend(checks.and_then(|checks| Some(Task::new(vec![checks.into_kernel(results.pop()?)]))));
        steps.push(Step::Section(self.outline.sections.len()));
        let needed = results.iter().map(buffer).collect();
        self.outline.sections.push(Section { phases: vec![tasks], results: needed, depth: self.depth });
        results
    }
}
