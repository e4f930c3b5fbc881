//! Which constraints and nodes have to be looked at again.

use std::collections::VecDeque;

const END: u32 = u32::MAX;

/// A queue of constraints, and for each variable a list of those that watch it.
pub(super) struct Agenda {
    /// For each variable, its latest entry of `watches`.
    latest: Vec<u32>,
    /// A constraint, and the entry before it for the same variable.
    watches: Vec<(u32, u32)>,
    queue: VecDeque<u32>,
    is_queued: Vec<bool>,
}

impl Agenda {
    pub(super) fn new(variables: usize) -> Agenda {
        Agenda {
            latest: vec![END; variables],
            watches: Vec::new(),
            queue: VecDeque::new(),
            is_queued: Vec::new(),
        }
    }

    /// Queues the next constraint, and again whenever one of `variables` changes.
    pub(super) fn add(&mut self, variables: impl IntoIterator<Item = usize>) {
        let constraint = self.is_queued.len() as u32;
        for variable in variables {
            self.watches.push((constraint, self.latest[variable]));
            self.latest[variable] = (self.watches.len() - 1) as u32;
        }
        self.is_queued.push(true);
        self.queue.push_back(constraint);
    }

    pub(super) fn changed(&mut self, variable: usize) {
        let mut entry = self.latest[variable];
        while entry != END {
            let (constraint, earlier) = self.watches[entry as usize];
            if !std::mem::replace(&mut self.is_queued[constraint as usize], true) {
                self.queue.push_back(constraint);
            }
            entry = earlier;
        }
    }

    /// The constraints that watch a variable.
    pub(super) fn watchers(&self, variable: usize) -> impl Iterator<Item = usize> {
        let watch = |entry: u32| self.watches.get(entry as usize);
        std::iter::successors(watch(self.latest[variable]), move |later| watch(later.1))
            .map(|it| it.0 as usize)
    }

    pub(super) fn pop(&mut self) -> Option<usize> {
        let constraint = self.queue.pop_front()? as usize;
        self.is_queued[constraint] = false;
        Some(constraint)
    }
}

/// The nodes that may have become, or ceased to be, candidates of a step.
pub(super) struct Touched {
    nodes: Vec<u32>,
    is_listed: Vec<bool>,
}

impl Touched {
    pub(super) fn new(nodes: usize) -> Touched {
        Touched { nodes: Vec::new(), is_listed: vec![false; nodes] }
    }

    pub(super) fn add(&mut self, node: usize) {
        if !std::mem::replace(&mut self.is_listed[node], true) {
            self.nodes.push(node as u32);
        }
    }

    /// Each of them once, in the order of the graph.
    pub(super) fn take(&mut self) -> impl Iterator<Item = usize> + use<> {
        self.nodes.iter().for_each(|&node| self.is_listed[node as usize] = false);
        self.nodes.sort_unstable();
        std::mem::take(&mut self.nodes).into_iter().map(|node| node as usize)
    }
}
