//! The windows of convolution and pooling, over images whose channels are last.

use einfach::Result;
use einfach::prelude::*;

use crate::array::{dims, padded, side, sliced};
use crate::error::ensure;
use crate::graph::call::{Call, as_sizes, positive};

/// One spatial axis.
#[derive(Clone, Copy)]
pub struct Window {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// Before and after the image.
    pub pads: [usize; 2],
    /// The cells of the image, and the number of windows.
    pub length: usize,
    pub count: usize,
}

impl Window {
    pub fn span(&self) -> usize {
        self.dilation * (self.size - 1) + 1
    }

    /// How far past the image the last window reaches.
    pub fn overhang(&self) -> usize {
        (self.stride * self.count.saturating_sub(1) + self.span()).saturating_sub(self.pads[0] + self.length)
    }
}

pub struct Windows(pub Vec<Window>);

/// An attribute with `count` entries, each `default` unless it is given.
pub fn per_axis(n: &Call, name: &str, count: usize, default: i64) -> Result<Vec<usize>> {
    let given = n.integers(name)?.map_or(vec![default; count], <[_]>::to_vec);
    ensure!(given.len() == count, "its `{name}` are {given:?}, and {count} are needed");
    if default > 0 { given.into_iter().map(positive).collect() } else { as_sizes(&given) }
}

/// The padding before and after, of so many cells in all.
pub fn halves(n: &Call, total: i64) -> Result<[i64; 2]> {
    let less = total.div_euclid(2);
    Ok(if n.choice("auto_pad")? == "SAME_UPPER" { [less, total - less] } else { [total - less, less] })
}

impl Windows {
    /// As the attributes state them, and not yet counted.
    pub fn stated(n: &Call, image: &[usize], sizes: &[usize]) -> Result<Windows> {
        let rank = sizes.len();
        ensure!(
            image.len() == rank && !sizes.contains(&0),
            "windows of {sizes:?} do not fit an image of {image:?}"
        );
        let (strides, dilations) = (per_axis(n, "strides", rank, 1)?, per_axis(n, "dilations", rank, 1)?);
        let (pads, mut all) = (per_axis(n, "pads", 2 * rank, 0)?, Vec::new());
        for axis in 0..rank {
            let (size, length) = (positive(sizes[axis] as i64)?, positive(image[axis] as i64)?);
            let pads = [pads[axis], pads[rank + axis]];
            all.push(Window {
                size,
                stride: strides[axis],
                dilation: dilations[axis],
                pads,
                length,
                count: 0,
            });
        }
        Ok(Windows(all))
    }

    /// Those that slide over `x`, whose channels are last.
    pub fn over(n: &Call, x: &Tensor, sizes: &[usize]) -> Result<Windows> {
        let (dims, mode) = (dims(x)?, n.choice("auto_pad")?);
        let mut windows = Windows::stated(n, &dims[1..dims.len() - 1], sizes)?;
        for window in &mut windows.0 {
            let Window { stride, length, .. } = *window;
            if mode != "NOTSET" {
                let total = (stride * (length.div_ceil(stride) - 1) + window.span()).saturating_sub(length);
                window.pads =
                    if mode == "VALID" { [0, 0] } else { halves(n, total as i64)?.map(|it| it as usize) };
            }
            let (whole, is_ceiled) =
                (length + window.pads[0] + window.pads[1], mode == "NOTSET" && n.flag("ceil_mode", false)?);
            let room = (whole + if is_ceiled { stride - 1 } else { 0 }).checked_sub(window.span());
            window.count = room.map_or(0, |room| room / stride + 1);
            if is_ceiled {
                window.count = window.count.min((length + window.pads[0]).div_ceil(stride));
            }
            ensure!(window.count > 0, "a window of {} cells does not fit into {whole}", window.span());
        }
        Ok(windows)
    }

    /// The labels of the positions of the windows, or with `"k"` of the cells within one.
    pub fn labels(&self, letter: &str) -> String {
        side((0..self.0.len()).map(|axis| format!("{letter}{axis}")))
    }

    /// Applies `fold` to `x` and the spatial axes of its spec. A spec pads both ends alike, so `fill` goes where the far
    /// end needs more, and windows past the last are cut from the result.
    pub fn fold(
        &self,
        x: &Tensor,
        fill: impl Into<Tensor>,
        fold: impl FnOnce(&Tensor, String) -> Tensor,
    ) -> Result<Tensor> {
        let (mut x, fill, mut axes) = (x.clone(), fill.into(), Vec::new());
        for (axis, window @ Window { size, stride, dilation, pads: [before, _], .. }) in
            self.0.iter().enumerate()
        {
            x = padded(&x, axis + 1, [0, window.overhang().saturating_sub(*before) as i64], &fill)?;
            axes.push(format!("{stride}*y{axis}~+{dilation}*k{axis}:{size}-{before}"));
        }
        let cut = |y: Tensor, (axis, window): (usize, &Window)| sliced(&y, axis + 1, 0..window.count);
        self.0.iter().enumerate().try_fold(fold(&x, side(axes)), cut)
    }
}
