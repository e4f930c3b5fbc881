//! Running sums.
//!
//! A strip of neighbouring columns goes down the summed axis together, so that memory is read along its rows.
//! Sums of `f32` run in `f64`, where a long one would otherwise stop growing.

use super::Frame;
use crate::DType;
use crate::ir::Prefix;

/// The columns of a strip.
const STRIP: usize = 256;
/// The cells that are worth a block.
const BLOCK_CELLS: usize = 8 << 10;

/// # Safety
///
/// `frame` belongs to a verified plan with this kernel.
pub(super) unsafe fn run(prefix: &Prefix, frame: &Frame) {
    macro_rules! sum {
        ($cell:ty as $total:ty, $add:expr) => {
            scan(prefix, frame, |cell: $cell| cell as $total, $add, |total| total as $cell)
        };
        ($integer:ty) => {
            sum!($integer as $integer, <$integer>::wrapping_add)
        };
    }
    if prefix.source.cells() == 0 {
        return;
    }
    // SAFETY: each arm names the type of the cells.
    unsafe {
        match prefix.source.dtype {
            DType::I8 => sum!(i8),
            DType::I16 => sum!(i16),
            DType::I32 => sum!(i32),
            DType::I64 => sum!(i64),
            DType::U8 => sum!(u8),
            DType::U16 => sum!(u16),
            DType::U32 => sum!(u32),
            DType::U64 => sum!(u64),
            DType::F32 => sum!(f32 as f64, |a, b| a + b),
            DType::F64 => sum!(f64 as f64, |a, b| a + b),
            _ => unreachable!("verification refuses these"),
        }
    }
}

unsafe fn scan<T: Copy, A: Copy + Default>(
    prefix: &Prefix,
    frame: &Frame,
    widen: impl Fn(T) -> A + Sync,
    add: impl Fn(A, A) -> A + Sync,
    narrow: impl Fn(A) -> T + Sync,
) {
    let [outer, n, inner] = [0, 1, 2].map(|axis| prefix.source.dims[axis]);
    let across = inner.div_ceil(STRIP);
    let (strips, share) = (outer * across, BLOCK_CELLS.div_ceil(n * inner.min(STRIP)));
    let (first_row, step) = if prefix.reverse { (n - 1, -(inner as isize)) } else { (0, inner as isize) };
    let block = |frame: &Frame, block: usize| {
        let mut totals = [A::default(); STRIP];
        for strip in block * share..strips.min((block + 1) * share) {
            // The processor fetches ahead only if the strips go the same way as their cells.
            let strip = if prefix.reverse { strips - 1 - strip } else { strip };
            let column = strip % across * STRIP;
            let first = (strip / across * n + first_row) * inner + column;
            let [source, result] = [&prefix.source, &prefix.result]
                .map(|view| frame.origin(view).cast::<T>().wrapping_add(first));
            let advance = |total: &mut A, row: isize, column: isize| {
                // SAFETY: the cell lies in this strip of both dense views.
                unsafe {
                    let cell = widen(*source.offset(row * step + column));
                    *total = if row == 0 { cell } else { add(*total, cell) };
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
