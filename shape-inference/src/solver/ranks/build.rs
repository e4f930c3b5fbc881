//! From operations to constraints on rows.

use super::{Constraint, HELD, Link, RIGID, Ranks, Row, UNBOUNDED, WAITS, ZEROS, row_of};
use crate::solver::agenda::{Agenda, Touched};
use crate::solver::{Bound, Conflict, Rule, Solver};
use crate::syntax::row_variable;
use crate::{Kind, Shape, ShapeRules};

impl<'g> Ranks<'g> {
    pub(super) fn new(graph: &'g Solver<'g>, has_rigid_rows: bool) -> Result<Ranks<'g>, Conflict> {
        let count = 3 * graph.nodes.len() + graph.rows.len();
        let unknown = Row { least: 0, most: UNBOUNDED, facts: 0, is_open: false, why: 0, raised_by: None };
        let mut ranks = Ranks {
            graph,
            rows: vec![unknown; count],
            constraints: Vec::new(),
            agenda: Agenda::new(count),
            touched: Touched::new(graph.nodes.len()),
            asked: Vec::new(),
        };
        for (variable, _) in
            graph.rows.iter().enumerate().filter(|(_, name)| has_rigid_rows && name.is_some())
        {
            let row = ranks.variable(variable as u32);
            ranks.rows[row] = Row { least: 1, most: 1, facts: RIGID, ..unknown };
        }
        (0..graph.nodes.len()).try_for_each(|node| ranks.add_node(node))?;
        Ok(ranks)
    }

    fn add_node(&mut self, node: usize) -> Result<(), Conflict> {
        let graph = self.graph;
        let refuse = |error| graph.conflict(error, node, []);
        let [batch, input, output] = Kind::WRITTEN.map(|kind| row_of(node, kind));
        let own = graph.uses(node).len();
        let same_as =
            |side, kind, extra| Link::Equal { other: row_of(graph.side(node, side), kind) as u32, extra };
        self.rows[batch..=output].iter_mut().for_each(|row| row.why = node as u32);
        self.rows[output].facts = WAITS;
        match graph.rule(node) {
            Rule::Known(shape) => {
                shape.check_limits().map_err(refuse)?;
                self.set_rows(node, shape);
            }
            Rule::Wrapped(shape) => {
                shape.check_limits().map_err(refuse)?;
                self.rows[input].is_open = true;
                [batch, output].into_iter().for_each(|row| self.rows[row].facts |= HELD);
                self.add(node, own, Kind::Input, Link::Total(shape.rank() as u8))?;
            }
            rule @ (Rule::Parameter { .. }
            | Rule::Open(_)
            | Rule::Reshape
            | Rule::Stretch
            | Rule::Dropped) => {
                self.rows[batch..=output].iter_mut().for_each(|row| row.is_open = true);
                match rule {
                    Rule::Parameter { is_declared: false } => self.rows[batch].most = 0,
                    Rule::Stretch => {
                        Kind::WRITTEN.into_iter().try_for_each(|k| self.add(node, own, k, Link::Covers))?
                    }
                    _ => {}
                }
            }
            Rule::Pointwise => {
                Kind::WRITTEN.into_iter().try_for_each(|kind| self.add(node, own, kind, Link::Longest))?
            }
            Rule::Apply => {
                self.add(node, 0, Kind::Input, same_as(1, Kind::Output, 0))?;
                self.add(node, own, Kind::Batch, Link::Longest)?;
                self.add(node, own, Kind::Input, same_as(1, Kind::Input, 0))?;
                self.add(node, own, Kind::Output, same_as(0, Kind::Output, 0))?;
            }
            Rule::Stack(kind) if own == 0 => drop(Shape::stack(*kind, &[]).map_err(refuse)?),
            Rule::Stack(stacked) => {
                for (side, kind) in (1..=own).flat_map(|side| Kind::WRITTEN.map(|kind| (side, kind))) {
                    self.add(node, side, kind, same_as(0, kind, u8::from(side == own && kind == *stacked)))?;
                }
            }
            Rule::Equal => {
                self.set_rows(node, &Shape::scalar());
                Kind::WRITTEN
                    .into_iter()
                    .try_for_each(|kind| self.add(node, 1, kind, same_as(0, kind, 0)))?;
            }
            Rule::Spec(bound) => {
                bound.spec.require_operands(own).map_err(refuse)?;
                self.add_spec(node, bound)?;
            }
            Rule::Computed(rule) => {
                self.rows[batch..=output].iter_mut().for_each(|row| row.facts |= HELD);
                if rule.takes_alike() && own == 2 {
                    self.add(node, own, Kind::Output, Link::Alike)?;
                }
                self.add(node, own, Kind::Output, Link::Computed)?;
            }
        }
        Ok(())
    }

    fn set_rows(&mut self, node: usize, shape: &Shape) {
        for kind in Kind::WRITTEN {
            let (row, axes) = (&mut self.rows[row_of(node, kind)], shape.row(kind).len() as u8);
            (row.least, row.most) = (axes, axes);
        }
    }

    fn add_spec(&mut self, node: usize, Bound { spec, rows, .. }: &Bound) -> Result<(), Conflict> {
        if !spec.has_result() {
            self.set_rows(node, &Shape::scalar());
        }
        for side in 0..spec.syntax().sides.len() {
            let is_result = side == spec.operand_count();
            for kind in Kind::WRITTEN {
                let (axes, row) = (spec.row(side, kind), row_of(self.graph.side(node, side), kind));
                let link = match row_variable(axes) {
                    Some((variable, _)) => {
                        let other = self.variable(rows[variable as usize]) as u32;
                        Link::Equal { other, extra: axes.len() as u8 - 1 }
                    }
                    None => Link::Exactly(axes.len() as u8),
                };
                if is_result && axes.iter().all(|axis| spec.is_zero(axis.0)) {
                    self.rows[row].facts |= ZEROS;
                }
                self.add(node, side, kind, link)?;
            }
        }
        // A row variable that no operand has is open. One that stands only in a group has no use to widen it.
        for (variable, &id) in (0..).zip(rows).filter(|_| spec.has_result()) {
            let row = self.variable(id);
            self.rows[row].is_open = spec.is_free_row(variable);
        }
        Ok(())
    }

    fn add(&mut self, node: usize, side: usize, kind: Kind, link: Link) -> Result<(), Conflict> {
        let graph = self.graph;
        let row = row_of(graph.side(node, side), kind);
        match link {
            Link::Exactly(_) => self.agenda.add([]),
            Link::Equal { other, .. } => self.agenda.add([row, other as usize]),
            Link::Longest | Link::Covers => {
                self.agenda.add(graph.operands(node).map(|x| row_of(x, kind)).chain([row]))
            }
            Link::Total(_) => self.agenda.add(3 * node..3 * node + 3),
            Link::Alike | Link::Computed => {
                self.agenda.add(graph.operands(node).flat_map(|x| 3 * x..3 * x + 3))
            }
        }
        self.constraints.push(Constraint { node: node as u32, side: side as u32, kind, link });
        self.propagate()
    }
}
