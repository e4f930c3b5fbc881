//! The checks of a spec that need no shapes.

use einfach_shape_inference::{self as inference, ErrorKind, Spec};
use syn::{Error, LitStr, Result};

use crate::parse::literal::hole_value;
use crate::parse::names::Rule;
use crate::parse::steps::{Notation, Use};

pub fn declaration(shape: &LitStr) -> Result<Spec> {
    let parsed = Spec::parse_declaration(&shape.value()).and_then(|spec| with_valid_holes(spec, shape));
    parsed.map_err(|error| Error::new(shape.span(), error))
}

/// The spec of an operation or the shape of a new tensor, if it is written out and suits the operation.
pub fn of_use(used: &Use) -> Result<Option<Spec>> {
    let Some(Notation { text, .. }) = &used.spec else { return Ok(None) };
    if used.rule == Rule::Made {
        let shape = declaration(text)?;
        return shape.require_sizes().map(|()| Some(shape)).map_err(|error| Error::new(text.span(), error));
    }
    let checked = Spec::parse(&text.value()).and_then(|spec| {
        let count = used.operands.as_ref().map_or(spec.operand_count(), Vec::len);
        match used.rule {
            Rule::Spec => spec.check_contraction(count)?,
            Rule::Concat => spec.check_concat(count)?,
            Rule::Take => spec.require_result().and(spec.check_table(count, 1))?,
            Rule::Put => spec.require_no_result().and(spec.check_table(count, 2))?,
            _ => spec.check_side()?,
        }
        with_valid_holes(spec, text)
    });
    checked.map(Some).map_err(|error| Error::new(text.span(), error))
}

fn with_valid_holes(spec: Spec, text: &LitStr) -> std::result::Result<Spec, inference::Error> {
    let invalid = spec.holes().position(|hole| hole_value(hole, text).is_none());
    match invalid {
        Some(hole) => {
            let message = "a hole holds a variable, a field or a constant";
            Err(spec.error(ErrorKind::Syntax, message, &[spec.syntax().holes[hole]]))
        }
        None => Ok(spec),
    }
}
