//! Cholesky factors and triangular systems, by multiplying back.

use einfach::linalg::try_cholesky;
use einfach::prelude::*;

use crate::check::*;

/// Lower triangles with a strong positive diagonal.
fn triangles(count: usize, order: usize) -> Tensor {
    (tril("_ij", noisy(1, &[count, order, order]), 0) / order as f64 + 2.0 * eye(order, DType::F64))
        .eval()
        .unwrap()
}

#[test]
fn cholesky_recovers_the_factor() {
    for order in [1, 2, 7, 64, 65, 150] {
        let factor = triangles(2, order);
        let matrices = einsum("bik;bjk=>bij", (&factor, &factor)).eval().unwrap();
        assert_close(&cholesky(&matrices), &values(&factor), 1e-13);
        assert_close(&cholesky(matrices.cast(DType::F32)), &values(&factor), 1e-5);
    }
}

#[test]
fn a_matrix_that_is_not_positive_definite_is_named_or_flagged() {
    let matrices =
        typed(&[4.0, 0.0, 0.0, 9.0, 1.0, 2.0, 2.0, 1.0, 1.0, 1.0, 1.0, 1.0], &[3, 2, 2], DType::F16);
    assert_refused(cholesky(&matrices), &["matrix 2 of the batch", "positive definite"]);
    let (factors, flags) = try_cholesky(matrices);
    assert_cells(&flags, &[1.0, 0.0, 0.0]);
    assert_cells(&factors, &[2.0, 0.0, 0.0, 3.0, NAN, 0.0, NAN, NAN, NAN, 0.0, NAN, NAN]);
    let early_failure = eye(100, DType::F32).to(&DEVICE).with_slice(s![3, 3], -1.0);
    assert_cells(&is_nan(try_cholesky(early_failure).0).sum(), &[5050.0]);
}

#[test]
fn solving_undoes_multiplying_and_reads_one_triangle() {
    for (order, columns) in [(1, 1), (5, 3), (130, 2)] {
        let (lower, x) = (triangles(2, order), noisy(2, &[2, order, columns]));
        let upper = einsum("bij=>bji", &lower);
        for (a, soiled, triangle) in [
            (&lower, tril("_ij", &lower, NAN), Triangle::Lower),
            (&upper, triu("_ij", &upper, NAN), Triangle::Upper),
        ] {
            let b = einsum("bij;bjk=>bik", (a, &x));
            assert_close(&solve_triangular(&soiled, &b, triangle), &values(&x), 1e-13);
            assert_close(
                &solve_triangular(&soiled, b.slice(s![.., .., 0]), triangle),
                &values(&x.slice(s![.., .., 0])),
                1e-13,
            );
            let shared = einsum("1ij;bjk=>bk|i", (a, &x));
            let solved = solve_triangular(soiled.slice(s![1, .., ..]), shared, triangle);
            assert_close(&solved, &values(&einsum("bjk=>bkj", &x)), 1e-13);
        }
    }
}

#[test]
fn a_blocked_factor_has_the_gradient_of_a_log_determinant() {
    let factor = triangles(1, 200).slice(s![0, .., ..]);
    let matrix = einsum("ik;jk=>ij", (&factor, &factor)).eval().unwrap();
    let inverse = (2.0 * log(einsum("ii=>i", cholesky(&matrix))).sum()).grad(&matrix);
    assert_close(&einsum("ij;jk=>ik", (inverse, &matrix)), &values(&eye(200, DType::F64)), 1e-12);
    // The squares of a factor add up to the trace.
    assert_close(&square(cholesky(&matrix)).sum().grad(&matrix), &values(&eye(200, DType::F64)), 1e-12);
}

#[test]
fn empty_and_misshapen_matrices() {
    assert_cells(&cholesky(zeros([3, 0, 0], DType::F32)), &[]);
    assert_cells(&solve_triangular(eye(2, DType::F32), zeros([2, 0], DType::F32), Triangle::Lower), &[]);
    assert_refused(cholesky(eye(1 << 20, DType::F32)), &["at most 65536 rows"]);
    assert_refused(cholesky(zeros([2, 3], DType::F32)), &["square", "`2,3`"]);
    assert_refused(
        solve_triangular(eye(2, DType::F32), zeros([3], DType::F32), Triangle::Lower),
        &["`2,2`", "`3`"],
    );
}
