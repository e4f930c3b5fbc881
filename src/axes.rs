//! Rolling, splitting and padding along one axis. It is counted in memory, and from the end if it is negative.

use ndarray::SliceInfoElem;

use crate::prelude::*;
use crate::refusal::refused;
use crate::{Error, ErrorKind, Result};

/// What [`pad`] puts beside the ends of an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Padding {
    /// One number.
    Constant(f64),
    /// The cell at the end.
    Edge,
    /// The mirror image, without the cell at the end.
    Reflect,
    /// The cells at the other end.
    Circular,
}

/// One axis of a tensor.
pub(crate) struct Axis<'a> {
    x: &'a Tensor,
    shape: Shape,
    at: usize,
    pub size: usize,
}

impl Axis<'_> {
    #[track_caller]
    pub fn of(x: &Tensor, axis: isize) -> Result<Axis<'_>> {
        let shape = x.shape()?;
        let at = if axis < 0 { shape.rank().checked_add_signed(axis) } else { Some(axis as usize) };
        match at.filter(|&at| at < shape.rank()) {
            Some(at) => Ok(Axis { x, size: shape.dims()[at], shape, at }),
            None => Err(Error::new(
                ErrorKind::Argument,
                format!("a tensor of shape `{shape}` has no axis {axis}"),
            )),
        }
    }

    /// The side of a spec in which `own` stands for this axis.
    fn side(&self, own: &str) -> String {
        let label = |axis: usize| if axis == self.at { format!("{own},") } else { format!("a{axis},") };
        let [batch, input, output] =
            [Batch, Input, Output].map(|kind| String::from_iter(self.shape.axes(kind).map(label)));
        format!("{batch} | {input} -> {output}")
    }

    #[track_caller]
    fn part(&self, start: usize, end: usize, step: isize) -> Tensor {
        let mut slices = vec![SliceInfoElem::from(..); self.shape.rank()];
        slices[self.at] = SliceInfoElem::Slice { start: start as isize, end: Some(end as isize), step };
        self.x.slice(&slices[..])
    }

    #[track_caller]
    fn joined(&self, parts: &[Tensor]) -> Tensor {
        let labels = Vec::from_iter((0..parts.len()).map(|part| format!("part{part}")));
        let sides = Vec::from_iter(labels.iter().map(|label| self.side(label)));
        concat(format!("{} => {}", sides.join("; "), self.side(&labels.join("^"))), parts)
    }

    /// The cells at `positions`, which are in range. Their labels take the place of this axis.
    #[track_caller]
    pub fn taken(&self, labels: &str, positions: &Tensor) -> Tensor {
        let spec = format!("{}; {labels}, => {}", self.side("[own]"), self.side(labels));
        crate::lenient::take(spec, self.x, positions)
    }
}

/// Moves each cell `by` positions on. Those that pass one end come in at the other.
///
/// ```
/// # use einfach::{axes, prelude::*};
/// assert_eq!(axes::roll(&range(4), 0, 1).to_vec::<i32>()?, [3, 0, 1, 2]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn roll(x: &Tensor, axis: isize, by: isize) -> Tensor {
    match Axis::of(x, axis) {
        Ok(axis) => {
            let seam = axis.size - by.rem_euclid(axis.size.max(1) as isize) as usize;
            axis.joined(&[axis.part(seam, axis.size, 1), axis.part(0, seam, 1)])
        }
        Err(error) => error.into(),
    }
}

/// Parts of these `sizes`, which add up to that of the axis.
///
/// ```
/// # use einfach::{axes, prelude::*};
/// let [first, rest] = axes::split(&range(4), -1, [1, 3]);
/// assert_eq!((first.to_vec::<i32>()?, rest.to_vec::<i32>()?), (vec![0], vec![1, 2, 3]));
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn split<const N: usize>(x: &Tensor, axis: isize, sizes: [usize; N]) -> [Tensor; N] {
    let failure = match Axis::of(x, axis) {
        Ok(axis) if sizes.iter().try_fold(0usize, |sum, &size| sum.checked_add(size)) == Some(axis.size) => {
            let mut end = 0;
            return sizes.map(|size| {
                end += size;
                axis.part(end - size, end, 1)
            });
        }
        Ok(axis) => refused(format!("parts of sizes {sizes:?} do not make up an axis of {}", axis.size)),
        Err(error) => error.into(),
    };
    sizes.map(|_| failure.clone())
}

/// Adds so many cells before and after an axis.
///
/// ```
/// # use einfach::{axes::{Padding, pad}, prelude::*};
/// assert_eq!(pad(&range(4), 0, [2, 1], Padding::Reflect).to_vec::<i32>()?, [2, 1, 0, 1, 2, 3, 2]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn pad(x: &Tensor, axis: isize, [before, after]: [usize; 2], padding: Padding) -> Tensor {
    let (axis, dtype) = match (Axis::of(x, axis), x.dtype()) {
        (Ok(axis), Ok(dtype)) => (axis, dtype),
        (Err(error), _) | (_, Err(error)) => return error.into(),
    };
    let (size, most) = (axis.size, before.max(after));
    let repeated = |cell: Tensor, count: usize| {
        einsum(format!("{} => {}", axis.side("0"), axis.side(&format!("own:{count}"))), cell)
    };
    let [first, last] = match padding {
        _ if most == 0 => return x.clone(),
        Padding::Constant(value) => [before, after].map(|count| {
            let row = |kind| {
                Vec::from_iter(
                    axis.shape.axes(kind).map(|it| if it == axis.at { count } else { axis.shape.dims()[it] }),
                )
            };
            full(Shape::new(&row(Batch), &row(Input), &row(Output)), value, dtype)
        }),
        Padding::Edge if size > 0 => {
            [repeated(axis.part(0, 1, 1), before), repeated(axis.part(size - 1, size, 1), after)]
        }
        Padding::Reflect if most < size => {
            [axis.part(1, 1 + before, -1), axis.part(size - 1 - after, size - 1, -1)]
        }
        Padding::Circular if most <= size => [axis.part(size - before, size, 1), axis.part(0, after, 1)],
        _ => {
            return refused(format!(
                "an axis of {size} is too short for {most} cells of `Padding::{padding:?}`"
            ));
        }
    };
    axis.joined(&[first, x.clone(), last])
}
