//! Sets apart the work that should be done before all the rest, so that no later pass joins it to the rest.
//!
//! That is what the host needs to make the checks, so that a device waits for little and does the rest on its own.
//! And it is the scalars that follow from small arrays, such as a count of labels: in a chain of large ones, one
//! would be known only after the last tile, and so would end the chain before its readers.

use einfach_kernels::ir::Kernel;
use rustc_hash::FxHashSet;

use super::common::draft::{Draft, least_tiled};
use super::common::outline::{Outline, Task, count_readers};
use einfach_kernels::cost::Machine;

pub(super) fn split(outline: &mut Outline, machine: &Machine) {
    for section in &mut outline.sections {
        let phases = std::mem::take(&mut section.phases).into_iter();
        section.phases = phases.flat_map(|tasks| first_and_rest(tasks, &outline.draft, machine)).collect();
    }
}

fn first_and_rest(tasks: Vec<Task>, draft: &Draft, machine: &Machine) -> [Vec<Task>; 2] {
    let readers = count_readers(&tasks, &[]);
    // The buffers that are large, or follow from a large one.
    let mut heavy: FxHashSet<usize> = FxHashSet::default();
    let mut is_first = Vec::with_capacity(tasks.len());
    for task in &tasks {
        let is_large =
            |buffer: &usize| draft.buffers[*buffer].bytes() > least_tiled(machine) || heavy.contains(buffer);
        let is_heavy = task.reads.iter().chain(&task.writes).any(is_large);
        heavy.extend(task.writes.iter().filter(|_| is_heavy));
        let is_scalar = matches!(&task.kernels[..], [Kernel::Nest(nest)] if nest.kept == 0);
        is_first
            .push(!is_heavy && is_scalar && task.writes.iter().any(|scalar| readers.contains_key(scalar)));
    }

    let mut needed: FxHashSet<usize> = FxHashSet::default();
    for (task, is_first) in tasks.iter().zip(&mut is_first).rev() {
        let checks = matches!(&task.kernels[..], [Kernel::Host(host)] if host.outputs.is_empty());
        *is_first = checks
            || *is_first && !heavy.is_empty()
            || task.writes.iter().any(|buffer| needed.contains(buffer));
        needed.extend(task.reads.iter().filter(|_| *is_first));
    }
    let mut phases = [Vec::new(), Vec::new()];
    tasks.into_iter().zip(is_first).for_each(|(task, is_first)| phases[usize::from(!is_first)].push(task));
    phases
}
