//! As [`pairs`](super::pairs), with four terms in a lane, for the instructions that multiply bytes.

#![allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined and unrolled")]

#[cfg(target_arch = "aarch64")]
use std::arch::{aarch64::*, is_aarch64_feature_detected};
#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute};

use super::machine::Machine;
use super::pack::{self, CopyFn, Side, Source, Way};
#[cfg(target_arch = "aarch64")]
use super::pairs::dot;
use super::pairs::{Tables, group, tables};
use super::patch::{self, Panel, PatchFn, Semiring};
use super::vector::{MOST_LANES, Vector};
use super::walk::Axis;
use crate::{DType, InstructionSet};

/// As [`pair_up`](super::pairs::pair_up).
pub(super) fn group_by_four(
    single: &Machine,
    instructions: InstructionSet,
    folded: &mut [Axis],
    dtypes: [DType; 3],
) -> Option<(Machine, [DType; 3], [isize; 3])> {
    let [first, second, DType::I32] = dtypes else { return None };
    let straight = tables_for(instructions, [first, second])?;
    let swapped = tables_for(instructions, [second, first])?;
    let mut machine = single.of_groups(straight, 4);
    machine.swapped_patches = Some(swapped.0);
    group(machine, folded, dtypes, |_| DType::F32)
}

/// For these types of A and B.
#[cfg(target_arch = "x86_64")]
fn tables_for(instructions: InstructionSet, dtypes: [DType; 2]) -> Option<Tables> {
    let which = [[DType::U8, DType::I8], [DType::I8, DType::U8]].into_iter().position(|own| own == dtypes)?;
    match instructions {
        InstructionSet::Avx512 if is_x86_feature_detected!("avx512vnni") => {
            Some([unsigned_a::TABLES, signed_a::TABLES][which])
        }
        #[cfg(test)]
        InstructionSet::Avx2 => Some([tests::unsigned_a::TABLES, tests::signed_a::TABLES][which]),
        _ => None,
    }
}

#[cfg(target_arch = "aarch64")]
fn tables_for(instructions: InstructionSet, dtypes: [DType; 2]) -> Option<Tables> {
    let (tables, is_present) = match dtypes {
        [DType::I8, DType::I8] => (signed::TABLES, is_aarch64_feature_detected!("dotprod")),
        [DType::U8, DType::U8] => (unsigned::TABLES, is_aarch64_feature_detected!("dotprod")),
        [DType::U8, DType::I8] => (unsigned_a::TABLES, is_aarch64_feature_detected!("i8mm")),
        [DType::I8, DType::U8] => (signed_a::TABLES, is_aarch64_feature_detected!("i8mm")),
        _ => return None,
    };
    (instructions == InstructionSet::Neon && is_present).then_some(tables)
}

/// Bytes whose three partners follow at equal distances.
struct Quads;

impl<V: Vector<Cell = f32>> Source<V> for Quads {
    const SIZE: isize = 1;

    #[inline(always)]
    unsafe fn cell(from: *const u8, partner: isize) -> f32 {
        let mut bits = 0;
        for term in 0..4 {
            // SAFETY: the caller gives a cell and its partners.
            bits |= u32::from(unsafe { *from.offset(term * partner) }) << (8 * term);
        }
        f32::from_bits(bits)
    }
    #[inline(always)]
    unsafe fn vector(from: *const u8, partner: isize) -> V {
        // SAFETY: the caller gives a whole vector, and has the instructions.
        unsafe { <Self as Source<V>>::part(from, partner, V::LANES, V::mask(V::LANES)) }
    }
    #[inline(always)]
    unsafe fn part(from: *const u8, partner: isize, lanes: usize, _: V::Mask) -> V {
        let mut quads = [0.0; MOST_LANES];
        // SAFETY: the caller gives these lanes, and has the instructions.
        unsafe {
            for lane in 0..lanes.min(V::LANES) {
                quads[lane] = <Self as Source<V>>::cell(from.add(lane), partner);
            }
            V::load(quads.as_ptr())
        }
    }
}

#[cfg(target_arch = "x86_64")]
tables! {
    unsigned_a: __m512, "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni", add_integers,
    |total, a, b| transmute(_mm512_dpbusd_epi32(transmute(total), transmute(a), transmute(b))),
    from I8 as Quads, U8 as Quads;
    patches 1 x [4, 8], 2 x [4, 8], 3 x [4, 8], 4 x [2, 4, 6]
}

#[cfg(target_arch = "x86_64")]
tables! {
    signed_a: __m512, "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni", add_integers,
    |total, a, b| transmute(_mm512_dpbusd_epi32(transmute(total), transmute(b), transmute(a))),
    from I8 as Quads, U8 as Quads;
    patches 1 x [4, 8], 2 x [4, 8], 3 x [4, 8], 4 x [2, 4, 6]
}

#[cfg(target_arch = "aarch64")]
macro_rules! of_bytes {
    ($($name:ident: $features:literal, $extension:literal, $instruction:literal;)*) => {$(
        tables! {
            $name: float32x4_t, $features, add_integers, |total, a, b| dot!($extension, $instruction, total, a, b),
            from I8 as Quads, U8 as Quads;
            patches 1 x [4, 8], 2 x [4, 8], 3 x [2, 6], 4 x [2, 4, 6]
        }
    )*};
}

#[cfg(target_arch = "aarch64")]
of_bytes! {
    signed: "neon,dotprod", "dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b";
    unsigned: "neon,dotprod", "dotprod", "udot {0:v}.4s, {1:v}.16b, {2:v}.16b";
    unsigned_a: "neon,i8mm", "i8mm", "usdot {0:v}.4s, {1:v}.16b, {2:v}.16b";
    signed_a: "neon,i8mm", "i8mm", "usdot {0:v}.4s, {2:v}.16b, {1:v}.16b";
}

/// A model of the instruction lets a processor without it test all the rest.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Access, Affine, Fold, Kernel, Place, Plan, Product, View};
    use crate::testing::{Random, run_fenced};
    use crate::{Device, Executable, Options};

    #[cfg(target_arch = "x86_64")]
    fn model(mut totals: [i32; 8], unsigned: [u8; 32], signed: [i8; 32]) -> [i32; 8] {
        for at in 0..32 {
            totals[at / 4] = totals[at / 4].wrapping_add(i32::from(unsigned[at]) * i32::from(signed[at]));
        }
        totals
    }

    #[cfg(target_arch = "x86_64")]
    tables! {
        unsigned_a: __m256, "avx2", add_integers,
        |total, a, b| transmute(model(transmute(total), transmute(a), transmute(b))),
        from I8 as Quads, U8 as Quads;
        patches 1 x [4, 8], 2 x [2, 4, 6]
    }

    #[cfg(target_arch = "x86_64")]
    tables! {
        signed_a: __m256, "avx2", add_integers,
        |total, a, b| transmute(model(transmute(total), transmute(b), transmute(a))),
        from I8 as Quads, U8 as Quads;
        patches 1 x [4, 8], 2 x [2, 4, 6]
    }

    #[test]
    fn products_of_bytes_match_a_plain_loop_in_every_layout() {
        let mut random = Random::new(0);
        for (case, sizes) in (0..32).flat_map(|case| [[29, 71, 36], [40, 19, 2200]].map(|it| (case, it))) {
            let dtypes = [8, 16].map(|bit| if case & bit == 0 { DType::U8 } else { DType::I8 });
            let order = |which: usize| {
                let [first, second] = [[0, 2], [2, 1], [0, 1]][which];
                if case >> which & 1 == 0 { [first, second] } else { [second, first] }
            };
            let access = |which: usize, place: Place, dtype: DType| Access {
                view: View::dense(place, 0, dtype, &order(which).map(|own| sizes[own])),
                index: Affine::of_loops(&order(which)),
            };
            let operands = [0, 1].map(|which| access(which, Place::Input(which), dtypes[which]));
            let inputs = operands
                .each_ref()
                .map(|it| Vec::from_iter((0..it.view.cells()).map(|_| random.bits() as u8)));

            let mut expected = vec![0i32; sizes[0] * sizes[1]];
            for number in 0..sizes.iter().product() {
                let point = [number % sizes[0], number / sizes[0] % sizes[1], number / sizes[0] / sizes[1]];
                let at =
                    |which: usize| point[order(which)[0]] * sizes[order(which)[1]] + point[order(which)[1]];
                let cell = |which: usize| match dtypes[which] {
                    DType::U8 => i32::from(inputs[which][at(which)]),
                    _ => i32::from(inputs[which][at(which)].cast_signed()),
                };
                expected[at(2)] += cell(0) * cell(1);
            }

            let product = Product {
                loops: sizes.map(Into::into).to_vec(),
                kept: 2,
                operands,
                bounds: Vec::new(),
                result: access(2, Place::Output(0), DType::I32),
                fold: Fold::Sum,
                accumulate: false,
                epilogue: None,
                transient: false,
            };
            let plan = Plan {
                inputs: inputs.iter().map(Vec::len).collect(),
                outputs: vec![4 * expected.len()],
                kernels: vec![Kernel::Product(Box::new(product))],
                ..Plan::default()
            };
            for set in InstructionSet::available() {
                let options = Options { instruction_set: Some(set), ..Options::default() };
                let executable = Executable::new(plan.clone(), &Device::cpu(), &options).unwrap();
                let found = run_fenced(&executable, &inputs, &[vec![7; 4 * expected.len()]]).unwrap();
                assert!(
                    found[0] == bytemuck::cast_slice::<_, u8>(&expected),
                    "{case} of {sizes:?} on {set:?}"
                );
            }
        }
    }
}
