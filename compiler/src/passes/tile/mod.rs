//! Runs a chain of kernels that share outer labels tile by tile, so that what passes between them stays in cache,
//! and is never whole in memory.
//!
//! Softmax, normalisation, attention and their gradients all come out of this one rule. This file finds the chains,
//! `tiling` their tiles, and `cut` makes the kernels.

mod chain;
mod cut;
mod labels;
mod masks;
mod stage;
mod tiling;

use einfach_kernels::ir::{Access, Kernel};

use self::chain::{Member, accesses, largest, names, sharers};
use self::cut::Cutter;
use self::tiling::Tiling;
use super::common::budget::Budget;
use super::common::draft::bytes;
use super::common::groups::group;
use super::common::outline::{Outline, Surroundings, Task, count_readers};

/// The most kernels in a chain.
const MOST_MEMBERS: usize = 40;

enum Group {
    Chain {
        members: Vec<Member>,
        /// That of its [`Tiling`]. A single kernel has none.
        grain: Option<usize>,
    },
    Other(Task),
}

pub(super) fn tile(outline: &mut Outline, budget: Budget) {
    outline.rewrite(|tasks, around| tile_tasks(tasks, around, budget));
}

fn tile_tasks(
    tasks: Vec<Task>,
    Surroundings { results, depth, draft }: Surroundings,
    budget: Budget,
) -> Vec<Task> {
    if !tasks
        .iter()
        .flat_map(|task| &task.reads)
        .any(|&read| draft.buffers[read].bytes() >= budget.least_array)
    {
        return tasks;
    }
    let readers = count_readers(&tasks, results);
    let start = |task: Task| {
        let member = match &task.kernels[..] {
            [Kernel::Nest(nest)] => Member { nest: nest.clone(), is_product: false },
            [Kernel::Product(product)] => Member { nest: product.to_nest(), is_product: true },
            _ => return Group::Other(task),
        };
        Group::Chain { members: vec![member], grain: None }
    };
    let mut tiled = Vec::new();
    for group in group(tasks, start, |first, second| join(first, second, budget)) {
        match group {
            Group::Other(task) => tiled.push(task),
            Group::Chain { members, .. } => match passes_on_much(&members)
                .then(|| Tiling::of(&members, budget))
                .flatten()
            {
                Some(tiling) => tiled.push(Task::new(Cutter { tiling, draft, depth }.cut(members, &readers))),
                None => tiled.extend(members.into_iter().map(|member| Task::new(vec![member.into_kernel()]))),
            },
        }
    }
    tiled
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

/// Each tile packs a product's other operand again, which pays only if what the chain passes on is much larger.
fn product_gains(members: &[Member], product: &Member) -> bool {
    let nest = &product.nest;
    let batched = (0..nest.kept).any(|index| nest.accesses().all(|access| names(access, index)));
    major(std::slice::from_ref(product), members).any(|shared| {
        let smaller =
            |other: &&Access| other.view.cells() <= shared.view.cells() / if batched { 2 } else { 4 };
        is_shared(members, shared) && nest.accesses().filter(smaller).count() == 2
    })
}

fn join(first: &Group, second: &Group, budget: Budget) -> Option<Group> {
    let (Group::Chain { members: first, grain: a }, Group::Chain { members: second, grain: b }) =
        (first, second)
    else {
        return None;
    };
    let whole = bytes(&largest(first).1.view).max(bytes(&largest(second).1.view));
    if whole < budget.least_array || first.len() + second.len() > MOST_MEMBERS {
        return None;
    }
    let members = [&first[..], second].concat();
    // Work on the small arrays between the passes, such as a value for each row, comes along if it spoils nothing.
    let light = [first, second].iter().any(|side| major(side, &members).next().is_none());
    let linked = major(first, &members).any(|access| sharers(second, access).next().is_some());
    let gain =
        members.iter().filter(|member| member.is_product).all(|product| product_gains(&members, product));
    if !(light || linked) || !gain {
        return None;
    }
    let grain = Tiling::of(&members, budget)?.grain;
    let allowed = a.max(b).filter(|_| light).unwrap_or(whole / 8);
    (grain <= allowed.max(budget.product_tile)).then_some(Group::Chain { members, grain: Some(grain) })
}
