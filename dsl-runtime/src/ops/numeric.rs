//! Running products, searches, and the logarithm of the gamma function with its derivative.

use std::f64::consts::{PI, TAU};

use ndarray::SliceInfoElem;

use super::composite::attempt;
use super::composite::rows::{Fit, Side};
use super::prelude::*;
use crate::tensor::composite::Composite;
use crate::{DType, Error, ErrorKind, IntoSpec, Tensor, equal, lenient, less, less_equal, select};

/// The running product along each label that `side` names. Its gradient is right where cells are 0.
///
/// ```
/// # use einfach::{numeric::cumprod, prelude::*};
/// assert_eq!(cumprod("i", [1, 2, 3, 4]).to_vec::<i32>()?, [1, 2, 6, 24]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cumprod(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    let x = x.into();
    if x.ty().is_narrow() {
        running(side, x.cast(DType::I32), |a, b| a * b)
    } else {
        running(side, x, |a, b| a * b)
    }
}

/// The running [`logsumexp`] along each label that `side` names.
#[track_caller]
pub fn logcumsumexp(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    running(side, x.into() * 1.0, logaddexp)
}

/// Each round joins cells twice as far apart as the one before, so all its work is pointwise.
#[track_caller]
fn running(side: impl IntoSpec, x: Tensor, join: fn(Tensor, Tensor) -> Tensor) -> Tensor {
    let (side, ty) = (attempt!(Side::new(side, None)), x.ty());
    let is_half = ty.arithmetic() != ty;
    let mut x = Fit { side: side.clone() }.call([if is_half { x.widened() } else { x }]);
    let rows = attempt!(side.rows(&attempt!(x.shape())).map_err(|cause| Error::new(ErrorKind::Shape, cause)));
    for &axis in &rows.along {
        let (length, mut reach) = (rows.dims[axis], 1);
        let part = |range: std::ops::Range<usize>| {
            let entry = |own| if own == axis { SliceInfoElem::from(range.clone()) } else { (..).into() };
            Vec::from_iter((0..rows.dims.len()).map(entry))
        };
        while reach < length {
            x = x.with_slice(
                part(reach..length),
                join(x.slice(part(0..length - reach)), x.slice(part(reach..length))),
            );
            reach *= 2;
        }
    }
    if is_half { x.cast(ty.dtype()) } else { x }
}

/// For each of `values`, how many cells of the rising vector `sorted` are less: where it would go before its equals. NaN
/// is the greatest.
///
/// ```
/// # use einfach::{numeric::searchsorted, prelude::*};
/// assert_eq!(searchsorted([1, 3, 3, 7], [0, 3, 4, 9]).to_vec::<i64>()?, [0, 1, 3, 4]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn searchsorted(sorted: impl Into<Tensor>, values: impl Into<Tensor>) -> Tensor {
    count_leading(sorted.into(), values.into(), |cell, value| {
        less(cell, value) | is_nan(value) & !is_nan(cell)
    })
}

/// As [`searchsorted`], but after its equals.
#[track_caller]
pub fn searchsorted_right(sorted: impl Into<Tensor>, values: impl Into<Tensor>) -> Tensor {
    count_leading(sorted.into(), values.into(), |cell, value| less_equal(cell, value) | is_nan(value))
}

/// By bisection, with one step for each bit of the count.
#[track_caller]
fn count_leading(sorted: Tensor, values: Tensor, is_before: fn(&Tensor, &Tensor) -> Tensor) -> Tensor {
    let shape = attempt!(sorted.shape());
    let &[length] = shape.dims() else {
        let message = format!(
            "in `searchsorted`: it searches one vector, and this is `{shape}`; `vmap` searches several"
        );
        return Error::new(ErrorKind::Shape, message).into();
    };
    let (sorted, mut count) = (sorted.reshape([length]), zeros_like(&values).cast(DType::I64));
    for bit in (0..usize::BITS - length.leading_zeros()).rev() {
        let further = &count + (1i64 << bit);
        let cell = lenient::take("[n]; ... | ... -> ... => ... | ... -> ...", &sorted, &further - 1);
        count = select(less_equal(&further, length) & is_before(&cell, &values), further, count);
    }
    count
}

/// Smaller arguments are raised by this, so that Stirling's series has all the digits of an `f64`.
const SHIFT: usize = 10;
/// B₂, B₄ and so on.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// What both functions start from: the argument in `f32` or better, its reflection if it is negative, whether that is
/// small, and it again, raised if it is.
#[track_caller]
fn reduced(x: &Tensor) -> [Tensor; 4] {
    let x = x.widened();
    let positive = select(less(&x, 0), 1 - &x, &x);
    let is_small = less(&positive, SHIFT);
    let raised = select(&is_small, &positive + SHIFT, &positive);
    [x, positive, is_small, raised]
}

/// The sum of the Bernoulli numbers over `divisor` of their orders, times the powers of 1 / x² from the 0th on.
#[track_caller]
fn series(x: &Tensor, divisor: fn(f64) -> f64) -> Tensor {
    let (step, terms) = (square(1.0 / x), BERNOULLI.iter().enumerate().rev());
    terms.fold(0.0.into(), |sum: Tensor, (at, number)| sum * &step + number / divisor(2.0 * (at + 1) as f64))
}

#[track_caller]
fn like(result: Tensor, x: &Tensor) -> Tensor {
    if x.ty().arithmetic() == x.ty() { result } else { result.cast(x.ty().dtype()) }
}

/// The logarithm of the size of the gamma function. Near its zeros, the error is that of a number of about 15.
///
/// ```
/// # use einfach::{numeric::lgamma, prelude::*};
/// assert!((exp(lgamma(5.0)).item::<f64>()? - 24.0).abs() < 1e-12);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn lgamma(x: impl Into<Tensor>) -> Tensor {
    let given = x.into();
    let [x, positive, is_small, raised] = reduced(&given);
    let small = select(&is_small, &positive, 1);
    let rising = (1..SHIFT).fold(small.clone(), |product, step| product * (&small + step));
    let stirling = (&raised - 0.5) * (log(&raised) - 1)
        + (0.5 * TAU.ln() - 0.5)
        + series(&raised, |n| n * (n - 1.0)) / &raised;
    let direct = stirling - select(is_small, log(rising), 0);
    let reflected = PI.ln() - log(abs(sin(PI * (&x - round(&x))))) - &direct;
    like(select(is_infinite(&x), f64::INFINITY, select(less(&x, 0), reflected, direct)), &given)
}

/// The derivative of [`lgamma`]. It is −∞ at 0, and NaN at the negative integers.
#[track_caller]
pub fn digamma(x: impl Into<Tensor>) -> Tensor {
    let given = x.into();
    let [x, positive, is_small, raised] = reduced(&given);
    let steps: Tensor = (0..SHIFT).map(|step| 1.0 / (&positive + step)).sum();
    let direct =
        log(&raised) - 0.5 / &raised - series(&raised, |n| n) / square(&raised) - select(is_small, steps, 0);
    let fraction = &x - round(&x);
    let reflected = select(equal(&fraction, 0), f64::NAN, &direct - PI / tan(PI * fraction));
    like(select(less(x, 0), reflected, direct), &given)
}
