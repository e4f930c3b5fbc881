//! Operators that choose cells by their values. Where the number of those is not known, the values are read.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{One, Several};
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::{Call, size};

pub const OPERATORS: &[Operator] = &[
    operator("ArgMax", "axis keepdims select_last_index", One(|n| extreme(n, |side, x| argmax(side, x)))),
    operator("ArgMin", "axis keepdims select_last_index", One(|n| extreme(n, |side, x| argmin(side, x)))),
    operator("TopK", "axis k largest sorted", Several(top)),
    operator("NonZero", "", One(non_zero)),
    operator("Compress", "axis", One(compress)),
    operator("NonMaxSuppression", "center_point_box", One(suppress)),
];

fn extreme(n: &Call, find: fn(String, &Tensor) -> Tensor) -> Result<Tensor> {
    let (x, axis, mut dims) = (n.x(0)?, n.axis(0)?, dims(n.x(0)?)?);
    let found = match n.flag("select_last_index", false)? {
        true => dims[axis] as i64 - 1 - find(along(dims.len(), &[axis]), &reversed(x, axis)?),
        false => find(along(dims.len(), &[axis]), x),
    };
    dims[axis] = 1;
    if n.flag("keepdims", true)? { reshaped(&found, &dims) } else { Ok(found) }
}

fn top(n: &Call) -> Result<Vec<Tensor>> {
    let (x, axis) = (n.x(0)?, n.axis(-1)?);
    let count = size(if n.node.opset < 10 { n.needed("k")? } else { n.number(1)? })?;
    let (is_float, is_largest) = (x.dtype()?.is_float(), n.flag("largest", true)?);
    let turned = |x: &Tensor| match (is_largest, is_float) {
        (true, _) => x.clone(),
        (false, true) => -x,
        (false, false) => !x,
    };
    let (values, positions) = top_k(along(rank(x)?, &[axis]), turned(x), count);
    Ok(vec![turned(&values), positions])
}

fn kept(flags: Vec<bool>) -> impl Iterator<Item = usize> {
    flags.into_iter().enumerate().filter_map(|(number, is_kept)| is_kept.then_some(number))
}

fn non_zero(n: &Call) -> Result<Tensor> {
    let (dims, numbers) = (dims(n.x(0)?)?, Vec::from_iter(kept(n.numbers(0)?)));
    let mut positions = Vec::new();
    for axis in 0..dims.len() {
        let stride = cells(&dims[axis + 1..])?;
        positions.extend(numbers.iter().map(|number| (number / stride % dims[axis]) as i64));
    }
    Ok(n.table(positions, &[dims.len(), numbers.len()]))
}

fn compress(n: &Call) -> Result<Tensor> {
    let (x, axis) = match n.integers("axis")? {
        Some(_) => (n.x(0)?.clone(), n.axis(0)?),
        None => (flat(n.x(0)?)?, 0),
    };
    let positions = Vec::from_iter(kept(n.numbers(1)?).map(|position| position as i64));
    let (count, length) = (positions.len(), dims(&x)?[axis]);
    ensure!(positions.last().is_none_or(|&last| last < length as i64), "it keeps a position past {length}");
    gathered(&x, axis, &n.table(positions, &[count]))
}

/// The share of the union of two boxes that they have in common. Each is its ends along two axes.
fn overlap(a: [[f32; 2]; 2], b: [[f32; 2]; 2]) -> f32 {
    let area = |it: [[f32; 2]; 2]| it.map(|[low, high]| (high - low).max(0.0)).iter().product::<f32>();
    let common = area([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    if common > 0.0 { common / (area(a) + area(b) - common) } else { 0.0 }
}

fn suppress(n: &Call) -> Result<Tensor> {
    let [batch, classes, count] = sizes(n.x(1)?)?;
    ensure!(dims(n.x(0)?)? == [batch, count, 4], "boxes of {:?} do not fit {count} scores", dims(n.x(0)?)?);
    let (boxes, scores, is_centred) =
        (n.numbers::<f32>(0)?, n.numbers::<f32>(1)?, n.flag("center_point_box", false)?);
    let setting =
        |number: usize| -> Result<_> { Ok(n.read::<f64>(number)?.and_then(|it| it.first().copied())) };
    let (most, allowed) = (setting(2)?.unwrap_or(0.0) as usize, setting(3)?.unwrap_or(0.0) as f32);
    let least = setting(4)?.map_or(f32::NEG_INFINITY, |least| least as f32);
    let mut chosen = Vec::new();
    for (row, scores) in scores.chunks(count.max(1)).enumerate() {
        let ends = |number: usize| {
            let own = &boxes[4 * (row / classes * count + number)..];
            let ends =
                |a: f32, b: f32| if is_centred { [a - b / 2.0, a + b / 2.0] } else { [a.min(b), a.max(b)] };
            [ends(own[0], own[2]), ends(own[1], own[3])]
        };
        let (mut order, mut best) = (Vec::from_iter((0..count).filter(|&it| scores[it] > least)), Vec::new());
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for number in order {
            if best.len() < most && best.iter().all(|&other| overlap(ends(number), ends(other)) <= allowed) {
                best.push(number);
                chosen.extend([row / classes, row % classes, number].map(|it| it as i64));
            }
        }
    }
    let rows = chosen.len() / 3;
    Ok(n.table(chosen, &[rows, 3]))
}
