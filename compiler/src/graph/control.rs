//! Builders for the operations that have several results, and for graphs within graphs.

use std::sync::Arc;

use einfach_kernels::DType;
use einfach_kernels::ir::HostFn;

use super::{ArrayType, Call, Graph, HostCall, Id, Node, Primitive};

impl Call {
    fn result_types(&self) -> Vec<ArrayType> {
        let of = |graph: &Graph| graph.array_types(&graph.outputs);
        match self {
            Call::Scan { body, carries, steps, .. } => {
                let mut types = of(body);
                types[*carries..].iter_mut().for_each(|(_, dims)| dims.insert(0, *steps));
                types
            }
            Call::While { body, .. } | Call::Cond { then: body, .. } | Call::Function { body, .. } => {
                of(body)
            }
            Call::Host(host) => host.results.clone(),
        }
    }

    /// The graphs that it runs.
    pub fn bodies(&self) -> Vec<&Graph> {
        match self {
            Call::Scan { body, .. } | Call::Function { body, .. } => vec![body],
            Call::While { test: first, body: second } | Call::Cond { then: first, otherwise: second } => {
                vec![first, second]
            }
            Call::Host(_) => Vec::new(),
        }
    }

    /// As [`bodies`](Call::bodies).
    pub(crate) fn bodies_mut(&mut self) -> Vec<&mut Graph> {
        match self {
            Call::Scan { body, .. } | Call::Function { body, .. } => vec![body],
            Call::While { test: first, body: second } | Call::Cond { then: first, otherwise: second } => {
                vec![first, second]
            }
            Call::Host(_) => Vec::new(),
        }
    }
}

impl Graph {
    /// A graph with arguments of these types, whose results `body` builds.
    pub fn function(types: &[ArrayType], body: impl FnOnce(&mut Graph, &[Id]) -> Vec<Id>) -> Graph {
        let (mut graph, inputs) = Graph::with_inputs(types);
        graph.outputs = body(&mut graph, &inputs);
        graph
    }

    /// A graph with arguments of these types and nothing else, and those arguments.
    pub fn with_inputs(types: &[ArrayType]) -> (Graph, Vec<Id>) {
        let mut graph = Graph::default();
        let inputs = types.iter().map(|(dtype, dims)| graph.input(*dtype, dims)).collect();
        (graph, inputs)
    }

    /// The types of several nodes.
    pub fn array_types(&self, ids: &[Id]) -> Vec<ArrayType> {
        ids.iter().map(|&id| self.array_type(id)).collect()
    }

    /// The type of one item of each node, along its leading axis.
    pub fn item_types(&self, ids: &[Id]) -> Vec<ArrayType> {
        ids.iter().map(|&id| (self.dtype(id), self.dims(id)[1..].to_vec())).collect()
    }

    /// Appends a call, and returns its results.
    pub fn call(&mut self, call: impl Into<Arc<Call>>, inputs: Vec<Id>) -> Vec<Id> {
        let call = call.into();
        let types = call.result_types();
        let id = self.push(Primitive::Call(call), inputs, DType::Bool, &[0]);
        let result = |(index, (dtype, dims)): (usize, ArrayType)| {
            self.push(Primitive::Result(index), vec![id], dtype, &dims)
        };
        types.into_iter().enumerate().map(result).collect()
    }

    /// Copies the nodes of `body`, and returns its results.
    pub fn inline(&mut self, body: &Graph, arguments: &[Id]) -> Vec<Id> {
        let mut moved = vec![Id(0); body.nodes.len()];
        body.inputs.iter().zip(arguments).for_each(|(input, &argument)| moved[input.0] = argument);
        for (position, node) in
            body.nodes.iter().enumerate().filter(|(_, node)| !matches!(node.primitive, Primitive::Input))
        {
            let inputs = node.inputs.iter().map(|input| moved[input.0]).collect();
            moved[position] = self.push(node.primitive.clone(), inputs, node.dtype, &node.dims);
        }
        body.outputs.iter().map(|output| moved[output.0]).collect()
    }

    /// What the outputs become, given what the inputs are. For each node that they need, `step` gets what the node's
    /// inputs have become, and gives what it becomes itself, or for a call what its results do.
    pub(crate) fn follow<T: Copy>(
        &self,
        arguments: &[T],
        step: &mut dyn FnMut(&Node, Vec<T>) -> Vec<T>,
    ) -> Vec<T> {
        let (uses, mut moved) = (self.uses(), vec![None; self.nodes.len()]);
        self.inputs.iter().zip(arguments).for_each(|(input, &argument)| moved[input.0] = Some(argument));
        let all = |moved: &[Option<T>], ids: &[Id]| {
            ids.iter().map(|id| moved[id.0].expect("it came first")).collect()
        };
        for (position, node) in self.nodes.iter().enumerate().filter(|(position, _)| uses[*position] > 0) {
            let first = match node.primitive {
                Primitive::Input | Primitive::Result(_) => continue,
                Primitive::Call(_) => position + 1,
                _ => position,
            };
            let results = step(node, all(&moved, &node.inputs));
            moved[first..].iter_mut().zip(results).for_each(|(slot, result)| *slot = Some(result));
        }
        all(&moved, &self.outputs)
    }

    /// See [`Call::Scan`].
    pub fn scan(
        &mut self,
        mut body: Graph,
        carries: &[Id],
        constants: &[Id],
        sequences: &[Id],
        steps: usize,
        reverse: bool,
    ) -> Vec<Id> {
        // The gradient needs the carries before each step, so they are the last results. Unread, they cost nothing.
        let wanted = body.outputs.len();
        body.outputs.extend_from_slice(&body.inputs[..carries.len()]);
        let call = Call::Scan {
            body,
            carries: carries.len(),
            constants: constants.len(),
            steps,
            limit: None,
            reverse,
        };
        let mut results = self.call(call, [carries, constants, sequences].concat());
        results.truncate(wanted);
        results
    }

    /// See [`Call::While`].
    pub fn while_loop(&mut self, test: Graph, body: Graph, carries: &[Id], constants: &[Id]) -> Vec<Id> {
        self.call(Call::While { test, body }, [carries, constants].concat())
    }

    /// See [`Call::Cond`].
    pub fn cond(&mut self, flag: Id, then: Graph, otherwise: Graph, arguments: &[Id]) -> Vec<Id> {
        self.call(Call::Cond { then, otherwise }, [&[flag], arguments].concat())
    }

    /// Calls `body`, whose intermediates the gradient computes again rather than keeps.
    pub fn checkpoint(&mut self, body: Graph, arguments: &[Id]) -> Vec<Id> {
        self.call(Call::Function { body, backward: None }, arguments.to_vec())
    }

    /// Calls `body`, whose gradient is `backward`: see [`Call::Function`].
    pub fn custom_gradient(&mut self, body: Graph, backward: Graph, arguments: &[Id]) -> Vec<Id> {
        self.call(Call::Function { body, backward: Some(backward) }, arguments.to_vec())
    }

    /// Calls a function of the host.
    pub fn host(
        &mut self,
        name: &str,
        function: Arc<HostFn>,
        inputs: &[Id],
        results: &[ArrayType],
    ) -> Vec<Id> {
        self.call(
            Call::Host(HostCall { name: name.into(), function, results: results.to_vec() }),
            inputs.to_vec(),
        )
    }
}
