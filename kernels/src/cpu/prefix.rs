//! Running folds.
//!
//! A strip of neighbouring columns goes down the folded axis together, so that memory is read along its rows.
//! Sums of `f32` run in `f64`, where a long one would otherwise stop growing.

use std::convert::identity;

use super::Frame;
use super::arithmetic::{greater, lesser};
use crate::DType;
use crate::ir::{Fold, Prefix};

/// The columns of a strip.
const STRIP: usize = 256;
/// The cells that are worth a block.
const BLOCK_CELLS: usize = 8 << 10;

/// # Safety
///
/// `frame` belongs to a verified plan with this kernel.
pub(super) unsafe fn run(prefix: &Prefix, frame: &Frame) {
    macro_rules! fold {
        ($cell:ty as $total:ty, $add:expr) => {
            match prefix.fold {
                Fold::Sum => scan(prefix, frame, |cell: $cell| cell as $total, $add, |total| total as $cell),
                Fold::Max => scan(prefix, frame, identity::<$cell>, greater, identity),
                Fold::Min => scan(prefix, frame, identity::<$cell>, lesser, identity),
            }
        };
        ($integer:ty) => {
            fold!($integer as $integer, <$integer>::wrapping_add)
        };
    }
    if prefix.source.cells() == 0 {
        return;
    }
    // SAFETY: each arm names the type of the cells.
    unsafe {
        match prefix.source.dtype {
            DType::Bool => {
                let all = prefix.fold == Fold::Min;
                scan(prefix, frame, |cell: u8| cell != 0, |a, b| if all { a & b } else { a | b }, u8::from);
            }
            DType::I8 => fold!(i8),
            DType::I16 => fold!(i16),
            DType::I32 => fold!(i32),
            DType::I64 => fold!(i64),
            DType::U8 => fold!(u8),
            DType::U16 => fold!(u16),
            DType::U32 => fold!(u32),
            DType::U64 => fold!(u64),
            DType::F32 => fold!(f32 as f64, |a, b| a + b),
            DType::F64 => fold!(f64 as f64, |a, b| a + b),
            DType::F16 | DType::BF16 => unreachable!("verification refuses half precision"),
        }
    }
}

unsafe fn scan<T: Copy, A: Copy + Default>(
    prefix: &Prefix,
    frame: &Frame,
    widen: impl Fn(T) -> A + Sync,
    fold: impl Fn(A, A) -> A + Sync,
    narrow: impl Fn(A) -> T + Sync,
) {
    let [outer, n, inner] = [0, 1, 2].map(|axis| prefix.source.dims[axis]);
    let across = inner.div_ceil(STRIP);
    let (strips, share) = (outer * across, BLOCK_CELLS.div_ceil(n * inner.min(STRIP)));
    let (first_row, step) = if prefix.reverse { (n - 1, -(inner as isize)) } else { (0, inner as isize) };
    let block = |frame: &Frame, block: usize| {
        let mut totals = [A::default(); STRIP];
        for strip in block * share..strips.min((block + 1) * share) {
            let column = strip % across * STRIP;
            let first = (strip / across * n + first_row) * inner + column;
            let [source, result] = [&prefix.source, &prefix.result]
                .map(|view| frame.origin(view).cast::<T>().wrapping_add(first));
            let advance = |total: &mut A, row: isize, column: isize| {
                // SAFETY: the cell lies in this strip of both dense views.
                unsafe {
                    let cell = widen(*source.offset(row * step + column));
                    *total = if row == 0 { cell } else { fold(*total, cell) };
                    *result.offset(row * step + column) = narrow(*total);
                }
            };
            if inner == 1 {
                let mut total = A::default();
                (0..n as isize).for_each(|row| advance(&mut total, row, 0));
            } else {
                let totals = &mut totals[..STRIP.min(inner - column)];
                for row in 0..n as isize {
                    totals.iter_mut().enumerate().for_each(|(at, total)| advance(total, row, at as isize));
                }
            }
        }
    };
    frame.for_each(strips.div_ceil(share), &block as &(dyn Fn(&Frame, usize) + Sync));
}
