//! Factoring and solving small matrices on the host. The inner loops run along rows, so they vectorise.

use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use einfach_kernels::ir::HostFn;
use ndarray::NdFloat;

use crate::DType;

/// The right-hand sides that are solved together, whose rows stay in the first-level cache.
const STRIP: usize = 64;

/// Takes dense matrices of this order, and gives their factors.
pub(super) fn cholesky(dtype: DType, order: usize) -> Arc<HostFn> {
    let run = if dtype == DType::F64 { factor_each::<f64> } else { factor_each::<f32> };
    Arc::new(move |inputs, outputs| {
        run(inputs[0], outputs[0], order);
        Ok(())
    })
}

/// Takes dense lower triangles of this order and their right-hand sides, and gives the solutions.
pub(super) fn solve(dtype: DType, order: usize, columns: usize) -> Arc<HostFn> {
    let run = if dtype == DType::F64 { solve_each::<f64> } else { solve_each::<f32> };
    Arc::new(move |inputs, outputs| {
        outputs[0].copy_from_slice(inputs[1]);
        run(inputs[0], outputs[0], order, columns);
        Ok(())
    })
}

fn subtract_multiple<T: NdFloat>(row: &mut [T], factor: T, other: &[T]) {
    row.iter_mut().zip(other).for_each(|(cell, &other)| *cell -= factor * other);
}

/// Builds Lᵀ in the upper triangle, row by row, and mirrors each row into its column.
fn factor_each<T: NdFloat + Pod>(matrices: &[u8], factors: &mut [u8], order: usize) {
    let matrices = cast_slice::<u8, T>(matrices).chunks_exact(order * order);
    for (matrix, factor) in matrices.zip(cast_slice_mut::<u8, T>(factors).chunks_exact_mut(order * order)) {
        for step in 0..order {
            let (done, rest) = factor.split_at_mut(step * order);
            let row = &mut rest[step..order];
            (step..).zip(&mut *row).for_each(|(at, cell)| *cell = matrix[at * order + step]);
            done.chunks_exact(order).for_each(|above| subtract_multiple(row, above[step], &above[step..]));
            let pivot = if row[0] > T::zero() { row[0].sqrt() } else { T::nan() };
            row.iter_mut().for_each(|cell| *cell /= pivot);
            row[0] = pivot;
            (step + 1..order).for_each(|at| factor[at * order + step] = factor[step * order + at]);
        }
    }
}

fn solve_each<T: NdFloat + Pod>(matrices: &[u8], sides: &mut [u8], order: usize, columns: usize) {
    let matrices = cast_slice::<u8, T>(matrices).chunks_exact(order * order);
    for (matrix, side) in matrices.zip(cast_slice_mut::<u8, T>(sides).chunks_exact_mut(order * columns)) {
        for start in (0..columns).step_by(STRIP) {
            let strip = start..columns.min(start + STRIP);
            for (step, factors) in matrix.chunks_exact(order).enumerate() {
                let (done, rest) = side.split_at_mut(step * columns);
                let row = &mut rest[strip.clone()];
                done.chunks_exact(columns)
                    .zip(factors)
                    .for_each(|(above, &factor)| subtract_multiple(row, factor, &above[strip.clone()]));
                row.iter_mut().for_each(|cell| *cell /= factors[step]);
            }
        }
    }
}
