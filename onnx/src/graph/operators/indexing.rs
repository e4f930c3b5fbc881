//! Reading and writing at positions that come from data.

use einfach::prelude::*;
use einfach::{Result, lenient};

use super::Rule::One;
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::{Call, size};

pub const OPERATORS: &[Operator] = &[
    operator("Gather", "axis", One(gather)),
    operator("GatherElements", "axis", One(|n| gathered(&flat(n.x(0)?)?, 0, &cell_numbers(n)?))),
    operator("GatherND", "batch_dims", One(gather_rows)),
    operator("Scatter", "axis", One(scatter_cells)),
    operator("ScatterElements", "axis reduction=none|add|mul|max|min", One(scatter_cells)),
    operator("ScatterND", "reduction=none|add|mul|max|min", One(scatter_rows)),
    operator("TensorScatter", "axis mode=linear|circular", One(scatter_sequence)),
    operator("Trilu", "upper", One(triangle)),
    operator("ReverseSequence", "batch_axis time_axis", One(reverse_sequence)),
];

fn gather(n: &Call) -> Result<Tensor> {
    let (x, axis) = (n.x(0)?, n.axis(0)?);
    let length = dims(x)?[axis];
    // One position that the file states is a view.
    if let (Some(_), []) = (&n.value(1)?.original, &dims(n.x(1)?)?[..]) {
        let position = n.number::<i64>(1)?;
        ensure!(
            (-(length as i64)..length as i64).contains(&position),
            "a position along an axis of {length} is {position}"
        );
        return picked(x, axis, position.rem_euclid(length as i64) as usize);
    }
    gathered(x, axis, &n.positions(n.x(1)?, length))
}

/// The row-major numbers of the cells of the first input, to which the second gives the positions along one axis.
fn cell_numbers(n: &Call) -> Result<Tensor> {
    let (whole, part, axis) = (dims(n.x(0)?)?, dims(n.x(1)?)?, n.axis(0)?);
    let fits =
        whole.len() == part.len() && (0..whole.len()).all(|own| own == axis || part[own] <= whole[own]);
    ensure!(fits, "positions of {part:?} do not fit {whole:?}");
    (0..whole.len()).try_fold(scalar(0, DType::I64), |number, own| {
        let position = if own == axis { n.positions(n.x(1)?, whole[own]) } else { positions(&part, own)? };
        Ok(number * whole[own] as i64 + position)
    })
}

/// The first input with the axes that the second addresses as one, and the positions along that.
fn rows(n: &Call, batch: usize) -> Result<(Tensor, Tensor)> {
    let (whole, given) = (dims(n.x(0)?)?, dims(n.x(1)?)?);
    let fits = given.len() > batch
        && batch + given[given.len() - 1] <= whole.len()
        && whole[..batch] == given[..batch];
    ensure!(fits, "positions of {given:?} do not fit {whole:?}");
    let (outer, end) = (&given[..given.len() - 1], batch + given[given.len() - 1]);
    let number = (0..end).try_fold(zeros(outer, DType::I64), |number, own| -> Result<_> {
        let position = match own.checked_sub(batch) {
            Some(column) => n.positions(&picked(n.x(1)?, outer.len(), column)?, whole[own]),
            None => positions(outer, own)?,
        };
        Ok(number * whole[own] as i64 + position)
    })?;
    Ok((reshaped(n.x(0)?, &[&[cells(&whole[..end])?], &whole[end..]].concat())?, number))
}

fn gather_rows(n: &Call) -> Result<Tensor> {
    let (table, numbers) = rows(n, size(n.integer("batch_dims", 0)?)?)?;
    gathered(&table, 0, &numbers)
}

fn scatter_cells(n: &Call) -> Result<Tensor> {
    scattered(n, &flat(n.x(0)?)?, &cell_numbers(n)?)
}

fn scatter_rows(n: &Call) -> Result<Tensor> {
    let (table, numbers) = rows(n, 0)?;
    scattered(n, &table, &numbers)
}

/// The first input, whose cells are those of `table`, with the third in these rows.
fn scattered(n: &Call, table: &Tensor, numbers: &Tensor) -> Result<Tensor> {
    let (row, given) = (dims(table)?.split_off(1), dims(n.x(2)?)?);
    ensure!(
        given == [dims(numbers)?, row.clone()].concat(),
        "updates of {given:?} do not fit their positions"
    );
    let (count, numbers) = (cells(&dims(numbers)?)?, flat(numbers)?);
    let updates = reshaped(n.x(2)?, &[vec![count], row].concat())?;
    let join: fn(Tensor, Tensor) -> Tensor = match n.choice("reduction").unwrap_or("none") {
        "none" => {
            return reshaped(&lenient::put("[v], ...; s; s, ...", table, numbers, updates), &dims(n.x(0)?)?);
        }
        "add" => {
            return reshaped(
                &lenient::put_add("[v], ...; s; s, ...", table, numbers, updates),
                &dims(n.x(0)?)?,
            );
        }
        "mul" => |a, b| a * b,
        "max" => maximum,
        _ => minimum,
    };
    let (table, ()) =
        scan(table.clone(), (numbers.rebatch(), updates.rebatch()), |table, (number, update)| {
            let joined = join(lenient::take("[v], ...; => ...", &table, &number), update);
            (lenient::put("[v], ...; ; ...", table, number, joined), ())
        });
    reshaped(&table, &dims(n.x(0)?)?)
}

fn scatter_sequence(n: &Call) -> Result<Tensor> {
    let (whole, part, axis) = (dims(n.x(0)?)?, dims(n.x(1)?)?, n.axis(-2)?);
    ensure!(
        axis > 0 && part.len() == whole.len(),
        "an update of {part:?} does not fit {whole:?} along the axis {axis}"
    );
    let starts = n.optional(2).cloned().unwrap_or_else(|| zeros([whole[0]], DType::I64));
    let (places, length) = (on_axis(&starts, 0, 2)? + range(part[axis]), whole[axis] as i64);
    let places = if n.choice("mode")? == "circular" { rem_euclid(places, length) } else { places };
    let places =
        n.require(&places, greater_equal(&places, 0) & less(&places, length), "it would write at {}");
    let [table, update] = ["[v],", "s,"].map(|own| around(whole.len(), axis, own));
    Ok(lenient::put(format!("{table}; a0, s; {update}"), n.x(0)?, places, n.x(1)?))
}

fn triangle(n: &Call) -> Result<Tensor> {
    let (x, dims) = (n.x(0)?, dims(n.x(0)?)?);
    let distance = positions(&dims, axis(-1, dims.len())?)? - positions(&dims, axis(-2, dims.len())?)?;
    let diagonal = n.optional(1).map_or(Ok(0.into()), |diagonal| reshaped(diagonal, &[]))?;
    let is_kept = if n.flag("upper", true)? {
        greater_equal(distance, diagonal)
    } else {
        less_equal(distance, diagonal)
    };
    Ok(select(is_kept, x, zeros_like(x)))
}

/// `x` with the first `lengths` steps of each sequence in reverse. Its axes start with those of time and of the batch.
pub(super) fn reversed_sequences(x: &Tensor, lengths: &Tensor) -> Result<Tensor> {
    let time = on_axis(&range(dims(x)?[0]), 0, 2)?;
    let source = select(less(&time, lengths), lengths - 1 - &time, &time);
    Ok(lenient::take("[v], b, ...; t, b => t, b, ...", x, source))
}

fn reverse_sequence(n: &Call) -> Result<Tensor> {
    let named = axes(&[n.integer("time_axis", 0)?, n.integer("batch_axis", 1)?], 2)?;
    let (x, lengths) = (moved(n.x(0)?, named[0], 0)?, n.x(1)?);
    let steps = dims(&x)?[0] as i64;
    let lengths =
        n.require(lengths, greater_equal(lengths, 0) & less_equal(lengths, steps), "a length is {}");
    moved(&reversed_sequences(&x, &lengths)?, 0, named[0])
}
