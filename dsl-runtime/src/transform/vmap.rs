//! Batching: every operation gains a leading axis, and a contraction one more loop.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Fold, Var};

use crate::graph::{ArrayType, Call, Contraction, Graph, Id, Node, Op};

/// A node of the new graph, and whether it has the batch axis.
type Mapped = (Id, bool);

/// The same expression, once the batch is loop 0.
fn shifted(index: &Affine) -> Affine {
    index.substitute(|var| match var {
        Var::Loop(index) => Affine::of_loop(index + 1),
        Var::Counter(_) => var.into(),
    })
}

fn with_leading(size: usize, dims: &[usize]) -> Vec<usize> {
    [&[size], dims].concat()
}

/// The types of the arguments of `body`, with the batch axis where `batched` says so.
fn batched_types(body: &Graph, batched: &[bool], size: usize) -> Vec<ArrayType> {
    let mut types = body.array_types(&body.inputs);
    types
        .iter_mut()
        .zip(batched)
        .filter(|(_, batched)| **batched)
        .for_each(|((_, dims), _)| dims.insert(0, size));
    types
}

fn paired(ids: &[Id], batched: &[bool]) -> Vec<Mapped> {
    ids.iter().copied().zip(batched.iter().copied()).collect()
}

/// `body` as a function of batches. All its results have the batch axis.
fn batched_function(body: &Graph, batched: &[bool], size: usize) -> Graph {
    Graph::function(&batched_types(body, batched, size), |graph, inputs| {
        graph.vmap(body, &paired(inputs, batched), size)
    })
}

impl Graph {
    /// Applies `body` along a leading axis of `size`, which the arguments marked true and all the results have.
    pub fn vmap(&mut self, body: &Graph, arguments: &[Mapped], size: usize) -> Vec<Id> {
        let mut mapped = vec![(Id(0), false); body.nodes.len()];
        body.inputs.iter().zip(arguments).for_each(|(input, &argument)| mapped[input.0] = argument);
        let uses = body.uses();
        for (position, node) in body.nodes.iter().enumerate().filter(|(position, _)| uses[*position] > 0) {
            let inputs: Vec<Mapped> = node.inputs.iter().map(|input| mapped[input.0]).collect();
            let (ids, batched) =
                (inputs.iter().map(|input| input.0).collect(), inputs.iter().any(|input| input.1));
            match &node.op {
                Op::Input | Op::Result(_) => {}
                Op::Call(call) => {
                    let results = if batched {
                        self.vmap_call(call, &inputs, size)
                    } else {
                        self.call(call.clone(), ids)
                    };
                    mapped[position + 1..]
                        .iter_mut()
                        .zip(results)
                        .for_each(|(slot, result)| *slot = (result, batched));
                }
                _ if batched => mapped[position] = (self.vmap_node(node, &inputs, size), true),
                op => mapped[position] = (self.push(op.clone(), ids, node.dtype, &node.dims), false),
            }
        }
        body.outputs.iter().map(|output| self.with_batch(mapped[output.0], size)).collect()
    }

    fn with_batch(&mut self, (id, batched): Mapped, size: usize) -> Id {
        let dims = with_leading(size, self.dims(id));
        if batched { id } else { self.view(id, &dims, (1..dims.len()).map(Affine::of_loop).collect()) }
    }

    fn all_with_batch(&mut self, inputs: &[Mapped], size: usize) -> Vec<Id> {
        inputs.iter().map(|&input| self.with_batch(input, size)).collect()
    }

    fn vmap_node(&mut self, node: &Node, inputs: &[Mapped], size: usize) -> Id {
        let (dims, batch) = (with_leading(size, &node.dims), Affine::of_loop(0));
        let table_index = |index: &[Option<Affine>], batched: bool| {
            let own = index.iter().map(|axis| axis.as_ref().map(shifted));
            batched.then(|| Some(batch.clone())).into_iter().chain(own).collect()
        };
        let op = match &node.op {
            Op::Contract(contraction) => {
                let mut contraction = Contraction::clone(contraction);
                let old: Vec<Affine> = (1..=contraction.loops.len()).map(Affine::of_loop).collect();
                contraction.change_loops(with_leading(size, &contraction.loops), &old);
                let reads = contraction
                    .reads
                    .iter_mut()
                    .zip(inputs)
                    .filter(|(_, input)| input.1)
                    .map(|(read, _)| read);
                reads.chain([&mut contraction.write]).for_each(|index| index.insert(0, batch.clone()));
                return self.contract(contraction, inputs.iter().map(|input| input.0).collect(), &dims);
            }
            Op::Gather(index) => {
                let positions = self.all_with_batch(&inputs[1..], size);
                return self.gather(inputs[0].0, table_index(index, inputs[0].1), &positions, &dims);
            }
            Op::Scatter { index, add } => Op::Scatter { index: table_index(index, true), add: *add },
            &Op::Prefix { axis, reverse } => Op::Prefix { axis: axis + 1, reverse },
            op => op.clone(),
        };
        let inputs = self.all_with_batch(inputs, size);
        self.push(op, inputs, node.dtype, &dims)
    }

    fn vmap_call(&mut self, call: &Call, inputs: &[Mapped], size: usize) -> Vec<Id> {
        let (mut ids, mut batched): (Vec<Id>, Vec<bool>) = inputs.iter().copied().unzip();
        let always_batched = match call {
            Call::Scan { carries, .. } => *carries,
            Call::While { body, .. } => body.outputs.len(),
            Call::Function { backward: Some(_), .. } | Call::Host(_) => inputs.len(),
            Call::Function { .. } | Call::Cond { .. } => 0,
        };
        for position in 0..always_batched {
            (ids[position], batched[position]) = (self.with_batch(inputs[position], size), true);
        }
        match call {
            &Call::Scan { ref body, carries, constants, steps, reverse } => {
                for position in (carries + constants..ids.len()).filter(|&position| batched[position]) {
                    ids[position] = self.swap_leading(ids[position]);
                }
                let body = batched_function(body, &batched, size);
                let results = self.call(Call::Scan { body, carries, constants, steps, reverse }, ids);
                let batch_first =
                    |(position, result)| if position < carries { result } else { self.swap_leading(result) };
                results.into_iter().enumerate().map(batch_first).collect()
            }
            // The loop runs while any sample does, and the others keep their carries.
            Call::While { test, body } => {
                let types = batched_types(body, &batched, size);
                let any = Graph::function(&types, |graph, inputs| {
                    let running = graph.vmap(test, &paired(inputs, &batched), size);
                    let any = Contraction::new(vec![size], vec![Affine::identity(1)], Vec::new());
                    let any = Contraction { fold: Fold::Max, ..any };
                    let any = graph
                        .contract_with(any, &running, &[], |term, cells| term.cast(cells[0], DType::U32));
                    vec![graph.cast(any, DType::Bool)]
                });
                let step = Graph::function(&types, |graph, inputs| {
                    let [running, next] =
                        [test, body].map(|body| graph.vmap(body, &paired(inputs, &batched), size));
                    graph.select_samples(running[0], &next, inputs)
                });
                self.call(Call::While { test: any, body: step }, ids)
            }
            // The samples may disagree, so both branches run on all of them.
            Call::Cond { then, otherwise } if batched[0] => {
                let [then, otherwise] = [then, otherwise].map(|branch| self.vmap(branch, &inputs[1..], size));
                self.select_samples(ids[0], &then, &otherwise)
            }
            Call::Cond { then, otherwise } => {
                let [then, otherwise] =
                    [then, otherwise].map(|branch| batched_function(branch, &batched[1..], size));
                self.call(Call::Cond { then, otherwise }, ids)
            }
            Call::Function { body, backward } => {
                let backward = backward
                    .as_ref()
                    .map(|rule| batched_function(rule, &vec![true; rule.inputs.len()], size));
                self.call(Call::Function { body: batched_function(body, &batched, size), backward }, ids)
            }
            Call::Host(_) => {
                let types = self.item_types(&ids);
                let one_sample =
                    Graph::function(&types, |graph, inputs| graph.call(call.clone(), inputs.to_vec()));
                self.scan(one_sample, &[], &[], &ids, size, false)
            }
        }
    }

    fn swap_leading(&mut self, x: Id) -> Id {
        let (mut dims, mut index) = (self.dims(x).to_vec(), Affine::identity(self.dims(x).len()));
        dims.swap(0, 1);
        index.swap(0, 1);
        self.view(x, &dims, index)
    }

    /// For each pair, the samples of the first whose flag is set, and the rest of the second.
    fn select_samples(&mut self, flags: Id, then: &[Id], otherwise: &[Id]) -> Vec<Id> {
        let select = |(&then, &otherwise): (&Id, &Id)| {
            let (_, dims) = self.array_type(then);
            let flags = self.view(flags, &dims, Affine::identity(1));
            self.select(flags, then, otherwise)
        };
        then.iter().zip(otherwise).map(select).collect()
    }
}
