//! The sizes that the declarations of one function share.

use super::Resolved;
use crate::{Error, Shape, Spec};

/// What the labels and row variables of a function's declarations are known to be.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bindings {
    sizes: Vec<(Box<str>, usize)>,
    rows: Vec<(Box<str>, Vec<usize>)>,
}

impl Bindings {
    /// Checks a known shape against a declaration, and keeps the sizes that it gives to new labels.
    ///
    /// Returns false if some label stays unknown, as both do in `(a, b)`: then only the solver can finish the check.
    pub fn declare(&mut self, declaration: &Spec, shape: &Shape) -> Result<bool, Error> {
        let resolved = Resolved::new(declaration)?.assume(self).match_sides(&[shape])?;
        for (name, size) in resolved.sizes() {
            if self.size(name).is_none() {
                self.sizes.push((name.into(), size));
            }
        }
        for row in 0..resolved.rows.len() as u32 {
            let name = declaration.row_name(row);
            if self.row(name).is_none() {
                self.rows.push((name.into(), resolved.run(row).map(|slot| resolved.size_of(slot)).collect()));
            }
        }
        Ok(resolved.slots.iter().all(Option::is_some))
    }

    /// The size of a label.
    pub fn size(&self, label: &str) -> Option<usize> {
        self.sizes.iter().find(|(name, _)| **name == *label).map(|&(_, size)| size)
    }

    /// The sizes of a row variable. `...` is named after the kind of its row: `batch`, `input` or `output`.
    pub(super) fn row(&self, variable: &str) -> Option<&[usize]> {
        self.rows.iter().find(|(name, _)| **name == *variable).map(|(_, sizes)| &sizes[..])
    }
}
