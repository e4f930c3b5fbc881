//! Sorting and top-k.
//!
//! Each key becomes an unsigned integer with the key's rank above its index. Those are all distinct, so an
//! unstable sort, which allocates nothing, gives the stable order. When only a few are wanted, a row passes
//! through a small buffer that is halved whenever it fills, and most keys fail one comparison with its worst.

use std::slice;

use super::{Frame, Needs};
use crate::DType;
use crate::ir::Sort;

/// The keys that are worth a block.
const BLOCK_KEYS: usize = 4 << 10;

/// How many keys a row's buffer holds.
fn capacity(sort: &Sort) -> usize {
    sort.keys.dims[1].min(2 * sort.order.dims[1] + 32)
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
    // SAFETY: each cell type has the size of the keys.
    unsafe {
        match sort.keys.dtype.size() {
            1 => with_cells::<u8>(sort, frame),
            2 => with_cells::<u16>(sort, frame),
            4 => with_cells::<u32>(sort, frame),
            _ => with_cells::<u64>(sort, frame),
        }
    }
}

unsafe fn with_cells<T: Copy + Into<u64>>(sort: &Sort, frame: &Frame) {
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
    // SAFETY: the caller's promise.
    unsafe {
        if bits <= 32 && u32::try_from(sort.keys.dims[1]).is_ok() {
            rows(sort, frame, |cell, index| rank(cell) << 32 | index as u64, |key| key as u32 as i64);
        } else {
            rows(sort, frame, |cell, index| u128::from(rank(cell)) << 64 | index as u128, |key| key as i64);
        }
    }
}

unsafe fn rows<T: Copy, K: Copy + Ord>(
    sort: &Sort,
    frame: &Frame,
    key: impl Fn(T, usize) -> K + Sync,
    index: impl Fn(K) -> i64 + Sync,
) {
    let (rows, n, k) = (sort.keys.dims[0], sort.keys.dims[1], sort.order.dims[1]);
    let share = BLOCK_KEYS.div_ceil(n);
    frame.for_each(rows.div_ceil(share), |frame, block| {
        // SAFETY: this thread's private memory is aligned and large enough, and any bits are a key.
        let buffer = unsafe { slice::from_raw_parts_mut(frame.private.cast::<K>(), capacity(sort)) };
        let (keys, order) = (frame.origin(&sort.keys).cast::<T>(), frame.origin(&sort.order).cast::<i64>());
        for row in block * share..rows.min((block + 1) * share) {
            // SAFETY: the view is dense, with `rows × n` cells.
            first_of((0..n).map(|at| key(unsafe { *keys.add(row * n + at) }, at)), k, buffer);
            for (at, &key) in buffer[..k].iter().enumerate() {
                // SAFETY: the view is dense, with `rows × k` cells.
                unsafe { *order.add(row * k + at) = index(key) };
            }
        }
    });
}

/// Leaves the `k >= 1` least keys in order at the front of `buffer`, which the keys are enough to fill, and
/// which is longer than `k` unless it holds them all.
#[inline(always)]
fn first_of<K: Copy + Ord>(mut keys: impl Iterator<Item = K>, k: usize, buffer: &mut [K]) {
    buffer.iter_mut().zip(&mut keys).for_each(|(slot, key)| *slot = key);
    if k < buffer.len() {
        let (mut worst, mut filled) = (*buffer.select_nth_unstable(k - 1).1, k);
        for key in keys {
            if key < worst {
                buffer[filled] = key;
                filled += 1;
                if filled == buffer.len() {
                    (worst, filled) = (*buffer.select_nth_unstable(k - 1).1, k);
                }
            }
        }
        buffer[..filled].select_nth_unstable(k - 1);
    }
    buffer[..k].sort_unstable();
}
