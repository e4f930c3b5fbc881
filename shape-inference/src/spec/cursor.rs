//! The tokens of the notation.

use unicode_ident::{is_xid_continue, is_xid_start};

use super::parse::is_word;
use super::syntax::Span;

/// A place in a text, which is never before a space. A method that does not find its token leaves it where it was.
#[derive(Clone)]
pub(super) struct Cursor<'t> {
    text: &'t str,
    rest: &'t str,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str) -> Cursor<'t> {
        Cursor { text, rest: text.trim_start() }
    }

    pub fn at(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub fn rest(&self) -> &'t str {
        self.rest
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    /// What has been read since the cursor was at `start`.
    pub fn since(&self, start: usize) -> Span {
        Span::new(start..start + self.text[start..self.at()].trim_end().len())
    }

    pub fn advance(&mut self, bytes: usize) -> Span {
        let start = self.at();
        self.rest = self.rest[bytes..].trim_start();
        Span::new(start..start + bytes)
    }

    pub fn take(&mut self, mark: &str) -> bool {
        self.rest.starts_with(mark).then(|| self.advance(mark.len())).is_some()
    }

    /// As [`take`](Self::take), for a mark that may have spaces inside it.
    pub fn take_spaced(&mut self, mark: &str) -> bool {
        let rest = mark.chars().try_fold(self.rest, |rest, c| rest.strip_prefix(c).map(str::trim_start));
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    pub fn name(&mut self) -> Option<Span> {
        self.peek().is_some_and(|c| c.is_ascii_alphabetic()).then(|| self.advance(run(self.rest, is_word)))
    }

    pub fn digits(&mut self) -> Option<Span> {
        let length = run(self.rest, |c| c.is_ascii_digit());
        (length > 0).then(|| self.advance(length))
    }

    /// Takes `{path}`, and gives the place of the path.
    pub fn hole(&mut self) -> Option<Span> {
        let mut cursor = self.clone();
        if !cursor.take("{") || !cursor.peek().is_some_and(|c| c == '_' || is_xid_start(c)) {
            return None;
        }
        let mut rest = cursor.rest.trim_start_matches(is_xid_continue);
        while let Some(next) = rest.strip_prefix('.').or_else(|| rest.strip_prefix("::")) {
            rest = next.strip_prefix(is_xid_continue)?.trim_start_matches(is_xid_continue);
        }
        let path = cursor.advance(cursor.rest.len() - rest.len());
        cursor.take("}").then(|| *self = cursor).map(|()| path)
    }

    /// Whether a number starts here, be it well formed or not.
    pub fn sees_number(&self) -> bool {
        self.peek().is_some_and(|c| c.is_ascii_digit() || c == '{')
    }

    /// Whether a number and `*` come next.
    pub fn sees_factor(&self) -> bool {
        let mut cursor = self.clone();
        cursor.digits().or_else(|| cursor.hole()).is_some() && cursor.take("*")
    }
}

/// The bytes at the start of `text` whose characters pass `test`.
fn run(text: &str, test: impl Fn(char) -> bool) -> usize {
    text.len() - text.trim_start_matches(test).len()
}
