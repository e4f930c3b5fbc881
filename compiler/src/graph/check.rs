//! Checks on the values of a run.

use std::sync::Arc;

use super::{Graph, Id, Primitive};

/// What to say when an [`Primitive::Check`] fails.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Check {
    /// A bad value takes the place of its `{}`.
    pub message: Arc<str>,
    /// What the graph's maker knows the check by, once it has [said](Graph::claim_checks).
    pub origin: Option<usize>,
}

impl Graph {
    /// See [`Primitive::Check`].
    pub fn check(&mut self, x: Id, is_bad: Id, shown: Id, message: impl Into<Arc<str>>) -> Id {
        let (check, (dtype, dims)) = (Check { message: message.into(), origin: None }, self.array_type(x));
        let shown = self.stop_gradient(shown);
        self.push(Primitive::Check(check), vec![x, is_bad, shown], dtype, &dims)
    }

    /// Gives `origin` to the checks from the node `first` on that have none, and tells whether there were any.
    pub fn claim_checks(&mut self, first: usize, origin: usize) -> bool {
        let mut has_claimed = false;
        for node in &mut self.nodes[first..] {
            if let Primitive::Check(Check { origin: unclaimed @ None, .. }) = &mut node.primitive {
                (*unclaimed, has_claimed) = (Some(origin), true);
            }
        }
        has_claimed
    }
}
