//! Keeps a choice from leaving a later pointwise result with no operand as long as itself.
//!
//! In `q * cos + q * sin`, either product could give the sum its axes, so step 1 deduces nothing. But if both close, neither
//! does. So a choice is first followed through the upper bounds alone, which changes no row.

use std::collections::HashMap;

use super::choose::Choice;
use super::{Link, Ranks, UNBOUNDED, row_of};
use crate::Kind;
use crate::solver::Conflict;

/// The most axes that some rows would have, were the choices made.
type Limits = HashMap<usize, u8>;

impl Ranks<'_> {
    /// Lengthens the operands of each result that `choices` would leave short. Returns whether there was one.
    pub(super) fn give_owed(&mut self, choices: &[Choice]) -> Result<bool, Conflict> {
        let (limits, mut suspects) = self.limits_after(choices);
        let mut touched = Vec::new();
        loop {
            let owed: Vec<Choice> = suspects.iter().flat_map(|&node| self.owed(node, &limits)).collect();
            if owed.is_empty() {
                touched.iter().for_each(|&node| self.touched.add(node));
                return Ok(!touched.is_empty());
            }
            for (row, least, why) in owed {
                let state = &mut self.rows[row];
                (state.least, state.why) = (state.least.max(least), why as u32);
                self.agenda.changed(row);
            }
            self.propagate()?;
            suspects = self.touched.take().collect();
            touched.extend(&suspects);
        }
    }

    fn limit(&self, row: usize, limits: &Limits) -> u8 {
        let state = self.rows[row];
        limits.get(&row).map_or(state.most, |&limit| limit.min(state.most).max(state.least))
    }

    /// The limits, and the pointwise operations whose operands they reach.
    fn limits_after(&self, choices: &[Choice]) -> (Limits, Vec<usize>) {
        let (mut limits, mut reached) = (Limits::new(), Vec::new());
        let mut pending: Vec<_> = choices.iter().map(|&(row, axes, _)| (row, axes)).collect();
        while let Some((row, most)) = pending.pop() {
            let most = most.max(self.rows[row].least);
            if most >= self.limit(row, &limits) {
                continue;
            }
            limits.insert(row, most);
            for constraint in self.agenda.watchers(row).map(|at| self.constraints[at]) {
                let node = constraint.node as usize;
                let own = row_of(self.graph.side(node, constraint.side as usize), constraint.kind);
                let operands = self.graph.operands(node).map(|operand| row_of(operand, constraint.kind));
                match constraint.link {
                    Link::Equal { other, extra } if row == own => {
                        pending.push((other as usize, most - extra))
                    }
                    Link::Equal { extra, .. } => pending.push((own, most + extra)),
                    Link::Longest | Link::Covers if row == own => pending.extend(operands.map(|x| (x, most))),
                    Link::Longest => {
                        pending
                            .push((own, operands.map(|x| self.limit(x, &limits)).max().unwrap_or(UNBOUNDED)));
                        reached.push(node);
                    }
                    _ => {}
                }
            }
        }
        (limits, reached)
    }

    /// The operands that could still be as long as a row of `node`, where within `limits` none is.
    fn owed(&self, node: usize, limits: &Limits) -> impl Iterator<Item = Choice> {
        let rows = move |kind: Kind| self.graph.operands(node).map(move |operand| row_of(operand, kind));
        let needs =
            self.broadcast_kinds(node).iter().map(move |&kind| (kind, self.rows[row_of(node, kind)].least));
        needs.filter(move |&(kind, least)| rows(kind).all(|row| self.limit(row, limits) < least)).flat_map(
            move |(kind, least)| {
                rows(kind).filter(move |&row| self.rows[row].most >= least).map(move |row| (row, least, node))
            },
        )
    }
}
