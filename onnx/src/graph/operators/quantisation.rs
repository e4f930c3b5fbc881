//! Integer codes with scales and zero points.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{Image, One, Several};
use super::convolution::{ATTRIBUTES, convolved, taps_first};
use super::products::matmul;
use super::{Operator, operator};
use crate::array::*;
use crate::graph::call::{Call, size};

pub const OPERATORS: &[Operator] = &[
    operator("QuantizeLinear", "axis block_size output_dtype:type precision:type saturate", One(quantize)),
    operator("DequantizeLinear", "axis block_size output_dtype:type", One(dequantize)),
    operator("DynamicQuantizeLinear", "", Several(dynamic)),
    operator("MatMulInteger", "", One(|n| integer_product(n, [0, 2, 1, 3]))),
    operator("QLinearMatMul", "", One(linear_product)),
    operator(
        "ConvInteger",
        ATTRIBUTES,
        Image(|n| Ok(vec![channels_first(&integer_convolution(n, [0, 2, 1, 3])?)?])),
    ),
    operator("QLinearConv", ATTRIBUTES, Image(linear_convolution)),
];

/// The nearest codes. A cast from floats saturates.
fn coded(x: Tensor, zero: Option<Tensor>, dtype: DType) -> Tensor {
    zero.into_iter().fold(round(x.widened()), |code, zero| code + zero).cast(dtype)
}

/// A scale or a zero point that broadcasts to the first input, whether it is for all of that, an axis or blocks.
fn spread(n: &Call, number: usize) -> Result<Option<Tensor>> {
    let (Some(given), whole) = (n.optional(number), dims(n.x(0)?)?) else { return Ok(None) };
    Ok(Some(match size(n.integer("block_size", 0)?)? {
        _ if cells(&dims(given)?)? == 1 => reshaped(given, &[])?,
        0 => on_axis(given, n.axis(1)?, whole.len())?,
        block => {
            let (axis, repeated) = (n.axis(1)?, format!("(b, r:{block}),"));
            let spec =
                format!("{} => {}", around(whole.len(), axis, "b,"), around(whole.len(), axis, &repeated));
            sliced(&einsum(spec, given), axis, 0..whole[axis])?
        }
    }))
}

fn quantize(n: &Call) -> Result<Tensor> {
    let (zero, precision) = (spread(n, 2)?, n.dtype("precision")?.unwrap_or(n.x(1)?.dtype()?));
    let dtype =
        zero.as_ref().map(Tensor::dtype).transpose()?.or(n.dtype("output_dtype")?).unwrap_or(DType::U8);
    let precision = if precision.is_float() { precision } else { DType::F32 };
    Ok(coded(
        spread(n, 1)?.into_iter().fold(n.x(0)?.cast(precision), |x, scale| x / scale.cast(precision)),
        zero,
        dtype,
    ))
}

fn dequantize(n: &Call) -> Result<Tensor> {
    let dtype = n.dtype("output_dtype")?.unwrap_or(n.x(1)?.dtype()?);
    let x = spread(n, 2)?.into_iter().fold(n.x(0)?.cast(DType::F32), |x, zero| x - zero);
    Ok(spread(n, 1)?.into_iter().fold(x, |x, scale| x * scale).cast(dtype))
}

fn dynamic(n: &Call) -> Result<Vec<Tensor>> {
    let (low, high) = (minimum(n.x(0)?.min(), 0), maximum(n.x(0)?.max(), 0));
    let scale = select(equal(&low, &high), 1, (high - &low) / 255);
    let zero = coded(-low / &scale, None, DType::U8);
    Ok(vec![coded(n.x(0)? / &scale, Some(zero.clone()), DType::U8), scale, zero])
}

/// What a product has for each of its rows, as a column.
fn of_rows(given: &Tensor) -> Result<Tensor> {
    match dims(given)?[..] {
        [1] => reshaped(given, &[]),
        [rows] => reshaped(given, &[rows, 1]),
        _ => Ok(given.clone()),
    }
}

/// A zero point, unless it is a constant 0, as that of weights mostly is.
fn nonzero<'a>(n: &'a Call, number: usize) -> Result<Option<&'a Tensor>> {
    let is_zero = n.is_fixed(number) && n.numbers::<i32>(number)?.iter().all(|&zero| zero == 0);
    Ok(n.optional(number).filter(|_| !is_zero))
}

/// The codes are multiplied as bytes, and the zero points come in through their sums.
fn integer_product(n: &Call, [a, zero_a, b, zero_b]: [usize; 4]) -> Result<Tensor> {
    let (x, zero_a, zero_b) = (n.x(a)?, n.optional(zero_a).map(of_rows).transpose()?, nonzero(n, zero_b)?);
    let mut y = matmul(x, n.x(b)?)?;
    let [of_x, of_b] = [rank(x)?, rank(n.x(b)?)?];
    if let Some(zero) = zero_b {
        y -= folded(|spec, x| sum(spec, x), x, &[of_x - 1], of_b > 1)? * zero.cast(DType::I32);
    }
    if let Some(zero) = zero_a {
        let sums = n.arranged(b, |b| {
            folded(|spec, b| sum(spec, b), b, &[of_b.saturating_sub(2)], of_x > 1 && of_b > 1)
        })?;
        let depth = dims(x)?[of_x - 1] as i64;
        y -= zero.cast(DType::I32)
            * zero_b.into_iter().fold(sums, |sums, zero| sums - zero.cast(DType::I32) * depth);
    }
    Ok(y)
}

fn requantized(n: &Call, sums: Tensor, scales: Tensor) -> Result<Tensor> {
    let (scale, zero) = (reshaped(&n.wide(6)?, &[])?, reshaped(n.x(7)?, &[])?);
    Ok(coded(sums.cast(DType::F32) * (scales / scale), Some(zero), n.x(7)?.dtype()?))
}

fn linear_product(n: &Call) -> Result<Tensor> {
    requantized(n, integer_product(n, [0, 2, 3, 5])?, of_rows(&n.wide(1)?)? * n.wide(4)?)
}

/// With the channels last. Padding stands for the zero point, so that is taken from the cells first.
fn integer_convolution(n: &Call, [x, zero_x, w, zero_w]: [usize; 4]) -> Result<Tensor> {
    let centred =
        |x: Tensor, zero: usize| n.optional(zero).into_iter().fold(x, |x, zero| x.cast(DType::I16) - zero);
    convolved(n, &centred(n.x(x)?.clone(), zero_x), &centred(n.arranged(w, taps_first)?, zero_w))
}

fn linear_convolution(n: &Call) -> Result<Vec<Tensor>> {
    let sums =
        n.optional(8).into_iter().fold(integer_convolution(n, [0, 2, 3, 5])?, |sums, bias| sums + bias);
    Ok(vec![channels_first(&requantized(n, sums, n.wide(1)? * n.wide(4)?)?)?])
}
