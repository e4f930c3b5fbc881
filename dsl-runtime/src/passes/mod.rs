//! The compiler: from a shaped graph to a plan of kernels.
//!
//! Each pass is a module, and `common` holds what they share. `simplify` rewrites the graph. `emit` turns it into a
//! draft, which is kernels over buffers that have no place yet, by way of `recompute`, `fuse`, `merge`, `tile` and
//! `epilogue`. `coalesce`, `donate` and `memory` give the buffers a place.

mod checks;
mod coalesce;
mod common;
mod donate;
mod emit;
mod epilogue;
mod fuse;
mod memory;
mod merge;
mod prelude;
mod recompute;
mod simplify;
#[cfg(test)]
mod tests;
mod tile;

use std::fmt::Display;

use einfach_kernels::ir::Plan;

use crate::graph::Graph;

/// The kind of device that a plan is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Target {
    /// A few threads with caches of their own.
    #[default]
    Cpu,
    /// A device on which only large kernels are fast.
    Gpu,
    /// A device with caches so small that the graphs of tests are tiled.
    #[cfg(test)]
    Toy,
}

/// Where an array's cells lie in its memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The cell with all indices 0.
    pub offset: usize,
    /// The step along each axis, in cells.
    pub strides: Vec<i64>,
}

/// How to compile. The lists may be short: what is missing is not donated, and dense.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Whether to fuse. Without it every contraction is a kernel of its own.
    pub optimize: bool,
    /// The kind of device.
    pub target: Target,
    /// The inputs whose memory an output may take.
    pub donated: Vec<bool>,
    /// The layout of each input that is not dense.
    pub input_layouts: Vec<Option<Layout>>,
    /// The layout of each output that is not dense.
    pub output_layouts: Vec<Option<Layout>>,
}

impl Default for Options {
    fn default() -> Options {
        let (donated, input_layouts, output_layouts) = Default::default();
        Options { optimize: true, target: Target::Cpu, donated, input_layouts, output_layouts }
    }
}

/// The result of [`compile`].
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The kernels.
    pub plan: Plan,
    /// For each output, the donated input that must be passed as that output. Such an input itself is empty.
    pub in_place: Vec<Option<usize>>,
}

/// The text of each stage, if it is asked for.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// The name and the text of each stage.
    pub stages: Vec<(&'static str, String)>,
    recording: bool,
}

impl Trace {
    /// A trace that keeps the stages.
    pub fn recording() -> Trace {
        Trace { stages: Vec::new(), recording: true }
    }

    /// Records a stage, and hands it on.
    pub fn stage<T: Display>(&mut self, name: &'static str, stage: T) -> T {
        if self.recording {
            self.stages.push((name, stage.to_string()));
        }
        stage
    }
}

/// Compiles a graph.
pub fn compile(graph: &Graph, options: &Options, trace: &mut Trace) -> Compiled {
    let graph = trace.stage("graph", graph);
    let graph = trace.stage("simplified", simplify::simplify(graph));
    let (graph, checks) = match checks::collect(&graph) {
        Some((graph, checks)) => (trace.stage("checked", simplify::simplify(&graph)), Some(checks)),
        None => (graph, None),
    };
    let mut draft = trace.stage("fused", emit::emit(&graph, checks, options));
    coalesce::coalesce(&mut draft);
    donate::donate(&mut draft);
    let compiled = memory::plan_memory(draft);
    trace.stage("kernels", &compiled.plan);
    compiled
}
