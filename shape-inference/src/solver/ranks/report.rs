//! The messages for a row with the wrong number of axes.

use super::{Clash, Constraint, Link, RIGID, Ranks, UNBOUNDED, row_of};
use crate::limits::MAX_AXES;
use crate::shape::join_sizes;
use crate::solver::{Conflict, End, Rule};
use crate::syntax::row_variable;
use crate::{Error, ErrorKind, Kind, Spec, words};

impl Ranks<'_> {
    pub(super) fn report(&self, constraint: Constraint, clash: &Clash) -> Conflict {
        let graph = self.graph;
        let (node, side) = (constraint.node as usize, constraint.side as usize);
        let state = self.rows[clash.row];
        if clash.least > MAX_AXES && state.most == UNBOUNDED {
            return graph.conflict(self.too_long(clash), node, []);
        }
        let kind =
            if clash.row < 3 * graph.nodes.len() { Kind::WRITTEN[clash.row % 3] } else { constraint.kind };
        let is_too_short = clash.least > state.most.into();
        let (has, wanted) =
            if is_too_short { (state.most, clash.least) } else { (state.least, clash.most.into()) };
        let bound = |is_exact: bool, is_least: bool| match (is_exact, is_least) {
            (true, _) => "",
            (_, true) => "at least ",
            (_, false) => "at most ",
        };
        let has_bound = bound(state.known().is_some(), !is_too_short);
        let wanted_bound = bound(clash.least == clash.most.into() || wanted == 0, is_too_short);
        let needs = format!("{wanted_bound}{}", words::axes(wanted, kind));
        let name = graph.side_name(node, side);
        let count = if has == 0 { "none".into() } else { format!("{has_bound}{has}") };

        let mut error = match (graph.rule(node), constraint.link) {
            (Rule::Spec(bound), _) => {
                let verb = if state.is(RIGID) { "may have" } else { "has" };
                self.against_spec(
                    &bound.spec,
                    constraint,
                    format!("{name} to have {needs}, but it {verb} {count}"),
                )
            }
            (Rule::Wrapped(shape), _) => return self.too_few_dimensions(node, shape.dims()),
            (Rule::Apply, Link::Equal { .. }) if side == 0 => {
                let argument = graph.side_name(node, 1);
                let message = format!(
                    "`apply` needs the input row of {name} to equal the output row of {argument}, \
                     but {name} has {has_bound}{} and {argument} has {wanted_bound}{}",
                    words::axes(has.into(), Kind::Input),
                    words::axes(wanted, Kind::Output),
                );
                Error::new(ErrorKind::Rank, message).with_operands([0, 1])
            }
            (Rule::Equal | Rule::Stack(_), _) if side < graph.uses(node).len() => {
                let first = graph.side_name(node, 0);
                let message =
                    format!("the shapes must be equal, but {first} has {needs} and {name} has {count}");
                Error::new(ErrorKind::Rank, message).with_operands([0, side])
            }
            _ => {
                let message = format!("the operands give this result {needs}, but its uses need {count}");
                Error::new(ErrorKind::Rank, message)
            }
        };
        if state.is(RIGID) || clash.source.is_some_and(|source| self.rows[source].is(RIGID)) {
            error =
                error.with_note("a row variable in a signature stands for any number of axes, such as one");
        }
        // A row variable only passes on what a tensor gave it.
        let source = clash.source.map(|row| match self.rows[row].raised_by {
            Some(giver) if row >= 3 * graph.nodes.len() => giver as usize,
            _ => row,
        });
        let rows = [Some(clash.row), source].into_iter().flatten();
        let ends = rows.clone().filter_map(|row| self.end(row, node)).collect();
        let others = rows.map(|row| self.rows[row].why as usize);
        Conflict { ends, ..graph.conflict(error.with_sizes([wanted, has.into()]), node, others) }
    }

    /// The operation other than `node` that gave a tensor's row its length, behind any pointwise ones.
    fn end(&self, mut row: usize, node: usize) -> Option<End> {
        let (graph, kind) = (self.graph, Kind::WRITTEN[row % 3]);
        while matches!(graph.nodes.get(row / 3)?.rule, Rule::Pointwise)
            && self.rows[row].why as usize == row / 3
        {
            let operands = graph.operands(row / 3).map(|operand| row_of(operand, kind));
            row = operands.min_by_key(|&operand| std::cmp::Reverse(self.rows[operand].least))?;
        }
        let origin = graph.nodes[self.rows[row].why as usize].origin;
        (origin != graph.nodes[node].origin)
            .then(|| End { origin, fact: format!("the number of {kind} axes") })
    }

    fn against_spec(&self, spec: &Spec, constraint: Constraint, mut complaint: String) -> Error {
        let (graph, kind) = (self.graph, constraint.kind);
        let (node, side) = (constraint.node as usize, constraint.side as usize);
        let tensor = graph.side(node, side);
        let mut span = spec.row_span(side, kind);
        let mut advice = match self.of(tensor, kind) {
            Some(rank) if side < spec.operand_count() => {
                spec.rank_advice(side, kind, rank, self.all_of(tensor) == Some([0; 3])).map(String::from)
            }
            _ => None,
        };
        // The kinds of wrapped data are whatever the spec says, so only their total can be wrong.
        if let Rule::Wrapped(shape) = graph.rule(tensor) {
            let variables =
                Kind::WRITTEN.iter().filter(|&&k| row_variable(spec.row(side, k)).is_some()).count();
            let named = spec.side(side).len() - variables;
            if named > shape.rank() || (named < shape.rank() && variables == 0) {
                let (name, least) =
                    (graph.side_name(node, side), if variables > 0 { "at least " } else { "" });
                let unit = if named == 1 { "axis" } else { "axes" };
                complaint = format!("{name} to have {least}{named} {unit}, but it has {}", shape.rank());
                advice = Some(format!("its dimensions are [{}]", join_sizes(shape.dims())));
                span = spec.syntax().sides[side].1;
            }
        }
        spec.error(ErrorKind::Rank, format!("this {} needs {complaint}", spec.noun()), &[span])
            .with_operands((side < spec.operand_count()).then_some(side))
            .with_note_if_any(advice)
    }

    /// Blames the latest use of wrapped data.
    fn too_few_dimensions(&self, data: usize, dims: &[usize]) -> Conflict {
        let rows = Kind::WRITTEN.map(|kind| self.rows[row_of(data, kind)]);
        let needs = Kind::WRITTEN.map(|kind| words::axes(rows[kind as usize].least.into(), kind));
        let message =
            format!("the uses of data with dimensions [{}] need {}", join_sizes(dims), words::list(&needs));
        let uses = rows.map(|row| row.why as usize);
        let latest = uses.into_iter().max().unwrap_or(data);
        self.graph.conflict(Error::new(ErrorKind::Rank, message), latest, uses.into_iter().chain([data]))
    }

    /// A row that grows past the limit either feeds on itself, or is really that long.
    fn too_long(&self, clash: &Clash) -> Error {
        let raised_by = |&row: &usize| {
            if row == clash.row { clash.source } else { self.rows[row].raised_by.map(|row| row as usize) }
        };
        let chain = |start| std::iter::successors(Some(start), raised_by);
        let Some(on_cycle) = chain(clash.row).nth(self.rows.len()) else {
            return Error::new(
                ErrorKind::Limit,
                format!("a tensor has at most {MAX_AXES} axes, and this one has more"),
            );
        };
        let row = chain(on_cycle).take(self.rows.len()).min().unwrap_or(on_cycle);
        let name = self.graph.tensor_name((row / 3).min(self.graph.nodes.len() - 1));
        Error::new(
            ErrorKind::Rank,
            format!("the {} row of {name} would be longer than itself", Kind::WRITTEN[row % 3]),
        )
    }
}
