//! Convolutions. They compute with the channels last, and the operators that follow keep them there.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{Image, One, Several};
use super::window::{Window, Windows, halves, per_axis};
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::{Call, as_sizes, positive, size};

pub(super) const ATTRIBUTES: &str = "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID dilations group kernel_shape pads strides output_padding output_shape";

pub const OPERATORS: &[Operator] = &[
    operator(
        "Conv",
        ATTRIBUTES,
        Image(|n| biased(n, convolved(n, &n.wide(0)?, &n.arranged(1, taps_first)?)?)),
    ),
    operator("ConvTranspose", ATTRIBUTES, Image(transposed_convolution)),
    operator("Col2Im", "dilations pads strides", One(columns_to_image)),
    operator("CausalConvWithState", "activation=none|silu|swish dilation", Several(causal)),
];

/// A weight with its spatial axes first, and then its axes 1 and 0.
pub(super) fn taps_first(weight: &Tensor) -> Result<Tensor> {
    Ok(transposed(weight, &Vec::from_iter((2..rank(weight)?).chain([1, 0]))))
}

/// The sizes of the windows of a weight that has its [`taps_first`].
fn taps(weight: &Tensor) -> Result<Vec<usize>> {
    dims(weight).map(|dims| dims[..dims.len() - 2].to_vec())
}

/// The result has its channels last.
pub(super) fn convolved(n: &Call, x: &Tensor, weight: &Tensor) -> Result<Tensor> {
    let (x, groups) = (channels_last(x)?, positive(n.integer("group", 1)?)?);
    let windows = Windows::over(n, &x, &taps(weight)?)?;
    let [y, k] = ["y", "k"].map(|letter| windows.labels(letter));
    windows.fold(&x, 0, |x, axes| {
        einsum(format!("n, {axes} (g:{groups}, i); {k} i, (g, o) => n, {y} (g, o)"), (x, weight))
    })
}

fn biased(n: &Call, y: Tensor) -> Result<Vec<Tensor>> {
    Ok(vec![channels_first(&n.typed(n.optional(2).into_iter().fold(y, |y, bias| y + bias))?)?])
}

fn spread(windows: &Windows) -> String {
    let axes = windows.0.iter().enumerate();
    side(axes.map(|(axis, Window { stride, dilation, .. })| format!("{stride}*y{axis}+{dilation}*k{axis}")))
}

fn transposed_convolution(n: &Call) -> Result<Vec<Tensor>> {
    let (x, weight, groups) =
        (channels_last(&n.wide(0)?)?, n.arranged(1, taps_first)?, positive(n.integer("group", 1)?)?);
    let image = dims(&x)?;
    let windows = Windows::stated(n, &image[1..image.len() - 1], &taps(&weight)?)?;
    let ([y, k], rank) = (["y", "k"].map(|letter| windows.labels(letter)), windows.0.len());
    let mut y = einsum(
        format!("n, {y} (g:{groups}, i); {k} o, (g, i) => n, {} (g, o)", spread(&windows)),
        (x, weight),
    );
    let stated = n.integers("output_shape")?.map(|given| &given[given.len().saturating_sub(rank)..]);
    ensure!(stated.is_none_or(|stated| stated.len() == rank), "its `output_shape` is too short");
    for (axis, (window, extra)) in windows.0.iter().zip(per_axis(n, "output_padding", rank, 0)?).enumerate() {
        let whole = (dims(&y)?[axis + 1] + extra) as i64;
        let [before, after] = match (stated, n.choice("auto_pad")?) {
            (Some(stated), _) if size(stated[axis])? as i64 > whole => [0, whole - stated[axis]],
            (Some(stated), _) => halves(n, whole - stated[axis])?,
            (None, "NOTSET") => window.pads.map(|it| it as i64),
            (None, "VALID") => [0, 0],
            (None, _) => halves(n, whole - (window.length * window.stride) as i64)?,
        };
        y = padded(&padded(&y, axis + 1, [0, extra as i64], 0)?, axis + 1, [-before, -after], 0)?;
    }
    biased(n, y)
}

fn columns_to_image(n: &Call) -> Result<Tensor> {
    let windows = Windows::stated(n, &as_sizes(&n.numbers(1)?)?, &as_sizes(&n.numbers(2)?)?)?;
    let count =
        |it: &Window| (it.length + it.pads[0] + it.pads[1] + it.stride).saturating_sub(it.span()) / it.stride;
    let pinned = |letter: &str, size: &dyn Fn(&Window) -> usize| {
        Vec::from_iter(windows.0.iter().enumerate().map(|(axis, it)| format!("{letter}{axis}:{}", size(it))))
            .join(",")
    };
    let spec = format!(
        "n, (c, {}), ({}) => n, c, {}",
        pinned("k", &|it| it.size),
        pinned("y", &count),
        spread(&windows)
    );
    let y = windows.0.iter().enumerate().try_fold(einsum(spec, n.x(0)?), |y, (axis, window)| {
        let short = (window.length + window.pads[0]) as i64 - dims(&y)?[axis + 2] as i64;
        padded(&padded(&y, axis + 2, [0, short], 0)?, axis + 2, [-(window.pads[0] as i64), 0], 0)
    });
    n.typed(y?)
}

fn causal(n: &Call) -> Result<Vec<Tensor>> {
    let ([batch, channels, length], [_, _, taps]) = (sizes(n.x(0)?)?, sizes(n.x(1)?)?);
    let dilation = positive(n.integer("dilation", 1)?)?;
    let held = (positive(taps as i64)? - 1) * dilation;
    let past = n.optional(3).cloned().unwrap_or(zeros([batch, channels, held], n.x(0)?.dtype()?));
    let all = joined(&[past, n.x(0)?.clone()], 2)?;
    let y = match length {
        0 => n.x(0)?.clone(),
        _ => einsum(format!("b, c, t:{length}+{dilation}*k; c, 0, k => b, c, t"), (all.widened(), n.x(1)?)),
    };
    let y = n.optional(2).into_iter().try_fold(y, |y, bias| on_axis(bias, 1, 3).map(|bias| y + bias))?;
    Ok(vec![
        n.typed(if n.choice("activation")? == "none" { y } else { silu(y) })?,
        sliced(&all, 2, length..length + held)?,
    ])
}
