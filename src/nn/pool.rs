//! Pooling with PyTorch's sizes.

use super::refused;
use super::window::{PerAxis, Window, window_setters};
use crate::prelude::*;

/// The windows of pooling over `N` spatial axes. Cells that are left over at the end are dropped.
///
/// ```
/// # use einfach::nn::Pool;
/// let overlapping: Pool<2> = Pool::new(3).stride(2).padding(1);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool<const N: usize> {
    window: Window<N>,
}

impl<const N: usize> Pool<N> {
    /// Windows of `size` side by side, without padding.
    pub fn new(size: impl PerAxis<N>) -> Self {
        let size = size.per_axis();
        Self { window: Window { size, stride: size, dilation: [1; N], padding: [0; N] } }
    }

    window_setters!();

    /// `x`, unless padding could fill a whole window.
    #[track_caller]
    fn checked(self, x: &Tensor) -> Tensor {
        let Window { size, dilation, padding, .. } = self.window;
        let half_span = |axis: usize| size[axis].saturating_sub(1).saturating_mul(dilation[axis]).div_ceil(2);
        if (0..N).all(|axis| padding[axis] <= half_span(axis)) {
            return x.clone();
        }
        refused(format!("the padding of a pool is at most half its window, not {padding:?}"))
    }
}

/// The largest cell of each window along a sequence. Of tied cells, the first gets the gradient.
///
/// ```
/// # use einfach::{nn::{Pool, max_pool1d}, prelude::*};
/// let x = tensor!([[1.0], [5.0], [3.0], [2.0], [9.0]]);
/// assert_eq!(max_pool1d(&x, Pool::new(2)).to_vec::<f32>()?, [5.0, 3.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn max_pool1d(x: &Tensor<"... | x, c">, pool: Pool<1>) -> Tensor<"... | _, c"> {
    let Window { size: [size], stride: [s], dilation: [d], padding: [pad] } = pool.window;
    einmax_first("... | {s}*x~+{d}*u:{size}-{pad}, c => ... | x, c", pool.checked(x))
}

/// The largest cell of each window of an image. Of tied cells, the first gets the gradient.
///
/// ```
/// # use einfach::{nn::{Pool, max_pool2d}, prelude::*};
/// let x = tensor!([[[1.0], [5.0]], [[3.0], [2.0]]]);
/// assert_eq!(max_pool2d(&x, Pool::new(2)).to_vec::<f32>()?, [5.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn max_pool2d(x: &Tensor<"... | y, x, c">, pool: Pool<2>) -> Tensor<"... | _, _, c"> {
    let Window { size: [height, width], stride: [sy, sx], dilation: [dy, dx], padding: [py, px] } =
        pool.window;
    einmax_first(
        "... | {sy}*y~+{dy}*u:{height}-{py}, {sx}*x~+{dx}*v:{width}-{px}, c => ... | y, x, c",
        pool.checked(x),
    )
}

/// The mean of each window along a sequence. Padding does not count.
///
/// ```
/// # use einfach::{nn::{Pool, avg_pool1d}, prelude::*};
/// let x = tensor!([[1.0], [5.0], [3.0]]);
/// assert_eq!(avg_pool1d(&x, Pool::new(2).padding(1)).to_vec::<f32>()?, [1.0, 4.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn avg_pool1d(x: &Tensor<"... | x, c">, pool: Pool<1>) -> Tensor<"... | _, c"> {
    let Window { size: [size], stride: [s], dilation: [d], padding: [pad] } = pool.window;
    mean("... | {s}*x~+{d}*u:{size}-{pad}, c => ... | x, c", pool.checked(x))
}

/// The mean of each window of an image. Padding does not count, as with PyTorch's `count_include_pad=False`.
///
/// ```
/// # use einfach::{nn::{Pool, avg_pool2d}, prelude::*};
/// let x = tensor!([[[1.0], [5.0]], [[4.0], [2.0]]]);
/// assert_eq!(avg_pool2d(&x, Pool::new(2)).to_vec::<f32>()?, [3.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn avg_pool2d(x: &Tensor<"... | y, x, c">, pool: Pool<2>) -> Tensor<"... | _, _, c"> {
    let Window { size: [height, width], stride: [sy, sx], dilation: [dy, dx], padding: [py, px] } =
        pool.window;
    mean(
        "... | {sy}*y~+{dy}*u:{height}-{py}, {sx}*x~+{dx}*v:{width}-{px}, c => ... | y, x, c",
        pool.checked(x),
    )
}
