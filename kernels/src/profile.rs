//! What each kernel of a run cost.

use std::time::Duration;

use crate::cost::{LEAST_SHARED, Machine};
use crate::ir::Kernel;

/// The cost of one kernel in one run. A profile lists kernels as a plan prints them: each before its body.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The kernel's first line in the plan's listing.
    pub title: String,
    /// The number of kernels that enclose it.
    pub depth: usize,
    /// How often it ran. A loop with a flag that runs as one kernel counts as one round.
    pub calls: u64,
    /// The time of all calls, its body included. Inside a parallel repeat it is summed over the threads.
    /// A parallel repeat that is the whole body of another has none of its own.
    pub time: Duration,
    /// The arithmetic operations of all calls, with every loop at its full extent. Its body is not included.
    pub flops: u64,
    /// The bytes that all calls read and write, likewise.
    pub bytes: u64,
    /// What the cost model expected of `time`, likewise, but with the body.
    pub estimate: Duration,
}

/// The profile of `kernels` on so many `threads`, where `measured` gives the calls and time of each in turn.
pub(crate) fn report(
    kernels: &[Kernel],
    machine: &Machine,
    threads: usize,
    measured: &mut dyn Iterator<Item = (u64, Duration)>,
) -> Vec<KernelProfile> {
    let describe = |Expected { kernel, depth, time }| {
        let ((calls, measured), work) = (measured.next().unwrap_or_default(), machine.work(kernel));
        let [flops, bytes, estimate] =
            [work.flops, work.bytes, time].map(|each| (each * calls as f64) as u64);
        let estimate = Duration::from_nanos(estimate);
        KernelProfile { title: kernel.title(), depth, calls, time: measured, flops, bytes, estimate }
    };
    expected(kernels, machine, threads).into_iter().map(describe).collect()
}

/// A kernel, the number of those that enclose it, and the nanoseconds that one call of it should take.
pub(crate) struct Expected<'a> {
    kernel: &'a Kernel,
    depth: usize,
    pub time: f64,
}

/// Each kernel before its body.
pub(crate) fn expected<'a>(kernels: &'a [Kernel], machine: &Machine, threads: usize) -> Vec<Expected<'a>> {
    let mut all = Vec::new();
    for kernel in kernels {
        let (rounds, is_parallel) = match kernel {
            Kernel::Repeat(repeat) => (repeat.count, repeat.parallel),
            _ => (1, false),
        };
        let bodies = kernel.bodies().into_iter();
        let is_in_groups = is_parallel && machine.is_gpu;
        let inner = if is_in_groups { &Machine::GROUPS } else { machine };
        let bodies: Vec<_> =
            bodies.map(|body| expected(body, inner, if is_parallel { 1 } else { threads })).collect();
        let own_time = |body: &Vec<Expected>| body.iter().filter(|it| it.depth == 0).map(|it| it.time).sum();
        let mut time =
            machine.work(kernel).time + rounds as f64 * bodies.iter().map(own_time).fold(0.0, f64::max);
        if is_in_groups && machine.threads == 1 {
            time = machine.start_time + time / rounds_of(kernel).clamp(1, inner.threads) as f64;
        } else if is_parallel || bodies.is_empty() {
            time /= (time / LEAST_SHARED).clamp(1.0, threads as f64);
        }
        all.push(Expected { kernel, depth: 0, time });
        all.extend(bodies.into_iter().flatten().map(|inner| Expected { depth: inner.depth + 1, ..inner }));
    }
    all
}

/// Those of directly nested parallel repeats.
fn rounds_of(kernel: &Kernel) -> usize {
    match kernel {
        Kernel::Repeat(repeat) if repeat.parallel => {
            repeat.count.saturating_mul(if let [inner] = &repeat.body[..] { rounds_of(inner) } else { 1 })
        }
        _ => 1,
    }
}
