//! Folds along axes, whole or running.

use einfach::Result;
use einfach::numeric::{cumprod, logcumsumexp};
use einfach::prelude::*;

use super::Rule::One;
use super::{Operator, operator};
use crate::array::*;
use crate::graph::call::Call;

macro_rules! reduction {
    ($name:literal, $fold:expr) => {
        operator($name, "axes keepdims noop_with_empty_axes", One(|n| reduced(n, |spec, x| $fold(spec, x))))
    };
}

pub const OPERATORS: &[Operator] = &[
    reduction!("ReduceSum", sum),
    reduction!("ReduceMean", mean),
    reduction!("ReduceMax", greatest),
    reduction!("ReduceMin", least),
    reduction!("ReduceProd", product),
    reduction!("ReduceL1", l1_norm),
    reduction!("ReduceL2", l2_norm),
    reduction!("ReduceSumSquare", sum_of_squares),
    reduction!("ReduceLogSum", log_sum),
    reduction!("ReduceLogSumExp", logsumexp),
    operator("CumSum", "exclusive reverse", One(|n| running(n, 0, |side, x| cumsum(side, x)))),
    operator("CumProd", "exclusive reverse", One(|n| running(n, 1, |side, x| cumprod(side, x)))),
    operator(
        "LogCumSumExp",
        "axis",
        One(|n| n.typed(logcumsumexp(along(rank(n.x(0)?)?, &[n.axis(0)?]), n.wide(0)?))),
    ),
];

fn greatest(spec: String, x: &Tensor) -> Tensor {
    if x.dtype().is_ok_and(|dtype| dtype == DType::Bool) { any(spec, x) } else { einmax(spec, x) }
}

fn least(spec: String, x: &Tensor) -> Tensor {
    if x.dtype().is_ok_and(|dtype| dtype == DType::Bool) { all(spec, x) } else { einmin(spec, x) }
}

fn log_sum(spec: String, x: &Tensor) -> Tensor {
    log(sum(spec, x))
}

fn reduced(n: &Call, fold: fn(String, &Tensor) -> Tensor) -> Result<Tensor> {
    let (x, rank) = (n.wide(0)?, rank(n.x(0)?)?);
    let named = match n.list("axes", 1)?.filter(|given| !given.is_empty()) {
        Some(given) => axes(&given, rank)?,
        None if n.flag("noop_with_empty_axes", false)? => Vec::new(),
        None => (0..rank).collect(),
    };
    n.typed(folded(fold, &x, &named, n.flag("keepdims", true)?)?)
}

fn running(n: &Call, neutral: i32, scan: fn(String, Tensor) -> Tensor) -> Result<Tensor> {
    let (axis, is_reverse) = (axis(n.number(1)?, rank(n.x(0)?)?)?, n.flag("reverse", false)?);
    let turned = |x: Tensor| if is_reverse { reversed(&x, axis) } else { Ok(x) };
    let x = turned(n.wide(0)?)?;
    let shift = i64::from(n.flag("exclusive", false)? && dims(&x)?[axis] > 0);
    n.typed(turned(scan(along(rank(&x)?, &[axis]), padded(&x, axis, [shift, -shift], neutral)?))?)
}
