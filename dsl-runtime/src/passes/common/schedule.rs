//! Joins tasks into groups without breaking the order of their work. `merge`, `tile` and `epilogue` say which.

use einfach_kernels::ir::Kernel;
use rustc_hash::{FxHashMap, FxHashSet};

use super::draft::buffer;
use super::nests::as_copy;

/// How far back a task looks for a group. It keeps the pass linear.
const WINDOW: usize = 256;

/// Kernels that run together. No other task writes a buffer that this one writes.
pub struct Task {
    pub kernels: Vec<Kernel>,
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
}

impl Task {
    pub fn new(mut kernels: Vec<Kernel>) -> Task {
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for kernel in &mut kernels {
            kernel.visit_views(&mut |view, written| {
                if written { &mut writes } else { &mut reads }.push(buffer(view))
            });
        }
        for buffers in [&mut reads, &mut writes] {
            buffers.sort_unstable();
            buffers.dedup();
        }
        reads.retain(|read| writes.binary_search(read).is_err());
        Task { kernels, reads, writes }
    }

    /// The buffers that it copies in order to update them. A copy goes away only if the other readers come first.
    fn updates(&self) -> impl Iterator<Item = usize> {
        let all_but_last = &self.kernels[..self.kernels.len().saturating_sub(1)];
        all_but_last.iter().map_while(as_copy).map(|(from, _)| buffer(from))
    }
}

/// How many tasks read each buffer. A result counts as one more.
pub fn count_readers(tasks: &[Task], results: &[usize]) -> FxHashMap<usize, usize> {
    let mut readers = FxHashMap::default();
    tasks
        .iter()
        .flat_map(|task| &task.reads)
        .chain(results)
        .for_each(|&read| *readers.entry(read).or_default() += 1);
    readers
}

struct Group<G> {
    content: Option<G>,
    /// The group that this one has joined, or itself.
    joined: usize,
    position: usize,
    /// The groups that write what it reads, or read what it updates.
    needs: Vec<usize>,
}

struct Schedule<G> {
    groups: Vec<Group<G>>,
    order: Vec<usize>,
}

/// Starts a group for each task, and offers `join` every earlier group that it shares a buffer with, if nothing
/// has to run between the two. Returns the groups in an order in which they can run.
pub fn group<G>(
    tasks: Vec<Task>,
    start: impl Fn(Task) -> G,
    mut join: impl FnMut(&G, &G) -> Option<G>,
) -> Vec<G> {
    let mut schedule = Schedule { groups: Vec::new(), order: Vec::new() };
    let (mut writers, mut readers) = (FxHashMap::default(), FxHashMap::<usize, Vec<usize>>::default());
    for (number, task) in tasks.into_iter().enumerate() {
        let mut needs: Vec<usize> = task.reads.iter().filter_map(|read| writers.get(read).copied()).collect();
        let siblings = task.reads.iter().filter_map(|read| readers.get(read)?.last());
        let mut candidates: Vec<usize> = siblings.chain(&needs).map(|&group| schedule.find(group)).collect();
        candidates.sort_by_key(|&group| std::cmp::Reverse(schedule.groups[group].position));
        candidates.dedup();
        needs.extend(task.updates().filter_map(|updated| readers.remove(&updated)).flatten());
        task.reads.iter().for_each(|&read| readers.entry(read).or_default().push(number));
        writers.extend(task.writes.iter().map(|&written| (written, number)));
        schedule.groups.push(Group {
            content: Some(start(task)),
            joined: number,
            position: schedule.order.len(),
            needs,
        });
        schedule.order.push(number);
        candidates.into_iter().for_each(|other| schedule.try_join(other, number, &mut join));
    }
    schedule.order.iter().filter_map(|&group| schedule.groups[group].content.take()).collect()
}

impl<G> Schedule<G> {
    fn find(&self, mut group: usize) -> usize {
        while self.groups[group].joined != group {
            group = self.groups[group].joined;
        }
        group
    }

    fn try_join(&mut self, a: usize, b: usize, join: &mut impl FnMut(&G, &G) -> Option<G>) {
        let mut pair = [self.find(a), self.find(b)];
        pair.sort_by_key(|&group| self.groups[group].position);
        let ([early, late], [from, to]) = (pair, pair.map(|group| self.groups[group].position));
        if early == late || self.order.len() - from > WINDOW {
            return;
        }
        let Some(hoisted) = self.needed_between(early, late) else { return };
        let [Some(first), Some(second)] = pair.map(|group| self.groups[group].content.as_ref()) else {
            return;
        };
        let Some(content) = join(first, second) else { return };

        let mut needs = std::mem::take(&mut self.groups[late].needs);
        (self.groups[late].content, self.groups[late].joined) = (None, early);
        needs.append(&mut self.groups[early].needs);
        (self.groups[early].content, self.groups[early].needs) = (Some(content), needs);
        self.order.remove(to);
        self.order[from..to].sort_by_key(|group| !hoisted.contains(group));
        (from..self.order.len()).for_each(|position| self.groups[self.order[position]].position = position);
    }

    /// The groups after `early` that `late` needs, unless one of them needs `early`.
    fn needed_between(&self, early: usize, late: usize) -> Option<FxHashSet<usize>> {
        let (mut needed, mut pending) = (FxHashSet::default(), vec![late]);
        while let Some(group) = pending.pop() {
            for need in self.groups[group].needs.iter().map(|&need| self.find(need)) {
                if need == early && group != late {
                    return None;
                }
                if need != late
                    && self.groups[need].position > self.groups[early].position
                    && needed.insert(need)
                {
                    pending.push(need);
                }
            }
        }
        Some(needed)
    }
}
