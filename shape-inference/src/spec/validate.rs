//! The rules of the notation that the grammar leaves out.

use std::ops::Range;

use super::Spec;
use super::syntax::{Axis, Form, Number, Span};
use crate::limits::{MAX_AXES, MAX_CELLS, MAX_OPERANDS};
use crate::{Error, ErrorKind, Kind};

impl Spec {
    pub(super) fn validate(&self) -> Result<(), Error> {
        if self.operand_count() > MAX_OPERANDS {
            let count = self.operand_count();
            let message = format!("a spec has at most {MAX_OPERANDS} operands, and this one has {count}");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        for (side, written) in self.syntax().sides.iter().enumerate() {
            if self.side(side).iter().filter(|axis| !matches!(axis.0, Form::Row(_))).count() > MAX_AXES {
                let message = format!("a tensor has at most {MAX_AXES} axes");
                return Err(self.error(ErrorKind::Limit, message, &[written.1]));
            }
            for kind in Kind::WRITTEN {
                let mut variables = self.row(side, kind).iter().filter(|axis| matches!(axis.0, Form::Row(_)));
                if let (Some(first), Some(second)) = (variables.next(), variables.next()) {
                    return Err(self.malformed("a row has at most one row variable", &[first.1, second.1]));
                }
            }
            self.side(side)
                .iter()
                .try_for_each(|&axis| self.validate_axis(axis, side == self.operand_count()))?;
        }
        self.validate_numbers()
    }

    fn validate_axis(&self, Axis(form, span): Axis, in_result: bool) -> Result<(), Error> {
        let labels = self.labels_in(form);
        if let Some(twice) = (1..labels.len()).find(|&at| labels[..at].contains(&labels[at])) {
            let name = self.label_name(labels[twice]);
            return Err(self
                .malformed(format!("`{name}` stands twice in one axis"), &[span])
                .with_label(name));
        }
        match form {
            Form::Label(label) if in_result && self.label_name(label) == "_" => Err(self
                .malformed("`_` belongs in operands, since nothing could give it a size here", &[span])
                .with_note(
                    "write `0` for an axis of size 1, or a pinned label such as `k:4` to repeat the value",
                )),
            // Read as sizes these would mislead: `2*n+1` has 2·n cells, and `a+b` has a + b − 1.
            Form::Window { .. } | Form::Strided { offset: Number::Hole(_) | Number::Literal(1..), .. }
                if self.is_declaration() =>
            {
                Err(self
                    .malformed("`+` makes a position, and a declaration holds sizes", &[span])
                    .with_note("a sum of sizes is `a^b` or `n^1`, and a product is `(a, b)` or `2*n`"))
            }
            Form::Window { edges, .. } if in_result && edges.loose => Err(self
                .malformed("`~` belongs in operands, since it leaves the size of this axis open", &[span])),
            Form::Bracketed(_) if in_result || self.is_declaration() => {
                Err(self.malformed("a bracketed label belongs in an operand of `take` or `put`", &[span]))
            }
            Form::Group(run) if !in_result => {
                match self.members(run).iter().find(|member| matches!(member.0, Form::Row(_))) {
                    Some(row) => {
                        Err(self.malformed("a group holds a row variable only in the result", &[row.1]))
                    }
                    None => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// Checks every number that has a value by now.
    pub(super) fn validate_numbers(&self) -> Result<(), Error> {
        if let Some((_, &hole)) =
            self.hole_values.iter().zip(&*self.syntax().holes).find(|(n, _)| **n > MAX_CELLS)
        {
            let message = format!("`{}` is too large: the limit is 2^{}", self.at(hole), MAX_CELLS.ilog2());
            return Err(self.error(ErrorKind::Limit, message, &[hole]));
        }
        for &Axis(form, span) in self.syntax().axes.iter() {
            let positive = |number: Number, what: &str| match self.value(number) {
                Some(0) => Err(self.malformed(format!("a {what} is at least 1, and this one is 0"), &[span])),
                _ => Ok(()),
            };
            match form {
                Form::Window { stride, dilation, .. } => {
                    positive(stride, "stride")?;
                    positive(dilation, "dilation")?;
                }
                Form::Strided { stride, label, offset } => {
                    positive(stride, "stride")?;
                    if let (Some(stride), Some(offset)) = (self.value(stride), self.value(offset))
                        && offset >= stride
                    {
                        let name = self.label_name(label);
                        let message = format!("the offset {offset} is not less than the stride {stride}");
                        let note = format!("to skip the first cells of an axis, write `{offset}^{name}`");
                        return Err(self.malformed(message, &[span]).with_note(note));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The sides that share one product space: some operands, and the result if there is one.
    pub(crate) fn sides_with_result(&self, operands: Range<usize>) -> impl Iterator<Item = usize> + Clone {
        operands.chain(self.operand_count()..self.syntax().sides.len())
    }

    /// Checks that exactly one part of each `^` axis is in use among these operands and the result.
    pub(crate) fn validate_parts(&self, operands: Range<usize>) -> Result<(), Error> {
        if !self.syntax().axes.iter().any(|axis| matches!(axis.0, Form::Parts(_))) {
            return Ok(());
        }
        let uses = self.label_uses(operands.clone());
        for &Axis(form, span) in self.sides_with_result(operands.clone()).flat_map(|side| self.side(side)) {
            let Form::Parts(run) = form else { continue };
            let in_use = |part: &&Axis| matches!(part.0, Form::Label(label) if uses[label as usize] > 1);
            let live: Vec<Span> = self.members(run).iter().filter(in_use).map(|part| part.1).collect();
            let scope = if operands.len() == self.operand_count() {
                String::new()
            } else {
                format!(" for {}", self.side_name(operands.start))
            };
            let rule = "exactly one part of a `^` axis has a label that also stands elsewhere";
            if live.is_empty() {
                return Err(self
                    .malformed(format!("no part of this axis is in use{scope}"), &[span])
                    .with_note(rule));
            } else if live.len() > 1 {
                let message = format!("{} parts of this axis are in use{scope}", live.len());
                let fix = if operands.len() > 1 { "; to join operands end to end, use `concat`" } else { "" };
                return Err(self.malformed(message, &live).with_note(format!("{rule}{fix}")));
            }
        }
        Ok(())
    }

    /// In how many axes of these operands and the result each label stands.
    pub(crate) fn label_uses(&self, operands: Range<usize>) -> Vec<usize> {
        let mut uses = vec![0; self.syntax().labels.len()];
        for axis in self.sides_with_result(operands).flat_map(|side| self.side(side)) {
            self.labels_in(axis.0).into_iter().for_each(|label| uses[label as usize] += 1);
        }
        uses
    }

    fn malformed(&self, message: impl Into<String>, spans: &[Span]) -> Error {
        self.error(ErrorKind::Syntax, message, spans)
    }
}
