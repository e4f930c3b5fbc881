//! What the compiler promises about memory and cost, read from compiled programs without running them.

use einfach::prelude::*;
use einfach::{Interface, Program};

const MEGABYTE: usize = 1_000_000;

fn input(program: &mut Interface, name: &str, shape: &str) -> Tensor {
    program.input(name, shape, DType::F32)
}

fn gradients(program: &mut Interface, loss: &Tensor, targets: Vec<Tensor>) {
    for (number, gradient) in loss.grad(&targets).into_iter().enumerate() {
        program.output(&format!("gradient{number}"), gradient);
    }
}

/// The kernels alone.
fn kernels(program: &Program) -> String {
    let stages = program.explain();
    stages[stages.rfind("kernels").unwrap()..].to_string()
}

/// How many kernels have this loop.
fn passes_over(program: &Program, of_loop: &str) -> usize {
    let count = kernels(program).matches(of_loop).count();
    assert!(count > 0, "no kernel has the loop {of_loop}");
    count
}

#[op]
fn attention(q: &Tensor, k: &Tensor, v: &Tensor) -> Tensor {
    let scores = einsum("s | h, d; t | h, d => s | t -> h", q, k) / 8.0;
    let weights = softmax("... | t -> ...", tril("s | t -> ...", scores, f64::NEG_INFINITY));
    einsum("s | t -> h; t | h, e => s | h, e", weights, v)
}

#[test]
fn attention_and_its_gradient_never_hold_the_scores() {
    for (layers, shape) in [(1, "8192 | 8, 64"), (2, "8192 | 8, 64"), (2, "8191 | 1, 64")] {
        let program = Program::new(|program| {
            let [q, k, v] = ["q", "k", "v"].map(|name| input(program, name, shape));
            let mixed = (0..layers).fold(q.clone(), |x, _| attention(&x, &k, &v));
            gradients(program, &square(mixed).sum(), vec![q, k, v]);
        });
        let program = program.unwrap();
        // One head's scores alone are 268 MB.
        assert!(program.workspace_size() < 200 * MEGABYTE, "{layers} of {shape}: {}", kernels(&program));
        assert!(kernels(&program).contains("*r"), "no loop depends on its tile");
        let products = kernels(&program)
            .lines()
            .filter(|line| line.trim_start().starts_with("product"))
            .map(String::from)
            .collect::<Vec<_>>();
        assert!(
            products.iter().all(|line| line.contains("<min(819")),
            "masked tiles are computed: {products:#?}"
        );
    }
}

#[test]
fn the_gradient_of_a_max_plus_product_is_as_small_as_its_operands() {
    let program = Program::new(|program| {
        let [a, b] = ["a", "b"].map(|name| input(program, name, "2048, 2048"));
        gradients(program, &square(tropical("ij;jk=>ik", (&a, &b))).sum(), vec![a, b]);
    });
    assert!(program.unwrap().workspace_size() < 80 * MEGABYTE);
}

#[test]
fn chains_cost_their_best_pairwise_order_in_every_semiring() {
    type Operation = fn(&str, Vec<Tensor>) -> Tensor;
    let operations: [Operation; 4] = [
        |spec, operands| einsum(spec, operands),
        |spec, operands| tropical(spec, operands),
        |spec, operands| min_plus_first(spec, operands),
        |spec, operands| outer_sum(spec, operands),
    ];
    for operation in operations {
        let program = Program::new(|program| {
            let operands = ["a", "b", "c"].map(|name| input(program, name, "200, 200")).to_vec();
            gradients(program, &operation("ij;jk;km=>im", operands.clone()).sum(), operands);
        });
        let stages = program.unwrap().explain();
        let cost = stages.rsplit_once("at a cost of ").unwrap().1.split(' ').next().unwrap();
        assert!(cost.parse::<usize>().unwrap() < 10 * 200usize.pow(3), "{stages}");
    }
}

#[test]
fn a_form_whose_operands_share_all_labels_has_no_large_intermediate() {
    for (spec, middle) in [("ij;ij;ij=>", "2000, 2000"), ("ij;j;ij=>", "2000")] {
        let program = Program::new(|program| {
            let operands = [
                input(program, "a", "2000, 2000"),
                input(program, "b", middle),
                input(program, "c", "2000, 2000"),
            ];
            program.output("form", einsum(spec, operands.to_vec()));
        });
        // A matrix is 16 MB. Threads keep some partial sums.
        assert!(program.unwrap().workspace_size() < 4 * MEGABYTE, "{spec}");
    }
}

#[test]
fn normalisation_and_its_gradient_keep_only_tiles() {
    let program = Program::new(|program| {
        let (x, weight) = (input(program, "x", "4096 | 768"), input(program, "weight", "4096 | 768"));
        let centred = &x - mean("b|c => b|0", &x);
        let normal = &centred * rsqrt(mean("b|c => b|0", square(&centred)) + 1e-5);
        gradients(program, &(softmax("...|c", normal) * weight).sum(), vec![x]);
    });
    assert!(program.unwrap().workspace_size() < MEGABYTE);
}

#[test]
fn many_parts_of_one_array_and_their_gradients_take_the_memory_of_a_few_arrays() {
    type Join = fn(&Tensor, Vec<Tensor>) -> Tensor;
    let joins: [Join; 2] = [
        |_, rows| stack(Output, rows),
        |x, rows| rows.iter().enumerate().fold(x.clone(), |all, (at, row)| all.with_slice(s![at, ..], row)),
    ];
    for join in joins {
        let program = Program::new(|program| {
            let x = input(program, "x", "250, 1000");
            let rows = (0..250).map(|at| tanh(x.slice(s![at, ..]))).collect();
            gradients(program, &square(join(&x, rows)).sum(), vec![x]);
        });
        // The array is 1 MB.
        assert!(program.unwrap().workspace_size() < 6 * MEGABYTE);
    }
}

#[test]
fn many_parts_of_a_half_precision_array_add_their_gradients_in_place() {
    let program = Program::new(|program| {
        let x = program.input("x", "250, 1000", DType::BF16);
        let rows: Vec<Tensor> = (0..250).map(|at| tanh(x.slice(s![at, ..]))).collect();
        gradients(program, &square(stack(Output, rows)).sum(), vec![x]);
    });
    assert!(passes_over(&program.unwrap(), "i0<250") < 10);
}

#[test]
fn updates_that_read_their_own_array_work_in_place() {
    type Row = fn(&Tensor, usize) -> Tensor;
    let rows: [Row; 3] = [
        |x, at| x.slice(s![at - 1, ..]),
        |x, at| sin(x.slice(s![at - 1, ..])),
        |x, at| x.slice(s![at - 1, ..]) * x.slice(s![at, ..]),
    ];
    for row in rows {
        let program = Program::new(|program| {
            let x = input(program, "x", "250, 1000");
            let last = (1..250).fold(x.clone(), |x, at| x.with_slice(s![at, ..], row(&x, at)));
            gradients(program, &square(last).sum(), vec![x]);
        });
        let program = program.unwrap();
        assert!(passes_over(&program, "i0<250") < 10, "{}", kernels(&program));
        // The array is 1 MB.
        assert!(program.workspace_size() < 6 * MEGABYTE);
    }
}

#[test]
fn higher_derivatives_of_a_product_are_products() {
    let program = Program::new(|program| {
        let [a, b, tangent] = ["a", "b", "tangent"].map(|name| input(program, name, "70, 70"));
        let slope = sin(einsum("ij;jk=>ik", (&a, &b))).sum().grad(&a);
        program.output("curvature", slope.jvp((&a, &b), (&tangent, &tangent)));
    });
    let kernels = kernels(&program.unwrap());
    let cubic: Vec<&str> = kernels.lines().filter(|line| line.contains("i2<70")).collect();
    assert!(!cubic.is_empty() && cubic.iter().all(|line| line.starts_with("product")), "{kernels}");
}

#[test]
fn sums_over_taken_rows_and_their_gradients_never_hold_the_rows() {
    let program = Program::new(|program| {
        let (table, weights) = (input(program, "table", "1000, 128"), input(program, "weights", "2048, 400"));
        let rows = take("[v], d; b, s => b, s, d", &table, program.input("ids", "2048, 400", DType::I64));
        let bags = einsum("b, s, d; b, s => b, d", (rows, &weights));
        gradients(program, &square(bags).sum(), vec![table, weights]);
    });
    let program = program.unwrap();
    // The rows are 419 MB.
    assert!(program.workspace_size() < 40 * MEGABYTE, "{}", kernels(&program));
}

#[test]
fn products_of_narrow_integers_read_them_as_they_are() {
    for dtype in [DType::I8, DType::U8, DType::I16, DType::U16] {
        let program = Program::new(|program| {
            let [a, b] = ["a", "b"].map(|name| program.input(name, "70, 70", dtype));
            program.output("c", einsum("ij;jk=>ik", (a, b)));
        });
        let kernels = kernels(&program.unwrap());
        assert!(kernels.contains("= sum in0[i0, i2] * in1[i2, i1]"), "{kernels}");
    }
}
