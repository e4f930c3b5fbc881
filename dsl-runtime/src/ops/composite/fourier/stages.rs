//! A transform along one axis as a short chain of products, which stays on its device and has its gradient.
//!
//! It is Stockham's method. With `done` the product of the radices so far, the state holds the transform of length `done`
//! of each of the `left` interleaved subsequences. A large prime factor takes Bluestein's convolution instead.

use std::cmp::Reverse;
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
    /// Whether only the real part of the result is wanted.
    pub is_real: bool,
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
    let dealt = |count: usize, most: usize| {
        let mut radices = vec![1usize; count];
        for &prime in primes.iter().rev() {
            *radices.iter_mut().find(|radix| **radix == 1 || **radix * prime <= most)? *= prime;
        }
        // Vectors run along the bins of the first.
        radices.sort_by_key(|radix| Reverse(radix.trailing_zeros()));
        Some(radices)
    };
    let cost =
        |radices: &Vec<usize>| (Reverse(radices[0].trailing_zeros().min(4)), radices.iter().sum::<usize>());
    let best = |count: usize| (2..=RADIX).filter_map(|most| dealt(count, most)).min_by_key(cost);
    (rest == 1).then(|| (1..).find_map(best)).flatten()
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
        let [first, second, third] = [0, 1, 2].map(Affine::of_loop);
        // Vectors run along the inner axes, or else along the bins so far.
        let (is_wide, dtype, mut done) = (inner >= 4, graph.dtype(z.real), 1);
        let state = |position: Affine, k: Affine| match is_wide {
            true => vec![o.clone(), k, position, i.clone()],
            false => vec![o.clone(), i.clone(), position, k],
        };
        // Where it serves enough rows, the first matrix has the twiddle factors of the second stage in it.
        let turns_early = !is_wide && radices.len() == 2 && outer >= 4 * radices[0];
        for (stage, &radix) in radices.iter().enumerate() {
            let (left, is_last) = (length / done / radix, stage + 1 == radices.len());
            let terms = if stage == 0 { given.div_ceil(left) } else { radix };
            let (bins, scale) = if is_last { (wanted.div_ceil(done), scale) } else { (radix, 1.0) };
            let (position, frequency) =
                (term.clone() * left as i64 + j.clone(), bin.clone() * done as i64 + k.clone());
            let read =
                if stage == 0 { vec![o.clone(), position, i.clone()] } else { state(position, k.clone()) };
            let (result, dims) = match (is_last, is_wide) {
                (true, _) => (vec![o.clone(), frequency, i.clone()], vec![outer, bins * done, inner]),
                (false, true) => (state(j.clone(), frequency), vec![outer, done * radix, left, inner]),
                (false, false) => (state(j.clone(), frequency), vec![outer, inner, left, done * radix]),
            };
            let (matrix, index) = if turns_early && stage == 0 {
                let factors = [first.clone() + second.clone() * left as i64, third.clone()];
                (
                    self.roots(graph, dtype, &[left, terms, bins], factors, length, scale),
                    vec![&j, &term, &bin],
                )
            } else if is_wide && outer * inner * left >= 4 * radix {
                let factors = [first.clone() + second.clone() * done as i64, third.clone()];
                (
                    self.roots(graph, dtype, &[done, bins, terms], factors, done * radix, scale),
                    vec![&k, &bin, &term],
                )
            } else {
                if stage > 0 && !turns_early {
                    z = self.twiddled(graph, z, [done, radix, left], is_wide);
                }
                (
                    self.roots(graph, dtype, &[bins, terms], [first.clone(), second.clone()], radix, scale),
                    vec![&bin, &term],
                )
            };
            let (loops, operands) = (
                vec![outer, inner, left, done, terms, bins],
                vec![read, index.into_iter().cloned().collect()],
            );
            let space = Space { loops, operands, result, dims };
            z = graph.complex_product(
                &space,
                &[z, matrix],
                (&Order::of_two(), Part::WHOLE),
                is_last && self.is_real,
            );
            done *= radix;
        }
        match graph.dims(z.real)[1] > wanted {
            true => graph
                .each_part(z, |graph, bins| graph.view(bins, &[outer, wanted, inner], Affine::identity(3))),
            false => z,
        }
    }

    /// The state, with each subsequence turned by where it starts.
    fn twiddled(
        self,
        graph: &mut Graph,
        z: Complex,
        [done, radix, left]: [usize; 3],
        is_wide: bool,
    ) -> Complex {
        let (dtype, dims) = graph.array_type(z.real);
        let twiddles =
            self.roots(graph, dtype, &[radix, done], [0, 1].map(Affine::of_loop), done * radix, 1.0);
        let split = [&dims[..2], &[radix, left], &dims[3..]].concat();
        let index = Affine::of_loops(&[2, if is_wide { 1 } else { 4 }]);
        let twiddles = graph.each_part(twiddles, |graph, part| graph.view(part, &split, index.clone()));
        let z = graph.reshape_parts(z, &split);
        let z = graph.times(z, twiddles);
        graph.reshape_parts(z, &dims)
    }

    /// With jk = (j² + k² − (k − j)²) / 2, the transform is a convolution with a chirp, which may have any greater length.
    fn by_convolution(self, graph: &mut Graph, z: Complex, scale: f64) -> Complex {
        let Transform { outer, inner, length, given, wanted, is_inverse, .. } = self;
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
        let forward = Transform { length: padded, wanted: padded, is_inverse: false, is_real: false, ..self };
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
