//! Random graphs of the things that models are made of, in `f64`.

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Scalar, Unary};

use crate::graph::{Contraction, Graph, Id, Semiring, Space, Ties, cells};

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    pub fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    fn shuffled(&mut self, mut items: Vec<usize>) -> Vec<usize> {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
        items
    }
}

/// A node, and the label of each of its axes.
#[derive(Clone)]
struct Value {
    id: Id,
    labels: Vec<usize>,
}

struct Generator<'a> {
    graph: Graph,
    random: &'a mut Random,
    sizes: Vec<usize>,
    values: Vec<Value>,
    /// Whether this is a body, which can have no further inputs or bodies.
    closed: bool,
}

/// The size of each label.
pub fn random_sizes(random: &mut Random) -> Vec<usize> {
    [&[1, 2, 4][..], &[2, 3], &[8, 13, 16], &[8, 16, 17, 40]].map(|choices| random.pick(choices)).to_vec()
}

pub fn random_graph(random: &mut Random) -> Graph {
    let sizes = random_sizes(random);
    graph_of_sizes(random, sizes)
}

pub fn graph_of_sizes(random: &mut Random, sizes: Vec<usize>) -> Graph {
    let mut generator =
        Generator { graph: Graph::default(), random, sizes, values: Vec::new(), closed: false };
    let first = generator.input(&[0, 2, 3]);
    generator.values.push(first);
    let steps = 1 + generator.random.below(8);
    generator.grow(steps);

    let Generator { mut graph, random, values, .. } = generator;
    let last = values[values.len() - 1].id;
    graph.outputs =
        std::iter::once(last).chain((0..random.below(3)).map(|_| random.pick(&values).id)).collect();
    if random.one_in(2) {
        let seed = if random.one_in(2) { last } else { graph.input(DType::F64, &graph.array_type(last).1) };
        let gradients = graph.vjp(&[(last, seed)], &graph.inputs.clone()).unwrap_or_default();
        graph.outputs.extend(gradients.into_iter().flatten());
    }
    graph
}

impl Generator<'_> {
    fn dims(&self, labels: &[usize]) -> Vec<usize> {
        labels.iter().map(|&label| self.sizes[label]).collect()
    }

    fn input(&mut self, labels: &[usize]) -> Value {
        Value { id: self.graph.input(DType::F64, &self.dims(labels)), labels: labels.to_vec() }
    }

    fn some_labels(&mut self, of: &[usize]) -> Vec<usize> {
        let labels: Vec<usize> = of.iter().copied().filter(|_| !self.random.one_in(3)).collect();
        if self.random.one_in(3) { self.random.shuffled(labels) } else { labels }
    }

    fn other(&mut self) -> Value {
        let labels = self.some_labels(&[0, 1, 2, 3]);
        if self.closed || self.random.one_in(2) {
            self.random.pick(&self.values)
        } else {
            self.input(&labels)
        }
    }

    /// Sums away the labels that are not wanted, and repeats along those that are missing.
    fn fitted(&mut self, x: &Value, labels: &[usize]) -> Value {
        self.contract(Semiring::SumProduct, &[x], labels)
    }

    fn contract(&mut self, semiring: Semiring, operands: &[&Value], labels: &[usize]) -> Value {
        self.contract_at(semiring, operands, labels, |_| {})
    }

    fn contract_at(
        &mut self,
        semiring: Semiring,
        operands: &[&Value],
        labels: &[usize],
        bend: impl FnOnce(&mut Space),
    ) -> Value {
        let used = |label: usize| {
            labels.contains(&label) || operands.iter().any(|operand| operand.labels.contains(&label))
        };
        let extents =
            (0..self.sizes.len()).map(|label| if used(label) { self.sizes[label] } else { 1 }).collect();
        let indices = operands.iter().map(|operand| Affine::of_loops(&operand.labels)).collect();
        let mut space = Space {
            loops: extents,
            operands: indices,
            result: Affine::of_loops(labels),
            dims: self.dims(labels),
        };
        bend(&mut space);
        let ids: Vec<Id> = operands.iter().map(|operand| operand.id).collect();
        Value { id: self.graph.semiring(semiring, &space, &ids), labels: labels.to_vec() }
    }

    fn unary(&mut self, op: Unary, x: &Value) -> Value {
        Value {
            id: self.graph.map(&self.dims(&x.labels), &[x.id], |term, cells| term.unary(op, cells[0])),
            ..x.clone()
        }
    }

    fn binary(&mut self, op: Binary, x: &Value, y: &Value) -> Value {
        let ids = [x.id, self.fitted(y, &x.labels).id];
        Value {
            id: self
                .graph
                .map(&self.dims(&x.labels), &ids, |term, cells| term.binary(op, cells[0], cells[1])),
            ..x.clone()
        }
    }

    fn softmax(&mut self, x: &Value, along: usize) -> Value {
        let rows: Vec<usize> = x.labels.iter().copied().filter(|&label| label != along).collect();
        let mut greatest = self.contract(Semiring::Max(Ties::All), &[x], &rows);
        greatest.id = self.graph.stop_gradient(greatest.id);
        let shifted = self.binary(Binary::Sub, x, &greatest);
        let weights = self.unary(Unary::Exp, &shifted);
        let total = self.fitted(&weights, &rows);
        self.binary(Binary::Div, &weights, &total)
    }

    /// Masked attention from label 2 to label 3, whose features are label 1.
    fn attention(&mut self, x: &Value) -> Value {
        let (query, key, value) = (self.fitted(x, &[0, 2, 1]), self.other(), self.other());
        let [key, value] = [key, value].map(|array| self.fitted(&array, &[0, 3, 1]));
        let mut scores = self.contract(Semiring::SumProduct, &[&query, &key], &[0, 2, 3]);
        let (diagonal, strict) = (self.random.below(3) as i64, self.random.one_in(2));
        let band = self.random.one_in(2).then(|| 1 + self.random.below(6) as i64);
        scores.id = self.graph.map(&self.dims(&scores.labels), &[scores.id], |term, cells| {
            let [row, column] = [Affine::of_loop(1) + diagonal, Affine::of_loop(2)]
                .map(|index| term.index(index, DType::I32));
            let hidden = term.number(cells[0], f64::NEG_INFINITY);
            let (compare, a, b, then, otherwise) = if strict {
                (Compare::Lt, row, column, hidden, cells[0])
            } else {
                (Compare::Le, column, row, cells[0], hidden)
            };
            let holds = term.compare(compare, a, b);
            let masked = term.select(holds, then, otherwise);
            // The first column stays open, so that no row is empty.
            band.map_or(masked, |band| {
                let [first, zero] =
                    [Affine::of_loop(1) + -band, Affine::default()].map(|it| term.index(it, DType::I32));
                let [is_early, is_later] =
                    [(column, first), (zero, column)].map(|(a, b)| term.compare(Compare::Lt, a, b));
                let is_outside = term.binary(Binary::And, is_early, is_later);
                term.select(is_outside, hidden, masked)
            })
        });
        let weights = self.softmax(&scores, 3);
        self.contract(Semiring::SumProduct, &[&weights, &value], &[0, 2, 1])
    }

    fn window(&mut self, x: &Value, axis: usize) -> Value {
        let (stride, dilation, padding) =
            (1 + self.random.below(3) as i64, 1 + self.random.below(3) as i64, self.random.below(3) as i64);
        let (in_result, other) = (self.random.one_in(2), self.random.pick(&x.labels));
        let sheared = other != x.labels[axis] && self.random.one_in(2);
        self.contract_at(Semiring::SumProduct, &[x], &x.labels, |space| {
            space.loops.push(3);
            let offset = if sheared { other } else { space.loops.len() - 1 };
            let index = if in_result { &mut space.result[axis] } else { &mut space.operands[0][axis] };
            *index = index.clone() * stride + Affine::of_loop(offset) * dilation + -padding;
        })
    }

    fn indexed(&mut self, x: &Value, axis: usize) -> Value {
        let (dims, other, size) = (self.dims(&x.labels), self.other(), self.sizes[x.labels[axis]]);
        let positions = self.graph.map(&dims, &[], |term, _| {
            let scrambled = term.index(Affine::of_loop(axis) * 5 + Affine::of_loop(0), DType::I32);
            let modulus = term.number(scrambled, size as f64 + 1.0);
            term.binary(Binary::Rem, scrambled, modulus)
        });
        let mut index: Vec<Option<Affine>> = Affine::identity(dims.len()).into_iter().map(Some).collect();
        let (mut cells, add) = (self.fitted(&other, &x.labels).id, self.random.one_in(2));
        let id = if self.random.one_in(3) {
            let mut corner = dims.clone();
            corner[axis] = size.div_ceil(2);
            cells = self.graph.view(cells, &corner, Affine::identity(dims.len()));
            index[axis] = Some(-Affine::of_loop(axis) + (size as i64 - 1));
            self.graph.scatter(x.id, index, &[], cells, add)
        } else {
            index[axis] = None;
            if self.random.one_in(2) {
                self.graph.gather(x.id, index, &[positions], &dims)
            } else {
                self.graph.scatter(x.id, index, &[positions], cells, add)
            }
        };
        Value { id, ..x.clone() }
    }

    /// `x` plus itself rolled along an axis, put together from two parts.
    fn rolled(&mut self, x: &Value, axis: usize) -> Value {
        let (dims, shift) = (self.dims(&x.labels), 1);
        let mut id = self.graph.zeros(DType::F64, &dims);
        for (from, to, length) in [(0, shift, dims[axis] - shift), (dims[axis] - shift, 0, shift)] {
            let (mut part, [mut read, mut write]) =
                (dims.clone(), [(); 2].map(|()| Affine::identity(dims.len())));
            (part[axis], read[axis], write[axis]) =
                (length, Affine::of_loop(axis) + from as i64, Affine::of_loop(axis) + to as i64);
            let cells = self.graph.view(x.id, &part, read);
            id = self.graph.scatter(id, write.into_iter().map(Some).collect(), &[], cells, false);
        }
        self.binary(Binary::Add, x, &Value { id, ..x.clone() })
    }

    /// The sum of the two greatest or least cells along the last axis.
    fn ranked(&mut self, x: &Value) -> Value {
        let (mut dims, rows) = (self.dims(&x.labels), &x.labels[..x.labels.len() - 1]);
        dims[rows.len()] = dims[rows.len()].min(2);
        let order = self.graph.argsort(x.id, dims[rows.len()], self.random.one_in(2));
        let index = Affine::identity(rows.len()).into_iter().map(Some).chain([None]).collect();
        let best = self.graph.gather(x.id, index, &[order], &dims);
        let total =
            Contraction::new(dims.clone(), vec![Affine::identity(dims.len())], Affine::identity(rows.len()));
        let id = self.graph.contract_with(total, &[best], &dims[..rows.len()], |_, cells| cells[0]);
        Value { id, labels: rows.to_vec() }
    }

    /// A body from values like `arguments` to values like the first `results` of them.
    fn body(&mut self, arguments: &[Value], results: usize) -> Graph {
        let mut inner = Generator {
            graph: Graph::default(),
            random: self.random,
            sizes: self.sizes.clone(),
            values: Vec::new(),
            closed: true,
        };
        inner.values = arguments.iter().map(|argument| inner.input(&argument.labels)).collect();
        let steps = inner.random.below(3);
        inner.grow(steps);
        for argument in &arguments[..results] {
            let result = inner.other();
            let result = inner.fitted(&result, &argument.labels).id;
            inner.graph.outputs.push(result);
        }
        inner.graph
    }

    fn control(&mut self, x: &Value) -> Value {
        let (second, constant) = (self.other(), self.other());
        let arguments = [x.clone(), self.fitted(&second, &x.labels), constant];
        let ids = arguments.clone().map(|argument| argument.id);
        let results = match self.random.below(4) {
            0 => {
                let (then, otherwise, total) =
                    (self.body(&arguments, 2), self.body(&arguments, 2), self.fitted(x, &[]));
                let flag = self.graph.map(&[], &[total.id], |term, cells| {
                    let threshold = term.number(cells[0], 0.123);
                    term.compare(Compare::Lt, cells[0], threshold)
                });
                self.graph.cond(flag, then, otherwise, &ids)
            }
            1 => {
                let body = self.body(&arguments, 2);
                self.graph.checkpoint(body, &ids)
            }
            2 => {
                let (work, counter) =
                    (self.body(&arguments, 2), self.graph.fill(Scalar::from_i128(DType::I32, 2), &[]));
                let types = self.graph.array_types(&[ids[0], ids[1], counter, ids[2]]);
                let test = Graph::function(&types, |graph, own| vec![graph.cast(own[2], DType::Bool)]);
                let body = Graph::function(&types, |graph, own| {
                    let step = graph.fill(Scalar::from_i128(DType::I32, -1), &[]);
                    [graph.inline(&work, &[own[0], own[1], own[3]]), vec![graph.add(own[2], step)]].concat()
                });
                self.graph.while_loop(test, body, &[ids[0], ids[1], counter], &ids[2..])
            }
            _ => {
                let (item, sequence) = (Value { id: Id(0), labels: vec![2] }, self.other());
                let (sequence, mut body) =
                    (self.fitted(&sequence, &[1, 2]), self.body(&[&arguments[..], &[item]].concat(), 4));
                body.outputs.remove(2);
                let results = self.graph.scan(
                    body,
                    &ids[..2],
                    &ids[2..],
                    &[sequence.id],
                    self.sizes[1],
                    self.random.one_in(2),
                );
                self.values.push(Value { id: results[2], labels: vec![1, 2] });
                results
            }
        };
        self.values.push(Value { id: results[1], ..x.clone() });
        Value { id: results[0], ..x.clone() }
    }

    fn grow(&mut self, steps: usize) {
        for _ in 0..steps {
            let x =
                if self.random.one_in(4) { self.other() } else { self.values[self.values.len() - 1].clone() };
            let axis = self.random.below(x.labels.len().max(1));
            let next = match self.random.below(15) {
                0 | 1 => {
                    let (op, y) = (self.random.pick(&[Binary::Add, Binary::Sub, Binary::Mul]), self.other());
                    self.binary(op, &x, &y)
                }
                2 | 3 => {
                    let semiring =
                        self.random.pick(&[Semiring::SumProduct, Semiring::SumProduct, Semiring::LogSumExp]);
                    let (y, labels) = (self.other(), self.some_labels(&[0, 1, 2, 3]));
                    self.contract(semiring, &[&x, &y], &labels)
                }
                4 => self.attention(&x),
                5 if !self.closed => self.control(&x),
                6 if !x.labels.is_empty() => self.softmax(&x, x.labels[axis]),
                7 if !x.labels.is_empty() => self.window(&x, axis),
                8 if !x.labels.is_empty() => self.indexed(&x, axis),
                9 if !x.labels.is_empty() => {
                    Value { id: self.graph.prefix(x.id, axis, self.random.one_in(2)), ..x }
                }
                10 => {
                    let labels = self.random.shuffled(x.labels.clone());
                    let dims = self.dims(&labels);
                    let flat = self.graph.reshape(x.id, &[cells(&dims)]);
                    let bent = self
                        .graph
                        .map(&[cells(&dims)], &[flat], |term, cells| term.unary(Unary::Atan, cells[0]));
                    Value { id: self.graph.reshape(bent, &dims), labels }
                }
                11 if !x.labels.is_empty() => self.rolled(&x, axis),
                12 if !x.labels.is_empty() => self.ranked(&x),
                _ => self.unary(Unary::Atan, &x),
            };
            // Keeps the numbers small, so that rounding stays small too.
            let next = if self.random.one_in(2) { self.unary(Unary::Atan, &next) } else { next };
            self.values.push(next);
        }
    }
}
