//! Tensors as ONNX sees them: numbered axes, all of them output axes, whose sizes are known. Each function writes a spec.

use std::fmt::Display;
use std::ops::Range;

use einfach::ndarray::SliceInfoElem;
use einfach::prelude::*;
use einfach::{Result, inference, lenient};

use crate::error::{ensure, invalid};

/// As many as einfach's tensors have.
const MOST_CELLS: usize = 1 << 48;

pub fn dims(x: &Tensor) -> Result<Vec<usize>> {
    Ok(x.shape()?.dims().to_vec())
}

pub fn rank(x: &Tensor) -> Result<usize> {
    Ok(x.shape()?.rank())
}

/// The dimensions, which must be `N`.
pub fn sizes<const N: usize>(x: &Tensor) -> Result<[usize; N]> {
    dims(x)?.try_into().map_err(|dims| invalid(format!("a tensor of {N} dimensions is needed, not {dims:?}")))
}

pub fn cells(dims: &[usize]) -> Result<usize> {
    let product = dims.iter().try_fold(1usize, |product, &size| product.checked_mul(size.max(1)));
    ensure!(product.is_some_and(|cells| cells <= MOST_CELLS), "a tensor of {dims:?} is too large");
    Ok(dims.iter().product())
}

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    ensure!((-(rank as i64)..rank as i64).contains(&axis), "there is no axis {axis} among {rank}");
    Ok(axis.rem_euclid(rank as i64) as usize)
}

pub fn axes(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let all: Vec<usize> = axes.iter().map(|&own| axis(own, rank)).collect::<Result<_>>()?;
    ensure!(
        all.len() <= rank && (0..all.len()).all(|at| !all[..at].contains(&all[at])),
        "the axes {axes:?} repeat"
    );
    Ok(all)
}

/// Axes of a spec, each with its comma.
pub fn side(axes: impl IntoIterator<Item = impl Display>) -> String {
    axes.into_iter().map(|axis| format!("{axis},")).collect()
}

/// The labels of these axes.
pub fn labels(axes: impl IntoIterator<Item = usize>) -> String {
    side(axes.into_iter().map(|axis| format!("a{axis}")))
}

/// The labels of so many axes, with `own` in place of one.
pub fn around(rank: usize, axis: usize, own: &str) -> String {
    format!("{}{own}{}", labels(0..axis), labels(axis + 1..rank))
}

/// The side of an operation that works along `axes`.
pub fn along(rank: usize, axes: &[usize]) -> String {
    side((0..rank).map(|axis| if axes.contains(&axis) { format!("a{axis}") } else { "_".into() }))
}

/// The labels of a tensor that broadcasts to `whole`.
pub fn broadcast_labels(own: &[usize], whole: &[usize]) -> String {
    let labelled = own.iter().zip(whole.len() - own.len()..);
    side(labelled.map(|(&size, axis)| if size == whole[axis] { format!("a{axis}") } else { "0".into() }))
}

/// The dimensions that two broadcast to.
pub fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (mut whole, short) = if a.len() >= b.len() { (a.to_vec(), b) } else { (b.to_vec(), a) };
    for (size, &other) in whole.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(*size == other || *size == 1 || other == 1, "{a:?} and {b:?} do not broadcast");
        *size = if *size == 1 { other } else { *size };
    }
    Ok(whole)
}

pub fn expanded(x: &Tensor, to: &[usize]) -> Result<Tensor> {
    let own = dims(x)?;
    let whole = broadcast(&own, to)?;
    let pinned = side(whole.iter().enumerate().map(|(axis, size)| format!("a{axis}:{size}")));
    Ok(if own == whole {
        x.clone()
    } else {
        einsum(format!("{} => {pinned}", broadcast_labels(&own, &whole)), x)
    })
}

pub fn reshaped(x: &Tensor, to: &[usize]) -> Result<Tensor> {
    let own = dims(x)?;
    ensure!(cells(&own)? == cells(to)?, "{own:?} cannot be reshaped to {to:?}");
    let kept = |dims: &[usize]| Vec::from_iter(dims.iter().copied().filter(|&size| size != 1));
    if own == to {
        return Ok(x.clone());
    } else if kept(&own) != kept(to) {
        return Ok(inference::wrapped(x, to).with_shape(to));
    }
    // Only axes of size 1 come or go, which a view does wherever the cells lie.
    let numbered =
        |dims: &[usize]| {
            let mut numbers = 0..;
            side(dims.iter().map(|&size| {
                if size == 1 { "0".into() } else { format!("a{}", numbers.next().unwrap_or(0)) }
            }))
        };
    Ok(einsum(format!("{} => {}", numbered(&own), numbered(to)), x))
}

pub fn flat(x: &Tensor) -> Result<Tensor> {
    reshaped(x, &[cells(&dims(x)?)?])
}

/// A vector as the `axis` of so many, whose others have size 1.
pub fn on_axis(x: &Tensor, axis: usize, rank: usize) -> Result<Tensor> {
    let count = cells(&dims(x)?)?;
    reshaped(x, &Vec::from_iter((0..rank).map(|own| if own == axis { count } else { 1 })))
}

/// The positions along `axis` of a tensor of these dimensions.
pub fn positions(dims: &[usize], axis: usize) -> Result<Tensor> {
    on_axis(&range(dims[axis]), axis, dims.len())
}

pub fn transposed(x: &Tensor, order: &[usize]) -> Tensor {
    einsum(format!("{} => {}", labels(0..order.len()), labels(order.iter().copied())), x)
}

pub fn moved(x: &Tensor, from: usize, to: usize) -> Result<Tensor> {
    let mut order = Vec::from_iter(0..rank(x)?);
    ensure!(from.max(to) < order.len(), "a tensor of {} dimensions has too few", order.len());
    order.remove(from);
    order.insert(to, from);
    Ok(transposed(x, &order))
}

pub fn channels_last(x: &Tensor) -> Result<Tensor> {
    moved(x, 1, rank(x)?.saturating_sub(1))
}

pub fn channels_first(x: &Tensor) -> Result<Tensor> {
    moved(x, rank(x)?.saturating_sub(1), 1)
}

/// With a negative `step`, the cells of `part` from its end.
pub fn stepped(x: &Tensor, axis: usize, part: Range<usize>, step: isize) -> Result<Tensor> {
    let entry = |own: usize| match own == axis {
        true => SliceInfoElem::Slice { start: part.start as isize, end: Some(part.end as isize), step },
        false => SliceInfoElem::from(..),
    };
    let own = dims(x)?;
    let is_whole = step == 1 && part.start == 0 && own.get(axis) == Some(&part.end);
    Ok(if is_whole { x.clone() } else { x.slice(Vec::from_iter((0..own.len()).map(entry))) })
}

pub fn sliced(x: &Tensor, axis: usize, part: Range<usize>) -> Result<Tensor> {
    stepped(x, axis, part, 1)
}

pub fn reversed(x: &Tensor, axis: usize) -> Result<Tensor> {
    stepped(x, axis, 0..dims(x)?[axis], -1)
}

/// One position of an axis, without that axis.
pub fn picked(x: &Tensor, axis: usize, position: usize) -> Result<Tensor> {
    let rank = rank(x)?;
    Ok(einsum(format!("{} => {}", around(rank, axis, &format!("{position},")), around(rank, axis, "")), x))
}

pub fn joined(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    let [first, rest @ ..] = parts else { return Err(invalid("there is nothing to join")) };
    let (rank, names) = (rank(first)?, Vec::from_iter((0..parts.len()).map(|part| format!("p{part}"))));
    let sides = Vec::from_iter(names.iter().map(|name| around(rank, axis, &format!("{name},"))));
    let spec = format!("{} => {}", sides.join(";"), around(rank, axis, &format!("{},", names.join("^"))));
    Ok(if rest.is_empty() { first.clone() } else { concat(spec, parts) })
}

pub fn stacked(parts: &[Tensor], axis: usize) -> Result<Tensor> {
    moved(&stack(Output, parts), 0, axis)
}

/// Adds `fill` at the ends of an axis. A negative count removes cells.
pub fn padded(x: &Tensor, axis: usize, [before, after]: [i64; 2], fill: impl Into<Tensor>) -> Result<Tensor> {
    let (mut dims, dtype, fill) = (dims(x)?, x.dtype()?, fill.into());
    let [start, end] = [before, after].map(|count| count.min(0).unsigned_abs() as usize);
    let (mut parts, mut length) = (vec![x.clone()], dims[axis]);
    for (count, at) in [(after, 1), (before, 0)].into_iter().filter(|&(count, _)| count > 0) {
        (dims[axis], length) = (count as usize, length + count as usize);
        parts.insert(at, expanded(&scalar(&fill, dtype), &dims)?);
    }
    ensure!(start.saturating_add(end) <= length, "{start} and {end} cells cannot be cut from {length}");
    sliced(&joined(&parts, axis)?, axis, start..length - end)
}

/// The cells of `x` at these `positions` of an axis, which are in range.
pub fn gathered(x: &Tensor, axis: usize, positions: &Tensor) -> Result<Tensor> {
    let (own, given) = (rank(x)?, side((0..rank(positions)?).map(|axis| format!("p{axis}"))));
    let spec = format!("{}; {given} => {}", around(own, axis, "[v],"), around(own, axis, &given));
    Ok(lenient::take(spec, x, positions))
}

/// Applies a reduction that takes a spec. With `keeps`, the `axes` stay, of size 1.
pub fn folded(
    fold: impl FnOnce(String, &Tensor) -> Tensor,
    x: &Tensor,
    axes: &[usize],
    keeps: bool,
) -> Result<Tensor> {
    let rank = rank(x)?;
    let kept = (0..rank).filter_map(|axis| match axes.contains(&axis) {
        true => keeps.then(|| "0".into()),
        false => Some(format!("a{axis}")),
    });
    Ok(fold(format!("{} => {}", labels(0..rank), side(kept)), x))
}

/// The means along `axes`, which stay.
pub fn means(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    folded(|spec, x| mean(spec, x), x, axes, true)
}
