//! From the parsed form back to notation.

use std::fmt;

use super::Spec;
use super::parse::uses_names;
use super::syntax::{Axis, Form, Number, RowName, Span};
use crate::Kind;

impl Spec {
    fn show_side(&self, side: usize, separator: &str) -> String {
        let mut words = Vec::new();
        for (kind, end) in Kind::WRITTEN.into_iter().zip([" |", " ->", ""]) {
            let axes: Vec<String> =
                self.row(side, kind).iter().map(|&axis| self.show_axis(axis, kind)).collect();
            if !axes.is_empty() {
                words.push(axes.join(separator) + end);
            }
        }
        words.join(" ")
    }

    fn show_axis(&self, Axis(form, span): Axis, kind: Kind) -> String {
        let label = |label| self.show_label(label, span);
        let unless = |number, usual, before: &str, after: &str| match self.value(number) {
            Some(value) if value == usual => String::new(),
            _ => format!("{before}{}{after}", self.show_number(number)),
        };
        let scaled = |factor, name| unless(factor, 1, "", "*") + &label(name);
        let members =
            |run| self.members(run).iter().map(|&member| self.show_axis(member, kind)).collect::<Vec<_>>();
        match form {
            Form::Label(name) => label(name),
            Form::Bracketed(name) => format!("[{}]", label(name)),
            Form::Fixed(number) => self.show_number(number),
            Form::Strided { stride, label, offset } => scaled(stride, label) + &unless(offset, 0, "+", ""),
            Form::Window { stride, outer, edges, dilation, inner, padding } => {
                let sign =
                    ["+", "=+", "~+", "~=+"][usize::from(edges.centred) + 2 * usize::from(edges.loose)];
                scaled(stride, outer) + sign + &scaled(dilation, inner) + &unless(padding, 0, "-", "")
            }
            Form::Group(run) => format!("({})", members(run).join(", ")),
            Form::Parts(run) => members(run).join("^"),
            Form::Row(row) if self.syntax().rows[row as usize] == RowName::Dots(kind) => "...".into(),
            Form::Row(row) => format!("..{}..", self.row_name(row)),
        }
    }

    fn show_label(&self, label: u32, axis: Span) -> String {
        let pins = &self.syntax().pins;
        let later = pins[pins.partition_point(|pin| pin.2.0 < axis.0)..].iter();
        match later.take_while(|pin| axis.covers(pin.2)).find(|pin| pin.0 == label) {
            Some(pin) => format!("{}:{}", self.label_name(label), self.show_number(pin.1)),
            None => self.label_name(label).into(),
        }
    }

    fn show_number(&self, number: Number) -> String {
        match (self.value(number), number) {
            (None, Number::Hole(hole)) => format!("{{{}}}", self.at(self.syntax().holes[hole as usize])),
            (value, _) => value.unwrap_or_default().to_string(),
        }
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.is_declaration() || uses_names(self.text());
        let mut sides: Vec<String> = (0..self.syntax().sides.len())
            .map(|side| self.show_side(side, if names { ", " } else { "" }))
            .collect();
        // Without a comma anywhere, `height => height` would read as letters.
        if names
            && !self.is_declaration()
            && !sides.iter().any(|side| uses_names(side))
            && let Some(side) = sides.iter_mut().find(|side| !side.is_empty())
        {
            side.insert(side.find(' ').unwrap_or(side.len()), ',');
        }
        let (operands, result) = sides.split_at(self.operand_count());
        let result = result.first().map_or(String::new(), |result| format!(" => {result}"));
        f.pad((operands.join("; ") + &result).trim())
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Spec({self})")
    }
}
