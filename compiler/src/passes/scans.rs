//! Takes out of a scan the products that need not wait for its carries, and makes each one product over all steps.
//!
//! One of an item and a weight runs before the loop. One that is only summed into a carry, as the gradient of a weight
//! is, runs after it. A weight that stays is laid out once in the way that the microkernel reads it.

use std::sync::Arc;

use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{Affine, Binary, Fold, Op, Var};

use super::common::algebra::intern;
use super::common::codes::Sources;
use super::common::forms::is_product;
use crate::graph::length::below;
use crate::graph::{Call, Contraction, Graph, Id, Primitive};

/// The fewest steps that repay work outside the loop.
const LEAST_STEPS: usize = 4;

/// Takes a simplified graph. It is `None` if that has no scans.
pub(super) fn split_scans(source: &Graph, machine: &Machine) -> Option<Graph> {
    let mut live = source.nodes.iter().zip(source.uses()).filter(|(_, uses)| *uses > 0);
    live.any(|(node, _)| has_scan(&node.primitive)).then_some(())?;
    let (mut graph, arguments) = Graph::with_inputs(&source.array_types(&source.inputs));
    graph.outputs = source.follow(&arguments, &mut |node, inputs| {
        let Primitive::Call(call) = &node.primitive else {
            return vec![graph.push(node.primitive.clone(), inputs, node.dtype, &node.dims)];
        };
        let mut call = Call::clone(call);
        for body in call.bodies_mut() {
            split_scans(body, machine).into_iter().for_each(|split| *body = split);
        }
        match call {
            Call::Scan { body, carries, constants, steps, limit, reverse } if steps >= LEAST_STEPS => {
                Scan::new(&mut graph, machine, body, inputs, [carries, constants, steps], limit)
                    .split(reverse)
            }
            call => graph.call(call, inputs),
        }
    });
    Some(graph)
}

fn has_scan(primitive: &Primitive) -> bool {
    let Primitive::Call(call) = primitive else { return false };
    let mut nodes = call.bodies().into_iter().flat_map(|body| &body.nodes);
    matches!(**call, Call::Scan { .. }) || nodes.any(|node| has_scan(&node.primitive))
}

/// A node of a body, as the graph around the scan has it.
#[derive(Clone, Copy)]
enum Outside {
    Fixed(Id),
    /// With a leading axis of steps.
    Stacked(Id),
}

struct Scan<'a> {
    graph: &'a mut Graph,
    machine: &'a Machine,
    body: Graph,
    inputs: Vec<Id>,
    carries: usize,
    constants: usize,
    steps: usize,
    limit: Option<Affine>,
    /// For each node of the body that needs no carry. Those that nothing comes to read are dead.
    outside: Vec<Option<Outside>>,
}

impl<'a> Scan<'a> {
    fn new(
        graph: &'a mut Graph,
        machine: &'a Machine,
        body: Graph,
        inputs: Vec<Id>,
        [carries, constants, steps]: [usize; 3],
        limit: Option<Affine>,
    ) -> Scan<'a> {
        let (mut outside, uses) = (vec![None; body.nodes.len()], body.uses());
        for (position, (own, &input)) in body.inputs.iter().zip(&inputs).enumerate().skip(carries) {
            outside[own.0] = Some(if position < carries + constants {
                Outside::Fixed(input)
            } else {
                Outside::Stacked(input)
            });
        }
        let mut scan = Scan { graph, machine, body, inputs, carries, constants, steps, limit, outside };
        let sources = Sources::of_all(&scan.body);
        for id in scan.body.ids().filter(|id| uses[id.0] > 0) {
            if !sources[id.0].decode(&scan.body, id) {
                scan.outside[id.0] = scan.outside[id.0].or_else(|| scan.for_all_steps(id));
            }
        }
        scan
    }

    fn for_all_steps(&mut self, id: Id) -> Option<Outside> {
        let node = self.body.node(id).clone();
        let inputs: Vec<Outside> =
            node.inputs.iter().map(|input| self.outside[input.0]).collect::<Option<_>>()?;
        let ids = inputs.iter().map(|&(Outside::Fixed(id) | Outside::Stacked(id))| id).collect::<Vec<_>>();
        let dims = [&[self.steps], &node.dims[..]].concat();
        match &node.primitive {
            Primitive::Contract(_) | Primitive::Reshape
                if inputs.iter().all(|input| matches!(input, Outside::Fixed(_))) =>
            {
                Some(Outside::Fixed(self.graph.push(node.primitive, ids, node.dtype, &node.dims)))
            }
            Primitive::Reshape => Some(Outside::Stacked(self.graph.reshape(ids[0], &dims))),
            Primitive::Contract(contraction) => {
                let mut all = self.over_steps(contraction, &inputs);
                all.write.insert(0, Affine::of_loop(0));
                all.wanted.extend(self.limit.iter().map(|limit| below(Affine::of_loop(0), limit.clone())));
                Some(Outside::Stacked(self.graph.contract(all, ids, &dims)))
            }
            _ => None,
        }
    }

    /// A contraction with a new first loop, along which it reads its stacked inputs.
    fn over_steps(&self, contraction: &Contraction, inputs: &[Outside]) -> Contraction {
        let mut all = contraction.clone();
        all.change_loops(
            [&[self.steps], &contraction.loops[..]].concat(),
            &Affine::identity(contraction.loops.len() + 1)[1..],
        );
        let stacked =
            all.reads.iter_mut().zip(inputs).filter(|(_, input)| matches!(input, Outside::Stacked(_)));
        stacked.for_each(|(index, _)| index.insert(0, Affine::of_loop(0)));
        all
    }

    /// Adds the scan and the work around it to the graph, and gives its results.
    fn split(mut self, reverse: bool) -> Vec<Id> {
        let sums: Vec<(usize, Vec<Id>)> =
            (0..self.carries).filter_map(|carry| Some((carry, self.summands(carry)?))).collect();
        let mut stacked = Vec::new();
        for (carry, summands) in &sums {
            self.body.outputs[*carry] = self.body.inputs[*carry];
            for input in summands.iter().flat_map(|&id| self.body.node(id).inputs.clone()).collect::<Vec<_>>()
            {
                stacked.extend(self.must_stack(input).then_some(input));
            }
        }
        let mut items = self.body.outputs.split_off(self.carries);
        let places: Vec<usize> = stacked.iter().map(|&id| self.carries + intern(&mut items, id)).collect();
        self.body.outputs.append(&mut items);
        let original = self.body.clone();
        self.hoist_products();
        self.lay_out_weights();

        let (carries, constants, steps, limit) =
            (self.carries, self.constants, self.steps, self.limit.clone());
        let scan =
            Call::Scan { body: std::mem::take(&mut self.body), carries, constants, steps, limit, reverse };
        let mut results = self.graph.call(scan, std::mem::take(&mut self.inputs));
        stacked
            .iter()
            .zip(places)
            .for_each(|(id, place)| self.outside[id.0] = Some(Outside::Stacked(results[place])));
        for (carry, id) in
            sums.iter().flat_map(|(carry, summands)| summands.iter().map(move |&id| (*carry, id)))
        {
            let (node, contraction) =
                (original.node(id), original.contraction(id).expect("a summand is a contraction"));
            let inputs: Vec<Outside> = node.inputs.iter().filter_map(|input| self.outside[input.0]).collect();
            let mut all = self.over_steps(contraction, &inputs);
            all.bounds.extend(self.limit.iter().map(|limit| below(Affine::of_loop(0), limit.clone())));
            let ids = inputs.iter().map(|&(Outside::Fixed(id) | Outside::Stacked(id))| id).collect();
            let sum = self.graph.contract(all, ids, &node.dims);
            results[carry] = self.graph.add(results[carry], sum);
        }
        results
    }

    /// Whether work after the loop gets a node as one more result of it.
    fn must_stack(&self, id: Id) -> bool {
        !matches!(self.outside[id.0], Some(Outside::Fixed(_)))
            && !self.body.inputs[self.carries..].contains(&id)
    }

    /// What a step adds to a carry that it does nothing else with, if that is better summed after the loop.
    fn summands(&self, carry: usize) -> Option<Vec<Id>> {
        let (body, uses, own) = (&self.body, self.body.uses(), self.body.inputs[carry]);
        let dtype = body.dtype(own);
        let (mut pending, mut summands, mut has_carry) = (vec![body.outputs[carry]], Vec::new(), false);
        while let Some(id) = pending.pop() {
            (uses[id.0] == 1 && dtype.is_float() && dtype == dtype.arithmetic()).then_some(())?;
            match body.contraction(id) {
                _ if id == own => has_carry = true,
                Some(_) if is_sum_of_two(body, id) => pending.extend(&body.node(id).inputs),
                Some(contraction) if contraction.fold == Fold::Sum => summands.push(id),
                _ => return None,
            }
        }
        let operands = summands.iter().flat_map(|&id| &body.node(id).inputs);
        let new = operands.filter(|&&id| self.must_stack(id) && !body.outputs[self.carries..].contains(&id));
        let each_step = |_| 2.0 * self.machine.start_time + 3.0 * self.moving(body.bytes(own));
        let (inside, after) =
            (summands.iter().map(each_step).sum::<f64>(), new.map(|&id| self.stacking(id)).sum::<f64>());
        (has_carry && after < inside).then_some(summands)
    }

    /// The time to move some bytes in each step.
    fn moving(&self, bytes: usize) -> f64 {
        bytes as f64 * self.machine.byte_time(bytes as f64).max(self.machine.byte_times[1])
    }

    /// For each step, what it costs to keep a node of all steps.
    fn stacking(&self, id: Id) -> f64 {
        let all = self.steps as f64 * self.body.bytes(id) as f64;
        let data: f64 = self.inputs.iter().map(|&input| self.graph.bytes(input) as f64).sum();
        (2.0 * all * self.machine.byte_time(all) + self.machine.holding(all, data)) / self.steps as f64
    }

    /// Makes a sequence of each fold of items that reads a weight, where reading that in every step costs more.
    fn hoist_products(&mut self) {
        let uses = self.body.uses();
        for id in self.body.ids().filter(|id| uses[id.0] > 0) {
            let (Some(Outside::Stacked(all)), Some(contraction)) =
                (self.outside[id.0], self.body.contraction(id))
            else {
                continue;
            };
            let inputs = &self.body.node(id).inputs;
            let weights =
                inputs.iter().filter(|input| matches!(self.outside[input.0], Some(Outside::Fixed(_))));
            let rereading: f64 = weights.map(|&weight| 2.0 * self.moving(self.body.bytes(weight))).sum();
            let is_argument = |input: &&Id| matches!(self.body.node(**input).primitive, Primitive::Input);
            let made = inputs.iter().filter(|input| {
                !is_argument(input) && matches!(self.outside[input.0], Some(Outside::Stacked(_)))
            });
            let keeping = self.stacking(id) + made.map(|&input| self.stacking(input)).sum::<f64>();
            if contraction.loops.len() > contraction.write.len() && keeping < rereading {
                (self.body.nodes[id.0].primitive, self.body.nodes[id.0].inputs) =
                    (Primitive::Input, Vec::new());
                self.body.inputs.push(id);
                self.inputs.push(all);
            }
        }
    }

    /// Gives each product a copy of its weight in which the result's last axis comes last.
    fn lay_out_weights(&mut self) {
        let uses = self.body.uses();
        for id in self.body.ids().filter(|&id| uses[id.0] > 0).collect::<Vec<_>>() {
            let Some(mut contraction) =
                self.body.contraction(id).filter(|_| is_product(&self.body, id)).cloned()
            else {
                continue;
            };
            let Some(last) = (0..contraction.write.len()).rfind(|&index| contraction.loops[index] > 1) else {
                continue;
            };
            for read in 0..2 {
                let weight = self.body.node(id).inputs[read];
                let axis =
                    contraction.reads[read].iter().position(|index| index.coefficient(Var::Loop(last)) == 1);
                let (Some(&Some(Outside::Fixed(whole))), Some(axis)) = (self.outside.get(weight.0), axis)
                else {
                    continue;
                };
                let mut dims = self.body.dims(weight).to_vec();
                if dims[axis + 1..].iter().all(|&size| size == 1) || self.machine.is_gpu {
                    continue;
                }
                let mut index = Affine::identity(dims.len());
                index[axis..].rotate_right(1);
                dims[axis..].rotate_left(1);
                contraction.reads[read][axis..].rotate_left(1);
                // An argument may stand after its readers, since it is no work.
                let own = self.body.push(Primitive::Input, Vec::new(), self.body.dtype(weight), &dims);
                self.body.inputs.insert(self.carries, own);
                self.inputs.insert(self.carries, self.graph.view(whole, &dims, index));
                self.constants += 1;
                self.body.nodes[id.0].inputs[read] = own;
                self.body.nodes[id.0].primitive = Primitive::Contract(Arc::new(contraction.clone()));
            }
        }
    }
}

/// Whether a node only adds two arrays of its own dimensions.
fn is_sum_of_two(graph: &Graph, id: Id) -> bool {
    let (Some(contraction), node) = (graph.contraction(id), graph.node(id)) else { return false };
    matches!(contraction.term.op(contraction.value), Op::Binary(Binary::Add, ..))
        && (contraction.term.instrs.len(), node.inputs.len()) == (3, 2)
        && contraction.is_pointwise(graph, &node.inputs, &node.dims)
        && (0..2).all(|read| contraction.reads_in_place(graph, &node.inputs, read))
}
