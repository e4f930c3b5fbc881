//! The microkernels and copies of each instruction set, as tables of functions.
//!
//! Only these leaves are generic. The driver works in bytes, and exists once.

use half::{bf16, f16};

use super::layout::DEEPEST_SLAB;
use super::pack::{self, CopyFn, Same, Side, Source, Way};
use super::patch::{
    self, ExactSumProduct, MaxPlus, MinPlus, Panel, PatchFn, Semiring, SumProduct, WrappingSumProduct,
};
use super::vector::Vector;
use crate::ir::{Fold, Product, Scalar};
use crate::{DType, InstructionSet};

/// A multiple of the rows of every panel's tallest patch.
pub(super) const ROW_GROUP: usize = 24;

/// What one instruction set offers for one semiring and one type of cell.
#[derive(Clone, Copy)]
pub(super) struct Machine {
    /// The size of a cell in bytes.
    pub cell: usize,
    pub lanes: usize,
    pub free_masks: bool,
    /// The bytes of packed B that stay in the second-level cache of processors with these instructions.
    pub cache: usize,
    /// For panels of 1, 2 and more vectors: the patches and their rows, the lowest first.
    pub patches: &'static [&'static [(usize, PatchFn)]],
    /// Those for when A is the second operand, if they differ.
    pub swapped_patches: Option<&'static [&'static [(usize, PatchFn)]]>,
    /// The most terms that may be summed in registers. A power of two.
    pub deepest: usize,
    /// The terms in a lane.
    pub terms: usize,
    copy: CopyFn,
    /// The copies from narrower types of cell.
    widen: &'static [(DType, CopyFn)],
}

impl Machine {
    pub fn new(instruction_set: InstructionSet, product: &Product) -> Machine {
        let operands = product.operands.each_ref().map(|operand| operand.view.dtype);
        let (dtypes, fold) = ([operands[0], product.result.view.dtype], product.fold);
        let machine = match instruction_set {
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx512 => avx512::select(dtypes, fold),
            #[cfg(target_arch = "x86_64")]
            InstructionSet::Avx2 => avx2::select(dtypes, fold),
            _ => baseline::select(dtypes, fold),
        };
        if !operands.iter().all(|dtype| dtype.is_integer() && dtype.size() == 1) {
            return machine;
        }
        // An `f32` holds every integer up to 2²⁴. An `f64` has room for any slab of 16-bit integers.
        let magnitude = |dtype| Scalar::highest(dtype).to_i128().max(-Scalar::lowest(dtype).to_i128());
        let exact = (1 << f32::MANTISSA_DIGITS) / (magnitude(operands[0]) * magnitude(operands[1]));
        Machine { deepest: machine.deepest.min(1 << exact.ilog2()), ..machine }
    }

    /// The same vectors, with other patches and copies, for lanes that hold several terms.
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    pub fn of_groups(&self, (patches, widen): super::pairs::Tables, terms: usize) -> Machine {
        Machine { patches, widen, deepest: DEEPEST_SLAB / 2, terms, ..*self }
    }

    /// The columns of a full panel.
    pub fn panel(&self) -> usize {
        self.patches.len() * self.lanes
    }

    /// The copy from cells of this type.
    pub fn copy_from(&self, dtype: DType) -> CopyFn {
        self.widen.iter().find(|widen| widen.0 == dtype).map_or(self.copy, |widen| widen.1)
    }
}

macro_rules! machine {
    (
        $name:ident: $single:ty, $double:ty, $(features $features:literal,)? cache $cache:expr,
        patches $($vectors:literal x [$($rows:literal),*]),*
    ) => {
        mod $name {
            use super::*;

            $(#[target_feature(enable = $features)])?
            unsafe fn patch<V: Vector, S: Semiring<V>, const ROWS: usize, const VECTORS: usize>(
                panel: &Panel,
                first: usize,
                rows: usize,
            ) {
                // SAFETY: the caller's promise.
                unsafe { patch::patch::<V, S, ROWS, VECTORS>(panel, first, rows) }
            }

            $(#[target_feature(enable = $features)])?
            unsafe fn copy<V: Vector, S: Source<V>>(from: *const u8, to: *mut u8, outer: Side, inner: Side, way: Way, partner: isize) {
                // SAFETY: the caller's promise.
                unsafe { pack::copy::<V, S>(from, to, outer, inner, way, partner) }
            }

            const TO_SINGLE: &[(DType, CopyFn)] = &[
                (DType::F16, copy::<$single, f16>),
                (DType::BF16, copy::<$single, bf16>),
                (DType::I8, copy::<$single, i8>),
                (DType::U8, copy::<$single, u8>),
            ];
            const TO_DOUBLE: &[(DType, CopyFn)] = &[
                (DType::I8, copy::<$double, i8>),
                (DType::U8, copy::<$double, u8>),
                (DType::I16, copy::<$double, i16>),
                (DType::U16, copy::<$double, u16>),
            ];

            fn machine<V: Vector, S: Semiring<V>>() -> Machine {
                Machine {
                    cell: size_of::<V::Cell>(),
                    lanes: V::LANES,
                    free_masks: V::FREE_MASKS,
                    cache: $cache,
                    patches: const { &[$(&[$(($rows, patch::<V, S, $rows, $vectors> as PatchFn)),*]),*] },
                    swapped_patches: None,
                    deepest: DEEPEST_SLAB,
                    terms: 1,
                    copy: copy::<V, Same>,
                    widen: if size_of::<V::Cell>() == 4 { TO_SINGLE } else { TO_DOUBLE },
                }
            }

            pub fn select([operand, result]: [DType; 2], fold: Fold) -> Machine {
                match (result, fold) {
                    (DType::I32, _) if operand == result => machine::<$single, WrappingSumProduct>(),
                    (DType::I32, _) => machine::<$single, ExactSumProduct>(),
                    (DType::I64, _) => machine::<$double, ExactSumProduct>(),
                    (DType::F64, Fold::Sum) => machine::<$double, SumProduct>(),
                    (DType::F64, Fold::Max) => machine::<$double, MaxPlus>(),
                    (DType::F64, Fold::Min) => machine::<$double, MinPlus>(),
                    (_, Fold::Sum) => machine::<$single, SumProduct>(),
                    (_, Fold::Max) => machine::<$single, MaxPlus>(),
                    (_, Fold::Min) => machine::<$single, MinPlus>(),
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
machine! {
    avx512: std::arch::x86_64::__m512, std::arch::x86_64::__m512d,
    features "avx512f,avx512bw,avx512dq,avx512vl,fma,f16c,bmi2", cache 256 << 10,
    patches 1 x [4, 8], 2 x [4, 6, 8], 3 x [2, 4, 8], 4 x [2, 4, 6]
}

#[cfg(target_arch = "x86_64")]
machine! {
    avx2: std::arch::x86_64::__m256, std::arch::x86_64::__m256d, features "avx2,fma,f16c,bmi2", cache 192 << 10,
    patches 1 x [4, 8], 2 x [2, 4, 6]
}

// NEON has 32 registers, and SSE2 has 16.
#[cfg(target_arch = "aarch64")]
machine! {
    baseline: std::arch::aarch64::float32x4_t, std::arch::aarch64::float64x2_t, cache 256 << 10,
    patches 1 x [4, 8], 2 x [4, 8], 3 x [2, 6], 4 x [2, 4, 6]
}

#[cfg(not(target_arch = "aarch64"))]
machine! {
    baseline: super::super::vector::portable::F32x4, super::super::vector::portable::F64x2, cache 192 << 10,
    patches 1 x [4, 8], 2 x [2, 4]
}
