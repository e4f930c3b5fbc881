//! Loops of reads in which numbers, offsets or the history change. The cache is that of the whole process, so this is
//! one test.

use std::alloc::System;

use einfach::prelude::*;
use einfach::{ErrorKind, Result, cache};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn what_changes_between_reads() -> Result<()> {
    numbers_compile_a_few_times_and_keep_their_bits()?;
    offsets_compile_a_few_times_and_keep_their_bits()?;
    numbers_that_kernels_would_round_otherwise_keep_their_bits()?;
    mistakes_are_found_in_code_that_was_compiled_for_other_values()?;
    a_slice_of_pointwise_work_computes_only_the_slice()?;
    growing_histories_take_work_in_proportion()?;
    a_history_that_was_read_keeps_its_gradient()?;
    kept_cells_are_let_go()
}

fn noise(seed: u64, shape: &str, dtype: DType) -> Tensor {
    uniform(Key::new(seed), shape, 0.5..1.5, dtype).eval().unwrap()
}

type Program<'a> = &'a dyn Fn(usize) -> Tensor;

/// Each step gives the bits that it gives as a program of its own. Returns how many programs the loop compiled.
#[track_caller]
fn compilations(program: Program) -> Result<usize> {
    let bits = |step| Ok(program(step).cast(DType::F64).to_bytes()?.into_owned());
    cache::clear();
    let in_loop: Vec<Vec<u8>> = (0..24).map(bits).collect::<Result<_>>()?;
    let count = cache::len();
    for (step, found) in in_loop.iter().enumerate().step_by(3) {
        cache::clear();
        assert_eq!(*found, bits(step)?, "step {step}");
    }
    Ok(count)
}

#[track_caller]
fn assert_compile_at_most(most: usize, programs: &[Program]) -> Result<()> {
    for (number, program) in programs.iter().enumerate() {
        let count = compilations(program)?;
        assert!(count <= most, "program {number} compiled {count} times");
    }
    Ok(())
}

fn numbers_compile_a_few_times_and_keep_their_bits() -> Result<()> {
    let rate = |step: usize| 0.1 / (1.7 + step as f64);
    for dtype in [DType::F32, DType::F64, DType::BF16] {
        let (x, w) = (noise(0, "32 | 16", dtype), noise(1, "16 -> 4", dtype));
        assert_compile_at_most(
            2,
            &[
                &|step| &w - rate(step) * square(tanh(0.1 * w.apply(&x)) - 0.3).mean().grad(&w),
                &|step| (square(w.apply(&x)) * rate(step)).sum().grad(&w),
                &|step| (&x * rate(step)).sum(),
                &|step| &x / (step + 3) + full("16", rate(step), dtype),
                &|step| select(greater(&x, 1.0 + rate(step)), &x, rate(step)),
                &|step| &x * (0.1 * pow(0.97, step + 7) + cos(rate(step))),
                &|step| pow(&x, 1.0 + rate(step)).sum().grad(&x),
                &|step| scan(zeros("16", dtype), x.clone(), |sum, row| (sum * rate(step) + row, ())).0,
                &|step| einmap("b|d => b|", &x, |cell| exp(-rate(step) * square(cell))),
            ],
        )?;
        // Some whole powers have code of their own.
        assert_compile_at_most(8, &[&|step| pow(&x, step), &|step| pow(&x, full("16", step, dtype))])?;
    }
    let counts = Tensor::from([3, -4, 5]);
    assert_compile_at_most(
        2,
        &[
            &|step| (&counts + step) % (step + 2),
            &|step| &counts * rate(step),
            &|step| tril_by("ij", ones([30, 30], DType::I32), step, 0),
            &|step| take("[v]; =>", range(30) * 2, step),
            &|step| {
                let at = Tensor::from(rate(step));
                (sin(&at) * &at).grad(&at)
            },
        ],
    )?;
    for step in 0..3 {
        assert_eq!((&counts * rate(step)).to_vec::<f64>()?, [3.0, -4.0, 5.0].map(|n| n * rate(step)));
    }
    // The product stays the same while its factors change, and one of them is read on its own.
    for (a, b) in [(1.0, 12.0), (2.0, 6.0), (3.0, 4.0), (4.0, 3.0)] {
        let factor = Tensor::from(a);
        assert_eq!((&counts * (&factor * b) + factor).to_vec::<f64>()?[0], 36.0 + a);
    }
    Ok(())
}

fn offsets_compile_a_few_times_and_keep_their_bits() -> Result<()> {
    let (x, w) = (noise(0, "200 | 40", DType::F32), noise(1, "40 -> 4", DType::F32));
    let wrapped = Tensor::from_vec((0..800).collect(), [40, 20]);
    assert_compile_at_most(
        3,
        &[
            &|step| square(w.apply(x.slice(s![4 * step..4 * step + 32, ..]))).mean().grad(&w),
            &|step| square(x.slice(s![step..step + 9;2, step])).sum().grad(&x),
            &|step| x.slice(s![-1 - step as isize, step..step + 7;-3]),
            &|step| (&wrapped * 3).slice(s![step..step + 2, ndarray::NewAxis, ..]),
            &|step| x.with_slice(s![step, 2..5], [1.0, 2.0, 3.0]),
            &|step| {
                square(zeros([30], DType::F32).with_slice(s![step..step + 4], w.slice(s![.., 0])))
                    .sum()
                    .grad(&w)
            },
            &|step| einsum(format!("{step} | d; d -> o => o,"), (&x, &w)),
            &|step| tensor!(einsum("... | {step} => ... |", x)),
            &|step| vmap(x.clone(), |row| row.slice(s![step..step + 3]) * step),
        ],
    )?;
    for step in 0..5 {
        assert_eq!(wrapped.slice(s![step, 1..4;-1]).to_vec::<i32>()?, [3, 2, 1].map(|at| 20 * step + at));
    }
    Ok(())
}

fn numbers_that_kernels_would_round_otherwise_keep_their_bits() -> Result<()> {
    let (x, number) = (noise(0, "9", DType::F64), |step: usize| 0.37 * step as f64);
    compilations(&|step| exp(full("9", number(step), DType::F64)) * &x)?;
    compilations(&|step| pow(1.0 + number(step), &x).sum().grad(&x))?;
    compilations(&|step| &x * [1.0, f64::INFINITY, 2.0, f64::NEG_INFINITY, 1e300][step % 5])?;
    compilations(&|step| Tensor::from([7u64]) ^ (u64::MAX - step as u64)).map(drop)
}

fn mistakes_are_found_in_code_that_was_compiled_for_other_values() -> Result<()> {
    let (x, bytes) = (Tensor::from([1, 2, 3, 4]), Tensor::from([1u8]));
    for step in 0..6 {
        let (part, cell) = (x.slice(s![step..step + 1]).eval(), einsum(format!("{step}=>"), &x).eval());
        assert_eq!(
            [part, cell].map(|read| read.err().map(|error| error.kind())),
            [(step > 3).then_some(ErrorKind::Shape); 2]
        );
        assert_eq!((&bytes * (Tensor::from(step) * 60)).eval().is_ok(), step < 5);
    }
    Ok(())
}

fn a_slice_of_pointwise_work_computes_only_the_slice() -> Result<()> {
    let images = Tensor::from_vec((0..1 << 22).map(|at| at as u8).collect(), [1 << 12, 1 << 10]);
    let region = Region::new(ALLOCATOR);
    for step in 0..4 {
        let batch = (images.cast(DType::F32) / 2.0 - range(1 << 10)).slice(s![step..step + 2, ..]);
        assert_eq!(batch.to_vec::<f32>()?[1024 + 3], -1.5);
    }
    assert!(region.change().bytes_allocated < 1 << 22);
    Ok(())
}

/// The allocations of four times the steps are at most five times as many.
#[track_caller]
fn assert_linear(run: impl Fn(usize) -> Result<()>) -> Result<()> {
    let allocations = |steps| {
        cache::clear();
        let region = Region::new(ALLOCATOR);
        run(steps).map(|()| region.change().allocations)
    };
    let (short, long) = (allocations(30)?, allocations(120)?);
    assert!(
        long < 5 * short && cache::len() < 30,
        "{short} and {long} allocations, {} programs",
        cache::len()
    );
    Ok(())
}

fn growing_histories_take_work_in_proportion() -> Result<()> {
    let start = [1.0, -2.0, 0.5];
    for first in [Tensor::from(start), Tensor::from(start).with_shape("3")] {
        assert_linear(|steps| {
            let (mut x, mut v, mut plain) = (first.clone(), first.clone(), (start, start));
            for step in 0..steps {
                let dt = 0.1 / (1 + step) as f64;
                v = &v - dt * &x;
                x = &x + dt * &v;
                for (x, v) in plain.0.iter_mut().zip(&mut plain.1) {
                    *v -= dt * *x;
                    *x += dt * *v;
                }
                assert_eq!(x.to_vec::<f64>()?, plain.0);
                assert_eq!(
                    format!("{:.9}", v.max()),
                    format!("f64[] {:.9}", plain.1.into_iter().fold(f64::MIN, f64::max))
                );
            }
            Ok(())
        })?;
    }
    let (x, rows) = (noise(0, "8 | 4", DType::F64), noise(3, "5 | 4", DType::F64));
    assert_linear(|steps| {
        let mut weights = (noise(1, "4 -> 2", DType::F64), noise(2, "2", DType::F64));
        let mut evaluated = weights.clone();
        let loss = |(w, b): &(Tensor, Tensor)| square(w.apply(&x) + b).mean();
        let descend =
            |weights: &(Tensor, Tensor), loss: Tensor| weights.zip(&loss.grad(weights), |w, g| w - 0.01 * g);
        for _ in 0..steps {
            let (lazy, eager) = (loss(&weights), loss(&evaluated));
            assert!((lazy.item::<f64>()? - eager.item::<f64>()?).abs() < 1e-12);
            (weights, evaluated) = (descend(&weights, lazy), descend(&evaluated, eager).eval()?);
        }
        Ok(())
    })?;
    assert_linear(|steps| {
        let mut state = (noise(1, "4", DType::F64), noise(2, "4", DType::F64));
        for _ in 0..steps {
            state = scan(state, rows.clone(), |(h, c), row| ((tanh(&c + row), 0.5 * c + h), ())).0;
            state.0.sum().eval()?;
        }
        Ok(())
    })
}

fn a_history_that_was_read_keeps_its_gradient() -> Result<()> {
    let (first, scale) = (Tensor::from([0.3f64]), scalar(0.9, DType::F64).eval()?);
    let (mut x, mut plain, mut by_first, mut by_scale) = (first.clone(), 0.3f64, 1.0, 0.0);
    for step in 0..20 {
        x = &scale * sin(&x);
        (by_first, by_scale) = (by_first * 0.9 * plain.cos(), by_scale * 0.9 * plain.cos() + plain.sin());
        plain = 0.9 * plain.sin();
        assert!((x.sum().item::<f64>()? - plain).abs() < 1e-14);
        if step % 6 == 5 {
            let found = x.sum().grad((&first, &scale));
            assert!((found.0.item::<f64>()? - by_first).abs() < 1e-13);
            assert!((found.1.item::<f64>()? - by_scale).abs() < 1e-13);
        }
    }
    Ok(())
}

fn kept_cells_are_let_go() -> Result<()> {
    const BYTES: usize = 4 << 20;
    let mut x = zeros([BYTES / 4], DType::F32).eval()?;
    let (region, mut sums) = (Region::new(ALLOCATOR), Vec::new());
    for step in 1..=60 {
        x += 1;
        sums.push(x.max());
        assert_eq!(sums[step - 1].item::<f32>()?, step as f32);
    }
    let change = region.change();
    assert!(change.bytes_allocated < change.bytes_deallocated + 8 * BYTES, "{change:?}");
    Ok(())
}
