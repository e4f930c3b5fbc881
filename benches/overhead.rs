//! What a call costs when its arithmetic is next to nothing: `cargo bench --bench overhead`.

use std::hint::black_box;
use std::time::Instant;

use einfach::prelude::*;
use einfach::{Einsum, Program, Result};
use ndarray::Array2;

/// Prints the median, over 15 batches, of the mean time of one call.
fn time<T>(name: &str, mut call: impl FnMut() -> Result<T>) -> Result<()> {
    const CALLS: u32 = 20_000;
    let mut batches = Vec::new();
    for _ in 0..15 {
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call().map(|result| drop(black_box(result))))?;
        batches.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS));
    }
    batches.sort_by(f64::total_cmp);
    println!("{name:<32} {:6.2} µs", batches[batches.len() / 2]);
    Ok(())
}

fn main() -> Result<()> {
    let (array, mut out) = (Array2::<f32>::ones((4, 4)), Array2::<f32>::zeros((4, 4)));
    let (a, b) = (Tensor::from(&array), Tensor::from(&array));

    let function = jit(|(a, b): (Tensor, Tensor)| relu(a * b + 1.0));
    time("Jit::call", || function.call((a.clone(), b.clone())))?;
    let (step, mut state) = (jit(|(state, x): (Tensor, Tensor)| (0.5 * state + x, ())), Tensor::from(&array));
    time("Jit::update", || step.update(&mut state, a.clone()))?;

    time("eval of relu(a * b + 1.0)", || relu(&a * &b + 1.0).eval())?;
    time("eval of a product", || tensor!(einsum("ij;jk=>ik", a, b) + 1.0).eval())?;
    time("the same, spec made at run time", || (einsum("ij;jk=>ik", (&a, &b)) + 1.0).eval())?;

    let program = Program::new(|io| {
        let x = io.input("x", "4, 4", DType::F32);
        io.output("y", relu(x * &b + 1.0));
    })?;
    let mut workspace = program.workspace()?;
    time("Program::run", || {
        program.run([("x", (&array).into())], [("y", (&mut out).into())], &mut workspace)
    })?;
    let product = Einsum::new("ij;jk=>ik")?;
    time("Einsum::run_into", || product.run_into(&[array.view(), array.t()], out.view_mut()))
}
