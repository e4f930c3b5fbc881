//! Complex tensors, against `num-complex`, plain loops and finite differences.

use einfach::complex::*;
use einfach::ndarray::{Array2, array};
use einfach::prelude::*;
use einfach::{Einsum, SavedProgram};

use crate::check::*;

pub fn numbers(seed: usize, count: usize) -> Vec<Complex64> {
    noise(seed, count)
        .into_iter()
        .zip(noise(seed + 50, count))
        .map(|(re, im)| Complex64::new(re, im))
        .collect()
}

pub fn drawn(seed: usize, dims: &[usize]) -> Tensor {
    data(&numbers(seed, dims.iter().product()), dims)
}

#[track_caller]
pub fn assert_numbers(z: &Tensor, wanted: &[Complex64], tolerance: f64) {
    let got = z.cast(DType::C128).to_vec::<Complex64>().unwrap();
    assert_eq!(got.len(), wanted.len());
    for (at, (got, wanted)) in got.iter().zip(wanted).enumerate() {
        assert!(
            (got - wanted).norm() <= tolerance * wanted.norm().max(1.0),
            "cell {at} is {got}, not {wanted}"
        );
    }
}

/// A real tensor that changes with both parts.
pub fn mixed(z: Tensor) -> Tensor {
    real(&z) - 0.7 * imag(z)
}

#[test]
fn pointwise_functions_take_their_principal_values() {
    type Row = (fn(Tensor) -> Tensor, fn(Complex64) -> Complex64);
    const W: Complex64 = Complex64::new(0.3, -1.7);
    let table: [Row; _] = [
        (|z| -&z * &z + 1 - z * W, |z| -z * z + 1.0 - z * W),
        (|z| (&z + 2.5) / (z - W), |z| (z + 2.5) / (z - W)),
        (|z| 2.0 / &z - z / 3, |z| 2.0 / z - z / 3.0),
        (abs, |z| z.norm().into()),
        (sign, |z| z / z.norm()),
        (conj, |z| z.conj()),
        (angle, |z| z.arg().into()),
        (|z| polar(real(&z), imag(z)), |z| Complex64::from_polar(z.re, z.im)),
        (sqrt, Complex64::sqrt),
        (rsqrt, |z| z.sqrt().inv()),
        (exp, Complex64::exp),
        (exp2, Complex64::exp2),
        (expm1, |z| z.exp() - 1.0),
        (log, Complex64::ln),
        (log2, Complex64::log2),
        (log1p, |z| (z + 1.0).ln()),
        (sin, Complex64::sin),
        (cos, Complex64::cos),
        (tan, Complex64::tan),
        (sinh, Complex64::sinh),
        (cosh, Complex64::cosh),
        (tanh, Complex64::tanh),
        (sigmoid, |z| (1.0 + (-z).exp()).inv()),
        (|z| pow(z, -3), |z| z.powi(-3)),
        (|z| pow(z, W), |z| z.powc(W)),
        (|z| pow(2.0, z), |z| z.expf(2.0)),
        (|z| select(less(real(&z), 0), z, 1), |z| if z.re < 0.0 { z } else { 1.0.into() }),
    ];
    let cells =
        Vec::from_iter(numbers(0, 20).into_iter().map(|z| 1.3 * z).chain([Complex64::new(-4.0, 0.0)]));
    for (ours, theirs) in table {
        let wanted = Vec::from_iter(cells.iter().copied().map(theirs));
        assert_numbers(&ours(vector(&cells)), &wanted, 1e-13);
        assert_numbers(&ours(vector(&cells).cast(DType::C64)), &wanted, 2e-5);
    }
    let all = move |x: &[Tensor]| table.iter().map(|row| mixed(row.0(complex(&x[0], &x[1])))).sum();
    check_derivatives("functions", &[noisy(1, &[3]), noisy(2, &[3])], all);
}

#[test]
fn far_and_near_numbers_keep_their_range() {
    let z = vector(&[Complex32::new(3e30, 4e30), Complex32::new(3e-30, -4e-30)]);
    assert_close(&(abs(&z) / floats(&[5e30, 5e-30])), &[1.0; 2], 1e-6);
    assert_numbers(&(&z / &z), &[1.0.into(); 2], 1e-6);
    assert_numbers(&(square(sqrt(&z)) / &z), &[1.0.into(); 2], 1e-6);
    let cut = vector(&[Complex32::new(-4.0, 0.0), Complex32::new(-4.0, -0.0), Complex32::ZERO]);
    assert_numbers(&sqrt(cut), &[2.0 * Complex64::I, -2.0 * Complex64::I, Complex64::ZERO], 0.0);
}

#[test]
fn types_promote_and_numbers_keep_their_digits() {
    let (single, tenth) = (drawn(0, &[2]).cast(DType::C64), Complex64::new(0.1, 0.2));
    for (z, dtype) in [
        (&single * tenth, DType::C64),
        (&single + noisy(0, &[2]), DType::C128),
        (range(2) * &single, DType::C64),
        (complex(ones([2], DType::F16), 1), DType::C64),
        (abs(&single), DType::F32),
    ] {
        assert_eq!(z.eval().unwrap().dtype().unwrap(), dtype);
    }
    assert_numbers(&(exp(tenth) * vector(&[1f64])), &[tenth.exp()], 1e-15);
    assert_eq!(Tensor::from(tenth).item::<Complex64>().unwrap(), tenth);
    let scaled = jit(|(x, factor): (Tensor, Tensor)| x * factor);
    assert_numbers(&scaled.call((vector(&[1f64]), tenth.into())).unwrap(), &[tenth], 0.0);
    assert_cells(&vector(&[Complex32::I, Complex32::ZERO]).cast(DType::Bool), &[1.0, 0.0]);
}

#[test]
fn what_needs_an_order_refuses_them() {
    let z = drawn(0, &[3]);
    let refused =
        [z.max(), less(&z, 0), relu(&z), floor(&z), argmax("i", &z), softmax("i", &z), z.cast(DType::F64)];
    refused.into_iter().for_each(|x| assert_refused(x, &["complex"]));
    assert_refused(tropical("i;i=>", (&z, &z)), &["complex"]);
    assert_refused(z.sum().grad(&z), &["c128"]);
}

#[test]
fn specs_match_plain_loops() {
    let ([a, b, c], r) = ([0, 1, 2].map(|seed| numbers(seed, 400)), noise(3, 400));
    let ([x, y, z], real) = ([0, 1, 2].map(|seed| drawn(seed, &[20, 20])), noisy(3, &[20, 20]));
    let each =
        |cell: &dyn Fn(usize, usize) -> Complex64| Vec::from_iter((0..400).map(|at| cell(at / 20, at % 20)));
    let total = |term: &dyn Fn(usize) -> Complex64| (0..20).map(term).sum::<Complex64>();
    let ab = each(&|i, k| total(&|j| a[20 * i + j] * b[20 * j + k]));
    assert_numbers(&einsum("ij;jk=>ik", (&x, &y)), &ab, 1e-13);
    assert_numbers(&mean("ij;jk=>ik", (x.cast(DType::C64), &y)), &each(&|i, k| ab[20 * i + k] / 20.0), 1e-6);
    let chain = each(&|i, l| total(&|k| ab[20 * i + k] * c[20 * l + k] * r[20 * i + l]));
    assert_numbers(&einsum("ij;jk;lk;il=>il", (&x, &y, &z, &real)), &chain, 1e-12);
    assert_numbers(
        &einsum("ij;jk=>ki", (&real, &y)),
        &each(&|k, i| total(&|j| r[20 * i + j] * b[20 * j + k])),
        1e-13,
    );
    assert_numbers(&einsum("ii=>", &x), &[total(&|i| a[21 * i])], 1e-13);
    let (taps, tap) = (y.slice(s![0, ..3]), |i: usize, j: usize, k: usize| {
        (j + k).checked_sub(1).filter(|&j| j < 20).map(|j| a[20 * i + j] * b[k])
    });
    assert_numbers(
        &einsum("i, j=+k; k => i, j", (&x, taps)),
        &each(&|i, j| (0..3).filter_map(|k| tap(i, j, k)).sum()),
        1e-13,
    );
    assert_numbers(&outer_sum("ij;ji=>ij", (&x, &real)), &each(&|i, j| a[20 * i + j] + r[20 * j + i]), 1e-15);
    let mapped = einmap("ij;jk=>ik", (&x, &real), |z: Tensor, r: Tensor| exp(z * r) * Complex64::I);
    assert_numbers(
        &mapped,
        &each(&|i, k| total(&|j| (a[20 * i + j] * r[20 * j + k]).exp() * Complex64::I)),
        1e-13,
    );
    check_derivatives("a chain", &[noisy(0, &[2, 2]), noisy(1, &[2, 2]), noisy(2, &[2])], |x| {
        let z = complex(&x[0], &x[1]);
        mixed(einsum("ij;kj;k=>i", (&z, conj(&z), &x[2])))
    });
}

#[test]
fn cells_move_whole() {
    let (a, z, zero) = (numbers(0, 4), drawn(0, &[4]), Complex64::ZERO);
    assert_numbers(&z.slice(s![..;-2]), &[a[3], a[1]], 0.0);
    assert_numbers(&z.with_slice(s![1..], 2), &[a[0], 2.0.into(), 2.0.into(), 2.0.into()], 0.0);
    assert_numbers(&take("[i]; j => j", &z, vector(&[3, 0])), &[a[3], a[0]], 0.0);
    assert_refused(take("[i]; j => j", &z, vector(&[4])), &["4"]);
    assert_numbers(
        &put_add("[i]; j; j", zeros([2], DType::C128), vector(&[1, 1, 0, 1]), &z),
        &[a[2], a[0] + a[1] + a[3]],
        1e-15,
    );
    assert_numbers(&cumsum("i", z.slice(s![..2])), &[a[0], a[0] + a[1]], 1e-15);
    assert_numbers(&tril("ij", z.reshape([2, 2]), 0), &[a[0], zero, a[2], a[3]], 0.0);
    assert_numbers(&concat("i;j=>i^j", [z.slice(s![..1]), floats(&[7.0])]), &[a[0], 7.0.into()], 0.0);
    assert_numbers(&stack(Output, [z.slice(s![2]), z.slice(s![0])]), &[a[2], a[0]], 0.0);

    let array = Array2::from_shape_vec((2, 2), a.clone()).unwrap();
    assert_eq!(wrap(array.clone().reversed_axes()).to_array::<Complex64>().unwrap(), array.t().into_dyn());
    assert_numbers(&wrap(array.clone().slice_move(s![1.., ..])), &a[2..], 0.0);
    let mut rows = array![zero, zero];
    Einsum::new("ij=>i").unwrap().run_into(&[array.t()], rows.view_mut()).unwrap();
    assert_eq!(rows, array![a[0] + a[2], a[1] + a[3]]);
}

#[test]
fn they_pass_through_control_flow_and_saved_programs() {
    let a = numbers(0, 6);
    let model = |z: Tensor| {
        let (product, _) =
            scan(Tensor::from(Complex64::ONE), z.rebatch(), |so_far, cell| (so_far * cell, ()));
        let turned = cond(less(real(&product), 9), || &product * Complex64::I, || product.clone());
        while_loop(
            (turned, Tensor::from(0)),
            |(_, steps)| less(steps, 2),
            |(z, steps)| (z + complex(1, -1), steps + 1),
        )
        .0
    };
    let wanted =
        |cells: &[Complex64]| cells.iter().product::<Complex64>() * Complex64::I + Complex64::new(2.0, -2.0);
    let compiled = jit(model);
    for length in 1..=6 {
        assert_numbers(&compiled.call(drawn(0, &[length])).unwrap(), &[wanted(&a[..length])], 1e-14);
    }
    assert_numbers(&vmap(drawn(0, &[2, 3]).rebatch(), model), &[wanted(&a[..3]), wanted(&a[3..])], 1e-14);

    let (mut saved, folder) = (SavedProgram::new(), tempfile::tempdir().unwrap());
    let weight = Tensor::from(a.clone());
    let define = |io: &mut einfach::Interface| {
        let z = io.input("z", [6], DType::C128);
        io.output("y", einfach::fft::fft("i", z * &weight).slice(s![0]));
    };
    saved.define("model", define).unwrap();
    saved.save(folder.path().join("model")).unwrap();
    let outputs =
        SavedProgram::load(folder.path().join("model")).unwrap().call("model", &[("z", weight.clone())]);
    assert_numbers(&outputs.unwrap()["y"], &[a.iter().map(|z| z * z).sum()], 1e-14);
}

#[test]
fn gradients_point_uphill_and_the_optimisers_descend() {
    let z = vector(&[Complex64::new(3.0, 4.0), Complex64::ZERO]);
    assert_numbers(&square(abs(&z)).sum().grad(&z), &[Complex64::new(6.0, 8.0), Complex64::ZERO], 1e-14);
    assert_numbers(&abs(&z).sum().grad(&z), &[Complex64::new(0.6, 0.8), Complex64::ZERO], 1e-14);

    let grad = squared_abs(&z - Complex64::new(9.0, -9.0)).sum().grad(&z);
    assert_close(&einfach::optim::global_norm(&grad), &[2.0 * 367f64.sqrt()], 1e-14);
    assert_numbers(
        &Sgd::new(&z, 0.5, 0.0).update(z.clone(), &grad).1,
        &[Complex64::new(9.0, -9.0); 2],
        1e-14,
    );
    let stepped = Adam::new(&z, 1.0).update(z.clone(), &grad).1;
    assert_numbers(&stepped, &[Complex64::new(4.0, 3.0), Complex64::new(1.0, -1.0)], 1e-7);
}
