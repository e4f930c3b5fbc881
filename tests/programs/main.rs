//! Tensors, trees, `jit`, control flow, transformations, and compiled and saved programs.

mod control;
mod corners;
mod derivatives;
#[cfg(feature = "vulkan")]
mod devices;
mod histories;
mod jit;
mod lengths;
mod networks;
mod program;
mod saved;
mod small_loops;
mod tensors;
#[cfg(feature = "vulkan")]
mod vulkan;

use einfach::prelude::*;
use einfach::{Error, ErrorKind, Result};

/// Values of order 1 without a pattern.
fn noise(seed: u64, shape: &str) -> Tensor {
    normal(Key::new(seed), shape, DType::F64).eval().unwrap()
}

fn cells(x: &Tensor) -> Vec<f64> {
    x.cast(DType::F64).to_vec().unwrap()
}

#[track_caller]
fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * (1.0 + b.abs());
    assert!(found.iter().zip(expected).all(is_close), "{found:?} is not {expected:?}");
}

/// The error of `result`, which must be of `kind`, say `words`, and point into the file of the test.
#[track_caller]
fn refused<T>(result: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let Err(error) = result else { panic!("no error, though one should say {words:?}") };
    assert!(error.message().contains(words), "{error}");
    assert_eq!(error.kind(), kind, "{error}");
    assert_eq!(error.location().file(), std::panic::Location::caller().file(), "{error}");
    error
}

/// The central differences of `f`, one row for each cell of `x`.
fn differences(x: &Tensor, f: impl Fn(&Tensor) -> Tensor) -> Vec<Vec<f64>> {
    const STEP: f64 = 1e-5;
    let shape = x.shape().unwrap();
    let moved = |cell: usize, by: f64| {
        let mut values = cells(x);
        values[cell] += by;
        cells(&f(&Tensor::from_vec(values, shape.dims()).with_shape(&shape)))
    };
    let row = |cell| {
        moved(cell, STEP)
            .iter()
            .zip(moved(cell, -STEP))
            .map(|(up, down)| (up - down) / (2.0 * STEP))
            .collect()
    };
    (0..shape.cells()).map(row).collect()
}

#[track_caller]
fn assert_gradient(x: &Tensor, f: impl Fn(&Tensor) -> Tensor) {
    assert_close(&cells(&f(x).grad(x)), &differences(x, f).concat(), 1e-6);
}
