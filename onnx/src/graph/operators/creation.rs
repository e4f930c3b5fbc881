//! Tensors that are made of attributes and shapes.

use einfach::Result;
use einfach::prelude::*;

use super::Rule::{One, Values};
use super::{Operator, operator};
use crate::array::{self, cells, dims, expanded, moved, on_axis, positions, rank, reshaped, sizes};
use crate::error::{ensure, invalid};
use crate::graph::Attribute;
use crate::graph::call::{Call, as_sizes, size};
use crate::graph::trace::{SHAPES, Value};

pub const OPERATORS: &[Operator] = &[
    operator("Constant", "value value_float value_floats value_int value_ints", Values(constant)),
    operator("ConstantOfShape", "value", One(filled)),
    operator("Shape", "start end", Values(shape)),
    operator("Size", "", Values(|n| of_shape(vec![cells(&dims(n.x(0)?)?)?], &[]))),
    operator("Range", "stash_type", One(steps)),
    operator("EyeLike", "dtype:type k", One(eye_like)),
    operator("OneHot", "axis", One(hot)),
    operator("OptionalHasElement", "", Values(|n| Ok(vec![Value::new(n.optional(0).is_some().into(), 0)]))),
    operator("OptionalGetElement", "", One(|n| n.x(0).cloned())),
];

fn constant(n: &Call) -> Result<Vec<Value>> {
    let (name, attribute) = n.node.attributes.iter().next().ok_or_else(|| invalid("it has no value"))?;
    let shape = |count: usize| Shape::output(&[count][..usize::from(name.ends_with('s') || count != 1)]);
    let tensor = match attribute {
        Attribute::Tensor(tensor) => tensor.clone(),
        Attribute::Floats(cells) => Tensor::from_vec(cells.clone(), shape(cells.len())),
        Attribute::Integers(cells) => Tensor::from_vec(cells.clone(), shape(cells.len())),
        _ => return Err(invalid("its value is no tensor")),
    };
    Ok(vec![n.tracer.constant(&tensor)?])
}

fn filled(n: &Call) -> Result<Tensor> {
    let value = match n.node.attributes.get("value") {
        Some(Attribute::Tensor(value)) => reshaped(&n.tracer.constant(value)?.tensor, &[])?,
        _ => scalar(0.0, DType::F32),
    };
    expanded(&value, &as_sizes(&n.numbers(0)?)?)
}

fn of_shape(sizes: Vec<usize>, dims: &[usize]) -> Result<Vec<Value>> {
    let sizes = Vec::from_iter(sizes.into_iter().map(|size| size as i64));
    Ok(vec![Value::new(Tensor::from_vec(sizes, Shape::output(dims)), SHAPES)])
}

fn shape(n: &Call) -> Result<Vec<Value>> {
    let all = dims(n.x(0)?)?;
    let rank = all.len() as i64;
    let place = |given: i64| if given < 0 { (given + rank).max(0) } else { given.min(rank) } as usize;
    let part = all.get(place(n.integer("start", 0)?)..place(n.integer("end", rank)?)).unwrap_or_default();
    of_shape(part.to_vec(), &[part.len()])
}

fn steps(n: &Call) -> Result<Tensor> {
    let (start, step) = (reshaped(&n.wide(0)?, &[])?, reshaped(&n.wide(2)?, &[])?);
    let count = if start.dtype()?.is_float() {
        let [start, end, step] = [n.number::<f64>(0)?, n.number(1)?, n.number(2)?];
        ((end - start) / step).ceil() as i64
    } else {
        let [start, end, step] = [n.number::<i64>(0)?, n.number(1)?, n.number(2)?].map(i128::from);
        ensure!(step != 0, "its step is 0");
        ((end - start + step - step.signum()) / step).clamp(0, i64::MAX.into()) as i64
    };
    n.typed(range(size(count.max(0))?).cast(start.dtype()?) * step + start)
}

fn eye_like(n: &Call) -> Result<Tensor> {
    let dims: [usize; 2] = sizes(n.x(0)?)?;
    let distance = (positions(&dims, 1)? - positions(&dims, 0)?).cast(DType::I64);
    Ok(equal(distance, n.integer("k", 0)?).cast(n.dtype("dtype")?.unwrap_or(n.x(0)?.dtype()?)))
}

fn hot(n: &Call) -> Result<Tensor> {
    let (labels, depth, values) = (n.x(0)?.cast(DType::I64), size(n.number(1)?)?, n.x(2)?);
    let (last, labels) = (rank(&labels)?, reshaped(&labels, &[dims(&labels)?, vec![1]].concat())?);
    let labels =
        if n.node.opset < 11 { labels } else { select(less(&labels, 0), &labels + depth as i64, &labels) };
    let is_hot = equal(labels, on_axis(&range(depth), last, last + 1)?);
    let chosen = select(is_hot, array::picked(values, 0, 1)?, array::picked(values, 0, 0)?);
    moved(&chosen, last, array::axis(n.integer("axis", -1)?, last + 1)?)
}
