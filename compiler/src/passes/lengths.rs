//! Stops loops at the last column that a mask of run-time lengths leaves open, so that a key-value cache costs what it
//! holds. It needs no tiles, and so serves a single query too.

use einfach_kernels::DType;
use einfach_kernels::cost::Machine;
use einfach_kernels::ir::View;
use rustc_hash::{FxHashMap, FxHashSet};

use super::common::chain::Member;
use super::common::draft::{Home, buffer};
use super::common::masks::{Search, Sites, Skip};
use super::common::outline::{Outline, Surroundings, Task, count_readers};
use crate::graph::length::length;

/// How many tasks before and after a mask are searched. It keeps the pass linear.
const REACH: usize = 48;

pub(super) fn stop_at_lengths(outline: &mut Outline, machine: &Machine) {
    outline.rewrite(|tasks, around| stop(tasks, around, machine));
}

fn stop(
    mut tasks: Vec<Task>,
    Surroundings { results, draft, .. }: Surroundings,
    machine: &Machine,
) -> Vec<Task> {
    let mut readers = count_readers(&tasks, results);
    let mut seed = 0;
    while seed < tasks.len() {
        let first = seed.saturating_sub(REACH);
        let near = first..tasks.len().min(seed + REACH);
        let found = find(&tasks[near.clone()], seed - first, &readers, machine);
        let window = found
            .as_ref()
            .and_then(|skip| skip.window(&mut Sites { draft, home: Home::Workspace, counts: &[] }));
        let (Some(skip), Some(window)) = (found, window) else {
            seed += 1;
            continue;
        };
        let end = buffer(&window.end);
        draft.lengths.insert(end, skip.column.extent);
        for &(member, column) in &skip.narrowing.loops {
            let task = &mut tasks[first + member];
            let mut member = task.only_kernel().and_then(Member::of).expect("it was a member");
            member.nest.loops[column].limit = Some(length(end));
            *task = Task::new(vec![member.into_kernel()]);
        }
        let added: Vec<Task> = window.kernels.into_iter().map(|kernel| Task::new(vec![kernel])).collect();
        added.iter().flat_map(|task| &task.reads).for_each(|&read| *readers.entry(read).or_default() += 1);
        let narrowed = first + skip.narrowing.loops[0].0;
        seed = seed.max(narrowed) + added.len() + 1;
        insert_before(&mut tasks, narrowed..near.end, added);
    }
    tasks
}

fn find(tasks: &[Task], seed: usize, readers: &FxHashMap<usize, usize>, machine: &Machine) -> Option<Skip> {
    // A mask of positions alone is open somewhere in its last column, or the user would not have computed that.
    let own = tasks[seed].only_kernel().and_then(Member::of)?;
    let has_mask = own.nest.term.instrs.iter().any(|instr| instr.dtype == DType::Bool);
    if !has_mask || own.nest.reads.iter().all(|read| read.view.dtype.is_float()) {
        return None;
    }
    let members: Vec<Option<Member>> =
        tasks.iter().map(|task| task.only_kernel().and_then(Member::of)).collect();
    let is_local = |view: &View| {
        let reading = tasks
            .iter()
            .zip(&members)
            .filter(|(task, member)| member.is_some() && task.reads.contains(&buffer(view)));
        readers.get(&buffer(view)) == Some(&reading.count())
    };
    let search = Search { members: &members, is_local: &is_local, may_fill: false, machine };
    search.skip(seed, |narrowing| narrowing.is_complete).filter(|skip| skip.sources().next().is_some())
}

/// Puts `added` at the start of `range`, after those of its tasks that they need.
fn insert_before(tasks: &mut Vec<Task>, range: std::ops::Range<usize>, added: Vec<Task>) {
    let mut needed: FxHashSet<usize> = added.iter().flat_map(|task| &task.reads).copied().collect();
    let (mut first, mut rest) = (Vec::new(), Vec::new());
    for task in tasks.drain(range.clone()).rev() {
        let is_needed = task.writes.iter().any(|written| needed.contains(written));
        needed.extend(task.reads.iter().filter(|_| is_needed));
        if is_needed { &mut first } else { &mut rest }.push(task);
    }
    tasks
        .splice(range.start..range.start, first.into_iter().rev().chain(added).chain(rest.into_iter().rev()));
}
