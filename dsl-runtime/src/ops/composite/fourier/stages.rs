//! A transform along one axis as a short chain of products, which stays on its device and has its gradient.
//!
//! It is Stockham's method. With `done` the product of the radices so far, the state holds the transform of length `done`
//! of each of the `left` interleaved subsequences. A large prime factor takes Bluestein's convolution instead.

use std::f64::consts::TAU;

use einfach_compiler::graph::cell::{Cell, map};
use einfach_compiler::graph::{Complex, Graph, Part, Space, index_type};
use einfach_compiler::order::Order;
use einfach_kernels::DType;
use einfach_kernels::ir::Affine;

/// The greatest radix, unless a prime is greater, and the greatest such prime.
const RADIX: usize = 32;
const GREATEST_PRIME: usize = 256;

/// Of an array `[outer, given, inner]`, which has zeros up to `length`, the first `wanted` bins.
#[derive(Clone, Copy)]
pub(super) struct Transform {
    pub outer: usize,
    pub inner: usize,
    pub length: usize,
    pub given: usize,
    pub wanted: usize,
    pub is_inverse: bool,
}

/// The fewest radices that are small enough, unless a prime factor is too great.
fn radices(length: usize) -> Option<Vec<usize>> {
    let (mut primes, mut rest) = (Vec::new(), length);
    for prime in 2..=GREATEST_PRIME {
        while rest.is_multiple_of(prime) {
            primes.push(prime);
            rest /= prime;
        }
    }
    let dealt = |count: usize| {
        let mut radices = vec![1; count];
        for prime in primes.iter().rev() {
            radices.sort_unstable();
            radices[0] *= prime;
        }
        radices.iter().all(|radix| *radix <= RADIX || primes.contains(radix)).then_some(radices)
    };
    (rest == 1).then(|| (1..).find_map(dealt)).flatten()
}

fn product(graph: &mut Graph, space: &Space, operands: [Complex; 2]) -> Complex {
    graph.complex_product(space, &operands, &Order { pairs: vec![[0, 1]], cuts: Vec::new() }, Part::WHOLE)
}

impl Transform {
    pub fn apply(self, graph: &mut Graph, z: Complex) -> Complex {
        let scale = if self.is_inverse { 1.0 / self.length as f64 } else { 1.0 };
        match radices(self.length) {
            Some(radices) => self.in_stages(graph, z, &radices, scale),
            None => self.by_convolution(graph, z, scale),
        }
    }

    /// A table of `scale` times the root of unity of this `order`, to the product of two expressions of its axes.
    fn roots(
        self,
        graph: &mut Graph,
        dtype: DType,
        dims: &[usize],
        factors: [Affine; 2],
        order: usize,
        scale: f64,
    ) -> Complex {
        let (zero, step) = (graph.zeros(dtype, &[]), if self.is_inverse { TAU } else { -TAU } / order as f64);
        let [real, imag] = [false, true].map(|is_imag| {
            map(graph, dims, [zero], |[zero]| {
                let [a, b]: [Cell; 2] = factors
                    .clone()
                    .map(|it| zero.index(it, index_type(order.saturating_mul(order).saturating_mul(4))));
                // Whole turns go before the angle is rounded.
                let power = a * b % order as i64;
                let angle = power.unless(power.gt(order as i64 / 2), power - order as i64).cast(dtype) * step;
                // The sine of half a turn is then 0, so that a real signal has a real last bin.
                let value = if is_imag {
                    angle.sin().unless((power + power).eq(order as i64), 0)
                } else {
                    angle.cos()
                };
                value * scale
            })
        });
        Complex::new(real, Some(imag))
    }

    fn in_stages(self, graph: &mut Graph, mut z: Complex, radices: &[usize], scale: f64) -> Complex {
        let Transform { outer, inner, length, given, wanted, .. } = self;
        let [o, i, j, k, term, bin] = [0, 1, 2, 3, 4, 5].map(Affine::of_loop);
        let (dtype, mut done) = (graph.dtype(z.real), 1);
        for (stage, &radix) in radices.iter().enumerate() {
            let (left, is_last) = (length / done / radix, stage + 1 == radices.len());
            let terms = if stage == 0 { given.div_ceil(left) } else { radix };
            let bins = if is_last { wanted.div_ceil(done) } else { radix };
            let (position, frequency) =
                (term.clone() * left as i64 + j.clone(), bin.clone() * done as i64 + k.clone());
            // Between the stages, the axes that take no part are last, so that vectors run along them. Without such
            // axes, the bins are.
            let is_wide = outer * inner >= 8;
            let state = |position: Affine, k: Affine| match is_wide {
                true => vec![position, k, o.clone(), i.clone()],
                false => vec![o.clone(), i.clone(), position, k],
            };
            let read =
                if stage == 0 { vec![o.clone(), position, i.clone()] } else { state(position, k.clone()) };
            let (result, dims) = match (is_last, is_wide) {
                (true, _) => (vec![o.clone(), frequency, i.clone()], vec![outer, wanted, inner]),
                (false, true) => (state(j.clone(), frequency), vec![left, done * radix, outer, inner]),
                (false, false) => (state(j.clone(), frequency), vec![outer, inner, left, done * radix]),
            };
            let scale = if is_last { scale } else { 1.0 };
            let [first, second, third] = [0, 1, 2].map(Affine::of_loop);
            // Where each matrix serves enough columns, it has the twiddle factors in it.
            let (matrix, index) = if done == 1 || is_wide && outer * inner * left >= 4 * radix {
                let factors = [first + second * done as i64, third];
                let matrix = self.roots(graph, dtype, &[done, bins, terms], factors, done * radix, scale);
                (matrix, vec![k.clone(), bin.clone(), term.clone()])
            } else {
                let twiddles = self.roots(
                    graph,
                    dtype,
                    &[radix, done],
                    [first.clone(), second.clone()],
                    done * radix,
                    1.0,
                );
                let (before, at) = (graph.dims(z.real).to_vec(), if is_wide { 0 } else { 2 });
                let mut split = before.clone();
                split.splice(at..=at, [radix, left]);
                let twiddles = graph
                    .each_part(twiddles, |graph, it| graph.view(it, &split, Affine::of_loops(&[at, at + 2])));
                z = graph.reshape_parts(z, &split);
                z = graph.times(z, twiddles);
                z = graph.reshape_parts(z, &before);
                (
                    self.roots(graph, dtype, &[bins, terms], [first, second], radix, scale),
                    vec![bin.clone(), term.clone()],
                )
            };
            let space = Space {
                loops: vec![outer, inner, left, done, terms, bins],
                operands: vec![read, index],
                result,
                dims,
            };
            (z, done) = (product(graph, &space, [z, matrix]), done * radix);
        }
        z
    }

    /// With jk = (j² + k² − (k − j)²) / 2, the transform is a convolution with a chirp, which may have any greater length.
    fn by_convolution(self, graph: &mut Graph, z: Complex, scale: f64) -> Complex {
        let Transform { outer, inner, length, given, wanted, is_inverse } = self;
        let (dtype, padded) = (graph.dtype(z.real), (given + wanted - 1).next_power_of_two());
        let times = |graph: &mut Graph, z: Complex, row: Complex| {
            let dims = graph.dims(z.real).to_vec();
            let row = graph.each_part(row, |graph, it| graph.view(it, &dims, vec![Affine::of_loop(1)]));
            graph.times(z, row)
        };
        let chirp = |graph: &mut Graph, of: Transform, count: usize, first: i64, scale: f64| {
            // An offset of a whole period keeps the position from being negative.
            let position = Affine::of_loop(0) + first.rem_euclid(2 * length as i64);
            of.roots(graph, dtype, &[count], [position.clone(), position], 2 * length, scale)
        };
        let forward = Transform { length: padded, wanted: padded, is_inverse: false, ..self };
        let (taps, opposite) = (given + wanted - 1, Transform { is_inverse: !is_inverse, ..self });
        let kernel = chirp(graph, opposite, taps, 1 - given as i64, 1.0);
        let kernel = graph.reshape_parts(kernel, &[1, taps, 1]);
        let kernel = Transform { outer: 1, inner: 1, given: taps, ..forward }.apply(graph, kernel);
        let kernel = graph.reshape_parts(kernel, &[padded]);

        let before = chirp(graph, self, given, 0, 1.0);
        let z = times(graph, z, before);
        let z = forward.apply(graph, z);
        let z = times(graph, z, kernel);
        let z = Transform { given: padded, wanted: taps, is_inverse: true, ..forward }.apply(graph, z);
        let valid = vec![Affine::of_loop(0), Affine::of_loop(1) + (given as i64 - 1), Affine::of_loop(2)];
        let z = graph.each_part(z, |graph, it| graph.view(it, &[outer, wanted, inner], valid.clone()));
        let after = chirp(graph, self, wanted, 0, scale);
        times(graph, z, after)
    }
}
