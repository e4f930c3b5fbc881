//! The parsed form of a spec: flat tables of `Copy` values, which refer to each other and to the text by position.

use crate::Kind;
pub use crate::span::Span;

/// A number in a spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    /// Digits.
    Literal(usize),
    /// `{name}`: an entry of [`Syntax::holes`].
    Hole(u32),
}

/// How a window meets the ends of its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edges {
    /// `=`: padded by half the span.
    pub centred: bool,
    /// `~`: up to a stride less one cells may be left over.
    pub loose: bool,
}

/// What an axis is. A `u32` is an entry of [`Syntax::labels`] unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// `i` or `_`.
    Label(u32),
    /// `[v]`: the positions come from data.
    Bracketed(u32),
    /// A position in a spec, a size in a declaration, or a skipped part.
    Fixed(Number),
    /// `stride*label+offset`.
    #[allow(missing_docs)]
    Strided { stride: Number, label: u32, offset: Number },
    /// `stride*outer+dilation*inner-padding`.
    #[allow(missing_docs)]
    Window { stride: Number, outer: u32, edges: Edges, dilation: Number, inner: u32, padding: Number },
    /// `(a, b)`: entries of [`Syntax::members`], each a label or a row variable.
    Group(Span),
    /// `a^b^3`: entries of [`Syntax::members`], each a label or a number.
    Parts(Span),
    /// `...` or `..name..`: an entry of [`Syntax::rows`].
    Row(u32),
}

/// An axis, or a member of one, and its place in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis(pub Form, pub Span);

/// The row variable of a row, and its place in the text.
pub(crate) fn row_variable(row: &[Axis]) -> Option<(u32, Span)> {
    row.iter().find_map(|axis| if let Form::Row(variable) = axis.0 { Some((variable, axis.1)) } else { None })
}

/// `label:size`, and its place in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pin(pub u32, pub Number, pub Span);

/// The name of a row variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowName {
    /// `...`, which is named after the kind of its row.
    Dots(Kind),
    /// `..name..`, and where the name is in the text.
    Named(Span),
}

impl RowName {
    pub(crate) fn in_text(self, text: &str) -> &str {
        match self {
            RowName::Dots(kind) => kind.name(),
            RowName::Named(span) => &text[span.range()],
        }
    }
}

/// An operand or the result: where its batch, input and output rows start in [`Syntax::axes`] and where the last
/// ends, then its place in the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Side(pub [u32; 4], pub Span);

/// What a text is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// `operand; operand => result`.
    Operation,
    /// `operand; operand`, as `softmax` and `put` take.
    #[default]
    OperandsOnly,
    /// One shape, in which a number is a size.
    Declaration,
}

/// A parsed text.
#[derive(Debug, Default)]
pub struct Syntax {
    /// The text as it was written.
    pub text: String,
    /// What the text is for.
    pub role: Role,
    /// The operands, then the result if there is one.
    pub sides: Vec<Side>,
    /// The axes of all sides, as they are written.
    pub axes: Vec<Axis>,
    /// The members of groups and the parts of `^` axes.
    pub members: Vec<Axis>,
    /// Where each label first stands. Every `_` is a label of its own.
    pub labels: Vec<Span>,
    /// The row variables.
    pub rows: Vec<RowName>,
    /// The pins.
    pub pins: Vec<Pin>,
    /// Where the name in each distinct hole first stands.
    pub holes: Vec<Span>,
}
