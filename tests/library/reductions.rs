//! Reductions, softmax and cross-entropy.

use einfach::prelude::*;

use crate::check::*;

fn average(cells: &[f64]) -> f64 {
    cells.iter().sum::<f64>() / cells.len() as f64
}

fn spread(cells: &[f64]) -> f64 {
    cells.iter().map(|cell| (cell - average(cells)).powi(2)).sum()
}

fn log_of_total(cells: &[f64]) -> f64 {
    cells.iter().map(|cell| cell.exp()).sum::<f64>().ln()
}

#[test]
fn reductions_match_their_definitions_along_either_axis() {
    type Row = (fn(&str, &Tensor) -> Tensor, fn(&[f64]) -> f64);
    let table: [Row; _] = [
        (|spec, x| sum(spec, x), |row| row.iter().sum()),
        (|spec, x| product(spec, x + 1.0), |row| row.iter().map(|cell| cell + 1.0).product()),
        (|spec, x| sum_of_squares(spec, x), |row| row.iter().map(|cell| cell * cell).sum()),
        (|spec, x| l1_norm(spec, x), |row| row.iter().map(|cell| cell.abs()).sum()),
        (|spec, x| l2_norm(spec, x), |row| row.iter().map(|cell| cell * cell).sum::<f64>().sqrt()),
        (|spec, x| logsumexp(spec, x), log_of_total),
        (|spec, x| variance(spec, x), |row| spread(row) / row.len() as f64),
        (|spec, x| sample_variance(spec, x), |row| spread(row) / (row.len() - 1) as f64),
        (|spec, x| any(spec, greater(x, 0.9)), |row| row.iter().any(|&cell| cell > 0.9).into()),
        (|spec, x| all(spec, less(x, 0.9)), |row| row.iter().all(|&cell| cell < 0.9).into()),
    ];
    for length in [1, 2, 23, 64] {
        let (cells, x) = (noise(1, 5 * length), noisy(1, &[5, length]));
        let transposed = einsum("ij=>ji", &x).eval().unwrap();
        for (reduction, definition) in table {
            let wanted = Vec::from_iter(cells.chunks(length).map(definition));
            assert_close(&reduction("ij=>i", &x), &wanted, 1e-13);
            assert_close(&reduction("ji=>i", &transposed), &wanted, 1e-13);
        }
    }
}

#[test]
fn variance_survives_a_large_mean_and_skips_padding() {
    assert_cells(&variance("i=>", floats(&[1e6 - 1.0, 1e6 + 1.0])), &[1.0]);
    assert_cells(&variance("o=+k:3 => o", floats(&[0.0, 6.0, 12.0])), &[9.0, 24.0, 9.0]);
}

#[test]
fn product_follows_its_spec() {
    let x = data(&[1, 2, 3, 4, 5, 6], &[2, 3]);
    assert_cells(&product("ij=>j0", &x), &[4.0, 10.0, 18.0]);
    assert_cells(&product("i, j => (j, i)", &x), &[1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    assert_cells(&product("1, o=+k:3 => o", &x), &[20.0, 120.0, 30.0]);
    assert_cells(&product("ij=>", &x), &[720.0]);
    assert_refused(product("ij=>ii", &x), &["distinct labels"]);
    assert_refused(product("i, j => i+j", &x), &["distinct labels"]);
}

#[test]
fn reduce_keeps_the_order_and_uses_its_start_once() {
    // Joins decimal numbers, each kept as digits × 100 + their count.
    let join = |a: Tensor, b: Tensor| (&a / 100 * pow(10, &b % 100) + &b / 100) * 100 + a % 100 + b % 100;
    for length in 0..=13 {
        let digits = Vec::from_iter((1..=length).map(|at: i64| at % 10));
        let joined = reduce("i=>", vector(&digits) * 100 + 1, 901, join) / 100;
        assert_eq!(joined.item::<i64>().unwrap(), digits.iter().fold(9, |number, digit| number * 10 + digit));
    }
    let modulus = data(&[7], &[]);
    assert_cells(&reduce("i=>", vector(&[3, 4, 5]), 1, |a, b| a * b % &modulus), &[4.0]);
    assert_cells(&reduce("o=+k:3 => o", vector(&[true, true, false]), false, |a, b| a ^ b), &[0.0, 0.0, 1.0]);
    assert_refused(reduce("i=>", vector(&[1]), 0, |a, b| (a + b) * 0.5), &["i32", "f32"]);
    assert_refused(reduce("i=>", vector(&[1]), vector(&[1]), |a, b| a + b), &["scalars"]);
}

#[test]
fn cumsum_runs_along_each_named_label() {
    let x = data(&[1, 2, 3, 4, 5, 6], &[2, 3]);
    assert_cells(&cumsum("_j", &x), &[1.0, 3.0, 6.0, 4.0, 9.0, 15.0]);
    assert_cells(&cumsum("ij", &x), &[1.0, 3.0, 6.0, 5.0, 12.0, 21.0]);
    assert_cells(&cumsum("i", vector(&[true, false, true])), &[1.0, 1.0, 2.0]);
}

#[test]
fn softmax_and_cross_entropy_match_their_definitions() {
    let (rows, classes, labels) = (4, 37, [36i64, 0, 17, 17]);
    let cells = Vec::from_iter(noise(2, rows * classes).iter().map(|cell| (cell * 80.0).round() / 8.0));
    let logs =
        Vec::from_iter(cells.chunks(classes).flat_map(|row| row.iter().map(|cell| cell - log_of_total(row))));
    let losses =
        Vec::from_iter(labels.iter().enumerate().map(|(row, &label)| -logs[row * classes + label as usize]));
    let probabilities = Vec::from_iter(logs.iter().map(|log| log.exp()));
    // A shift changes nothing, though its exponential would overflow.
    for (dtype, shift, tolerance) in
        [(DType::F64, 1e4, 1e-14), (DType::F32, 1e3, 1e-6), (DType::F16, 100.0, 1e-3)]
    {
        let x = typed(&cells, &[rows, classes], dtype).rebatch() + shift;
        assert_close(&softmax("... | v", &x), &probabilities, tolerance);
        assert_close(&log_softmax("... | v", &x), &logs, tolerance);
        assert_close(&cross_entropy_each(&x, vector(&labels)), &losses, tolerance);
        assert_close(&cross_entropy(&x, vector(&labels).rebatch()), &[average(&losses)], tolerance);
        assert_close(
            &cross_entropy(&x, one_hot(vector(&labels), classes, dtype)),
            &[average(&losses)],
            tolerance,
        );
        let some = vector(&[-100i64, -100, 17, 17]);
        assert_close(&cross_entropy_each(&x, &some), &[0.0, 0.0, losses[2], losses[3]], tolerance);
        assert_close(&cross_entropy(&x, &some), &[average(&losses[2..])], tolerance);
        assert_eq!(cross_entropy(&x, vector(&labels)).dtype().unwrap(), dtype.arithmetic());
    }
}

#[test]
fn cross_entropy_allows_masked_classes() {
    let logits = floats(&[0.0, -INF, 0.0]);
    for labels in [Tensor::from(2), floats(&[0.0, 0.0, 1.0])] {
        let loss = cross_entropy(&logits, labels);
        assert_close(&loss, &[2f64.ln()], 1e-6);
        assert_cells(&loss.grad(&logits), &[0.5, 0.0, -0.5]);
    }
}

#[test]
fn a_side_infers_shapes_both_ways() {
    assert_shape(&softmax("b | v", noisy(0, &[2, 3])), "2|3");
    assert_cells(&(softmax("v", zeros(.., DType::F32)) * floats(&[4.0, 8.0])), &[2.0, 4.0]);
}

#[test]
fn bad_losses_and_sides_are_named() {
    let logits = noisy(0, &[2, 3]).rebatch();
    assert_refused(cross_entropy(&logits, vector(&[0, 1, 2])), &["`2|3`", "`3`"]);
    assert_refused(cross_entropy(&logits, floats(&[0.0, 1.0])), &["probabilities", "cast"]);
    assert_refused(cross_entropy(1.0, 0), &["output axis"]);
    assert_refused(softmax("v", &logits), &["batch"]);
    assert_refused(softmax("b | v:4", &logits), &["4", "3"]);
    assert_refused(softmax("b | 2*v", &logits), &["only labels"]);
    assert_refused(softmax("v | v", &logits), &["twice"]);
}
