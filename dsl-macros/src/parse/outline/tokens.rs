//! Splits source text into tokens.
//!
//! The compiler's own lexer tells a macro no positions, and a whole parser takes too long in a macro that is built
//! without optimisation. Text that is not Rust gives some tokens all the same; the compiler reports it.

use std::ops::Range;

pub struct Tokens {
    source: String,
    tokens: Vec<Token>,
    /// Where each line starts.
    lines: Vec<usize>,
}

struct Token {
    start: usize,
    end: usize,
    /// The last token of the group that this one opens, or else itself.
    last: usize,
}

impl Tokens {
    pub fn of(source: &str) -> Tokens {
        let source = source.trim_start_matches('\u{feff}').to_owned();
        let (bytes, mut tokens, mut open, mut start) =
            (source.as_bytes(), Vec::<Token>::new(), Vec::new(), 0);
        while start < bytes.len() {
            if bytes[start].is_ascii_whitespace() {
                start += 1;
                continue;
            }
            let rest = &source[start..];
            let comment = comment_length(rest);
            let end = source.ceil_char_boundary(start + comment.unwrap_or_else(|| token_length(rest)));
            if comment.is_none() {
                let at = tokens.len();
                tokens.push(Token { start, end, last: at });
                match bytes[start] {
                    b'(' | b'[' | b'{' => open.push(at),
                    b')' | b']' | b'}' => open.pop().into_iter().for_each(|first| tokens[first].last = at),
                    _ => {}
                }
            }
            start = end;
        }
        let lines = std::iter::once(0).chain(source.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Tokens { source, tokens, lines }
    }

    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// The text of a token, which is empty past the end.
    pub fn word(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| &self.source[token.start..token.end])
    }

    /// The identifier at `at`, without its `r#`.
    pub fn name(&self, at: usize) -> Option<&str> {
        let name = self.word(at).trim_start_matches("r#");
        (name.bytes().all(is_in_word) && name.starts_with(|first: char| !first.is_ascii_digit()))
            .then_some(name)
    }

    /// The token after this one, or after the group that it opens.
    pub fn after(&self, at: usize) -> usize {
        self.tokens.get(at).map_or(at, |token| token.last) + 1
    }

    pub fn text(&self, tokens: Range<usize>) -> &str {
        let tokens = self.tokens.get(tokens).unwrap_or_default();
        tokens.first().zip(tokens.last()).map_or("", |(first, last)| &self.source[first.start..last.end])
    }

    /// Whether anything stands between this token and the next.
    pub fn is_spaced(&self, at: usize) -> bool {
        self.tokens.get(at + 1).is_none_or(|next| next.start > self.tokens[at].end)
    }

    /// The token that starts at this line and character, both counted from 1.
    pub fn at(&self, line: usize, column: usize) -> Option<usize> {
        let start = *self.lines.get(line.checked_sub(1)?)?;
        let (offset, _) = self.source[start..].char_indices().nth(column.checked_sub(1)?)?;
        self.tokens.binary_search_by_key(&(start + offset), |token| token.start).ok()
    }

    pub fn line(&self, at: usize) -> usize {
        self.lines.partition_point(|&start| self.tokens.get(at).is_some_and(|token| start <= token.start))
    }
}

fn is_in_word(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | 0x80..)
}

fn comment_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    match bytes {
        [b'/', b'/', ..] => Some(text.find('\n').unwrap_or(text.len())),
        [b'/', b'*', ..] => {
            let (mut at, mut depth) = (2, 1);
            while depth > 0 && at < bytes.len() {
                (at, depth) = match bytes[at..] {
                    [b'/', b'*', ..] => (at + 2, depth + 1),
                    [b'*', b'/', ..] => (at + 2, depth - 1),
                    _ => (at + 1, depth),
                };
            }
            Some(at)
        }
        _ => None,
    }
}

fn token_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let word_end = |mut at: usize| {
        while at < bytes.len() && is_in_word(bytes[at]) {
            at += 1;
        }
        at
    };
    match bytes {
        [b'"', ..] | [b'\'', b'\\', ..] => {
            let mut at = 1;
            while at < bytes.len() && bytes[at] != bytes[0] {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            at + 1
        }
        [b'\'', ..] => match text.char_indices().nth(2) {
            Some((at, '\'')) => at + 1,
            _ => word_end(1),
        },
        [b':', b':', ..] | [b'-' | b'=', b'>', ..] => 2,
        [b'r', b'"' | b'#', ..] | [b'b' | b'c', b'r', b'"' | b'#', ..] => {
            let start = word_end(0);
            let hashes = bytes[start..].iter().take_while(|&&byte| byte == b'#').count();
            let Some(inside) = text[start + hashes..].strip_prefix('"') else {
                return word_end(start + hashes);
            };
            let end = format!("\"{}", "#".repeat(hashes));
            inside.find(&end).map_or(text.len(), |at| text.len() - inside.len() + at + end.len())
        }
        _ => word_end(0).max(1),
    }
}

#[cfg(test)]
mod tests {
    use super::Tokens;

    #[test]
    fn literals_and_comments_hide_their_braces() {
        let tokens = Tokens::of(
            r####"é { '{' '\'' 'a "\"}" br#"}"\"# /* } /* } */ */ r#fn // }
            -> } x"####,
        );
        let words = Vec::from_iter((0..tokens.len()).map(|at| tokens.word(at)));
        assert_eq!(
            words,
            ["é", "{", "'{'", r"'\''", "'a", r#""\"}""#, r##"br#"}"\"#"##, "r#fn", "->", "}", "x"]
        );
        assert_eq!(
            (tokens.after(1), tokens.name(7), tokens.at(1, 3), tokens.line(8)),
            (10, Some("fn"), Some(1), 2)
        );
    }
}
