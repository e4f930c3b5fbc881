//! From text to [`Syntax`], in one pass. What a grammar says badly, such as "a label stands once in an axis", is in
//! `validate.rs`.
//!
//! ```text
//! spec    = side (";" side)* ("=>" side)?
//! side    = (row "|")? (row "->")? row
//! row     = (axis ("," axis)* ","?)?          where commas separate the axes, as in every declaration
//!         | (letter | digit | "_" | dots)*    where each character is an axis
//! axis    = "_" | dots | "[" label "]" | "(" member ("," member)* ")" | part ("^" part)*
//!         | scaled ("+" number)? | scaled ("<" | "~"? "="?) "+" scaled ("-" number)?
//! member  = label | dots
//! part    = label | number
//! scaled  = (number "*")? label
//! label   = name (":" number)?
//! dots    = "..." | ".." name ".."
//! number  = digits | "{" path "}"
//! ```
//!
//! Spaces may stand anywhere but inside a name, digits, a path or `=>`.

use std::collections::BTreeMap;

use super::cursor::Cursor;
use super::explain::{Wanted, explain};
use super::syntax::{Axis, Edges, Form, Number, Pin, Role, RowName, Side, Span, Syntax};
use crate::limits::{MAX_CELLS, MAX_ROW_VARIABLES, MAX_SIDE_BYTES, MAX_SPEC_BYTES};
use crate::{Error, ErrorKind, Kind};

/// Whether commas separate the axes of this spec. Otherwise each character is an axis.
pub(super) fn uses_names(text: &str) -> bool {
    text.contains([',', '*', '+', '^', '(', ':', '{', '['])
}

/// Whether a name may hold this character.
pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(super) fn spec(text: &str) -> Result<Syntax, Error> {
    parse(text, uses_names(text))
}

pub(super) fn declaration(text: &str) -> Result<Syntax, Error> {
    let syntax = parse(text, true)?;
    if let [first, _, ..] = syntax.sides[..] {
        let rest = Span::new(first.1.1 as usize..text.trim_end().len());
        let message = "this is one shape, `batch | input -> output`, so it has no `;` or `=>`";
        return Err(Error::new(ErrorKind::Syntax, message).in_spec(text, &[rest]));
    }
    Ok(Syntax { role: Role::Declaration, ..syntax })
}

fn parse(text: &str, uses_names: bool) -> Result<Syntax, Error> {
    if text.len() > MAX_SPEC_BYTES {
        let message = format!("a spec has at most {MAX_SPEC_BYTES} bytes, and this one has {}", text.len());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    if let Some(side) =
        text.split(';').flat_map(|part| part.split("=>")).find(|side| side.len() > MAX_SIDE_BYTES)
    {
        let message = format!(
            "a shape, or one side of a spec, has at most {MAX_SIDE_BYTES} bytes, and this one has {}",
            side.len()
        );
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let syntax = Syntax { text: text.into(), ..Syntax::default() };
    let mut parser = Parser {
        text,
        cursor: Cursor::new(text),
        uses_names,
        syntax,
        labels: BTreeMap::new(),
        holes: BTreeMap::new(),
    };
    parser.side()?;
    while parser.cursor.take(";") {
        parser.side()?;
    }
    if parser.cursor.take("=>") {
        parser.syntax.role = Role::Operation;
        parser.side()?;
    }
    if parser.cursor.rest().is_empty() { Ok(parser.syntax) } else { Err(parser.stuck(Wanted::Other)) }
}

/// The position of `span`'s text in `table`, to which it is added if it is new. `known` finds the entries by name.
fn intern<'t>(text: &'t str, table: &mut Vec<Span>, known: &mut BTreeMap<&'t str, u32>, span: Span) -> u32 {
    let (name, next) = (&text[span.range()], table.len() as u32);
    let position = if name == "_" { next } else { *known.entry(name).or_insert(next) };
    if position == next {
        table.push(span);
    }
    position
}

/// Each method reads one rule of the grammar, and adds it to the tables.
struct Parser<'t> {
    text: &'t str,
    cursor: Cursor<'t>,
    uses_names: bool,
    syntax: Syntax,
    labels: BTreeMap<&'t str, u32>,
    holes: BTreeMap<&'t str, u32>,
}

impl Parser<'_> {
    fn stuck(&self, wanted: Wanted) -> Error {
        explain(&self.syntax.text, self.cursor.at(), wanted)
    }

    fn malformed(&self, message: &str, span: Span) -> Error {
        Error::new(ErrorKind::Syntax, message).in_spec(&self.syntax.text, &[span])
    }

    fn expect(&mut self, mark: &str, wanted: Wanted) -> Result<(), Error> {
        if self.cursor.take_spaced(mark) { Ok(()) } else { Err(self.stuck(wanted)) }
    }

    fn side(&mut self) -> Result<(), Error> {
        let start = self.cursor.at();
        let mut bounds = [self.syntax.axes.len() as u32; 4];
        for (kind, mark) in Kind::WRITTEN.into_iter().zip(["|", "->", ""]) {
            if kind == Kind::Output || kind == self.kind_of_row() {
                if self.uses_names { self.row_of_names(kind) } else { self.row_of_letters(kind) }?;
                self.expect(mark, Wanted::Other)?;
            }
            bounds[kind as usize + 1] = self.syntax.axes.len() as u32;
        }
        self.syntax.sides.push(Side(bounds, self.cursor.since(start)));
        Ok(())
    }

    /// The mark after a row tells its kind, after which `...` is named.
    fn kind_of_row(&self) -> Kind {
        let row = self.cursor.rest().split_inclusive(['|', '>', ';']).next().unwrap_or_default();
        match row.as_bytes() {
            [.., b'|'] => Kind::Batch,
            [.., b'>'] if !row.ends_with("=>") => Kind::Input,
            _ => Kind::Output,
        }
    }

    fn row_of_letters(&mut self, kind: Kind) -> Result<(), Error> {
        while let Some(first) = self.cursor.peek().filter(|&c| is_word(c) || c == '.') {
            let start = self.cursor.at();
            let form = match first {
                '.' => self.dots(kind)?,
                '0'..='9' => {
                    self.cursor.advance(1);
                    Form::Fixed(Number::Literal(first as usize - '0' as usize))
                }
                _ => self.letter(),
            };
            self.syntax.axes.push(Axis(form, self.cursor.since(start)));
        }
        Ok(())
    }

    fn row_of_names(&mut self, kind: Kind) -> Result<(), Error> {
        let starts_axis = |c: char| is_word(c) || ".([{".contains(c);
        while self.cursor.peek().is_some_and(starts_axis) {
            let axis = self.spanned(|parser| parser.axis(kind))?;
            self.syntax.axes.push(axis);
            if !self.cursor.take(",") && self.cursor.peek().is_some_and(starts_axis) {
                return Err(self.stuck(Wanted::Comma));
            }
        }
        Ok(())
    }

    fn spanned(&mut self, read: impl FnOnce(&mut Self) -> Result<Form, Error>) -> Result<Axis, Error> {
        let start = self.cursor.at();
        Ok(Axis(read(self)?, self.cursor.since(start)))
    }

    fn axis(&mut self, kind: Kind) -> Result<Form, Error> {
        if self.cursor.take("(") {
            return self.group(kind);
        }
        if self.cursor.take("[") {
            let label = self.label(Wanted::CloseBracket)?;
            return self.expect("]", Wanted::CloseBracket).map(|()| Form::Bracketed(label));
        }
        match self.cursor.peek() {
            Some('_') => Ok(self.letter()),
            Some('.') => self.dots(kind),
            _ if self.cursor.sees_factor() => {
                let start = self.cursor.at();
                let (stride, label) = self.scaled()?;
                let position = self.position(start, stride, label)?;
                Ok(position.unwrap_or(Form::Strided { stride, label, offset: Number::Literal(0) }))
            }
            _ => match self.spanned(Self::part)? {
                first if self.cursor.peek() == Some('^') => self.parts(first),
                Axis(plain @ Form::Label(label), span) => {
                    Ok(self.position(span.0 as usize, Number::Literal(1), label)?.unwrap_or(plain))
                }
                Axis(number, _) => Ok(number),
            },
        }
    }

    /// The axis that starts with `stride*outer`, if an offset or the rest of a window follows that.
    fn position(&mut self, start: usize, stride: Number, outer: u32) -> Result<Option<Form>, Error> {
        let Some(sign) =
            ["+", "<+", "=+", "~+", "~=+"].into_iter().find(|sign| self.cursor.take_spaced(sign))
        else {
            return Ok(None);
        };
        if sign == "+" && self.cursor.sees_number() && !self.cursor.sees_factor() {
            return Ok(Some(Form::Strided { stride, label: outer, offset: self.number()? }));
        }
        let edges = Edges { centred: sign.contains('='), loose: sign.contains('~') };
        let (dilation, inner) = self.scaled()?;
        let is_padded = !self.cursor.clone().take_spaced("->") && self.cursor.take("-");
        let padding = if is_padded { self.number()? } else { Number::Literal(0) };
        if edges.centred && is_padded {
            return Err(self
                .malformed("a window with `=+` chooses its own padding", self.cursor.since(start))
                .with_note("remove the `=` to state the padding, or remove the padding"));
        }
        Ok(Some(Form::Window { stride, outer, edges, dilation, inner, padding }))
    }

    fn group(&mut self, kind: Kind) -> Result<Form, Error> {
        let start = self.syntax.members.len();
        loop {
            let member = self.spanned(|parser| match parser.cursor.peek() {
                Some('.') => parser.dots(kind),
                _ => parser.label(Wanted::Other).map(Form::Label),
            })?;
            self.syntax.members.push(member);
            if !self.cursor.take(",") {
                self.expect(")", Wanted::CommaOrClose)?;
                return Ok(Form::Group(Span::new(start..self.syntax.members.len())));
            }
        }
    }

    fn parts(&mut self, first: Axis) -> Result<Form, Error> {
        let start = self.syntax.members.len();
        self.syntax.members.push(first);
        while self.cursor.take("^") {
            let part = self.spanned(Self::part)?;
            self.syntax.members.push(part);
        }
        Ok(Form::Parts(Span::new(start..self.syntax.members.len())))
    }

    fn part(&mut self) -> Result<Form, Error> {
        match self.cursor.sees_number() {
            true => self.number().map(Form::Fixed),
            false => self.label(Wanted::Other).map(Form::Label),
        }
    }

    fn scaled(&mut self) -> Result<(Number, u32), Error> {
        if !self.cursor.sees_factor() {
            return Ok((Number::Literal(1), self.label(Wanted::Label)?));
        }
        let start = self.cursor.at();
        let (factor, span) = (self.number()?, self.cursor.since(start));
        self.cursor.take("*");
        let label = self.label(Wanted::Label)?;
        match self.syntax.text.as_bytes()[span.range()] {
            [b'0', _, ..] => Err(self.malformed("a stride or a dilation does not start with `0`", span)),
            _ => Ok((factor, label)),
        }
    }

    /// A label of one character, or `_`.
    fn letter(&mut self) -> Form {
        Form::Label(intern(self.text, &mut self.syntax.labels, &mut self.labels, self.cursor.advance(1)))
    }

    fn label(&mut self, wanted: Wanted) -> Result<u32, Error> {
        let name = self.cursor.name().ok_or_else(|| self.stuck(wanted))?;
        let label = intern(self.text, &mut self.syntax.labels, &mut self.labels, name);
        if self.cursor.take(":") {
            let size = self.number()?;
            self.syntax.pins.push(Pin(label, size, self.cursor.since(name.0 as usize)));
        }
        Ok(label)
    }

    fn dots(&mut self, kind: Kind) -> Result<Form, Error> {
        let mut cursor = self.cursor.clone();
        let row = if cursor.take_spaced("...") {
            Some(RowName::Dots(kind))
        } else {
            let name = cursor.take_spaced("..").then(|| cursor.name()).flatten();
            name.filter(|_| cursor.take_spaced("..")).map(RowName::Named)
        };
        let row = row.ok_or_else(|| self.stuck(Wanted::Other))?;
        self.cursor = cursor;
        let Syntax { text, rows, .. } = &mut self.syntax;
        let known = rows.iter().position(|other| other.in_text(text) == row.in_text(text));
        if known.is_none() && rows.len() == MAX_ROW_VARIABLES {
            return Err(Error::new(
                ErrorKind::Limit,
                format!("a spec has at most {MAX_ROW_VARIABLES} row variables"),
            ));
        }
        Ok(Form::Row(known.unwrap_or_else(|| {
            rows.push(row);
            rows.len() - 1
        }) as u32))
    }

    fn number(&mut self) -> Result<Number, Error> {
        if let Some(path) = self.cursor.hole() {
            return Ok(Number::Hole(intern(self.text, &mut self.syntax.holes, &mut self.holes, path)));
        }
        let digits = self.cursor.digits().ok_or_else(|| self.stuck(Wanted::Other))?;
        match self.syntax.text[digits.range()].parse() {
            Ok(value) if value <= MAX_CELLS => Ok(Number::Literal(value)),
            _ => Err(Error::new(
                ErrorKind::Limit,
                format!("this number is too large: the limit is 2^{}", MAX_CELLS.ilog2()),
            )
            .in_spec(&self.syntax.text, &[digits])),
        }
    }
}
