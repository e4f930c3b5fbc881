//! Operators that scale cells by statistics of their neighbours, in `f32` or better.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{Image, One, Several};
use super::{Operator, operator};
use crate::array::*;
use crate::graph::call::{Call, positive};

pub const OPERATORS: &[Operator] = &[
    operator("Softmax", "axis", One(|n| of_rows(n, |side, x| softmax(side, x)))),
    operator("LogSoftmax", "axis", One(|n| of_rows(n, |side, x| log_softmax(side, x)))),
    operator("Hardmax", "axis", One(hardmax)),
    operator("LayerNormalization", "axis epsilon stash_type:type", Several(layer)),
    operator("RMSNormalization", "axis epsilon stash_type:type", One(root_mean_square)),
    operator("BatchNormalization", "epsilon momentum spatial=1 training_mode=0", Image(batch)),
    operator("InstanceNormalization", "epsilon", One(|n| groups(n, dims(n.x(1)?)?.iter().product()))),
    operator(
        "GroupNormalization",
        "epsilon num_groups stash_type:type",
        One(|n| groups(n, positive(n.needed("num_groups")?)?)),
    ),
    operator("MeanVarianceNormalization", "axes epsilon", One(mean_variance)),
    operator("LpNormalization", "axis p=2|1", One(by_norm)),
    operator("LRN", "alpha beta bias size", One(local_response)),
];

/// Before opset 13, all axes from the named one on make a row.
fn row_axes(n: &Call) -> Result<Vec<usize>> {
    Ok(if n.node.opset < 13 { (n.axis(1)?..rank(n.x(0)?)?).collect() } else { vec![n.axis(-1)?] })
}

fn of_rows(n: &Call, normalise: fn(String, Tensor) -> Tensor) -> Result<Tensor> {
    n.typed(normalise(along(rank(n.x(0)?)?, &row_axes(n)?), n.wide(0)?))
}

fn hardmax(n: &Call) -> Result<Tensor> {
    let (named, dims) = (row_axes(n)?, dims(n.x(0)?)?);
    let (start, end) = (named[0], named[0] + named.len());
    let rows = reshaped(n.x(0)?, &[cells(&dims[..start])?, cells(&dims[start..end])?, cells(&dims[end..])?])?;
    let best = einsum("a, c => a, 0, c", argmax("_, b, _", &rows));
    n.typed(reshaped(&equal(best, on_axis(&range(cells(&dims[start..end])?), 1, 3)?), &dims)?)
}

/// `x` less its means along `axes`, those means, and the variances.
fn centred(x: &Tensor, axes: &[usize]) -> Result<[Tensor; 3]> {
    let mean = means(x, axes)?;
    let centred = x - &mean;
    Ok([centred.clone(), mean, means(&square(centred), axes)?])
}

fn trailing(n: &Call) -> Result<Vec<usize>> {
    Ok((n.axis(-1)?..rank(n.x(0)?)?).collect())
}

fn layer(n: &Call) -> Result<Vec<Tensor>> {
    let [x, mean, variance] = centred(&n.wide(0)?, &trailing(n)?)?;
    let (scale, stash) =
        (rsqrt(variance + n.float("epsilon", 1e-5)?), n.dtype("stash_type")?.unwrap_or(DType::F32));
    let y = n.optional(2).into_iter().fold(x * &scale * n.x(1)?, |y, bias| y + bias);
    Ok(vec![n.typed(y)?, mean.cast(stash), scale.cast(stash)])
}

fn root_mean_square(n: &Call) -> Result<Tensor> {
    let x = n.wide(0)?;
    let scale = rsqrt(means(&square(&x), &trailing(n)?)? + n.float("epsilon", 1e-5)?);
    Ok((x * scale * n.x(1)?).cast(n.x(1)?.dtype()?))
}

fn batch(n: &Call) -> Result<Vec<Tensor>> {
    let scale = n.wide(1)? * rsqrt(n.wide(4)? + n.float("epsilon", 1e-5)?);
    Ok(vec![channels_first(&n.typed((channels_last(&n.wide(0)?)? - n.x(3)?) * scale + n.x(2)?)?)?])
}

/// Opset 18 has a scale and a bias for each group, and the others one for each channel.
fn groups(n: &Call, count: usize) -> Result<Tensor> {
    let grouped = einsum(format!("n, (g:{count}, c), ... => n, g, c, ..."), n.wide(0)?);
    let rank = rank(&grouped)?;
    let [x, _, variance] = centred(&grouped, &Vec::from_iter(2..rank))?;
    let [scale, bias] = [n.x(1)?, n.x(2)?].map(|given| {
        let grouped = einsum(format!("(g:{count}, c) => g, c, {}", "0,".repeat(rank - 3)), given);
        grouped.widened()
    });
    n.typed(einsum(
        "n, g, c, ... => n, (g, c), ...",
        x * (rsqrt(variance + n.float("epsilon", 1e-5)?) * scale) + bias,
    ))
}

fn mean_variance(n: &Call) -> Result<Tensor> {
    let [x, _, variance] =
        centred(&n.wide(0)?, &axes(n.integers("axes")?.unwrap_or(&[0, 2, 3]), rank(n.x(0)?)?)?)?;
    n.typed(x / (sqrt(variance) + n.float("epsilon", 1e-9)?))
}

fn by_norm(n: &Call) -> Result<Tensor> {
    let (x, is_first) = (n.wide(0)?, n.integer("p", 2)? == 1);
    let norm = folded(
        |spec, x| if is_first { l1_norm(spec, x) } else { l2_norm(spec, x) },
        &x,
        &[n.axis(-1)?],
        true,
    )?;
    n.typed(select(equal(&norm, 0), 0, x / &norm))
}

fn local_response(n: &Call) -> Result<Tensor> {
    let (x, size) = (n.wide(0)?, positive(n.needed("size")?)? as i64);
    let squares = padded(&square(&x), axis(1, rank(&x)?)?, [(size - 1) / 2, size / 2], 0)?;
    let mean = mean(format!("n, c+k:{size}, ... => n, c, ..."), squares);
    n.typed(x * pow(n.float("bias", 1.0)? + n.float("alpha", 1e-4)? * mean, -n.float("beta", 0.75)?))
}
