//! The factorisations with orthonormal factors, and what stands on them.

use ndarray::s;

use super::matrices::*;
use super::systems::{over_adjoint, with_sides};
use crate::complex::real;
use crate::ops::composite::factor::Method;
use crate::ops::prelude::*;
use crate::{Tensor, equal, greater, less, select, stop_gradient};

/// Q with orthonormal columns, and an upper triangular R whose diagonal is real and not negative. They share the lesser of
/// the sizes of `a`. The gradient needs full rank.
#[track_caller]
pub fn qr(a: impl Into<Tensor>) -> (Tensor, Tensor) {
    let results = Batch::of(&a.into()).map(|(batch, a)| {
        let [_, m, n] = sizes(&a);
        let k = m.min(n);
        let forward = |a: Tensor| factored(Method::Qr, &a, [&[m, k], &[k, n]]);
        let [q, r] = with_rule(DERIVATIVES, a, forward, |left, a, [q, r], [of_q, of_r]| {
            let (square, of_rest) = (r.slice(s![.., .., ..k]), of_r.slice(s![.., .., k..]));
            let of_q = of_q + times(&a.slice(s![.., .., k..]), &adjoint(&of_rest));
            let inner = times(&square, &adjoint(&of_r.slice(s![.., .., ..k]))) - times(&adjoint(&of_q), &q);
            let mirrored = select(less(diagonals(k, k), 0), &inner, adjoint(&inner));
            let hermitian = select(equal(diagonals(k, k), 0), real(inner), mirrored);
            beside(&over_adjoint(&(of_q + times(&q, &hermitian)), &square, left), &times(&q, &of_rest))
        });
        (batch.restore(&q), batch.restore(&r))
    });
    attempted("qr", |error| (error.clone(), error), results)
}

/// `1 / x`, and 0 where that is lost in the rounding of the greatest of `values`.
fn guarded_inverse(x: Tensor, values: &Tensor) -> Tensor {
    let noise = as_factor(&einmax("b, i => b,", abs(stop_gradient(values)))) * (4.0 * epsilon(values));
    let counts = greater(abs(&x), noise);
    select(&counts, 1.0 / select(&counts, x, 1), 0)
}

fn with_diagonal(matrices: Tensor, diagonal: &Tensor) -> Tensor {
    let [_, order, _] = sizes(&matrices);
    matrices + select(equal(diagonals(order, order), 0), as_row(diagonal), 0)
}

/// Twice the part of a matrix that its adjoint negates.
fn skew(a: &Tensor) -> Tensor {
    a - adjoint(a)
}

/// The eigenvalues of (A + Aᴴ) / 2 in rising order, and its eigenvectors as columns.
///
/// No gradient turns two vectors of equal values into each other.
#[track_caller]
pub fn eigh(a: impl Into<Tensor>) -> (Tensor, Tensor) {
    let results = Batch::of_squares(&a.into()).map(|(batch, a)| {
        let [_, n, _] = sizes(&a);
        let forward = |a: Tensor| {
            let [values, vectors] = factored(Method::Eigh, &a, [&[n], &[n, n]]);
            (real(values), vectors)
        };
        let hermitian = 0.5 * &a + 0.5 * adjoint(&a);
        let (values, vectors) = with_rule(DERIVATIVES, hermitian, forward, |_, _, (w, v), (of_w, of_v)| {
            let turns =
                0.5 * skew(&times(&adjoint(&v), &of_v)) * guarded_inverse(as_row(&w) - as_column(&w), &w);
            times(&times(&v, &with_diagonal(turns, &of_w)), &adjoint(&v))
        });
        (batch.restore(&values), batch.restore(&vectors))
    });
    attempted("eigh", |error| (error.clone(), error), results)
}

/// U, the singular values in falling order, and Vᴴ. They share the lesser of the sizes of `a`.
///
/// No gradient turns two pairs of vectors of equal values into each other.
#[track_caller]
pub fn svd(a: impl Into<Tensor>) -> (Tensor, Tensor, Tensor) {
    let results = Batch::of(&a.into()).map(|(batch, a)| {
        let (u, values, vh) = singular_factors(&a, DERIVATIVES);
        (batch.restore(&u), batch.restore(&values), batch.restore(&vh))
    });
    attempted("svd", |error| (error.clone(), error.clone(), error), results)
}

pub(super) fn singular_factors(a: &Tensor, derivatives: usize) -> (Tensor, Tensor, Tensor) {
    let [_, m, n] = sizes(a);
    let k = m.min(n);
    let forward = |a: Tensor| {
        let [u, values, vh] = factored(Method::Svd, &a, [&[m, k], &[k], &[k, n]]);
        (u, real(values), vh)
    };
    with_rule(derivatives, a.clone(), forward, |_, _, (u, s, vh), (of_u, of_s, of_vh)| {
        let (along_u, along_v) = (times(&adjoint(&u), &of_u), times(&of_vh, &adjoint(&vh)));
        let (of_left, of_right) = (skew(&along_u), -skew(&along_v));
        let together = (&of_left + &of_right) * guarded_inverse(as_row(&s) - as_column(&s), &s);
        let apart = (of_left - of_right) * guarded_inverse(as_row(&s) + as_column(&s), &s);
        let mut inner = times(&with_diagonal(0.5 * (together + apart), &of_s), &vh);
        if n > k {
            inner += (of_vh - times(&along_v, &vh)) * guarded_inverse(as_column(&s), &s);
        }
        let within = times(&u, &inner);
        if m > k {
            within + times(&((of_u - times(&u, &along_u)) * guarded_inverse(as_row(&s), &s)), &vh)
        } else {
            within
        }
    })
}

/// The pseudo-inverse. Singular values below the greatest times ε and the greater size of the matrix count as 0.
#[track_caller]
pub fn pinv(a: impl Into<Tensor>) -> Tensor {
    attempted(
        "pinv",
        |error| error,
        Batch::of(&a.into()).map(|(batch, a)| batch.restore(&pseudo_inverse(&a))),
    )
}

/// Its own rule holds where singular values repeat.
fn pseudo_inverse(a: &Tensor) -> Tensor {
    let [_, m, n] = sizes(a);
    let forward = |a: Tensor| {
        let (u, values, vh) = singular_factors(&a, 0);
        let least = einmax("b, i => b, 0", &values) * (m.max(n) as f64 * epsilon(&values));
        let inverses = select(greater(&values, least) | is_nan(&values), 1.0 / values, 0);
        times(&(adjoint(&vh) * as_row(&inverses)), &adjoint(&u))
    };
    with_rule(DERIVATIVES, a.clone(), forward, |_, a, p, cotangent| {
        let (ph, turned) = (adjoint(&p), adjoint(&cotangent));
        let (left, right) = (times(&turned, &times(&p, &ph)), times(&ph, &times(&p, &turned)));
        let outside = &left - times(&a, &times(&p, &left)) + &right - times(&times(&right, &p), &a);
        outside - times(&ph, &times(&cotangent, &ph))
    })
}

/// The X of least norm among those for which A X is nearest to B. `b` is as for [`solve`](super::solve), and the rank as
/// for [`pinv`].
#[track_caller]
pub fn lstsq(a: impl Into<Tensor>, b: impl Into<Tensor>) -> Tensor {
    let (a, b) = (a.into(), b.into());
    let solved = |(batch, a)| with_sides(&batch, &a, &b, |a, b| (times(&pseudo_inverse(a), b), ()));
    attempted("lstsq", |error| error, Batch::of(&a).and_then(solved).map(|results| results.0))
}
