//! Which constraints have to be looked at again.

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

    pub(super) fn pop(&mut self) -> Option<usize> {
        let constraint = self.queue.pop_front()? as usize;
        self.is_queued[constraint] = false;
        Some(constraint)
    }
}
