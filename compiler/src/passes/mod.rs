//! The driver, which lists every pass.
//!
//! Each pass is a module, and `common` holds what they share. The work has four forms on its way: a [`Graph`], an
//! outline of tasks, a draft whose buffers have no place yet, and a [`Plan`].

mod checks;
mod coalesce;
mod common;
mod decode;
mod donate;
mod emit;
mod epilogue;
mod fuse;
mod items;
mod lengths;
mod link;
mod memory;
mod merge;
mod prelude;
mod recompute;
mod reorder;
mod scans;
mod simplify;
#[cfg(test)]
mod tests;
mod tile;
mod unroll;
mod windows;
mod winograd;

use std::fmt::Display;

use einfach_kernels::ir::Plan;

use self::fuse::Fusion;
use crate::Options;
use crate::graph::Graph;

/// The result of [`compile`].
#[derive(Clone, Debug)]
pub struct Compilation {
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
pub fn compile(graph: &Graph, options: &Options, trace: &mut Trace) -> Compilation {
    let machine = &options.machine;

    let graph = trace.stage("graph", graph);
    let graph = trace.stage("simplified", simplify::simplify(graph));
    let (mut graph, checks) = match checks::collect(&graph) {
        Some((graph, checks)) => (trace.stage("checked", simplify::simplify(&graph)), Some(checks)),
        None => (graph, None),
    };
    let mut fusion = Fusion::default();
    if options.optimize {
        if let Some(decoding) = decode::decode_in_readers(&graph) {
            graph = trace.stage("decoding", simplify::simplify(&decoding));
        }
        if let Some(split) = scans::split_scans(&graph, machine) {
            graph = trace.stage("split", simplify::simplify(&split));
        }
        graph = recompute::recompute(graph, machine);
        fusion = fuse::fuse(&graph, machine);
    }

    let mut outline = emit::emit(&graph, &fusion, checks, options);
    prelude::split(&mut outline, machine);
    if options.optimize {
        decode::decode_in_tiles(&mut outline, machine);
        merge::merge(&mut outline);
        lengths::stop_at_lengths(&mut outline, machine);
        reorder::reorder_operands(&mut outline, machine);
        winograd::shorten_windows(&mut outline, machine);
        tile::tile(&mut outline, machine);
        windows::skip_outside_windows(&mut outline, machine);
        epilogue::attach_epilogues(&mut outline);
    }

    let mut draft = trace.stage("fused", link::link(outline));
    coalesce::coalesce(&mut draft);
    items::use_items_in_place(&mut draft);
    if options.optimize {
        unroll::unroll(&mut draft, machine);
    }
    donate::donate(&mut draft);

    memory::plan_memory(draft, machine)
}
