//! A literal with holes, given to a function that may be einfach's or another's.

use std::fmt;
use std::ops::Deref;

use einfach_shape_inference::syntax::{Form, Number};
use einfach_shape_inference::{self as inference, Kind, Shape, ShapeRules, Spec};

use super::spec::Role;
use crate::{IntoSpec, Result};

/// As a shape or a spec it has its holes filled. As a string it is what was written.
pub struct Filled {
    written: &'static str,
    sizes: Vec<usize>,
}

impl Filled {
    /// `sizes` has a value for each distinct hole.
    pub fn new(written: &'static str, sizes: &[usize]) -> Filled {
        Filled { written, sizes: sizes.to_vec() }
    }

    #[track_caller]
    pub(crate) fn shape(&self) -> Result<Shape> {
        let spec = self.into_declaration()?;
        spec.require_sizes()?;
        let size = |form| match form {
            Form::Fixed(Number::Literal(size)) => Some(size),
            Form::Fixed(Number::Hole(hole)) => Some(self.sizes[hole as usize]),
            _ => None,
        };
        let row = |kind| spec.row(0, kind).iter().filter_map(|axis| size(axis.0)).collect::<Vec<_>>();
        let shape = Shape::new(&row(Kind::Batch), &row(Kind::Input), &row(Kind::Output));
        shape.check_limits()?;
        Ok(shape)
    }
}

#[doc(hidden)]
impl IntoSpec for &Filled {
    fn parsed(self, role: Role) -> Result<Spec, inference::Error> {
        self.written.parsed(role)?.fill(&self.sizes)
    }
}

impl Deref for Filled {
    type Target = str;

    fn deref(&self) -> &str {
        self.written
    }
}

impl AsRef<str> for Filled {
    fn as_ref(&self) -> &str {
        self.written
    }
}

impl From<&Filled> for String {
    fn from(filled: &Filled) -> String {
        filled.written.into()
    }
}

impl fmt::Display for Filled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.fmt(f)
    }
}
