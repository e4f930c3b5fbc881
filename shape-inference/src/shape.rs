//! Shapes and the kinds of axes. `einfach` exports these types, so all that is public here is a promise to users.

use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

/// The three kinds of axes, ordered as they are written. They print as `batch`, `input` and `output`.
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

/// Three rows of sizes, written `batch|input->output`. The default is a scalar, whose text is empty.
///
/// It parses from that text, prints as it, and equals it: `shape == "32|64"`. The constructors take any sizes,
/// and it is making a tensor that refuses more than 64 axes or 2⁴⁸ cells.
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

    /// The number of cells, or `usize::MAX` if there are more.
    pub fn cells(&self) -> usize {
        self.dims.iter().fold(1, |cells, &size| cells.saturating_mul(size))
    }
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
