//! Tensors made from a few numbers. They take no memory: the kernels that read them compute them.

use einfach_kernels::ir::Scalar;

use super::attempt;
use super::fill::{Enumerate, Fill};
use super::loss::{IGNORED, bad_label};
use super::rows::index_type;
use crate::tensor::Number;
use crate::tensor::Operation;
use crate::tensor::composite::Composite;
use crate::{
    DType, Error, ErrorKind, IntoShape, Result, Tensor, einsum, equal, less_equal, scalar, select, stretch,
};
use crate::{clamp, fma};

/// The row-major position of each cell.
#[track_caller]
pub(super) fn positions(shape: impl IntoShape, dtype: DType) -> Tensor {
    match attempt!(shape.into_shape()) {
        Some(shape) => Enumerate { shape, dtype }.call([]),
        None => Tensor::build(Operation::Offsets(dtype), []),
    }
}

/// `value` in every cell.
///
/// ```
/// # use einfach::prelude::*;
/// let x = full("2|3", 0.5, DType::F64);
/// assert_eq!(x.shape()?, "2|3");
/// assert_eq!(x.to_vec::<f64>()?, [0.5; 6]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn full(shape: impl IntoShape, value: impl Into<Tensor>, dtype: DType) -> Tensor {
    match attempt!(shape.into_shape()) {
        Some(shape) => Fill { shape }.call([scalar(value, dtype)]),
        None => stretch(scalar(value, dtype)),
    }
}

/// 0 in every cell.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(zeros([2], DType::U8).to_vec::<u8>()?, [0, 0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn zeros(shape: impl IntoShape, dtype: DType) -> Tensor {
    full(shape, 0, dtype)
}

/// 1 in every cell.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(ones([2], DType::F32).to_vec::<f32>()?, [1.0, 1.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn ones(shape: impl IntoShape, dtype: DType) -> Tensor {
    full(shape, 1, dtype)
}

/// `value` in every cell, with the shape, the type and the device of `x`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(full_like(range(2), 7).to_vec::<i32>()?, [7, 7]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn full_like(x: impl Into<Tensor>, value: impl Into<Tensor>) -> Tensor {
    let x = x.into();
    let filled = match x.known().closed() {
        Some(shape) => full(shape, value, x.ty().dtype()),
        None => full(.., value, x.ty().dtype()),
    };
    filled.shaped_like(&x, "the value broadcasts to the shape of the tensor")
}

/// Zeros with the shape, the type and the device of `x`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(zeros_like(range(2)).to_vec::<i32>()?, [0, 0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn zeros_like(x: impl Into<Tensor>) -> Tensor {
    full_like(x, 0)
}

/// Ones with the shape, the type and the device of `x`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(ones_like(range(2)).to_vec::<i32>()?, [1, 1]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn ones_like(x: impl Into<Tensor>) -> Tensor {
    full_like(x, 1)
}

/// The `i32` numbers from 0 to below `n`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(range(3).to_vec::<i32>()?, [0, 1, 2]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn range(n: usize) -> Tensor {
    if n > 1 << 31 {
        return refusal(format!("`range` gives i32, which cannot count to {n}: use `arange` with i64"));
    }
    positions([n], DType::I32)
}

/// The numbers from `start` to before `stop`, `step` apart. The step may be negative, but not 0.
///
/// It is an error if `dtype` cannot hold the ends, or cannot tell the last number from `stop`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(arange(10, 0, -4, DType::U8).to_vec::<u8>()?, [10, 6, 2]);
/// assert_eq!(arange(0.0, 1.0, 0.25, DType::F32).to_vec::<f32>()?, [0.0, 0.25, 0.5, 0.75]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn arange(
    start: impl Into<Tensor>,
    stop: impl Into<Tensor>,
    step: impl Into<Tensor>,
    dtype: DType,
) -> Tensor {
    let numbers = attempt!(plain_numbers("arange", [start.into(), stop.into(), step.into()]));
    let [start, stop, step] = numbers.map(to_f64);
    if step == 0.0 {
        return refusal("the step of `arange` is 0".into());
    }
    if let [Number::Integer(start), Number::Integer(stop), Number::Integer(step)] = numbers
        && !dtype.is_float()
    {
        let count = ((stop - start + step - step.signum()) / step).max(0);
        let size = usize::try_from(count).unwrap_or(usize::MAX);
        for end in [start, start + (count - 1) * step].into_iter().filter(|_| count > 0) {
            if let Err(cause) = Number::Integer(end).check_fits(dtype) {
                return Error::new(ErrorKind::Type, cause).into();
            }
        }
        // Wrapping arithmetic gives every value that fits, whatever the sign of the step.
        return match dtype.size() {
            8 => (positions([size], DType::I64) * step as i64 + start as i64).cast(dtype),
            _ => (positions([size], DType::I32) * step as i32 + start as i32).cast(dtype),
        };
    }
    let mut count = (stop / step - start / step).ceil().max(0.0);
    let last = |count: f64| (count - 1.0).mul_add(step, start);
    let reaches_stop = |number: f64| match dtype.is_float() {
        true => (rounded(number, dtype) - rounded(stop, dtype)) * step.signum() >= 0.0,
        false => (rounded(number, dtype) - stop) * step.signum() >= 0.0,
    };
    // The rounding of the three numbers, perhaps to f32, may let in `stop` itself.
    let roundings = if reaches_stop(last(count)) { f32::EPSILON.into() } else { 4.0 * f64::EPSILON };
    let slack = (start.abs().max(stop.abs()) * roundings).min(step.abs() / 2.0);
    if count > 0.0 && (stop - last(count)) * step.signum() <= slack {
        count -= 1.0;
    }
    if count == 0.0 {
        return zeros([0], dtype);
    }
    let spaced = evenly_spaced([start, last(count)], step, count as usize, dtype);
    attempt!(spaced.check().and(check_ends("arange", [start, last(count)], dtype)));
    if reaches_stop(last(count)) {
        let last = last(count);
        return refusal(format!(
            "{dtype} cannot tell {last}, the last number of `arange`, from its end, {stop}"
        ));
    }
    spaced
}

/// `n` numbers at equal distances, from `start` to exactly `stop`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(linspace(0, 1, 3, DType::F32).to_vec::<f32>()?, [0.0, 0.5, 1.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn linspace(start: impl Into<Tensor>, stop: impl Into<Tensor>, n: usize, dtype: DType) -> Tensor {
    let [start, stop] = attempt!(plain_numbers("linspace", [start.into(), stop.into()])).map(to_f64);
    attempt!(check_ends("linspace", [start, stop], dtype));
    if n < 2 {
        return full([n], start, dtype);
    }
    let gaps = (n - 1) as f64;
    let step = if (stop - start).is_finite() { (stop - start) / gaps } else { stop / gaps - start / gaps };
    let spaced = evenly_spaced([start, stop], step, n, dtype);
    let position = positions([n], index_type(n));
    select(
        equal(&position, 0),
        scalar(start, dtype),
        select(equal(&position, n - 1), scalar(stop, dtype), spaced),
    )
}

fn rounded(number: f64, dtype: DType) -> f64 {
    Scalar::from_f64(dtype, number).to_f64()
}

#[track_caller]
fn check_ends(operation: &str, ends: [f64; 2], dtype: DType) -> Result<()> {
    let fits = |end: f64| {
        if dtype.is_float() { rounded(end, dtype).is_finite() } else { rounded(end, dtype) == end.trunc() }
    };
    match ends.into_iter().find(|&end| !fits(end)) {
        Some(end) => Err(Error::new(
            ErrorKind::Type,
            format!("`{operation}` reaches {end}, which does not fit in {dtype}"),
        )),
        None => Ok(()),
    }
}

/// `count` numbers from the first of `ends`, which no rounding takes past either.
#[track_caller]
fn evenly_spaced(ends: [f64; 2], step: f64, count: usize, dtype: DType) -> Tensor {
    let (steps, start) = (positions([count], index_type(count)), ends[0]);
    let is_ordinary = |number: f64| number == 0.0 || (1e-30..1e30).contains(&number.abs());
    let spaced =
        if dtype == DType::F32 && count <= 1 << 24 && [step, start, ends[1]].into_iter().all(is_ordinary) {
            // A device may lack f64, so what f32 drops of each number is added on its own.
            let dropped = |number: f64| number - f64::from(number as f32);
            let steps = steps.cast(DType::F32);
            fma(&steps, step, start) + fma(&steps, dropped(step), dropped(start))
        } else if dtype.arithmetic() == DType::F32 {
            fma(steps, step, start)
        } else if (ends[1] - start).is_finite() {
            steps.cast(DType::F64) * step + start
        } else {
            fma(steps.cast(DType::F64), step, start)
        };
    clamp(spaced, start.min(ends[1]), start.max(ends[1])).cast(dtype)
}

/// The identity matrix, with two output axes of size `n`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(eye(2, DType::I32).to_vec::<i32>()?, [1, 0, 0, 1]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn eye(n: usize, dtype: DType) -> Tensor {
    marked(&range(n), n, dtype)
}

/// A new last output axis of `classes` cells, with 1 at each label and 0 elsewhere. The label −100 gives zeros,
/// as a loss leaves it out, and any other that is out of range is an error.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(one_hot([2, 0], 3, DType::U8).to_vec::<u8>()?, [0, 0, 1, 1, 0, 0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn one_hot(labels: impl Into<Tensor>, classes: usize, dtype: DType) -> Tensor {
    let labels = labels.into();
    let dtype_of_labels = attempt!(labels.dtype());
    if dtype_of_labels.is_float() {
        return Error::new(ErrorKind::Type, format!("`one_hot` takes integer labels, not {dtype_of_labels}"))
            .into();
    }
    let last = (classes as i128 - 1).min(Scalar::highest(dtype_of_labels).to_i128());
    let mut is_label =
        less_equal(0, &labels) & if last < 0 { false.into() } else { less_equal(&labels, last as u64) };
    if dtype_of_labels.is_signed_integer() {
        is_label |= equal(&labels, IGNORED);
    }
    marked(&labels.require(is_label, &bad_label(classes)), classes, dtype)
}

#[track_caller]
fn marked(labels: &Tensor, classes: usize, dtype: DType) -> Tensor {
    let common = match labels.ty().dtype() {
        DType::U64 | DType::I64 => DType::I64,
        _ => index_type(classes),
    };
    let labels = einsum("... | ... -> ... => ... | ... -> ..., 0", labels.cast(common));
    equal(labels, positions([classes], common)).cast(dtype)
}

#[track_caller]
pub(super) fn refusal(message: String) -> Tensor {
    Error::new(ErrorKind::Argument, message).into()
}

#[track_caller]
fn plain_numbers<const N: usize>(operation: &str, arguments: [Tensor; N]) -> Result<[Number; N]> {
    let finite = |argument: &Tensor| argument.as_number().filter(|&number| to_f64(number).is_finite());
    match <[Number; N]>::try_from(arguments.iter().filter_map(finite).collect::<Vec<_>>()) {
        Ok(numbers) => Ok(numbers),
        Err(_) => Err(Error::new(ErrorKind::Argument, format!("`{operation}` takes plain, finite numbers"))),
    }
}

fn to_f64(number: Number) -> f64 {
    number.to_scalar(DType::F64).to_f64()
}
