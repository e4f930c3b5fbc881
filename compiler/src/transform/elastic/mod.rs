//! Makes a graph serve many lengths. Some of its numbers become arguments, its arrays are laid out for a capacity, and
//! its loops stop at the [lengths](crate::graph::length) that it is given.
//!
//! The cells past a length hold anything. A fold skips them, and what cannot skip them masks them first.

mod calls;
mod contraction;
mod indexed;

use einfach_kernels::DType;
use einfach_kernels::ir::{Affine, Binary, Compare, Scalar, Term, Val};

use crate::graph::length::length;
use crate::graph::{Check, Graph, Id, Node, Primitive};

/// A number in a graph that can become an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Number {
    /// The size of an axis, a loop or a bound.
    Size(usize),
    /// The magnitude of an offset.
    Offset(usize),
    /// A constant of a term.
    Constant(Scalar),
}

impl Number {
    /// The value of a size or an offset.
    pub fn length(self) -> Option<usize> {
        match self {
            Number::Size(length) | Number::Offset(length) => Some(length),
            Number::Constant(_) => None,
        }
    }

    /// The argument that passes it.
    pub fn to_scalar(self) -> Scalar {
        match self {
            Number::Size(length) | Number::Offset(length) => Scalar::from_i128(DType::I32, length as i128),
            Number::Constant(scalar) => scalar,
        }
    }
}

/// The result of [`elastic`].
pub struct Elastic {
    /// Takes the numbers, and then the arguments of the source, each in the leading corner of a larger array.
    pub graph: Graph,
    /// Those of the source, whose messages may name a length. A check of `graph` has its position here as its origin,
    /// and the bad value alone as its message.
    pub checks: Vec<Check>,
}

/// The numbers of a graph, in an order that its structure fixes. A graph that calls the host has no elastic form.
pub fn numbers(source: &Graph) -> Option<Vec<Number>> {
    let mut builder = Builder::new(&[], &[]);
    builder.function(source)?;
    Some(builder.numbers)
}

/// `source`, with each of its [`numbers`] that has a place taken from the argument at that place. A length may then be
/// as large as its entry in `capacities`. Given the numbers that `source` has, the two graphs mean the same.
pub fn elastic(source: &Graph, places: &[Option<usize>], capacities: &[Number]) -> Option<Elastic> {
    let mut builder = Builder::new(places, capacities);
    let graph = builder.function(source)?;
    Some(Elastic { graph, checks: builder.checks })
}

/// The size of an axis or a loop.
#[derive(Clone, Copy, PartialEq)]
struct Size {
    /// What it is in the source.
    exact: usize,
    capacity: usize,
    /// The argument that gives it.
    place: Option<usize>,
}

impl Size {
    fn end(self) -> Affine {
        self.place.map_or(Affine::constant(self.exact as i64), length)
    }

    fn varies(self) -> bool {
        self.place.is_some()
    }
}

fn capacities(sizes: &[Size]) -> Vec<usize> {
    sizes.iter().map(|size| size.capacity).collect()
}

/// A node of the new graph.
#[derive(Clone)]
struct Array {
    id: Id,
    sizes: Vec<Size>,
}

/// The new graph, or one of its bodies.
#[derive(Default)]
struct Target {
    graph: Graph,
    /// The arguments that are numbers.
    numbers: Vec<Id>,
}

impl Target {
    fn input(&mut self, dtype: DType, sizes: &[Size]) -> Array {
        Array { id: self.graph.input(dtype, &capacities(sizes)), sizes: sizes.to_vec() }
    }

    fn take_numbers(&mut self, numbers: &[Number]) {
        self.numbers = numbers.iter().map(|number| self.graph.input(number.to_scalar().dtype, &[])).collect();
    }

    /// `x`, with `filler` in the cells past the lengths of `axes`.
    fn masked(&mut self, x: &Array, axes: impl Iterator<Item = usize>, filler: Scalar) -> Id {
        let axes: Vec<usize> = axes.filter(|&axis| x.sizes[axis].varies()).collect();
        if axes.is_empty() {
            return x.id;
        }
        self.graph.map(&capacities(&x.sizes), &[x.id], |term, cells| {
            let wide = term.constant(filler.cast(filler.dtype.arithmetic()));
            let kept = axes.iter().fold(cells[0], |cell, &axis| {
                let [position, end] =
                    [Affine::of_loop(axis), x.sizes[axis].end()].map(|it| term.index(it, DType::I32));
                let is_inside = term.compare(Compare::Lt, position, end);
                term.select(is_inside, cell, wide)
            });
            term.cast(kept, filler.dtype)
        })
    }
}

/// `a × factor + b`, where the factor may be a length.
fn multiply_add(term: &mut Term, a: Val, factor: Affine, b: Val) -> Val {
    let factor = term.index(factor, term.dtype(a));
    let product = term.binary(Binary::Mul, a, factor);
    term.binary(Binary::Add, product, b)
}

/// It meets the numbers in one order, whichever of them have places.
struct Builder<'a> {
    places: &'a [Option<usize>],
    capacities: &'a [Number],
    numbers: Vec<Number>,
    checks: Vec<Check>,
}

impl<'a> Builder<'a> {
    fn new(places: &'a [Option<usize>], capacities: &'a [Number]) -> Self {
        Builder { places, capacities, numbers: Vec::new(), checks: Vec::new() }
    }

    fn place(&mut self, number: Number) -> Option<usize> {
        self.numbers.push(number);
        self.places.get(self.numbers.len() - 1).copied().flatten()
    }

    fn size(&mut self, exact: usize) -> Size {
        let place = self.place(Number::Size(exact));
        Size {
            exact,
            capacity: place.and_then(|place| self.capacities[place].length()).unwrap_or(exact),
            place,
        }
    }

    fn sizes(&mut self, dims: &[usize]) -> Vec<Size> {
        dims.iter().map(|&size| self.size(size)).collect()
    }

    fn index(&mut self, index: &Affine) -> Affine {
        match self.place(Number::Offset(index.offset.unsigned_abs() as usize)) {
            Some(place) => {
                index.clone() + -index.offset + length(place) * if index.offset < 0 { -1 } else { 1 }
            }
            None => index.clone(),
        }
    }

    fn function(&mut self, source: &Graph) -> Option<Graph> {
        let mut target = Target::default();
        target.take_numbers(self.capacities);
        let argument = |&id: &Id| target.input(source.dtype(id), &self.sizes(source.dims(id)));
        let arguments: Vec<Array> = source.inputs.iter().map(argument).collect();
        target.graph.outputs = self.copy(&mut target, source, &arguments)?.iter().map(|it| it.id).collect();
        Some(target.graph)
    }

    /// Adds the nodes of `source`, and gives its results.
    fn copy(&mut self, target: &mut Target, source: &Graph, arguments: &[Array]) -> Option<Vec<Array>> {
        let (uses, mut moved) = (source.uses(), vec![None; source.nodes.len()]);
        source
            .inputs
            .iter()
            .zip(arguments)
            .for_each(|(input, argument)| moved[input.0] = Some(argument.clone()));
        let all = |moved: &[Option<Array>], ids: &[Id]| {
            ids.iter().map(|id| moved[id.0].clone()).collect::<Option<Vec<_>>>()
        };
        for id in source.ids().filter(|id| uses[id.0] > 0) {
            let node = source.node(id);
            match &node.primitive {
                Primitive::Input | Primitive::Result(_) => {}
                Primitive::Call(call) => {
                    let results = self.call(target, call, &all(&moved, &node.inputs)?)?;
                    moved[id.0 + 1..].iter_mut().zip(results).for_each(|(slot, result)| *slot = Some(result));
                }
                _ => moved[id.0] = Some(self.node(target, node, &all(&moved, &node.inputs)?)?),
            }
        }
        all(&moved, &source.outputs)
    }

    fn node(&mut self, target: &mut Target, node: &Node, inputs: &[Array]) -> Option<Array> {
        let mut ids: Vec<Id> = inputs.iter().map(|input| input.id).collect();
        let (mut primitive, mut sizes) =
            (node.primitive.clone(), inputs.first().map_or_else(Vec::new, |x| x.sizes.clone()));
        match &mut primitive {
            Primitive::Contract(contraction) => {
                return self.contraction(target, contraction, inputs, &node.dims);
            }
            Primitive::Reshape => return Some(indexed::reshape(target, &inputs[0], self.sizes(&node.dims))),
            Primitive::Gather(index) => return self.gather(target, index, inputs),
            Primitive::Scatter { index, add } => return self.scatter(target, index, *add, inputs),
            Primitive::Check(check) => {
                (inputs[1].sizes == inputs[2].sizes).then_some(())?;
                ids[1] = target.masked(&inputs[1], 0..inputs[1].sizes.len(), Scalar::lowest(DType::Bool));
                let own = Check { message: "{}".into(), origin: Some(self.checks.len()) };
                self.checks.push(std::mem::replace(check, own));
            }
            // The lower position wins a tie, so the filler comes last.
            Primitive::Argsort { descending } => {
                let (dtype, last) = (target.graph.dtype(ids[0]), sizes.len() - 1);
                let filler = match *descending {
                    true => Scalar::lowest(dtype),
                    false if dtype.is_float() => Scalar::from_f64(dtype, f64::NAN),
                    false => Scalar::highest(dtype),
                };
                ids[0] = target.masked(&inputs[0], last..last + 1, filler);
                sizes[last] =
                    Some(self.size(node.dims[last])).filter(|it| it.capacity <= sizes[last].capacity)?;
            }
            &mut Primitive::Prefix { axis, reverse: true } => {
                ids[0] = target.masked(&inputs[0], axis..axis + 1, Scalar::from_f64(node.dtype, -0.0));
            }
            Primitive::Fourier(fourier) => {
                let axis = fourier.axis;
                (!sizes[axis].varies() && inputs.iter().all(|input| input.sizes == sizes)).then_some(())?;
                let fixed = |&size: &usize| Size { exact: size, capacity: size, place: None };
                sizes.splice(axis..=axis, node.dims[axis..axis + 2].iter().map(fixed));
            }
            Primitive::Prefix { .. } | Primitive::StopGradient | Primitive::Barrier => {}
            Primitive::Input | Primitive::Call(_) | Primitive::Result(_) => {
                unreachable!("`copy` takes these")
            }
        }
        Some(Array { id: target.graph.push(primitive, ids, node.dtype, &capacities(&sizes)), sizes })
    }
}
