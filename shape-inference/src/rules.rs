//! What einfach's own crates ask of a shape: the limits, and the rules of the operations that have no spec.

use smallvec::SmallVec;

use crate::limits::{MAX_AXES, check_cells};
use crate::{Error, ErrorKind, Kind, Shape, words};

/// The methods of [`Shape`] that users do not get: `einfach` exports the type, and not this trait.
pub trait ShapeRules {
    /// This shape with one row replaced.
    #[must_use]
    fn with_row(&self, kind: Kind, sizes: &[usize]) -> Shape;

    /// Refuses a shape that is past the [`limits`](crate::limits) on axes or cells.
    fn check_limits(&self) -> Result<(), Error>;

    /// The shape of a pointwise result: each row is the NumPy broadcast of the two rows of its kind.
    fn broadcast(&self, other: &Shape) -> Result<Shape, Error>;

    /// The shape of `self.apply(x)`.
    fn apply(&self, x: &Shape) -> Result<Shape, Error>;

    /// The shape of `stack(kind, operands)`.
    fn stack(kind: Kind, operands: &[&Shape]) -> Result<Shape, Error>;

    /// The shape as a message shows it: in backquotes, or `a scalar`.
    fn quoted(&self) -> String;
}

impl ShapeRules for Shape {
    fn with_row(&self, kind: Kind, sizes: &[usize]) -> Shape {
        let [batch, input, output] = Kind::WRITTEN.map(|k| if k == kind { sizes } else { self.row(k) });
        Shape::new(batch, input, output)
    }

    fn check_limits(&self) -> Result<(), Error> {
        if self.rank() > MAX_AXES {
            let message = format!("a tensor has at most {MAX_AXES} axes, and this one has {}", self.rank());
            return Err(Error::new(ErrorKind::Limit, message));
        }
        check_cells(self.dims())
    }

    fn broadcast(&self, other: &Shape) -> Result<Shape, Error> {
        if self == other {
            return Ok(self.clone());
        }
        let row = |kind| broadcast_row(kind, self, other);
        Shape::new(&row(Kind::Batch)?, &row(Kind::Input)?, &row(Kind::Output)?).checked()
    }

    fn apply(&self, x: &Shape) -> Result<Shape, Error> {
        let (wanted, given) = (self.row(Kind::Input), x.row(Kind::Output));
        if wanted != given {
            let message = format!(
                "`apply` needs the input row of the map to equal the output row of its argument, \
                 but the map is {} and the argument is {}",
                self.quoted(),
                x.quoted()
            );
            let error = match wanted.iter().zip(given).find(|(a, b)| a != b) {
                Some((&a, &b)) if wanted.len() == given.len() => {
                    Error::new(ErrorKind::Size, message).with_sizes([a, b])
                }
                _ => Error::new(ErrorKind::Rank, message).with_sizes([wanted.len(), given.len()]),
            };
            let error = error.with_operands([0, 1]);
            return Err(if wanted.is_empty() {
                error.with_note("the map has no input axes: give it some with `with_shape(\"_ -> _\")`")
            } else if given.ends_with(wanted) {
                error.with_note("if the argument's first axis counts samples, say so with `rebatch`")
            } else {
                error
            });
        }
        Shape::new(&broadcast_row(Kind::Batch, self, x)?, x.row(Kind::Input), self.row(Kind::Output))
            .checked()
    }

    fn stack(kind: Kind, operands: &[&Shape]) -> Result<Shape, Error> {
        let Some(&first) = operands.first() else {
            return Err(Error::new(ErrorKind::Operands, "`stack` needs at least one operand"));
        };
        if let Some(other) = operands.iter().position(|&shape| shape != first) {
            let message = format!(
                "`stack` needs equal shapes, but the first operand is {} and the {} is {}",
                first.quoted(),
                words::ordinal(other),
                operands[other].quoted()
            );
            let same_ranks = Kind::WRITTEN.iter().all(|&k| first.axes(k) == operands[other].axes(k));
            let kind = if same_ranks { ErrorKind::Size } else { ErrorKind::Rank };
            return Err(Error::new(kind, message).with_operands([0, other]));
        }
        first.with_row(kind, &[&[operands.len()], first.row(kind)].concat()).checked()
    }

    fn quoted(&self) -> String {
        if self.rank() == 0 { "a scalar".into() } else { format!("`{self}`") }
    }
}

impl Shape {
    pub(crate) fn checked(self) -> Result<Shape, Error> {
        self.check_limits().map(|()| self)
    }
}

fn broadcast_row(kind: Kind, a: &Shape, b: &Shape) -> Result<SmallVec<[usize; 4]>, Error> {
    let (first, second) = (a.row(kind), b.row(kind));
    let mut row = SmallVec::from_slice(if first.len() < second.len() { second } else { first });
    for ((size, &x), &y) in row.iter_mut().rev().zip(first.iter().rev()).zip(second.iter().rev()) {
        if x != y && x != 1 && y != 1 {
            let message =
                format!("sizes {x} and {y} do not broadcast, in the {kind} rows of `{a}` and `{b}`");
            return Err(Error::new(ErrorKind::Size, message).with_sizes([x, y]).with_operands([0, 1]));
        }
        *size = if x == 1 { y } else { x };
    }
    Ok(row)
}
