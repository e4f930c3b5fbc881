//! The transcendental functions, as straight-line terms of basic steps.
//!
//! Every back end expands them here, so all agree on special values and none depends on a driver's accuracy.
//! An `f32` function uses only 32-bit types, and an `f64` function only 64-bit ones. The steps must round as
//! written, without reassociation, but `Fma` may round once or twice. The tests state each function's error.

mod circular;
mod error_function;
mod exponential;
mod fits;
mod logarithm;
mod narrowing;
mod number;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use crate::DType;
use crate::ir::{Binary, Op, Term, Unary, Val};
use number::Number;

/// Where the steps of an expansion go. A back end overrides what it can do better than basic steps can.
pub trait Sink {
    /// Appends a basic step. Expansions give integers no unary step, and shift them by less than their width.
    fn push(&mut self, op: Op, dtype: DType) -> Val;

    /// Appends `x × 2ⁿ`, rounded once, where `live` holds, and 0 elsewhere. Where it holds, `n` is whole and its
    /// magnitude at most 250 (2040 in `f64`), or else `x` is NaN.
    fn scale(&mut self, _x: Val, _n: Val, _live: Val, _dtype: DType) -> Option<Val> {
        None
    }

    /// Appends a polynomial by Horner's rule, in `Fma` steps. The constant term comes first.
    fn polynomial(&mut self, _x: Val, _coefficients: &'static [f64], _dtype: DType) -> Option<Val> {
        None
    }
}

impl Sink for Term {
    fn push(&mut self, op: Op, dtype: DType) -> Val {
        Term::push(self, op, dtype)
    }
}

/// Appends `op` to `sink`: as basic steps if it is transcendental, else as it is.
pub fn expand_step(sink: &mut dyn Sink, op: Op, dtype: DType) -> Val {
    let sink = RefCell::new(sink);
    let number = |value| Number::new(&sink, value, dtype);
    let result = match op {
        Op::Unary(Unary::Exp, x) => exponential::exp(number(x)),
        Op::Unary(Unary::ExpM1, x) => exponential::expm1(number(x)),
        Op::Unary(Unary::Tanh, x) => exponential::tanh(number(x)),
        Op::Unary(Unary::Sigmoid, x) => exponential::sigmoid(number(x)),
        Op::Unary(Unary::Log, x) => logarithm::log(number(x)),
        Op::Unary(Unary::Log1p, x) => logarithm::log1p(number(x)),
        Op::Binary(Binary::Pow, x, y) => logarithm::pow(number(x), number(y)),
        Op::Unary(Unary::Sin, x) => circular::sin(number(x)),
        Op::Unary(Unary::Cos, x) => circular::cos(number(x)),
        Op::Unary(Unary::Atan, x) => circular::atan(number(x)),
        Op::Unary(Unary::Erf, x) => error_function::erf(number(x)),
        Op::Unary(Unary::Erfc, x) => error_function::erfc(number(x)),
        basic => return sink.borrow_mut().push(basic, dtype),
    };
    result.value
}

/// If a cast of `x` by way of the nearest `f32` could round twice, appends the `f32` to cast in its place.
pub fn before_narrowing(sink: &mut dyn Sink, x: Val, from: DType, to: DType) -> Option<Val> {
    let sink = RefCell::new(sink);
    narrowing::rounds_twice(from, to).then(|| narrowing::to_odd(Number::new(&sink, x, from), from).value)
}

/// The same term without `Pow` or any unary step from `Exp` on, and what each old value has become.
#[cfg(any(test, feature = "vulkan"))]
pub fn expand(term: &Term) -> (Term, Vec<Val>) {
    let (mut expanded, mut values) = (Term::default(), Vec::with_capacity(term.instrs.len()));
    for instr in &term.instrs {
        let mut op = instr.op.map_operands(|operand| values[operand.0]);
        if let Op::Cast(x) = &mut op {
            let from = expanded.dtype(*x);
            *x = before_narrowing(&mut expanded, *x, from, instr.dtype).unwrap_or(*x);
        }
        values.push(expand_step(&mut expanded, op, instr.dtype));
    }
    (expanded, values)
}
