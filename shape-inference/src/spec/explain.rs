//! The message for a text that the grammar refuses.

use super::parse::is_word;
use super::syntax::Span;
use crate::{Error, ErrorKind};

/// What would have let the parser go on, where the text around does not tell.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Comma,
    CommaOrClose,
    CloseBracket,
    /// The label of a stride or of a window.
    Label,
    Other,
}

/// Says in the user's terms why the parser stopped at the byte `at`.
pub(super) fn explain(text: &str, at: usize, wanted: Wanted) -> Error {
    let (before, rest) = (text[..at].trim_end(), &text[at..]);
    let found = ["=>", "->", "...", ".."].into_iter().find(|token| rest.starts_with(token));
    let found = found.unwrap_or(&rest[..rest.chars().next().map_or(0, char::len_utf8)]);
    let message = match found {
        "" => "this spec ends too early".into(),
        "\"" | "'" | "\\" => format!("unexpected `{found}`"),
        _ => format!("unexpected `{}`", found.escape_debug()),
    };
    let in_group = before.rfind('(') > before.rfind(')');
    let note = match found {
        "=>" if before.contains("=>") => "a spec has one `=>`",
        ";" if before.contains("=>") => "a spec has one result",
        "{" => "a hole is a variable or a field, such as `{size}` or `{self.size}`",
        "_" if !before.ends_with(is_word) => "`_` stands only for a whole axis",
        "." | ".." => "a row variable is `...` or `..name..`",
        "-" => "padding follows a window, as in `o+k-1`; the input row ends with `->`",
        "*" => "a stride is a number before its label, as in `2*i`; a product of labels is a group, `(a, b)`",
        _ if found.starts_with(char::is_alphabetic) && !found.is_ascii() => {
            "a label is made of ASCII letters"
        }
        _ if matches!(wanted, Wanted::Comma | Wanted::CommaOrClose)
            && found.starts_with(|c| is_word(c) || "([.".contains(c)) =>
        {
            "axes are separated by commas"
        }
        _ if wanted == Wanted::CommaOrClose => "a group ends with `)`",
        _ if wanted == Wanted::CloseBracket => "a bracketed axis is one label, as in `[v]`",
        _ if in_group => "a group holds labels, as in `(h:4, d)`",
        _ if before.ends_with(':') => {
            "a pin is a number, as in `k:3`, or inside the macro a hole, as in `k:{size}`"
        }
        _ if wanted == Wanted::Label && (!before.ends_with('+') || found.starts_with(is_word)) => {
            "a label belongs here"
        }
        _ if before.ends_with('-') => "padding is a number, as in `o+k-1`",
        _ if before.ends_with(['+', '^']) => "a label or a number belongs here",
        "|" | "->" => "each side is written `batch | input -> output`, and `=>` comes before the result",
        "=" | ">" => "`=>` comes before the result, and `->` between the input and output rows",
        "," => "an axis belongs before this comma",
        _ => "an axis is a label, a number, `_`, `...`, `(a, b)`, `a^b`, `2*i+1` or a window such as `2*o+k`",
    };
    Error::new(ErrorKind::Syntax, message).in_spec(text, &[Span::new(at..at + found.len())]).with_note(note)
}
