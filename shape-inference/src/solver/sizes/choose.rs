//! Steps 3 to 5 for sizes. Each makes all its choices from one snapshot.

use std::ops::Range;

use super::{DERIVED, HELD, Link, ONE, Size, Sizes, TORN, ZERO};
use crate::Shape;
use crate::solver::frontier::{Frontier, Mark, Users};
use crate::solver::ranks::Ranks;
use crate::solver::{Conflict, Rule, Solver};

/// An axis, the size chosen for it, and the constraint to name as the reason.
pub(super) type Choice = (usize, Size, usize);

impl<'g> Sizes<'g> {
    /// The shape of every node.
    pub(in crate::solver) fn solve(
        graph: &'g Solver<'g>,
        ranks: &'g Ranks<'g>,
    ) -> Result<Vec<Shape>, Conflict> {
        let mut sizes = Sizes::new(graph, ranks);
        sizes.add_nodes()?;
        if sizes.axes.iter().any(|axis| axis.size.is_none()) {
            sizes.choose()?;
        }
        sizes.require_determined()?;
        sizes.require_agreement()?;
        let shape =
            |node| sizes.shape(node).unwrap_or_default().checked().map_err(|e| graph.conflict(e, node, []));
        (0..graph.nodes.len()).map(shape).collect()
    }

    fn choose(&mut self) -> Result<(), Conflict> {
        let users = Users::of(self.graph);
        let mut to_close = Frontier::new(self.graph.nodes.len());
        // An axis that equals a pointwise result follows from that result's operands, unless it is among them.
        let mut derived = Vec::new();
        loop {
            self.mark_candidates(&mut to_close);
            let mut choices: Vec<Choice> =
                to_close.earliest(&users).into_iter().flat_map(|n| self.close(n)).collect();
            if self.give_owed(&choices)? {
                continue;
            }
            if choices.is_empty() {
                let asked = std::mem::take(&mut self.asked).into_iter();
                let (later, now): (Vec<_>, Vec<_>) = asked.partition(|&axis| self.axes[axis].is(DERIVED));
                derived.extend(later);
                choices = self.widen(now);
            }
            if choices.is_empty() {
                choices = self.default_stretches();
            }
            if choices.is_empty() {
                choices = self.widen(std::mem::take(&mut derived));
            }
            if choices.is_empty() {
                return Ok(());
            }
            self.make(choices)?;
        }
    }

    pub(super) fn make(&mut self, choices: Vec<Choice>) -> Result<(), Conflict> {
        for (axis, size, why) in choices {
            (self.axes[axis].size, self.axes[axis].why) = (Some(size), Some(why as u32));
            self.agenda.changed(axis);
        }
        self.propagate()
    }

    pub(super) fn constraints_of(&self, node: usize) -> Range<usize> {
        self.first_constraints[node] as usize..self.first_constraints[node + 1] as usize
    }

    fn mark_candidates(&mut self, to_close: &mut Frontier) {
        for node in self.touched.take() {
            let mark = match self.graph.rule(node) {
                Rule::Computed(_) if self.graph.operands(node).any(|x| self.shape(x).is_none()) => {
                    Mark::Barrier
                }
                _ if self.close(node).next().is_some() => Mark::Candidate,
                _ => Mark::None,
            };
            to_close.mark(node, mark);
        }
    }

    /// Step 3 for one node. A known operand of an unknown result is 1, since any other size would have decided it.
    fn close(&self, node: usize) -> impl Iterator<Item = Choice> {
        self.constraints_of(node).filter_map(|at| {
            let result = self.constraints[at].axis as usize;
            let Link::Broadcast { start, len, is_open: false } = self.constraints[at].link else {
                return None;
            };
            let counts = |&operand: &usize| self.axes[operand].size.is_some() && !self.axes[operand].is(ZERO);
            (self.axes[result].size.is_none() && self.list(start, len).iter().any(counts))
                .then_some((result, ONE, at))
        })
    }

    /// Step 4: the one size that the nearest known results have, or 1 if they disagree.
    fn widen(&mut self, axes: Vec<usize>) -> Vec<Choice> {
        let mut choices = Vec::new();
        for axis in axes {
            let state = self.axes[axis];
            match state.asks {
                _ if state.size.is_some() || state.is(HELD) => {}
                [Some(only), None] => {
                    choices.extend(self.asked_size(only).map(|size| (axis, size, only as usize)))
                }
                [Some(first), Some(_)] => {
                    self.axes[axis].facts |= TORN;
                    choices.push((axis, ONE, first as usize));
                }
                [None, _] => {}
            }
        }
        choices
    }

    /// Step 5: an unknown axis of `stretch(x)` takes the size of `x`.
    fn default_stretches(&mut self) -> Vec<Choice> {
        let stretches = std::mem::take(&mut self.stretches).into_iter();
        let choices = stretches.map(|at| (self.constraints[at].axis as usize, ONE, at));
        choices.filter(|&(axis, ..)| self.axes[axis].size.is_none()).collect()
    }
}
