//! The error of this crate, and how it prints.

use std::fmt;

use crate::span::Span;

/// What sort of mistake an [`Error`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The text is not a spec, a declaration or a shape, or not one that the operation takes.
    Syntax,
    /// The spec has more or fewer operands than were given.
    Operands,
    /// A row has the wrong number of axes.
    Rank,
    /// Sizes contradict each other.
    Size,
    /// Nothing fixes a size.
    Undetermined,
    /// The uses of a parameter disagree, and leave one of its rows a single cell.
    Disagreement,
    /// Nothing says which axes of wrapped data are batch axes.
    Unsplit,
    /// Something is past one of the [`limits`](crate::limits).
    Limit,
}

/// A malformed spec, or shapes that contradict each other.
///
/// It prints the message, then the spec with a caret under the mistake, then a fix where one is clear.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Facts>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Facts {
    kind: ErrorKind,
    message: String,
    spec: Option<String>,
    spans: Vec<Span>,
    notes: Vec<String>,
    suggestion: Option<String>,
    label: Option<String>,
    operands: Vec<usize>,
    sizes: Option<[usize; 2]>,
}

impl Error {
    /// An error with a message alone.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error(Box::new(Facts {
            kind,
            message: message.into(),
            spec: None,
            spans: Vec::new(),
            notes: Vec::new(),
            suggestion: None,
            label: None,
            operands: Vec::new(),
            sizes: None,
        }))
    }

    /// Shows the text of a spec, with carets under `spans`.
    pub(crate) fn in_spec(mut self, text: &str, spans: &[Span]) -> Error {
        self.0.spec = Some(text.into());
        self.0.spans = spans.into();
        self
    }

    /// Adds a line of explanation.
    #[must_use]
    pub fn with_note(mut self, note: impl Into<String>) -> Error {
        self.0.notes.push(note.into());
        self
    }

    pub(crate) fn with_note_if_any(self, note: Option<impl Into<String>>) -> Error {
        note.into_iter().fold(self, Error::with_note)
    }

    pub(crate) fn with_suggestion(mut self, why: &str, spec: String) -> Error {
        self.0.notes.push(format!("{why}: write \"{spec}\""));
        self.0.suggestion = Some(spec);
        self
    }

    pub(crate) fn with_label(mut self, label: &str) -> Error {
        self.0.label = Some(label.into());
        self
    }

    pub(crate) fn with_operands(mut self, operands: impl IntoIterator<Item = usize>) -> Error {
        self.0.operands.extend(operands);
        self
    }

    pub(crate) fn with_sizes(mut self, sizes: [usize; 2]) -> Error {
        self.0.sizes = Some(sizes);
        self
    }

    /// What sort of mistake this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The first line.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The text of the spec or declaration at fault.
    pub fn spec(&self) -> Option<&str> {
        self.0.spec.as_deref()
    }

    /// The spec that was probably meant.
    pub fn suggestion(&self) -> Option<&str> {
        self.0.suggestion.as_deref()
    }

    /// The label whose size is at fault.
    pub fn label(&self) -> Option<&str> {
        self.0.label.as_deref()
    }

    /// The positions of the operands at fault, from 0.
    pub fn operands(&self) -> &[usize] {
        &self.0.operands
    }

    /// The two sizes, or numbers of axes, that disagree.
    pub fn sizes(&self) -> Option<[usize; 2]> {
        self.0.sizes
    }
}

/// Of a longer spec, a message shows only the first few places at fault, with so many bytes on each side.
const WHOLE_SPEC_BYTES: usize = 400;
const EXCERPTS: usize = 3;
const CONTEXT_BYTES: usize = 32;

impl Error {
    /// The text of a spec from `start` on, between two `ends`, and the carets under it.
    fn show(&self, f: &mut fmt::Formatter<'_>, spec: &str, start: usize, ends: &str) -> fmt::Result {
        // One line, so that the carets stay under their characters.
        let line: String = spec[start..]
            .chars()
            .map(|c| if c.is_whitespace() || c.is_control() { ' ' } else { c })
            .collect();
        write!(f, "\n  {ends}{}{ends}", line.trim_end())?;
        let marked = |at: usize| self.0.spans.iter().any(|span| span.marks(at));
        let columns = spec[start..].char_indices().map(|(at, _)| start + at).chain([spec.len()]);
        let carets: String = columns.map(|at| if marked(at) { '^' } else { ' ' }).collect();
        if carets.contains('^') {
            write!(f, "\n  {}{}", " ".repeat(ends.chars().count()), carets.trim_end())?;
        }
        Ok(())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        match &self.0.spec {
            Some(spec) if spec.len() > WHOLE_SPEC_BYTES => {
                for span in self.0.spans.iter().take(EXCERPTS).map(|span| span.range()) {
                    let start = spec.floor_char_boundary(span.start.saturating_sub(CONTEXT_BYTES));
                    let end =
                        spec.ceil_char_boundary(span.end.min(span.start + 4 * CONTEXT_BYTES) + CONTEXT_BYTES);
                    self.show(f, &spec[..end], start, "…")?;
                }
            }
            Some(spec) => self.show(f, spec, 0, "")?,
            None => {}
        }
        self.0.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}

impl std::error::Error for Error {}
