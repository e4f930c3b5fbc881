//! Checks that the label of each `dim(label)` has been declared by then.

use syn::ext::IdentExt;
use syn::{Error, Ident, LitStr};

use super::specs;
use crate::parse::steps::{Role, Step};

pub fn check(steps: &[Step], errors: &mut Vec<Error>) {
    Declarations::default().walk(steps, errors);
}

/// The declarations so far.
#[derive(Default)]
struct Declarations<'a> {
    /// Those of arguments and `let`s, which give their labels sizes.
    met: Vec<&'a LitStr>,
    /// How many of them stand before each block around this point.
    outside: Vec<usize>,
    /// Those whose block has ended.
    ended: Vec<&'a LitStr>,
    /// Those of results too.
    all: Vec<&'a LitStr>,
}

impl<'a> Declarations<'a> {
    fn walk(&mut self, steps: &'a [Step], errors: &mut Vec<Error>) {
        for step in steps {
            match step {
                Step::Shape(shape) => self.all.push(shape),
                Step::Declare { shape, role, .. } if *role != Role::Result => self.met.push(&shape.text),
                Step::Branch { steps, .. } => self.walk(steps, errors),
                Step::Enter => self.outside.push(self.met.len()),
                Step::Leave => self.ended.extend(self.met.drain(self.outside.pop().unwrap_or(0)..)),
                Step::Dim(label) => errors.extend(self.unknown(label)),
                _ => {}
            }
        }
    }

    fn unknown(&self, label: &Ident) -> Option<Error> {
        let name = label.unraw().to_string();
        let known = labels(&self.met)?;
        if known.contains(&name) {
            return None;
        }
        let fix = if labels(&self.ended)?.contains(&name) {
            format!(
                "`{name}` ended with the block that declares it, as a variable does; declare it before the block"
            )
        } else if labels(&self.all)?.contains(&name) {
            format!(
                "only the result declares `{name}`, which is too late; declare it on an argument or a `let`"
            )
        } else if known.is_empty() {
            format!("declare it on an argument or a `let`, as in `x: &Tensor<\"... | {name}\">`")
        } else {
            format!("the declared labels are `{}`; those of a spec are the spec's own", known.join("`, `"))
        };
        Some(Error::new(label.span(), format!("no declaration before this has the label `{name}`\n{fix}")))
    }
}

/// The distinct labels of these shapes. `None` if one is malformed, which has its own message.
fn labels(shapes: &[&LitStr]) -> Option<Vec<String>> {
    let mut labels = Vec::new();
    for shape in shapes {
        for label in specs::declaration(shape).ok()?.labels() {
            if !labels.iter().any(|known| known == label) {
                labels.push(label.to_owned());
            }
        }
    }
    Some(labels)
}
