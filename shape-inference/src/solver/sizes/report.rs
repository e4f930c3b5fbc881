//! The messages for sizes that conflict.

use super::{Clash, Constraint, Link, ONE, Size, Sizes};
use crate::formula::show_sizes;
use crate::shape::join_rows;
use crate::solver::{Bound, Conflict, End, Rule};
use crate::{Error, ErrorKind, Kind, Shape, words};

/// The most axes that are searched for the nickname of one.
const MOST_SEARCHED: usize = 64;

impl Sizes<'_> {
    fn bare(&self, size: Option<Size>) -> String {
        match size {
            Some(Size::Cells(cells)) => cells.to_string(),
            Some(Size::Any(name)) => self.graph.text(name).into(),
            None => "?".into(),
        }
    }

    /// The nickname of a label that an axis equals.
    fn nickname(&self, axis: usize) -> Option<&str> {
        let (mut reached, mut next) = (vec![axis], 0);
        while let Some(&axis) =
            reached.get(next).filter(|_| next < MOST_SEARCHED && !self.graph.nicknames.is_empty())
        {
            next += 1;
            if let Some(&(_, name)) = self.graph.nicknames.iter().find(|(label, _)| *label as usize == axis) {
                return Some(self.graph.text(name));
            }
            for constraint in &self.constraints {
                let other = match constraint.link {
                    Link::Equal(other) if constraint.axis as usize == axis => other as usize,
                    Link::Equal(other) if other as usize == axis => constraint.axis as usize,
                    _ => continue,
                };
                reached.extend((!reached.contains(&other)).then_some(other));
            }
        }
        None
    }

    /// A number, or a label in backquotes.
    fn show(&self, size: Option<Size>) -> String {
        if let Some(Size::Any(_)) = size { format!("`{}`", self.bare(size)) } else { self.bare(size) }
    }

    pub(super) fn show_row(&self, node: usize, kind: Kind) -> String {
        let Some(row) = self.row(node, kind) else { return "..?..".into() };
        let show = |axis: usize| match self.axes[axis].size {
            None if let Some(name) = self.nickname(axis) => name.into(),
            size => self.bare(size),
        };
        row.map(show).collect::<Vec<_>>().join(",")
    }

    fn show_shape(&self, node: usize) -> String {
        if Kind::WRITTEN.iter().all(|&kind| self.row(node, kind).is_none()) {
            return "of unknown shape".into();
        }
        let text = join_rows(Kind::WRITTEN.map(|kind| self.show_row(node, kind)));
        if text.is_empty() { "a scalar".into() } else { format!("`{text}`") }
    }

    pub(in crate::solver) fn show_known(&self, node: usize) -> Option<String> {
        Kind::WRITTEN.iter().any(|&kind| self.row(node, kind).is_some()).then(|| self.show_shape(node))
    }

    /// `` `x` is `32|?` and `y` is `4` ``, for these sides of a node.
    fn show_sides(&self, node: usize, sides: impl IntoIterator<Item = usize>) -> String {
        let (graph, mut shown) = (self.graph, Vec::new());
        for side in sides {
            shown.push(format!(
                "{} is {}",
                graph.side_name(node, side),
                self.show_shape(graph.side(node, side))
            ));
        }
        shown.dedup();
        words::list(&shown)
    }

    /// `the 2nd batch axis`, for an axis of `tensor`.
    pub(super) fn place(&self, tensor: usize, axis: usize) -> String {
        let mut rows = Kind::WRITTEN.into_iter().filter_map(|kind| Some((kind, self.row(tensor, kind)?)));
        match rows.find(|(_, row)| row.contains(&axis)) {
            Some((kind, row)) if row.len() == 1 => format!("the {kind} axis"),
            Some((kind, row)) => format!("the {} {kind} axis", words::nth(axis - row.start)),
            None => "an axis".into(),
        }
    }

    /// The operation other than `node` that gave an axis its size.
    fn giver(&self, mut axis: usize, node: usize) -> Option<usize> {
        loop {
            let Constraint { axis: end, link, site } = self.constraints[self.axes[axis].why? as usize];
            axis = match link {
                _ if site.node as usize != node => return Some(site.node as usize),
                Link::Equal(other) => {
                    if axis == end as usize {
                        other as usize
                    } else {
                        end as usize
                    }
                }
                _ => return None,
            };
        }
    }

    /// The operations that an axis has its size through, the nearest first. It leaves out the pointwise ones, and all
    /// that share an origin with `node`.
    fn ends(&self, mut axis: usize, node: usize) -> Vec<End> {
        let (nodes, size, mut ends) = (&self.graph.nodes, self.axes[axis].size, Vec::new());
        for _ in 0..self.axes.len() {
            let Some(why) = self.axes[axis].why else { break };
            let Constraint { axis: own, link, site } = self.constraints[why as usize];
            let giver = &nodes[site.node as usize];
            if giver.origin != nodes[node].origin && !matches!(giver.rule, Rule::Pointwise) {
                ends.push(End { origin: giver.origin, fact: format!("the size {}", self.show(size)) });
            }
            axis = match link {
                Link::Equal(_) | Link::Broadcast { .. } if axis != own as usize => own as usize,
                Link::Equal(other) => other as usize,
                Link::Broadcast { start, len, .. }
                    if let Some(operand) =
                        self.list(start, len).into_iter().find(|&x| self.axes[x].size == size) =>
                {
                    operand
                }
                _ => break,
            };
        }
        ends
    }

    pub(super) fn report(&self, failed: usize, clash: Clash) -> Conflict {
        let constraint = self.constraints[failed];
        let node = constraint.site.node as usize;
        let mut involved = match constraint.link {
            Link::Broadcast { start, len, .. } | Link::Formula { start, len, .. } => {
                self.list(start, len).to_vec()
            }
            _ => Vec::new(),
        };
        let is_between_labels = matches!(clash, Clash::Sizes { axis, wanted: Size::Any(_), .. }
            if matches!(self.axes[axis].size, Some(Size::Any(_))));
        let error = match clash {
            Clash::Computed(error) => return self.graph.conflict(error, node, []),
            Clash::TooLarge => Error::new(
                ErrorKind::Limit,
                format!(
                    "this tensor is too large: the limit is 2^{} cells",
                    crate::limits::MAX_CELLS.ilog2()
                ),
            ),
            Clash::Formula => {
                involved.insert(0, constraint.axis as usize);
                let is_declared =
                    matches!(self.graph.rule(node), Rule::Spec(bound) if bound.spec.is_declaration());
                let is_named = self.graph.uses(node).iter().any(|operand| operand.name.is_some());
                self.closed_error(node)
                    .filter(|_| !is_declared || !is_named)
                    .unwrap_or_else(|| self.misfit(constraint, &involved[1..]))
            }
            Clash::Sizes { axis, wanted, source } => {
                involved.splice(0..0, [axis].into_iter().chain(source));
                let error = self.two_sizes(constraint, axis, wanted, source);
                self.explain_labels(error, [self.axes[axis].size, Some(wanted)])
            }
        };
        // A number may have come a long way from where it is written.
        let chains =
            Vec::from_iter(involved.iter().map(|&axis| (self.axes[axis].cells(), self.ends(axis, node))));
        let written = chains.iter().filter_map(|(cells, chain)| cells.and(chain.last()));
        let ends = chains.iter().filter_map(|(_, chain)| chain.first()).chain(written).cloned().collect();
        let givers = involved.into_iter().filter_map(|axis| self.giver(axis, node));
        Conflict { ends, is_between_labels, ..self.graph.conflict(error, node, givers) }
    }

    /// What a spec says of its operands, if they are all known.
    fn closed_error(&self, node: usize) -> Option<Error> {
        let Rule::Spec(bound) = self.graph.rule(node) else { return None };
        let shapes: Vec<Shape> =
            self.graph.operands(node).map(|operand| self.shape(operand)).collect::<Option<_>>()?;
        let error = bound.spec.resolve(&shapes.iter().collect::<Vec<_>>()).err()?;
        (error.kind() == ErrorKind::Size).then_some(error)
    }

    fn explain_labels(&self, error: Error, sizes: [Option<Size>; 2]) -> Error {
        let [first, second] = sizes.map(|size| self.show(size));
        let (first, second) = if first <= second { (first, second) } else { (second, first) };
        match sizes {
            [Some(Size::Any(_)), Some(Size::Any(_))] => error.with_note(format!(
                "{first} and {second} are declared separately, so their sizes may differ"
            )),
            [Some(Size::Cells(has)), Some(Size::Cells(wanted))] if error.sizes().is_none() => {
                error.with_sizes([wanted, has])
            }
            [Some(Size::Cells(_)), Some(Size::Cells(_))] => error,
            [label @ Some(Size::Any(_)), _] | [_, label] => error
                .with_note(format!("{} is in the signature, so it stands for any size", self.show(label))),
        }
    }

    fn two_sizes(&self, constraint: Constraint, axis: usize, wanted: Size, source: Option<usize>) -> Error {
        let (graph, node, side) = (self.graph, constraint.site.node as usize, constraint.site.side as usize);
        let (has, needs) = (self.show(self.axes[axis].size), self.show(Some(wanted)));
        let operands = 0..graph.uses(node).len();
        let size_error = |message: String| Error::new(ErrorKind::Size, message);
        match (graph.rule(node), constraint.link) {
            (Rule::Spec(bound), _) => self.against_spec(bound, constraint, axis, wanted),
            (Rule::Apply, Link::Equal(_)) if side == 0 => {
                let (map, argument) = (graph.side_name(node, 0), graph.side_name(node, 1));
                let input = self.show_row(graph.side(node, 0), Kind::Input);
                let output = self.show_row(graph.side(node, 1), Kind::Output);
                let message =
                    if matches!(graph.rule(graph.side(node, 0)), Rule::Parameter { is_declared: false }) {
                        format!("the input row of {map} is both {input} and {output}")
                    } else {
                        format!(
                            "`apply` needs the input row of {map} to equal the output row of {argument}, \
                             but they are `{input}` and `{output}`"
                        )
                    };
                size_error(message).with_operands([0, 1]).with_note(self.show_sides(node, operands))
            }
            (Rule::Equal | Rule::Stack(_), _) if operands.contains(&side) => {
                size_error(format!("the shapes must be equal, but {}", self.show_sides(node, [0, side])))
                    .with_operands([0, side])
            }
            (_, Link::Broadcast { start, len, .. })
                if self
                    .list(start, len)
                    .iter()
                    .any(|&x| Some(x) != source && self.axes[x].size == self.axes[axis].size)
                    && wanted != ONE
                    && self.axes[axis].size != Some(ONE) =>
            {
                let error = size_error(format!("sizes {has} and {needs} do not broadcast"));
                let sizes = self.axes[axis].cells().zip(source.and_then(|source| self.axes[source].cells()));
                let error =
                    sizes.into_iter().fold(error, |error, (first, second)| error.with_sizes([first, second]));
                error.with_operands(operands.clone()).with_note(self.show_sides(node, operands))
            }
            _ => {
                let place = self.place(node, axis);
                size_error(format!(
                    "the operands make {place} of this result {needs}, but its uses need {has}"
                ))
                .with_note(self.show_sides(node, operands))
            }
        }
    }

    fn against_spec(&self, bound: &Bound, constraint: Constraint, axis: usize, wanted: Size) -> Error {
        let (graph, spec, site) = (self.graph, &bound.spec, constraint.site);
        let (node, side) = (site.node as usize, site.side as usize);
        let is_named = graph.uses(node).iter().any(|operand| operand.name.is_some());
        if let Some(error) = self.closed_error(node).filter(|_| !is_named) {
            return error;
        }
        let what = spec.noun();
        let (has, needs, text) =
            (self.show(self.axes[axis].size), self.show(Some(wanted)), spec.at(site.span));
        let label = text.split(':').next().unwrap_or(text).trim();
        if let Link::Is(_) = constraint.link {
            let message = format!("this {what} pins `{label}` to {needs}, but it is {has}");
            return spec.error(ErrorKind::Size, message, &[site.span]).with_label(label);
        }
        let (name, place) = (graph.side_name(node, side), self.place(graph.side(node, side), axis));
        let message = format!("this {what} needs {place} of {name} to be {needs}, but it is {has}");
        let error = spec.error(ErrorKind::Size, message, &[site.span]);
        let is_operand = |side: &usize| *side < spec.operand_count();
        let Link::Equal(variable) = constraint.link else {
            return error.with_operands(Some(side).filter(is_operand));
        };
        // Where the label has its size from.
        let giver = self.axes[variable as usize].why.map(|why| self.constraints[why as usize]);
        let giver =
            giver.filter(|giver| giver.site.node == site.node && matches!(giver.link, Link::Equal(_)));
        let sides = giver.map(|giver| giver.site.side as usize).into_iter().chain([side]);
        let error = error.with_label(label).with_operands(sides.filter(is_operand));
        match (giver, wanted, self.axes[axis].size) {
            (Some(giver), Size::Cells(_), Some(Size::Cells(_))) => error.with_note(format!(
                "`{label}` is {needs} in {}",
                graph.side_name(node, giver.site.side as usize)
            )),
            _ => error,
        }
    }

    fn misfit(&self, Constraint { axis, link, site }: Constraint, labels: &[usize]) -> Error {
        let (graph, node, side) = (self.graph, site.node as usize, site.side as usize);
        let has = self.show(self.axes[axis as usize].size);
        let (Rule::Spec(bound), Link::Formula { formula, .. }) = (graph.rule(node), link) else {
            let message =
                format!("`reshape` keeps the number of cells, but {}", self.show_sides(node, [0, 1]));
            return Error::new(ErrorKind::Size, message);
        };
        let (spec, text) = (&bound.spec, bound.spec.at(site.span));
        let place = format!(
            "{} of {}",
            self.place(graph.side(node, side), axis as usize),
            graph.side_name(node, side)
        );
        let cells: Option<Vec<usize>> = labels.iter().map(|&label| self.axes[label].cells()).collect();
        let what = spec.noun();
        let mut sizes = None;
        let message = match cells.map(|cells| self.formulas[formula as usize].sizes(&cells)) {
            Some(Ok(wanted)) => {
                sizes = self.axes[axis as usize].cells().map(|cells| [*wanted.start(), cells]);
                format!("this {what} needs {place} to be {}, but it is {has}", show_sizes(&wanted))
            }
            Some(Err(flaw)) => format!("`{text}` has no size, since {}", flaw.reason()),
            None => format!("no sizes make `{text}` fit {place}, which is {has}"),
        };
        let known = bound
            .labels
            .iter()
            .enumerate()
            .filter(|(_, id)| labels.contains(&(**id as usize)))
            .filter_map(|(label, &id)| {
                Some(format!("`{}` is {}", spec.label_name(label as u32), self.axes[id as usize].cells()?))
            });
        let known = Some(words::list(&known.collect::<Vec<_>>())).filter(|known| !known.is_empty());
        let error = spec.error(ErrorKind::Size, message, &[site.span]);
        let error = sizes.into_iter().fold(error, Error::with_sizes);
        error.with_operands((side < spec.operand_count()).then_some(side)).with_note_if_any(known)
    }
}
