//! Lowering the operations that have several results: control flow, transformations and host functions.

use einfach_kernels::DType;

use super::{Lowered, Region, malformed};
use crate::Result;
use crate::tensor::Call;
use einfach_compiler::graph::{ArrayType, Graph, Id};

impl Region<'_> {
    pub(super) fn call(&mut self, at: usize, call: &Call) -> Result<Vec<Id>> {
        let context = self.context;
        let (bodies, operands) = context.listing.operands(at).split_at(call.bodies());
        let bodies: Vec<&Lowered> = bodies.iter().map(|body| &context.bodies[body]).collect();
        let mut captures: Vec<usize> = bodies.iter().flat_map(|body| &body.captures).copied().collect();
        captures.sort_unstable();
        captures.dedup();
        let constants: Vec<Id> = captures.iter().map(|&at| self.held(at)).collect();
        let closures = Closures { bodies, captures, types: self.graph.array_types(&constants), constants };

        match *call {
            Call::Grad => self.grad(operands[0], &operands[1..]),
            Call::Vjp { results } => {
                self.vjp(&operands[..results], &operands[results..2 * results], &operands[2 * results..])
            }
            Call::Jvp { targets } => {
                self.jvp(&operands[..targets], &operands[targets..2 * targets], &operands[2 * targets..])
            }
            Call::Scan { carries } => {
                let (carries, sequences) =
                    (self.passed(&operands[..carries]), self.passed(&operands[carries..]));
                let (steps, items) = self.leading_axis(&sequences)?;
                let carried = self.graph.array_types(&carries);
                let body = closures.close(0, &carried, &items, &carried)?;
                require(body.array_types(&body.outputs).starts_with(&carried))?;
                Ok(self.graph.scan(body, &carries, &closures.constants, &sequences, steps, false))
            }
            Call::WhileLoop => {
                let carries = self.passed(operands);
                let carried = self.graph.array_types(&carries);
                let (test, body) =
                    (closures.close(0, &carried, &[], &[])?, closures.close(1, &carried, &[], &carried)?);
                require(test.array_types(&test.outputs) == [(DType::Bool, Vec::new())])?;
                require(body.array_types(&body.outputs) == carried)?;
                Ok(self.graph.while_loop(test, body, &carries, &closures.constants))
            }
            Call::Cond => {
                let (then, otherwise) =
                    (closures.close(0, &[], &[], &[])?, closures.close(1, &[], &[], &[])?);
                require(self.shape(operands[0]).rank() == 0)?;
                require(then.array_types(&then.outputs) == otherwise.array_types(&otherwise.outputs))?;
                let flag = self.cast(operands[0], DType::Bool);
                Ok(self.graph.cond(flag, then, otherwise, &closures.constants))
            }
            Call::Vmap => {
                let batches = self.passed(operands);
                let (size, samples) = self.leading_axis(&batches)?;
                let body = closures.close(0, &samples, &[], &[])?;
                let batched = batches.iter().map(|&id| (id, true));
                let arguments: Vec<_> =
                    batched.chain(closures.constants.iter().map(|&id| (id, false))).collect();
                Ok(self.graph.vmap(&body, &arguments, size))
            }
            Call::Checkpoint => {
                Ok(self.graph.checkpoint(closures.close(0, &[], &[], &[])?, &closures.constants))
            }
            Call::CustomGradient { arguments } => {
                let (arguments, results) =
                    (self.passed(&operands[..arguments]), self.passed(&operands[arguments..]));
                let types = self.graph.array_types(&[&arguments[..], &results, &results].concat());
                let rule = closures.close(0, &types, &[], &types[..arguments.len()])?;
                require(rule.array_types(&rule.outputs) == types[..arguments.len()])?;
                Ok(self.with_gradient(&arguments, &results, &closures.constants, &rule))
            }
            Call::Host { arguments, ref function } => {
                let inputs = self.passed(&operands[..arguments]);
                Ok(self.host(
                    function,
                    &inputs,
                    &operands[..arguments],
                    &operands[arguments..],
                    self.tensor(at).node().at,
                ))
            }
        }
    }

    /// The size of the leading axis that `arrays` share, and their types without it.
    fn leading_axis(&self, arrays: &[Id]) -> Result<(usize, Vec<ArrayType>)> {
        let size = *self.graph.dims(arrays[0]).first().ok_or_else(malformed)?;
        require(arrays.iter().all(|&id| self.graph.dims(id).first() == Some(&size)))?;
        Ok((size, self.graph.item_types(arrays)))
    }

    /// `results` again, whose cotangents also go to `arguments` by `rule`. Their own history keeps its gradient,
    /// which is how a tensor that the forward function captured gets one.
    pub(super) fn with_gradient(
        &mut self,
        arguments: &[Id],
        results: &[Id],
        constants: &[Id],
        rule: &Graph,
    ) -> Vec<Id> {
        let inputs = [arguments, results, constants].concat();
        let (own_results, own_constants) =
            (arguments.len()..arguments.len() + results.len(), inputs.len() - constants.len()..inputs.len());
        let forward = Graph::function(&self.graph.array_types(&inputs), |_, own| own[own_results].to_vec());
        let backward = Graph::function(
            &self.graph.array_types(&[&inputs[..], results, results].concat()),
            |graph, own| {
                let (outcome, constants) = (&own[inputs.len()..], &own[own_constants]);
                let mut gradients =
                    graph.inline(rule, &[&own[..arguments.len()], outcome, constants].concat());
                gradients.extend(&outcome[results.len()..]);
                gradients.extend(constants.iter().map(|&constant| graph.zeros_like(constant)));
                gradients
            },
        );
        self.graph.custom_gradient(forward, backward, &inputs)
    }
}

/// The bodies of one call, and all that any of them captures.
struct Closures<'a> {
    bodies: Vec<&'a Lowered>,
    captures: Vec<usize>,
    constants: Vec<Id>,
    types: Vec<ArrayType>,
}

impl Closures<'_> {
    /// A body as a graph that takes some of its arguments, then all the captures, then its other arguments.
    /// Its first results get the element types of `results`.
    fn close(
        &self,
        which: usize,
        before: &[ArrayType],
        after: &[ArrayType],
        results: &[ArrayType],
    ) -> Result<Graph> {
        let Lowered { graph: body, captures, .. } = self.bodies[which];
        let (mut graph, own) = Graph::with_inputs(&[before, &self.types, after].concat());
        let (leading, rest) = own.split_at(before.len());
        let (constants, trailing) = rest.split_at(self.types.len());
        let captured =
            captures.iter().map(|capture| &constants[self.captures.partition_point(|other| other < capture)]);
        let mut arguments: Vec<Id> = leading.iter().chain(trailing).chain(captured).copied().collect();
        require(arguments.len() == body.inputs.len())?;
        for (argument, &input) in arguments.iter_mut().zip(&body.inputs) {
            require(graph.dims(*argument) == body.dims(input))?;
            *argument = adapted(&mut graph, *argument, body.dtype(input))?;
        }
        graph.outputs = graph.inline(body, &arguments);
        for (position, (dtype, _)) in results.iter().enumerate().take(graph.outputs.len()) {
            let result = graph.outputs[position];
            graph.outputs[position] = adapted(&mut graph, result, *dtype)?;
        }
        Ok(graph)
    }
}

/// `x` in `dtype`. Only floats may differ on the two sides of a call, where one side has no type.
pub(super) fn adapted(graph: &mut Graph, x: Id, dtype: DType) -> Result<Id> {
    require(graph.dtype(x) == dtype || graph.dtype(x).is_float() && dtype.is_float())?;
    Ok(graph.cast(x, dtype))
}

fn require(fits: bool) -> Result<()> {
    if fits { Ok(()) } else { Err(malformed()) }
}
