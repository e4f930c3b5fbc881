//! What each kernel of a run cost.

use std::time::Duration;

use crate::ir::{Access, Kernel, Loop, Nest, Op, View};

/// The cost of one kernel in one run. A profile lists kernels as a plan prints them: each before its body.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The kernel's first line in the plan's listing.
    pub title: String,
    /// The number of kernels that enclose it.
    pub depth: usize,
    /// How often it ran.
    pub calls: u64,
    /// The time of all calls, its body included. Inside a parallel repeat it is summed over the threads.
    /// A parallel repeat that is the whole body of another has none of its own.
    pub time: Duration,
    /// The arithmetic operations of all calls, with every loop at its full extent. Its body is not included.
    pub flops: u64,
    /// The bytes that all calls read and write, likewise.
    pub bytes: u64,
}

/// The profile of `kernels`, where `measured` gives the calls and time of each in turn.
pub(crate) fn report(
    kernels: &[Kernel],
    measured: &mut dyn Iterator<Item = (u64, Duration)>,
) -> Vec<KernelProfile> {
    let mut pending: Vec<(&Kernel, usize)> = kernels.iter().rev().map(|kernel| (kernel, 0)).collect();
    let mut profile = Vec::new();
    while let Some((kernel, depth)) = pending.pop() {
        let (calls, time) = measured.next().unwrap_or_default();
        let (flops, bytes) = cost(kernel);
        let [flops, bytes] = [flops, bytes].map(|each| (each * calls as f64) as u64);
        profile.push(KernelProfile { title: kernel.title(), depth, calls, time, flops, bytes });
        let bodies: [&[Kernel]; 2] = match kernel {
            Kernel::Repeat(repeat) => [&repeat.body, &[]],
            Kernel::While { body, .. } => [body, &[]],
            Kernel::If { then, otherwise, .. } => [then, otherwise],
            _ => [&[], &[]],
        };
        pending.extend(bodies.into_iter().flatten().rev().map(|kernel| (kernel, depth + 1)));
    }
    profile
}

/// The operations and bytes of one call, without the kernel's body.
pub(crate) fn cost(kernel: &Kernel) -> (f64, f64) {
    let whole = |view: &View| view.cells() as f64 * view.dtype.size() as f64;
    match kernel {
        Kernel::Nest(nest) => nest_cost(nest),
        Kernel::Product(product) => {
            let accesses = product.operands.iter().chain([&product.result]);
            let bytes: f64 = accesses.map(|access| touched(access, &product.loops)).sum();
            let epilogue = product.epilogue.as_ref().map_or((0.0, 0.0), nest_cost);
            (2.0 * points(&product.loops) + epilogue.0, bytes + epilogue.1)
        }
        Kernel::Gather(indexed) | Kernel::Scatter(indexed) | Kernel::ScatterAdd(indexed) => {
            let points: f64 = indexed.loops.iter().map(|&extent| extent as f64).product();
            let flops = if matches!(kernel, Kernel::ScatterAdd(_)) { points } else { 0.0 };
            (flops, 2.0 * points * indexed.cells.view.dtype.size() as f64)
        }
        Kernel::Sort(sort) => (0.0, whole(&sort.keys) + whole(&sort.order)),
        Kernel::Prefix(prefix) => (prefix.source.cells() as f64, 2.0 * whole(&prefix.source)),
        Kernel::Host(host) => (0.0, host.inputs.iter().chain(&host.outputs).map(whole).sum()),
        Kernel::Repeat(_) | Kernel::If { .. } | Kernel::While { .. } => (0.0, 0.0),
    }
}

fn points(loops: &[Loop]) -> f64 {
    loops.iter().map(|each| each.extent as f64).product()
}

fn nest_cost(nest: &Nest) -> (f64, f64) {
    let steps = nest.term.instrs.iter().map(|instr| match instr.op {
        Op::Fma(..) => 2,
        Op::Unary(..) | Op::Binary(..) | Op::Compare(..) | Op::Select(..) => 1,
        Op::Read(_) | Op::Const(_) | Op::Index(_) | Op::Cast(_) | Op::Bitcast(_) => 0,
    });
    let folds = nest.stores.iter().filter(|store| store.fold.is_some()).count();
    let bytes = nest.accesses().map(|access| touched(access, &nest.loops)).sum();
    ((steps.sum::<usize>() + folds) as f64 * points(&nest.loops), bytes)
}

fn touched(access: &Access, loops: &[Loop]) -> f64 {
    let points: f64 = access.address().loops().map(|(index, _)| loops[index].extent as f64).product();
    points.min(access.view.cells() as f64) * access.view.dtype.size() as f64
}
