//! Steps 2 to 5 for the numbers of axes. Each makes all its choices from one snapshot.

use super::unsplit::Splits;
use super::{DERIVED, HELD, Ranks, WAITS, ZEROS, row_of};
use crate::Kind;
use crate::solver::frontier::{Frontier, Mark, Users};
use crate::solver::{Conflict, Rule, Solver};

/// A row, the number of axes chosen for it, and the node to name as the reason.
pub(super) type Choice = (usize, u8, usize);

/// The candidates of each step.
struct Steps {
    users: Users,
    to_split: Vec<usize>,
    to_close: Frontier,
    /// Rows that reach a known result, but are pointwise results themselves.
    to_widen_last: Vec<usize>,
    to_default: Frontier,
    has_defaulted_splits: bool,
}

impl<'g> Ranks<'g> {
    /// Settles every row. The splits have a last check to make, once sizes are known.
    pub(in crate::solver) fn solve(graph: &'g Solver<'g>) -> Result<(Ranks<'g>, Splits), Conflict> {
        let mut ranks = Ranks::new(graph, false)?;
        ranks.lengthen_outputs()?;
        if ranks.rows.iter().all(|row| row.known().is_some()) {
            return Ok((ranks, Splits::default()));
        }
        let mut splits = Splits::of(graph);
        let mut steps = Steps {
            users: Users::of(graph),
            to_split: Vec::new(),
            to_close: Frontier::new(graph.nodes.len()),
            to_widen_last: Vec::new(),
            to_default: Frontier::new(graph.nodes.len()),
            has_defaulted_splits: false,
        };
        loop {
            ranks.mark_candidates(&mut steps);
            let mut choices = ranks.split(&mut steps, &mut splits)?;
            if choices.is_empty() {
                choices = ranks.close(&mut steps);
                if ranks.give_owed(&choices)? {
                    continue;
                }
            }
            if choices.is_empty() {
                choices = ranks.widen(&mut steps);
            }
            if choices.is_empty() {
                let had_defaulted_splits = steps.has_defaulted_splits;
                choices = ranks.default(&mut steps);
                if ranks.give_owed(&choices)? {
                    steps.has_defaulted_splits = had_defaulted_splits;
                    continue;
                }
            }
            if choices.is_empty() {
                return splits.check_all(&ranks).map(|()| (ranks, splits));
            }
            for (row, axes, why) in choices {
                let state = &mut ranks.rows[row];
                (state.least, state.most, state.why) = (axes, axes, why as u32);
                ranks.agenda.changed(row);
            }
            ranks.propagate()?;
        }
    }

    /// The output row of a parameter or a `reshape`, if still unknown, has at least one axis.
    fn lengthen_outputs(&mut self) -> Result<(), Conflict> {
        for node in 0..self.graph.nodes.len() {
            let row = row_of(node, Kind::Output);
            let state = &mut self.rows[row];
            if matches!(self.graph.rule(node), Rule::Parameter { .. } | Rule::Reshape)
                && state.least == 0
                && state.most > 0
            {
                state.least = 1;
                self.agenda.changed(row);
            }
        }
        self.propagate()
    }

    fn mark_candidates(&mut self, steps: &mut Steps) {
        for node in self.touched.take() {
            let mark = |is_marked, mark| if is_marked { mark } else { Mark::None };
            let is_unknown = self.undecided(node).next().is_some();
            match self.graph.rule(node) {
                Rule::Wrapped(_) => steps.to_split.push(node),
                Rule::Computed(_) => steps.to_close.mark(node, mark(is_unknown, Mark::Barrier)),
                _ => steps.to_close.mark(node, mark(self.closable(node).next().is_some(), Mark::Candidate)),
            }
            steps.to_default.mark(node, mark(is_unknown, Mark::Candidate));
        }
    }

    /// The kinds in which a node is the broadcast of its operands.
    pub(super) fn broadcast_kinds(&self, node: usize) -> &'static [Kind] {
        match self.graph.rule(node) {
            Rule::Pointwise => &Kind::WRITTEN,
            Rule::Apply => &[Kind::Batch],
            _ => &[],
        }
    }

    /// The unknown rows of a pointwise result that have a known operand.
    fn closable(&self, node: usize) -> impl Iterator<Item = usize> {
        let counts = |row: super::Row| row.known() > Some(0) && !row.is(ZEROS);
        let has_known =
            move |kind| self.graph.operands(node).any(|operand| counts(self.rows[row_of(operand, kind)]));
        let kinds = self.broadcast_kinds(node).iter().copied();
        kinds
            .filter(move |&kind| self.of(node, kind).is_none() && has_known(kind))
            .map(move |kind| row_of(node, kind))
    }

    /// The unknown rows that step 5 settles for a node: its own, or those that its computed shape waits for.
    fn undecided(&self, node: usize) -> impl Iterator<Item = usize> {
        let (kinds, waits_for): (&[Kind], usize) = match self.graph.rule(node) {
            Rule::Stretch => (&Kind::WRITTEN, 0),
            Rule::Computed(_) => (&[], usize::MAX),
            _ => (self.broadcast_kinds(node), 0),
        };
        let own = kinds.iter().map(move |&kind| row_of(node, kind));
        let operands =
            self.graph.operands(node).take(waits_for).flat_map(|operand| 3 * operand..3 * operand + 3);
        own.chain(operands).filter(|&row| self.rows[row].known().is_none())
    }

    fn fewest(&self, row: usize) -> Choice {
        (row, self.rows[row].least, self.rows[row].why as usize)
    }

    /// Step 2: fewest input axes, then fewest batch axes.
    fn split(&self, steps: &mut Steps, splits: &mut Splits) -> Result<Vec<Choice>, Conflict> {
        let mut choices = Vec::new();
        for node in steps.to_split.drain(..).filter(|&node| self.all_of(node).is_none()) {
            let Rule::Wrapped(shape) = self.graph.rule(node) else { continue };
            let [batch, input, output] = Kind::WRITTEN.map(|kind| self.rows[row_of(node, kind)]);
            if input.known().is_none() && input.is(WAITS) {
                continue;
            }
            let rest = shape.rank() as u8 - input.least;
            let batch_axes = batch.least.max(rest.saturating_sub(output.most));
            choices.push((row_of(node, Kind::Input), input.least, node));
            choices.push((row_of(node, Kind::Batch), batch_axes, node));
            if input.least == 0 && batch_axes == 0 {
                splits.leave_unsplit(node, self)?;
            }
        }
        Ok(choices)
    }

    /// Step 3.
    fn close(&mut self, steps: &mut Steps) -> Vec<Choice> {
        let earliest = steps.to_close.earliest(&steps.users).into_iter();
        earliest
            .flat_map(|node| self.closable(node))
            .map(|row| (row, self.rows[row].least, row / 3))
            .collect()
    }

    /// Step 4. A row that equals a pointwise result follows from that result's operands, unless it is among them.
    fn widen(&mut self, steps: &mut Steps) -> Vec<Choice> {
        let asked = std::mem::take(&mut self.asked);
        let is_free = |row: &usize| self.rows[*row].known().is_none() && !self.rows[*row].is(HELD);
        let (derived, mut rows): (Vec<_>, Vec<_>) =
            asked.into_iter().filter(is_free).partition(|&row| self.rows[row].is(DERIVED));
        steps.to_widen_last.extend(derived);
        if rows.is_empty() {
            rows.extend(steps.to_widen_last.drain(..).filter(is_free));
        }
        let most = |row: usize| self.rows[row].most.min(crate::limits::MAX_AXES as u8);
        rows.into_iter().map(|row| (row, most(row), self.rows[row].why as usize)).collect()
    }

    /// Step 5: the earliest results, then splits that wait in vain, then the open rows, then whatever is left.
    fn default(&mut self, steps: &mut Steps) -> Vec<Choice> {
        let earliest = steps.to_default.earliest(&steps.users).into_iter();
        let (held, mut rows): (Vec<_>, Vec<_>) =
            earliest.flat_map(|node| self.undecided(node)).partition(|&row| self.rows[row].is(HELD));
        let unknown = || (0..self.rows.len()).filter(|&row| self.rows[row].known().is_none());
        if rows.is_empty() && !std::mem::replace(&mut steps.has_defaulted_splits, true) {
            let is_wrapped = |node| matches!(self.graph.rule(node), Rule::Wrapped(_));
            let waiting =
                (0..self.graph.nodes.len()).filter(|&n| is_wrapped(n) && self.of(n, Kind::Input).is_none());
            rows.extend(waiting.map(|node| row_of(node, Kind::Input)));
        }
        if rows.is_empty() {
            rows = held;
        }
        if rows.is_empty() {
            rows.extend(unknown().filter(|&row| self.rows[row].is_open));
        }
        if rows.is_empty() {
            rows.extend(unknown());
        }
        rows.into_iter().map(|row| self.fewest(row)).collect()
    }
}
