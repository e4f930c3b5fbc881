//! What stands on elimination: LU, linear systems, inverses and determinants.

use ndarray::s;

use super::matrices::*;
use super::orthogonal::singular_factors;
use crate::complex::{complex, conj, imag, real};
use crate::ops::composite::factor::Method;
use crate::ops::prelude::*;
use crate::{
    DType, Error, ErrorKind, Result, Tensor, equal, greater, greater_equal, lenient, less, select,
    stop_gradient,
};

/// The X for which A X = B. A singular matrix is an error of the run, which says which of the batch it is.
///
/// `b` holds vectors if it has one dimension fewer than `a`, or one axis beside its batch axes. Otherwise it holds matrices.
/// The leading dimensions of `a` broadcast to those of `b`, whose shape the result has.
///
/// ```
/// # use einfach::{linalg, prelude::*};
/// assert_eq!(linalg::solve(tensor!([[0.0, 1.0], [2.0, 0.0]]), tensor!([1.0, 3.0])).to_vec::<f32>()?, [1.5, 1.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn solve(a: impl Into<Tensor>, b: impl Into<Tensor>) -> Tensor {
    regular("solve", try_solve(a, b))
}

/// As [`solve`], with a flag for each matrix that tells whether it is regular. If not, its solutions are NaN.
#[track_caller]
pub fn try_solve(a: impl Into<Tensor>, b: impl Into<Tensor>) -> (Tensor, Tensor) {
    let (a, b) = (a.into(), b.into());
    let results = Batch::of_squares(&a).and_then(|(batch, a)| {
        let (x, is_regular) = with_sides(&batch, &a, &b, |a, b| solved(a, b, DERIVATIVES))?;
        Ok((x, batch.restore(&is_regular)))
    });
    attempted("solve", |error| (error.clone(), error), results)
}

/// The inverse. A singular matrix is an error of the run.
#[track_caller]
pub fn inv(a: impl Into<Tensor>) -> Tensor {
    regular("inv", try_inv(a))
}

/// As [`inv`], with the flags of [`try_solve`].
#[track_caller]
pub fn try_inv(a: impl Into<Tensor>) -> (Tensor, Tensor) {
    let results = Batch::of_squares(&a.into()).map(|(batch, a)| {
        let (inverse, is_regular) = solved(&a, &identities(&a), DERIVATIVES);
        (batch.shaped(&inverse, &batch.shape), batch.restore(&is_regular))
    });
    attempted("inv", |error| (error.clone(), error), results)
}

/// `x`, once a check has found every flag true.
#[track_caller]
fn regular(name: &str, (x, flags): (Tensor, Tensor)) -> Tensor {
    let Ok(shape) = flags.shape() else { return x };
    let which = if shape.rank() == 0 { "the matrix" } else { "matrix {} of the batch" };
    let numbers = range(shape.cells())
        .require(flags.reshape([shape.cells()]), &format!("in `{name}`: {which} is singular"));
    select(greater_equal(numbers, 0).all(), &x, 0)
}

/// Gives `work` the matrices and their right-hand sides, and its first result the shape of those, with its own rows.
#[track_caller]
pub(super) fn with_sides<T>(
    batch: &Batch,
    a: &Tensor,
    b: &Tensor,
    work: impl FnOnce(&Tensor, &Tensor) -> (Tensor, T),
) -> Result<(Tensor, T)> {
    let (shape, [_, rows, unknowns], own) = (b.shape()?, sizes(a), batch.leading());
    let are_vectors =
        shape.rank() + 1 == batch.shape.rank() || shape.rank() == shape.row(crate::Kind::Batch).len() + 1;
    let axis = shape.rank().wrapping_sub(if are_vectors { 1 } else { 2 });
    let fits = |leading: &[usize]| {
        own.iter().rev().zip(leading.iter().rev()).all(|(own, size)| own == size || *own == 1)
    };
    if shape.dims().get(axis) != Some(&rows) || own.len() > axis || !fits(&shape.dims()[..axis]) {
        let message =
            format!("the matrices are `{}`, and do not fit the right-hand sides, `{shape}`", batch.shape);
        return Err(Error::new(ErrorKind::Argument, message));
    }
    // The sides that share a matrix are further columns of its system.
    let (leading, columns) = (&shape.dims()[..axis], shape.dims()[axis + 1..].iter().product::<usize>());
    let is_own = |at: &usize| (at + own.len()).checked_sub(axis).is_some_and(|at| own[at] != 1);
    let (kept, shared): (Vec<usize>, Vec<usize>) = (0..axis).partition(is_own);
    let labels = |axes: &[usize]| String::from_iter(axes.iter().map(|axis| format!("a{axis},")));
    let sizes_of = |axes: &[usize]| Vec::from_iter(axes.iter().map(|&axis| leading[axis]));
    let [given, sorted] = [
        format!("{} i, j", labels(&Vec::from_iter(0..axis))),
        format!("{} i, {} j", labels(&kept), labels(&shared)),
    ];
    let sides =
        einsum(format!("{given} => {sorted}"), b.widened().reshape([leading, &[rows, columns]].concat()));
    let (x, rest) = work(
        a,
        &sides.reshape([own.iter().product(), rows, sizes_of(&shared).iter().product::<usize>() * columns]),
    );
    let x = einsum(
        format!("{sorted} => {given}"),
        x.reshape([sizes_of(&kept), vec![unknowns], sizes_of(&shared), vec![columns]].concat()),
    );
    let axes = crate::tensor::composite::axes_of(&shape).enumerate();
    let result = crate::tensor::composite::shape_of(
        axes.map(|(at, own)| if at == axis { (own.0, unknowns) } else { own }),
    );
    Ok((if b.has_kinds() { x.reshape(result) } else { crate::inference::wrapped(&x, result.dims()) }, rest))
}

/// The solutions, and the flags.
pub(super) fn solved(a: &Tensor, b: &Tensor, derivatives: usize) -> (Tensor, Tensor) {
    let ([_, order, columns], whole) = (sizes(b), beside(a, b));
    let forward = |whole: Tensor| {
        let [x, flag] = factored(Method::Solve, &whole, [&[order, columns], &[]]);
        (x, greater(real(flag), 0))
    };
    with_rule(derivatives, whole, forward, |left, whole, (x, is_regular), (cotangent, _)| {
        let of_b = solved(&adjoint(&whole.slice(s![.., .., ..order])), &cotangent, left).0;
        // A flagged matrix whose solution is not used must not spoil the gradient of the others.
        let is_idle = as_factor(&(!is_regular & all("b, i, j => b,", equal(&cotangent, 0))));
        select(is_idle, 0, beside(&-times(&of_b, &adjoint(&x)), &of_b))
    })
}

/// `b` times the inverse of the adjoint of `a`.
pub(super) fn over_adjoint(b: &Tensor, a: &Tensor, derivatives: usize) -> Tensor {
    adjoint(&solved(a, &adjoint(b), derivatives).0)
}

/// The order of the rows, L and U, such that `a` with its rows in that order is L U.
///
/// L has ones on its diagonal, and as many columns as U has rows: the lesser of the sizes of `a`.
#[track_caller]
pub fn lu(a: impl Into<Tensor>) -> (Tensor, Tensor, Tensor) {
    let results = Batch::of(&a.into()).map(|(batch, a)| {
        let [_, m, n] = sizes(&a);
        let k = m.min(n);
        let forward = |a: Tensor| {
            let [both, order] = factored(Method::Lu, &a, [&[m, n], &[m]]);
            let lower =
                select(less(diagonals(m, k), 0), both.slice(s![.., .., ..k]), equal(diagonals(m, k), 0));
            (
                real(order).cast(DType::I32),
                lower,
                select(less(diagonals(k, n), 0), 0, both.slice(s![.., ..k, ..])),
            )
        };
        let (order, l, u) = with_rule(DERIVATIVES, a, forward, |left, a, (order, l, u), (_, of_l, of_u)| {
            let (square_l, square_u) = (l.slice(s![.., ..k, ..]), u.slice(s![.., .., ..k]));
            let right = solved(&adjoint(&square_l), &of_u.slice(s![.., .., k..]), left).0;
            let below = over_adjoint(&of_l.slice(s![.., k.., ..]), &square_u, left);
            let of_l = of_l.slice(s![.., ..k, ..]) - times(&right, &adjoint(&u.slice(s![.., .., k..])));
            let of_u = of_u.slice(s![.., .., ..k]) - times(&adjoint(&l.slice(s![.., k.., ..])), &below);
            let is_lower = less(diagonals(k, k), 0);
            let inner =
                select(is_lower, times(&adjoint(&square_l), &of_l), times(&of_u, &adjoint(&square_u)));
            let corner = over_adjoint(&solved(&adjoint(&square_l), &inner, left).0, &square_u, left);
            let whole = if m > n { above(&corner, &below) } else { beside(&corner, &right) };
            lenient::put("b, [i], j; b, r; b, r, j", zeros_like(a), order, whole)
        });
        (batch.restore(&order), batch.restore(&l), batch.restore(&u))
    });
    attempted("lu", |error| (error.clone(), error.clone(), error), results)
}

/// The pivots, and the sign of the order of the rows.
fn pivots(a: &Tensor) -> (Tensor, Tensor) {
    let [_, n, _] = sizes(a);
    let [both, _, sign] = factored(Method::Lu, a, [&[n, n], &[n], &[]]);
    (einsum("b, i, i => b, i", both), sign)
}

fn sign_and_log(a: &Tensor, derivatives: usize) -> (Tensor, Tensor) {
    let forward = |a: Tensor| {
        let (pivots, parity) = pivots(&a);
        let sign = match a.ty().is_complex() {
            true => crate::complex::polar(
                all("b, i => b,", &pivots),
                sum("b, i => b,", crate::complex::angle(&pivots)),
            ),
            false => product("b, i => b,", sign(&pivots)),
        };
        (sign * parity, sum("b, i => b,", log(abs(pivots))))
    };
    with_rule(derivatives, a.clone(), forward, |left, a, (sign, _), (of_sign, of_log)| {
        let factor = if a.ty().is_complex() { complex(of_log, imag(of_sign * conj(sign))) } else { of_log };
        solved(&adjoint(&a), &(identities(&a) * as_factor(&factor)), left).0
    })
}

/// The sign of the determinant, which is of size 1 or 0, and the logarithm of its size.
#[track_caller]
pub fn slogdet(a: impl Into<Tensor>) -> (Tensor, Tensor) {
    let results = Batch::of_squares(&a.into()).map(|(batch, a)| {
        let (sign, log) = sign_and_log(&a, DERIVATIVES);
        (batch.restore(&sign), batch.restore(&log))
    });
    attempted("slogdet", |error| (error.clone(), error), results)
}

/// The determinant. Its gradient is finite at singular matrices too.
#[track_caller]
pub fn det(a: impl Into<Tensor>) -> Tensor {
    let result = Batch::of_squares(&a.into()).map(|(batch, a)| {
        let forward = |a: Tensor| {
            let (pivots, parity) = pivots(&a);
            let size = product("b, i => b,", if a.ty().is_complex() { abs(&pivots) } else { pivots });
            size * if a.ty().is_complex() { sign_and_log(&a, 0).0 } else { parity }
        };
        batch.restore(&with_rule(DERIVATIVES, a, forward, |left, a, det, cotangent| {
            let (inverse, is_regular) = solved(&adjoint(&a), &identities(&a), left);
            let scaled = || select(as_factor(&is_regular), &inverse, 0) * as_factor(&conj(&det));
            let mended = || select(as_factor(&is_regular), scaled(), cofactors(&a, left));
            cond(is_regular.all(), scaled, mended) * as_factor(&cotangent)
        }))
    });
    attempted("det", |error| error, result)
}

/// Their conjugates, from the singular values, each of which gives way to the product of the others.
fn cofactors(a: &Tensor, derivatives: usize) -> Tensor {
    let ([_, n, _], (u, values, vh)) = (sizes(a), singular_factors(a, derivatives));
    let others = product("b, i, j => b, i", select(equal(diagonals(n, n), 0), 1, as_row(&values)));
    let turn = sign_and_log(&stop_gradient(times(&u, &vh)), 0).0;
    times(&(u * as_row(&others)), &vh) * as_factor(&conj(turn))
}
