//! Functions, branches and loops. They become einfach's own where their shapes stay fixed. Otherwise their conditions are
//! read, and the steps that those choose are traced.

use std::cell::{Cell, RefCell};

use einfach::prelude::*;
use einfach::{Error, Result};

use super::Rule::Values;
use super::{Operator, operator};
use crate::array::*;
use crate::error::{ensure, invalid};
use crate::graph::Graph;
use crate::graph::call::{Call, size};
use crate::graph::trace::{INPUTS, SHAPES, STATE, Scope, Sources, Value};

const SCAN: &str =
    "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions";
/// The most nodes that tracing a loop step by step may add.
const MOST_UNROLLED: usize = 1 << 17;

pub const OPERATORS: &[Operator] = &[
    operator("If", "then_branch else_branch", Values(branch)),
    operator(
        "Loop",
        "body",
        Values(|n| Body::new(n, "body")?.compiled_loop().or_else(|_| Body::new(n, "body")?.unrolled_loop())),
    ),
    operator("Scan", SCAN, Values(|n| Body::new(n, "body")?.scan())),
];

pub static FUNCTION: Operator =
    operator("function", "", Values(|n| n.tracer.graph(n.body("body")?, Scope::default(), n.inputs.clone())));

/// A graph inside a node, which gathers what its results depend on, and its first error.
struct Body<'a> {
    n: &'a Call<'a>,
    graph: &'a Graph,
    sources: Cell<Sources>,
    failure: RefCell<Option<Error>>,
}

fn branch(n: &Call) -> Result<Vec<Value>> {
    let [then, otherwise] = [Body::new(n, "then_branch")?, Body::new(n, "else_branch")?];
    if n.value(0)?.sources & (INPUTS | STATE) != 0 {
        let both = cond(reshaped(n.x(0)?, &[])?, || then.traced(Vec::new()), || otherwise.traced(Vec::new()));
        then.sources.update(|own| own | otherwise.sources.get());
        if let Ok(values) = then.finish(both) {
            return Ok(values);
        }
    }
    let chosen = Body::new(n, if n.number(0)? { "then_branch" } else { "else_branch" })?;
    chosen.finish(chosen.traced(Vec::new()))
}

/// The steps of a `scan` along an `axis` of the result.
fn unbatched(steps: &Tensor, axis: i64) -> Result<Tensor> {
    moved(&steps.with_shape(dims(steps)?), 0, crate::array::axis(axis, rank(steps)?)?)
}

impl<'a> Body<'a> {
    fn new(n: &'a Call<'a>, name: &str) -> Result<Body<'a>> {
        Ok(Body { n, graph: n.body(name)?, sources: n.sources().into(), failure: None.into() })
    }

    fn values(&self, inputs: Vec<Value>) -> Result<Vec<Value>> {
        let outputs = self.n.tracer.graph(
            self.graph,
            Scope::inside(self.n.scope),
            inputs.into_iter().map(Some).collect(),
        )?;
        self.sources.update(|all| outputs.iter().fold(all, |all, output| all | output.sources & !STATE));
        Ok(outputs)
    }

    /// The outputs, which carry the error if there is one.
    fn traced(&self, inputs: Vec<Value>) -> Vec<Tensor> {
        self.tensors(self.values(inputs))
    }

    fn tensors(&self, outputs: Result<Vec<Value>>) -> Vec<Tensor> {
        match outputs {
            Ok(outputs) => outputs.into_iter().map(|output| output.tensor).collect(),
            Err(error) => {
                vec![self.failure.borrow_mut().get_or_insert(error).clone().into(); self.graph.outputs.len()]
            }
        }
    }

    fn finish(&self, results: Vec<Tensor>) -> Result<Vec<Value>> {
        self.failure.take().map_or(Ok(()), Err)?;
        // A body may have read the state of a loop around this node.
        let around = if einfach::control_depth() > 0 { STATE } else { 0 };
        let value = |result: Tensor| result.shape().map(|_| Value::new(result, self.sources.get() | around));
        results.into_iter().map(value).collect()
    }

    fn in_loop(&self, tensors: Vec<Tensor>) -> Vec<Value> {
        tensors.into_iter().map(|tensor| Value::new(tensor, STATE | self.sources.get())).collect()
    }

    /// The first values of the carries of a `Loop`.
    fn carries(&self) -> Result<Vec<Value>> {
        let carries: Vec<Value> =
            (2..self.n.inputs.len()).map(|it| self.n.value(it).cloned()).collect::<Result<_>>()?;
        ensure!(self.graph.outputs.len() > carries.len(), "its body has too few outputs");
        Ok(carries)
    }

    /// A `scan` if the number of steps is known and nothing ends it early, and else a `while_loop`.
    fn compiled_loop(&self) -> Result<Vec<Value>> {
        let (n, first) = (self.n, Vec::from_iter(self.carries()?.into_iter().map(|it| it.tensor)));
        let (count, stacks) = (first.len(), self.graph.outputs.len() > first.len() + 1);
        let step = |number: Tensor, carries: Vec<Tensor>| {
            let mut inputs = self.in_loop([vec![number], carries].concat());
            inputs.insert(1, Value::new(true.into(), 0));
            self.values(inputs)
        };
        let is_known = |value: &Value| value.sources & (INPUTS | STATE) == 0;
        let is_true =
            |value: &Value| is_known(value) && n.tracer.read::<bool>(value).is_ok_and(|it| it == [true]);
        if n.value(0).is_ok_and(|steps| stacks || is_known(steps)) && n.value(1).map_or(true, is_true) {
            let (numbers, mut never_ends) =
                (range(size(n.number::<i64>(0)?.max(0))?).cast(DType::I64), false);
            let (last, steps) = scan(first.clone(), numbers.rebatch(), |carries, number| {
                let outputs = step(number, carries);
                never_ends =
                    n.value(1).is_err() || outputs.as_ref().is_ok_and(|outputs| is_true(&outputs[0]));
                let outputs = self.tensors(outputs);
                (outputs[1..=count].to_vec(), outputs[count + 1..].to_vec())
            });
            if never_ends {
                let steps: Vec<Tensor> = steps.iter().map(|it| unbatched(it, 0)).collect::<Result<_>>()?;
                return self.finish([last, steps].concat());
            }
        }
        ensure!(
            !stacks && n.inputs.iter().take(2).any(Option::is_some),
            "the number of its steps is not known"
        );
        let given =
            |number: usize, default: Tensor| n.optional(number).map_or(Ok(default), |it| reshaped(it, &[]));
        let (most, goes_on) = (given(0, scalar(i64::MAX, DType::I64))?, given(1, true.into())?);
        let (.., last) = while_loop(
            (scalar(0, DType::I64), goes_on, first),
            |(number, goes_on, _)| less(number, &most) & goes_on,
            |(number, goes_on, carries)| {
                let outputs = self.tensors(step(number.clone(), carries));
                (
                    number + 1,
                    if n.value(1).is_ok() { outputs[0].all() } else { goes_on },
                    outputs[1..].to_vec(),
                )
            },
        );
        self.finish(last)
    }

    fn unrolled_loop(&self) -> Result<Vec<Value>> {
        let (n, mut carries) = (self.n, self.carries()?);
        let mut stacks = vec![Vec::new(); self.graph.outputs.len() - carries.len() - 1];
        let mut goes_on = n.value(1).map_or(Ok(true), |_| n.number(1))?;
        let step = |number: i64, carries: &[Value]| {
            let counters = [scalar(number, DType::I64), true.into()].map(|it| Value::new(it, SHAPES));
            // What changes from step to step is no weight.
            let carries = carries.iter().map(|it| Value { sources: it.sources | SHAPES, ..it.clone() });
            self.values(counters.into_iter().chain(carries).collect())
        };
        for number in 0..n.value(0).map_or(Ok(i64::MAX), |_| n.number(0))? {
            if !goes_on {
                break;
            }
            n.tracer.unrolled.update(|nodes| nodes + self.graph.nodes.len() + 1);
            ensure!(
                n.tracer.unrolled.get() < MOST_UNROLLED,
                "its shapes change, and its steps take over {MOST_UNROLLED} nodes"
            );
            let mut outputs = step(number, &carries)?;
            let steps = outputs.split_off(carries.len() + 1);
            stacks.iter_mut().zip(steps).for_each(|(stack, step)| stack.push(step.tensor));
            goes_on = n.value(1).is_err() || n.tracer.read::<bool>(&outputs[0])? == [true];
            carries = outputs.split_off(1);
        }
        let stacks = match stacks.first() {
            Some(steps) if steps.is_empty() => {
                let empty =
                    |like: &Value| Ok(zeros([vec![0], dims(&like.tensor)?].concat(), like.tensor.dtype()?));
                step(0, &carries)?[carries.len() + 1..].iter().map(empty).collect::<Result<_>>()?
            }
            _ => Vec::from_iter(stacks.into_iter().map(|steps| stack(Output, steps))),
        };
        self.finish(carries.into_iter().map(|it| it.tensor).chain(stacks).collect())
    }

    fn scan(&self) -> Result<Vec<Value>> {
        let (n, mut first) = (self.n, self.n.all());
        let count = first.len().checked_sub(size(n.needed("num_scan_inputs")?)?);
        let count = count.filter(|&it| n.node.opset >= 9 && it <= self.graph.outputs.len());
        let count = count.ok_or_else(|| invalid("its inputs do not fit its body, or it is of opset 8"))?;
        let entry = |name: &str, at: usize| {
            n.integers(name).map(|all| all.and_then(|all| all.get(at)).map_or(0, |&it| it))
        };
        let turned =
            |x: Tensor, name: &str, at: usize| if entry(name, at)? != 0 { reversed(&x, 0) } else { Ok(x) };
        let sequence = |(at, x): (usize, Tensor)| {
            let x = moved(&x, axis(entry("scan_input_axes", at)?, rank(&x)?)?, 0)?;
            Ok(turned(x, "scan_input_directions", at)?.rebatch())
        };
        let sequences: Vec<Tensor> =
            first.split_off(count).into_iter().enumerate().map(sequence).collect::<Result<_>>()?;
        let (mut results, steps) = scan(first, sequences, |carries, items| {
            let mut outputs = self.traced(self.in_loop([carries, items].concat()));
            let steps = outputs.split_off(count);
            (outputs, steps)
        });
        self.failure.take().map_or(Ok(()), Err)?;
        for (at, steps) in steps.into_iter().enumerate() {
            results.push(unbatched(
                &turned(steps, "scan_output_directions", at)?,
                entry("scan_output_axes", at)?,
            )?);
        }
        self.finish(results)
    }
}
