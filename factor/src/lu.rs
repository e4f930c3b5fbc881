//! Elimination with partial pivoting. `faer` divides by a pivot of 0, and takes long to start, so singular and small
//! matrices take a plain loop.

use faer::MatRef;
use faer::linalg::solvers::Solve;

use crate::{Cell, write};

/// The most rows of a small matrix.
const SMALL: usize = 24;

/// Makes L and U in place, and tells `swapped` of each exchange of rows.
fn eliminate<T: Cell>(cells: &mut [T], [rows, columns]: [usize; 2], mut swapped: impl FnMut(usize, usize)) {
    for step in 0..rows.min(columns) {
        let size = |row: usize| cells[row * columns + step].l1_norm();
        let best = (step..rows).fold(step, |best, row| if size(row) > size(best) { row } else { best });
        let (own, below) = cells[step * columns..].split_at_mut(columns);
        if best > step {
            own.swap_with_slice(&mut below[(best - step - 1) * columns..][..columns]);
            swapped(step, best);
        }
        if own[step].l1_norm() > 0.0 {
            for row in below.chunks_exact_mut(columns) {
                row[step] = quotient(row[step], own[step]);
                let factor = row[step];
                subtract(&mut row[step + 1..], factor, &own[step + 1..]);
            }
        }
    }
}

/// Complex division squares its divisor, which must stay in range.
fn quotient<T: Cell>(a: T, b: T) -> T {
    if T::IS_REAL { a / b } else { a * T::of(1.0 / b.l1_norm()) / (b * T::of(1.0 / b.l1_norm())) }
}

fn subtract<T: Cell>(row: &mut [T], factor: T, other: &[T]) {
    row.iter_mut().zip(other).for_each(|(cell, &other)| *cell -= factor * other);
}

pub fn factor<T: Cell>(cells: &[T], sizes @ [rows, columns]: [usize; 2], output: &mut [T]) {
    let (factors, rest) = output.split_at_mut(rows * columns);
    let mut order = Vec::from_iter(0..rows);
    if rows.min(columns) > SMALL {
        let found = MatRef::from_row_major_slice(cells, rows, columns).partial_piv_lu();
        write(factors, sizes, |i, j| if i > j { found.L()[(i, j)] } else { found.U()[(i, j)] });
        order.copy_from_slice(found.P().arrays().0);
    }
    if !factors.iter().all(|cell| cell.is_finite()) {
        factors.copy_from_slice(cells);
        order.sort_unstable();
        eliminate(factors, sizes, |a, b| order.swap(a, b));
    }
    let sign = &mut write(rest, [1, rows], |_, row| T::of(order[row] as f64))[0];
    *sign = T::of(1.0);
    for row in 0..rows {
        while order[row] != row {
            let other = order[row];
            order.swap(row, other);
            *sign = -*sign;
        }
    }
}

/// Whether a pivot is no more than the rounding of what was taken from it. No scale of a row or a column changes that.
fn is_singular<T: Cell>(
    order: usize,
    lower: impl Fn(usize, usize) -> T,
    upper: impl Fn(usize, usize) -> T,
) -> bool {
    (0..order).any(|step| {
        let taken: f64 = (0..step).map(|at| lower(step, at).l1_norm() * upper(at, step).l1_norm()).sum();
        upper(step, step).l1_norm() <= 4.0 * f64::EPSILON * taken
    })
}

/// `output` comes full of NaN.
pub fn solve<T: Cell>(cells: &[T], sizes @ [order, columns]: [usize; 2], output: &mut [T]) {
    let ((flag, x), sides) = (output.split_last_mut().expect("there is a flag"), columns - order);
    *flag = T::of(1.0);
    if !cells.chunks_exact(columns.max(1)).all(|row| row[..order].iter().all(|cell| cell.is_finite())) {
        return;
    }
    if order > SMALL {
        let (a, b) = MatRef::from_row_major_slice(cells, order, columns).split_at_col(order);
        let found = a.partial_piv_lu();
        match is_singular(order, |i, j| found.L()[(i, j)], |i, j| found.U()[(i, j)]) {
            true => *flag = T::of(0.0),
            false => {
                let solution = found.solve(b);
                write(x, [order, sides], |i, j| solution[(i, j)]);
            }
        }
        return;
    }
    let mut cells = cells.to_vec();
    eliminate(&mut cells, sizes, |_, _| ());
    let cell = |i: usize, j: usize| cells[i * columns + j];
    if is_singular(order, cell, cell) {
        *flag = T::of(0.0);
        return;
    }
    for (step, row) in cells.chunks_exact(columns.max(1)).enumerate().rev() {
        let (own, below) = x[step * sides..].split_at_mut(sides);
        own.copy_from_slice(&row[order..]);
        below
            .chunks_exact(sides.max(1))
            .zip(&row[step + 1..])
            .for_each(|(known, &it)| subtract(own, it, known));
        own.iter_mut().for_each(|cell| *cell = quotient(*cell, row[step]));
    }
}
