//! Fourier transforms, as products with a table of waves, and their windows. The last axis holds a real part, or both.

use std::f64::consts::TAU;

use einfach::Result;
use einfach::prelude::*;

use super::Rule::One;
use super::{Operator, operator};
use crate::array::*;
use crate::error::ensure;
use crate::graph::call::{Call, positive, size};

pub const OPERATORS: &[Operator] = &[
    operator("DFT", "axis inverse onesided", One(transform)),
    operator("STFT", "onesided", One(short_time)),
    operator("HannWindow", "periodic output_datatype:type", One(|n| window(n, &[0.5, -0.5]))),
    operator("HammingWindow", "alpha beta periodic output_datatype:type", One(hamming)),
    operator("BlackmanWindow", "periodic output_datatype:type", One(|n| window(n, &[0.42, -0.5, 0.08]))),
];

/// A sum of cosines with these amplitudes.
fn window(n: &Call, amplitudes: &[f64]) -> Result<Tensor> {
    let count = size(n.number(0)?)?;
    let angle = range(count) * (TAU / (count as f64 - f64::from(!n.flag("periodic", true)?)));
    let sum =
        amplitudes.iter().zip(0..).fold(Tensor::from(0), |sum, (&it, turns)| sum + it * cos(&angle * turns));
    Ok(sum.cast(n.dtype("output_datatype")?.unwrap_or(DType::F32)))
}

fn hamming(n: &Call) -> Result<Tensor> {
    let older = [25.0 / 46.0, -21.0 / 46.0];
    window(n, &if n.node.opset < 29 { older } else { [n.float("alpha", 0.54)?, -n.float("beta", 0.46)?] })
}

/// The first `count` cells of the transform of this `length` along the last axis but one. `sign` is that of the exponent.
fn waves(x: &Tensor, length: usize, count: usize, sign: f64) -> Result<Tensor> {
    let own = dims(x)?;
    let (given, parts) = (own[own.len() - 2], own[own.len() - 1]);
    ensure!(parts == 1 || parts == 2, "its last axis has {parts} cells, and a number has 1 or 2");
    let turns = (on_axis(&range(given), 0, 2)?.cast(DType::I64) * range(count)) % length as i64;
    let angle = turns.cast(DType::F64) * (sign * TAU / length as f64);
    let (cos, sin) = (cos(&angle), sin(&angle));
    let table = [stack(Output, [&cos, &sin]), stack(Output, [-sin, cos])];
    Ok(einsum("..., t, p; p, q, t, f => ..., f, q", (x, stack(Output, &table[..parts]).cast(x.dtype()?))))
}

fn transform(n: &Call) -> Result<Tensor> {
    let (rank, is_inverse, is_one_sided) =
        (rank(n.x(0)?)?, n.flag("inverse", false)?, n.flag("onesided", false)?);
    let given = if n.node.opset < 20 {
        n.integer("axis", 1)?
    } else {
        n.optional(2).map_or(Ok(-2), |_| n.number(2))?
    };
    let (own, last) = (axis(given, rank)?, axis(-2, rank)?);
    ensure!(own <= last, "the last axis holds the parts of each number");
    let (x, is_real) = (moved(&n.wide(0)?, own, last)?, is_inverse && is_one_sided);
    let held = dims(&x)?[last];
    let length = positive(
        n.optional(1)
            .map_or(Ok(if is_real { 2 * (held as i64 - 1) } else { held as i64 }), |_| n.number(1))?,
    )?;
    let x = sliced(&x, last, 0..held.min(if is_real { length / 2 + 1 } else { length }))?;
    let y = if is_real {
        // Each frequency but the lowest and the highest stands for its mirror image too.
        let frequency = positions(&dims(&x)?, last)?;
        let doubled = x * select(equal(&frequency * 2 % length as i64, 0), 1, 2);
        sliced(&waves(&doubled, length, length, 1.0)?, last + 1, 0..1)?
    } else {
        waves(
            &x,
            length,
            if is_one_sided { length / 2 + 1 } else { length },
            if is_inverse { 1.0 } else { -1.0 },
        )?
    };
    n.typed(moved(&(y / if is_inverse { length as f64 } else { 1.0 }), last, own)?)
}

fn short_time(n: &Call) -> Result<Tensor> {
    let (step, [_, whole, _]) = (positive(n.number(1)?)?, sizes(n.x(0)?)?);
    let of_window = n.optional(2).map_or(Ok([whole]), sizes)?[0] as i64;
    let length = positive(n.optional(3).map_or(Ok(of_window), |_| n.number(3))?)?;
    let frames = einsum(format!("b, {step}*f~+t:{length}, p => b, f, t, p"), n.wide(0)?);
    let frames =
        n.optional(2).into_iter().fold(frames, |frames, window| frames * einsum("t, => t, 0", window));
    n.typed(waves(&frames, length, if n.flag("onesided", true)? { length / 2 + 1 } else { length }, -1.0)?)
}
