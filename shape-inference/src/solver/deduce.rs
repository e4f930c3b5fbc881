//! What is certain of a graph that is only partly known, which is all that the macro asks. This is step 1 alone.

use super::ranks::Ranks;
use super::sizes::Sizes;
use super::{Conflict, Name, Rule, Scope, SizeId, Solver, TensorId, push};

impl Solver<'_> {
    /// A size for holes to share, which is this number if there is one.
    pub fn size(&mut self, number: Option<usize>) -> SizeId {
        let label = push(&mut self.labels, None);
        self.numbers.extend(number.map(|number| (label, number)));
        SizeId(label)
    }

    /// A size that, like a signature's label, equals only itself.
    pub fn any_size(&mut self, name: &str) -> SizeId {
        SizeId(push(&mut self.labels, Some(Name(push(&mut self.names, name.into())))))
    }

    /// Sets what messages show for a size that stays unknown.
    pub fn nickname(&mut self, size: SizeId, name: &str) {
        self.nicknames.push((size.0, Name(push(&mut self.names, name.into()))));
    }

    /// The size of a label that `scope` has declared.
    pub fn label(&self, scope: Scope, name: &str) -> Option<SizeId> {
        self.declared.get(&(scope, false, name.into())).copied().map(SizeId)
    }

    /// Says which size each hole is, in the spec or declaration that was added last.
    pub fn share_holes(&mut self, holes: impl IntoIterator<Item = Option<SizeId>>) {
        if let Some(Rule::Spec(bound)) = self.nodes.last_mut().map(|node| &mut node.rule) {
            bound.holes = holes.into_iter().collect();
        }
    }

    /// Finds the conflicts that are certain whatever the unknown tensors and the empty holes turn out to be.
    ///
    /// An operation that is reported is dropped from the graph, and so are the declarations of the same origin. So one
    /// mistake gives one conflict, and a later call does not give it again.
    pub fn check(&mut self) -> Vec<Conflict> {
        let mut conflicts = Vec::new();
        while let Some(conflict) = self.earliest_conflict() {
            let conflict = self.blame_letters(conflict, |graph| Ranks::deduce(graph).err());
            self.nodes[conflict.node].rule = Rule::Dropped;
            for node in self.nodes.iter_mut().filter(|node| node.origin == conflict.origin) {
                if matches!(&node.rule, Rule::Spec(bound) if bound.spec.is_declaration()) {
                    node.rule = Rule::Dropped;
                }
            }
            conflicts.push(conflict);
        }
        conflicts.sort_by_key(|conflict| conflict.node);
        conflicts
    }

    /// The number that a size has to be, in a graph without conflicts.
    pub fn deduced_size(&self, size: SizeId) -> Option<usize> {
        Sizes::deduce(self, &Ranks::deduce(self).ok()?).ok()?.cells_of_label(size.0)
    }

    /// A tensor's shape as messages show it, if anything is known of it and the graph has no conflicts.
    pub fn deduced_shape(&self, tensor: TensorId) -> Option<String> {
        Sizes::deduce(self, &Ranks::deduce(self).ok()?).ok()?.show_known(tensor.0 as usize)
    }

    /// Ranks are settled before sizes, so a wrong rank may only be the consequence of an earlier wrong size.
    fn earliest_conflict(&self) -> Option<Conflict> {
        let deduce = |graph: &Solver| {
            Ranks::deduce(graph).and_then(|ranks| Sizes::deduce(graph, &ranks).map(drop)).err()
        };
        let mut earliest = deduce(self)?;
        let mut before = self.clone();
        loop {
            before.nodes.truncate(earliest.node);
            match deduce(&before) {
                Some(earlier) => earliest = earlier,
                None => return Some(earliest),
            }
        }
    }
}
