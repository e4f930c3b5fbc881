//! Joins nests that visit the same cells into one pass with several results.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Affine, Kernel, Nest, Op, Store, Term, Val};

use super::common::algebra;
use super::common::draft::buffer;
use super::common::groups::group;
use super::common::nests::{correspondence, prune, same_cell};
use super::common::outline::{Outline, Surroundings, Task, count_readers};

// Past these sizes a merged nest would run out of registers.
const MOST_STEPS: usize = 192;
const MOST_READS: usize = 16;
const MOST_STORES: usize = 8;

pub(super) fn merge(outline: &mut Outline) {
    outline.rewrite(merge_tasks);
}

fn merge_tasks(tasks: Vec<Task>, Surroundings { results, .. }: Surroundings) -> Vec<Task> {
    let join = |first: &Task, second: &Task| match (&first.kernels[..], &second.kernels[..]) {
        ([Kernel::Nest(first)], [Kernel::Nest(second)]) => {
            Some(Task::new(vec![Kernel::Nest(merged(first, second)?)]))
        }
        _ => None,
    };
    let mut tasks = group(tasks, |task| task, join);
    let readers = count_readers(&tasks, results);
    for task in &mut tasks {
        if let [Kernel::Nest(nest)] = &mut task.kernels[..]
            && nest.stores.len() > 1
        {
            nest.stores.retain(|store| readers.contains_key(&buffer(&store.access.view)));
            prune(nest);
            *task = Task::new(std::mem::take(&mut task.kernels));
        }
    }
    // Nothing reads what only a loop of no rounds takes.
    tasks.retain(|task| !matches!(&task.kernels[..], [Kernel::Nest(nest)] if nest.stores.is_empty()));
    tasks
}

fn merged(first: &Nest, second: &Nest) -> Option<Nest> {
    let loops = correspondence(first, second)?;
    if !first.guards(&[]).is_empty() || !second.guards(&[]).is_empty() {
        return None;
    }
    // A nest that folds settles which loops are kept.
    let own: Vec<usize> = (first.kept..first.loops.len()).collect();
    let mut other: Vec<usize> = loops[second.kept..].iter().filter_map(Affine::as_loop).collect();
    other.order();
    let folded =
        if own.is_empty() { other } else { Some(own).filter(|own| other.is_empty() || *own == other)? };

    let (mut nest, mut second) = (first.clone(), second.clone());
    second.compose(&loops);
    let mut sources = Vec::new();
    for read in &second.reads {
        sources.push(
            match first.stores.iter().find(|store| buffer(&store.access.view) == buffer(&read.view)) {
                Some(store) if store.fold.is_none() && same_cell(&store.access, read) => Some(store.value),
                Some(_) => return None,
                None => None,
            },
        );
    }
    let read = |term: &mut Term, read: usize| -> Val {
        let access = &second.reads[read];
        sources[read].unwrap_or_else(|| {
            algebra::add(term, Op::Read(algebra::intern(&mut nest.reads, access.clone())), access.view.dtype)
        })
    };
    let moved = algebra::splice(&mut nest.term, &second.term, Affine::clone, read);
    nest.stores
        .extend(second.stores.iter().map(|store| Store { value: moved[store.value.0], ..store.clone() }));
    if nest.term.instrs.len() > MOST_STEPS || nest.reads.len() > MOST_READS || nest.stores.len() > MOST_STORES
    {
        return None;
    }

    let order: Vec<usize> =
        (0..nest.loops.len()).filter(|index| !folded.contains(index)).chain(folded.iter().copied()).collect();
    nest.compose(&Affine::renumbering(&order, order.len()));
    (nest.loops, nest.kept) =
        (order.iter().map(|&index| first.loops[index].clone()).collect(), order.len() - folded.len());
    Some(nest)
}
