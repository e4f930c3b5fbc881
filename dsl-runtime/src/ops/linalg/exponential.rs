//! The exponential of a matrix, by scaling and squaring. It is products alone, so it stays on its device.

use ndarray::s;

use super::matrices::*;
use crate::ops::prelude::*;
use crate::{Tensor, equal, greater, select, stop_gradient};

/// Taylor's series is summed in groups of so many terms. At a norm of 1, the next term is below 10⁻¹⁸.
const GROUP: usize = 4;
const GROUPS: usize = 5;

/// The exponential of each matrix.
#[track_caller]
pub fn expm(a: impl Into<Tensor>) -> Tensor {
    let result = Batch::of_squares(&a.into())
        .map(|(batch, a)| batch.shaped(&exponential(&a, DERIVATIVES), &batch.shape));
    attempted("expm", |error| error, result)
}

/// The greatest sum of the sizes of a column.
fn norms(a: &Tensor) -> Tensor {
    as_factor(&maximum(einmax("b, j => b,", sum("b, i, j => b, j", abs(a))), 0))
}

fn exponential(a: &Tensor, derivatives: usize) -> Tensor {
    with_rule(
        derivatives,
        a.clone(),
        |a| by_squaring(&a),
        |left, a, _, cotangent| {
            // The derivative is a corner of the exponential of a matrix of twice the order.
            let ([_, order, _], size) = (sizes(&a), stop_gradient(norms(&cotangent)));
            let (size, a) = (select(equal(&size, 0), 1, size), adjoint(&a));
            let blocks = above(&beside(&a, &(cotangent / &size)), &beside(&zeros_like(&a), &a));
            exponential(&blocks, left).slice(s![.., ..order, order..]) * size
        },
    )
}

fn by_squaring(a: &Tensor) -> Tensor {
    let norms = norms(a);
    let squarings = select(is_finite(&norms) & greater(&norms, 1), ceil(log2(norms)), 0);
    let mut powers = vec![identities(a), a * exp2(-&squarings)];
    while powers.len() <= GROUP {
        powers.push(times(&powers[powers.len() - 1], &powers[1]));
    }
    let factorial = |of: usize| (1..=of).map(|it| it as f64).product::<f64>();
    let group = |number: usize| -> Tensor {
        (0..GROUP).map(|at| &powers[at] * (1.0 / factorial(GROUP * number + at))).sum()
    };
    let series = (0..GROUPS - 1)
        .rev()
        .fold(group(GROUPS - 1), |sum, number| times(&sum, &powers[GROUP]) + group(number));
    let (result, _) = while_loop(
        (series, squarings),
        |(_, left)| greater(left, 0).any(),
        |(x, left)| (select(greater(&left, 0), times(&x, &x), x), left - 1),
    );
    result
}
