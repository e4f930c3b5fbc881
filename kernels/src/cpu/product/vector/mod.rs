//! The few vector operations that products need, for each instruction set.
//!
//! These are `std::arch` intrinsics rather than a portable library because the edges of small products live on
//! masked loads and stores. Everything here, and everything generic over it, must be inlined into a function
//! that enables the instructions, so none of it uses closures.

/// Defines methods whose whole body is intrinsics.
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: the trait's contract gives the instructions, and the lanes that are touched.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(target_arch = "aarch64"))]
pub(super) mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

/// Applies one of two expressions to the bits of each pair of lanes: the first to those of 32 bits. The compiler
/// vectorises it where it can.
macro_rules! by_lanes {
    ($first:expr, $second:expr, |$a:ident, $b:ident| $narrow:expr, $wide:expr) => {{
        let (mut result, other) = ($first, $second);
        for lane in 0..Self::LANES {
            if size_of::<Self::Cell>() == 4 {
                let to = (&raw mut result).cast::<u32>().add(lane);
                let ($a, $b) = (*to, *(&raw const other).cast::<u32>().add(lane));
                *to = $narrow;
            } else {
                let to = (&raw mut result).cast::<u64>().add(lane);
                let ($a, $b) = (*to, *(&raw const other).cast::<u64>().add(lane));
                *to = $wide;
            }
        }
        result
    }};
}

/// The most lanes of any vector.
pub(super) const MOST_LANES: usize = 16;

/// A vector of floats. Every method needs its instruction set, and pointers to the lanes that it touches.
pub(super) trait Vector: Copy {
    type Cell: Copy + From<f32>;
    /// Selects the first lanes.
    type Mask: Copy;
    const LANES: usize;
    /// Whether a masked load costs no more than a plain one.
    const FREE_MASKS: bool;

    /// `lanes` is from 1 to `LANES`.
    unsafe fn mask(lanes: usize) -> Self::Mask;
    unsafe fn splat(cell: Self::Cell) -> Self;
    unsafe fn load(from: *const Self::Cell) -> Self;
    /// The other lanes are 0.
    unsafe fn load_masked(from: *const Self::Cell, mask: Self::Mask) -> Self;
    unsafe fn store(self, to: *mut Self::Cell);
    unsafe fn store_masked(self, to: *mut Self::Cell, mask: Self::Mask);
    unsafe fn add(self, other: Self) -> Self;
    /// `self × factor + term`.
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self;
    /// NaN where `other` is. A NaN in `self` may be lost.
    unsafe fn max(self, other: Self) -> Self;
    /// Likewise.
    unsafe fn min(self, other: Self) -> Self;
    /// The lanes of both in turn.
    unsafe fn zip(self, other: Self) -> [Self; 2];

    /// Lanes that are whole numbers, as the bits of integers of their width, which hold them.
    #[inline(always)]
    unsafe fn to_integers(self) -> Self {
        // SAFETY: the trait's contract, and the caller's promise about the lanes.
        unsafe {
            by_lanes!(self, self, |a, _b| f32::from_bits(a).to_int_unchecked::<i32>() as u32, {
                f64::from_bits(a).to_int_unchecked::<i64>() as u64
            })
        }
    }

    /// The wrapping sum of lanes that hold the bits of integers.
    #[inline(always)]
    unsafe fn add_integers(self, other: Self) -> Self {
        // SAFETY: any bits are a vector.
        unsafe { by_lanes!(self, other, |a, b| a.wrapping_add(b), a.wrapping_add(b)) }
    }

    /// Their wrapping product.
    #[inline(always)]
    unsafe fn mul_integers(self, other: Self) -> Self {
        // SAFETY: any bits are a vector.
        unsafe { by_lanes!(self, other, |a, b| a.wrapping_mul(b), a.wrapping_mul(b)) }
    }
}

/// A vector of `f32` that can be loaded from half precision.
pub(super) trait Widening: Vector<Cell = f32> {
    unsafe fn load_f16(from: *const half::f16) -> Self;
    unsafe fn load_bf16(from: *const half::bf16) -> Self;
}
