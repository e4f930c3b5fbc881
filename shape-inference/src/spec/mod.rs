//! Specs and declarations: parsing, checking and printing.

mod habits;
pub(crate) mod parse;
mod print;
pub mod syntax;
mod validate;

use std::hash::{Hash, Hasher};
use std::str::FromStr;
use std::sync::Arc;

use smallvec::SmallVec;
use syntax::{Axis, Form, Number, Role, RowName, Span, Syntax};

use crate::{Error, ErrorKind, Kind, words};

/// A parsed spec, one-sided spec or declaration. It is cheap to clone.
///
/// `Display` prints it from its parsed form, with even spacing and with its holes filled.
#[derive(Clone)]
pub struct Spec {
    source: Source,
    hole_values: SmallVec<[usize; 2]>,
}

#[derive(Clone)]
enum Source {
    Static(&'static Syntax),
    Parsed(Arc<Syntax>),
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
        let spec = Spec { source: Source::Parsed(Arc::new(syntax?)), hole_values: SmallVec::new() };
        spec.validate().map(|()| spec)
    }

    /// The spec that the macro parsed. See [`to_rust`](Self::to_rust).
    pub fn from_static(syntax: &'static Syntax) -> Spec {
        Spec { source: Source::Static(syntax), hole_values: SmallVec::new() }
    }

    /// Gives the holes their values, in the order of [`holes`](Self::holes).
    pub fn fill(&self, values: &[usize]) -> Result<Spec, Error> {
        let spec = Spec { source: self.source.clone(), hole_values: values.into() };
        spec.require_filled()?;
        spec.validate_numbers().map(|()| spec)
    }

    /// The parsed form.
    pub fn syntax(&self) -> &Syntax {
        match &self.source {
            Source::Static(syntax) => syntax,
            Source::Parsed(syntax) => syntax,
        }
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
        self.syntax().axes.iter().filter(|axis| matches!(axis.0, Form::Bracketed(_))).count()
    }

    /// Whether the result has a row variable that no operand has. [`resolve`](Self::resolve) takes it to be
    /// empty, but a later use may give it axes.
    pub fn has_free_row(&self) -> bool {
        let in_operands =
            |row| (0..self.operand_count()).flat_map(|k| self.side(k)).any(|a| a.0 == Form::Row(row));
        self.has_result() && !(0..self.syntax().rows.len() as u16).all(in_operands)
    }

    /// The axes of one row of a side, as they are written. The result is the side after the last operand.
    pub fn row(&self, side: usize, kind: Kind) -> &[Axis] {
        let bounds = self.syntax().sides[side].0;
        &self.syntax().axes[bounds[kind as usize].into()..bounds[kind as usize + 1].into()]
    }

    /// All the axes of a side, as they are written.
    pub fn side(&self, side: usize) -> &[Axis] {
        let bounds = self.syntax().sides[side].0;
        &self.syntax().axes[bounds[0].into()..bounds[3].into()]
    }

    /// The name of a label.
    pub fn label_name(&self, label: u16) -> &str {
        self.at(self.syntax().labels[usize::from(label)])
    }

    /// An error that shows this spec with carets under `spans`.
    pub fn error(&self, kind: ErrorKind, message: impl Into<String>, spans: &[Span]) -> Error {
        Error::new(kind, message).in_spec(self.text(), spans)
    }

    /// Refuses a spec for another number of operands.
    pub fn require_operands(&self, given: usize) -> Result<(), Error> {
        let wanted = self.operand_count();
        if wanted == given {
            return Ok(());
        }
        let verb = if given == 1 { "is" } else { "are" };
        let message = format!("this spec has {}, but {given} {verb} given", words::operands(wanted));
        let extra: Vec<Span> =
            self.syntax().sides[given.min(wanted)..wanted].iter().map(|side| side.1).collect();
        let error = self.error(ErrorKind::Operands, message, &extra).with_sizes([wanted, given]);
        Err(habits::suggest_semicolons(error, self.text(), given))
    }

    /// Refuses a spec without `=>`.
    pub fn require_result(&self) -> Result<(), Error> {
        if self.has_result() {
            return Ok(());
        }
        let end = self.text().trim_end().len();
        let span = self.text().rfind("->").map_or(end..end, |at| at..at + 2);
        let error =
            self.error(ErrorKind::Syntax, "this spec has no `=>` before its result", &[Span::new(span)]);
        Err(habits::suggest_result(error, self.text()))
    }

    /// Refuses a spec with `=>`, for an operation such as `softmax` whose result follows from its operands.
    pub fn require_no_result(&self) -> Result<(), Error> {
        let Some(at) = self.text().find("=>") else { return Ok(()) };
        let message = "this operation takes a spec without `=>`, and works along the labels that it names";
        Err(self.error(ErrorKind::Syntax, message, &[Span::new(at..self.text().trim_end().len())]))
    }

    /// Refuses `[v]`, for an operation that takes no positions from data.
    pub fn require_no_brackets(&self) -> Result<(), Error> {
        match self.syntax().axes.iter().find(|axis| matches!(axis.0, Form::Bracketed(_))) {
            Some(axis) => {
                let message = "only `take`, `put` and `put_add` have a bracketed label";
                Err(self.error(ErrorKind::Syntax, message, &[axis.1]))
            }
            None => Ok(()),
        }
    }

    /// Makes every check of `einsum` and its kin that needs no shapes.
    pub fn check_contraction(&self, operands: usize) -> Result<(), Error> {
        self.require_result()?;
        self.require_operands(operands)?;
        self.require_no_brackets()?;
        self.validate_parts(0..operands)
    }

    /// Makes every check of `concat` that needs no shapes.
    pub fn check_concat(&self, operands: usize) -> Result<(), Error> {
        self.require_result()?;
        self.require_operands(operands)?;
        self.require_no_brackets()?;
        (0..operands).try_for_each(|operand| self.validate_parts(operand..operand + 1))
    }

    pub(crate) fn require_filled(&self) -> Result<(), Error> {
        let Some(&hole) = self.syntax().holes.get(self.hole_values.len()) else { return Ok(()) };
        let message = format!("the hole `{{{}}}` has no value", self.at(hole));
        Err(self
            .error(ErrorKind::Syntax, message, &[hole])
            .with_note("holes work inside `tensor!` and `#[op]`; elsewhere, build the spec with `format!`"))
    }

    pub(crate) fn is_declaration(&self) -> bool {
        self.syntax().role == Role::Declaration
    }

    pub(crate) fn at(&self, span: Span) -> &str {
        &self.text()[span.range()]
    }

    pub(crate) fn members(&self, run: Span) -> &[Axis] {
        &self.syntax().members[run.range()]
    }

    pub(crate) fn row_name(&self, row: u16) -> &str {
        match self.syntax().rows[usize::from(row)] {
            RowName::Dots(kind) => kind.name(),
            RowName::Named(span) => self.at(span),
        }
    }

    /// A row variable as it is first written.
    pub(crate) fn row_text(&self, row: u16) -> String {
        match self.syntax().rows[usize::from(row)] {
            RowName::Dots(_) => "...".into(),
            RowName::Named(span) => format!("..{}..", self.at(span)),
        }
    }

    /// The value of a number, unless it is an empty hole.
    pub(crate) fn value(&self, number: Number) -> Option<usize> {
        match number {
            Number::Literal(value) => Some(value),
            Number::Hole(hole) => self.hole_values.get(usize::from(hole)).copied(),
        }
    }

    /// The labels that an axis names, as they are written.
    pub(crate) fn labels_in(&self, form: Form) -> SmallVec<[u16; 4]> {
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
