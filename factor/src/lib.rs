//! Factorisations of batches of row-major matrices, on `faer`.
//!
//! This crate is an implementation detail of `einfach`. Its functions are not generic, so `faer` is compiled once, here.
//! Each takes one matrix after another, and writes the factors of each one after another.

mod lu;

use std::sync::{Mutex, PoisonError};
use std::thread;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use faer::traits::ComplexField;
use faer::{MatRef, Side};
use num_complex::{Complex64, ComplexFloat};

/// The multiply-adds that repay starting a thread.
const WORTH_A_THREAD: usize = 1 << 18;

/// What is made of a matrix of `m` rows and `n` columns, of which the lesser is `k`.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    /// L below the diagonal and U, as `m × n`; for each of their rows, that of the matrix; and the sign of that order.
    Lu,
    /// Of `[A | B]` with A square, the X of `A X = B`, and then 1. If A is singular, NaN and then 0.
    Solve,
    /// Q as `m × k`, and R as `k × n`, whose diagonal is real and not negative.
    Qr,
    /// Of a Hermitian matrix, the eigenvalues in rising order, and the eigenvectors as columns.
    Eigh,
    /// U as `m × k`, the singular values in falling order, and Vᴴ as `k × n`.
    Svd,
}

/// `f64` or `Complex64`.
trait Cell: ComplexField<Real = f64> + ComplexFloat<Real = f64> + Pod + From<f64> + Send + Sync {
    fn of(real: f64) -> Self {
        real.into()
    }
}

impl Cell for f64 {}
impl Cell for Complex64 {}

/// Factors the matrices of `input`, which have `f64` or pairs of them as cells. Where a matrix has a
/// cell that is not finite, its factors are NaN.
pub fn factor(
    method: Method,
    is_complex: bool,
    [count, rows, columns]: [usize; 3],
    input: &[u8],
    output: &mut [u8],
) {
    if output.is_empty() {
        return;
    }
    let each = input.len() / count;
    let chunks =
        (0..count).map(|at| &input[at * each..][..each]).zip(output.chunks_mut(output.len() / count));
    let work = count.saturating_mul(rows * columns).saturating_mul(rows.min(columns)) / WORTH_A_THREAD;
    let threads =
        if work.min(count) > 1 { thread::available_parallelism().map_or(1, usize::from) } else { 1 };
    let (threads, left) = (threads.min(work).clamp(1, count), Mutex::new(chunks));
    let work = || loop {
        let mut left = left.lock().unwrap_or_else(PoisonError::into_inner);
        let own = Vec::from_iter(left.by_ref().take(count.div_ceil(4 * threads)));
        drop(left);
        if own.is_empty() {
            return;
        }
        for (input, output) in own {
            match is_complex {
                true => {
                    of_one::<Complex64>(method, [rows, columns], cast_slice(input), cast_slice_mut(output))
                }
                false => of_one::<f64>(method, [rows, columns], cast_slice(input), cast_slice_mut(output)),
            }
        }
    };
    thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        (1..threads).for_each(|_| drop(thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}

fn of_one<T: Cell>(method: Method, [rows, columns]: [usize; 2], cells: &[T], output: &mut [T]) {
    output.fill(T::of(f64::NAN));
    let matrix = MatRef::from_row_major_slice(cells, rows, columns);
    match method {
        Method::Solve => lu::solve(cells, [rows, columns], output),
        _ if !cells.iter().all(|cell| cell.is_finite()) => {}
        Method::Lu => lu::factor(cells, [rows, columns], output),
        Method::Qr => qr(matrix, output),
        Method::Eigh | Method::Svd => {
            // The squares of large or small cells would leave the range of floats.
            let largest = cells.iter().map(|cell| cell.re().abs().max(cell.im().abs())).fold(0.0, f64::max);
            let scale = largest.log2().round().clamp(-1000.0, 1000.0).exp2();
            let scaled = faer::Mat::from_fn(rows, columns, |i, j| matrix[(i, j)] * T::of(1.0 / scale));
            let values = |values: faer::diag::DiagRef<T>| {
                Vec::from_iter(values.column_vector().iter().map(|&it| it * T::of(scale)))
            };
            if let Method::Eigh = method {
                let Ok(found) = scaled.self_adjoint_eigen(Side::Lower) else { return };
                output[..rows].copy_from_slice(&values(found.S()));
                write(&mut output[rows..], [rows, rows], |i, j| found.U()[(i, j)]);
            } else if let Ok(found) = scaled.thin_svd() {
                let (u, v, rank) = (found.U(), found.V(), rows.min(columns));
                let rest = write(output, [rows, rank], |i, j| u[(i, j)]);
                rest[..rank].copy_from_slice(&values(found.S()));
                write(&mut rest[rank..], [rank, columns], |i, j| v[(j, i)].conj());
            }
        }
    }
}

fn qr<T: Cell>(matrix: MatRef<T>, output: &mut [T]) {
    let found = matrix.qr();
    let (q, r) = (found.compute_thin_Q(), found.thin_R());
    let phase = |cell: T| if cell.abs() > 0.0 { cell / T::of(cell.abs()) } else { T::of(1.0) };
    let phases = Vec::from_iter((0..r.nrows()).map(|at| phase(r[(at, at)])));
    let rest = write(output, [q.nrows(), q.ncols()], |i, j| q[(i, j)] * phases[j]);
    write(rest, [r.nrows(), r.ncols()], |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Less => r[(i, j)] * phases[i].conj(),
        std::cmp::Ordering::Equal => T::of(r[(i, j)].abs()),
        std::cmp::Ordering::Greater => T::of(0.0),
    });
}

/// Fills the start of `output` with a matrix, and gives the rest.
fn write<T>(output: &mut [T], [rows, columns]: [usize; 2], cell: impl Fn(usize, usize) -> T) -> &mut [T] {
    let (own, rest) = output.split_at_mut(rows * columns);
    for (i, row) in own.chunks_exact_mut(columns.max(1)).enumerate() {
        row.iter_mut().enumerate().for_each(|(j, target)| *target = cell(i, j));
    }
    rest
}
