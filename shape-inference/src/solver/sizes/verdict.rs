//! The last checks of a solved graph: that every size is fixed, and that no parameter shrank by mistake.

use std::ops::Range;

use super::{ANCHORED, Link, ONE, Sizes, TORN};
use crate::formula::show_sizes;
use crate::shape::join_rows;
use crate::solver::{Bound, Conflict, Rule};
use crate::{Error, ErrorKind, Kind};

impl Sizes<'_> {
    /// Names the first tensor or label that has no size, and a parameter if there is one.
    pub(super) fn require_determined(&self) -> Result<(), Conflict> {
        let graph = self.graph;
        let is_unknown = |axis: &usize| self.axes[*axis].size.is_none();
        let unknown = (0..graph.nodes.len()).filter(|&node| self.axes_of(node).any(|axis| is_unknown(&axis)));
        if let Some(node) = unknown.min_by_key(|&node| !matches!(graph.rule(node), Rule::Parameter { .. })) {
            return Err(graph.conflict(self.undetermined(node), node, []));
        }
        for (node, rule) in graph.nodes.iter().map(|node| &node.rule).enumerate() {
            let Rule::Spec(bound) = rule else { continue };
            bound.spec.require_filled().map_err(|error| graph.conflict(error, node, []))?;
            if let Some(label) = self.unknown_label(bound).filter(|_| !bound.spec.is_declaration()) {
                return Err(graph.conflict(bound.spec.undetermined(label), node, []));
            }
        }
        Ok(())
    }

    fn unknown_label(&self, bound: &Bound) -> Option<u32> {
        bound
            .labels
            .iter()
            .position(|&label| self.axes[label as usize].size.is_none())
            .map(|label| label as u32)
    }

    fn undetermined(&self, node: usize) -> Error {
        let graph = self.graph;
        if let Rule::Spec(bound) = graph.rule(node)
            && let Some(label) = self.unknown_label(bound)
        {
            return bound.spec.undetermined(label);
        }
        let is_unknown = |axis: usize| self.axes[axis].size.is_none();
        let all_unknown = |axes: &Range<usize>| !axes.is_empty() && axes.clone().all(is_unknown);
        let axes = self.axes_of(node);
        let first = axes.clone().find(|&axis| is_unknown(axis)).unwrap_or(axes.start);
        let whole_row = Kind::WRITTEN
            .into_iter()
            .find(|&kind| self.row(node, kind).is_some_and(|row| row.contains(&first) && all_unknown(&row)));
        let what = match whole_row {
            _ if all_unknown(&axes) => if axes.len() == 1 { "the size" } else { "the sizes" }.into(),
            Some(kind) => format!("the {kind} row"),
            None => self.place(node, first),
        };
        let options = self.options(first).map_or(String::new(), |sizes| format!(", which may be {sizes}"));
        let message = format!("nothing fixes {what} of {}{options}", graph.tensor_name(node));
        let example = join_rows(Kind::WRITTEN.map(|kind| self.show_row(node, kind).replace('?', "{n}")));
        let fix = match graph.rule(node) {
            Rule::Parameter { .. } => {
                format!(
                    "declare it, as in `Tensor<\"{example}\">`, or declare a result or a bias that it meets"
                )
            }
            _ => format!("declare it, as in `Tensor<\"{example}\">`, or give it a shape with `with_shape`"),
        };
        Error::new(ErrorKind::Undetermined, message).with_note(fix)
    }

    /// The sizes that a spec allows an unknown axis.
    fn options(&self, axis: usize) -> Option<String> {
        self.constraints.iter().filter(|constraint| constraint.axis as usize == axis).find_map(|constraint| {
            let Link::Formula { formula, start, len } = constraint.link else { return None };
            let cells: Vec<usize> =
                self.list(start, len).iter().map(|&x| self.axes[x].cells()).collect::<Option<_>>()?;
            self.formulas[formula as usize].sizes(&cells).ok().map(|sizes| show_sizes(&sizes))
        })
    }

    /// Refuses a parameter whose row has one cell only because its uses disagree.
    pub(super) fn require_agreement(&self) -> Result<(), Conflict> {
        let graph = self.graph;
        let parameters =
            (0..graph.nodes.len()).filter(|&node| matches!(graph.rule(node), Rule::Parameter { .. }));
        for (node, kind) in parameters.flat_map(|node| Kind::WRITTEN.map(|kind| (node, kind))) {
            let axes = &self.axes[self.row(node, kind).unwrap_or_default()];
            if axes.iter().any(|axis| axis.size != Some(ONE)) {
                continue;
            }
            let uses = axes.iter().filter(|axis| !axis.is(ANCHORED)).find_map(|axis| match axis.asks {
                [Some(first), Some(second)] if axis.is(TORN) => Some([first, second]),
                _ => Some([axis.why?, axis.stretched_by?]),
            });
            let Some(uses) = uses else { continue };
            let [first, second] = uses.map(|at| self.constraints[at as usize].site.node as usize);
            let sizes =
                uses.map(|at| self.axes[self.constraints[at as usize].axis as usize].cells().unwrap_or(1));
            let message = format!("the uses of {} disagree, and leave it one cell", graph.tensor_name(node));
            let error = Error::new(ErrorKind::Disagreement, message)
                .with_sizes(sizes)
                .with_note(format!(
                    "one use has size {} in its {kind} row, and another {}",
                    sizes[0], sizes[1]
                ))
                .with_note(
                    "give each use a parameter of its own, or declare this one `1` if one cell is meant",
                );
            return Err(graph.conflict(error, first.max(second), [first.min(second), node]));
        }
        Ok(())
    }
}
