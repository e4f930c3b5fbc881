//! Operators that only move cells, to places that are known while tracing.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{One, Several, Values};
use super::{Operator, operator};
use crate::array::*;
use crate::error::{ensure, invalid};
use crate::graph::call::{Call, as_sizes, positive, size};
use crate::graph::trace::Value;

pub const OPERATORS: &[Operator] = &[
    operator("Reshape", "allowzero", One(reshape)),
    operator("Flatten", "axis", One(flatten)),
    operator("Squeeze", "axes", One(squeeze)),
    operator("Unsqueeze", "axes", One(unsqueeze)),
    operator("Transpose", "perm", One(transpose)),
    operator("Expand", "", One(|n| expanded(n.x(0)?, &as_sizes(&n.numbers(1)?)?))),
    operator("Tile", "", One(tile)),
    operator("Concat", "axis", Values(concatenate)),
    operator("Split", "axis split num_outputs", Several(split)),
    operator("Slice", "starts ends axes", One(slice)),
    operator("Pad", "mode=constant|reflect|edge|wrap pads value", One(pad)),
    operator("CenterCropPad", "axes", One(centre)),
    operator("DepthToSpace", "blocksize mode=DCR|CRD", One(|n| blocks(n, true))),
    operator("SpaceToDepth", "blocksize mode=DCR|CRD", One(|n| blocks(n, false))),
];

fn reshape(n: &Call) -> Result<Tensor> {
    let (from, given, keeps_zero) = (dims(n.x(0)?)?, n.numbers::<i64>(1)?, n.flag("allowzero", false)?);
    let refusal = || invalid(format!("{from:?} cannot be reshaped to {given:?}"));
    let sized = given.iter().enumerate().map(|(axis, &size)| match size {
        0 if !keeps_zero => from.get(axis).copied(),
        -1 => Some(1),
        size => size.try_into().ok(),
    });
    let mut to: Vec<usize> = sized.collect::<Option<_>>().ok_or_else(refusal)?;
    match Vec::from_iter((0..to.len()).filter(|&axis| given[axis] == -1))[..] {
        [] => {}
        [open] => to[open] = cells(&from)?.checked_div(cells(&to)?).ok_or_else(refusal)?,
        _ => return Err(refusal()),
    }
    (cells(&to)? == cells(&from)?).then_some(()).ok_or_else(refusal)?;
    reshaped(n.x(0)?, &to)
}

fn flatten(n: &Call) -> Result<Tensor> {
    let from = dims(n.x(0)?)?;
    let (outer, inner) =
        from.split_at(if n.integer("axis", 1)? == from.len() as i64 { from.len() } else { n.axis(1)? });
    reshaped(n.x(0)?, &[cells(outer)?, cells(inner)?])
}

fn squeeze(n: &Call) -> Result<Tensor> {
    let from = dims(n.x(0)?)?;
    let named = n.list("axes", 1)?.map(|given| axes(&given, from.len())).transpose()?;
    let goes = |axis: usize| named.as_ref().map_or(from[axis] == 1, |named| named.contains(&axis));
    ensure!(
        (0..from.len()).all(|axis| !goes(axis) || from[axis] == 1),
        "of {from:?}, it would drop an axis that is not 1"
    );
    reshaped(n.x(0)?, &Vec::from_iter((0..from.len()).filter(|&axis| !goes(axis)).map(|axis| from[axis])))
}

fn unsqueeze(n: &Call) -> Result<Tensor> {
    let (mut to, given) = (dims(n.x(0)?)?, n.needed_list("axes", 1)?);
    ensure!(given.len() <= 64, "it adds {} axes", given.len());
    let mut new = axes(&given, to.len() + given.len())?;
    new.sort_unstable();
    new.into_iter().for_each(|axis| to.insert(axis, 1));
    reshaped(n.x(0)?, &to)
}

fn transpose(n: &Call) -> Result<Tensor> {
    let rank = rank(n.x(0)?)?;
    let order = n.integers("perm")?.map_or(Ok((0..rank).rev().collect()), |order| axes(order, rank))?;
    ensure!(order.len() == rank, "it orders {} axes of {rank}", order.len());
    Ok(transposed(n.x(0)?, &order))
}

fn tile(n: &Call) -> Result<Tensor> {
    let (rank, counts) = (rank(n.x(0)?)?, as_sizes(&n.numbers(1)?)?);
    ensure!(counts.len() == rank, "it repeats {} axes of {rank}", counts.len());
    let repeated = side(counts.iter().enumerate().map(|(axis, count)| format!("(r{axis}:{count}, a{axis})")));
    Ok(einsum(format!("{} => {repeated}", labels(0..rank)), n.x(0)?))
}

fn concatenate(n: &Call) -> Result<Vec<Value>> {
    let (axis, parts) = (n.axis(0)?, n.all());
    let is_channels_last = axis == 1 && n.inputs.iter().flatten().any(|part| part.is_channels_last);
    let tensor = if is_channels_last {
        let parts: Vec<Tensor> = parts.iter().map(channels_last).collect::<Result<_>>()?;
        channels_first(&joined(&parts, rank(&parts[0])? - 1)?)?
    } else {
        joined(&parts, axis)?
    };
    Ok(vec![Value { is_channels_last, ..Value::new(tensor, n.sources()) }])
}

fn split(n: &Call) -> Result<Vec<Tensor>> {
    let (axis, count) = (n.axis(0)?, n.node.outputs.len().max(1));
    let (length, mut end) = (dims(n.x(0)?)?[axis], 0);
    let even = |part: usize| length.div_ceil(count).min(length.saturating_sub(part * length.div_ceil(count)));
    let sizes = n.list("split", 1)?.map_or(Ok((0..count).map(even).collect()), |given| as_sizes(&given))?;
    ensure!(
        sizes.len() == count && sizes.iter().sum::<usize>() == length,
        "{length} does not split into {sizes:?}"
    );
    let part = |size: usize| {
        end += size;
        sliced(n.x(0)?, axis, end - size..end)
    };
    sizes.into_iter().map(part).collect()
}

/// The axes that an operator names, or else the first `count`.
fn named_axes(n: &Call, number: usize, count: usize) -> Result<Vec<usize>> {
    let given = n.list("axes", number)?.unwrap_or_else(|| (0..count as i64).collect());
    ensure!(given.len() == count, "it has {count} entries for {} axes", given.len());
    axes(&given, rank(n.x(0)?)?)
}

fn slice(n: &Call) -> Result<Tensor> {
    let (mut x, starts, ends) = (n.x(0)?.clone(), n.needed_list("starts", 1)?, n.needed_list("ends", 2)?);
    let steps = n.read(4)?.unwrap_or(vec![1i64; starts.len()]);
    ensure!(
        starts.len() == ends.len() && starts.len() == steps.len(),
        "its starts, ends and steps differ in number"
    );
    for (at, axis) in named_axes(n, 3, starts.len())?.into_iter().enumerate() {
        let length = dims(&x)?[axis] as i64;
        let [start, end] = [starts[at], ends[at]].map(|place| if place < 0 { place + length } else { place });
        let (low, high) = match steps[at] {
            0 => return Err(invalid("a step is 0")),
            1.. => (start.clamp(0, length), end.clamp(0, length)),
            _ => (end.clamp(-1, length - 1) + 1, start.max(0).min(length - 1) + 1),
        };
        x = stepped(
            &x,
            axis,
            low.min(high) as usize..high as usize,
            steps[at].clamp(-length - 1, length + 1) as isize,
        )?;
    }
    Ok(x)
}

fn pad(n: &Call) -> Result<Tensor> {
    let (mut x, counts, mode) = (n.x(0)?.clone(), n.needed_list("pads", 1)?, n.choice("mode")?);
    let fill =
        n.optional(2).map_or_else(|| n.float("value", 0.0).map(Tensor::from), |fill| reshaped(fill, &[]))?;
    let named = named_axes(n, 3, counts.len() / 2)?;
    ensure!(counts.len() == 2 * named.len(), "it has {} pads", counts.len());
    counts.iter().try_for_each(|count| size(count.saturating_abs()).map(drop))?;
    for (&axis, (&before, &after)) in named.iter().zip(counts.iter().zip(&counts[named.len()..])) {
        if mode == "constant" || before.max(after) <= 0 {
            x = padded(&x, axis, [before, after], &fill)?;
            continue;
        }
        x = padded(&x, axis, [before.min(0), after.min(0)], 0)?;
        let length = positive(dims(&x)?[axis] as i64)? as i64;
        let place = range(size(length + before.max(0) + after.max(0))?).cast(DType::I64) - before.max(0);
        let source = match mode {
            "wrap" => rem_euclid(place, length),
            "reflect" if length > 1 => (length - 1) - abs(rem_euclid(place, 2 * length - 2) - (length - 1)),
            _ => clamp(place, 0, length - 1),
        };
        x = gathered(&x, axis, &source)?;
    }
    Ok(x)
}

fn centre(n: &Call) -> Result<Tensor> {
    let (mut x, sizes) = (n.x(0)?.clone(), as_sizes(&n.numbers(1)?)?);
    for (axis, size) in named_axes(n, 2, sizes.len())?.into_iter().zip(sizes) {
        let change = size as i64 - dims(&x)?[axis] as i64;
        x = padded(&x, axis, [change / 2, change - change / 2], 0)?;
    }
    Ok(x)
}

fn blocks(n: &Call, spreads: bool) -> Result<Tensor> {
    let block = positive(n.needed("blocksize")?)?;
    let deep = if n.choice("mode")? == "DCR" { "n, (u, v, c), y, x" } else { "n, (c, u, v), y, x" };
    let wide = format!("n, c, (y, u:{block}), (x, v:{block})");
    Ok(einsum(if spreads { format!("{deep} => {wide}") } else { format!("{wide} => {deep}") }, n.x(0)?))
}
