//! Sorting and top-k.
//!
//! Each key becomes an unsigned integer with the key's rank above its index. Those are all distinct, so an
//! unstable sort, which allocates nothing, gives the stable order. When only a few are wanted, a row passes
//! through a small buffer that is halved whenever it fills, and most keys fail one comparison with its worst,
//! which is made a vector at a time.

use std::slice;

use bytemuck::Pod;

use super::{Frame, Needs};
use crate::DType;
use crate::ir::Sort;

/// The keys that are worth a block.
const BLOCK_KEYS: usize = 4 << 10;
/// The cells that are compared with the worst at once.
const RUN: usize = 16;

/// How many keys a row's buffer holds.
fn capacity(sort: &Sort) -> usize {
    sort.keys.dims[1].min(2 * sort.order.dims[1] + 8)
}

pub(super) fn needs(sort: &Sort) -> Needs {
    let keys = if sort.order.cells() == 0 { 0 } else { capacity(sort) };
    Needs { shared: 0, private: keys.saturating_mul(size_of::<u128>()) }
}

/// # Safety
///
/// `frame` belongs to a verified plan with this kernel, and meets its [`needs`].
pub(super) unsafe fn run(sort: &Sort, frame: &Frame) {
    if sort.order.cells() == 0 {
        return;
    }
    // SAFETY: each pair of cell types has the size of the keys.
    unsafe {
        match sort.keys.dtype {
            DType::F32 => with_cells::<u32, f32>(sort, frame, true),
            DType::F64 => with_cells::<u64, f64>(sort, frame, true),
            DType::I32 => with_cells::<u32, i32>(sort, frame, true),
            DType::I64 => with_cells::<u64, i64>(sort, frame, true),
            dtype => match dtype.size() {
                1 => with_cells::<u8, u8>(sort, frame, false),
                2 => with_cells::<u16, u16>(sort, frame, false),
                4 => with_cells::<u32, u32>(sort, frame, false),
                _ => with_cells::<u64, u64>(sort, frame, false),
            },
        }
    }
}

/// `T` has the bits of a key. If `is_number`, `N` is its type.
unsafe fn with_cells<T: Pod + Into<u64>, N: Pod + PartialOrd>(sort: &Sort, frame: &Frame, is_number: bool) {
    let (dtype, bits) = (sort.keys.dtype, 8 * size_of::<T>() as u32);
    let (all, sign) = (u64::MAX >> (64 - bits), 1u64 << (bits - 1));
    let flip = if sort.descending { all } else { 0 };
    let bias = if dtype.is_signed_integer() { sign } else { 0 };
    let infinity = crate::ir::Scalar::highest(dtype).bits;
    let rank = |cell: T| {
        let (cell, magnitude) = (cell.into(), cell.into() & !sign);
        let ascending = match dtype {
            DType::Bool => cell.min(1),
            _ if !dtype.is_float() => cell ^ bias,
            _ if magnitude > infinity => all,
            _ if cell & sign == 0 => sign + magnitude,
            _ => sign - magnitude,
        };
        ascending ^ flip
    };
    // A later key loses a tie. NaN fails both comparisons, and so gets its rank.
    let all_lose = |cells: &[T; RUN], worst: T| {
        let (cells, worst): (&[N], N) = (bytemuck::cast_slice(cells), bytemuck::cast(worst));
        match sort.descending {
            true => is_number & cells.iter().fold(true, |all, &cell| all & (cell <= worst)),
            false => is_number & cells.iter().fold(true, |all, &cell| all & (cell >= worst)),
        }
    };
    // SAFETY: the caller's promise.
    unsafe {
        if bits <= 32 && u32::try_from(sort.keys.dims[1]).is_ok() {
            let key = |cell, index| rank(cell) << 32 | index as u64;
            rows(sort, frame, &Order { key, index: |key| key as u32 as usize, all_lose });
        } else {
            let key = |cell, index| u128::from(rank(cell)) << 64 | index as u128;
            rows(sort, frame, &Order { key, index: |key| key as u64 as usize, all_lose });
        }
    }
}

/// How cells become keys, how keys give their index back, and whether a run of cells is sure to lose to an earlier cell.
struct Order<Key, Index, AllLose> {
    key: Key,
    index: Index,
    all_lose: AllLose,
}

unsafe fn rows<T: Copy, K: Copy + Ord>(
    sort: &Sort,
    frame: &Frame,
    order: &Order<
        impl Fn(T, usize) -> K + Sync,
        impl Fn(K) -> usize + Sync,
        impl Fn(&[T; RUN], T) -> bool + Sync,
    >,
) {
    let (rows, n, k) = (sort.keys.dims[0], sort.keys.dims[1], sort.order.dims[1]);
    let share = BLOCK_KEYS.div_ceil(n);
    frame.for_each(rows.div_ceil(share), |frame, block| {
        // SAFETY: this thread's private memory is aligned and large enough, and any bits are a key.
        let buffer = unsafe { slice::from_raw_parts_mut(frame.private.cast::<K>(), capacity(sort)) };
        let (keys, positions) =
            (frame.origin(&sort.keys).cast::<T>(), frame.origin(&sort.order).cast::<i64>());
        let values = sort.values.as_ref().map(|values| frame.origin(values).cast::<T>());
        for row in block * share..rows.min((block + 1) * share) {
            // SAFETY: the view is dense, with `rows × n` cells, and nothing is written while the slice lives.
            first_of(unsafe { slice::from_raw_parts(keys.add(row * n), n) }, k, buffer, order);
            for (at, index) in buffer[..k].iter().map(|&key| (order.index)(key)).enumerate() {
                // SAFETY: the results are dense, with `rows × k` cells, and an index is below `n`.
                unsafe {
                    *positions.add(row * k + at) = index as i64;
                    values
                        .into_iter()
                        .for_each(|values| *values.add(row * k + at) = *keys.add(row * n + index));
                }
            }
        }
    });
}

/// Leaves the `k >= 1` least keys in order at the front of `buffer`, which the cells are enough to fill, and
/// which is longer than `k` unless it holds them all.
#[inline(always)]
fn first_of<T: Copy, K: Copy + Ord>(
    cells: &[T],
    k: usize,
    buffer: &mut [K],
    Order { key, index, all_lose }: &Order<
        impl Fn(T, usize) -> K,
        impl Fn(K) -> usize,
        impl Fn(&[T; RUN], T) -> bool,
    >,
) {
    buffer.iter_mut().zip(cells).enumerate().for_each(|(at, (slot, &cell))| *slot = key(cell, at));
    if k < buffer.len() {
        let (mut worst, mut filled) = (*buffer.select_nth_unstable(k - 1).1, k);
        let (mut worst_cell, start) = (cells[index(worst)], buffer.len());
        for (first, run) in (start..).step_by(RUN).zip(cells[start..].chunks(RUN)) {
            if run.try_into().is_ok_and(|run| all_lose(run, worst_cell)) {
                continue;
            }
            for (at, &cell) in (first..).zip(run) {
                buffer[filled] = key(cell, at);
                filled += usize::from(buffer[filled] < worst);
                if filled == buffer.len() {
                    (worst, filled) = (*buffer.select_nth_unstable(k - 1).1, k);
                    worst_cell = cells[index(worst)];
                }
            }
        }
        buffer[..filled].select_nth_unstable(k - 1);
    }
    buffer[..k].sort_unstable();
}
