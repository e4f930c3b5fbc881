//! Images of another size: by interpolation, and by pooling.

use super::{PerAxis, refused};
use crate::axes::Axis;
use crate::precision::narrowed;
use crate::prelude::*;

/// How [`resize2d`] finds a cell. These are PyTorch's `nearest`, and its `bilinear` without and with `align_corners`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// The old cell in which the new one starts.
    Nearest,
    /// Between the centres of the old cells, where the outer edges of both images meet.
    Bilinear,
    /// The same, where the centres of their corner cells meet.
    AlignedBilinear,
}

/// Lets `resize` change the rows of an image, given their axis and their new number, and then those of its transpose.
#[op]
#[track_caller]
fn each_axis(x: &Tensor, size: [usize; 2], resize: impl Fn(&Axis, i64) -> Tensor) -> Tensor {
    size.into_iter().fold(x.clone(), |image, new| match Axis::of(&image, -3) {
        Ok(axis) if axis.size > 0 && new > 0 => {
            einsum("... | y, x, c => ... | x, y, c", resize(&axis, new as i64))
        }
        Ok(axis) => refused(format!("an axis of {} cells cannot be resized to {new}", axis.size)),
        Err(error) => error.into(),
    })
}

#[track_caller]
fn positions(count: i64) -> Tensor {
    range(count as usize).cast(DType::I64)
}

/// An image with this many rows and columns.
///
/// ```
/// # use einfach::{nn::{Interpolation, resize2d}, prelude::*};
/// let x = tensor!([[[0.0], [4.0]]]);
/// assert_eq!(resize2d(&x, [1, 4], Interpolation::Bilinear).to_vec::<f32>()?, [0.0, 1.0, 3.0, 4.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn resize2d(
    x: &Tensor<"... | y, x, c">,
    size: impl PerAxis<2>,
    how: Interpolation,
) -> Tensor<"... | _, _, c"> {
    let image = if how == Interpolation::Nearest { x.clone() } else { x.widened() };
    let resized = each_axis(&image, size.per_axis(), |axis, new| {
        let (old, at) = (axis.size as i64, positions(new));
        // A new cell lies at this fraction of the old positions.
        let (above, below) = match how {
            Interpolation::Nearest => return axis.taken("n", &(at * old / new)),
            Interpolation::Bilinear => (maximum((2 * at + 1) * old - new, 0), 2 * new),
            Interpolation::AlignedBilinear => (at * (old - 1), (new - 1).max(1)),
        };
        let (low, share) = (above / below, einsum("n => n, 0, 0", above % below) / below as f64);
        let [first, second] = [low.clone(), minimum(low + 1, old - 1)].map(|own| axis.taken("n", &own));
        first * (1.0 - share) + second * share
    });
    narrowed(resized, x)
}

/// The cells of each of `new` windows that cover an axis, and which are its own. A short one repeats its last.
#[op]
#[track_caller]
fn windows(axis: &Axis, new: i64) -> (Tensor, Tensor) {
    let (old, at) = (axis.size as i64, positions(new));
    let (start, end) = (at * old / new, ((at + 1) * old + (new - 1)) / new);
    let longest = old / new + if old % new == 0 { 0 } else { 2 };
    let (wanted, end) = (outer_sum("n; u => n, u", start, positions(longest)), einsum("n => n, 0", end));
    (axis.taken("n, u", &minimum(wanted, end - 1)), einsum("n, u => n, u, 0, 0", less(wanted, end)))
}

/// The means of as many windows as give an image of this size.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let x = tensor!([[[1.0], [3.0], [7.0]]]);
/// assert_eq!(nn::adaptive_avg_pool2d(&x, [1, 2]).to_vec::<f32>()?, [2.0, 5.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn adaptive_avg_pool2d(x: &Tensor<"... | y, x, c">, size: impl PerAxis<2>) -> Tensor<"... | _, _, c"> {
    let pooled = each_axis(&x.widened(), size.per_axis(), |axis, new| {
        let (cells, is_own) = windows(axis, new);
        let total = |cells: Tensor| sum("... | n, u, x, c => ... | n, x, c", cells);
        total(select(is_own, cells, 0)) / total(is_own.clone())
    });
    narrowed(pooled, x)
}

/// As [`adaptive_avg_pool2d`], with the largest cell of each window.
#[op]
#[track_caller]
pub fn adaptive_max_pool2d(x: &Tensor<"... | y, x, c">, size: impl PerAxis<2>) -> Tensor<"... | _, _, c"> {
    each_axis(x, size.per_axis(), |axis, new| {
        einmax_first("... | n, u, x, c => ... | n, x, c", windows(axis, new).0)
    })
}
