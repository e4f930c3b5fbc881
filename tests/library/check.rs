//! Making tensors on the device under test, and comparing them with what is expected.

use std::sync::LazyLock;

use einfach::prelude::*;
use einfach::{Device, Element};

pub const INF: f64 = f64::INFINITY;
pub const NAN: f64 = f64::NAN;

pub static DEVICE: LazyLock<Device> = LazyLock::new(|| {
    let name = std::env::var("EINFACH_TEST_DEVICE").unwrap_or("cpu".into());
    name.parse().expect("EINFACH_TEST_DEVICE names a device")
});

pub fn data<T: Element>(cells: &[T], dims: &[usize]) -> Tensor {
    Tensor::from_vec(cells.to_vec(), dims).to(&DEVICE)
}

pub fn vector<T: Element>(cells: &[T]) -> Tensor {
    data(cells, &[cells.len()])
}

/// Data of any type, converted before it reaches the device.
pub fn typed(cells: &[f64], dims: &[usize], dtype: DType) -> Tensor {
    Tensor::from_vec(cells.to_vec(), dims).cast(dtype).eval().unwrap().to(&DEVICE)
}

pub fn floats(cells: &[f64]) -> Tensor {
    typed(cells, &[cells.len()], DType::F32)
}

pub fn key(seed: u64) -> Key {
    Key::new(seed).to(&DEVICE)
}

/// Numbers from −1 to 1 that look random and do not repeat.
pub fn noise(seed: usize, count: usize) -> Vec<f64> {
    (1..=count).map(|at| ((at + 31 * seed) as f64 * 12.9898).sin() * 43758.5453 % 1.0).collect()
}

pub fn noisy(seed: usize, dims: &[usize]) -> Tensor {
    data(&noise(seed, dims.iter().product()), dims)
}

#[track_caller]
pub fn values(x: &Tensor) -> Vec<f64> {
    x.clone().eval().unwrap().to(&Device::cpu()).cast(DType::F64).to_vec().unwrap()
}

/// Whether `got` is within `tolerance` of `wanted`, relative to it where it is over 1. NaN is close to NaN.
pub fn is_close(got: f64, wanted: f64, tolerance: f64) -> bool {
    got == wanted
        || (got.is_nan() && wanted.is_nan())
        || (wanted.is_finite() && (got - wanted).abs() <= tolerance * wanted.abs().max(1.0))
}

#[track_caller]
pub fn assert_close(x: &Tensor, wanted: &[f64], tolerance: f64) {
    let got = values(x);
    assert_eq!(got.len(), wanted.len(), "the number of cells");
    if let Some(at) = (0..got.len()).find(|&at| !is_close(got[at], wanted[at], tolerance)) {
        let near = at.saturating_sub(8)..got.len().min(at + 8);
        panic!(
            "cell {at} is {}, not {}\n   got {:?}\nwanted {:?}",
            got[at],
            wanted[at],
            &got[near.clone()],
            &wanted[near]
        );
    }
}

#[track_caller]
pub fn assert_cells(x: &Tensor, wanted: &[f64]) {
    assert_close(x, wanted, 0.0);
}

#[track_caller]
pub fn assert_shape(x: &Tensor, wanted: &str) {
    assert_eq!(x.shape().unwrap().to_string(), wanted);
}

/// Reading `x` must fail with a message that has all of `words`, and blame the caller's file.
#[track_caller]
pub fn assert_refused(x: Tensor, words: &[&str]) {
    let error = x.eval().expect_err("it should be refused");
    assert!(words.iter().all(|word| error.message().contains(word)), "{words:?} are not all in: {error}");
    assert_eq!(error.location().file(), std::panic::Location::caller().file(), "{error}");
}

/// A scalar that depends on every cell of `x`, and not linearly.
fn probe(x: &Tensor, seed: usize) -> Tensor {
    let shape = x.shape().unwrap();
    let weights = noisy(seed, shape.dims()).with_shape(&shape);
    (x * (weights + 0.25 * x)).sum()
}

/// Checks the first and the second derivatives of `f` at `inputs`, which are f64, against central differences.
pub fn check_derivatives(
    label: &str,
    inputs: &[Tensor],
    f: impl Fn(&[Tensor]) -> Tensor + Send + Sync + 'static,
) {
    // The second scalar is made of the gradients of the first, so its own gradients are second derivatives.
    let program = jit(move |inputs: Vec<Tensor>| {
        let first = probe(&f(&inputs), 100);
        let of_first = first.grad(&inputs);
        let parts = of_first.iter().enumerate().map(|(at, gradient)| probe(gradient, 200 + at));
        let second = parts.fold(first.clone(), |total, part| total + part);
        let of_second = second.grad(&inputs);
        [(first, of_first), (second, of_second)]
    });
    let run = |inputs: Vec<Tensor>| program.call(inputs).unwrap_or_else(|error| panic!("{label}: {error}"));
    let exact = run(inputs.to_vec());
    let step = 1e-5;
    for (operand, input) in inputs.iter().enumerate() {
        let (shape, cells) = (input.shape().unwrap(), values(input));
        let gradients = [0, 1].map(|order| values(&exact[order].1[operand]));
        for cell in (0..cells.len()).step_by(cells.len().div_ceil(24).max(1)) {
            let [above, below] = [step, -step].map(|shift| {
                let (mut moved, mut cells) = (inputs.to_vec(), cells.clone());
                cells[cell] += shift;
                moved[operand] = data(&cells, shape.dims()).with_shape(&shape);
                run(moved).map(|(scalar, _)| scalar.item::<f64>().unwrap())
            });
            for order in 0..2 {
                let (got, wanted) = (gradients[order][cell], (above[order] - below[order]) / (2.0 * step));
                let tolerance = 1e-6 + 1e-9 * above[order].abs();
                assert!(
                    got.is_finite() && is_close(got, wanted, tolerance),
                    "{label}: derivative {} by cell {cell} of operand {operand} is {got}, not {wanted}",
                    order + 1
                );
            }
        }
    }
}
