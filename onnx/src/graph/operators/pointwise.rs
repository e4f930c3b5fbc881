//! Functions of single cells, whose operands broadcast.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{Cells, One, Several, Values};
use super::{Operator, operator};
use crate::array::dims;
use crate::error::{ensure, invalid};
use crate::graph::call::Call;
use crate::graph::trace::Value;

/// Rows for functions of one input and of two, and then the others.
macro_rules! table {
    ($($unary:literal $f:expr),*; $($binary:literal $g:expr),*; $($other:expr,)*) => {&[
        $(operator($unary, "", Cells(|n| n.typed($f(n.x(0)?)))),)*
        $(operator($binary, "", Cells(|n| Ok($g(n.x(0)?, n.x(1)?)))),)*
        $($other,)*
    ]};
}

pub const OPERATORS: &[Operator] = table![
    "Abs" abs, "Acos" acos, "Acosh" acosh, "Asin" asin, "Asinh" asinh, "Atan" atan, "Atanh" atanh, "Ceil" ceil,
    "Cos" cos, "Cosh" cosh, "Erf" erf, "Exp" exp, "Expm1" expm1, "Floor" floor, "Log" log, "Log1p" log1p,
    "Reciprocal" recip, "Relu" relu, "Round" round, "Sigmoid" sigmoid, "Sign" sign, "Sin" sin, "Sinh" sinh,
    "Softplus" softplus, "Sqrt" sqrt, "Tan" tan, "Tanh" tanh, "Neg" Neg::neg, "Not" Not::not, "BitwiseNot" Not::not,
    "Softsign" softsign, "Mish" mish, "HardSwish" hard_swish;
    "Add" Add::add, "Sub" Sub::sub, "Mul" Mul::mul, "Div" Div::div, "And" BitAnd::bitand, "Or" BitOr::bitor,
    "Xor" BitXor::bitxor, "BitwiseAnd" BitAnd::bitand, "BitwiseOr" BitOr::bitor, "BitwiseXor" BitXor::bitxor,
    "Equal" equal, "Less" less, "LessOrEqual" less_equal, "Greater" greater, "GreaterOrEqual" greater_equal;
    operator("Sum", "", Cells(|n| combined(n, |a, b| a + b))),
    operator("Mean", "", Cells(|n| Ok(combined(n, |a, b| a + b)? / n.all().len() as f64))),
    operator("Max", "", Cells(|n| combined(n, maximum))),
    operator("Min", "", Cells(|n| combined(n, minimum))),
    operator("Pow", "", Cells(power)),
    operator("Mod", "fmod=0|1", Cells(modulo)),
    operator("BitShift", "direction=LEFT|RIGHT", Cells(shift)),
    operator("Where", "", Cells(|n| Ok(select(n.x(0)?, n.x(1)?, n.x(2)?)))),
    operator("Clip", "min max", Cells(clip)),
    operator("IsNaN", "", Cells(|n| Ok(is_nan(n.x(0)?)))),
    operator("IsInf", "detect_negative detect_positive", Cells(infinite)),
    operator("Cast", "to:type saturate round_mode", Cells(cast)),
    operator("CastLike", "saturate round_mode", Values(cast_like)),
    operator("Identity", "", Values(|n| Ok(vec![n.value(0)?.clone()]))),
    operator("Dropout", "ratio seed", Several(dropout)),
    operator("PRelu", "", Cells(|n| Ok(select(less(n.x(0)?, 0), n.x(0)? * n.x(1)?, n.x(0)?)))),
    operator("LeakyRelu", "alpha", Cells(|n| Ok(leaky_relu(n.x(0)?, n.float("alpha", 0.01)?)))),
    operator("Elu", "alpha", Cells(|n| n.typed(exponential(&n.wide(0)?, n.float("alpha", 1.0)?, 1.0)))),
    operator("Celu", "alpha", Cells(|n| n.typed(exponential(&n.wide(0)?, n.float("alpha", 1.0)?, n.float("alpha", 1.0)?)))),
    operator("Selu", "alpha gamma", Cells(selu)),
    operator("HardSigmoid", "alpha beta", Cells(hard_sigmoid)),
    operator("ThresholdedRelu", "alpha", Cells(|n| Ok(select(greater(n.x(0)?, n.float("alpha", 1.0)?), n.x(0)?, 0)))),
    operator("Shrink", "bias lambd", Cells(shrink)),
    operator("Swish", "alpha", Cells(|n| n.typed(swish(n)?))),
    operator("Gelu", "approximate=none|tanh", Cells(|n| n.typed(gaussian(n)?))),
    operator("SwiGLU", "alpha", One(|n| gated(n, swish(n)?))),
    operator("GeGLU", "approximate=none|tanh", One(|n| gated(n, gaussian(n)?))),
];

pub(super) fn softsign(x: &Tensor) -> Tensor {
    x.widened() / (1 + abs(x.widened()))
}

fn mish(x: &Tensor) -> Tensor {
    x * tanh(softplus(x.widened()))
}

fn hard_swish(x: &Tensor) -> Tensor {
    x * clamp(x.widened() * (1.0 / 6.0) + 0.5, 0, 1)
}

fn combined(n: &Call, join: fn(Tensor, Tensor) -> Tensor) -> Result<Tensor> {
    Ok(n.all().into_iter().skip(1).fold(n.x(0)?.clone(), join))
}

fn power(n: &Call) -> Result<Tensor> {
    let (x, y) = (n.x(0)?, n.x(1)?);
    // Two integers of one type keep every digit, and a float base keeps its own type.
    match x.dtype()?.is_float() || y.dtype()?.is_integer() {
        true => n.typed(pow(n.wide(0)?, y.cast(n.wide(0)?.dtype()?))),
        false => n.typed(pow(x.cast(DType::F64), y.cast(DType::F64))),
    }
}

fn modulo(n: &Call) -> Result<Tensor> {
    let (truncated, divisor) = (n.x(0)? % n.x(1)?, n.x(1)?);
    if n.flag("fmod", false)? {
        return Ok(truncated);
    }
    let floored = select(less(&truncated, 0) ^ less(divisor, 0), &truncated + divisor, &truncated);
    Ok(select(equal(&truncated, 0), sign(divisor) * zeros_like(divisor), floored))
}

fn shift(n: &Call) -> Result<Tensor> {
    Ok(if n.choice("direction")? == "LEFT" { n.x(0)? << n.x(1)? } else { n.x(0)? >> n.x(1)? })
}

fn clip(n: &Call) -> Result<Tensor> {
    let bound = |name: &str, number: usize| -> Result<Option<Tensor>> {
        let given = n.floats(name)?.and_then(<[_]>::first).map(|&bound| f64::from(bound).into());
        Ok(given.or(n.optional(number).cloned()))
    };
    let raised = bound("min", 1)?.into_iter().fold(n.x(0)?.clone(), maximum);
    Ok(bound("max", 2)?.into_iter().fold(raised, minimum))
}

fn infinite(n: &Call) -> Result<Tensor> {
    let (x, wanted) = (n.x(0)?, |name| n.flag(name, true).map(Tensor::from));
    Ok(is_infinite(x) & select(less(x, 0), wanted("detect_negative")?, wanted("detect_positive")?))
}

fn cast(n: &Call) -> Result<Tensor> {
    Ok(n.x(0)?.cast(n.dtype("to")?.ok_or_else(|| invalid("it names no type"))?))
}

fn cast_like(n: &Call) -> Result<Vec<Value>> {
    Ok(vec![Value { tensor: n.x(0)?.cast(n.x(1)?.dtype()?), original: None, ..n.value(0)?.clone() }])
}

fn dropout(n: &Call) -> Result<Vec<Tensor>> {
    let is_training = n.read::<bool>(2)?.is_some_and(|flag| flag.contains(&true));
    let drops = is_training && n.read::<f64>(1)?.is_none_or(|ratio| ratio != [0.0]);
    ensure!(!drops, "it is in training mode, which einfach lacks; export the model for inference");
    let mask_type = if n.node.opset < 10 { n.x(0)?.dtype()? } else { DType::Bool };
    Ok(vec![n.x(0)?.clone(), ones_like(n.x(0)?).cast(mask_type)])
}

/// `x` above 0, and below it a curve down to `-depth`.
pub(super) fn exponential(x: &Tensor, depth: f64, width: f64) -> Tensor {
    select(less(x, 0), depth * expm1(x / width), x)
}

fn selu(n: &Call) -> Result<Tensor> {
    n.typed(n.float("gamma", 1.050_701)? * exponential(&n.wide(0)?, n.float("alpha", 1.673_263_2)?, 1.0))
}

fn hard_sigmoid(n: &Call) -> Result<Tensor> {
    n.typed(clamp(n.wide(0)? * n.float("alpha", 0.2)? + n.float("beta", 0.5)?, 0, 1))
}

fn shrink(n: &Call) -> Result<Tensor> {
    let (x, bias, least) = (n.x(0)?, n.float("bias", 0.0)?, n.float("lambd", 0.5)?);
    n.typed(select(less(x, -least), x + bias, select(greater(x, least), x - bias, 0)))
}

fn swish(n: &Call) -> Result<Tensor> {
    Ok(n.x(0)? * sigmoid(n.wide(0)? * n.float("alpha", 1.0)?))
}

fn gaussian(n: &Call) -> Result<Tensor> {
    Ok(if n.choice("approximate")? == "tanh" { gelu_tanh(n.wide(0)?) } else { gelu(n.wide(0)?) })
}

fn gated(n: &Call, gate: Tensor) -> Result<Tensor> {
    ensure!(dims(&gate)? == dims(n.x(1)?)?, "its inputs are {:?} and {:?}", dims(&gate)?, dims(n.x(1)?)?);
    n.typed(gate * n.x(1)?)
}
