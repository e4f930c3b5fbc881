//! What a graph means, node by node and point by point, with none of the passes.

use einfach_kernels::ir::{self, Affine, Binary, Scalar, Var};
use einfach_kernels::reference;

use crate::graph::{Call, Contraction, Graph, Node, Primitive, cells};

pub type Array = Vec<Scalar>;

pub fn points(dims: &[usize]) -> impl Iterator<Item = Vec<i64>> + '_ {
    (0..cells(dims)).map(move |mut rest| {
        let mut point = vec![0; dims.len()];
        for (position, size) in point.iter_mut().zip(dims).rev() {
            (*position, rest) = ((rest % size) as i64, rest / size);
        }
        point
    })
}

fn at(index: &Affine, point: &[i64]) -> i64 {
    index.eval(|var| if let Var::Loop(index) = var { point[index] } else { unreachable!() })
}

fn cell(positions: impl Iterator<Item = i64>, dims: &[usize]) -> Option<usize> {
    positions.zip(dims).try_fold(0, |cell, (position, &size)| {
        (0..size as i64).contains(&position).then(|| cell * size + position as usize)
    })
}

pub fn evaluate(graph: &Graph, arguments: &[Array]) -> Vec<Array> {
    let (mut values, uses) = (vec![Array::new(); graph.nodes.len()], graph.uses());
    graph.inputs.iter().zip(arguments).for_each(|(id, argument)| values[id.0] = argument.clone());
    for id in graph.ids().filter(|id| uses[id.0] > 0) {
        let node = graph.node(id);
        let inputs: Vec<Array> = node.inputs.iter().map(|input| values[input.0].clone()).collect();
        match &node.primitive {
            Primitive::Input | Primitive::Result(_) => {}
            Primitive::Call(inner) => call(inner, inputs)
                .into_iter()
                .enumerate()
                .for_each(|(at, result)| values[id.0 + 1 + at] = result),
            _ => values[id.0] = primitive(graph, node, &inputs),
        }
    }
    graph.outputs.iter().map(|id| values[id.0].clone()).collect()
}

fn contraction(graph: &Graph, node: &Node, this: &Contraction, inputs: &[Array]) -> Array {
    let mut result: Vec<Option<Scalar>> = vec![None; cells(&node.dims)];
    for point in points(&this.loops) {
        let find = |index: &[Affine], dims: &[usize]| cell(index.iter().map(|index| at(index, &point)), dims);
        let reads: Option<Vec<usize>> =
            this.reads.iter().zip(&node.inputs).map(|(index, &id)| find(index, graph.dims(id))).collect();
        let inside =
            this.bounds.iter().all(|bound| (0..bound.size as i64).contains(&at(&bound.index, &point)));
        let (Some(reads), Some(write), true) = (reads, find(&this.write, &node.dims), inside) else {
            continue;
        };
        let mut steps = Array::new();
        for instr in &this.term.instrs {
            steps.push(match &instr.op {
                ir::Op::Read(read) => inputs[*read][reads[*read]],
                ir::Op::Const(constant) => *constant,
                ir::Op::Index(index) => Scalar::from_i128(instr.dtype, at(index, &point).into()),
                op => reference::apply(op, instr.dtype, |value| steps[value.0]),
            });
        }
        let term = steps[this.value.0];
        result[write] =
            Some(result[write].map_or(term, |so_far| reference::binary(this.fold.binary(), so_far, term)));
    }
    result.into_iter().map(|cell| cell.unwrap_or(this.fold.neutral(node.dtype))).collect()
}

fn primitive(graph: &Graph, node: &Node, inputs: &[Array]) -> Array {
    let table = |index: &[Option<Affine>], positions: &[Array], number: usize, point: &[i64], clamp: bool| {
        let (mut positions, dims) = (positions.iter(), graph.dims(node.inputs[0]));
        let position = |(axis, &size): (&Option<Affine>, &usize)| match axis {
            Some(index) => at(index, point),
            None if clamp => (positions.next().unwrap()[number].to_i128() as i64).clamp(0, size as i64 - 1),
            None => positions.next().unwrap()[number].to_i128() as i64,
        };
        cell(index.iter().zip(dims).map(position), dims)
    };
    match &node.primitive {
        Primitive::Contract(this) => contraction(graph, node, this, inputs),
        Primitive::Reshape | Primitive::StopGradient | Primitive::Barrier | Primitive::Check(_) => {
            inputs[0].clone()
        }
        Primitive::Gather(index) => {
            let cell = |(number, point): (usize, Vec<i64>)| {
                inputs[0][table(index, &inputs[1..], number, &point, true).unwrap()]
            };
            points(&node.dims).enumerate().map(cell).collect()
        }
        Primitive::Scatter { index, add } => {
            let mut result = inputs[0].clone();
            for (number, point) in points(graph.dims(node.inputs[1])).enumerate() {
                if let Some(cell) = table(index, &inputs[2..], number, &point, false) {
                    result[cell] = if *add {
                        reference::binary(Binary::Add, result[cell], inputs[1][number])
                    } else {
                        inputs[1][number]
                    };
                }
            }
            result
        }
        &Primitive::Prefix { axis, reverse } => {
            let (mut result, size, step) =
                (inputs[0].clone(), node.dims[axis], cells(&node.dims[axis + 1..]));
            for number in 0..result.len() {
                if number / step % size > 0 {
                    let [to, from] = [number, number - step]
                        .map(|cell| if reverse { result.len() - 1 - cell } else { cell });
                    result[to] =
                        reference::binary(einfach_kernels::ir::Binary::Add, result[from], result[to]);
                }
            }
            result
        }
        &Primitive::Argsort { descending } => {
            let (last, sign) = (node.dims.len() - 1, if descending { -1.0 } else { 1.0 });
            let first = |row: &[Scalar]| {
                let mut order: Vec<usize> = (0..row.len()).collect();
                order.sort_by(|&a, &b| {
                    (sign * row[a].to_f64()).partial_cmp(&(sign * row[b].to_f64())).unwrap()
                });
                order.into_iter().take(node.dims[last]).map(|at| Scalar::from_i128(node.dtype, at as i128))
            };
            inputs[0].chunks(graph.dims(node.inputs[0])[last]).flat_map(first).collect()
        }
        op => unreachable!("the generator makes no {op:?}"),
    }
}

fn call(call: &Call, mut inputs: Vec<Array>) -> Vec<Array> {
    match call {
        Call::Function { body, .. } => evaluate(body, &inputs),
        Call::Cond { then, otherwise } => {
            evaluate(if inputs[0][0].bits != 0 { then } else { otherwise }, &inputs[1..])
        }
        Call::While { test, body } => {
            while evaluate(test, &inputs)[0][0].bits != 0 {
                inputs.splice(..body.outputs.len(), evaluate(body, &inputs));
            }
            inputs[..body.outputs.len()].to_vec()
        }
        &Call::Scan { ref body, carries, constants, steps, reverse, .. } => {
            let (sequences, mut items) = (inputs.split_off(carries + constants), vec![Vec::new(); steps]);
            for step in (0..steps).map(|step| if reverse { steps - 1 - step } else { step }) {
                let item =
                    |sequence: &Array| sequence.chunks(sequence.len() / steps).nth(step).unwrap().to_vec();
                let mut results =
                    evaluate(body, &[inputs.clone(), sequences.iter().map(item).collect()].concat());
                items[step] = results.split_off(carries);
                inputs.splice(..carries, results);
            }
            let stacked = (0..body.outputs.len() - carries)
                .map(|number| items.iter().flat_map(|step| step[number].clone()).collect());
            inputs.into_iter().take(carries).chain(stacked).collect()
        }
        Call::Host(_) => unreachable!("the generator calls no host"),
    }
}
