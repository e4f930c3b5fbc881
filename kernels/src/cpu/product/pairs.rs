//! Products whose lanes each hold two neighbouring terms, for the instructions that multiply both and add them up.
//!
//! One loop of the depth takes steps of two. An operand that is dense along it has its pairs side by side already, and
//! counts as cells of twice the size. Any other is interleaved as it is packed. The driver sees only cells of 32 bits.

#![allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined and unrolled")]

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::marker::PhantomData;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute;

use half::bf16;

use super::machine::Machine;
use super::pack::{self, CopyFn, Side, Source, Way};
use super::patch::{self, Panel, PatchFn, Semiring};
use super::vector::{MOST_LANES, Vector};
use super::walk::Axis;
use crate::{DType, InstructionSet};

/// The machine for pairs of these operands, where the processor has one, with the types of their cells. It halves one
/// of the `folded` loops.
pub(super) fn pair_up(
    single: &Machine,
    instructions: InstructionSet,
    folded: &mut [Axis],
    [first, second, result]: [DType; 3],
) -> Option<(Machine, [DType; 3], [isize; 3])> {
    #[cfg(target_arch = "x86_64")]
    let are_bytes = result == DType::I32 && first.size() == 1 && second.size() == 1;
    let are_bf16 = [first, second] == [DType::BF16; 2];
    let tables = match instructions {
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 if are_bf16 && is_x86_feature_detected!("avx512bf16") => bf16_512::TABLES,
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx512 if are_bytes && is_x86_feature_detected!("avx512vnni") => vnni_512::TABLES,
        #[cfg(target_arch = "x86_64")]
        InstructionSet::Avx2 if are_bytes => words_256::TABLES,
        #[cfg(target_arch = "aarch64")]
        InstructionSet::Neon if are_bf16 && std::arch::is_aarch64_feature_detected!("bf16") => {
            bf16_128::TABLES
        }
        _ => return None,
    };
    let side_by_side = |dtype| match dtype {
        DType::I8 => DType::I16,
        DType::U8 => DType::U16,
        _ => DType::F32,
    };
    group(single.of_groups(tables, 2), folded, [first, second, result], side_by_side)
}

/// Lets one of the `folded` loops take steps of as many terms as a lane of `machine` holds. An operand that is dense along
/// it then has cells of the type that `side_by_side` gives.
pub(super) fn group(
    machine: Machine,
    folded: &mut [Axis],
    mut dtypes: [DType; 3],
    side_by_side: fn(DType) -> DType,
) -> Option<(Machine, [DType; 3], [isize; 3])> {
    let is_dense = |axis: &Axis, which: usize| axis.strides[which] == dtypes[which].size() as isize;
    let whole =
        folded.iter_mut().filter(|axis| axis.clip.is_none() && axis.extent.is_multiple_of(machine.terms));
    let axis = whole.max_by_key(|axis| (is_dense(axis, 0), is_dense(axis, 1), axis.extent))?;
    let (partners, dense) = (axis.strides, [0, 1].map(|which| is_dense(axis, which)));
    for (dtype, _) in dtypes.iter_mut().zip(dense).filter(|(_, is_dense)| *is_dense) {
        *dtype = side_by_side(*dtype);
    }
    axis.extent /= machine.terms;
    axis.strides = partners.map(|stride| machine.terms as isize * stride);
    Some((machine, dtypes, partners))
}

/// A cell as half of a lane.
trait Half: Copy {
    fn bits(self) -> u16;
}

impl Half for bf16 {
    #[inline(always)]
    fn bits(self) -> u16 {
        self.to_bits()
    }
}

impl Half for i8 {
    #[inline(always)]
    fn bits(self) -> u16 {
        self as u16
    }
}

impl Half for u8 {
    #[inline(always)]
    fn bits(self) -> u16 {
        self.into()
    }
}

/// Pairs whose first cells are `STEP` cells apart. With a step of 2, each has its partner next to it.
struct Pairs<T, const STEP: usize>(PhantomData<T>);

impl<V: Vector<Cell = f32>, T: Half, const STEP: usize> Source<V> for Pairs<T, STEP> {
    const SIZE: isize = (STEP * size_of::<T>()) as isize;

    #[inline(always)]
    unsafe fn cell(from: *const u8, partner: isize) -> f32 {
        let partner = if STEP == 2 { size_of::<T>() as isize } else { partner };
        // SAFETY: the caller gives a cell and its partner.
        let [low, high] = unsafe { [*from.cast::<T>(), *from.offset(partner).cast::<T>()] };
        f32::from_bits(u32::from(low.bits()) | u32::from(high.bits()) << 16)
    }
    #[inline(always)]
    unsafe fn vector(from: *const u8, partner: isize) -> V {
        // SAFETY: the caller gives a whole vector, and has the instructions.
        unsafe { <Self as Source<V>>::part(from, partner, V::LANES, V::mask(V::LANES)) }
    }
    #[inline(always)]
    unsafe fn part(from: *const u8, partner: isize, lanes: usize, _: V::Mask) -> V {
        let mut pairs = [0.0; MOST_LANES];
        // SAFETY: the caller gives these lanes, and has the instructions.
        unsafe {
            for lane in 0..lanes.min(V::LANES) {
                pairs[lane] = <Self as Source<V>>::cell(from.add(lane * STEP * size_of::<T>()), partner);
            }
            V::load(pairs.as_ptr())
        }
    }
}

pub(super) type Tables = (&'static [&'static [(usize, PatchFn)]], &'static [(DType, CopyFn)]);

macro_rules! tables {
    (
        $name:ident: $vector:ty, $features:literal, $join:ident, |$total:ident, $a:ident, $b:ident| $step:expr,
        from $($dtype:ident as $source:ty),*; patches $($vectors:literal x [$($rows:literal),*]),*
    ) => {
        pub(super) mod $name {
            use super::*;

            struct SumOfGroups;

            #[allow(clippy::missing_transmute_annotations, reason = "the intrinsics fix the types")]
            impl Semiring<$vector> for SumOfGroups {
                const NEUTRAL: f32 = 0.0;

                #[inline(always)]
                unsafe fn step($total: $vector, $a: $vector, $b: $vector) -> $vector {
                    // SAFETY: the caller has the instructions, and any bits are a vector.
                    unsafe { $step }
                }
                #[inline(always)]
                unsafe fn join(total: $vector, earlier: $vector) -> $vector {
                    // SAFETY: the caller has the instructions.
                    unsafe { total.$join(earlier) }
                }
                #[inline(always)]
                unsafe fn finish(total: $vector) -> $vector {
                    total
                }
            }

            #[target_feature(enable = $features)]
            unsafe fn patch<const ROWS: usize, const VECTORS: usize>(panel: &Panel, first: usize, rows: usize) {
                // SAFETY: the caller's promise.
                unsafe { patch::patch::<$vector, SumOfGroups, ROWS, VECTORS>(panel, first, rows) }
            }

            #[target_feature(enable = $features)]
            unsafe fn copy<S: Source<$vector>>(from: *const u8, to: *mut u8, outer: Side, inner: Side, way: Way, partner: isize) {
                // SAFETY: the caller's promise.
                unsafe { pack::copy::<$vector, S>(from, to, outer, inner, way, partner) }
            }

            pub const TABLES: Tables = (
                &[$(&[$(($rows, patch::<$rows, $vectors> as PatchFn)),*]),*],
                &[$((DType::$dtype, copy::<$source> as CopyFn)),*],
            );
        }
    };
}

pub(super) use tables;

/// An instruction of NEON that adds up groups of products, since none of them has a stable intrinsic.
#[cfg(target_arch = "aarch64")]
macro_rules! dot {
    ($extension:literal, $instruction:literal, $total:expr, $a:expr, $b:expr) => {{
        let mut total = $total;
        std::arch::asm!(
            concat!(".arch_extension ", $extension), $instruction,
            inout(vreg) total, in(vreg) $a, in(vreg) $b, options(pure, nomem, nostack, preserves_flags),
        );
        total
    }};
}

#[cfg(target_arch = "aarch64")]
pub(super) use dot;

#[cfg(target_arch = "aarch64")]
tables! {
    bf16_128: float32x4_t, "neon,bf16", add,
    |total, a, b| dot!("bf16", "bfdot {:v}.4s, {:v}.8h, {:v}.8h", total, a, b),
    from BF16 as Pairs<bf16, 1>;
    patches 1 x [4, 8], 2 x [4, 8], 3 x [2, 6], 4 x [2, 4, 6]
}

#[cfg(target_arch = "x86_64")]
tables! {
    bf16_512: __m512, "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16", add,
    |total, a, b| _mm512_dpbf16_ps(total, transmute(a), transmute(b)),
    from BF16 as Pairs<bf16, 1>;
    patches 1 x [4, 8], 2 x [4, 8], 3 x [4, 8], 4 x [2, 4, 6]
}

#[cfg(target_arch = "x86_64")]
tables! {
    vnni_512: __m512, "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni", add_integers,
    |total, a, b| transmute(_mm512_dpwssd_epi32(transmute(total), transmute(a), transmute(b))),
    from I8 as Pairs<i8, 1>, U8 as Pairs<u8, 1>, I16 as Pairs<i8, 2>, U16 as Pairs<u8, 2>;
    patches 1 x [4, 8], 2 x [4, 8], 3 x [4, 8], 4 x [2, 4, 6]
}

#[cfg(target_arch = "x86_64")]
tables! {
    words_256: __m256, "avx2", add_integers,
    |total, a, b| total.add_integers(transmute(_mm256_madd_epi16(transmute(a), transmute(b)))),
    from I8 as Pairs<i8, 1>, U8 as Pairs<u8, 1>, I16 as Pairs<i8, 2>, U16 as Pairs<u8, 2>;
    patches 1 x [4, 8], 2 x [2, 4, 6]
}
