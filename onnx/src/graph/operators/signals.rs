//! Fourier transforms and their windows. The last axis holds a real part, or both.

use std::f64::consts::TAU;

use einfach::complex::{complex, imag, real};
use einfach::prelude::*;
use einfach::{Result, fft};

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

/// The transform of this `length` along the last axis but one. A one-sided inverse is real.
fn waves(x: &Tensor, length: usize, is_one_sided: bool, is_inverse: bool) -> Result<Tensor> {
    let own = dims(x)?;
    let (last, bins) = (own.len() - 2, if is_one_sided { length / 2 + 1 } else { length });
    let (parts, taken) = (own[last + 1], if is_inverse { bins } else { length });
    ensure!(parts == 1 || parts == 2, "its last axis has {parts} cells, and a number has 1 or 2");
    let x = padded(x, last, [0, taken as i64 - own[last] as i64], 0)?;
    let part = |part: usize| picked(&x, last + 1, part);
    let z = if parts == 2 { complex(part(0)?, part(1)?) } else { part(0)? };
    let y = match (is_inverse, is_one_sided) {
        (true, true) => return stacked(&[fft::irfft("..., f", z, length)], last + 1),
        (true, false) => fft::ifft("..., f", z),
        (false, true) if parts == 1 => fft::rfft("..., t", z),
        (false, _) => sliced(&fft::fft("..., t", z), last, 0..bins)?,
    };
    stacked(&[real(&y), imag(y)], last + 1)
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
    n.typed(moved(&waves(&x, length, is_one_sided, is_inverse)?, last, own)?)
}

fn short_time(n: &Call) -> Result<Tensor> {
    let (step, [_, whole, _]) = (positive(n.number(1)?)?, sizes(n.x(0)?)?);
    let of_window = n.optional(2).map_or(Ok([whole]), sizes)?[0] as i64;
    let length = positive(n.optional(3).map_or(Ok(of_window), |_| n.number(3))?)?;
    let frames = einsum(format!("b, {step}*f~+t:{length}, p => b, f, t, p"), n.wide(0)?);
    let frames =
        n.optional(2).into_iter().fold(frames, |frames, window| frames * einsum("t, => t, 0", window));
    n.typed(waves(&frames, length, n.flag("onesided", true)?, false)?)
}
