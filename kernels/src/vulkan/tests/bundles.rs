//! Launches that share a dispatch, against the reference.

use super::*;
use crate::ir::Binary;
use crate::vulkan::dispatches::{Dispatches, dispatch_count};

fn dispatches(trial: &Trial, gpu: &Gpu) -> usize {
    dispatch_count(&Dispatches::new(&trial.plan(), &gpu.limits, &|_, _| 0).unwrap().steps)
}

/// The greatest difference between each row of `a` and each column of `b`.
fn widest(a: &View, b: &View, result: &View) -> Kernel {
    let (reads, side) = ([at(a, &[0, 2]), at(b, &[2, 1])], a.dims[0]);
    let difference = |term: &mut Term, x: &[Val]| term.binary(Binary::Sub, x[0], x[1]);
    Kernel::Nest(nest(&[side; 3], Some((2, Fold::Max)), &reads, at(result, &[0, 1]), difference))
}

#[test]
fn kernels_that_do_not_wait_for_each_other_are_one_dispatch() {
    let Some((_, gpu)) = devices().first() else { return };
    let mut trial = Trial::new(0);
    for side in [3, 20, 9] {
        let (input, result) = (trial.input(DType::F32, &[side; 2]), trial.output(DType::F32, &[side; 2]));
        trial.kernels.push(widest(&input, &input, &result));
    }
    assert_eq!(dispatches(&trial, gpu), 1);
    trial.check(devices());
}

#[test]
fn no_kernel_passes_one_that_reads_or_writes_its_arrays() {
    for seed in 0..6 {
        let mut trial = Trial::new(seed);
        let arrays = [(); 9].map(|()| trial.output(DType::F32, &[12, 12]));
        for _ in 0..14 {
            let order = trial.random.permutation(arrays.len());
            trial.kernels.push(widest(&arrays[order[0]], &arrays[order[1]], &arrays[order[2]]));
        }
        devices().iter().take(1).for_each(|(_, gpu)| assert!(dispatches(&trial, gpu) < 14, "seed {seed}"));
        trial.check(in_turn(seed as usize));
    }
}
