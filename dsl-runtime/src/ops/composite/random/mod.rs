//! Random tensors, as pure functions of a key.

mod draw;
mod key;
mod odds;
mod philox;

use std::fmt::Debug;
use std::ops::Range;

pub(crate) use draw::{Distribution, Draw};
use einfach_kernels::ir::Scalar;
pub(crate) use key::DeriveKey;
pub use key::Key;
pub(crate) use odds::Odds;

use super::attempt;
use super::creation::{positions, refusal};
use super::ranking::winner;
use super::rows::Side;
use crate::tensor::composite::Composite;
use crate::{DType, Error, ErrorKind, IntoShape, IntoSpec, Tensor, argsort, clamp, less, less_equal, log};

#[track_caller]
fn draw(what: Distribution, key: Key, shape: impl IntoShape) -> Tensor {
    Draw(what).call([positions(shape, DType::I32), key.state().clone()])
}

#[track_caller]
fn wrong_type(operation: &str, wanted: &str, dtype: DType) -> Tensor {
    Error::new(ErrorKind::Type, format!("`{operation}` gives {wanted}, not {dtype}")).into()
}

/// Floats from the uniform distribution over `range`, which never gives its end.
///
/// ```
/// # use einfach::prelude::*;
/// let x = uniform(Key::new(0), "100|3", -1.0..1.0, DType::F32);
/// assert!(x.to_vec::<f32>()?.iter().all(|x| (-1.0..1.0).contains(x)));
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn uniform(
    key: impl Into<Key>,
    shape: impl IntoShape,
    range: Range<impl Into<f64>>,
    dtype: DType,
) -> Tensor {
    if !dtype.is_float() {
        return wrong_type("uniform", "floats", dtype);
    }
    let (low, high): (f64, f64) = (range.start.into(), range.end.into());
    let (start, end) = (Scalar::from_f64(dtype, low), Scalar::from_f64(dtype, high));
    let least = if start.to_f64() < low { neighbour(start, 1.0) } else { start }.to_f64();
    let greatest = if end.to_f64() >= high { neighbour(end, -1.0) } else { end }.to_f64();
    if !(start.to_f64().is_finite() && end.to_f64().is_finite() && least <= greatest) {
        return refusal(format!(
            "`uniform` needs a finite range that holds an {dtype}, and {low:?}..{high:?} is not"
        ));
    }
    let unit = draw(Distribution::Unit { double: dtype == DType::F64 }, key.into(), shape);
    let scaled = if Scalar::from_f64(dtype.arithmetic(), high - low).to_f64().is_finite() {
        unit * (high - low) + low
    } else {
        (unit * (high / 2.0 - low / 2.0) + low / 2.0) * 2.0
    };
    // Rounding may reach the end of the range, or pass its start.
    clamp(scaled, least, greatest).cast(dtype)
}

/// The next float of the same type, in the direction of the sign of `direction`.
fn neighbour(float: Scalar, direction: f64) -> Scalar {
    let bits = match float.to_f64() {
        0.0 => Scalar::from_f64(float.dtype, 0.0 * direction).bits + 1,
        value if value * direction > 0.0 => float.bits + 1,
        _ => float.bits - 1,
    };
    Scalar { bits, ..float }
}

/// Floats from the normal distribution with mean 0 and variance 1.
///
/// ```
/// # use einfach::prelude::*;
/// let noisy = ones("1000|8", DType::F32) + 0.1 * normal(Key::new(0), .., DType::F32);
/// assert!((noisy.mean().item::<f32>()? - 1.0).abs() < 0.01);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn normal(key: impl Into<Key>, shape: impl IntoShape, dtype: DType) -> Tensor {
    if !dtype.is_float() {
        return wrong_type("normal", "floats", dtype);
    }
    draw(Distribution::Normal { double: dtype == DType::F64 }, key.into(), shape).cast(dtype)
}

/// Integers from the uniform distribution over `range`, which never gives its end.
///
/// ```
/// # use einfach::prelude::*;
/// let dice = randint(Key::new(0), [100], 1..7, DType::I32);
/// assert_eq!((dice.min().item::<i32>()?, dice.max().item::<i32>()?), (1, 6));
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn randint(
    key: impl Into<Key>,
    shape: impl IntoShape,
    range: Range<impl TryInto<i128> + Copy + Debug>,
    dtype: DType,
) -> Tensor {
    if !dtype.is_integer() {
        return wrong_type("randint", "integers", dtype);
    }
    let (least, greatest) = (Scalar::lowest(dtype).to_i128(), Scalar::highest(dtype).to_i128());
    match (range.start.try_into(), range.end.try_into()) {
        (Ok(low), Ok(high)) if least <= low && low < high && high - 1 <= greatest => {
            let above_low =
                draw(Distribution::Integer { greatest: (high - 1 - low) as u64 }, key.into(), shape)
                    .cast(dtype);
            if low < 0 { above_low + low as i64 } else { above_low + low as u64 }
        }
        _ => refusal(format!("`randint` needs a range of {dtype} that is not empty, and {range:?} is not")),
    }
}

/// Bools that are true with probability `p`, which may be a tensor that broadcasts to `shape`.
///
/// ```
/// # use einfach::prelude::*;
/// let share = bernoulli(Key::new(0), [10_000], 0.25).mean().item::<f32>()?;
/// assert!((share - 0.25).abs() < 0.02);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn bernoulli(key: impl Into<Key>, shape: impl IntoShape, p: impl Into<Tensor>) -> Tensor {
    let p = p.into();
    let message = "`bernoulli` needs a probability from 0 to 1, not {}";
    let p = match p.as_number() {
        Some(number) if (0.0..=1.0).contains(&number.to_scalar(DType::F64).to_f64()) => p,
        Some(number) => return refusal(message.replace("{}", &number.to_string())),
        None => p.require(less_equal(0, &p) & less_equal(&p, 1), message),
    };
    let what =
        if p.ty().dtype() == DType::F64 { Distribution::Unit { double: true } } else { Distribution::Fine };
    let unit = draw(what, key.into(), shape);
    // Otherwise one draw could be spread over several cells.
    less(&unit, p).shaped_like(&unit, "the probabilities broadcast to the shape of the draw")
}

/// Draws an `i64` position along the labels that `side` names, with the probabilities that `softmax` gives `logits`.
/// NaN, and a row that is all −∞, are errors.
///
/// ```
/// # use einfach::prelude::*;
/// let logits = [f32::NEG_INFINITY, 0.0, f32::NEG_INFINITY];
/// assert_eq!(categorical("v", Key::new(0), logits).item::<i64>()?, 1);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn categorical(side: impl IntoSpec, key: impl Into<Key>, logits: impl Into<Tensor>) -> Tensor {
    let (side, logits) = (attempt!(Side::new(side, None)), logits.into());
    let logits = super::rows::Fit { side: side.clone() }.call([logits]);
    let gumbel = Distribution::Gumbel { double: logits.ty().dtype() == DType::F64 };
    let noise = Draw(gumbel).call([logits.clone(), key.into().state().clone()]);
    winner(side.clone(), noise + Odds { side }.call([logits]), true)
}

/// As [`categorical`], from probabilities, or from any weights that are not negative. Others are errors.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(categorical_probs("v", Key::new(0), [0.0f32, 0.0, 3.0]).item::<i64>()?, 2);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn categorical_probs(
    side: impl IntoSpec,
    key: impl Into<Key>,
    probabilities: impl Into<Tensor>,
) -> Tensor {
    let probabilities = probabilities.into();
    let is_weight = less_equal(0, &probabilities);
    categorical(
        side,
        key,
        log(probabilities.require(is_weight, "a probability is at least 0, not {}").widened()),
    )
}

/// The `i64` numbers from 0 to below `n`, in random order.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sort("i", permutation(Key::new(0), 4)).to_vec::<i64>()?, [0, 1, 2, 3]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn permutation(key: impl Into<Key>, n: usize) -> Tensor {
    argsort("i", draw(Distribution::Integer { greatest: u64::MAX }, key.into(), [n]))
}
