//! Every differentiable operation against finite differences.

use einfach::{lenient, prelude::*};

use crate::check::*;

type Function = fn(&[Tensor]) -> Tensor;

/// The cells of each operand are from `low` to `high`.
struct Row {
    name: &'static str,
    operands: &'static [&'static [usize]],
    low: f64,
    high: f64,
    f: Function,
}

macro_rules! table {
    ($($operands:expr, $low:literal .. $high:literal => |$x:ident| $($f:expr),+;)*) => {
        [$($(Row { name: stringify!($f), operands: &$operands, low: $low, high: $high, f: |$x| $f }),+),*]
    };
}

const ONE: [&[usize]; 1] = [&[5]];
const TWO: [&[usize]; 2] = [&[2, 3], &[3]];
const THREE: [&[usize]; 3] = [&[2, 3], &[3], &[2, 1]];
const MATRIX: [&[usize]; 1] = [&[3, 5]];
const PRODUCT: [&[usize]; 2] = [&[2, 3], &[3, 4]];
const SYSTEM: [&[usize]; 2] = [&[2, 3, 3], &[2, 3, 2]];

fn dominant(a: &Tensor) -> Tensor {
    a + 4.0 * eye(3, DType::F64)
}

fn neighbour_distances(points: &Tensor, queries: &Tensor) -> Tensor {
    let mut index = einfach::NearestNeighbors::new(3);
    index.add(points).unwrap();
    index.query(queries, 2).1
}

#[test]
fn every_operation_matches_finite_differences() {
    let table = table! {
        ONE, -2.0..2.0 => |x| -&x[0], abs(&x[0]), square(&x[0]), cbrt(&x[0]), exp(&x[0]), exp2(&x[0]), expm1(&x[0]),
            erf(&x[0]), erfc(&x[0]), sin(&x[0]), cos(&x[0]), atan(&x[0]), sinh(&x[0]), cosh(&x[0]), tanh(&x[0]),
            asinh(&x[0]), relu(&x[0]), sigmoid(&x[0]), log_sigmoid(&x[0]), softplus(&x[0]), silu(&x[0]), gelu(&x[0]),
            gelu_tanh(&x[0]), pow(&x[0], 3), &x[0] * (sign(&x[0]) + floor(&x[0]) + ceil(&x[0])),
            &x[0] * (round(&x[0]) + trunc(&x[0]));
        ONE, 0.3..3.0 => |x| recip(&x[0]), sqrt(&x[0]), rsqrt(&x[0]), log(&x[0]), log2(&x[0]), log10(&x[0]),
            log1p(&x[0]), acosh(&x[0] + 1.0);
        ONE, -0.8..0.8 => |x| tan(&x[0]), asin(&x[0]), acos(&x[0]), atanh(&x[0]);
        TWO, -2.0..2.0 => |x| &x[0] + &x[1], &x[0] - &x[1], &x[0] * &x[1], minimum(&x[0], &x[1]), maximum(&x[0], &x[1]),
            hypot(&x[0], &x[1]), atan2(&x[0], &x[1]), logaddexp(&x[0], &x[1]), leaky_relu(&x[0], &x[1]),
            elu(&x[0], &x[1]), select(greater(&x[0], 0), &x[0], &x[1]), full_like(&x[0], &x[1]) * &x[0],
            x[0].with_slice(s![1, ..;-1], &x[1]), tril("ij", &x[0], &x[1]), triu_by("ij", &x[0], 1, &x[1]);
        TWO, 0.3..3.0 => |x| &x[0] / &x[1], &x[0] % &x[1], rem_euclid(-&x[0], &x[1]), pow(&x[0], &x[1]);
        THREE, -2.0..2.0 => |x| fma(&x[0], &x[1], &x[2]), clamp(&x[0], &x[1] - 1.0, &x[2] + 1.0);
        MATRIX, -2.0..2.0 => |x| sum("ij=>j", &x[0]), mean("i, 2*o~=+k:3 => i, o", &x[0]), einmax("ij=>i", &x[0]),
            einmin("ij=>j", &x[0]), product("ij=>i", &x[0]), product("i, o=+k:3 => o, i", &x[0]),
            sum_of_squares("ij=>i", &x[0]), l1_norm("ij=>j", &x[0]), l2_norm("ij=>i", &x[0]), logsumexp("ij=>i", &x[0]),
            variance("ij=>i", &x[0]), sample_variance("i, o+k:3 => o", &x[0]), cumsum("i_", &x[0]), cumsum("ij", &x[0]),
            reduce("ij=>i", &x[0], 0.5, |a, b| &a + &b + a * b), softmax("_j", &x[0]), softmax("ij", &x[0]),
            log_softmax("i_", &x[0]), cross_entropy(&x[0], [4, 0, 2]), cross_entropy_each(&x[0], [1, 1, 3]),
            cross_entropy(&x[0], softmax("_j", sin(&x[0]))), sort("_j", &x[0]), sort_descending("i_", &x[0]),
            top_k("_j", &x[0], 2).0, x[0].slice(s![1.., ..;-2]), x[0].compress(1, &[true, false, true, true, false]),
            lenient::take("[i], j; s => s, j", &x[0], vector(&[2, 0, 2, 9])), take("i, [j]; i =>", &x[0], vector(&[4, 0, 4]));
        [&[4, 2], &[3, 2]], -2.0..2.0 => |x| lenient::put("[i], j; s; s, j", &x[0], vector(&[3, 9, 0]), &x[1]),
            put("[i], j; s; s, j", &x[0], vector(&[1, 2, 1]), &x[1]), lenient::put_add("[i], j; s; s, j", &x[0], vector(&[1, -1, 1]), &x[1]);
        PRODUCT, -2.0..2.0 => |x| einsum("ij;jk=>ik", x), outer_sum("ij;jk=>ik", x), tropical("ij;jk=>ik", x),
            min_plus("ij;jk=>ik", x), tropical_first("ij;jk=>ik", x), min_plus_first("ij;jk=>ik", x),
            log_einsum("ij;jk=>ik", x), einmap("ij;jk=>ik", (&x[0], &x[1]), |a, b| tanh(a - b)),
            x[0].with_shape("_ -> _").apply(x[1].slice(s![.., 0])), concat("a, j; j, b => a^b, j", x),
            stack(Batch, [&x[0], &sin(&x[0])]) * x[1].sum();
        SYSTEM, -0.9..0.9 => |x| cholesky(dominant(&x[0])) * x[1].sum(),
            solve_triangular(dominant(&x[0]), &x[1], Triangle::Lower), solve_triangular(dominant(&x[0]), &x[1], Triangle::Upper),
            solve_triangular(dominant(&x[0].slice(s![0, .., ..])), &x[1], Triangle::Lower);
        [&[4, 3]], -2.0..2.0 => |x| neighbour_distances(&noisy(9, &[6, 3]), &x[0]);
    };
    for row in table {
        let operand = |(seed, dims): (usize, &&[usize])| {
            let cells = noise(seed, dims.iter().product()).into_iter().map(|cell| (cell + 1.0) / 2.0);
            data(&cells.map(|cell| row.low + cell * (row.high - row.low)).collect::<Vec<_>>(), dims)
        };
        check_derivatives(row.name, &row.operands.iter().enumerate().map(operand).collect::<Vec<_>>(), row.f);
    }
}

#[test]
fn smooth_functions_are_smooth_at_zero() {
    let table = table! {
        ONE, 0.0..0.0 => |x| sinh(&x[0]), cosh(&x[0]), asinh(&x[0]), atanh(&x[0]), asin(&x[0]), acos(&x[0]),
            softplus(&x[0]), log_sigmoid(&x[0]), gelu(&x[0]), gelu_tanh(&x[0]), silu(&x[0]), hypot(&x[0], 2.0),
            atan2(1.0, &x[0]), atan2(&x[0], 1.0), logaddexp(&x[0], 0.0), pow(&x[0], 2), product("i=>", &x[0] + [0, 0, 1, 1, 1]);
    };
    for row in table {
        check_derivatives(row.name, &[vector(&[0.0f64; 5])], row.f);
    }
}

#[test]
fn stop_gradient_passes_only_the_value() {
    let x = floats(&[3.0]);
    assert_cells(&(&x * stop_gradient(&x)).sum().grad(&x), &[3.0]);
}

#[test]
fn a_narrow_copy_sends_its_gradient_back_widened() {
    for narrow in [DType::F16, DType::BF16] {
        let master = floats(&[1.5, -2.0]);
        let gradient = square(master.cast(narrow)).sum().grad(&master);
        assert_eq!(gradient.dtype().unwrap(), DType::F32);
        assert_cells(&gradient, &[3.0, -4.0]);
    }
}
