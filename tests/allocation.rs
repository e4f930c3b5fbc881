//! What allocates and what does not. The counts are those of the whole process, so this is one test.

use std::alloc::System;

use einfach::prelude::*;
use einfach::{Einsum, Program, Result};
use ndarray::Array2;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, Stats, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn memory() -> Result<()> {
    a_repeated_program_run_allocates_nothing()?;
    a_repeated_einsum_allocates_nothing()?;
    wrapping_copies_nothing()?;
    a_donated_update_of_one_row_copies_nothing()?;
    training_keeps_memory_flat()?;
    the_cache_of_programs_levels_off()
}

fn measure(work: impl FnOnce() -> Result<()>) -> Result<Stats> {
    let region = Region::new(ALLOCATOR);
    work().map(|()| region.change())
}

fn growth(stats: Stats) -> isize {
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

fn a_repeated_program_run_allocates_nothing() -> Result<()> {
    let w = normal(Key::new(0), "128 -> 128", DType::F32).eval()?;
    let program = Program::new(|io| {
        let x = io.input("x", "256 | 128", DType::F32);
        io.output("y", softmax("... | v", w.apply(gelu(w.apply(x)))));
    })?;
    let (x, mut y, mut workspace) =
        (Array2::<f32>::ones((256, 128)), Array2::<f32>::zeros((256, 128)), program.workspace()?);
    let mut run = || program.run([("x", (&x).into())], [("y", (&mut y).into())], &mut workspace);
    run()?;
    assert_eq!(measure(|| (0..20).try_for_each(|_| run()))?, Stats::default());
    assert!((y.sum() - 256.0).abs() < 1e-2);
    Ok(())
}

fn a_repeated_einsum_allocates_nothing() -> Result<()> {
    let (chain, a, mut out) =
        (Einsum::new("ij;jk;km=>im")?, Array2::<f32>::ones((200, 200)), Array2::zeros((200, 200)));
    let mut run =
        || chain.run_into(&[a.view(), a.t(), a.slice(s![..;-1, ..])], out.view_mut().reversed_axes());
    run()?;
    assert_eq!(measure(|| (0..20).try_for_each(|_| run()))?, Stats::default());
    assert!(out.iter().all(|&cell| cell == 40_000.0));
    Ok(())
}

fn wrapping_copies_nothing() -> Result<()> {
    let strided = Array2::<f32>::ones((2000, 2000)).slice_move(s![1..;2, ..;-1]);
    let stats = measure(|| wrap(strided).sum().item::<f32>().map(|sum| assert_eq!(sum, 2e6)))?;
    assert!(stats.bytes_allocated < 1 << 20, "{stats:?}");
    Ok(())
}

fn a_donated_update_of_one_row_copies_nothing() -> Result<()> {
    const BYTES: usize = 4096 * 1024 * 4;
    let write = |table: Tensor, row: Tensor| put("[t], d; ; d", table, row, ones("1024", DType::F32));
    let step = jit(move |(table, row): (Tensor, Tensor)| (write(table, row), ()));
    let mut table = zeros("4096, 1024", DType::F32).eval()?;
    let stats = measure(|| (0..3).try_for_each(|row| step.update(&mut table, row.into())))?;
    assert!(stats.bytes_allocated < BYTES / 16, "{stats:?}");

    let mut written = None;
    let stats = measure(|| write(table, 3.into()).eval().map(|table| written = Some(table)))?;
    assert!(stats.bytes_allocated < BYTES / 16, "{stats:?}");

    let mut table = written.unwrap();
    let clone = table.clone();
    let stats = measure(|| step.update(&mut table, 4.into()))?;
    assert!(stats.bytes_allocated >= BYTES, "a shared tensor is copied: {stats:?}");
    assert_eq!([clone.sum().item::<f32>()?, table.sum().item()?], [4096.0, 5120.0]);
    Ok(())
}

fn training_keeps_memory_flat() -> Result<()> {
    let step = jit(|((w, velocity), x): ((Tensor, Tensor), Tensor)| {
        let loss = square(tanh(w.apply(&x)) - 0.5).mean();
        let velocity = 0.9 * velocity + loss.grad(&w);
        ((w - 0.1 * &velocity, velocity), loss)
    });
    let mut state = (zeros("8 -> 4", DType::F32), zeros("8 -> 4", DType::F32));
    let mut loss = 0.0;
    let mut train = |steps| {
        (0..steps).try_for_each(|_| {
            loss = step.update(&mut state, Tensor::from(Array2::<f32>::eye(8)).rebatch())?.item::<f32>()?;
            Ok(())
        })
    };
    train(10)?;
    let stats = measure(|| train(10_000))?;
    assert!(growth(stats) < 4096, "{stats:?}");
    assert!(loss < 1e-6 && step.traces() == 1);
    Ok(())
}

fn the_cache_of_programs_levels_off() -> Result<()> {
    let sums = |lengths: std::ops::Range<usize>| {
        measure(|| {
            for length in lengths {
                assert_eq!(einsum("i=>", Tensor::from(vec![1.0f32; length])).item::<f32>()?, length as f32);
            }
            Ok(())
        })
    };
    let (first, rest) = (growth(sums(1..1000)?), growth(sums(1000..10_001)?));
    assert!(rest < first, "{first} bytes for the first tenth, and {rest} for the rest");
    Ok(())
}
