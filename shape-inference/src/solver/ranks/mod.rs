//! The first pass: how many axes each row has.
//!
//! Each row has an interval that only narrows. This file is step 1; `choose` has steps 2 to 5.

mod choose;
mod report;
mod unsplit;

use super::agenda::Agenda;
use super::{Bound, Conflict, Rule, Solver};
use crate::limits::MAX_AXES;
use crate::resolve::row_variable;
use crate::syntax::{Form, Number};
use crate::{Kind, Shape, ShapeRules};

const UNBOUNDED: u8 = u8::MAX;

// What is known of a row besides its interval. Equal rows share these.
/// It equals an output row, or flows into a pointwise result that does or that has input axes.
const WAITS: u8 = 1;
/// It reaches a known pointwise result.
const ASKED: u8 = 1 << 1;
/// It is a pointwise result, so its operands decide it.
const DERIVED: u8 = 1 << 2;
/// It follows from a split or a computed shape, which a choice must not forestall.
const HELD: u8 = 1 << 3;
/// It holds a signature's row variable.
const RIGID: u8 = 1 << 4;
/// All its axes were made by a spec's `0`.
const ZEROS: u8 = 1 << 5;

/// The number of axes of a row or of a row variable.
#[derive(Clone, Copy)]
struct Row {
    least: u8,
    most: u8,
    facts: u8,
    /// It takes what its uses ask.
    is_open: bool,
    /// The node that last narrowed it.
    why: u32,
    /// The row that last raised `least`.
    raised_by: Option<u32>,
}

impl Row {
    fn known(self) -> Option<usize> {
        (self.least == self.most).then_some(self.least.into())
    }

    fn is(self, fact: u8) -> bool {
        self.facts & fact != 0
    }
}

#[derive(Clone, Copy)]
enum Link {
    /// The row has this many axes.
    Exactly(u8),
    /// The row has the axes of another, and some more.
    Equal {
        other: u32,
        extra: u8,
    },
    /// The row is as long as the longest of its operands' rows.
    Longest,
    /// The row is no shorter than its operand's.
    Covers,
    /// The node's three rows have this many axes in all.
    Total(u8),
    Computed,
}

/// A constraint on one row of one side of a node.
#[derive(Clone, Copy)]
struct Constraint {
    node: u32,
    side: u32,
    kind: Kind,
    link: Link,
}

/// A row that cannot have from `least` to `most` axes.
struct Clash {
    row: usize,
    least: usize,
    most: u8,
    source: Option<usize>,
}

pub(super) struct Ranks<'g> {
    graph: &'g Solver<'g>,
    /// Three for each node, then the row variables.
    rows: Vec<Row>,
    constraints: Vec<Constraint>,
    agenda: Agenda,
    /// Nodes that may have become, or ceased to be, candidates of a step.
    touched: Vec<u32>,
    /// Open rows that have come to reach a known result.
    asked: Vec<usize>,
}

fn row_of(node: usize, kind: Kind) -> usize {
    3 * node + kind as usize
}

impl<'g> Ranks<'g> {
    /// The number of axes of a tensor's row.
    pub(super) fn of(&self, node: usize, kind: Kind) -> Option<usize> {
        self.rows[row_of(node, kind)].known()
    }

    /// The number of axes of a row variable.
    pub(super) fn of_variable(&self, variable: usize) -> Option<usize> {
        self.rows[self.variable(variable as u32)].known()
    }

    /// Step 1 alone, for the macro.
    ///
    /// A signature's row variable counts as one axis. Code that holds for any run of axes holds for that one.
    pub(super) fn deduce(graph: &'g Solver<'g>) -> Result<Ranks<'g>, Conflict> {
        Ranks::new(graph, true)
    }

    fn new(graph: &'g Solver<'g>, has_rigid_rows: bool) -> Result<Ranks<'g>, Conflict> {
        let count = 3 * graph.nodes.len() + graph.rows.len();
        let unknown = Row { least: 0, most: UNBOUNDED, facts: 0, is_open: false, why: 0, raised_by: None };
        let mut ranks = Ranks {
            graph,
            rows: vec![unknown; count],
            constraints: Vec::new(),
            agenda: Agenda::new(count),
            touched: Vec::new(),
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

    fn variable(&self, variable: u32) -> usize {
        3 * self.graph.nodes.len() + variable as usize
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
            Rule::Computed(_) => {
                self.rows[batch..=output].iter_mut().for_each(|row| row.facts |= HELD);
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
                        let other = self.variable(rows[usize::from(variable)]) as u32;
                        Link::Equal { other, extra: axes.len() as u8 - 1 }
                    }
                    None => Link::Exactly(axes.len() as u8),
                };
                if is_result && axes.iter().all(|axis| axis.0 == Form::Fixed(Number::Literal(0))) {
                    self.rows[row].facts |= ZEROS;
                }
                self.add(node, side, kind, link)?;
            }
        }
        // A row variable that no operand has is open. One that stands only in a group has no use to widen it.
        for (variable, &id) in rows.iter().enumerate().filter(|_| spec.has_result()) {
            let form = Form::Row(variable as u16);
            let row = self.variable(id);
            self.rows[row].is_open =
                !(0..spec.operand_count()).flat_map(|side| spec.side(side)).any(|a| a.0 == form);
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
            Link::Computed => self.agenda.add(graph.operands(node).flat_map(|x| 3 * x..3 * x + 3)),
        }
        self.constraints.push(Constraint { node: node as u32, side: side as u32, kind, link });
        self.propagate()
    }

    fn propagate(&mut self) -> Result<(), Conflict> {
        while let Some(next) = self.agenda.pop() {
            let constraint = self.constraints[next];
            let node = constraint.node as usize;
            let row = row_of(self.graph.side(node, constraint.side as usize), constraint.kind);
            if !matches!(constraint.link, Link::Exactly(_) | Link::Equal { .. }) {
                self.touched.push(constraint.node);
            }
            let outcome = match constraint.link {
                Link::Exactly(axes) => self.narrow(row, axes.into(), axes, node, None),
                Link::Equal { other, extra } => self.equal(row, other as usize, extra, node),
                Link::Longest => {
                    self.covers(node, constraint.kind).and_then(|()| self.longest(node, constraint.kind))
                }
                Link::Covers => self.covers(node, constraint.kind),
                Link::Total(axes) => self.total(node, axes),
                Link::Computed => self.computed(node)?,
            };
            outcome.map_err(|clash| self.report(constraint, &clash))?;
        }
        Ok(())
    }

    fn narrow(
        &mut self,
        row: usize,
        least: usize,
        most: u8,
        node: usize,
        source: Option<usize>,
    ) -> Result<(), Clash> {
        let state = &mut self.rows[row];
        if least > usize::from(state.most).min(MAX_AXES) || most < state.least {
            return Err(Clash { row, least, most, source });
        }
        if least > state.least.into() || most < state.most {
            if least > state.least.into() {
                (state.least, state.raised_by) = (least as u8, source.map(|source| source as u32));
            }
            (state.most, state.why) = (state.most.min(most), node as u32);
            self.agenda.changed(row);
        }
        Ok(())
    }

    fn note(&mut self, row: usize, facts: u8) {
        let state = &mut self.rows[row];
        let new = facts & !state.facts;
        if new != 0 {
            state.facts |= new;
            if new & ASKED != 0 && state.is_open {
                self.asked.push(row);
            }
            self.agenda.changed(row);
        }
    }

    fn equal(&mut self, row: usize, other: usize, extra: u8, node: usize) -> Result<(), Clash> {
        let given = self.rows[other];
        self.narrow(
            row,
            usize::from(given.least + extra),
            given.most.saturating_add(extra),
            node,
            Some(other),
        )?;
        let back = self.rows[row];
        let most = if back.most == UNBOUNDED { UNBOUNDED } else { back.most - extra };
        self.narrow(other, usize::from(back.least - extra), most, node, Some(row))?;
        let shared = (given.facts | back.facts) & if extra == 0 { !0 } else { !ZEROS };
        self.note(row, shared);
        self.note(other, shared);
        Ok(())
    }

    /// No operand is longer than the result.
    fn covers(&mut self, node: usize, kind: Kind) -> Result<(), Clash> {
        let result = row_of(node, kind);
        for operand in self.graph.operands(node).map(|operand| row_of(operand, kind)) {
            self.narrow(result, self.rows[operand].least.into(), UNBOUNDED, node, Some(operand))?;
            let row = self.rows[result];
            self.narrow(operand, 0, row.most, node, Some(result))?;
            let waits = if kind == Kind::Input && row.least > 0 { WAITS } else { 0 };
            let asked = if row.known().is_some() { ASKED } else { 0 };
            self.note(operand, row.facts & (WAITS | ASKED) | waits | asked);
        }
        Ok(())
    }

    /// Some operand is as long as the result.
    fn longest(&mut self, node: usize, kind: Kind) -> Result<(), Clash> {
        let result = row_of(node, kind);
        let operands = self.graph.operands(node).map(|operand| row_of(operand, kind));
        let longest = operands.clone().max_by_key(|&operand| self.rows[operand].most).unwrap_or(result);
        self.narrow(result, 0, self.rows[longest].most, node, Some(longest))?;
        let least = self.rows[result].least;
        if operands.clone().all(|operand| operand == longest || self.rows[operand].most < least) {
            self.narrow(longest, least.into(), UNBOUNDED, node, Some(result))?;
        }
        let rows = operands.map(|operand| self.rows[operand]);
        let zeros = if rows.clone().all(|row| row.is(ZEROS) || row.most == 0) { ZEROS } else { 0 };
        let inherited = rows.fold(0, |facts, row| facts | row.facts) & (HELD | RIGID);
        self.note(result, DERIVED | zeros | inherited);
        Ok(())
    }

    fn total(&mut self, node: usize, axes: u8) -> Result<(), Clash> {
        for row in 3 * node..3 * node + 3 {
            let others = (3 * node..3 * node + 3).filter(|&other| other != row).map(|other| self.rows[other]);
            let (least, most) =
                others.fold((0, 0u8), |(l, m), row| (l + row.least, m.saturating_add(row.most)));
            let Some(room) = axes.checked_sub(least) else {
                return Err(Clash { row, least: 0, most: 0, source: None });
            };
            self.narrow(row, axes.saturating_sub(most).into(), room, node, None)?;
        }
        Ok(())
    }

    fn all_of(&self, node: usize) -> Option<[usize; 3]> {
        Some([self.of(node, Kind::Batch)?, self.of(node, Kind::Input)?, self.of(node, Kind::Output)?])
    }

    fn computed(&mut self, node: usize) -> Result<Result<(), Clash>, Conflict> {
        let graph = self.graph;
        let operands: Option<Vec<[usize; 3]>> =
            graph.operands(node).map(|operand| self.all_of(operand)).collect();
        let (Rule::Computed(rule), Some(operands)) = (graph.rule(node), operands) else { return Ok(Ok(())) };
        let ranks = rule.ranks(&operands).map_err(|error| graph.conflict(error, node, []))?;
        let mut rows = (3 * node..).zip(ranks);
        Ok(rows.try_for_each(|(row, axes)| self.narrow(row, axes, axes.min(MAX_AXES) as u8, node, None)))
    }
}
