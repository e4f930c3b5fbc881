//! Batching: every operation gains a leading axis, and a contraction one more loop.

use einfach_kernels::ir::{Affine, Compare, Fold, Scalar, Unary, Var};

use crate::graph::{ArrayType, Call, Contraction, Fourier, Graph, Id, Node, Primitive, index_type};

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

/// Whether running `body` on a sample that does not want it has no effect: pointwise work keeps a zero gradient zero.
fn is_harmless(body: &Graph) -> bool {
    let uses = body.uses();
    body.nodes.iter().zip(uses).filter(|(_, uses)| *uses > 0).all(|(node, _)| match &node.primitive {
        Primitive::Input | Primitive::Reshape | Primitive::StopGradient => true,
        Primitive::Contract(contraction) => contraction.is_pointwise(body, &node.inputs, &node.dims),
        _ => false,
    })
}

impl Graph {
    /// Applies `body` along a leading axis of `size`, which the arguments marked true and all the results have.
    pub fn vmap(&mut self, body: &Graph, arguments: &[Mapped], size: usize) -> Vec<Id> {
        let outputs = body.follow(arguments, &mut |node, inputs| {
            let (ids, batched) =
                (inputs.iter().map(|input| input.0).collect(), inputs.iter().any(|input| input.1));
            let results = match &node.primitive {
                Primitive::Call(call) if batched => self.vmap_call(call, &inputs, size),
                Primitive::Call(call) => self.call(call.clone(), ids),
                _ if batched => vec![self.vmap_node(node, &inputs, size)],
                op => vec![self.push(op.clone(), ids, node.dtype, &node.dims)],
            };
            results.into_iter().map(|result| (result, batched)).collect()
        });
        self.all_with_batch(&outputs, size)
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
        let op = match &node.primitive {
            Primitive::Contract(contraction) => {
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
            Primitive::Gather(index) => {
                let positions = self.all_with_batch(&inputs[1..], size);
                return self.gather(inputs[0].0, table_index(index, inputs[0].1), &positions, &dims);
            }
            Primitive::Scatter { index, add } => {
                Primitive::Scatter { index: table_index(index, true), add: *add }
            }
            &Primitive::Prefix { axis, reverse } => Primitive::Prefix { axis: axis + 1, reverse },
            &Primitive::Fourier(own) => Primitive::Fourier(Fourier { axis: own.axis + 1, ..own }),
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
            &Call::Scan { ref body, carries, constants, steps, reverse, .. } => {
                for position in (carries + constants..ids.len()).filter(|&position| batched[position]) {
                    ids[position] = self.swap_leading(ids[position]);
                }
                let body = batched_function(body, &batched, size);
                let results =
                    self.call(Call::Scan { body, carries, constants, steps, limit: None, reverse }, ids);
                let batch_first =
                    |(position, result)| if position < carries { result } else { self.swap_leading(result) };
                results.into_iter().enumerate().map(batch_first).collect()
            }
            // The loop runs while any sample does, and the others keep their carries.
            Call::While { test, body } => {
                let types = batched_types(body, &batched, size);
                let any = Graph::function(&types, |graph, inputs| {
                    let running = graph.vmap(test, &paired(inputs, &batched), size)[0];
                    let first = graph.first_sample(running);
                    vec![graph.is_sample(first, size)]
                });
                let step = Graph::function(&types, |graph, inputs| {
                    let running = graph.vmap(test, &paired(inputs, &batched), size)[0];
                    let next = graph.vmap_where(running, body, &paired(inputs, &batched));
                    graph.select_samples(running, &next, inputs)
                });
                self.call(Call::While { test: any, body: step }, ids)
            }
            Call::Cond { then, otherwise } if batched[0] => {
                let others = self.map(&[size], &ids[..1], |term, cells| term.unary(Unary::Not, cells[0]));
                let [then, otherwise] = [(ids[0], then), (others, otherwise)]
                    .map(|(flags, branch)| self.vmap_branch(flags, branch, &inputs[1..]));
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

    /// As [`vmap_where`](Graph::vmap_where), but perhaps for no sample. Then `body` does not run.
    fn vmap_branch(&mut self, flags: Id, body: &Graph, arguments: &[Mapped]) -> Vec<Id> {
        let size = self.dims(flags)[0];
        if is_harmless(body) {
            return self.vmap(body, arguments, size);
        }
        let (ids, batched): (Vec<Id>, Vec<bool>) = arguments.iter().copied().unzip();
        let ids = [&[flags], &ids[..]].concat();
        let types = self.array_types(&ids);
        let taken = Graph::function(&types, |graph, own| {
            graph.vmap_where(own[0], body, &paired(&own[1..], &batched))
        });
        let skipped = Graph::function(&types, |graph, _| {
            taken.outputs.iter().map(|&result| graph.zeros(taken.dtype(result), taken.dims(result))).collect()
        });
        let first = self.first_sample(flags);
        let any = self.is_sample(first, size);
        self.cond(any, taken, skipped, &ids)
    }

    /// `body` for the samples whose flag is set, of which there is at least one. The first of them stands in for
    /// the rest, whose own values might never end a loop, fail a check, or turn a zero gradient into NaN.
    fn vmap_where(&mut self, flags: Id, body: &Graph, arguments: &[Mapped]) -> Vec<Id> {
        let size = self.dims(flags)[0];
        if size == 0 || is_harmless(body) {
            return self.vmap(body, arguments, size);
        }
        let first = self.first_sample(flags);
        let mut replaced = arguments.to_vec();
        for (id, _) in replaced.iter_mut().filter(|argument| argument.1) {
            let dims = self.dims(*id)[1..].to_vec();
            let index =
                [None].into_iter().chain(Affine::identity(dims.len()).into_iter().map(Some)).collect();
            let (table, position) = (self.stop_gradient(*id), self.view(first, &dims, Vec::new()));
            let stand_in = self.gather(table, index, &[position], &dims);
            let stand_ins = self.with_batch((stand_in, false), size);
            *id = self.select_samples(flags, &[*id], &[stand_ins])[0];
        }
        self.vmap(body, &replaced, size)
    }

    /// The position of the first flag that is set, or else one past all of them.
    fn first_sample(&mut self, flags: Id) -> Id {
        let size = self.dims(flags)[0];
        let first = Contraction::new(vec![size], vec![Affine::identity(1)], Vec::new());
        self.contract_with(Contraction { fold: Fold::Min, ..first }, &[flags], &[], |term, cells| {
            let position = term.index(Affine::of_loop(0), index_type(size + 1));
            let none = term.constant(Scalar::highest(term.dtype(position)));
            term.select(cells[0], position, none)
        })
    }

    fn is_sample(&mut self, position: Id, size: usize) -> Id {
        self.map(&[], &[position], |term, cells| {
            let end = term.number(cells[0], size as f64);
            term.compare(Compare::Lt, cells[0], end)
        })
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
            let dims = self.dims(then).to_vec();
            let flags = self.view(flags, &dims, Affine::identity(1));
            self.select(flags, then, otherwise)
        };
        then.iter().zip(otherwise).map(select).collect()
    }
}
