//! Runs a chain of kernels that share outer labels tile by tile, so that what passes between them stays in cache,
//! and is never whole in memory.
//!
//! Softmax, normalisation, attention and their gradients all come out of this one rule. This file finds the chains,
//! `tiling` their tiles, and `cut` makes the kernels.

mod cut;
mod estimate;
mod labels;
mod stage;
mod tiling;

use einfach_kernels::ir::{Access, Kernel};
use rustc_hash::FxHashMap;

use self::cut::Cutter;
use self::estimate::Estimator;
use self::tiling::product_tile;
use super::common::draft::{Home, buffer, bytes, least_tiled};
use super::common::groups::group;
use super::common::outline::{Outline, Surroundings, Task, count_readers};
use crate::passes::common::chain::{Member, accesses, largest, sharers};
use einfach_kernels::cost::Machine;

/// The most kernels in a chain.
const MOST_MEMBERS: usize = 40;

enum Group {
    Chain {
        members: Vec<Member>,
        /// What it takes in tiles, or whole if it is one kernel.
        time: f64,
        /// That of its tiling. A single kernel has none.
        grain: Option<usize>,
    },
    Other(Task),
}

pub(super) fn tile(outline: &mut Outline, machine: &Machine) {
    outline.rewrite(|tasks, around| tile_tasks(tasks, around, machine));
}

fn tile_tasks(
    tasks: Vec<Task>,
    Surroundings { results, depth, draft }: Surroundings,
    machine: &Machine,
) -> Vec<Task> {
    if !tasks
        .iter()
        .flat_map(|task| &task.reads)
        .any(|&read| draft.buffers[read].bytes() > least_joined(machine))
    {
        return tasks;
    }
    let readers = count_readers(&tasks, results);
    let inputs = draft.buffers.iter().take_while(|buffer| matches!(buffer.home, Home::Input { .. }));
    let estimator =
        Estimator { machine, readers: &readers, data: inputs.map(|input| input.bytes() as f64).sum() };
    let start = |task: Task| {
        let member = match task.only_kernel() {
            Some(Kernel::Sort(sort)) if !machine.is_gpu => Some(Member::of_sort(sort)),
            kernel => kernel.and_then(Member::of),
        };
        let Some(member) = member else { return Group::Other(task) };
        let members = vec![member];
        Group::Chain { time: estimator.whole(&members), members, grain: None }
    };
    let upstream = cells_upstream(&tasks);
    let mut tiled = Vec::new();
    for group in group(tasks, start, |first, second| join(first, second, &estimator, &upstream)) {
        match group {
            Group::Other(task) => tiled.push(task),
            Group::Chain { members, time, .. } => match (passes_on_much(&members)
                && time < estimator.whole(&members))
            .then(|| estimator.best_tiling(&members))
            .flatten()
            {
                Some((tiling, _)) => tiled.push(Task::new(
                    Cutter { tiling, draft, depth, is_gpu: machine.is_gpu }.cut(members, &readers),
                )),
                None => tiled.extend(members.into_iter().map(|member| Task::new(vec![member.into_kernel()]))),
            },
        }
    }
    tiled
}

/// On a GPU, even a chain of small arrays saves the start of its kernels.
fn least_joined(machine: &Machine) -> usize {
    if machine.is_gpu { 0 } else { least_tiled(machine) }
}

/// For each buffer that a task writes, the cells of the largest array that its computation passes through.
fn cells_upstream(tasks: &[Task]) -> FxHashMap<usize, usize> {
    let mut upstream = FxHashMap::default();
    for task in tasks {
        let own = task.only_kernel().and_then(Member::of).map(|member| largest(&[member]).1.view.cells());
        let most = task.reads.iter().filter_map(|read| upstream.get(read).copied()).chain(own).max();
        upstream.extend(task.writes.iter().map(|&written| (written, most.unwrap_or(0))));
    }
    upstream
}

/// The accesses to arrays that have over half the cells of the largest in `chain`.
fn major<'a>(members: &'a [Member], chain: &[Member]) -> impl Iterator<Item = &'a Access> + use<'a> {
    let most = largest(chain).1.view.cells();
    accesses(members).map(|(_, access)| access).filter(move |access| access.view.cells() > most / 2)
}

fn is_shared(members: &[Member], access: &Access) -> bool {
    let mut owners = sharers(members, access).map(|sharer| sharer.0);
    owners.next().is_some_and(|first| owners.any(|owner| owner != first))
}

/// Whether two members touch one of the largest arrays.
fn passes_on_much(members: &[Member]) -> bool {
    major(members, members).any(|access| is_shared(members, access))
}

fn join(
    first: &Group,
    second: &Group,
    estimator: &Estimator,
    upstream: &FxHashMap<usize, usize>,
) -> Option<Group> {
    let machine = estimator.machine;
    let (
        Group::Chain { members: first, time: a, grain: grain_a },
        Group::Chain { members: second, time: b, grain: grain_b },
    ) = (first, second)
    else {
        return None;
    };
    let whole = bytes(&largest(first).1.view).max(bytes(&largest(second).1.view));
    if whole <= least_joined(machine) || first.len() + second.len() > MOST_MEMBERS {
        return None;
    }
    let members = [&first[..], second].concat();
    // Work on the small arrays between the passes, such as a value for each row, comes along if it spoils nothing.
    let is_light = |side: &[Member]| major(side, &members).next().is_none();
    let light = is_light(first) || is_light(second);
    // What only leads to the passes can run before them, and leaves more axes to cut.
    let most = largest(&members).1.view.cells();
    let leads = accesses(first).all(|(_, access)| {
        upstream.get(&buffer(&access.view)).map_or(access.view.cells(), |&cells| cells) <= most / 2
    });
    let linked = major(first, &members).any(|access| sharers(second, access).next().is_some());
    if leads || !(light || linked) {
        return None;
    }
    let (tiling, time) = estimator.best_tiling(&members)?;
    let pays = match light {
        // It gains nothing until the next pass has joined.
        true if machine.is_gpu && tiling.is_parallel() => time <= a + b,
        true => tiling.grain <= grain_a.max(grain_b).unwrap_or(whole / 8).max(product_tile(machine)),
        false => time <= a + b,
    };
    pays.then_some(Group::Chain { members, time, grain: Some(tiling.grain) })
}
