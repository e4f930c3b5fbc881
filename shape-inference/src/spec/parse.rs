//! From text to [`Syntax`].

use pest::Parser;
use pest::iterators::Pair;

use super::explain::explain;
use super::syntax::{Axis, Edges, Form, Number, Pin, Role, RowName, Side, Span, Syntax};
use crate::limits::{MAX_CELLS, MAX_SPEC_BYTES};
use crate::{Error, ErrorKind, Kind, Shape, Spec};

#[derive(pest_derive::Parser)]
#[grammar = "spec/notation.pest"]
pub(super) struct Notation;

/// Whether commas separate the axes of this spec. Otherwise each character is an axis.
pub(super) fn uses_names(text: &str) -> bool {
    text.contains([',', '*', '+', '^', '(', ':', '{', '['])
}

/// Whether a name may hold this character.
pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(super) fn spec(text: &str) -> Result<Syntax, Error> {
    build(text, if uses_names(text) { Rule::names } else { Rule::letters })
}

pub(super) fn declaration(text: &str) -> Result<Syntax, Error> {
    let syntax = build(text, Rule::names)?;
    if let [first, _, ..] = syntax.sides[..] {
        let rest = Span::new(first.1.1.into()..text.trim_end().len());
        let message = "this is one shape, `batch | input -> output`, so it has no `;` or `=>`";
        return Err(Error::new(ErrorKind::Syntax, message).in_spec(text, &[rest]));
    }
    Ok(Syntax { role: Role::Declaration, ..syntax })
}

pub(crate) fn shape(text: &str) -> Result<Shape, Error> {
    let spec = Spec::parse_declaration(text)?;
    spec.require_sizes()?;
    spec.require_filled()?;
    let size = |axis: &Axis| if let Form::Fixed(size) = axis.0 { spec.value(size) } else { None };
    let [batch, input, output] =
        Kind::WRITTEN.map(|kind| spec.row(0, kind).iter().filter_map(size).collect::<Vec<_>>());
    Shape::new(&batch, &input, &output).checked()
}

fn build(text: &str, start: Rule) -> Result<Syntax, Error> {
    if text.len() > MAX_SPEC_BYTES {
        let message = format!("a spec has at most {MAX_SPEC_BYTES} bytes, and this one has {}", text.len());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    let mut syntax = Syntax { text: text.into(), ..Syntax::default() };
    for pair in Notation::parse(start, text).map_err(|error| explain(text, &error))? {
        match pair.as_rule() {
            Rule::names_side | Rule::letters_side => syntax.side(pair)?,
            Rule::yields => syntax.role = Role::Operation,
            _ => {}
        }
    }
    Ok(syntax)
}

type Node<'t> = Pair<'t, Rule>;

/// A rule that ends in something optional takes the spaces before it too.
fn span_of(node: &Node) -> Span {
    let start = node.as_span().start();
    Span::new(start..start + node.as_str().trim_end().len())
}

fn only_child(node: Node) -> Node {
    node.into_inner().next().expect("the grammar gives this rule a child")
}

/// The position of `span`'s text in `table`, to which it is added if it is new.
fn intern(text: &str, table: &mut Vec<Span>, span: Span) -> u16 {
    let name = &text[span.range()];
    let known = table.iter().position(|other| name != "_" && text[other.range()] == *name);
    known.unwrap_or_else(|| {
        table.push(span);
        table.len() - 1
    }) as u16
}

/// Each method adds to the tables what one rule of the grammar has matched.
impl Syntax {
    fn side(&mut self, node: Node) -> Result<(), Error> {
        let span = span_of(&node);
        let children = node.into_inner();
        let has = |rule| children.clone().any(|child| child.as_rule() == rule);
        let after_bar = if has(Rule::arrow) { Kind::Input } else { Kind::Output };
        let mut kind = if has(Rule::bar) { Kind::Batch } else { after_bar };
        let mut bounds = [self.axes.len() as u16; 4];
        for child in children {
            match child.as_rule() {
                Rule::bar => kind = after_bar,
                Rule::arrow => kind = Kind::Output,
                Rule::comma => {}
                _ => {
                    let axis = self.axis(child, kind)?;
                    self.axes.push(axis);
                    bounds[kind as usize + 1..].fill(self.axes.len() as u16);
                }
            }
        }
        self.sides.push(Side(bounds, span));
        Ok(())
    }

    fn axis(&mut self, node: Node, kind: Kind) -> Result<Axis, Error> {
        let span = span_of(&node);
        let form = match node.as_rule() {
            Rule::letter | Rule::blank => Form::Label(intern(&self.text, &mut self.labels, span)),
            Rule::label => Form::Label(self.label(node)?),
            Rule::plain => Form::Label(self.label(only_child(node))?),
            Rule::bracketed => Form::Bracketed(self.label(only_child(node))?),
            Rule::row_variable => Form::Row(self.row_variable(node, kind)),
            Rule::group => Form::Group(self.add_members(node, kind)?),
            Rule::parts => Form::Parts(self.add_members(node, kind)?),
            Rule::strided => {
                let mut children = node.into_inner();
                let (stride, label) = self.scaled(children.next())?;
                Form::Strided { stride, label, offset: self.number_or(children.next(), 0)? }
            }
            Rule::window => self.window(node)?,
            _ => Form::Fixed(self.number(node)?),
        };
        Ok(Axis(form, span))
    }

    fn window(&mut self, node: Node) -> Result<Form, Error> {
        let span = span_of(&node);
        let mut children = node.into_inner();
        let (stride, outer) = self.scaled(children.next())?;
        let sign = children.next().map_or("", |sign| sign.as_str());
        let edges = Edges { centred: sign.contains('='), loose: sign.contains('~') };
        let (dilation, inner) = self.scaled(children.next())?;
        let padding = children.next();
        if edges.centred && padding.is_some() {
            return Err(Error::new(ErrorKind::Syntax, "a window with `=+` chooses its own padding")
                .in_spec(&self.text, &[span])
                .with_note("remove the `=` to state the padding, or remove the padding"));
        }
        Ok(Form::Window { stride, outer, edges, dilation, inner, padding: self.number_or(padding, 0)? })
    }

    fn add_members(&mut self, node: Node, kind: Kind) -> Result<Span, Error> {
        let start = self.members.len();
        for child in node.into_inner().filter(|child| !matches!(child.as_rule(), Rule::comma | Rule::close)) {
            let member = self.axis(child, kind)?;
            self.members.push(member);
        }
        Ok(Span::new(start..self.members.len()))
    }

    fn scaled(&mut self, node: Option<Node>) -> Result<(Number, u16), Error> {
        let mut children = node.expect("the grammar gives this rule a child").into_inner();
        let label = children.next_back().expect("the grammar ends this rule with a label");
        let factor = children.next();
        if let Some(factor) = factor.as_ref().filter(|n| n.as_str().len() > 1 && n.as_str().starts_with('0'))
        {
            return Err(Error::new(ErrorKind::Syntax, "a stride or a dilation does not start with `0`")
                .in_spec(&self.text, &[span_of(factor)]));
        }
        Ok((self.number_or(factor, 1)?, self.label(label)?))
    }

    fn label(&mut self, node: Node) -> Result<u16, Error> {
        let span = span_of(&node);
        let mut children = node.into_inner();
        let name = children.next().expect("the grammar starts a label with its name");
        let label = intern(&self.text, &mut self.labels, span_of(&name));
        if let Some(size) = children.next() {
            let size = self.number(size)?;
            self.pins.push(Pin(label, size, span));
        }
        Ok(label)
    }

    fn row_variable(&mut self, node: Node, kind: Kind) -> u16 {
        let row = node.into_inner().next().map_or(RowName::Dots(kind), |name| RowName::Named(span_of(&name)));
        let name = row.in_text(&self.text);
        self.rows.iter().position(|other| other.in_text(&self.text) == name).unwrap_or_else(|| {
            self.rows.push(row);
            self.rows.len() - 1
        }) as u16
    }

    fn number_or(&mut self, node: Option<Node>, default: usize) -> Result<Number, Error> {
        node.map_or(Ok(Number::Literal(default)), |node| self.number(node))
    }

    fn number(&mut self, node: Node) -> Result<Number, Error> {
        if node.as_rule() == Rule::hole {
            return Ok(Number::Hole(intern(&self.text, &mut self.holes, span_of(&only_child(node)))));
        }
        match node.as_str().parse() {
            Ok(value) if value <= MAX_CELLS => Ok(Number::Literal(value)),
            _ => Err(Error::new(ErrorKind::Limit, "this number is too large: the limit is 2^48")
                .in_spec(&self.text, &[span_of(&node)])),
        }
    }
}
