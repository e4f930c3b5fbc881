//! Moves runs of cells between memory and the lanes of a strip.

use std::slice;

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::DType;
use crate::ir::Scalar;

/// How many `f16` are converted at once.
const HALVES: usize = 128;

/// Cells of a storage type, `stride` bytes apart, and as many consecutive lanes.
#[derive(Clone, Copy)]
pub struct Run {
    pub cells: *mut u8,
    pub stride: isize,
    pub dtype: DType,
    pub lanes: *mut u8,
    pub count: usize,
}

impl Run {
    /// # Safety
    ///
    /// The cells may be read and the lanes written, and all are aligned.
    pub unsafe fn load(self) {
        // SAFETY: the caller vouches for the run, and the types are those of its cells and lanes.
        unsafe {
            match self.dtype {
                DType::I8 => self.widen(|cell: i8| i32::from(cell)),
                DType::U8 => self.widen(|cell: u8| i32::from(cell)),
                DType::I16 => self.widen(|cell: i16| i32::from(cell)),
                DType::U16 => self.widen(|cell: u16| i32::from(cell)),
                DType::F16 => self.through_halves(|piece, halves| {
                    Run { lanes: halves.as_mut_ptr().cast(), ..piece }.widen(|cell: u16| cell);
                    halves.convert_to_f32_slice(piece.lanes_mut());
                }),
                dtype if dtype.size() == 4 => self.widen(|cell: u32| cell),
                _ => self.widen(|cell: u64| cell),
            }
        }
    }

    /// # Safety
    ///
    /// The lanes may be read and the cells written, and all are aligned.
    pub unsafe fn store(self) {
        // SAFETY: the caller vouches for the run, and the types are those of its cells and lanes.
        unsafe {
            match self.dtype.size() {
                _ if self.dtype == DType::F16 => self.through_halves(|piece, halves| {
                    halves.convert_from_f32_slice(piece.lanes());
                    Run { lanes: halves.as_mut_ptr().cast(), ..piece }.narrow(|lane: u16| lane);
                }),
                1 => self.narrow(|lane: u32| lane as u8),
                2 => self.narrow(|lane: u32| lane as u16),
                4 => self.narrow(|lane: u32| lane),
                _ => self.narrow(|lane: u64| lane),
            }
        }
    }

    /// Calls `convert` on each piece of a run of `f16`, with a dense buffer of its length.
    fn through_halves(self, convert: impl Fn(Run, &mut [f16])) {
        let mut halves = [f16::ZERO; HALVES];
        for first in (0..self.count).step_by(HALVES) {
            let cells = self.cells.wrapping_offset(first as isize * self.stride);
            let (lanes, count) =
                (self.lanes.wrapping_add(first * size_of::<f32>()), HALVES.min(self.count - first));
            convert(Run { cells, lanes, count, ..self }, &mut halves[..count]);
        }
    }

    unsafe fn lanes<'a, Lane>(self) -> &'a [Lane] {
        // SAFETY: the caller vouches for the lanes.
        unsafe { slice::from_raw_parts(self.lanes.cast(), self.count) }
    }

    unsafe fn lanes_mut<'a, Lane>(self) -> &'a mut [Lane] {
        // SAFETY: the caller vouches for the lanes.
        unsafe { slice::from_raw_parts_mut(self.lanes.cast(), self.count) }
    }

    unsafe fn widen<Cell: Copy, Lane: Copy>(self, convert: impl Fn(Cell) -> Lane) {
        // SAFETY: the caller vouches for the run.
        unsafe {
            let (cells, lanes) = (self.cells.cast::<Cell>(), self.lanes_mut::<Lane>());
            if self.stride == 0 {
                lanes.fill(convert(*cells));
            } else if self.stride == size_of::<Cell>() as isize {
                lanes
                    .iter_mut()
                    .zip(slice::from_raw_parts(cells, self.count))
                    .for_each(|(lane, &cell)| *lane = convert(cell));
            } else {
                (0..).zip(lanes).for_each(|(at, lane)| *lane = convert(*cells.byte_offset(at * self.stride)));
            }
        }
    }

    unsafe fn narrow<Cell, Lane: Copy>(self, convert: impl Fn(Lane) -> Cell) {
        // SAFETY: the caller vouches for the run.
        unsafe {
            let (cells, lanes) = (self.cells.cast::<Cell>(), self.lanes::<Lane>());
            if self.stride == size_of::<Cell>() as isize {
                lanes
                    .iter()
                    .zip(slice::from_raw_parts_mut(cells, self.count))
                    .for_each(|(&lane, cell)| *cell = convert(lane));
            } else {
                (0..).zip(lanes).for_each(|(at, &lane)| *cells.byte_offset(at * self.stride) = convert(lane));
            }
        }
    }
}

/// The bytes of a lane.
pub fn lane_size(dtype: DType) -> usize {
    dtype.size().max(4)
}

/// Sets `count` lanes to `first`, `first + step` and so on, as integers.
///
/// # Safety
///
/// The lanes are aligned, initialised and the caller's own.
pub unsafe fn ramp(lanes: *mut u8, count: usize, first: Scalar, step: i64) {
    fn fill<T: Copy>(lanes: &mut [T], mut value: T, next: impl Fn(T) -> T) {
        for lane in lanes {
            (*lane, value) = (value, next(value));
        }
    }
    let bits = if first.dtype == DType::Bool { first.bits.wrapping_neg() } else { first.bits };
    // SAFETY: the caller vouches for the lanes.
    unsafe {
        match lane_size(first.dtype) {
            4 => fill(slice::from_raw_parts_mut(lanes.cast(), count), bits as u32, |it| {
                it.wrapping_add(step as u32)
            }),
            _ => {
                fill(slice::from_raw_parts_mut(lanes.cast(), count), bits, |it| it.wrapping_add(step as u64))
            }
        }
    }
}
