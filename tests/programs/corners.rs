//! Programs at the corners of the gradient rules and the passes.

use einfach::ErrorKind;
use einfach::prelude::*;

use crate::{assert_close, assert_gradient, cells, noise, refused};

#[test]
fn the_tangent_of_a_long_max_counts_each_tie_once() {
    let operands = [[2, 3], [3, 4], [4, 2]].map(|dims| zeros(dims, DType::F64).eval().unwrap());
    let greatest = tropical("ij;jk;km=>im", operands.to_vec());
    for operand in &operands {
        // All 3 × 4 points of a cell tie.
        assert_eq!(cells(&greatest.jvp(operand, &ones_like(operand))), [12.0; 4]);
    }
}

#[test]
fn the_parts_of_a_half_precision_gradient_are_summed_wide() {
    for (dtype, uses) in [(DType::BF16, 320), (DType::F16, 2100)] {
        let x = ones([2], dtype).eval().unwrap();
        let copies = stack(Output, vec![x.clone(); uses]);
        assert_eq!(cells(&copies.sum().grad(&x)), [uses as f64; 2]);
    }
}

#[test]
fn adding_a_literal_zero_gives_the_sign_that_rust_gives() {
    let x = Tensor::from([0.0f64, -0.0]);
    let bits = |cells: &[f64]| cells.iter().map(|cell| cell.to_bits()).collect::<Vec<_>>();
    for zero in [0.0f64, -0.0] {
        assert_eq!(bits(&cells(&(&x + zero))), bits(&[0.0 + zero, -0.0 + zero]));
        assert_eq!(bits(&cells(&(zero + &x))), bits(&[zero + 0.0, zero + -0.0]));
        assert_eq!(bits(&cells(&(&x - zero))), bits(&[0.0 - zero, -0.0 - zero]));
    }
}

#[test]
fn a_recurrence_over_the_rows_of_one_array_matches_a_loop() {
    let recur = |x: &Tensor| {
        let step = |x: Tensor, at: usize| {
            let next = sin(x.slice(s![at - 1, ..])) + x.slice(s![at, ..]);
            x.with_slice(s![at, ..], next).with_slice(s![at - 1, ..], x.slice(s![at, ..;-1]))
        };
        (1..5).fold(x.clone(), step)
    };
    let x = noise(0, "5, 2");
    let mut rows: Vec<[f64; 2]> = cells(&x).chunks(2).map(|row| [row[0], row[1]]).collect();
    for at in 1..5 {
        let (before, own) = (rows[at - 1], rows[at]);
        (rows[at - 1], rows[at]) = ([own[1], own[0]], [0, 1].map(|cell| before[cell].sin() + own[cell]));
    }
    assert_close(&cells(&recur(&x)), rows.as_flattened(), 1e-12);
    assert_gradient(&x, |x| square(recur(x)).sum());
}

#[test]
fn a_scan_differentiates_only_the_carries_that_its_targets_reach() {
    let start = |value: f64| scalar(value, DType::F64);
    assert_gradient(&noise(0, "4 |"), |xs| {
        let step = |(late, early, clock): (Tensor, Tensor, Tensor), x: Tensor| {
            let clock = while_loop(clock + 0.3, |time| greater(time, 0.5), |time| time / 2.0);
            ((sin(late + &early), early * &clock + x, clock), ())
        };
        scan((start(0.0), start(1.0), start(0.9)), xs.clone(), step).0.0
    });
}

#[test]
fn mapping_refuses_an_intermediate_past_the_limit_on_cells() {
    let plain = |x: Tensor| cumsum("i", x + ones([1 << 40], DType::F32)).slice(s![0]);
    let in_a_body = |x: Tensor| checkpoint(|| plain(x));
    for function in [&plain as &dyn Fn(Tensor) -> Tensor, &in_a_body] {
        let results = vmap(zeros([1 << 40], DType::F32).rebatch(), function);
        refused(results.slice(s![0]).eval(), ErrorKind::Limit, "at most 2^48 cells");
    }
}

/// Functions of a vector of any length, one for each kind of call and of indexing.
const FUNCTIONS: [fn(Tensor) -> Tensor; 9] = [
    |x| scan(sin(x.sum()), x.rebatch(), |h, x| (sin(h * x + 0.3), ())).0,
    |x| cond(greater(x.sum(), 0.0), || sin(&x).sum(), || square(&x).sum()),
    |x| checkpoint(|| cond(less(x.sum(), 0.0), || checkpoint(|| exp(&x) * &x), || x.clone())).sum(),
    |x| {
        let table = concat("a; b => a^b", (&x, noise(7, "2")));
        square(einfach::lenient::take("[v]; s => s", sin(table), Tensor::from([0, 9, 0, -1]))).sum()
    },
    |x| sin(put("[v]; s; s", noise(7, "3"), argsort("s", &x) % 2 * 2, square(&x))).sum(),
    |x| sin(einfach::lenient::put_add("[v]; s;", &x, Tensor::from([0, 0, 2, 7]), x.sum())).sum(),
    |x| sin(cumsum("i", sort("i", &x))).sum(),
    |x| (softmax("i", &x) * &x).sum(),
    |x| custom_gradient(x, sin, |x, _, dy| cos(x) * dy).sum(),
];

#[test]
fn mapping_and_derivatives_compose_at_every_size() {
    for (samples, length) in [(3, 3), (1, 1), (2, 0), (0, 2)] {
        let xs = noise(0, &format!("{samples} | {length}"));
        let sample = |at: usize| xs.slice(s![at, ..]).eval().unwrap();
        for (number, f) in FUNCTIONS.into_iter().enumerate() {
            println!("function {number} on {samples} samples of {length}");
            let apart = |f: &dyn Fn(Tensor) -> Tensor| -> Vec<f64> {
                (0..samples).flat_map(|at| cells(&f(sample(at)))).collect()
            };
            let slope = |x: Tensor| f(x.clone()).grad(&x);
            let together = |xs: &Tensor| vmap(xs.clone(), f).sum();
            assert_close(&cells(&vmap(xs.clone(), f)), &apart(&f), 1e-12);
            assert_close(&cells(&vmap(xs.clone(), slope)), &apart(&slope), 1e-12);
            assert_gradient(&xs, together);
            assert_gradient(&xs, |xs| square(together(xs).grad(xs)).sum());
        }
    }
}
