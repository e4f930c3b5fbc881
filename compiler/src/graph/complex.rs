//! Complex arrays as real ones, so that no kernel and no slope knows of them.
//!
//! The cotangents of the two parts are then the parts of PyTorch's gradient.

use einfach_kernels::DType;
use einfach_kernels::ir::Affine;

use super::cell::map;
use super::{ArrayType, Graph, Id, Part, Semiring, Space};
use crate::order::Order;

/// A complex array, or a real one that stands among such.
#[derive(Clone, Copy, Debug)]
pub struct Complex {
    /// The real parts.
    pub real: Id,
    /// The imaginary parts, unless it is real.
    pub imag: Option<Id>,
    /// An array that both are views of, and its axis that tells them apart.
    joined: Option<(Id, usize)>,
}

impl Complex {
    /// Of two arrays of one type and the same dimensions.
    pub fn new(real: Id, imag: Option<Id>) -> Complex {
        Complex { real, imag, joined: None }
    }
}

/// The array that holds such cells in memory. The parts of a complex cell lie side by side.
pub fn stored(dtype: DType, dims: &[usize]) -> ArrayType {
    (dtype.real(), dims.iter().copied().chain(dtype.is_complex().then_some(2)).collect())
}

fn inserted<T>(mut items: Vec<T>, at: usize, item: T) -> Vec<T> {
    items.insert(at, item);
    items
}

impl Graph {
    /// The complex array whose parts are the two positions along an `axis` of `x`.
    pub fn parted(&mut self, x: Id, axis: usize) -> Complex {
        let mut dims = self.dims(x).to_vec();
        dims.remove(axis);
        let [real, imag] = [0, 1].map(|part| {
            self.view(x, &dims, inserted(Affine::identity(dims.len()), axis, Affine::constant(part)))
        });
        Complex { real, imag: Some(imag), joined: Some((x, axis)) }
    }

    /// The real parts, and the imaginary ones or zeros.
    pub fn both_parts(&mut self, z: Complex) -> [Id; 2] {
        [z.real, z.imag.unwrap_or_else(|| self.zeros_like(z.real))]
    }

    /// The inverse of [`parted`](Graph::parted).
    pub fn joined(&mut self, z: Complex, axis: usize) -> Id {
        if let Some((x, _)) = z.joined.filter(|joined| joined.1 == axis) {
            return x;
        }
        let (dtype, dims) = self.array_type(z.real);
        let zeros = self.zeros(dtype, &inserted(dims.clone(), axis, 2));
        (0..).zip(self.both_parts(z)).fold(zeros, |whole, (part, cells)| {
            let index = inserted(Affine::identity(dims.len()), axis, Affine::constant(part));
            self.scatter(whole, index.into_iter().map(Some).collect(), &[], cells, false)
        })
    }

    /// As it lies in memory.
    pub fn interleaved(&mut self, z: Complex) -> Id {
        self.joined(z, self.dims(z.real).len())
    }

    /// Does the same to each part.
    pub fn each_part(&mut self, z: Complex, mut work: impl FnMut(&mut Graph, Id) -> Id) -> Complex {
        Complex::new(work(self, z.real), z.imag.map(|imag| work(self, imag)))
    }

    /// With parts of the type `dtype`.
    pub fn cast_parts(&mut self, z: Complex, dtype: DType) -> Complex {
        if self.dtype(z.real) == dtype { z } else { self.each_part(z, |graph, part| graph.cast(part, dtype)) }
    }

    /// The same cells under other dimensions.
    pub fn reshape_parts(&mut self, z: Complex, dims: &[usize]) -> Complex {
        let Some((x, axis)) = z.joined else {
            return self.each_part(z, |graph, part| graph.reshape(part, dims));
        };
        let axis = if axis == 0 { 0 } else { dims.len() };
        let x = self.reshape(x, &inserted(dims.to_vec(), axis, 2));
        self.parted(x, axis)
    }

    /// The product, cell by cell.
    pub fn times(&mut self, a: Complex, b: Complex) -> Complex {
        let (dims, [c, d]) = (self.dims(a.real).to_vec(), self.both_parts(b));
        let Some(imag) = a.imag else {
            return self.each_part(b, |graph, part| map(graph, &dims, [a.real, part], |[a, b]| a * b));
        };
        let real = map(self, &dims, [a.real, imag, c, d], |[a, b, c, d]| a * c - b * d);
        Complex::new(real, Some(map(self, &dims, [a.real, imag, c, d], |[a, b, c, d]| a * d + b * c)))
    }

    /// As [`in_order`](Graph::in_order), for a sum of products of two or more operands.
    ///
    /// The parts of each operand are one more loop. Where two complex factors meet, the smaller is first multiplied by the
    /// table of the products of 1 and i. So four real products are one, of twice the depth and twice the width.
    pub fn complex_product(
        &mut self,
        space: &Space,
        operands: &[Complex],
        (order, part): (&Order, Part),
    ) -> Complex {
        let network = space.network(operands.iter().map(|z| self.dims(z.real)));
        let mut sizes = Vec::from_iter(operands.iter().map(|z| self.cells(z.real) as f64));
        sizes.extend(network.steps(order).iter().map(|step| step.cells));
        let (mut space, mut inputs) = (space.clone(), Vec::new());
        let new_loop = |loops: &mut Vec<usize>| {
            loops.push(2);
            loops.len() - 1
        };
        // For each operand and each pair: its number in the new order, and the loop over its parts.
        let mut factors: Vec<(usize, Option<usize>)> = Vec::new();
        for (number, &z) in operands.iter().enumerate() {
            let joined = z.imag.map(|_| z.joined.unwrap_or_else(|| (self.joined(z, 0), 0)));
            let own = joined.map(|(_, axis)| {
                let own = new_loop(&mut space.loops);
                space.operands[number].insert(axis, Affine::of_loop(own));
                own
            });
            inputs.push(joined.map_or(z.real, |joined| joined.0));
            factors.push((number, own));
        }
        let tables = factors.iter().filter(|factor| factor.1.is_some()).count().saturating_sub(1);
        let (table, first_pair, mut pairs) =
            (self.table_of_units(self.dtype(inputs[0])), inputs.len() + tables, Vec::new());
        for &[a, b] in &order.pairs {
            let (mut pair, smaller) = ([factors[a].0, factors[b].0], usize::from(sizes[b] <= sizes[a]));
            let mut parts = factors[a].1.or(factors[b].1);
            if let (Some(left), Some(right)) = (factors[a].1, factors[b].1) {
                let own = new_loop(&mut space.loops);
                space.operands.push(Affine::of_loops(&[own, left, right]));
                pairs.push([inputs.len(), pair[smaller]]);
                inputs.push(table);
                (pair[smaller], parts) = (first_pair + pairs.len() - 1, Some(own));
            }
            pairs.push(pair);
            factors.push((first_pair + pairs.len() - 1, parts));
        }
        let (order, parts) = (Order { pairs, cuts: order.cuts.clone() }, factors[factors.len() - 1].1);
        if let Some(parts) = parts {
            space.result.insert(0, Affine::of_loop(parts));
            space.dims.insert(0, 2);
        }
        let result = self.in_order(Semiring::SumProduct, &space, &inputs, &order, part);
        if parts.is_some() { self.parted(result, 0) } else { Complex::new(result, None) }
    }

    /// For each part of a product, what the product of each two of 1 and i adds to it.
    fn table_of_units(&mut self, dtype: DType) -> Id {
        let zero = self.zeros(dtype, &[]);
        map(self, &[2; 3], [zero], |[zero]| {
            let [part, turns] = [Affine::of_loop(0), Affine::of_loop(1) + Affine::of_loop(2)]
                .map(|it| zero.index(it, DType::I32));
            zero.unless(part.eq(turns), 1).unless(turns.eq(part + 2), -1)
        })
    }
}
