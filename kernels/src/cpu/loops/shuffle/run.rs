//! Follows the table of a period, for several periods at once, so that each entry is fetched once for them all.

#![allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined and unrolled")]

use std::arch::x86_64::*;
use std::ops::Range;

use smallvec::SmallVec;

use super::plan::{Axis, Gather, Pass, Window};
use crate::InstructionSet;
use crate::cpu::arithmetic::prefetch;

/// How many cache lines are on their way at a time.
const LINES_AHEAD: usize = 96;

/// Computes a range of periods, given the first words of the two operands and of the result.
pub type Kernel = unsafe fn(&Pass, [*mut f32; 3], Range<usize>);

pub fn kernel(instruction_set: InstructionSet, is_double: bool, is_product: bool) -> Kernel {
    macro_rules! of {
        ($function:ident) => {
            match (is_double, is_product) {
                (false, false) => $function::<false, false>,
                (false, true) => $function::<false, true>,
                (true, false) => $function::<true, false>,
                (true, true) => $function::<true, true>,
            }
        };
    }
    if instruction_set == InstructionSet::Avx512 { of!(avx512) } else { of!(avx2) }
}

#[target_feature(enable = "avx512f")]
unsafe fn avx512<const DOUBLE: bool, const PRODUCT: bool>(
    pass: &Pass,
    origins: [*mut f32; 3],
    periods: Range<usize>,
) {
    // SAFETY: the caller's promise.
    unsafe { run::<__m512, 8, DOUBLE, PRODUCT>(pass, origins, periods) }
}

#[target_feature(enable = "avx2,fma")]
unsafe fn avx2<const DOUBLE: bool, const PRODUCT: bool>(
    pass: &Pass,
    origins: [*mut f32; 3],
    periods: Range<usize>,
) {
    // SAFETY: the caller's promise.
    unsafe { run::<__m256, 4, DOUBLE, PRODUCT>(pass, origins, periods) }
}

/// A vector of words. Every method needs its instruction set, and touches only the words of its bits.
trait Words: Copy {
    unsafe fn splat(word: f32, double: bool) -> Self;
    /// Fills the words of the window, which are 0 so far, from the period at `origin`.
    unsafe fn load(self, window: &Window, origin: *const f32) -> Self;
    unsafe fn shuffle(self, gather: &Gather) -> Self;
    unsafe fn add(self, other: Self, double: bool) -> Self;
    unsafe fn add_product(self, a: Self, b: Self, double: bool) -> Self;
    unsafe fn store(self, to: *mut f32, bits: u16);
}

macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the trait's contract.
            unsafe { $body }
        }
    )*};
}

impl Words for __m512 {
    intrinsics! {
        fn splat(word: f32, double: bool) -> Self {
            if double { _mm512_castpd_ps(_mm512_set1_pd(word.into())) } else { _mm512_set1_ps(word) }
        }
        fn load(self, window: &Window, origin: *const f32) -> Self {
            _mm512_mask_loadu_ps(self, window.loaded as u16, origin.wrapping_offset(window.offset))
        }
        fn shuffle(self, gather: &Gather) -> Self {
            _mm512_permutexvar_ps(_mm512_loadu_si512(gather.words.as_ptr().cast()), self)
        }
        fn add(self, other: Self, double: bool) -> Self {
            let sum = _mm512_add_pd(_mm512_castps_pd(self), _mm512_castps_pd(other));
            if double { _mm512_castpd_ps(sum) } else { _mm512_add_ps(self, other) }
        }
        fn add_product(self, a: Self, b: Self, double: bool) -> Self {
            let sum = _mm512_fmadd_pd(_mm512_castps_pd(a), _mm512_castps_pd(b), _mm512_castps_pd(self));
            if double { _mm512_castpd_ps(sum) } else { _mm512_fmadd_ps(a, b, self) }
        }
        fn store(self, to: *mut f32, bits: u16) {
            if bits == 0xffff { _mm512_storeu_ps(to, self) } else { _mm512_mask_storeu_ps(to, bits, self) }
        }
    }
}

/// Each of eight bits as the sign of a lane.
#[inline(always)]
unsafe fn signs(bits: u32) -> __m256i {
    // SAFETY: the caller has AVX2.
    unsafe {
        _mm256_sllv_epi32(_mm256_set1_epi32(bits as i32), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24))
    }
}

impl Words for __m256 {
    intrinsics! {
        fn splat(word: f32, double: bool) -> Self {
            if double { _mm256_castpd_ps(_mm256_set1_pd(word.into())) } else { _mm256_set1_ps(word) }
        }
        fn load(self, window: &Window, origin: *const f32) -> Self {
            _mm256_or_ps(self, _mm256_maskload_ps(origin.wrapping_offset(window.offset), signs(window.loaded)))
        }
        fn shuffle(self, gather: &Gather) -> Self {
            _mm256_permutevar8x32_ps(self, _mm256_loadu_si256(gather.words.as_ptr().cast()))
        }
        fn add(self, other: Self, double: bool) -> Self {
            let sum = _mm256_add_pd(_mm256_castps_pd(self), _mm256_castps_pd(other));
            if double { _mm256_castpd_ps(sum) } else { _mm256_add_ps(self, other) }
        }
        fn add_product(self, a: Self, b: Self, double: bool) -> Self {
            let sum = _mm256_fmadd_pd(_mm256_castps_pd(a), _mm256_castps_pd(b), _mm256_castps_pd(self));
            if double { _mm256_castpd_ps(sum) } else { _mm256_fmadd_ps(a, b, self) }
        }
        // A masked store is slow on many of these processors.
        fn store(self, to: *mut f32, bits: u16) {
            if bits == 0xff { _mm256_storeu_ps(to, self) } else { _mm256_maskstore_ps(to, signs(bits.into()), self) }
        }
    }
}

#[inline(always)]
unsafe fn gather<V: Words, const N: usize>(
    (gather, windows): (&Gather, &[Window]),
    origins: &[*mut f32; N],
) -> [V; N] {
    // SAFETY: the caller's promise.
    unsafe {
        let mut vectors = [V::splat(0.0, false); N];
        for at in 0..N {
            vectors[at] = vectors[at].load(&windows[0], origins[at]);
        }
        for window in &windows[1..] {
            for at in 0..N {
                vectors[at] = vectors[at].load(window, origins[at]);
            }
        }
        for at in 0..N {
            vectors[at] = vectors[at].shuffle(gather);
        }
        vectors
    }
}

/// A [`Kernel`] that takes `N` periods at once. The last of them is repeated where there are fewer.
#[inline(always)]
unsafe fn run<V: Words, const N: usize, const DOUBLE: bool, const PRODUCT: bool>(
    pass: &Pass,
    origins: [*mut f32; 3],
    periods: Range<usize>,
) {
    // Masked loads do not make the processor fetch ahead.
    let lines: usize = pass.lines.iter().map(Vec::len).sum();
    let distance = (LINES_AHEAD / lines.max(1)).next_multiple_of(N).max(N);
    let (mut now, mut ahead) =
        (Odometer::at(pass, periods.start), Odometer::at(pass, periods.start + distance));
    for first in periods.clone().step_by(N) {
        let later = ahead.group::<N>(origins, N);
        // Only lines in their order make the processor stream them.
        for at in 0..N {
            for (lines, group) in pass.lines.iter().zip(&later) {
                lines.iter().for_each(|&line| prefetch(group[at].wrapping_offset(line).cast()));
            }
        }
        // SAFETY: the caller's promise.
        unsafe { compute::<V, N, DOUBLE, PRODUCT>(pass, &now.group(origins, periods.end - first)) }
    }
}

/// Walks the periods of a pass. After the last it starts again.
struct Odometer<'a> {
    axes: &'a [Axis],
    positions: SmallVec<[usize; 32]>,
    offsets: [i64; 3],
}

impl Odometer<'_> {
    fn at(pass: &Pass, mut period: usize) -> Odometer<'_> {
        let mut odometer = Odometer { axes: &pass.outer, positions: SmallVec::new(), offsets: pass.start };
        for axis in &pass.outer {
            odometer.positions.push(period % axis.extent);
            odometer.moved(axis, (period % axis.extent) as i64);
            period /= axis.extent;
        }
        odometer
    }

    #[inline(always)]
    fn moved(&mut self, axis: &Axis, steps: i64) {
        (0..3).for_each(|array| self.offsets[array] += steps * axis.steps[array]);
    }

    /// The origins of the next `N` periods in each array. Where fewer are `left`, the last is repeated.
    #[inline(always)]
    fn group<const N: usize>(&mut self, origins: [*mut f32; 3], left: usize) -> [[*mut f32; N]; 3] {
        let mut group = [[origins[0]; N]; 3];
        if let (Some(axis), Some(position)) = (self.axes.first(), self.positions.first_mut())
            && left >= N
            && *position + N < axis.extent
        {
            *position += N;
            for array in 0..3 {
                for at in 0..N {
                    group[array][at] = origins[array]
                        .wrapping_offset((self.offsets[array] + at as i64 * axis.steps[array]) as isize);
                }
            }
            self.moved(axis, N as i64);
            return group;
        }
        for at in 0..N {
            (0..3).for_each(|array| {
                group[array][at] = origins[array].wrapping_offset(self.offsets[array] as isize)
            });
            for (number, axis) in self.axes.iter().enumerate().take_while(|_| at + 1 < left || left >= N) {
                let position = &mut self.positions[number];
                let steps = if *position + 1 < axis.extent { 1 } else { -(*position as i64) };
                *position = position.wrapping_add_signed(steps as isize);
                self.moved(axis, steps);
                if steps == 1 {
                    break;
                }
            }
        }
        group
    }
}

#[inline(always)]
unsafe fn compute<V: Words, const N: usize, const DOUBLE: bool, const PRODUCT: bool>(
    pass: &Pass,
    [a, b, result]: &[[*mut f32; N]; 3],
) {
    let is_shared = b.iter().all(|&origin| origin == b[0]);
    let (mut gathers, mut windows) = (pass.gathers.iter(), &pass.windows[..]);
    let mut next = || {
        let gather = gathers.next().expect("each term has its gathers");
        (gather, windows.split_off(..gather.windows).expect("each gather has its windows"))
    };
    // SAFETY: the caller has the instructions, and the bits of the table name only cells of the arrays.
    unsafe {
        for vector in &pass.vectors {
            // Adding to −0 changes nothing.
            let mut totals = [V::splat(-0.0, DOUBLE); N];
            for term in 0..pass.terms {
                let cells = gather::<V, N>(next(), a);
                if !PRODUCT {
                    for at in 0..N {
                        totals[at] = if term == 0 { cells[at] } else { totals[at].add(cells[at], DOUBLE) };
                    }
                } else if is_shared {
                    let [factor] = gather::<V, 1>(next(), &[b[0]]);
                    for at in 0..N {
                        totals[at] = totals[at].add_product(cells[at], factor, DOUBLE);
                    }
                } else {
                    let factors = gather::<V, N>(next(), b);
                    for at in 0..N {
                        totals[at] = totals[at].add_product(cells[at], factors[at], DOUBLE);
                    }
                }
            }
            for at in 0..N {
                totals[at].store(result[at].wrapping_offset(vector.offset), vector.stored);
            }
        }
    }
}
