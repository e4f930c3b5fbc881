//! Joins tasks into groups without breaking the order of their work. `merge`, `tile` and `epilogue` say which.

use einfach_kernels::Sorting;
use rustc_hash::{FxHashMap, FxHashSet};

use super::outline::Task;

/// How far back a task looks for a group. It keeps the pass linear.
const WINDOW: usize = 256;

struct Group<G> {
    content: Option<G>,
    /// The group that this one has joined, or itself.
    joined: usize,
    position: usize,
    /// The groups that write what it reads, or read what it updates.
    needs: Vec<usize>,
}

struct Grouping<G> {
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
    let mut grouping = Grouping { groups: Vec::new(), order: Vec::new() };
    let (mut writers, mut readers) = (FxHashMap::default(), FxHashMap::<usize, Vec<usize>>::default());
    for (number, task) in tasks.into_iter().enumerate() {
        let mut needs: Vec<usize> = task.reads.iter().filter_map(|read| writers.get(read).copied()).collect();
        let siblings = task.reads.iter().filter_map(|read| readers.get(read)?.last());
        let mut candidates: Vec<usize> = siblings.chain(&needs).map(|&group| grouping.find(group)).collect();
        candidates.order_by(|&group| std::cmp::Reverse(grouping.groups[group].position));
        candidates.dedup();
        needs.extend(task.updates.iter().filter_map(|updated| readers.remove(updated)).flatten());
        task.reads.iter().for_each(|&read| readers.entry(read).or_default().push(number));
        writers.extend(task.writes.iter().map(|&written| (written, number)));
        grouping.groups.push(Group {
            content: Some(start(task)),
            joined: number,
            position: grouping.order.len(),
            needs,
        });
        grouping.order.push(number);
        candidates.into_iter().for_each(|other| grouping.try_join(other, number, &mut join));
    }
    grouping.order.iter().filter_map(|&group| grouping.groups[group].content.take()).collect()
}

impl<G> Grouping<G> {
    fn find(&self, mut group: usize) -> usize {
        while self.groups[group].joined != group {
            group = self.groups[group].joined;
        }
        group
    }

    fn try_join(&mut self, a: usize, b: usize, join: &mut impl FnMut(&G, &G) -> Option<G>) {
        let mut pair = [self.find(a), self.find(b)];
        pair.order_by(|&group| self.groups[group].position);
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
        self.order[from..to].order_by(|group| !hoisted.contains(group));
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
