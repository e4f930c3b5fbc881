//! Folds over windows, or over whole images.

use einfach::prelude::*;
use einfach::{Result, lenient};

use super::Rule::Image;
use super::window::{Window, Windows};
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::{Call, as_sizes, positive};

const ATTRIBUTES: &str = "auto_pad=NOTSET|SAME_UPPER|SAME_LOWER|VALID ceil_mode dilations kernel_shape pads strides \
    storage_order count_include_pad p";

pub const OPERATORS: &[Operator] = &[
    operator("MaxPool", ATTRIBUTES, Image(max_pool)),
    operator("AveragePool", ATTRIBUTES, Image(average_pool)),
    operator("LpPool", ATTRIBUTES, Image(|n| norm(n, |x| sums(&windows(n)?, x)))),
    operator(
        "GlobalMaxPool",
        "",
        Image(|n| image(n, &global(|spec, x| einmax(spec, x), &channels_last(n.x(0)?)?)?)),
    ),
    operator(
        "GlobalAveragePool",
        "",
        Image(|n| image(n, &global(|spec, x| mean(spec, x), &channels_last(&n.wide(0)?)?)?)),
    ),
    operator("GlobalLpPool", "p", Image(|n| norm(n, |x| global(|spec, x| sum(spec, x), x)))),
];

fn windows(n: &Call) -> Result<Windows> {
    Windows::over(n, &channels_last(n.x(0)?)?, &as_sizes(n.integers("kernel_shape")?.unwrap_or_default())?)
}

fn image(n: &Call, y: &Tensor) -> Result<Vec<Tensor>> {
    Ok(vec![channels_first(&n.typed(y)?)?])
}

fn global(fold: fn(String, &Tensor) -> Tensor, x: &Tensor) -> Result<Tensor> {
    folded(fold, x, &Vec::from_iter(1..rank(x)? - 1), true)
}

fn sums(windows: &Windows, x: &Tensor) -> Result<Tensor> {
    windows.fold(x, 0, |x, axes| sum(format!("n, {axes} c => n, {} c", windows.labels("y")), x))
}

fn norm(n: &Call, sums: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Vec<Tensor>> {
    let order = positive(n.integer("p", 2)?)? as f64;
    image(n, &pow(sums(&pow(abs(channels_last(&n.wide(0)?)?), order))?, 1.0 / order))
}

fn average_pool(n: &Call) -> Result<Vec<Tensor>> {
    let (x, windows, counts_pads) =
        (channels_last(&n.wide(0)?)?, windows(n)?, n.flag("count_include_pad", false)?);
    let mut terms = Tensor::from(1);
    for (axis, window) in windows.0.iter().enumerate() {
        let [before, after] = window.pads.map(|pad| if counts_pads { pad as i64 } else { 0 });
        ensure!(
            !counts_pads || window.dilation == 1 || window.overhang() <= window.pads[1],
            "ONNX's own tests and its runtime disagree on whether dilated windows count what `ceil_mode` adds"
        );
        let place = places(window)?;
        let is_counted = greater_equal(&place, -before) & less(&place, window.length as i64 + after);
        terms *= on_axis(&sum("y, k => y,", is_counted), axis + 1, rank(&x)?)?;
    }
    image(n, &(sums(&windows, &x)? / terms))
}

/// For each window along one axis, the positions of its cells in the image.
fn places(window: &Window) -> Result<Tensor> {
    let steps = |count: usize, step: usize| range(count).cast(DType::I64) * step as i64;
    Ok(on_axis(&steps(window.count, window.stride), 0, 2)? + steps(window.size, window.dilation)
        - window.pads[0] as i64)
}

fn max_pool(n: &Call) -> Result<Vec<Tensor>> {
    let (x, windows) = (channels_last(n.x(0)?)?, windows(n)?);
    let (least, [y, k]) =
        (scalar(f64::NEG_INFINITY, DType::F32).cast(x.dtype()?), ["y", "k"].map(|it| windows.labels(it)));
    let greatest = windows.fold(&x, &least, |x, axes| einmax_first(format!("n, {axes} c => n, {y} c"), x))?;
    if !n.wants(1) {
        return image(n, &greatest);
    }
    // The number of each cell, and whether it is in the image, go through the same windows as its value.
    let (dims, rank) = (dims(n.x(0)?)?, rank(&x)?);
    let spatial = Vec::from_iter(2..rank);
    let order = [0, 1].into_iter().chain(if n.flag("storage_order", false)? {
        (2..rank).rev().collect()
    } else {
        spatial
    });
    let numbers = order.into_iter().try_fold(scalar(0, DType::I64), |number, axis| {
        positions(&dims, axis).map(|position| number * dims[axis] as i64 + position)
    })?;
    let taps = k.trim_end_matches(',');
    let unfolded =
        |x: &Tensor| windows.fold(x, 0, |x, axes| einsum(format!("n, {axes} c => n, {y} c, ({taps})"), x));
    let numbers = unfolded(&(channels_last(&numbers)? + 1))?;
    let wins =
        equal(unfolded(&x)?.cast(x.dtype()?), einsum("... => ..., 0", &greatest)) & greater(&numbers, 0);
    let winners = lenient::take("..., [v]; ... => ...", numbers, argmax("..., v", wins.cast(DType::I32))) - 1;
    Ok(vec![channels_first(&greatest)?, channels_first(&winners)?])
}
