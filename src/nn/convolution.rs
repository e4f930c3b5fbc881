//! Convolutions with PyTorch's weights and sizes. Each is one `einsum`.

use super::refused;
use super::window::{PerAxis, Window, window_setters};
use crate::prelude::*;

/// The settings of a convolution over `N` spatial axes.
///
/// ```
/// # use einfach::nn::Conv;
/// let halving: Conv<2> = Conv::new(64, 3).stride(2).padding(1).without_bias();
/// let depthwise = Conv::new(64, [1, 7]).groups(64);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conv<const N: usize> {
    channels: usize,
    window: Window<N>,
    groups: usize,
    output_padding: [usize; N],
    has_bias: bool,
}

impl<const N: usize> Conv<N> {
    /// `channels` output channels from windows of `size`, with a stride of 1, a bias, and no padding.
    pub fn new(channels: usize, size: impl PerAxis<N>) -> Self {
        let window = Window { size: size.per_axis(), stride: [1; N], dilation: [1; N], padding: [0; N] };
        Self { channels, window, groups: 1, output_padding: [0; N], has_bias: true }
    }

    window_setters!();

    /// Splits the input and the output channels into `groups` that do not mix.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }

    /// Adds cells at the far end of a transposed convolution's result, to reach a size that its stride skips.
    #[must_use]
    pub fn output_padding(self, cells: impl PerAxis<N>) -> Self {
        Self { output_padding: cells.per_axis(), ..self }
    }

    /// Leaves out the `bias` parameter.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }

    #[op]
    #[track_caller]
    fn biased(self, p: &Params, y: Tensor) -> Tensor {
        if !self.has_bias {
            return y;
        }
        let bias: Tensor<"{self.channels}"> = p.zeros("bias");
        y + bias
    }

    /// The output channels of one group, or the complaint about these settings.
    #[track_caller]
    fn group_width(self, is_transposed: bool) -> Result<usize, Tensor> {
        let Self { channels, groups, .. } = self;
        if groups == 0 || channels % groups != 0 {
            return Err(refused(format!("{channels} channels do not split into {groups} groups")));
        }
        if !is_transposed && self.output_padding != [0; N] {
            return Err(refused("only a transposed convolution has output padding".into()));
        }
        let Window { stride, dilation, .. } = self.window;
        if (0..N).any(|axis| self.output_padding[axis] >= stride[axis].max(dilation[axis]).max(1)) {
            let padding = self.output_padding;
            return Err(refused(format!(
                "output padding is less than the stride or the dilation, not {padding:?}"
            )));
        }
        Ok(channels / groups)
    }

    /// The default values for a transposed convolution, whose weight has the input channels as its output row.
    /// A cell of the result sums one group of them, over the cells of the window that the stride does not skip.
    fn transposed_init(self) -> Init {
        let taps: f64 =
            (0..N).map(|axis| self.window.size[axis] as f64 / self.window.stride[axis] as f64).product();
        Init::default().by_fan_out().scaled((self.groups as f64 / taps).sqrt())
    }
}

/// A convolution along a sequence. `weight` has the dimensions `[channels, c / groups, size]`.
///
/// ```
/// # use einfach::{nn::{Conv, conv1d}, prelude::*};
/// let (x, conv) = (ones("2 | 10, 3", DType::F32), Conv::new(8, 3).dilation(2));
/// let p = Params::init(0, |p| conv1d(p, &x, conv))?;
/// assert_eq!(conv1d(&p, &x, conv).shape()?.to_string(), "2|6,8");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn conv1d(p: &Params, x: &Tensor<"... | x, c">, conv: Conv<1>) -> Tensor<"... | _, {conv.channels}"> {
    if let Err(failed) = conv.group_width(false) {
        return failed;
    }
    let Window { size: [size], stride: [s], dilation: [d], padding: [pad] } = conv.window;
    let weight: Tensor<"i, {size} -> {conv.channels}"> = p.param("weight");
    let y = einsum(
        "... | {s}*x~+{d}*u-{pad}, (g:{conv.groups}, i); i, u -> (g, o) => ... | x, (g, o)",
        x,
        weight,
    );
    conv.biased(p, y)
}

/// A convolution over an image. `weight` has the dimensions `[channels, c / groups, height, width]`.
///
/// ```
/// # use einfach::{nn::{Conv, conv2d}, prelude::*};
/// let (x, conv) = (ones("2 | 8, 8, 3", DType::F32), Conv::new(16, 3).stride(2).padding(1));
/// let p = Params::init(0, |p| conv2d(p, &x, conv))?;
/// assert_eq!(conv2d(&p, &x, conv).shape()?.to_string(), "2|4,4,16");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn conv2d(
    p: &Params,
    x: &Tensor<"... | y, x, c">,
    conv: Conv<2>,
) -> Tensor<"... | _, _, {conv.channels}"> {
    if let Err(failed) = conv.group_width(false) {
        return failed;
    }
    let Window { size: [height, width], stride: [sy, sx], dilation: [dy, dx], padding: [py, px] } =
        conv.window;
    let weight: Tensor<"i, {height}, {width} -> {conv.channels}"> = p.param("weight");
    let y = einsum(
        "... | {sy}*y~+{dy}*u-{py}, {sx}*x~+{dx}*v-{px}, (g:{conv.groups}, i); i, u, v -> (g, o) \
         => ... | y, x, (g, o)",
        x,
        weight,
    );
    conv.biased(p, y)
}

/// The transpose of [`conv1d`], which upsamples. `weight` has the dimensions `[c, channels / groups, size]`.
///
/// ```
/// # use einfach::{nn::{Conv, conv_transpose1d}, prelude::*};
/// let (x, conv) = (ones("2 | 5, 3", DType::F32), Conv::new(8, 4).stride(2).padding(1));
/// let p = Params::init(0, |p| conv_transpose1d(p, &x, conv))?;
/// assert_eq!(conv_transpose1d(&p, &x, conv).shape()?.to_string(), "2|10,8");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn conv_transpose1d(
    p: &Params,
    x: &Tensor<"... | x, c">,
    conv: Conv<1>,
) -> Tensor<"... | _, {conv.channels}"> {
    let outputs = match conv.group_width(true) {
        Ok(outputs) => outputs,
        Err(failed) => return failed,
    };
    let Window { size: [size], stride: [s], dilation: [d], padding: [pad] } = conv.window;
    let [extra] = conv.output_padding;
    let weight: Tensor<"{outputs}, {size} -> c"> = p.param_with("weight", conv.transposed_init());
    let y = einsum("... | x, (g:{conv.groups}, i); o, u -> (g, i) => ... | {s}*x+{d}*u, (g, o)", x, weight);
    let y = einsum("... | x, c => ... | x^{extra}, c", y);
    conv.biased(p, einsum("... | {pad}^x^{pad}, c => ... | x, c", y))
}

/// The transpose of [`conv2d`], which upsamples. `weight` has the dimensions `[c, channels / groups, height, width]`.
///
/// ```
/// # use einfach::{nn::{Conv, conv_transpose2d}, prelude::*};
/// let (x, conv) = (ones("2 | 4, 4, 16", DType::F32), Conv::new(3, 3).stride(2).padding(1).output_padding(1));
/// let p = Params::init(0, |p| conv_transpose2d(p, &x, conv))?;
/// assert_eq!(conv_transpose2d(&p, &x, conv).shape()?.to_string(), "2|8,8,3");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn conv_transpose2d(
    p: &Params,
    x: &Tensor<"... | y, x, c">,
    conv: Conv<2>,
) -> Tensor<"... | _, _, {conv.channels}"> {
    let outputs = match conv.group_width(true) {
        Ok(outputs) => outputs,
        Err(failed) => return failed,
    };
    let Window { size: [height, width], stride: [sy, sx], dilation: [dy, dx], padding: [py, px] } =
        conv.window;
    let [ey, ex] = conv.output_padding;
    let weight: Tensor<"{outputs}, {height}, {width} -> c"> = p.param_with("weight", conv.transposed_init());
    let y = einsum(
        "... | y, x, (g:{conv.groups}, i); o, u, v -> (g, i) => ... | {sy}*y+{dy}*u, {sx}*x+{dx}*v, (g, o)",
        x,
        weight,
    );
    let y = einsum("... | y, x, c => ... | y^{ey}, x^{ex}, c", y);
    conv.biased(p, einsum("... | {py}^y^{py}, {px}^x^{px}, c => ... | y, x, c", y))
}
