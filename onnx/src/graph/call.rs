//! What an operator sees of its node: inputs and attributes, each checked as it is asked for.

use std::sync::PoisonError;

use einfach::prelude::*;
use einfach::{Element, Result};

use crate::array::{self, rank};
use crate::error::{ensure, invalid};
use crate::graph::trace::{Scope, Sources, Tracer, Value};
use crate::graph::{Attribute, Graph, Node};
use crate::types;

/// The greatest size that an attribute or an input may give. Products of two do not overflow.
const GREATEST_SIZE: i64 = 1 << 31;

pub struct Call<'a> {
    pub node: &'a Node,
    pub inputs: Vec<Option<Value>>,
    pub scope: &'a Scope<'a>,
    pub tracer: &'a Tracer<'a>,
}

pub fn size(number: i64) -> Result<usize> {
    ensure!((0..GREATEST_SIZE).contains(&number), "a size is from 0 to below 2³¹, not {number}");
    Ok(number as usize)
}

pub fn positive(number: i64) -> Result<usize> {
    ensure!(number > 0, "a count, a stride or a size that is at least 1 is {number}");
    size(number)
}

pub fn as_sizes(numbers: &[i64]) -> Result<Vec<usize>> {
    numbers.iter().copied().map(size).collect()
}

fn missing(name: &str) -> einfach::Error {
    invalid(format!("its attribute `{name}` is missing, or has the wrong type"))
}

impl Call<'_> {
    pub fn value(&self, number: usize) -> Result<&Value> {
        self.inputs
            .get(number)
            .and_then(Option::as_ref)
            .ok_or_else(|| invalid(format!("its input {number} is missing")))
    }

    pub fn x(&self, number: usize) -> Result<&Tensor> {
        Ok(&self.value(number)?.tensor)
    }

    pub fn optional(&self, number: usize) -> Option<&Tensor> {
        Some(&self.inputs.get(number)?.as_ref()?.tensor)
    }

    pub fn all(&self) -> Vec<Tensor> {
        self.inputs.iter().flatten().map(|input| input.tensor.clone()).collect()
    }

    /// What its inputs depend on.
    pub fn sources(&self) -> Sources {
        self.inputs.iter().flatten().fold(0, |all, input| all | input.sources)
    }

    /// An input in `f32` or better, if it is of floats.
    pub fn wide(&self, number: usize) -> Result<Tensor> {
        let x = self.x(number)?;
        Ok(if x.dtype()?.is_float() { x.widened() } else { x.clone() })
    }

    /// `y` in the type of the first input.
    pub fn typed(&self, y: impl Into<Tensor>) -> Result<Tensor> {
        Ok(y.into().cast(self.x(0)?.dtype()?))
    }

    pub fn wants(&self, output: usize) -> bool {
        self.node.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    /// Whether an input is the same in every run.
    pub fn is_fixed(&self, number: usize) -> bool {
        self.tracer.prepared.is_some() && self.value(number).is_ok_and(|value| value.sources == 0)
    }

    /// What `arrange` makes of an input. Of a weight that cannot change, that is computed once.
    pub fn arranged(&self, number: usize, arrange: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        let tensor = self.x(number)?;
        let Some(prepared) = self.tracer.prepared.filter(|_| self.is_fixed(number)) else {
            return arrange(tensor);
        };
        let key = (std::ptr::from_ref(self.node).addr(), number);
        let mut prepared = prepared.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = prepared.get(&key) {
            return Ok(known.clone());
        }
        Ok(prepared.entry(key).or_insert(arrange(tensor)?.eval()?).clone())
    }

    /// A table that the operator has made, on the model's device.
    pub fn table<T: Element>(&self, cells: Vec<T>, dims: &[usize]) -> Tensor {
        Tensor::from_vec(cells, Shape::output(dims)).to(&self.tracer.device)
    }

    /// The cells of an input on which a shape depends.
    pub fn read<T: Element>(&self, number: usize) -> Result<Option<Vec<T>>> {
        self.inputs.get(number).and_then(Option::as_ref).map(|value| self.tracer.read(value)).transpose()
    }

    pub fn numbers<T: Element>(&self, number: usize) -> Result<Vec<T>> {
        self.tracer.read(self.value(number)?)
    }

    pub fn number<T: Element>(&self, number: usize) -> Result<T> {
        match self.numbers(number)?[..] {
            [only] => Ok(only),
            _ => Err(invalid(format!("its input {number} is not a single number"))),
        }
    }

    /// Integers that older opsets have as an attribute, and newer ones as an input.
    pub fn list(&self, name: &str, number: usize) -> Result<Option<Vec<i64>>> {
        self.integers(name)?.map_or_else(|| self.read(number), |list| Ok(Some(list.to_vec())))
    }

    pub fn needed_list(&self, name: &str, number: usize) -> Result<Vec<i64>> {
        self.list(name, number)?.ok_or_else(|| invalid(format!("its `{name}` are missing")))
    }

    /// Positions along an axis of this `size`, which may count from its end. One out of range is an error of the run.
    pub fn positions(&self, given: &Tensor, size: usize) -> Tensor {
        let size = size as i64;
        let is_valid = greater_equal(given, -size) & less(given, size);
        let given = self.require(given, is_valid, &format!("a position along an axis of {size} is {{}}"));
        select(less(&given, 0), &given + size, &given)
    }

    /// As [`Tensor::require`], with the name of the node.
    pub fn require(&self, x: &Tensor, condition: Tensor, message: &str) -> Tensor {
        x.require(condition, &format!("in {}: {message}", self.node.to_string().replace("{}", "{ }")))
    }

    pub fn integers(&self, name: &str) -> Result<Option<&[i64]>> {
        match self.node.attributes.get(name) {
            Some(Attribute::Integers(list)) => Ok(Some(list)),
            other => other.map_or(Ok(None), |_| Err(missing(name))),
        }
    }

    pub fn floats(&self, name: &str) -> Result<Option<&[f32]>> {
        match self.node.attributes.get(name) {
            Some(Attribute::Floats(list)) => Ok(Some(list)),
            other => other.map_or(Ok(None), |_| Err(missing(name))),
        }
    }

    pub fn texts(&self, name: &str) -> Result<Option<&[String]>> {
        match self.node.attributes.get(name) {
            Some(Attribute::Texts(list)) => Ok(Some(list)),
            other => other.map_or(Ok(None), |_| Err(missing(name))),
        }
    }

    pub fn needed(&self, name: &str) -> Result<i64> {
        self.integers(name)?.and_then(<[_]>::first).copied().ok_or_else(|| missing(name))
    }

    pub fn integer(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.integers(name)?.and_then(<[_]>::first).map_or(default, |&only| only))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.integer(name, default.into())? != 0)
    }

    pub fn float(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.floats(name)?.and_then(<[_]>::first).map_or(default, |&only| only).into())
    }

    /// One of the choices in the operator's table, of which the first is the default.
    pub fn choice(&self, name: &str) -> Result<&str> {
        let given = self.texts(name)?.and_then(<[_]>::first).map(String::as_str);
        given.or(self.node.operator.choices(name).next()).ok_or_else(|| missing(name))
    }

    /// The attribute `axis`, of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        array::axis(self.integer("axis", default)?, rank(self.x(0)?)?)
    }

    pub fn dtype(&self, name: &str) -> Result<Option<DType>> {
        let number = Some(self.integer(name, 0)?).filter(|&number| number != 0);
        number.map(|number| types::dtype(number).map_err(invalid)).transpose()
    }

    pub fn body(&self, name: &str) -> Result<&Graph> {
        match self.node.attributes.get(name) {
            Some(Attribute::Graph(graph)) => Ok(graph),
            _ => Err(missing(name)),
        }
    }
}
