//! Fourier transforms along one axis. Those whose length has only small factors are a primitive.

use std::f64::consts::PI;

use einfach_kernels::ir::Affine;

use super::cell::map;
use super::{Complex, Graph, Id, Primitive, index_type};

/// The greatest radix, unless a prime is greater, and the greatest such prime.
const RADIX: usize = 10;
const GREATEST_PRIME: usize = 23;

/// The sums of cell j times exp(−2πi jk / `length`), for each k.
///
/// As a primitive it takes the real parts, and the imaginary ones unless it is from real cells. Its result has one more axis,
/// just before `axis`, for those parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fourier {
    /// The axis that it runs along.
    pub axis: usize,
    /// The cells of a whole period.
    pub length: usize,
    /// Which cells it takes and gives.
    pub ends: Ends,
    /// Whether the exponent is positive.
    pub is_backward: bool,
    /// Whether it is scaled as an inverse: divided by `length`, with each bin that stands for its conjugate too counted twice.
    pub is_scaled: bool,
}

/// What a transform takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ends {
    /// Complex cells.
    Complex,
    /// From real cells to the first `length / 2 + 1` bins.
    FromReal,
    /// From that many bins to the real parts of the sums.
    ToReal,
}

impl Fourier {
    /// The cells of the complex transform that does its work. Two real cells travel as one complex cell.
    pub(crate) fn complex_length(self) -> usize {
        if self.ends == Ends::Complex { self.length } else { self.length / 2 }
    }

    /// The fewest small radices whose product is the complex length, unless a prime factor is too great.
    pub(crate) fn radices(self) -> Option<Vec<usize>> {
        let (mut primes, mut rest) = (Vec::new(), self.complex_length());
        for prime in 2..=GREATEST_PRIME {
            while rest > 0 && rest.is_multiple_of(prime) {
                primes.push(prime);
                rest /= prime;
            }
        }
        let dealt = |count: usize, most: usize| {
            let mut radices = vec![1usize; count];
            for &prime in primes.iter().rev() {
                *radices.iter_mut().find(|radix| **radix == 1 || **radix * prime <= most)? *= prime;
            }
            Some(radices)
        };
        let best = |count| {
            (2..=RADIX).filter_map(|most| dealt(count, most)).min_by_key(|it| it.iter().sum::<usize>())
        };
        let is_whole = self.ends == Ends::Complex || self.length.is_multiple_of(2);
        (rest == 1 && is_whole).then(|| (1..).find_map(best)).flatten()
    }

    /// The cells along the axis of its result.
    fn wanted(self) -> usize {
        if self.ends == Ends::FromReal { self.length / 2 + 1 } else { self.length }
    }

    /// Its transpose, as a map of real parts.
    pub(crate) fn adjoint(self) -> Fourier {
        let ends = match self.ends {
            Ends::Complex => Ends::Complex,
            Ends::FromReal => Ends::ToReal,
            Ends::ToReal => Ends::FromReal,
        };
        Fourier { ends, is_backward: !self.is_backward, ..self }
    }
}

impl Graph {
    /// The transform of `z`, of any length but 0.
    pub fn fourier(&mut self, mut z: Complex, fourier: Fourier) -> Complex {
        let Fourier { axis, length, ends, .. } = fourier;
        if fourier.radices().is_some() {
            let parts = if ends == Ends::FromReal { vec![z.real] } else { self.both_parts(z).into() };
            let mut dims = self.dims(z.real).to_vec();
            dims.splice(axis..=axis, [if ends == Ends::ToReal { 1 } else { 2 }, fourier.wanted()]);
            let result = self.push(Primitive::Fourier(fourier), parts, self.dtype(z.real), &dims);
            return self.parts_of_transform(result, axis);
        }
        if ends == Ends::Complex {
            return self.by_convolution(z, fourier);
        }
        if ends == Ends::ToReal && fourier.is_scaled {
            z = self.each_part(z, |graph, bins| graph.with_mirror_images(bins, axis, length));
        }
        z = self.resized(z, axis, length);
        z = self.fourier(z, Fourier { ends: Ends::Complex, ..fourier });
        self.resized(Complex::new(z.real, z.imag.filter(|_| ends == Ends::FromReal)), axis, fourier.wanted())
    }

    /// The parts of the result of the primitive, or of its cotangent.
    pub(crate) fn parts_of_transform(&mut self, x: Id, axis: usize) -> Complex {
        let mut dims = self.dims(x).to_vec();
        if dims.remove(axis) == 1 {
            return Complex::new(self.reshape(x, &dims), None);
        }
        let parts = self.parted(x, axis);
        Complex::new(parts.real, parts.imag)
    }

    /// Cut, or filled up with zeros.
    fn resized(&mut self, z: Complex, axis: usize, size: usize) -> Complex {
        let mut dims = self.dims(z.real).to_vec();
        let (given, index) = (std::mem::replace(&mut dims[axis], size), Affine::identity(dims.len()));
        self.each_part(z, |graph, part| match given < size {
            true => {
                let zeros = graph.zeros(graph.dtype(part), &dims);
                graph.scatter(zeros, index.iter().cloned().map(Some).collect(), &[], part, false)
            }
            false => graph.view(part, &dims, index.clone()),
        })
    }

    /// Doubles each bin whose conjugate is left out.
    fn with_mirror_images(&mut self, bins: Id, axis: usize, length: usize) -> Id {
        let dims = self.dims(bins).to_vec();
        map(self, &dims, [bins], |[cell]| {
            let twice = cell.index(Affine::of_loop(axis) * 2, index_type(2 * length));
            cell.unless(twice.gt(0) & twice.lt(length as i64), cell + cell)
        })
    }

    /// Bluestein's method. With jk = (j² + k² − (k − j)²) / 2, the transform is a convolution with a chirp, which may have
    /// any greater length.
    fn by_convolution(
        &mut self,
        z: Complex,
        Fourier { axis, length, is_backward, is_scaled, .. }: Fourier,
    ) -> Complex {
        let (zero, padded) = (self.zeros(self.dtype(z.real), &[]), (2 * length - 1).next_power_of_two());
        let (dtype, step) = (self.dtype(zero), if is_backward { PI } else { -PI } / length as f64);
        // Past the middle, positions count back from the end.
        let chirp = |graph: &mut Graph, count: usize, step: f64, scale: f64| {
            let [real, imag] = [false, true].map(|is_imag| {
                map(graph, &[count], [zero], |[zero]| {
                    let at = zero.index(Affine::of_loop(0), index_type(padded.saturating_mul(padded)));
                    let at = at.unless(at.gt(padded as i64 / 2), at - padded as i64);
                    // Whole turns go before the angle is rounded.
                    let power = at * at % (2 * length as i64);
                    let angle =
                        power.unless(power.gt(length as i64), power - 2 * length as i64).cast(dtype) * step;
                    (if is_imag { angle.sin() } else { angle.cos() }) * scale
                })
            });
            Complex::new(real, Some(imag))
        };
        let times = |graph: &mut Graph, z: Complex, row: Complex| {
            let dims = graph.dims(z.real).to_vec();
            let row = graph.each_part(row, |graph, it| graph.view(it, &dims, vec![Affine::of_loop(axis)]));
            graph.times(z, row)
        };
        let forward =
            Fourier { axis, length: padded, ends: Ends::Complex, is_backward: false, is_scaled: false };
        let kernel = chirp(self, padded, -step, if is_scaled { 1.0 / length as f64 } else { 1.0 });
        let (kernel, turns) =
            (self.fourier(kernel, Fourier { axis: 0, ..forward }), chirp(self, length, step, 1.0));

        let z = times(self, z, turns);
        let z = self.resized(z, axis, padded);
        let z = self.fourier(z, forward);
        let z = times(self, z, kernel);
        let z = self.fourier(z, Fourier { is_backward: true, is_scaled: true, ..forward });
        let z = self.resized(z, axis, length);
        times(self, z, turns)
    }
}
