//! Copies between two matrices that are both described by tables of offsets.
//!
//! This one routine packs both operands, widens narrow cells, and moves a result that the microkernel cannot
//! store directly. It finds runs of neighbouring cells in the tables themselves, so a [`Way`] that suits the
//! layout badly is only slow.

#![allow(clippy::needless_range_loop, reason = "iterator adapters are not reliably inlined and unrolled")]

use std::hint::black_box;

use half::{bf16, f16};

use super::vector::{MOST_LANES, Vector, Widening};
use crate::cpu::arithmetic::prefetch;

/// How far ahead the source is prefetched: in lines for a straight copy, and along each line for a transposed one.
/// Where those lines are short, it is the next square's that are prefetched.
const LINES_AHEAD: usize = 12;
const BYTES_AHEAD: isize = 256;

/// The offsets in bytes along one side of the matrix, in the source and in the target.
#[derive(Clone, Copy)]
pub(super) struct Side<'a> {
    pub from: &'a [isize],
    pub to: &'a [isize],
}

impl Side<'_> {
    pub fn reversed(self) -> Self {
        Side { from: self.to, to: self.from }
    }
}

/// Where to look for neighbouring cells.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Way {
    /// Along the inner side, in the source and the target alike.
    Straight,
    /// Along the inner side in the target, but `period` entries apart on the outer side in the source.
    Transposed { period: usize },
    /// Along the inner side in the target, and `period` entries apart on that same side in the source.
    Interleaved { period: usize },
    /// Nowhere.
    Cells,
}

pub(super) type CopyFn =
    unsafe fn(from: *const u8, to: *mut u8, outer: Side, inner: Side, way: Way, partner: isize);

/// A type of cell that loads as `V`. A lane of [pairs](super::pairs) also takes the cell `partner` bytes further on.
pub(super) trait Source<V: Vector> {
    const SIZE: isize;
    /// Whether a vector is so few instructions that a square of them is worth writing out.
    const IS_BRIEF: bool = false;
    unsafe fn cell(from: *const u8, partner: isize) -> V::Cell;
    unsafe fn vector(from: *const u8, partner: isize) -> V;
    /// Reads only the first `lanes`, which `mask` selects.
    unsafe fn part(from: *const u8, partner: isize, lanes: usize, mask: V::Mask) -> V;
}

/// The vector's own type of cell.
pub(super) struct Same;

impl<V: Vector> Source<V> for Same {
    const SIZE: isize = size_of::<V::Cell>() as isize;
    const IS_BRIEF: bool = true;

    #[inline(always)]
    unsafe fn cell(from: *const u8, _: isize) -> V::Cell {
        // SAFETY: the caller gives a cell.
        unsafe { from.cast::<V::Cell>().read_unaligned() }
    }
    #[inline(always)]
    unsafe fn vector(from: *const u8, _: isize) -> V {
        // SAFETY: the caller gives a whole vector, and has the instructions.
        unsafe { V::load(from.cast()) }
    }
    #[inline(always)]
    unsafe fn part(from: *const u8, _: isize, _: usize, mask: V::Mask) -> V {
        // SAFETY: the caller gives these lanes, and has the instructions.
        unsafe { V::load_masked(from.cast(), mask) }
    }
}

macro_rules! half_source {
    ($half:ty, $load:ident) => {
        impl<V: Widening> Source<V> for $half {
            const SIZE: isize = 2;
            const IS_BRIEF: bool = true;

            #[inline(always)]
            unsafe fn cell(from: *const u8, _: isize) -> f32 {
                // SAFETY: the caller gives a cell.
                unsafe { *from.cast::<$half>() }.to_f32()
            }
            #[inline(always)]
            unsafe fn vector(from: *const u8, _: isize) -> V {
                // SAFETY: the caller gives a whole vector, and has the instructions.
                unsafe { V::$load(from.cast()) }
            }
            #[inline(always)]
            unsafe fn part(from: *const u8, _: isize, lanes: usize, _: V::Mask) -> V {
                let mut cells = [<$half>::ZERO; MOST_LANES];
                // SAFETY: the caller gives these lanes, and has the instructions.
                unsafe {
                    cells.as_mut_ptr().copy_from_nonoverlapping(from.cast(), lanes);
                    V::$load(cells.as_ptr())
                }
            }
        }
    };
}

half_source!(f16, load_f16);
half_source!(bf16, load_bf16);

macro_rules! integer_source {
    ($($integer:ty),*) => {$(
        impl<V: Vector> Source<V> for $integer {
            const SIZE: isize = size_of::<$integer>() as isize;

            #[inline(always)]
            unsafe fn cell(from: *const u8, _: isize) -> V::Cell {
                // SAFETY: the caller gives a cell.
                f32::from(unsafe { *from.cast::<$integer>() }).into()
            }
            #[inline(always)]
            unsafe fn vector(from: *const u8, _: isize) -> V {
                let mut lanes = [0f32.into(); MOST_LANES];
                // SAFETY: the caller gives a whole vector, and has the instructions.
                unsafe {
                    for lane in 0..V::LANES {
                        lanes[lane] = <$integer as Source<V>>::cell(from.add(lane * size_of::<$integer>()), 0);
                    }
                    V::load(lanes.as_ptr())
                }
            }
            #[inline(always)]
            unsafe fn part(from: *const u8, _: isize, lanes: usize, _: V::Mask) -> V {
                let mut cells: [$integer; MOST_LANES] = [0; MOST_LANES];
                // SAFETY: the caller gives these lanes, and has the instructions.
                unsafe {
                    cells.as_mut_ptr().copy_from_nonoverlapping(from.cast(), lanes);
                    <$integer as Source<V>>::vector(cells.as_ptr().cast(), 0)
                }
            }
        }
    )*};
}

integer_source!(i8, u8, i16, u16);

/// A [`CopyFn`].
///
/// # Safety
///
/// The processor has `V`'s instructions, the tables of a side are equally long, and each sum of an outer and an
/// inner offset leads to a cell.
#[inline(always)]
pub(super) unsafe fn copy<V: Vector, S: Source<V>>(
    from: *const u8,
    to: *mut u8,
    outer: Side,
    inner: Side,
    way: Way,
    partner: isize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match way {
            Way::Straight => straight::<V, S>(from, to, outer, inner, partner),
            Way::Transposed { period } => transposed::<V, S>(from, to, outer, inner, period, partner),
            Way::Interleaved { period } => interleaved::<V, S>(from, to, outer, inner, period, partner),
            Way::Cells => cells::<V, S>(from, to, outer, inner, partner),
        }
    }
}

/// How many entries, `period` apart and from the first on, lead to neighbouring cells: from 1 to `LANES`.
#[inline(always)]
fn run<V: Vector>(table: &[isize], period: usize, cell: isize) -> usize {
    if period == 1 && table.len() >= V::LANES {
        let mut differences = 0;
        for lane in 0..V::LANES {
            differences |= table[lane].wrapping_sub(table[0]) ^ (lane as isize * cell);
        }
        if differences == 0 {
            return V::LANES;
        }
    }
    let mut len = 1;
    while len < V::LANES
        && len * period < table.len()
        && table[len * period] == table[0] + len as isize * cell
    {
        len += 1;
    }
    len
}

#[inline(always)]
unsafe fn straight<V: Vector, S: Source<V>>(
    from: *const u8,
    to: *mut u8,
    outer: Side,
    inner: Side,
    partner: isize,
) {
    // Several runs are copied from each line in turn, so that the source is read in long stretches.
    const RUNS: usize = 32;
    let mut next = 0;
    while next < inner.from.len() {
        let (mut runs, mut count) = ([(0, 0, 0); RUNS], 0);
        while count < RUNS && next < inner.from.len() {
            let lanes = run::<V>(&inner.from[next..], 1, S::SIZE);
            let lanes = lanes.min(run::<V>(&inner.to[next..], 1, <Same as Source<V>>::SIZE));
            runs[count] = (inner.from[next], inner.to[next], lanes);
            (count, next) = (count + 1, next + lanes);
        }
        for (line, (&source, &target)) in outer.from.iter().zip(outer.to).enumerate() {
            let later = from.wrapping_offset(*outer.from.get(line + LINES_AHEAD).unwrap_or(&source));
            let (from, to) = (from.wrapping_offset(source), to.wrapping_offset(target));
            for &(source, target, lanes) in &runs[..count] {
                prefetch(later.wrapping_offset(source));
                let (from, to) = (from.wrapping_offset(source), to.wrapping_offset(target).cast());
                // SAFETY: the tables lead to each of these lanes.
                unsafe {
                    if lanes == V::LANES {
                        S::vector(from, partner).store(to);
                    } else {
                        S::part(from, partner, lanes, V::mask(lanes)).store_masked(to, V::mask(lanes));
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn transposed<V: Vector, S: Source<V>>(
    from: *const u8,
    to: *mut u8,
    outer: Side,
    inner: Side,
    period: usize,
    partner: isize,
) {
    let mut next = 0;
    while next < inner.from.len() {
        let lines = run::<V>(&inner.to[next..], 1, <Same as Source<V>>::SIZE);
        let (sources, to) = (&inner.from[next..next + lines], to.wrapping_offset(inner.to[next]));
        let is_short = outer.from.len() as isize * S::SIZE <= 2 * BYTES_AHEAD;
        let later = inner.from.get(next + lines).map_or(0, |later| later - sources[0]);
        let ahead = if is_short { later } else { BYTES_AHEAD };
        for phase in 0..period.min(outer.from.len()) {
            let mut at = phase;
            while at < outer.from.len() {
                let lanes = run::<V>(&outer.from[at..], period, S::SIZE);
                let square = Square { sources, lanes, targets: outer.to[at..].as_ptr(), period, partner };
                // SAFETY: `run` found these cells in the tables.
                unsafe { square.copy::<V, S>(from.wrapping_offset(outer.from[at]), to, ahead) };
                at += lanes * period;
            }
        }
        next += lines;
    }
}

#[inline(always)]
unsafe fn interleaved<V: Vector, S: Source<V>>(
    from: *const u8,
    to: *mut u8,
    outer: Side,
    inner: Side,
    period: usize,
    partner: isize,
) {
    let (len, chunk) = (inner.from.len(), V::LANES.min(1 << period.trailing_zeros()));
    let is_run = |at: usize, lines: usize| run::<V>(&inner.to[at..], 1, <Same as Source<V>>::SIZE) >= lines;
    for phase in (0..period.min(len)).step_by(chunk) {
        let mut at = phase;
        while at < len {
            let sources = &inner.from[at..len.min(at + chunk)];
            let continues = |lane: usize| {
                let later = inner.from.get(at + lane * period..).and_then(|later| later.get(..sources.len()));
                let step = lane as isize * S::SIZE;
                later.is_some_and(|later| {
                    later.iter().zip(sources).fold(true, |all, (&a, &b)| all & (a == b + step))
                }) && is_run(at + lane * period, sources.len())
            };
            let lanes = (0..V::LANES).take_while(|&lane| continues(lane)).count();
            let square = Square { sources, lanes, targets: inner.to[at..].as_ptr(), period, partner };
            // SAFETY: the tables lead to these cells.
            unsafe {
                if lanes == 0 {
                    cells::<V, S>(
                        from,
                        to,
                        outer,
                        Side { from: sources, to: &inner.to[at..at + sources.len()] },
                        partner,
                    );
                }
                for (line, (&source, &target)) in
                    outer.from.iter().zip(outer.to).enumerate().filter(|_| lanes > 0)
                {
                    let ahead = outer.from.get(line + 2).map_or(0, |later| later - source);
                    square.copy::<V, S>(from.wrapping_offset(source), to.wrapping_offset(target), ahead);
                }
            }
            at += lanes.max(1) * period;
        }
    }
}

#[inline(always)]
unsafe fn cells<V: Vector, S: Source<V>>(
    from: *const u8,
    to: *mut u8,
    outer: Side,
    inner: Side,
    partner: isize,
) {
    for (&source, &target) in outer.from.iter().zip(outer.to) {
        let (from, to) = (from.wrapping_offset(source), to.wrapping_offset(target));
        for (&source, &target) in inner.from.iter().zip(inner.to) {
            // SAFETY: the tables lead to cells.
            unsafe { *to.wrapping_offset(target).cast() = S::cell(from.wrapping_offset(source), partner) };
        }
    }
}

/// From 1 to `LANES` lines of as many neighbouring cells, which are transposed in registers.
struct Square<'a> {
    /// The offset of each line.
    sources: &'a [isize],
    lanes: usize,
    /// The offset that each lane's cells go to, `period` entries apart.
    targets: *const isize,
    period: usize,
    partner: isize,
}

impl Square<'_> {
    /// Also prefetches `ahead` bytes from each line.
    #[inline(always)]
    unsafe fn copy<V: Vector, S: Source<V>>(&self, from: *const u8, to: *mut u8, ahead: isize) {
        let &Square { sources, lanes, targets, period, partner } = self;
        let lines = sources.len();
        // SAFETY: the caller gives the cells of the square.
        unsafe {
            let mut square = [V::splat(0f32.into()); MOST_LANES];
            if S::IS_BRIEF && lanes == V::LANES && lines == V::LANES {
                for line in 0..V::LANES {
                    prefetch(from.wrapping_offset(sources[line].wrapping_add(ahead)));
                    square[line] = S::vector(from.wrapping_offset(sources[line]), partner);
                }
                let square = transpose(square);
                for lane in 0..V::LANES {
                    square[lane].store(to.wrapping_offset(*targets.add(lane * period)).cast());
                }
                return;
            }
            // Where the compiler knows the bound, it writes these loops out.
            let is_brief = V::FREE_MASKS && S::SIZE == <Same as Source<V>>::SIZE;
            let most = if is_brief { V::LANES } else { black_box(V::LANES) };
            for line in 0..most {
                if line < lines {
                    let from = from.wrapping_offset(sources[line]);
                    prefetch(from.wrapping_offset(ahead));
                    square[line] = match !is_brief && lanes == V::LANES {
                        true => S::vector(from, partner),
                        false => S::part(from, partner, lanes, V::mask(lanes)),
                    };
                }
            }
            let square = transpose(square);
            for lane in 0..most {
                if lane < lanes {
                    let to = to.wrapping_offset(*targets.add(lane * period));
                    square[lane].store_masked(to.cast(), V::mask(lines));
                }
            }
        }
    }
}

/// Transposes the first `LANES` vectors, by one perfect shuffle for each bit of a lane's number.
#[inline(always)]
unsafe fn transpose<V: Vector>(square: [V; MOST_LANES]) -> [V; MOST_LANES] {
    // SAFETY: the caller has the instructions.
    unsafe { shuffle(shuffle(shuffle(shuffle(square, 0), 1), 2), 3) }
}

#[inline(always)]
unsafe fn shuffle<V: Vector>(square: [V; MOST_LANES], bit: u32) -> [V; MOST_LANES] {
    let mut shuffled = square;
    if 1 << bit < V::LANES {
        for line in 0..V::LANES / 2 {
            // SAFETY: the caller has the instructions.
            [shuffled[2 * line], shuffled[2 * line + 1]] =
                unsafe { square[line].zip(square[line + V::LANES / 2]) };
        }
    }
    shuffled
}
