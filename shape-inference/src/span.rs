//! Places in a spec.

use std::ops::Range;

/// A range of bytes in the text of a spec, or of entries in one of the tables of a [`Syntax`](crate::syntax::Syntax).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span(pub u32, pub u32);

impl Span {
    pub(crate) fn new(range: Range<usize>) -> Span {
        Span(range.start as u32, range.end as u32)
    }

    /// The same range, to index with.
    pub fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }

    pub(crate) fn covers(self, other: Span) -> bool {
        self.0 <= other.0 && other.1 <= self.1
    }

    /// Whether a caret stands under this byte. An empty span gets one too.
    pub(crate) fn marks(self, at: usize) -> bool {
        at == self.0 as usize || self.range().contains(&at)
    }
}
