//! What operations ask of a well-formed spec, before any shape is known.

use super::syntax::{Form, Span};
use super::{Spec, habits};
use crate::{Error, ErrorKind, words};

impl Spec {
    /// Refuses a spec for another number of operands.
    pub fn require_operands(&self, given: usize) -> Result<(), Error> {
        let wanted = self.operand_count();
        if wanted == given {
            return Ok(());
        }
        let verb = if given == 1 { "is" } else { "are" };
        let message = format!("this spec has {}, but {given} {verb} given", words::operands(wanted));
        let extra: Vec<Span> =
            self.syntax().sides[given.min(wanted)..wanted].iter().map(|side| side.1).collect();
        let error = self.error(ErrorKind::Operands, message, &extra).with_sizes([wanted, given]);
        Err(habits::suggest_semicolons(error, self.text(), given))
    }

    /// Refuses a spec without `=>`.
    pub fn require_result(&self) -> Result<(), Error> {
        if self.has_result() {
            return Ok(());
        }
        let end = self.text().trim_end().len();
        let span = self.text().rfind("->").map_or(end..end, |at| at..at + 2);
        let error = Error::new(ErrorKind::Syntax, "this spec has no `=>` before its result");
        Err(habits::suggest_result(error.in_spec(self.text(), &[Span::new(span)]), self.text()))
    }

    /// Refuses a spec with `=>`, for an operation such as `softmax` whose result follows from its operands.
    pub fn require_no_result(&self) -> Result<(), Error> {
        let Some(at) = self.text().find("=>") else { return Ok(()) };
        let message = "this operation takes a spec without `=>`, and works along the labels that it names";
        let result = Span::new(at..self.text().trim_end().len());
        Err(Error::new(ErrorKind::Syntax, message).in_spec(self.text(), &[result]))
    }

    /// Refuses `[v]`, for an operation that takes no positions from data.
    pub fn require_no_brackets(&self) -> Result<(), Error> {
        match self.brackets().next() {
            Some(axis) => {
                let message = "only `take`, `put` and `put_add` have a bracketed label";
                Err(self.error(ErrorKind::Syntax, message, &[axis.1]))
            }
            None => Ok(()),
        }
    }

    /// Makes every check of `einsum` and its kin that needs no shapes.
    pub fn check_contraction(&self, operands: usize) -> Result<(), Error> {
        self.require_result()?;
        self.require_operands(operands)?;
        self.require_no_brackets()?;
        self.validate_parts(0..operands)
    }

    /// Makes every check of `concat` that needs no shapes.
    pub fn check_concat(&self, operands: usize) -> Result<(), Error> {
        self.require_result()?;
        self.require_operands(operands)?;
        self.require_no_brackets()?;
        (0..operands).try_for_each(|operand| self.validate_parts(operand..operand + 1))
    }

    /// Makes the checks that `softmax` and its kin share, of a spec that names the axes to work along.
    pub fn check_side(&self) -> Result<(), Error> {
        self.require_no_result()?;
        self.require_operands(1)?;
        self.require_no_brackets()?;
        let axes = self.side(0);
        for (at, axis) in axes.iter().enumerate() {
            match (axis.0, axes[..at].iter().find(|earlier| earlier.0 == axis.0)) {
                (Form::Label(label), Some(earlier)) => {
                    let message = format!("`{}` stands twice", self.label_name(label));
                    return Err(self.error(ErrorKind::Syntax, message, &[earlier.1, axis.1]));
                }
                (Form::Label(_) | Form::Row(_), _) => {}
                _ => {
                    let message = "this operation takes only labels, `_` and row variables";
                    return Err(self.error(ErrorKind::Syntax, message, &[axis.1]));
                }
            }
        }
        Ok(())
    }

    /// Makes the checks that `take` and `put` share. Each operand but the `others` gives the positions of one bracket.
    pub fn check_table(&self, operands: usize, others: usize) -> Result<(), Error> {
        self.require_operands(operands)?;
        let refuse = |message: &str, span| Err(self.error(ErrorKind::Syntax, message, &[span]));
        for (side, axis) in
            (0..operands).flat_map(|side| self.side(side).iter().map(move |axis| (side, axis)))
        {
            match axis.0 {
                Form::Bracketed(_) if side > 0 => {
                    return refuse("only the first operand has brackets", axis.1);
                }
                Form::Window { .. } | Form::Group(_) if side == 0 => {
                    return refuse(
                        "a table has no windows or groups: rearrange it with `einsum` first",
                        axis.1,
                    );
                }
                _ => {}
            }
        }
        let table = self.syntax().sides[0].1;
        match (self.bracket_count(), operands.saturating_sub(others)) {
            (0, _) => refuse("put the label whose positions come from data in brackets, as in `[v]`", table),
            (brackets, positions) if brackets == positions => Ok(()),
            (brackets, positions) => refuse(
                &format!(
                    "each bracket needs its own operand of positions, but the spec has {brackets} and {positions}"
                ),
                table,
            ),
        }
    }

    /// Refuses a declaration that is more than a shape.
    pub fn require_sizes(&self) -> Result<(), Error> {
        match self.side(0).iter().find(|axis| !matches!(axis.0, Form::Fixed(_))) {
            Some(axis) => {
                Err(self.error(ErrorKind::Syntax, "a shape holds only sizes, as in `2|3->4,5`", &[axis.1]))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn require_filled(&self) -> Result<(), Error> {
        let Some(&hole) = self.syntax().holes.get(self.hole_values.len()) else { return Ok(()) };
        let message = format!("the hole `{{{}}}` has no value", self.at(hole));
        Err(self.error(ErrorKind::Syntax, message, &[hole]).with_note(
            "`tensor!` and `#[op]` fill the holes of operations and declarations; elsewhere, use `format!`",
        ))
    }
}
