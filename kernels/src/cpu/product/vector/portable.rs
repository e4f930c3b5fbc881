//! Vectors of 128 bits as plain arrays, which the compiler maps to what the target has, such as SSE2.

use std::array::from_fn;

use half::{bf16, f16};

use super::{Vector, Widening};
use crate::cpu::arithmetic::TARGET_FUSES;

#[derive(Clone, Copy)]
#[repr(align(16))]
pub struct Lanes<T, const N: usize>([T; N]);

pub type F32x4 = Lanes<f32, 4>;
pub type F64x2 = Lanes<f64, 2>;

macro_rules! portable {
    ($cell:ty, $lanes:literal) => {
        impl Vector for Lanes<$cell, $lanes> {
            type Cell = $cell;
            type Mask = usize;
            const LANES: usize = $lanes;
            const FREE_MASKS: bool = false;

            #[inline(always)]
            unsafe fn mask(lanes: usize) -> usize {
                lanes
            }
            #[inline(always)]
            unsafe fn splat(cell: $cell) -> Self {
                Lanes([cell; $lanes])
            }
            #[inline(always)]
            unsafe fn load(from: *const $cell) -> Self {
                // SAFETY: the trait's contract.
                unsafe { from.cast::<Self>().read_unaligned() }
            }
            #[inline(always)]
            unsafe fn load_masked(from: *const $cell, lanes: usize) -> Self {
                // SAFETY: the trait's contract.
                Lanes(from_fn(|lane| if lane < lanes { unsafe { *from.add(lane) } } else { 0.0 }))
            }
            #[inline(always)]
            unsafe fn store(self, to: *mut $cell) {
                // SAFETY: the trait's contract.
                unsafe { to.cast::<Self>().write_unaligned(self) }
            }
            #[inline(always)]
            unsafe fn store_masked(self, to: *mut $cell, lanes: usize) {
                for lane in (0..$lanes).filter(|&lane| lane < lanes) {
                    // SAFETY: the trait's contract.
                    unsafe { *to.add(lane) = self.0[lane] };
                }
            }
            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                Lanes(from_fn(|i| self.0[i] + other.0[i]))
            }
            #[inline(always)]
            unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
                let (a, b, c) = (self.0, factor.0, term.0);
                Lanes(from_fn(|i| if TARGET_FUSES { a[i].mul_add(b[i], c[i]) } else { a[i] * b[i] + c[i] }))
            }
            #[inline(always)]
            unsafe fn max(self, other: Self) -> Self {
                Lanes(from_fn(|i| if self.0[i] > other.0[i] { self.0[i] } else { other.0[i] }))
            }
            #[inline(always)]
            unsafe fn min(self, other: Self) -> Self {
                Lanes(from_fn(|i| if self.0[i] < other.0[i] { self.0[i] } else { other.0[i] }))
            }
            #[inline(always)]
            unsafe fn zip(self, other: Self) -> [Self; 2] {
                from_fn(|half| Lanes(from_fn(|i| [self, other][i % 2].0[(half * $lanes + i) / 2])))
            }
        }
    };
}

portable!(f32, 4);
portable!(f64, 2);

impl Widening for F32x4 {
    #[inline(always)]
    unsafe fn load_f16(from: *const f16) -> Self {
        // SAFETY: the trait's contract.
        Lanes(unsafe { *from.cast::<[f16; 4]>() }.map(f16::to_f32))
    }
    #[inline(always)]
    unsafe fn load_bf16(from: *const bf16) -> Self {
        // SAFETY: the trait's contract.
        Lanes(unsafe { *from.cast::<[u16; 4]>() }.map(|bits| f32::from_bits(u32::from(bits) << 16)))
    }
}
