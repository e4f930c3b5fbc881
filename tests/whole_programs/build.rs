//! A program as einfach's operations.

use einfach::prelude::*;

use crate::program::{Binary, Block, Kind, Op, Program, Ty, Unary};

fn number(ty: Ty, value: f64) -> Tensor {
    if ty == Ty::Float { value.into() } else { (value as i64).into() }
}

pub fn inputs(program: &Program, device: &Device) -> Vec<Tensor> {
    let input = |(Kind { ty, axes }, cells): &(Kind, Vec<f64>)| match *ty {
        Ty::Of(dtype) => {
            let data = Tensor::from_vec(cells.clone(), program.dims(axes));
            data.with_shape("...").cast(dtype).eval().unwrap().to(device)
        }
        untyped => number(untyped, cells[0]),
    };
    program.inputs.iter().map(input).collect()
}

/// The results of a block of the program, given the values in its scope.
pub fn block(program: &Program, own: &Block, scope: Vec<Tensor>) -> Vec<Tensor> {
    let axes = program.inputs.iter().map(|input| input.0.axes.clone());
    Scope { program, values: scope.into_iter().zip(axes).collect() }.run(own, Vec::new())
}

#[derive(Clone)]
struct Scope<'a> {
    program: &'a Program,
    /// Each value, and the labels of its axes.
    values: Vec<(Tensor, String)>,
}

impl Scope<'_> {
    fn run(&self, block: &Block, arguments: Vec<(Tensor, String)>) -> Vec<Tensor> {
        let mut scope = self.clone();
        scope.values.extend(arguments);
        for (op, kinds) in &block.steps {
            let results = scope.step(op, &kinds[0]);
            scope.values.extend(results.into_iter().zip(kinds.iter().map(|kind| kind.axes.clone())));
        }
        scope.all(&block.results)
    }

    fn all(&self, values: &[usize]) -> Vec<Tensor> {
        values.iter().map(|&at| self.values[at].0.clone()).collect()
    }

    /// `own`, which stand for `values` without their first `dropped` axes.
    fn bound(&self, own: Vec<Tensor>, values: &[usize], dropped: usize) -> Vec<(Tensor, String)> {
        own.into_iter().zip(values.iter().map(|&at| self.values[at].1[dropped..].to_owned())).collect()
    }

    fn step(&self, op: &Op, Kind { ty, axes }: &Kind) -> Vec<Tensor> {
        let x = |at: &usize| &self.values[*at].0;
        let spec = |operands: &[usize]| {
            format!("{}=>{axes}", Vec::from_iter(operands.iter().map(|&at| &*self.values[at].1)).join(";"))
        };
        let batched = |values: &[usize]| self.all(values).map(Tensor::rebatch);
        let unbatched = |results: Vec<Tensor>| results.map(|result| result.with_shape("..."));
        vec![match op {
            Op::Number(value) => number(*ty, *value),
            Op::Range => range(self.program.dims(axes)[0]),
            Op::Unary(unary, a) => match unary {
                Unary::Neg => -x(a),
                Unary::Abs => abs(x(a)),
                Unary::Relu => relu(x(a)),
                Unary::Floor => floor(x(a)),
                Unary::Sin => sin(x(a)),
                Unary::Tanh => tanh(x(a)),
                Unary::StopGradient => stop_gradient(x(a)),
                Unary::Cast => x(a).cast(ty.dtype()),
            },
            Op::Binary(binary, a, b) => match binary {
                Binary::Add => x(a) + x(b),
                Binary::Sub => x(a) - x(b),
                Binary::Mul => x(a) * x(b),
                Binary::Maximum => maximum(x(a), x(b)),
                Binary::Less => less(x(a), x(b)),
            },
            Op::Select(flag, a, b) => select(x(flag), x(a), x(b)),
            Op::Einsum(operands) => einsum(spec(operands), self.all(operands)),
            Op::Einmax(a) => einmax(spec(&[*a]), x(a)),
            Op::Cumsum(a) => cumsum("i, ...", x(a)),
            Op::Softmax(a) => softmax("i, ...", x(a)),
            Op::Positions(a, label) => {
                rem_euclid(x(a).cast(DType::I32), self.program.dims(&label.to_string())[0].max(1))
            }
            Op::Take(table, at) => {
                let spec =
                    if self.values[*at].1.is_empty() { "[v], ...; => ..." } else { "[v], ...; s => s, ..." };
                take(spec, x(table), x(at))
            }
            Op::Put(table, at, cells, adds) => {
                let spec =
                    if self.values[*at].1.is_empty() { "[v], ...; ; ..." } else { "[v], ...; s; s, ..." };
                if *adds {
                    put_add(spec, x(table), x(at), x(cells))
                } else {
                    put(spec, x(table), x(at), x(cells))
                }
            }
            Op::Cond(flag, [then, otherwise]) => {
                return cond(x(flag), || self.run(then, Vec::new()), || self.run(otherwise, Vec::new()));
            }
            Op::Checkpoint(body) => return checkpoint(|| self.run(body, Vec::new())),
            Op::Vmap(batches, body) => {
                return unbatched(vmap(batched(batches), |own| self.run(body, self.bound(own, batches, 1))));
            }
            Op::Scan(carries, sequences, body) => {
                let (last, stacked) = scan(self.all(carries), batched(sequences), |own, items| {
                    let mut next = self
                        .run(body, [self.bound(own, carries, 0), self.bound(items, sequences, 1)].concat());
                    let outputs = next.split_off(carries.len());
                    (next, outputs)
                });
                return [last, unbatched(stacked)].concat();
            }
            Op::While(carries, rounds, body) => {
                let start = (minimum(abs(x(rounds).cast(DType::F64)), 3), self.all(carries));
                let step = |(left, own): (Tensor, _)| (left - 1, self.run(body, self.bound(own, carries, 0)));
                return while_loop(start, |(left, _)| greater(left, 0), step).1;
            }
        }]
    }
}
