//! Vectors of NEON, which every AArch64 processor has. From plain arrays, the compiler makes partly scalar patches.

use std::arch::aarch64::*;
use std::arch::asm;

use half::{bf16, f16};

use super::{Vector, Widening};

/// Stands in for a mask. A loop of a fixed length is unrolled, where one up to `lanes` would call `memcpy`.
#[inline(always)]
unsafe fn copy_first<T: Copy, const LANES: usize>(from: *const T, to: *mut T, lanes: usize) {
    for lane in 0..LANES {
        if lane < lanes {
            // SAFETY: the caller gives these lanes on both sides.
            unsafe { to.add(lane).write_unaligned(from.add(lane).read_unaligned()) };
        }
    }
}

impl Vector for float32x4_t {
    type Cell = f32;
    type Mask = usize;
    const LANES: usize = 4;
    const FREE_MASKS: bool = false;

    intrinsics! {
        fn mask(lanes: usize) -> usize { lanes }
        fn splat(cell: f32) -> Self { vdupq_n_f32(cell) }
        fn load(from: *const f32) -> Self { vld1q_f32(from) }
        fn load_masked(from: *const f32, lanes: usize) -> Self {
            let mut cells = [0.0; 4];
            copy_first::<_, 4>(from, cells.as_mut_ptr(), lanes);
            vld1q_f32(cells.as_ptr())
        }
        fn store(self, to: *mut f32) { vst1q_f32(to, self) }
        fn store_masked(self, to: *mut f32, lanes: usize) { copy_first::<_, 4>((&raw const self).cast(), to, lanes) }
        fn add(self, other: Self) -> Self { vaddq_f32(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { vfmaq_f32(term, self, factor) }
        fn max(self, other: Self) -> Self { vmaxq_f32(self, other) }
        fn min(self, other: Self) -> Self { vminq_f32(self, other) }
        fn zip(self, other: Self) -> [Self; 2] { [vzip1q_f32(self, other), vzip2q_f32(self, other)] }
    }
}

impl Vector for float64x2_t {
    type Cell = f64;
    type Mask = usize;
    const LANES: usize = 2;
    const FREE_MASKS: bool = false;

    intrinsics! {
        fn mask(lanes: usize) -> usize { lanes }
        fn splat(cell: f64) -> Self { vdupq_n_f64(cell) }
        fn load(from: *const f64) -> Self { vld1q_f64(from) }
        fn load_masked(from: *const f64, lanes: usize) -> Self {
            let mut cells = [0.0; 2];
            copy_first::<_, 2>(from, cells.as_mut_ptr(), lanes);
            vld1q_f64(cells.as_ptr())
        }
        fn store(self, to: *mut f64) { vst1q_f64(to, self) }
        fn store_masked(self, to: *mut f64, lanes: usize) { copy_first::<_, 2>((&raw const self).cast(), to, lanes) }
        fn add(self, other: Self) -> Self { vaddq_f64(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { vfmaq_f64(term, self, factor) }
        fn max(self, other: Self) -> Self { vmaxq_f64(self, other) }
        fn min(self, other: Self) -> Self { vminq_f64(self, other) }
        fn zip(self, other: Self) -> [Self; 2] { [vzip1q_f64(self, other), vzip2q_f64(self, other)] }
    }
}

impl Widening for float32x4_t {
    intrinsics! {
        fn load_f16(from: *const f16) -> Self {
            let halves = vld1_u16(from.cast());
            let singles;
            asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) singles, in(vreg) halves, options(pure, nomem, nostack));
            singles
        }
        fn load_bf16(from: *const bf16) -> Self { vreinterpretq_f32_u32(vshll_n_u16::<16>(vld1_u16(from.cast()))) }
    }
}
