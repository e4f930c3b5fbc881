//! Each name that the macro knows is in the prelude, takes the arguments that the macro passes, and has
//! the shape that the macro expects: every result is declared, which is checked at compile time and at run time.

use einfach::lenient;
use einfach::prelude::*;

/// Calls each name on the same arguments, which compiles only if the macro clones them.
macro_rules! calls {
    ($called:ident; $($shape:literal: [$($($name:ident)::+),+] $arguments:tt;)+) => {
        tensor! {$($(
            let result: Tensor<$shape> = $($name)::+ $arguments;
            let name = [$(stringify!($name)),+].join("::");
            assert!(result.shape().is_ok(), "{name}: {:?}", result.shape());
            $called.push(name);
        )+)+}
    };
}

#[test]
fn the_names_agree_with_the_prelude() {
    let mut called = vec!["top_k".to_owned(), "dim".to_owned()];
    let (key, float) = (Key::new(0), DType::F32);
    let (x, ids, square_matrix) = (ones("2 | 3", float), zeros("2 |", DType::I32), eye(3, float));
    calls! {
        called;
        "2 | 3": [
            abs, sign, floor, ceil, round, trunc, square, recip, sqrt, rsqrt, cbrt, exp, exp2, expm1, log, log2, log10, log1p,
            sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, erf, erfc, sigmoid, log_sigmoid, relu,
            gelu, gelu_tanh, silu, softplus, is_nan, is_finite, is_infinite, stop_gradient, zeros_like, ones_like, stretch
        ](x);
        "2 | 3": [
            pow, minimum, maximum, atan2, hypot, logaddexp, rem_euclid, leaky_relu, elu,
            equal, not_equal, less, less_equal, greater, greater_equal
        ](ids, x);
        "2 | 3": [select, clamp, fma](ids, x, ids);
        "2 | 3": [full_like](x, 2.0);
        "3": [
            einmax, einmin, einmax_first, einmin_first, sum, product, sum_of_squares, l1_norm, l2_norm, logsumexp,
            variance, sample_variance, any, all
        ]("b|c=>c", x);
        "3, 3": [einsum, outer_sum, tropical, tropical_first, min_plus, min_plus_first, log_einsum, mean]("b|i;b|j=>ij", x, x);
        "3, 3": [select_by]("b|;b|i;b|j=>ij", ids, x, x);
        "3, 3": [einmap]("b|i;b|j=>ij", x, x, |a, b| a - b);
        "2 | 6": [concat]("b|i;b|j=>b|i^j", x, x);
        "3": [reduce]("b|c=>c", x, 0.0, |a, b| a + b);
        "2 | 3": [softmax, log_softmax, cumsum, sort, sort_descending, argsort, argsort_descending]("... | c", x);
        "2 | 3": [tril, triu]("b | c", x, 0.0);
        "2 | 3": [tril_by, triu_by]("b | c", x, 1, 0.0);
        "2 |": [argmax, argmin]("... | c", x);
        "2 |": [in_top_k]("... | c", x, ids, 2);
        "2 |": [categorical, categorical_probs]("... | c", key, x);
        "2 |": [take, lenient::take]("b | [c]; b | => b |", x, ids);
        "2 | 3": [put, put_add, lenient::put, lenient::put_add]("b | [c]; b |; b |", x, ids, ids);
        "2 | 2, 3": [stack](Output, [x, x]);
        "": [cross_entropy](x, ids);
        "2 |": [cross_entropy_each](x, ids);
        "3, 3": [cholesky](square_matrix);
        "3, 3": [solve_triangular](square_matrix, square_matrix, Triangle::Lower);
        "2 | 5": [one_hot](ids, 5, float);
        "4 | 1": [zeros, ones]("4 | 1", float);
        "4 | 1": [full]("4 | 1", 2.0, float);
        "4 | 1": [normal](key, "4 | 1", float);
        "4 | 1": [uniform](key, "4 | 1", 0..9, float);
        "4 | 1": [randint](key, "4 | 1", 0..9, DType::I32);
        "2 | 3": [bernoulli](key, "2 | 3", x);
        "4": [permutation](key, 4);
    }
    tensor! {
        let (best, _): (Tensor<"2 | k">, Tensor<"2 | k">) = top_k("... | c", x, 2);
        let count = dim(k) + zeros_like(best);
    }
    assert_eq!(count.shape().unwrap(), "2|2");

    let rows = include_str!("../book/src/macro.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `(")?.split_once(")` | "));
    let mut listed: Vec<_> = rows.flat_map(|(_, names)| names.split('`').skip(1).step_by(2)).collect();
    listed.sort_unstable();
    called.sort_unstable();
    assert_eq!(called, listed);
}
