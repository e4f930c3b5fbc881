//! The first pass: how many axes each row has.
//!
//! Each row has an interval that only narrows. `build` makes the constraints, this file is step 1, and `choose` has
//! steps 2 to 5.

mod build;
mod choose;
mod owed;
mod report;
mod unsplit;

use super::agenda::{Agenda, Touched};
use super::{Conflict, Rule, Solver};
use crate::Kind;
use crate::limits::MAX_AXES;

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
    /// The node's first operand has as many axes in all as its second.
    Alike,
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
    touched: Touched,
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

    fn variable(&self, variable: u32) -> usize {
        3 * self.graph.nodes.len() + variable as usize
    }

    fn propagate(&mut self) -> Result<(), Conflict> {
        while let Some(next) = self.agenda.pop() {
            let constraint = self.constraints[next];
            let node = constraint.node as usize;
            let row = row_of(self.graph.side(node, constraint.side as usize), constraint.kind);
            if !matches!(constraint.link, Link::Exactly(_) | Link::Equal { .. }) {
                self.touched.add(node);
            }
            let outcome = match constraint.link {
                Link::Exactly(axes) => self.narrow(row, axes.into(), axes, node, None),
                Link::Equal { other, extra } => self.equal(row, other as usize, extra, node),
                Link::Longest => {
                    self.covers(node, constraint.kind).and_then(|()| self.longest(node, constraint.kind))
                }
                Link::Covers => self.covers(node, constraint.kind),
                Link::Total(axes) => self.total(node, axes),
                Link::Alike => {
                    self.alike(node);
                    Ok(())
                }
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

    /// A clash is left to the operation, whose message says more.
    fn alike(&mut self, node: usize) {
        if let Some(model) = self.all_of(self.graph.side(node, 1)) {
            _ = self.total(self.graph.side(node, 0), model.iter().sum::<usize>().min(MAX_AXES) as u8);
        }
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
