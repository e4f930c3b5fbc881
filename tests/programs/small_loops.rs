//! Loops over small values, against the same loops in Rust. On the CPU each is one nest.

use einfach::prelude::*;

use crate::{assert_close, assert_gradient, cells, noise};

/// The cells of the result, once each loop of the program is found to hold one kernel.
#[track_caller]
fn in_one_nest(arguments: Vec<Tensor>, function: fn(Vec<Tensor>) -> Tensor) -> Vec<f64> {
    let function = jit(function);
    let stages = function.program(&arguments).unwrap().explain();
    let plan = &stages[stages.rfind("kernels").unwrap()..];
    let count =
        |starts: &[&str]| plan.lines().filter(|line| starts.iter().any(|it| line.starts_with(it))).count();
    // An interpreter is too slow at single cells for it to pay.
    #[cfg(target_arch = "x86_64")]
    let generates = is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    let generates = cfg!(target_arch = "aarch64");
    if generates && std::env::var_os("EINFACH_CPU").is_none() {
        let inner = count(&["  loops", "  product", "  scatter", "  if", "  repeat"]);
        assert!(inner > 0 && inner == count(&["repeat", "while"]), "{plan}");
    }
    cells(&function.call(arguments).unwrap())
}

fn pendulum(start: Tensor, kicks: Tensor) -> Tensor {
    let step = |(u, time): (Tensor, Tensor), kick: Tensor| {
        let [angle, speed] = [0, 1].map(|at| u.slice(s![at]));
        let next = u + 0.1 * stack(Output, [speed, kick * &time - sin(angle)]);
        ((next.clone(), time + 0.5), next)
    };
    scan((start, scalar(0.0, DType::F64)), kicks, step).1
}

fn plain_pendulum(start: &[f64], kicks: &[f64]) -> Vec<f64> {
    let mut u = [start[0], start[1]];
    let step = |(round, kick): (usize, &f64)| {
        u = [u[0] + 0.1 * u[1], u[1] + 0.1 * (kick * 0.5 * round as f64 - u[0].sin())];
        u
    };
    kicks.iter().enumerate().flat_map(step).collect()
}

#[test]
fn a_scan_with_items_and_stacked_results() {
    let (start, kicks) = (noise(0, "2"), noise(1, "9 |"));
    let found = in_one_nest(vec![start.clone(), kicks.clone()], |it| pendulum(it[0].clone(), it[1].clone()));
    assert_close(&found, &plain_pendulum(&cells(&start), &cells(&kicks)), 1e-12);
    assert_gradient(&start, |start| square(pendulum(start.clone(), kicks.clone())).sum());
}

#[test]
fn a_batch_of_scans_that_share_a_carry() {
    for batch in ["3 | 2", "37 | 2"] {
        let (starts, kicks) = (noise(0, batch), noise(1, "9 |"));
        let found = in_one_nest(vec![starts.clone(), kicks.clone()], |it| {
            vmap(it[0].clone(), |u| pendulum(u, it[1].clone()))
        });
        let each = |start| plain_pendulum(start, &cells(&kicks));
        assert_close(&found, &Vec::from_iter(cells(&starts).chunks(2).flat_map(each)), 1e-12);
    }
}

#[test]
fn a_step_with_products_and_a_sum() {
    let (a, start) = (noise(0, "3, 3"), noise(1, "3, 3"));
    let found = in_one_nest(vec![a.clone(), start.clone()], |it| {
        let step = |p: Tensor, _: Tensor| {
            let next = einsum("ik;jk=>ij", (&it[0], p));
            (&next / sqrt(square(&next).sum()), ())
        };
        scan(it[1].clone(), range(7).rebatch(), step).0
    });
    let (a, mut p) = (cells(&a), cells(&start));
    for _ in 0..7 {
        p = (0..9).map(|at| (0..3).map(|k| a[at / 3 * 3 + k] * p[at % 3 * 3 + k]).sum()).collect();
        let norm = p.iter().map(|cell| cell * cell).sum::<f64>().sqrt();
        p.iter_mut().for_each(|cell| *cell /= norm);
    }
    assert_close(&found, &p, 1e-12);
}

#[test]
fn a_while_loop_with_a_branch_and_carries_that_swap() {
    for (a, b, divisor) in [(1071, 462, 21.0), (17, 5, 1.0), (9, 9, 9.0)] {
        let found = in_one_nest(vec![scalar(a, DType::I32), scalar(b, DType::I32)], |it| {
            let step = |(a, b): (Tensor, Tensor)| {
                cond(less(&a, &b), || (b.clone(), a.clone()), || (&a - &b, b.clone()))
            };
            while_loop((it[0].clone(), it[1].clone()), |(a, b)| not_equal(a, b), step).0
        });
        assert_eq!(found, [divisor]);
    }
}

#[test]
fn steps_that_take_and_put_at_positions_from_data() {
    let (table, symbols) = (Vec::from_iter((0..20).map(|at| at * 7 % 9 % 4)), [3, 0, 4, 4, 1, 2, 2, 0, 3, 1]);
    let visits = |it: Vec<Tensor>| {
        let step = |(state, visits): (Tensor, Tensor), symbol: Tensor| {
            let next = take("[s], [c];; =>", &it[0], (state, symbol));
            let so_far = take("[s]; =>", &visits, &next);
            ((next.clone(), put("[s];;", visits, next, 2 * so_far + 1)), ())
        };
        scan((scalar(0, DType::I32), zeros("4", DType::I32)), it[1].rebatch(), step).0.1
    };
    let (mut state, mut expected) = (0, [0.0; 4]);
    for symbol in symbols {
        state = table[(state * 5 + symbol) as usize];
        expected[state as usize] = 2.0 * expected[state as usize] + 1.0;
    }
    let table = Tensor::from_vec(table, [4, 5]);
    assert_eq!(in_one_nest(vec![table.clone(), Tensor::from(symbols)], visits), expected);
    let error = visits(vec![table, Tensor::from([3, 0, 7, 9, 1])]).eval().unwrap_err();
    assert!(error.message().contains("the position 7 is out of range"), "{error}");
}
