//! Whole plans on the CPU, against the reference evaluator and naive loops.

mod contraction;
mod control;
mod damage;
#[path = "../../src/testing/fenced.rs"]
mod fenced;
mod indexed;
mod products;
#[allow(dead_code)]
#[path = "../../src/testing/random.rs"]
mod random;
mod short_axes;

use einfach_kernels::ir::{self, Plan, Scalar};
use einfach_kernels::{DType, Device, Element, Error, Executable, Options};

/// The outputs after a run.
fn run(
    plan: &Plan,
    options: &Options,
    inputs: &[Vec<u8>],
    outputs: &[Vec<u8>],
) -> Result<Vec<Vec<u8>>, Error> {
    fenced::run_fenced(&Executable::new(plan.clone(), &Device::cpu(), options)?, inputs, outputs)
}

fn threads(threads: usize) -> Options {
    Options { threads: Some(threads), ..Options::default() }
}

fn bytes<T: Element>(cells: &[T]) -> Vec<u8> {
    bytemuck::cast_slice(cells).to_vec()
}

fn pack(cells: impl IntoIterator<Item = Scalar>) -> Vec<u8> {
    cells.into_iter().flat_map(|cell| cell.bits.to_le_bytes().into_iter().take(cell.dtype.size())).collect()
}

fn unpack(bytes: &[u8], dtype: DType) -> Vec<Scalar> {
    let bits = |cell: &[u8]| cell.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    bytes.chunks(dtype.size()).map(|cell| Scalar { dtype, bits: bits(cell) }).collect()
}

/// Equal as numbers, or both NaN.
#[track_caller]
fn assert_same(found: &[u8], expected: &[u8], dtype: DType, case: &dyn std::fmt::Display) {
    assert_eq!(found.len(), expected.len());
    if found == expected {
        return;
    }
    for (at, (found, expected)) in unpack(found, dtype).into_iter().zip(unpack(expected, dtype)).enumerate() {
        let (x, y) = (found.to_f64(), expected.to_f64());
        let same = found == expected || (dtype.is_float() && (x == y || (x.is_nan() && y.is_nan())));
        assert!(same, "cell {at} is {found}, not {expected}, in {case}");
    }
}
