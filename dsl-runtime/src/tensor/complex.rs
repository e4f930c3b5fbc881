//! The operators on complex tensors, as work on their parts.

use super::operators::{equal, less, not_equal, select};
use super::pointwise::{Function, IMAG, JOIN, REAL};
use crate::{DType, Tensor};

/// Why an operation refuses a complex operand.
pub(crate) const REFUSAL: &str =
    "it takes no complex numbers, which have no order; use `abs`, `complex::real` or `complex::imag`";

#[track_caller]
pub(crate) fn join(real: impl Into<Tensor>, imag: impl Into<Tensor>) -> Tensor {
    JOIN.call([real.into(), imag.into()])
}

/// The imaginary part of a real tensor is the number 0.
#[track_caller]
pub(crate) fn parts(z: &Tensor) -> [Tensor; 2] {
    match z.ty().is_complex() {
        true => [REAL.call([z.clone()]), IMAG.call([z.clone()])],
        false => [z.clone(), 0.into()],
    }
}

/// The greater magnitude of two, or 1 where that is 0. A formula that is divided by it cannot overflow.
#[track_caller]
pub(crate) fn scale(a: &Tensor, b: &Tensor) -> Tensor {
    let (a, b) = (select(less(a, 0), -a, a), select(less(b, 0), -b, b));
    let greater = select(less(&a, &b), b, a);
    select(equal(&greater, 0), 1, greater)
}

/// What an operator makes of operands of which one is complex, if it takes such.
#[track_caller]
pub(super) fn operator(function: &Function, operands: &[Tensor]) -> Option<Tensor> {
    if let ("select", [predicate, x, y]) = (function.name, operands) {
        let predicate =
            if predicate.ty().is_complex() { predicate.cast(DType::Bool) } else { predicate.clone() };
        if !x.ty().is_complex() && !y.ty().is_complex() {
            return Some(select(predicate, x, y));
        }
        let ([a, b], [c, d]) = (parts(x), parts(y));
        return Some(join(select(&predicate, a, c), select(&predicate, b, d)));
    }
    let (x, y) = match (function.name, operands) {
        ("neg", [x]) => (x, x),
        ("add" | "sub" | "mul" | "div" | "equal" | "not_equal", [x, y]) => (x, y),
        _ => return None,
    };
    let ([a, b], [c, d]) = (parts(x), parts(y));
    Some(match (function.name, x.ty().is_complex(), y.ty().is_complex()) {
        ("neg", ..) => join(-a, -b),
        ("add", ..) => join(a + c, b + d),
        ("sub", ..) => join(a - c, b - d),
        ("mul", false, _) => join(&a * c, a * d),
        ("mul", _, false) => join(a * &c, b * c),
        ("mul", ..) => join(&a * &c - &b * &d, a * d + b * c),
        ("div", _, false) => join(a / &c, b / c),
        ("div", ..) => {
            let scale = scale(&c, &d);
            let (c, d) = (c / &scale, d / &scale);
            let size = &c * &c + &d * &d;
            join((&a * &c + &b * &d) / &size / &scale, (b * c - a * d) / size / scale)
        }
        ("equal", ..) => equal(a, c) & equal(b, d),
        _ => not_equal(a, c) | not_equal(b, d),
    })
}
