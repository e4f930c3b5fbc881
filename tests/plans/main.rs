//! The kernels of typical programs, so that a lost fusion shows in a diff. `UPDATE_EXPECT=1` writes them anew.

use einfach::prelude::*;
use einfach::{Options, Program, nn};

/// Compares the plan from inputs of these shapes with its snapshot. Labels and positions are marked `i32`.
fn check<const N: usize, R: Tree>(name: &str, shapes: [&str; N], function: impl FnOnce([Tensor; N]) -> R) {
    let program = Program::with_options(Options::new().portable(true), |io| {
        let inputs = std::array::from_fn(|at| match shapes[at].strip_prefix("i32 ") {
            Some(shape) => io.input(&format!("x{at}"), shape, DType::I32),
            None => io.input(&format!("x{at}"), shapes[at], DType::F32),
        });
        for (at, output) in function(inputs).tensors().into_iter().enumerate() {
            io.output(&format!("y{at}"), output);
        }
    });
    let stages = program.unwrap().explain();
    let (_, plan) = stages.split_once("== kernels ==\n").unwrap();
    // The steps of terms and the places of arrays change too often to be worth reading.
    let lines = plan.lines().map(|line| line.split("  (about").next().unwrap());
    let titles = lines.filter(|line| !line.contains(" = ") && !line.contains(" <<= "));
    let titles =
        titles.map(|line| line.split([':', '"', '@']).next().unwrap().trim_end_matches("work").trim_end());
    let outline = Vec::from_iter(titles.filter(|line| *line != "workspace")).join("\n");
    let snapshot = format!("{outline}\n{}\n", plan.lines().last().unwrap());
    expect_test::expect_file![format!("{}/tests/plans/{name}.txt", env!("CARGO_MANIFEST_DIR"))]
        .assert_eq(&snapshot);
}

#[test]
fn pointwise_chain() {
    check("pointwise_chain", ["1000000"; 3], |[a, b, c]| tanh(&a * &b + c) * exp(-a) + sqrt(abs(b)));
}

#[test]
fn dense_layer() {
    check("dense_layer", ["512 -> 1024", "1024", "256 | 512"], |[w, b, x]| relu(w.apply(x) + b));
}

#[test]
fn chain_of_products() {
    check("chain_of_products", ["1000, 20", "20, 1000", "1000, 30", "30"], |operands| {
        einsum("ij;jk;kl;l=>i", operands)
    });
}

#[test]
fn softmax_of_rows() {
    check("softmax", ["4096 | 1024"], |[x]| softmax("... | v", x));
}

#[test]
fn layer_norm_and_gradient() {
    check("layer_norm", ["2048 | 768", "768", "768"], |[x, weight, bias]| {
        let params = Params::from_iter([("weight", weight), ("bias", bias)]);
        let y = nn::layer_norm(&params, &x, 1e-5);
        (square(&y).sum().grad((&x, &params)), y)
    });
}

#[test]
fn cross_entropy_and_gradient() {
    check("cross_entropy", ["1024 | 8000", "i32 1024 |"], |[logits, labels]| {
        let loss = cross_entropy(&logits, labels);
        (loss.grad(&logits), loss)
    });
}

#[op]
fn causal_attention(q: &Tensor, k: &Tensor, v: &Tensor) -> Tensor {
    let scores = einsum("s | h, d; t | h, d => s | t -> h", q, k) / 8.0;
    let weights = softmax("... | t -> ...", tril("s | t -> ...", scores, f64::NEG_INFINITY));
    einsum("s | t -> h; t | h, e => s | h, e", weights, v)
}

#[test]
fn attention() {
    check("attention", ["2048 | 8, 64"; 3], |[q, k, v]| causal_attention(&q, &k, &v));
}

#[test]
fn attention_gradient() {
    check("attention_gradient", ["2048 | 8, 64"; 3], |[q, k, v]| {
        square(causal_attention(&q, &k, &v)).sum().grad((&q, &k, &v))
    });
}

#[test]
fn convolution_and_pooling() {
    check("convolution", ["16 | 34, 34, 32", "3, 3, 32 -> 64"], |[x, kernel]| {
        let features = relu(einsum("b | y< + i, x< + j, c; i, j, c -> o => b | y, x, o", (x, kernel)));
        einmax("b | (y, i:2), (x, j:2), o => b | y, x, o", features)
    });
}

#[test]
fn embedding_and_gradient() {
    check("embedding", ["50000, 64", "i32 4096 |"], |[table, tokens]| {
        let rows = take("[v], d; b | => b | d", &table, tokens);
        (square(&rows).sum().grad(&table), rows)
    });
}

#[test]
fn recurrence_and_gradient() {
    check("recurrence", ["128 -> 128", "64 -> 128", "32 | 128", "50, 32 | 64"], |[w, u, h, xs]| {
        let (last, ()) = scan(h, xs, |h, x| (tanh(w.apply(h) + u.apply(x)), ()));
        last.sum().grad((&w, &u))
    });
}

#[test]
fn training_step() {
    check("training_step", ["784 -> 256", "256 -> 10", "128 | 784", "i32 128 |"], |[w1, w2, x, labels]| {
        let loss = cross_entropy(w2.apply(relu(w1.apply(x))), labels);
        let weights = (w1, w2);
        let gradients = loss.grad(&weights);
        (Adam::new(&weights, 1e-3).update(weights, &gradients), loss)
    });
}
