//! Turns a [`Graph`] into einfach's operations, node by node.
//!
//! Shapes are known by now, so arithmetic on them depends on no input, and an operator that needs numbers reads them.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::Mutex;

use einfach::prelude::*;
use einfach::{ErrorKind, Result};

use crate::array::{broadcast, cells, channels_first, channels_last, dims, reshaped};
use crate::error::{ensure, invalid, quoted, within};
use crate::graph::call::Call;
use crate::graph::operators::Rule;
use crate::graph::{Graph, Node};

/// The most cells that are read while tracing.
const MOST_READ: usize = 1 << 28;

/// What a value depends on, apart from the file: a bit for each input, of which the last stands for all later ones too.
pub type Sources = u64;
pub const INPUTS: Sources = SHAPES - 1;
pub const SHAPES: Sources = 1 << 62;
/// The carries of a compiled loop.
pub const STATE: Sources = 1 << 63;

pub fn of_input(number: usize) -> Sources {
    1 << number.min(INPUTS.count_ones() as usize - 1)
}

#[derive(Clone)]
pub struct Value {
    pub tensor: Tensor,
    pub sources: Sources,
    /// Of a weight, the cells in the file, which can be read even where `tensor` is an argument.
    pub original: Option<Tensor>,
    /// Whether it is a view of cells whose axis 1 is the last in memory.
    pub is_channels_last: bool,
}

impl Value {
    pub fn new(tensor: Tensor, sources: Sources) -> Value {
        Value { tensor, sources, original: None, is_channels_last: false }
    }
}

/// Weights in the layout that their node reads, by the address of that node and the number of its input.
pub type Prepared = Mutex<HashMap<(usize, usize), Tensor>>;

pub struct Tracer<'a> {
    pub device: Device,
    /// Only weights that cannot change are prepared.
    pub prepared: Option<&'a Prepared>,
    /// The sources of every value that could not be read, as it depends on an argument.
    pub wanted: Cell<Sources>,
    /// The nodes of loops that have been traced step by step.
    pub unrolled: Cell<usize>,
}

/// The values of a graph, within those of the graph around it. `None` is an input of a function that was left out.
#[derive(Default)]
pub struct Scope<'a> {
    values: HashMap<&'a str, Option<Value>>,
    outer: Option<&'a Scope<'a>>,
}

impl<'a> Scope<'a> {
    pub fn inside(outer: &'a Scope<'a>) -> Scope<'a> {
        Scope { values: HashMap::new(), outer: Some(outer) }
    }

    pub fn define(&mut self, name: &'a str, value: Option<Value>) {
        self.values.insert(name, value);
    }

    fn find(&self, name: &str) -> Result<Option<Value>> {
        let found = std::iter::successors(Some(self), |scope| scope.outer).find_map(|it| it.values.get(name));
        match found {
            _ if name.is_empty() => Ok(None),
            Some(value) => Ok(value.clone()),
            None => Err(invalid(format!("nothing before it gives {}", quoted(name)))),
        }
    }
}

impl Tracer<'_> {
    /// The outputs of `graph`. What `scope` has under the name of an initializer takes its place.
    pub fn graph<'a>(
        &self,
        graph: &'a Graph,
        mut scope: Scope<'a>,
        inputs: Vec<Option<Value>>,
    ) -> Result<Vec<Value>> {
        ensure!(
            inputs.len() <= graph.inputs.len(),
            "its body takes {} inputs, not {}",
            graph.inputs.len(),
            inputs.len()
        );
        for (name, tensor) in &graph.initializers {
            if !scope.values.contains_key(&**name) {
                scope.define(name, Some(self.constant(tensor)?));
            }
        }
        let mut inputs = inputs.into_iter();
        graph.inputs.iter().for_each(|name| scope.define(name, inputs.next().flatten()));
        for node in &graph.nodes {
            let outputs =
                self.node(node, &scope).map_err(|error| within(format_args!("in {node}"), &error))?;
            node.outputs.iter().zip(outputs).for_each(|(name, value)| scope.define(name, Some(value)));
        }
        let output = |name: &String| scope.find(name).ok().flatten();
        let missing = |name: &String| invalid(format!("nothing gives the output {}", quoted(name)));
        graph.outputs.iter().map(|name| output(name).ok_or_else(|| missing(name))).collect()
    }

    /// A single cell becomes a number, which the compiler can fold.
    pub fn constant(&self, tensor: &Tensor) -> Result<Value> {
        let (dims, dtype) = (dims(tensor)?, tensor.dtype()?);
        let number: Option<Tensor> = match dtype {
            _ if cells(&dims)? != 1 => None,
            DType::F32 => Some(f64::from(tensor.to_vec::<f32>()?[0]).into()),
            DType::F64 => Some(tensor.to_vec::<f64>()?[0].into()),
            DType::I64 => Some(tensor.to_vec::<i64>()?[0].into()),
            _ => None,
        };
        let placed = number.map_or_else(|| tensor.to(&self.device), |number| full(dims, number, dtype));
        Ok(Value { original: Some(tensor.clone()), ..Value::new(placed, 0) })
    }

    /// The cells of a value, as numbers of the type `T`.
    pub fn read<T: einfach::Element>(&self, value: &Value) -> Result<Vec<T>> {
        let tensor = value.original.as_ref().unwrap_or(&value.tensor);
        ensure!(cells(&dims(tensor)?)? <= MOST_READ, "a shape cannot depend on over {MOST_READ} cells");
        let tensor = if tensor.dtype()? == T::DTYPE { tensor.clone() } else { tensor.cast(T::DTYPE) };
        tensor.to_vec().map_err(|error| match error.kind() {
            ErrorKind::Tracing => {
                self.wanted.set(self.wanted.get() | value.sources);
                let message =
                    "the shape of its result depends on values that are not known while it is traced";
                einfach::Error::new(ErrorKind::Tracing, message)
            }
            _ => error,
        })
    }

    fn node(&self, node: &Node, scope: &Scope) -> Result<Vec<Value>> {
        let inputs: Vec<_> = node.inputs.iter().map(|name| scope.find(name)).collect::<Result<_>>()?;
        let mut call = Call { node, inputs, scope, tracer: self };
        let sources = call.sources();
        let of_inputs = |tensor| Value::new(tensor, sources);
        let outputs = match node.operator.rule {
            Rule::Cells(rule) if let Some(rank) = turn_inputs(&mut call)? => {
                let tensor = channels_first(&rule(&call)?)?;
                vec![Value { is_channels_last: rank > 2, ..of_inputs(tensor) }]
            }
            Rule::Cells(rule) | Rule::One(rule) => vec![of_inputs(rule(&call)?)],
            Rule::Several(rule) => rule(&call)?.into_iter().map(of_inputs).collect(),
            Rule::Image(rule) => {
                rule(&call)?.into_iter().map(|it| Value { is_channels_last: true, ..of_inputs(it) }).collect()
            }
            Rule::Values(rule) => rule(&call)?,
        };
        ensure!(
            node.outputs.iter().skip(outputs.len()).all(String::is_empty),
            "it has only {} outputs",
            outputs.len()
        );
        outputs.iter().try_for_each(|output| output.tensor.shape().map(drop))?;
        Ok(outputs)
    }
}

/// Where an image has its channels last in memory, puts those of all inputs last, so that the result has too. Gives the rank.
fn turn_inputs(call: &mut Call) -> Result<Option<usize>> {
    let Some(image) = call.inputs.iter().flatten().find(|input| input.is_channels_last) else {
        return Ok(None);
    };
    let whole = dims(&image.tensor)?;
    for input in call.inputs.iter().flatten() {
        if broadcast(&dims(&input.tensor)?, &whole)?.len() != whole.len() {
            return Ok(None);
        }
    }
    for input in call.inputs.iter_mut().flatten() {
        let own = dims(&input.tensor)?;
        if !own.is_empty() {
            let padded = [vec![1; whole.len() - own.len()], own].concat();
            input.tensor = channels_last(&reshaped(&input.tensor, &padded)?)?;
        }
    }
    Ok(Some(whole.len()))
}
