//! The text of a [`Shape`], which is a declaration that holds only sizes.

use std::fmt;
use std::str::FromStr;

use super::Spec;
use super::syntax::{Axis, Form};
use crate::{Error, Kind, Shape};

fn parse(text: &str) -> Result<Shape, Error> {
    let spec = Spec::parse_declaration(text)?;
    spec.require_sizes()?;
    spec.require_filled()?;
    let size = |axis: &Axis| if let Form::Fixed(size) = axis.0 { spec.value(size) } else { None };
    let [batch, input, output] =
        Kind::WRITTEN.map(|kind| spec.row(0, kind).iter().filter_map(size).collect::<Vec<_>>());
    Shape::new(&batch, &input, &output).checked()
}

impl FromStr for Shape {
    type Err = ParseShapeError;

    fn from_str(text: &str) -> Result<Shape, ParseShapeError> {
        parse(text).map_err(ParseShapeError)
    }
}

/// A shape equals any text that parses to it.
impl PartialEq<&str> for Shape {
    fn eq(&self, text: &&str) -> bool {
        text.parse::<Shape>().is_ok_and(|other| *self == other)
    }
}

/// Why a text is not a [`Shape`]: it is malformed, or past the limits of a tensor.
#[derive(Clone, PartialEq, Eq)]
pub struct ParseShapeError(Error);

impl fmt::Display for ParseShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The same text as `Display`, since this is what `main` and `unwrap` print.
impl fmt::Debug for ParseShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ParseShapeError {}

#[doc(hidden)]
impl From<ParseShapeError> for Error {
    fn from(error: ParseShapeError) -> Error {
        error.0
    }
}
