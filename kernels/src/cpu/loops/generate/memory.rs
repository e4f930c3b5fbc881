//! Moves vectors from and to memory, one register at a time.

use super::blueprint::Traffic;
use super::builder::Builder;
use super::instruction::{Address, Instruction, Shift, Value, Vector, is_wide};
use super::target::{Arithmetic, Opcode, Transfer};
use crate::DType;
use crate::cpu::memory::LINE;
use crate::ir::Binary;

/// How far ahead [`Traffic::Scattered`] and [`Traffic::Long`] ask for cells, in bytes.
const AHEAD: i64 = 384;
pub const FAR_AHEAD: i64 = 2048;

/// The lanes that count: those among the first `count` that are in `mask`.
#[derive(Clone, Copy, Debug)]
pub struct Lanes {
    pub count: usize,
    pub mask: Option<Vector>,
}

/// The cells of one vector.
#[derive(Clone, Copy, Debug)]
pub struct Cells {
    pub cursor: usize,
    pub offset: i64,
    pub stride: i64,
    pub dtype: DType,
    /// As in [`Builder::compute_within`].
    pub depth: usize,
    pub traffic: Traffic,
    pub shift: Option<Shift>,
}

impl Cells {
    /// Whether each lane has a position of its own.
    pub fn jump(&self) -> bool {
        self.shift.is_some_and(|shift| shift.lane.is_some())
    }
}

/// One register's share of [`Cells`] and [`Lanes`]. Its `count` is at least 1.
pub struct Part {
    pub cells: Cells,
    pub count: usize,
    pub mask: Option<Value>,
    /// Whether `count` is all the lanes.
    full: bool,
}

impl Part {
    /// Whether the cells lie side by side.
    pub fn is_dense(&self) -> bool {
        self.cells.stride == self.cells.dtype.size() as i64 && self.count > 1 && !self.cells.jump()
    }

    /// Whether they do, and every lane counts.
    pub fn is_whole(&self) -> bool {
        self.is_dense() && self.full && self.mask.is_none()
    }

    pub fn address(&self) -> Address {
        Address::At(self.cells.cursor, self.cells.offset)
    }

    /// Makes the load or store of a whole part serve any other: the cells that count pass through the stack.
    pub fn one_by_one(&self, opcode: Opcode) -> Instruction {
        let Cells { cursor, offset, stride, dtype, .. } = self.cells;
        let cells =
            Address::Cells { cursor, offset, stride, size: dtype.size() as u8, count: self.count as u8 };
        Instruction { mask: self.mask, ..Instruction::of_one(opcode, cells) }
    }
}

impl Builder<'_> {
    /// The lanes that are in both masks.
    pub fn both(&mut self, a: Option<Vector>, b: Vector) -> Vector {
        let Some(a) = a else { return b };
        self.zip(b, a, |builder, b, a| builder.binary(Binary::And, DType::Bool, a, b))
    }

    /// The lanes of a register.
    pub fn lanes_of(&self, wide: bool) -> usize {
        self.lanes >> usize::from(wide)
    }

    /// The mask of one register of `lanes`, unless all its lanes count.
    pub fn mask_of(&mut self, lanes: Lanes, wide: bool, part: usize) -> Option<Value> {
        let mask = lanes.mask.map(|mask| self.mask_as(mask, wide).parts()[part]);
        self.among_first(lanes.count.saturating_sub(part * self.lanes_of(wide)), mask, wide)
    }

    /// The mask of those among the first `count` lanes of a register that are in `mask`, unless that is all.
    pub fn among_first(&mut self, count: usize, mask: Option<Value>, wide: bool) -> Option<Value> {
        if count >= self.lanes_of(wide) {
            return mask;
        }
        let first = self.first_lanes(count, wide);
        Some(mask.map_or(first, |mask| self.binary(Binary::And, DType::Bool, mask, first)))
    }

    /// The part of this number, which is about to be moved, unless none of its lanes exist.
    fn part(&mut self, cells: Cells, lanes: Lanes, part: usize) -> Option<Part> {
        let wide = is_wide(cells.dtype);
        let each = self.lanes_of(wide);
        let count = lanes.count.saturating_sub(part * each).min(each);
        let mask = lanes.mask.map(|mask| self.mask_as(mask, wide).parts()[part]);
        let offset = cells.offset.wrapping_add(cells.stride.wrapping_mul((part * each) as i64));
        let lane = cells.jump().then_some((part * each) as u8);
        let shift = cells.shift.map(|shift| Shift { lane, ..shift });
        let part = Part { cells: Cells { offset, shift, ..cells }, count, mask, full: count == each };
        if part.is_dense() {
            self.look_ahead(part.cells);
        }
        (count > 0).then_some(part)
    }

    pub fn look_ahead(&mut self, cells: Cells) {
        let ahead = match cells.traffic {
            Traffic::Scattered => AHEAD,
            Traffic::Long => FAR_AHEAD,
            // A run may straddle one more line, and the run before it has fetched its first.
            Traffic::Leaping(ahead) => ahead + LINE as i64 - 1,
            _ => return,
        };
        self.prefetch(cells.depth, cells.cursor, cells.offset + ahead);
    }

    /// As in [`Transfer::load_part`].
    pub fn load(&mut self, cells: Cells, lanes: Lanes, stable: bool) -> Vector {
        let wide = is_wide(cells.dtype);
        if cells.stride == 0 && lanes.mask.is_none() && !cells.jump() {
            let value = self.broadcast(
                cells.depth,
                Address::At(cells.cursor, cells.offset),
                cells.shift,
                cells.dtype,
            );
            return Vector::build(wide, |_| value);
        }
        Vector::build(wide, |index| match self.part(cells, lanes, index) {
            Some(part) => self.load_part(&part, stable),
            None => self.splat(0, false),
        })
    }

    pub fn save(&mut self, cells: Cells, lanes: Lanes, vector: Vector) {
        for (index, &value) in vector.parts().iter().enumerate() {
            if let Some(part) = self.part(cells, lanes, index) {
                self.store_part(&part, value);
            }
        }
    }
}
