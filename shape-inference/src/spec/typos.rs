//! Specs that are well formed, and yet rarely what was meant.

use super::Spec;
use super::syntax::{Axis, Form};
use crate::{Error, ErrorKind};

impl Spec {
    /// For a contraction: the warning about two labels that each stand alone, and were probably meant to be one.
    pub fn likely_typo(&self) -> Option<Error> {
        let syntax = self.syntax();
        let is_alone = |label: u32| {
            let uses = syntax.axes.iter().filter(|axis| self.labels_in(axis.0).contains(&label));
            self.label_name(label) != "_" && uses.count() == 1 && syntax.pins.iter().all(|pin| pin.0 != label)
        };
        let alone = |side| {
            self.side(side).iter().find_map(|&Axis(form, span)| match form {
                Form::Label(label) if is_alone(label) => Some((self.label_name(label), span)),
                _ => None,
            })
        };
        let mut found = (0..self.operand_count()).filter_map(alone);
        let ((first, at_first), (second, at_second)) = (found.next()?, found.next()?);
        let mut fixed = self.text().to_owned();
        fixed.replace_range(at_second.range(), first);
        let message = format!("`{first}` and `{second}` are each summed alone, which is rarely meant");
        let warning = Error::new(ErrorKind::Syntax, message).in_spec(self.text(), &[at_first, at_second]);
        Some(
            warning
                .with_suggestion("if they are one axis", fixed)
                .with_note("if each is meant to be summed alone, write `_` for it"),
        )
    }
}
