//! The microkernel: a patch of the result, held in registers while the folded loops run.
//!
//! A cell of A is found by adding two offsets from tables, one for its row and one for its depth. That costs one
//! scalar load for each step, and lets the kernel read A in place whatever its loops and strides: a convolution's
//! windows are never unrolled.

#![allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined and unrolled")]

use super::vector::Vector;
use crate::cpu::arithmetic::prefetch;
use crate::cpu::memory::LINE;

/// The operands of one panel of patches. All offsets are in bytes.
pub(super) struct Panel {
    pub a: *const u8,
    pub a_rows: *const isize,
    pub a_depth: *const isize,
    pub depth: usize,
    /// The panel's vectors at depth 0, side by side.
    pub b: *const u8,
    pub b_step: isize,
    /// How far from each vector of B to prefetch.
    pub ahead: isize,
    pub c: *mut u8,
    pub c_rows: *const isize,
    /// An offset for each column. Those of a vector's lanes are consecutive.
    pub c_columns: *const isize,
    /// The lanes of the last vector that belong to the result.
    pub last_lanes: usize,
    /// Whether the result is folded into what C holds.
    pub accumulate: bool,
}

/// Computes `rows` rows of a panel, from `first` on.
pub(super) type PatchFn = unsafe fn(panel: &Panel, first: usize, rows: usize);

/// The arithmetic of a product.
pub(super) trait Semiring<V: Vector> {
    const NEUTRAL: f32;
    /// Folds in the term of `a` and `b`.
    unsafe fn step(total: V, a: V, b: V) -> V;
    /// Folds two totals, and keeps a NaN in the `earlier`.
    unsafe fn join(total: V, earlier: V) -> V;
    /// A total, as the result holds it.
    unsafe fn finish(total: V) -> V;
}

macro_rules! semiring {
    (
        $(#[$doc:meta])* $name:ident: $neutral:expr, $fold:ident, |$total:ident, $a:ident, $b:ident| $step:expr
        $(, then $finish:ident)?
    ) => {
        $(#[$doc])*
        pub(super) struct $name;

        impl<V: Vector> Semiring<V> for $name {
            const NEUTRAL: f32 = $neutral;

            #[inline(always)]
            unsafe fn step($total: V, $a: V, $b: V) -> V {
                // SAFETY: the caller has the instructions.
                unsafe { $step }
            }
            #[inline(always)]
            unsafe fn join(total: V, earlier: V) -> V {
                // SAFETY: the caller has the instructions.
                unsafe { total.$fold(earlier) }
            }
            #[inline(always)]
            #[allow(unused_unsafe)]
            unsafe fn finish(total: V) -> V {
                // SAFETY: the caller has the instructions, and gives the totals of a patch.
                unsafe { total$(.$finish())? }
            }
        }
    };
}

semiring!(SumProduct: 0.0, add, |total, a, b| a.mul_add(b, total));
semiring!(
    /// For narrow integers that are packed as floats, in slabs so shallow that no sum is rounded.
    ExactSumProduct: 0.0, add_integers, |total, a, b| a.mul_add(b, total), then to_integers
);
semiring!(
    /// For lanes that hold the bits of integers.
    WrappingSumProduct: 0.0, add_integers, |total, a, b| total.add_integers(a.mul_integers(b))
);
semiring!(
    /// Right only where no term is NaN.
    MaxPlus: f32::NEG_INFINITY, max, |total, a, b| total.max(a.add(b))
);
semiring!(
    /// Right only where no term is NaN.
    MinPlus: f32::INFINITY, min, |total, a, b| total.min(a.add(b))
);

/// A [`PatchFn`] for 1 to `ROWS` rows of `VECTORS` vectors.
///
/// # Safety
///
/// The processor has `V`'s instructions, and the panel's offsets lead to cells of its operands. Unless masks are
/// free, all lanes of B's last vector can be read.
#[inline(always)]
pub(super) unsafe fn patch<V: Vector, S: Semiring<V>, const ROWS: usize, const VECTORS: usize>(
    panel: &Panel,
    first: usize,
    rows: usize,
) {
    // SAFETY: the caller's promise. Rows past the last repeat it, and are not stored.
    unsafe {
        let mask = V::mask(panel.last_lanes);
        let mut a = [panel.a; ROWS];
        for row in 0..ROWS {
            a[row] = panel.a.wrapping_offset(*panel.a_rows.add(first + row.min(rows - 1)));
        }
        let neutral = V::splat(S::NEUTRAL.into());
        let mut totals = [[neutral; VECTORS]; ROWS];
        let (mut b, ahead) = (panel.b, panel.ahead);
        for &offset in std::slice::from_raw_parts(panel.a_depth, panel.depth) {
            let mut vectors = [neutral; VECTORS];
            for at in 0..VECTORS {
                let from = b.cast::<V::Cell>().add(at * V::LANES);
                if (at * size_of::<V>()).is_multiple_of(LINE)
                    && VECTORS * size_of::<V>() > LINE / 2
                    && VECTORS > 1
                {
                    prefetch(from.cast::<u8>().wrapping_offset(ahead));
                }
                let masked = V::FREE_MASKS && at == VECTORS - 1;
                vectors[at] = if masked { V::load_masked(from, mask) } else { V::load(from) };
            }
            for row in 0..ROWS {
                let cell = V::splat(a[row].wrapping_offset(offset).cast::<V::Cell>().read_unaligned());
                for at in 0..VECTORS {
                    totals[row][at] = S::step(totals[row][at], cell, vectors[at]);
                }
            }
            b = b.wrapping_offset(panel.b_step);
        }

        let mut columns = [panel.c; VECTORS];
        for at in 0..VECTORS {
            columns[at] = panel.c.wrapping_offset(*panel.c_columns.add(at * V::LANES));
        }
        let (c_rows, accumulate, whole) =
            (panel.c_rows.add(first), panel.accumulate, panel.last_lanes == V::LANES);
        // A loop over the rows would be too long for the compiler to unroll, and would push the totals to memory.
        macro_rules! store_rows {
            ($($row:literal)*) => {$(
                if $row < ROWS && $row < rows {
                    store_row::<V, S, VECTORS>(totals[$row % ROWS], columns, *c_rows.add($row), accumulate, whole, mask);
                }
            )*};
        }
        const { assert!(ROWS <= 8) };
        store_rows!(0 1 2 3 4 5 6 7);
    }
}

#[inline(always)]
unsafe fn store_row<V: Vector, S: Semiring<V>, const VECTORS: usize>(
    mut totals: [V; VECTORS],
    columns: [*mut u8; VECTORS],
    row: isize,
    accumulate: bool,
    whole: bool,
    mask: V::Mask,
) {
    // SAFETY: as for `patch`.
    unsafe {
        for at in 0..VECTORS {
            totals[at] = S::finish(totals[at]);
        }
        if accumulate {
            for at in 0..VECTORS {
                let from = columns[at].wrapping_offset(row).cast();
                let earlier =
                    if whole || at < VECTORS - 1 { V::load(from) } else { V::load_masked(from, mask) };
                totals[at] = S::join(totals[at], earlier);
            }
        }
        for at in 0..VECTORS {
            let to = columns[at].wrapping_offset(row).cast();
            if whole || at < VECTORS - 1 { totals[at].store(to) } else { totals[at].store_masked(to, mask) }
        }
    }
}
