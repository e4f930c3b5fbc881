//! Specs and declarations. This file holds the parsed value, and the questions that it answers.

mod cursor;
mod explain;
mod habits;
mod parse;
mod print;
mod require;
mod sizes;
pub mod syntax;
mod typos;
mod validate;

use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

pub use sizes::ParseShapeError;
use smallvec::SmallVec;
use syntax::{Axis, Form, Number, Role, RowName, Span, Syntax};

use crate::{Error, ErrorKind, Kind, words};

/// A parsed spec, one-sided spec or declaration. It is cheap to clone.
///
/// `Display` prints it from its parsed form, with even spacing and with its holes filled.
#[derive(Clone)]
pub struct Spec {
    syntax: Arc<Syntax>,
    hole_values: SmallVec<[usize; 2]>,
}

impl Spec {
    /// Parses `operand; operand => result`, or operands alone. Holes stay empty until [`fill`](Self::fill).
    pub fn parse(text: &str) -> Result<Spec, Error> {
        Spec::validated(parse::spec(text)).map_err(|error| habits::suggest_spelling(error, text))
    }

    /// Parses a declared shape such as `..., s | {heads}, 64`, in which a number is a size.
    pub fn parse_declaration(text: &str) -> Result<Spec, Error> {
        Spec::validated(parse::declaration(text))
    }

    fn validated(syntax: Result<Syntax, Error>) -> Result<Spec, Error> {
        let spec = Spec { syntax: Arc::new(syntax?), hole_values: SmallVec::new() };
        spec.validate().map(|()| spec)
    }

    /// Gives the holes their values, in the order of [`holes`](Self::holes).
    pub fn fill(&self, values: &[usize]) -> Result<Spec, Error> {
        let spec = Spec { syntax: self.syntax.clone(), hole_values: values.into() };
        spec.require_filled()?;
        spec.validate_numbers().map(|()| spec)
    }

    /// The parsed form.
    pub fn syntax(&self) -> &Syntax {
        &self.syntax
    }

    /// The text as it was written.
    pub fn text(&self) -> &str {
        &self.syntax().text
    }

    /// What stands between the braces of each distinct hole, such as `stride` or `self.size`.
    pub fn holes(&self) -> impl ExactSizeIterator<Item = &str> {
        self.syntax().holes.iter().map(|&span| self.at(span))
    }

    /// The names of the labels, in order of first appearance, without `_`.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.syntax().labels.iter().map(|&span| self.at(span)).filter(|&name| name != "_")
    }

    /// The names of the row variables. `...` is named after the kind of its row.
    pub fn row_variables(&self) -> impl Iterator<Item = &str> {
        (0..self.syntax().rows.len() as u32).map(|row| self.row_name(row))
    }

    /// The number of operands. A declaration has one.
    pub fn operand_count(&self) -> usize {
        self.syntax().sides.len() - usize::from(self.has_result())
    }

    /// Whether the spec has `=>`.
    pub fn has_result(&self) -> bool {
        self.syntax().role == Role::Operation
    }

    /// The number of `[v]` axes.
    pub fn bracket_count(&self) -> usize {
        self.brackets().count()
    }

    /// Whether the result has a row variable that no operand has. [`resolve`](Self::resolve) takes it to be
    /// empty, but a later use may give it axes.
    pub fn has_free_row(&self) -> bool {
        (0..self.syntax().rows.len() as u32).any(|row| self.is_free_row(row))
    }

    /// The axes of one row of a side, as they are written. The result is the side after the last operand.
    pub fn row(&self, side: usize, kind: Kind) -> &[Axis] {
        let bounds = self.syntax().sides[side].0;
        &self.syntax().axes[bounds[kind as usize] as usize..bounds[kind as usize + 1] as usize]
    }

    /// All the axes of a side, as they are written.
    pub fn side(&self, side: usize) -> &[Axis] {
        let bounds = self.syntax().sides[side].0;
        &self.syntax().axes[bounds[0] as usize..bounds[3] as usize]
    }

    /// The axes of all operands, as they are written.
    pub fn operand_axes(&self) -> &[Axis] {
        let last = self.syntax().sides[self.operand_count() - 1];
        &self.syntax().axes[..last.0[3] as usize]
    }

    /// Hashes what it means, but for the positions from 1 on that its operands name.
    pub fn hash_without_positions(&self, state: &mut impl Hasher) {
        let (syntax, read) = (self.syntax(), self.operand_axes().len());
        (syntax.sides.len(), syntax.members.len(), syntax.pins.len()).hash(state);
        syntax.sides.iter().for_each(|side| side.0.hash(state));
        syntax.pins.iter().for_each(|pin| (pin.0, self.value(pin.1)).hash(state));
        for (at, axis) in syntax.axes.iter().chain(&syntax.members).enumerate() {
            std::mem::discriminant(&axis.0).hash(state);
            match axis.0 {
                Form::Fixed(position) if at < read => self.is_zero(Form::Fixed(position)).hash(state),
                Form::Fixed(number) => self.value(number).hash(state),
                form @ (Form::Strided { .. } | Form::Window { .. }) => (form, &self.hole_values).hash(state),
                form => form.hash(state),
            }
        }
    }

    /// The name of a label.
    pub fn label_name(&self, label: u32) -> &str {
        self.at(self.syntax().labels[label as usize])
    }

    /// An error that shows this spec with carets under `spans`. If it is about syntax, and the spec may have been
    /// meant to have whole names, it says so.
    pub fn error(&self, kind: ErrorKind, message: impl Into<String>, spans: &[Span]) -> Error {
        let error = Error::new(kind, message).in_spec(self.text(), spans);
        let error = error.with_note_if_any(
            (!self.hole_values.is_empty()).then(|| format!("with its holes filled, that is `{self}`")),
        );
        match (kind == ErrorKind::Syntax).then(|| self.read_as_names()).flatten() {
            Some(names) => names.suggest_itself(error),
            None => error,
        }
    }

    pub(crate) fn is_declaration(&self) -> bool {
        self.syntax().role == Role::Declaration
    }

    /// What a message calls this text.
    pub(crate) fn noun(&self) -> &'static str {
        if self.is_declaration() { "declaration" } else { "spec" }
    }

    /// Whether only the result has this row variable.
    pub(crate) fn is_free_row(&self, row: u32) -> bool {
        let mut axes = (0..self.operand_count()).flat_map(|side| self.side(side));
        self.has_result() && !axes.any(|axis| axis.0 == Form::Row(row))
    }

    /// Whether an axis is the position 0.
    pub(crate) fn is_zero(&self, form: Form) -> bool {
        matches!(form, Form::Fixed(position) if self.value(position) == Some(0))
    }

    fn brackets(&self) -> impl Iterator<Item = &Axis> {
        self.syntax().axes.iter().filter(|axis| matches!(axis.0, Form::Bracketed(_)))
    }

    /// The text of one row, or of the whole side if the row is empty.
    pub(crate) fn row_span(&self, side: usize, kind: Kind) -> Span {
        let row = self.row(side, kind);
        row.first()
            .zip(row.last())
            .map_or(self.syntax().sides[side].1, |(first, last)| Span(first.1.0, last.1.1))
    }

    pub(crate) fn at(&self, span: Span) -> &str {
        &self.text()[span.range()]
    }

    pub(crate) fn members(&self, run: Span) -> &[Axis] {
        &self.syntax().members[run.range()]
    }

    pub(crate) fn row_name(&self, row: u32) -> &str {
        self.syntax().rows[row as usize].in_text(self.text())
    }

    /// A row variable as it is first written.
    pub(crate) fn row_text(&self, row: u32) -> String {
        match self.syntax().rows[row as usize] {
            RowName::Dots(_) => "...".into(),
            RowName::Named(span) => format!("..{}..", self.at(span)),
        }
    }

    /// The value of a number, unless it is an empty hole.
    pub fn value(&self, number: Number) -> Option<usize> {
        match number {
            Number::Literal(value) => Some(value),
            Number::Hole(hole) => self.hole_values.get(hole as usize).copied(),
        }
    }

    /// The labels that an axis names, as they are written.
    pub(crate) fn labels_in(&self, form: Form) -> SmallVec<[u32; 4]> {
        match form {
            Form::Label(label) | Form::Bracketed(label) | Form::Strided { label, .. } => {
                smallvec::smallvec![label]
            }
            Form::Window { outer, inner, .. } => smallvec::smallvec![outer, inner],
            Form::Group(run) | Form::Parts(run) => {
                self.members(run).iter().flat_map(|member| self.labels_in(member.0)).collect()
            }
            Form::Fixed(_) | Form::Row(_) => SmallVec::new(),
        }
    }

    /// `the first operand`, `the result`, and so on.
    pub(crate) fn side_name(&self, side: usize) -> String {
        match self.operand_count() {
            _ if self.is_declaration() => "the tensor".into(),
            count if side == count => "the result".into(),
            1 => "the operand".into(),
            _ => format!("the {} operand", words::ordinal(side)),
        }
    }
}

impl FromStr for Spec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Spec, Error> {
        Spec::parse(text)
    }
}

impl PartialEq for Spec {
    fn eq(&self, other: &Spec) -> bool {
        self.text() == other.text()
            && self.syntax().role == other.syntax().role
            && self.hole_values == other.hole_values
    }
}

impl Eq for Spec {}

impl Hash for Spec {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.text(), &self.hole_values).hash(state);
    }
}
