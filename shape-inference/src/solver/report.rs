//! Conflicts, and what the messages of both passes call things.

use std::collections::HashSet;
use std::fmt;

use super::{Name, Origin, Rule, Solver};
use crate::{Error, ErrorKind, Spec, words};

/// The most specs that are read with whole names to explain one conflict. Each costs a pass over the graph.
const MOST_REREAD: usize = 4;

/// Why a graph has no shapes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// What is wrong.
    pub error: Error,
    /// The operation at which it shows.
    pub origin: Origin,
    /// The other operations that have a part in it: those that gave the sizes which disagree.
    pub others: Vec<Origin>,
    /// Where the sizes that disagree were stated, behind any pointwise operations.
    pub ends: Vec<End>,
    /// How many operations of the same origin come before the one at which it shows.
    pub position: usize,
    /// Whether it is one between two labels that each stand for any size.
    pub is_between_labels: bool,
    pub(super) node: usize,
}

/// The other end of a [`Conflict`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct End {
    /// The operation that stated it.
    pub origin: Origin,
    /// What it stated, such as ``the size `t` ``.
    pub fact: String,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Conflict {}

impl Solver<'_> {
    /// The name of an operand in backquotes, or else `the second operand`.
    pub(super) fn side_name(&self, node: usize, side: usize) -> String {
        let Some(operand) = self.uses(node).get(side) else { return "the result".into() };
        match (operand.name, self.rule(node)) {
            (Some(name), _) => format!("`{}`", self.text(name)),
            (None, Rule::Spec(bound)) => bound.spec.side_name(side),
            (None, Rule::Apply) => ["the map", "the argument"][side].into(),
            (None, _) if self.uses(node).len() == 1 => "the operand".into(),
            (None, _) => format!("the {} operand", words::ordinal(side)),
        }
    }

    /// What a message calls a tensor apart from any use of it.
    pub(super) fn tensor_name(&self, node: usize) -> String {
        match (self.nodes[node].name, self.rule(node)) {
            (Some(name), _) => format!("`{}`", self.text(name)),
            (None, Rule::Open(what)) => (*what).into(),
            (None, Rule::Stretch) => "this `stretch`".into(),
            (None, Rule::Reshape) => "this `reshape`".into(),
            (None, Rule::Known(_) | Rule::Wrapped(_)) => "this data".into(),
            (None, _) => "this result".into(),
        }
    }

    pub(super) fn text(&self, name: Name) -> &str {
        &self.names[name.0 as usize]
    }

    pub(super) fn conflict(
        &self,
        error: Error,
        node: usize,
        others: impl IntoIterator<Item = usize>,
    ) -> Conflict {
        let origin = self.nodes[node].origin;
        let mut others: Vec<Origin> = others.into_iter().map(|other| self.nodes[other].origin).collect();
        others.retain(|&other| other != origin);
        others.dedup();
        let position = self.nodes[..node].iter().filter(|other| other.origin == origin).count();
        Conflict { error, origin, others, ends: Vec::new(), position, is_between_labels: false, node }
    }

    /// Suggests a comma if a wrong number of axes goes away once some spec of letters is read with whole names.
    /// `softmax("... | vocab", x)` gives an unknown `x` five axes, which shows only at a later use.
    pub(super) fn blame_letters(
        &self,
        mut conflict: Conflict,
        retry: impl Fn(&Solver) -> Option<Conflict>,
    ) -> Conflict {
        if conflict.error.kind() != ErrorKind::Rank {
            return conflict;
        }
        let mut seen = HashSet::new();
        let suspects = (0..=conflict.node).rev().filter_map(|node| {
            let Rule::Spec(bound) = self.rule(node) else { return None };
            let names = seen.insert(&bound.spec).then(|| bound.spec.read_as_names())??;
            // Far from the conflict, two letters are more likely two labels.
            let is_likely = node == conflict.node || names.labels().any(|name| name.len() > 2);
            is_likely.then_some((node, &bound.spec, names))
        });
        let culprit = suspects.take(MOST_REREAD).find(|(_, letters, names)| {
            retry(&self.with_spec_replaced(letters, names)).is_none_or(|other| other.node > conflict.node)
        });
        match culprit {
            Some((node, _, names)) if node == conflict.node => {
                conflict.error = names.suggest_itself(conflict.error)
            }
            Some((node, letters, names)) => {
                conflict.error = conflict.error.with_note(format!(
                    "the earlier spec \"{}\" has no comma, so each letter is a label; for whole names: write \"{}\"",
                    letters.text(),
                    names.text()
                ));
                let origin = self.nodes[node].origin;
                if origin != conflict.origin && !conflict.others.contains(&origin) {
                    conflict.others.push(origin);
                }
            }
            None => {}
        }
        conflict
    }

    fn with_spec_replaced(&self, old: &Spec, new: &Spec) -> Self {
        let mut graph = self.clone();
        for node in 0..self.nodes.len() {
            if matches!(self.rule(node), Rule::Spec(bound) if bound.spec == *old) {
                graph.nodes[node].rule = graph.bind(new);
            }
        }
        graph
    }
}
