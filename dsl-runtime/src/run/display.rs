//! Printing the values of a tensor.

use std::fmt::{self, Write};

use einfach_kernels::ir::Scalar;

use crate::{DType, Tensor};

/// A tensor with more cells shows only the ends of its long axes.
const MOST_CELLS: usize = 1000;
/// The decimals of a float, unless the format gives a precision.
const MOST_DECIMALS: usize = 4;
const LINE_WIDTH: usize = 100;

/// Computes the tensor, and shows its type, its shape and its cells in memory order, or else its error.
///
/// A precision, as in `{:.2}`, sets the decimals of floats. Past 1000 cells, the middle of each axis is left out.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from_vec(vec![1.0f32, -2.5, 30.0, 4.0], [2, 2]).rebatch();
/// assert_eq!(x.to_string(), "f32[2|2]\n[[ 1.0, -2.5],\n [30.0,  4.0]]");
/// assert_eq!(format!("{:.2}", x.sum()), "f32[] 32.50");
/// ```
impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Formatting does not know its caller, so the nearest line of the user's is the one that made the tensor.
        let shown = self.read_at(self.node().at).and_then(|data| {
            let shape = &data.shape;
            let cells = show(
                data.dtype,
                shape.dims(),
                data.on_host()?.buffer.bytes().unwrap_or_default(),
                f.precision(),
            );
            Ok(format!("{}[{shape}]{}{cells}", data.dtype, if cells.contains('\n') { '\n' } else { ' ' }))
        });
        match shown {
            Ok(text) => f.write_str(&text),
            Err(error) => write!(f, "error: {error}"),
        }
    }
}

fn show(dtype: DType, dims: &[usize], bytes: &[u8], precision: Option<usize>) -> String {
    if bytes.is_empty() {
        return "[]".into();
    }
    let axes = shown_positions(dims);
    let offsets = axes.iter().zip(dims).fold(vec![0], |offsets, (axis, size)| {
        offsets.iter().flat_map(|offset| axis.iter().flatten().map(move |at| offset * size + at)).collect()
    });
    let (real, starts) = (dtype.real(), (0..dtype.size()).step_by(dtype.real().size()));
    let parts =
        offsets.iter().flat_map(|offset| starts.clone().map(move |start| offset * dtype.size() + start));
    let cells: Vec<Scalar> = parts.map(|start| scalar(real, &bytes[start..])).collect();
    let mut texts = if real.is_float() {
        float_texts(&cells, precision)
    } else {
        cells.iter().map(Scalar::to_string).collect()
    };
    if dtype.is_complex() {
        let joined = |[real, imag]: &[String; 2]| {
            format!("{real}{}{imag}i", if imag.starts_with('-') { "" } else { "+" })
        };
        texts = texts.as_chunks().0.iter().map(joined).collect();
    }
    let width = texts.iter().map(String::len).max().unwrap_or(0);
    let mut text = String::new();
    nest(&mut text, &axes, 0, width, &mut texts.iter());
    text
}

/// For each axis, the positions that are shown, with `None` where some are left out.
fn shown_positions(dims: &[usize]) -> Vec<Vec<Option<usize>>> {
    let ends = |size: usize, first: usize, last: usize| -> Vec<Option<usize>> {
        if size <= first + last {
            return (0..size).map(Some).collect();
        }
        (0..first).map(Some).chain([None]).chain((size - last..size).map(Some)).collect()
    };
    if dims.iter().product::<usize>() <= MOST_CELLS {
        return dims.iter().map(|&size| ends(size, size, 0)).collect();
    }
    // From the last axis on, each takes what room is left, so that many short axes stay within bounds too.
    let mut room = MOST_CELLS;
    let mut axes = Vec::new();
    for &size in dims.iter().rev() {
        let edge = (room / 2).min(3);
        axes.push(ends(size, edge.max(1), edge));
        room /= size.min(edge.max(1) + edge);
    }
    axes.reverse();
    axes
}

fn scalar(dtype: DType, bytes: &[u8]) -> Scalar {
    let bits = match *bytes {
        [a, b, c, d, e, f, g, h, ..] if dtype.size() == 8 => u64::from_ne_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d, ..] if dtype.size() == 4 => u32::from_ne_bytes([a, b, c, d]).into(),
        [a, b, ..] if dtype.size() == 2 => u16::from_ne_bytes([a, b]).into(),
        _ => bytes[0].into(),
    };
    Scalar { dtype, bits }
}

/// One notation for all, with the fewest decimals that tell each from the other floats of its type.
fn float_texts(cells: &[Scalar], precision: Option<usize>) -> Vec<String> {
    let finite = || cells.iter().filter(|cell| cell.to_f64().is_finite());
    let greatest = finite().map(|cell| cell.to_f64().abs()).fold(0.0, f64::max);
    let vanishes = |cell: &Scalar| cell.to_f64() != 0.0 && cell.to_f64().abs() < 1e-4;
    let scientific = greatest >= 1e8 || (precision.is_none() && finite().any(vanishes));
    let text = |cell: &Scalar, decimals: usize| match cell.to_f64() {
        value if scientific => format!("{value:.decimals$e}"),
        value => format!("{value:.decimals$}"),
    };
    let exact = |decimals: &usize| {
        finite().all(|cell| {
            text(cell, *decimals).parse().is_ok_and(|read| Scalar::from_f64(cell.dtype, read) == *cell)
        })
    };
    let decimals = precision.or_else(|| (1..MOST_DECIMALS).find(exact)).unwrap_or(MOST_DECIMALS);
    cells.iter().map(|cell| text(cell, decimals)).collect()
}

fn nest<'a>(
    text: &mut String,
    axes: &[Vec<Option<usize>>],
    depth: usize,
    width: usize,
    cells: &mut impl Iterator<Item = &'a String>,
) {
    let Some(axis) = axes.get(depth) else {
        let _ = write!(text, "{:>width$}", cells.next().map_or("", String::as_str));
        return;
    };
    let inner_axes = axes.len() - depth - 1;
    let per_line = (LINE_WIDTH.saturating_sub(axes.len()) / (width + 2)).max(1);
    text.push('[');
    for (number, position) in axis.iter().enumerate() {
        if number > 0 {
            let breaks =
                if inner_axes == 0 { usize::from(number % per_line == 0) } else { inner_axes.min(2) };
            let indent = if breaks == 0 { 1 } else { depth + 1 };
            let _ = write!(text, ",{}{}", "\n".repeat(breaks), " ".repeat(indent));
        }
        match position {
            Some(_) => nest(text, axes, depth + 1, width, cells),
            None => text.push_str("..."),
        }
    }
    text.push(']');
}
