//! Running products, searches and the gamma function, against plain loops and `libm`.

use einfach::numeric::*;
use einfach::prelude::*;

use crate::check::*;

#[test]
fn running_folds_match_loops() {
    let cells = noise(0, 2 * 37);
    let running = |join: fn(f64, f64) -> f64| {
        let row = |row: &[f64]| {
            Vec::from_iter((1..=37).map(|end| row[..end].iter().copied().reduce(join).unwrap()))
        };
        Vec::from_iter(cells.chunks(37).flat_map(row))
    };
    assert_close(&cumprod("_, t", noisy(0, &[2, 37])), &running(|a, b| a * b), 1e-13);
    assert_close(&logcumsumexp("_, t", noisy(0, &[2, 37])), &running(|a, b| (a.exp() + b.exp()).ln()), 1e-13);
    assert_close(&logcumsumexp("t", floats(&[-INF, -INF, 1000.0, 0.0])), &[-INF, -INF, 1000.0, 1000.0], 1e-6);
    let x = floats(&[2.0, 0.0, 3.0]);
    assert_cells(&cumprod("t", &x).sum().grad(&x), &[1.0, 8.0, 0.0]);
    check_derivatives("running", &[noisy(1, &[5])], |x| cumprod("t", &x[0]) + logcumsumexp("t", &x[0]));
}

#[test]
fn searches_count_what_lies_before() {
    for length in [0, 1, 7, 8, 100] {
        let sorted = Vec::from_iter((0..length).map(|at| f64::from(at / 2)));
        let wanted = [-1.0, 0.0, 1.5, 3.0, 49.0, INF];
        let counts = |holds: fn(&f64, &f64) -> bool| {
            wanted.map(|value| sorted.iter().filter(|it| holds(it, &value)).count() as f64)
        };
        assert_cells(&searchsorted(floats(&sorted), floats(&wanted)), &counts(f64::lt));
        assert_cells(&searchsorted_right(floats(&sorted), floats(&wanted)), &counts(f64::le));
    }
    assert_cells(&searchsorted(floats(&[1.0, 2.0, NAN]), floats(&[NAN, 5.0])), &[2.0, 2.0]);
}

#[test]
fn the_gamma_function_matches_libm() {
    let points =
        [1e-30, 0.1, 0.5, 1.0, 1.46, 2.0, 7.3, 9.99, 10.0, 123.4, 1e30, -0.3, -2.5, -40.7, 0.0, -3.0, INF];
    for (dtype, tolerance) in [(DType::F64, 1e-13), (DType::F32, 2e-5)] {
        let x = typed(&points, &[points.len()], dtype);
        let wanted = Vec::from_iter(values(&x).into_iter().map(libm::lgamma));
        let scale = vector(&Vec::from_iter(wanted.iter().map(|it| if it.abs() < 1.0 { 1.0 } else { 0.0 })));
        let shifted = Vec::from_iter(wanted.iter().map(|it| if it.abs() < 1.0 { it + 1.0 } else { *it }));
        assert_close(&(lgamma(x) + scale), &shifted, 10.0 * tolerance);
    }
    let smooth = [0.1, 0.5, 1.0, 7.3, 10.0, 123.4, -0.3, -2.5];
    let slopes = smooth.map(|x| (libm::lgamma(x + 1e-6) - libm::lgamma(x - 1e-6)) / 2e-6);
    let x = vector(&smooth);
    assert_close(&digamma(&x), &slopes, 1e-7);
    assert_close(&lgamma(&x).sum().grad(&x), &slopes, 1e-7);
    assert_close(&digamma(vector(&[1.0, 0.0, -2.0])), &[-0.577_215_664_901_532_9, -INF, NAN], 1e-14);
}
