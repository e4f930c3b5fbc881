//! The earliest candidates of a step: those with no other candidate upstream.
//!
//! A deep model closes one layer in each round, so a round has to cost what changed, not the whole graph.

use std::collections::BTreeSet;

use super::Solver;

/// For each node, the nodes that use it.
pub(super) struct Users {
    starts: Vec<u32>,
    users: Vec<u32>,
}

impl Users {
    pub(super) fn of(graph: &Solver) -> Users {
        let mut starts = vec![0; graph.nodes.len() + 1];
        graph.operands.iter().for_each(|operand| starts[operand.node as usize] += 1);
        (1..starts.len()).for_each(|node| starts[node] += starts[node - 1]);
        let mut users = vec![0; graph.operands.len()];
        for node in 0..graph.nodes.len() {
            for operand in graph.operands(node) {
                starts[operand] -= 1;
                users[starts[operand] as usize] = node as u32;
            }
        }
        Users { starts, users }
    }

    fn get(&self, node: usize) -> &[u32] {
        &self.users[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Mark {
    #[default]
    None,
    Candidate,
    /// It makes what is downstream wait, but is never chosen.
    Barrier,
}

#[derive(Clone, Copy, Default)]
struct State {
    mark: Mark,
    /// Whether its users have counted it among their `shadows`.
    casts_shadow: bool,
    /// Its operands that are marked, or downstream of a mark.
    shadows: u32,
}

pub(super) struct Frontier {
    nodes: Vec<State>,
    candidates: BTreeSet<u32>,
    earliest: BTreeSet<u32>,
    /// Nodes whose `casts_shadow` and place in `earliest` may be out of date.
    stale: BTreeSet<u32>,
}

impl Frontier {
    pub(super) fn new(nodes: usize) -> Frontier {
        let [candidates, earliest, stale] = Default::default();
        Frontier { nodes: vec![State::default(); nodes], candidates, earliest, stale }
    }

    pub(super) fn mark(&mut self, node: usize, mark: Mark) {
        if std::mem::replace(&mut self.nodes[node].mark, mark) == mark {
            return;
        }
        let node = node as u32;
        if mark == Mark::Candidate {
            self.candidates.insert(node);
        } else {
            self.candidates.remove(&node);
            self.earliest.remove(&node);
        }
        self.stale.insert(node);
    }

    pub(super) fn earliest(&mut self, users: &Users) -> Vec<usize> {
        // Operands come before their users, so nothing after the last candidate matters yet.
        while let Some(&node) = self.stale.first().filter(|&node| Some(node) <= self.candidates.last()) {
            self.stale.pop_first();
            let state = &mut self.nodes[node as usize];
            if state.mark == Mark::Candidate && state.shadows == 0 {
                self.earliest.insert(node);
            } else {
                self.earliest.remove(&node);
            }
            let casts_shadow = state.mark != Mark::None || state.shadows > 0;
            if std::mem::replace(&mut state.casts_shadow, casts_shadow) != casts_shadow {
                for &user in users.get(node as usize) {
                    let shadows = &mut self.nodes[user as usize].shadows;
                    *shadows = if casts_shadow { *shadows + 1 } else { *shadows - 1 };
                    self.stale.insert(user);
                }
            }
        }
        self.earliest.iter().map(|&node| node as usize).collect()
    }
}
