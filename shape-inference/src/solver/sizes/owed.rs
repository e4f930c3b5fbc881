//! Keeps step 3 from leaving a later pointwise result with no operand of its size, as `ranks::owed` does for rows.

use std::collections::HashSet;

use super::choose::Choice;
use super::{Link, ONE, Sizes};
use crate::solver::Conflict;

impl Sizes<'_> {
    /// Gives its size to the operands of each result that `closings` would leave with only axes of size 1. Returns
    /// whether there was one.
    pub(super) fn give_owed(&mut self, closings: &[Choice]) -> Result<bool, Conflict> {
        let (ones, mut suspects) = self.ones_after(closings);
        let mut touched = Vec::new();
        loop {
            let owed: Vec<Choice> = suspects.iter().flat_map(|&at| self.owed(at, &ones)).collect();
            if owed.is_empty() {
                touched.iter().for_each(|&node| self.touched.add(node));
                return Ok(!touched.is_empty());
            }
            self.make(owed)?;
            let nodes: Vec<usize> = self.touched.take().collect();
            suspects = nodes.iter().flat_map(|&node| self.constraints_of(node)).collect();
            touched.extend(nodes);
        }
    }

    fn would_be_one(&self, axis: usize, ones: &HashSet<usize>) -> bool {
        self.axes[axis].size.map_or_else(|| ones.contains(&axis), |size| size == ONE)
    }

    /// The unknown axes that would be 1, and the broadcasts that have nothing else for operands.
    fn ones_after(&self, closings: &[Choice]) -> (HashSet<usize>, Vec<usize>) {
        let (mut ones, mut reached) = (HashSet::new(), Vec::new());
        let mut pending: Vec<usize> = closings.iter().map(|closing| closing.0).collect();
        while let Some(axis) = pending.pop() {
            if self.axes[axis].size.is_some() || !ones.insert(axis) {
                continue;
            }
            for at in self.agenda.watchers(axis) {
                let own = self.constraints[at].axis as usize;
                match self.constraints[at].link {
                    Link::Equal(other) => pending.extend([own, other as usize]),
                    Link::Broadcast { start, len, .. } if axis == own => {
                        pending.extend(self.list(start, len))
                    }
                    Link::Broadcast { start, len, is_open: false }
                        if self.list(start, len).iter().all(|&operand| self.would_be_one(operand, &ones)) =>
                    {
                        pending.push(own);
                        reached.push(at);
                    }
                    _ => {}
                }
            }
        }
        (ones, reached)
    }

    /// The unknown operands of a broadcast to a size that none of them would have.
    fn owed(&self, at: usize, ones: &HashSet<usize>) -> Vec<Choice> {
        let constraint = self.constraints[at];
        match (constraint.link, self.axes[constraint.axis as usize].size) {
            (Link::Broadcast { start, len, is_open: false }, Some(size))
                if size != ONE
                    && self.list(start, len).iter().all(|&operand| self.would_be_one(operand, ones)) =>
            {
                let unknown = self.list(start, len).into_iter().filter(|&x| self.axes[x].size.is_none());
                unknown.map(|operand| (operand, size, at)).collect()
            }
            _ => Vec::new(),
        }
    }
}
