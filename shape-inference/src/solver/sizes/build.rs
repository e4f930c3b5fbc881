//! From operations to constraints on axes.

use std::ops::Range;

use super::{Axis, Constraint, HELD, Link, List, Site, Size, Sizes, ZERO};
use crate::Kind;
use crate::formula::Formula;
use crate::solver::agenda::{Agenda, Touched};
use crate::solver::ranks::Ranks;
use crate::solver::{Bound, Conflict, Rule, Solver, push};
use crate::syntax::{Form, Number, Pin, Span, row_variable};

type Added = Result<(), Conflict>;

impl<'g> Sizes<'g> {
    pub(super) fn new(graph: &'g Solver<'g>, ranks: &'g Ranks<'g>) -> Sizes<'g> {
        let of_nodes = (0..graph.nodes.len()).flat_map(|node| Kind::WRITTEN.map(|kind| ranks.of(node, kind)));
        let of_variables = (0..graph.rows.len()).map(|variable| ranks.of_variable(variable));
        let mut end = graph.labels.len();
        let mut starts = vec![end as u32];
        for length in of_nodes.chain(of_variables) {
            end += length.unwrap_or(0);
            starts.push(end as u32);
        }
        // Each `reshape` has one more, for its number of cells.
        let count = end + graph.nodes.iter().filter(|node| matches!(node.rule, Rule::Reshape)).count();
        let mut axes = Vec::with_capacity(count);
        axes.resize(end, Axis::default());
        Sizes {
            graph,
            ranks,
            axes,
            starts,
            constraints: Vec::new(),
            first_constraints: Vec::new(),
            lists: Vec::new(),
            formulas: Vec::new(),
            agenda: Agenda::new(count),
            touched: Touched::new(graph.nodes.len()),
            asked: Vec::new(),
            stretches: Vec::new(),
        }
    }

    pub(super) fn make_signature_rigid(&mut self) {
        for (label, name) in self.graph.labels.iter().enumerate() {
            self.axes[label].size = name.map(Size::Any);
        }
        for (variable, name) in self.graph.rows.iter().enumerate() {
            for axis in self.variable(variable as u32).unwrap_or_default() {
                self.axes[axis].size = name.map(Size::Any);
            }
        }
    }

    pub(super) fn add_nodes(&mut self) -> Added {
        for node in 0..self.graph.nodes.len() {
            self.first_constraints.push(self.constraints.len() as u32);
            self.add_node(node)?;
        }
        self.first_constraints.push(self.constraints.len() as u32);
        Ok(())
    }

    fn add_node(&mut self, node: usize) -> Added {
        let graph = self.graph;
        let own = graph.uses(node).len();
        let site = |side: usize| Site { node: node as u32, side: side as u32, span: Span::default() };
        let row = |sizes: &Self, side, kind| sizes.row(graph.side(node, side), kind);
        match graph.rule(node) {
            Rule::Known(shape) | Rule::Wrapped(shape) => {
                let rows: Option<Vec<_>> = Kind::IN_MEMORY.iter().map(|&kind| self.row(node, kind)).collect();
                let mut axes = rows.into_iter().flatten().flatten().zip(shape.dims());
                axes.try_for_each(|(axis, &cells)| self.add(axis, Link::Is(cells), site(own)))
            }
            Rule::Parameter { .. } | Rule::Open(_) | Rule::Dropped => Ok(()),
            Rule::Pointwise | Rule::Stretch => {
                Kind::WRITTEN.into_iter().try_for_each(|k| self.add_broadcast(k, site(own)))
            }
            Rule::Reshape => {
                let cells = push(&mut self.axes, Axis::default()) as usize;
                for side in [0, 1] {
                    if Kind::WRITTEN.iter().all(|&kind| row(self, side, kind).is_some()) {
                        let axes = self.axes_of(graph.side(node, side)).collect();
                        self.add_formula(cells, Formula::Product(1), axes, site(side))?;
                    }
                }
                Ok(())
            }
            Rule::Apply => {
                self.add_equal_rows(row(self, 0, Kind::Input), row(self, 1, Kind::Output), site(0))?;
                self.add_broadcast(Kind::Batch, site(own))?;
                self.add_equal_rows(row(self, own, Kind::Input), row(self, 1, Kind::Input), site(own))?;
                self.add_equal_rows(row(self, own, Kind::Output), row(self, 0, Kind::Output), site(own))
            }
            Rule::Stack(stacked) => {
                for (side, kind) in (1..=own).flat_map(|side| Kind::WRITTEN.map(|kind| (side, kind))) {
                    let Some(mut axes) = row(self, side, kind) else { continue };
                    if side == own
                        && kind == *stacked
                        && let Some(leading) = axes.next()
                    {
                        self.add(leading, Link::Is(own), site(side))?;
                    }
                    self.add_equal_rows(Some(axes), row(self, 0, kind), site(side))?;
                }
                Ok(())
            }
            Rule::Equal => Kind::WRITTEN
                .into_iter()
                .try_for_each(|kind| self.add_equal_rows(row(self, 1, kind), row(self, 0, kind), site(1))),
            Rule::Spec(bound) => self.add_spec(node, bound),
            Rule::Computed(_) => {
                self.axes_of(node).for_each(|axis| self.axes[axis].facts |= HELD);
                self.add(0, Link::Computed, site(own))
            }
        }
    }

    fn add_spec(&mut self, node: usize, bound: &Bound) -> Added {
        let spec = &bound.spec;
        let site = |side: usize, span| Site { node: node as u32, side: side as u32, span };
        let shared = |number| match number {
            Number::Hole(hole) if spec.value(number).is_none() => {
                Some(Link::Equal(bound.holes.get(hole as usize).copied()??.0))
            }
            _ => None,
        };
        for &Pin(label, size, span) in spec.syntax().pins.iter() {
            let side = spec.syntax().sides.iter().position(|side| side.1.covers(span)).unwrap_or(0);
            if let Some(link) = spec.value(size).map(Link::Is).or(shared(size)) {
                self.add(bound.labels[label as usize] as usize, link, site(side, span))?;
            }
        }
        for (side, kind) in
            (0..spec.syntax().sides.len()).flat_map(|side| Kind::WRITTEN.map(|kind| (side, kind)))
        {
            let Some(mut axes) = self.row(self.graph.side(node, side), kind) else { continue };
            let written = spec.row(side, kind);
            let variable = row_variable(written).and_then(|(row, _)| self.variable(bound.rows[row as usize]));
            for &crate::syntax::Axis(form, span) in written {
                let site = site(side, span);
                if let Form::Row(_) = form {
                    let mut pairs = variable.clone().unwrap_or_default().zip(&mut axes);
                    pairs.try_for_each(|(other, axis)| self.add(axis, Link::Equal(other as u32), site))?;
                    continue;
                }
                let Some(axis) = axes.next() else { continue };
                match (form, Formula::of(spec, form, side), self.labels_in(bound, form)) {
                    (Form::Label(label) | Form::Bracketed(label), ..) => {
                        self.add(axis, Link::Equal(bound.labels[label as usize]), site)?;
                    }
                    (_, Some(formula), Some(labels)) => {
                        if spec.is_zero(form) && side == spec.operand_count() {
                            self.axes[axis].facts |= ZERO;
                        }
                        // As an equality, this also carries a signature's label through a convolution.
                        if matches!(formula, Formula::Window { stride: 1, edges, .. } if edges.centred) {
                            self.add(axis, Link::Equal(labels[0] as u32), site)?;
                        }
                        self.add_formula(axis, formula, labels, site)?;
                    }
                    (Form::Fixed(size), ..) if spec.is_declaration() => {
                        shared(size).into_iter().try_for_each(|link| self.add(axis, link, site))?;
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// The labels and the axes of row variables that an axis names, if their number is known.
    fn labels_in(&self, bound: &Bound, form: Form) -> Option<List> {
        let label = |label: u32| bound.labels[label as usize] as usize;
        let Form::Group(run) = form else {
            return Some(bound.spec.labels_in(form).into_iter().map(label).collect());
        };
        let mut labels = List::new();
        for member in bound.spec.members(run) {
            match member.0 {
                Form::Row(row) => labels.extend(self.variable(bound.rows[row as usize])?),
                form => labels.extend(bound.spec.labels_in(form).into_iter().map(label)),
            }
        }
        Some(labels)
    }

    fn add_equal_rows(
        &mut self,
        row: Option<Range<usize>>,
        other: Option<Range<usize>>,
        site: Site,
    ) -> Added {
        let mut pairs = row.unwrap_or_default().zip(other.unwrap_or_default());
        pairs.try_for_each(|(axis, other)| self.add(axis, Link::Equal(other as u32), site))
    }

    /// Rows are aligned at their ends. An operand of unknown length leaves the result open.
    fn add_broadcast(&mut self, kind: Kind, site: Site) -> Added {
        let (graph, node) = (self.graph, site.node as usize);
        let is_open = matches!(graph.rule(node), Rule::Stretch)
            || graph.operands(node).any(|x| self.row(x, kind).is_none());
        for (from_end, result) in self.row(node, kind).unwrap_or_default().rev().enumerate().rev() {
            let operands: List =
                graph.operands(node).filter_map(|x| self.row(x, kind)?.nth_back(from_end)).collect();
            match operands[..] {
                [] => {}
                [only] if !is_open => self.add(result, Link::Equal(only as u32), site)?,
                _ => {
                    let (start, len) = self.add_list(operands);
                    self.add(result, Link::Broadcast { start, len, is_open }, site)?;
                }
            }
        }
        Ok(())
    }

    fn add_formula(&mut self, axis: usize, formula: Formula, labels: List, site: Site) -> Added {
        let (formula, (start, len)) = (push(&mut self.formulas, formula), self.add_list(labels));
        self.add(axis, Link::Formula { formula, start, len }, site)
    }

    fn add_list(&mut self, axes: List) -> (u32, u32) {
        self.lists.extend(axes.iter().map(|&axis| axis as u32));
        ((self.lists.len() - axes.len()) as u32, axes.len() as u32)
    }

    fn add(&mut self, axis: usize, link: Link, site: Site) -> Added {
        let watched: List = match link {
            Link::Is(_) => List::new(),
            Link::Equal(other) => smallvec::smallvec![axis, other as usize],
            Link::Broadcast { start, len, .. } | Link::Formula { start, len, .. } => {
                self.list(start, len).into_iter().chain([axis]).collect()
            }
            Link::Computed => self.graph.operands(site.node as usize).flat_map(|x| self.axes_of(x)).collect(),
        };
        self.agenda.add(watched);
        self.constraints.push(Constraint { axis: axis as u32, link, site });
        self.propagate()
    }
}
