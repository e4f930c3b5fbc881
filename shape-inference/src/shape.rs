//! Shapes, and the rules of the operations that have no spec.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use smallvec::SmallVec;

use crate::limits::{MAX_AXES, MAX_CELLS};
use crate::{Error, ErrorKind, words};

/// The three kinds of axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// Axes that count samples: before the `|`.
    Batch,
    /// Axes that `apply` consumes: before the `->`.
    Input,
    /// The ordinary axes of an array.
    Output,
}

impl Kind {
    /// The kinds in the order in which a shape is written.
    pub const WRITTEN: [Kind; 3] = [Kind::Batch, Kind::Input, Kind::Output];

    /// The kinds in the order in which their axes lie in memory.
    pub const IN_MEMORY: [Kind; 3] = [Kind::Batch, Kind::Output, Kind::Input];

    pub(crate) fn name(self) -> &'static str {
        ["batch", "input", "output"][self as usize]
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Three rows of sizes, written `batch|input->output`. The default is a scalar.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    dims: SmallVec<[usize; 4]>,
    batch_axes: u32,
    output_axes: u32,
}

impl Shape {
    /// A shape of the three rows, in the order in which they are written.
    pub fn new(batch: &[usize], input: &[usize], output: &[usize]) -> Shape {
        let mut dims = SmallVec::from_slice(batch);
        dims.extend_from_slice(output);
        dims.extend_from_slice(input);
        Shape { dims, batch_axes: batch.len() as u32, output_axes: output.len() as u32 }
    }

    /// The shape without axes.
    pub fn scalar() -> Shape {
        Shape::default()
    }

    /// An ordinary array: every axis is an output axis.
    pub fn output(dims: &[usize]) -> Shape {
        Shape::new(&[], &[], dims)
    }

    /// The sizes of the axes of one kind.
    pub fn row(&self, kind: Kind) -> &[usize] {
        &self.dims[self.axes(kind)]
    }

    /// Where the axes of one kind lie in [`dims`](Self::dims).
    pub fn axes(&self, kind: Kind) -> Range<usize> {
        let (batch, output) = (self.batch_axes as usize, self.output_axes as usize);
        match kind {
            Kind::Batch => 0..batch,
            Kind::Output => batch..batch + output,
            Kind::Input => batch + output..self.dims.len(),
        }
    }

    /// The sizes in memory order: batch, output, input.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.dims.len()
    }

    /// The number of cells.
    pub fn cells(&self) -> usize {
        self.dims.iter().fold(1, |cells, &size| cells.saturating_mul(size))
    }

    /// This shape with one row replaced.
    #[must_use]
    pub fn with_row(&self, kind: Kind, sizes: &[usize]) -> Shape {
        let [batch, input, output] = Kind::WRITTEN.map(|k| if k == kind { sizes } else { self.row(k) });
        Shape::new(batch, input, output)
    }

    /// Refuses a shape that is past the [`limits`](crate::limits) on axes or cells.
    pub fn check_limits(&self) -> Result<(), Error> {
        if self.rank() > MAX_AXES {
            let message = format!("a tensor has at most {MAX_AXES} axes, and this one has {}", self.rank());
            return Err(Error::new(ErrorKind::Limit, message));
        }
        if self.dims.iter().fold(1usize, |cells, &size| cells.saturating_mul(size.max(1))) > MAX_CELLS {
            let message = format!("the shape `{self}` is too large: a tensor has at most 2^48 cells");
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(())
    }

    /// The shape of a pointwise result: each row is the NumPy broadcast of the two rows of its kind.
    pub fn broadcast(&self, other: &Shape) -> Result<Shape, Error> {
        if self == other {
            return Ok(self.clone());
        }
        let row = |kind| broadcast_row(kind, self, other);
        Shape::new(&row(Kind::Batch)?, &row(Kind::Input)?, &row(Kind::Output)?).checked()
    }

    /// The shape of `self.apply(x)`.
    pub fn apply(&self, x: &Shape) -> Result<Shape, Error> {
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

    /// The shape of `stack(kind, operands)`.
    pub fn stack(kind: Kind, operands: &[&Shape]) -> Result<Shape, Error> {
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

    /// The shape as a message shows it: in backquotes, or `a scalar`.
    pub fn quoted(&self) -> String {
        if self.rank() == 0 { "a scalar".into() } else { format!("`{self}`") }
    }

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

/// Writes three rows as `batch|input->output`, without the rows that are empty.
pub(crate) fn join_rows([batch, input, output]: [String; 3]) -> String {
    let bar = if batch.is_empty() { "" } else { "|" };
    let arrow = if input.is_empty() { "" } else { "->" };
    format!("{batch}{bar}{input}{arrow}{output}")
}

pub(crate) fn join_sizes(sizes: &[usize]) -> String {
    sizes.iter().map(usize::to_string).collect::<Vec<_>>().join(",")
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&join_rows(Kind::WRITTEN.map(|kind| join_sizes(self.row(kind)))))
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shape({self})")
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Shape, Error> {
        crate::spec::parse::shape(text)
    }
}

/// A shape equals any text that parses to it.
impl PartialEq<&str> for Shape {
    fn eq(&self, text: &&str) -> bool {
        text.parse::<Shape>().is_ok_and(|other| *self == other)
    }
}
