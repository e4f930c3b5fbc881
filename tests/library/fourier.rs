//! Fourier transforms, against the sum that defines them.

use std::f64::consts::TAU;

use einfach::complex::*;
use einfach::fft::*;
use einfach::prelude::*;

use crate::check::*;
use crate::complex::{assert_numbers, drawn, mixed, numbers};

/// Along the middle one of three axes.
fn defined(cells: &[Complex64], [_, length, inner]: [usize; 3]) -> Vec<Complex64> {
    let roots = Vec::from_iter((0..length).map(|power| Complex64::cis(-TAU * power as f64 / length as f64)));
    let bin = |at: usize| {
        let bin = at / inner % length;
        (0..length).map(|term| cells[at - bin * inner + term * inner] * roots[bin * term % length]).sum()
    };
    (0..cells.len()).map(bin).collect()
}

#[test]
fn every_kind_of_length_and_layout_matches_the_sum() {
    let layouts = [
        [1, 1, 1],
        [2, 7, 3],
        [1, 74, 1],
        [3, 60, 3],
        [150, 36, 1],
        [1, 1155, 2],
        [9, 1155, 1],
        [2, 257, 1],
        [1, 526, 8],
        [1, 2, 1],
        [37, 400, 1],
        [2, 96, 49],
        [300, 8, 3],
        [3, 4096, 1],
        [1, 23 * 18, 1],
    ];
    for dims @ [outer, length, inner] in layouts {
        let count = outer * length * inner;
        let (z, wanted) = (drawn(0, &dims), defined(&numbers(0, count), dims));
        assert_numbers(&fft("_, t, _", &z), &wanted, 1e-12);
        assert_numbers(&ifft("_, t, _", data(&wanted, &dims).cast(DType::C64)), &numbers(0, count), 3e-6);

        let signal = Vec::from_iter(noise(0, count).into_iter().map(Complex64::from));
        let all = defined(&signal, dims).into_iter().enumerate();
        let half = Vec::from_iter(all.filter(|(at, _)| at / inner % length <= length / 2).map(|it| it.1));
        assert_numbers(&rfft("_, t, _", noisy(0, &dims)), &half, 1e-12);
        let back = irfft("_, f, _", data(&half, &[outer, length / 2 + 1, inner]), length);
        assert_numbers(&back, &signal, 1e-12);
    }
}

#[test]
fn several_axes_are_transformed_in_turn() {
    let signal = Vec::from_iter(noise(0, 2 * 6 * 5).into_iter().map(Complex64::from));
    let both = defined(&defined(&signal, [2, 6, 5]), [12, 5, 1]);
    let x = noisy(0, &[2, 6, 5]).rebatch();
    assert_numbers(&fft("_ | y, x", &x), &both, 1e-13);
    let half = rfft("_ | y, x", &x);
    assert_shape(&half, "2|6,3");
    assert_numbers(&half, &Vec::from_iter(both.chunks(5).flat_map(|row| row[..3].to_vec())), 1e-13);
    assert_numbers(&irfft("_ | y, x", half, 5), &signal, 1e-13);
}

#[test]
fn a_long_prime_length_keeps_its_digits() {
    let length = 100_003;
    let spectrum = fft("t", equal(range(length), 1).cast(DType::F32).to(&DEVICE));
    assert_numbers(
        &spectrum,
        &Vec::from_iter((0..length).map(|k| Complex64::cis(-TAU * k as f64 / length as f64))),
        1e-5,
    );
}

#[test]
fn gradients_match_differences() {
    check_derivatives("transforms", &[noisy(0, &[2, 5]), noisy(1, &[2, 5])], |x| {
        irfft("_, f", rfft("_, t", &x[0]) * rfft("_, t", &x[1]), 5)
            + mixed(ifft("y, x", complex(&x[0], &x[1])))
    });
    check_derivatives("even lengths", &[noisy(0, &[2, 12]), noisy(1, &[2, 12])], |x| {
        irfft("_, f", rfft("_, t", &x[0]) * rfft("_, t", &x[1]), 12)
    });
    let x = floats(&[1.0, 2.0, 3.0]);
    assert_close(&square(irfft("f", rfft("t", &x), 3)).sum().grad(&x), &[2.0, 4.0, 6.0], 1e-6);
}

#[test]
fn what_has_no_transform_is_refused() {
    assert_refused(rfft("t", drawn(0, &[4])), &["rfft", "real"]);
    assert_refused(irfft("f", drawn(0, &[4]), 9), &["irfft", "5 bins", "4"]);
    assert_refused(fft("t", drawn(0, &[0])), &["fft", "not 0"]);
    assert_shape(&fft("_, t", drawn(0, &[0, 40])).eval().unwrap(), "0,40");
}
