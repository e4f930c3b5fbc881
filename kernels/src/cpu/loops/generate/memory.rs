//! The instructions that move vectors from and to memory.
//!
//! Cells that are far apart move one by one through the stack. The gather instructions are no faster than
//! that on many processors, and cover neither small cells nor, under AVX2, stores.

use super::super::shape::is_near;
use super::arithmetic::{Vector, is_wide};
use super::blueprint::Traffic;
use super::builder::Builder;
use super::instruction::Map::{X0F, X0F3A, X0F38};
use super::instruction::{Address, Form, Instruction, Opcode, Prefix, Value};
use crate::DType;
use crate::ir::Binary;

pub const FROM_HALF: Opcode = Opcode::packed(X0F38, 0x13, false).partial();
const PERMUTE: Opcode = Opcode::packed(X0F38, 0x36, false);
pub const TO_HALF: Opcode = Opcode::packed(X0F3A, 0x1d, false).partial();

/// How far ahead [`Traffic::Scattered`] asks for cells, in bytes.
const AHEAD: i64 = 384;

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
}

/// One register's share of [`Cells`] and [`Lanes`].
struct Part {
    cells: Cells,
    count: usize,
    mask: Option<Value>,
    /// Whether `count` is all the lanes.
    full: bool,
}

impl Part {
    fn is_dense(&self) -> bool {
        self.cells.stride == self.cells.dtype.size() as i64 && self.count > 1
    }

    fn is_near(&self) -> bool {
        !self.is_dense()
            && self.count > 2
            && self.mask.is_none()
            && is_near(self.cells.stride, self.cells.dtype)
    }

    /// The whole vectors of `each` lanes that hold the cells: where each starts, and its pairs of cell and lane.
    fn windows(&self, each: usize) -> impl Iterator<Item = (i64, Vec<(usize, usize)>)> + use<> {
        let (Cells { offset, stride, dtype, .. }, count) = (self.cells, self.count);
        let (size, first) = (dtype.size() as i64, (stride * (count as i64 - 1)).min(0));
        let position = move |lane: usize| ((stride * lane as i64 - first) / size) as usize;
        (0..=position(0).max(position(count - 1)) / each).map(move |window| {
            let lanes = (0..count).filter(|&lane| position(lane) / each == window);
            (
                offset + first + (window * each) as i64 * size,
                lanes.map(|lane| (position(lane) % each, lane)).collect(),
            )
        })
    }

    fn is_whole(&self) -> bool {
        self.is_dense() && self.full && self.mask.is_none()
    }

    fn address(&self) -> Address {
        Address::At(self.cells.cursor, self.cells.offset)
    }

    fn one_by_one(&self, opcode: Opcode) -> Instruction {
        let Cells { cursor, offset, stride, dtype, .. } = self.cells;
        let cells =
            Address::Cells { cursor, offset, stride, size: dtype.size() as u8, count: self.count as u8 };
        Instruction { mask: self.mask, ..Instruction::of_one(opcode, cells) }
    }
}

impl Builder<'_> {
    pub fn both(&mut self, a: Option<Vector>, b: Vector) -> Vector {
        let Some(a) = a else { return b };
        let a = self.mask_as(a, b.is_wide());
        Vector::build(b.is_wide(), |part| {
            self.binary(Binary::And, DType::Bool, a.parts()[part], b.parts()[part])
        })
    }

    /// The mask of one register of `lanes`, unless all its lanes count.
    pub fn mask_of(&mut self, lanes: Lanes, wide: bool, part: usize) -> Option<Value> {
        let each = self.lanes() >> usize::from(wide);
        let mask = lanes.mask.map(|mask| self.mask_as(mask, wide).parts()[part]);
        let count = lanes.count.saturating_sub(part * each);
        if count >= each {
            return mask;
        }
        let first = self.first_lanes(count, wide);
        Some(mask.map_or(first, |mask| self.binary(Binary::And, DType::Bool, mask, first)))
    }

    fn part(&mut self, cells: Cells, lanes: Lanes, part: usize) -> Part {
        let wide = is_wide(cells.dtype);
        let each = self.lanes() >> usize::from(wide);
        let count = lanes.count.saturating_sub(part * each).min(each);
        let mask = lanes.mask.map(|mask| self.mask_as(mask, wide).parts()[part]);
        let offset = cells.offset.wrapping_add(cells.stride.wrapping_mul((part * each) as i64));
        Part { cells: Cells { offset, ..cells }, count, mask, full: count == each }
    }

    fn look_ahead(&mut self, cells: Cells) {
        if cells.traffic == Traffic::Scattered {
            self.prefetch(cells.depth, cells.cursor, cells.offset + AHEAD);
        }
    }

    /// A vector with the 32 or 64 bits at `address` in every lane.
    pub fn broadcast(&mut self, depth: usize, address: Address, wide: bool) -> Value {
        let opcode = Opcode::packed(X0F38, 0x58 + u8::from(wide), wide && self.avx512).partial();
        self.compute_within(depth, Instruction::of_one(opcode, address))
    }

    /// The lanes that do not count hold anything. `stable` says that the cells do not change while the kernel runs.
    pub fn load(&mut self, cells: Cells, lanes: Lanes, stable: bool) -> Vector {
        let (wide, depth) = (is_wide(cells.dtype), cells.depth);
        let opcode = match cells.dtype {
            DType::I8 => Opcode::packed(X0F38, 0x21, false).partial(),
            DType::I16 => Opcode::packed(X0F38, 0x23, false).partial(),
            DType::U8 => Opcode::packed(X0F38, 0x31, false).partial(),
            DType::U16 => Opcode::packed(X0F38, 0x33, false).partial(),
            DType::F16 => FROM_HALF,
            _ => Opcode::float(0x10, wide),
        };
        let small = cells.dtype.size() < 4;
        if cells.stride == 0 && lanes.mask.is_none() {
            let value = if small {
                let first = self.part(cells, Lanes { count: 1, mask: None }, 0).one_by_one(opcode);
                let first = self.compute_within(depth, first);
                self.compute(Instruction::of_one(Opcode::packed(X0F38, 0x58, false).partial(), first))
            } else {
                self.broadcast(depth, Address::At(cells.cursor, cells.offset), wide)
            };
            return Vector::build(wide, |_| value);
        }
        Vector::build(wide, |index| {
            let part = self.part(cells, lanes, index);
            if part.is_dense() {
                self.look_ahead(part.cells);
            }
            let whole = Instruction::of_one(opcode, part.address());
            let instruction = match self.mask_of(lanes, wide, index) {
                _ if part.count == 0 => return self.splat(0, false),
                _ if part.is_near() => return self.load_near(&part),
                None if part.is_whole() => {
                    whole.in_form(if stable && !small { Form::Lazy } else { Form::Plain })
                }
                Some(mask) if part.is_dense() && (self.avx512 || !small) => self.masked_load(whole, mask),
                _ => part.one_by_one(opcode),
            };
            self.compute_within(depth, instruction)
        })
    }

    pub fn save(&mut self, cells: Cells, lanes: Lanes, vector: Vector) {
        let (wide, size) = (is_wide(cells.dtype), cells.dtype.size());
        for (index, &value) in vector.parts().iter().enumerate() {
            let (opcode, value) = match size {
                _ if cells.dtype == DType::F16 => (TO_HALF, value),
                1 | 2 if self.avx512 => {
                    (Opcode::new(Prefix::PF3, X0F38, 0x2f + 2 * size as u8, false).partial(), value)
                }
                1 => (Opcode::packed(X0F, 0xd6, false).short(), self.pack(value, size)),
                2 => (Opcode::STORE.short(), self.pack(value, size)),
                _ => (Opcode::float(0x11, wide), value),
            };
            let part = self.part(cells, lanes, index);
            if part.is_dense() {
                self.look_ahead(part.cells);
            }
            let whole = Instruction::of_one(opcode, part.address());
            let instruction = match self.mask_of(lanes, wide, index) {
                _ if part.count == 0 => continue,
                _ if part.is_near() => {
                    self.save_near(&part, value);
                    continue;
                }
                None if part.is_whole() && cells.traffic == Traffic::Streaming => {
                    Instruction { opcode: Opcode::float(0x2b, false), ..whole }
                }
                None if part.is_whole() => whole,
                Some(mask) if part.is_dense() && (self.avx512 || size >= 4) => self.masked_store(whole, mask),
                _ => part.one_by_one(opcode),
            };
            let immediate = (opcode == TO_HALF).then_some(0);
            self.store(Instruction { immediate, ..instruction }.and_third(Form::Store, value));
        }
    }

    fn masked_load(&self, whole: Instruction, mask: Value) -> Instruction {
        match self.avx512 {
            true => whole.masked(Form::Zeroing, mask),
            false => Instruction::of_two(Opcode::packed(X0F38, 0x2c, false), mask, whole.second),
        }
    }

    fn masked_store(&self, whole: Instruction, mask: Value) -> Instruction {
        match self.avx512 {
            true => whole.masked(Form::Store, mask),
            false => Instruction::of_two(Opcode::packed(X0F38, 0x2e, false), mask, whole.second),
        }
    }

    /// Moves lanes, given as pairs of source and target. Returns the result and the mask of the targets.
    fn permute(
        &mut self,
        value: Value,
        wide: bool,
        moves: impl Iterator<Item = (usize, usize)>,
    ) -> (Value, Value) {
        let (mut sources, mut targets, words) = ([0; 16], 0, 1 + usize::from(wide));
        for (from, to) in moves {
            (0..words).for_each(|word| sources[to * words + word] = (from * words + word) as u64);
            targets |= 1 << to;
        }
        let sources = self.table(4, |word| sources[word]);
        (self.compute(Instruction::of_two(PERMUTE, sources, value)), self.mask(targets, wide))
    }

    fn load_near(&mut self, part: &Part) -> Value {
        let wide = is_wide(part.cells.dtype);
        let (mut result, last) = (None, part.windows(self.lanes() >> usize::from(wide)).count() - 1);
        for (window, (offset, moves)) in part.windows(self.lanes() >> usize::from(wide)).enumerate() {
            let mut load =
                Instruction::of_one(Opcode::float(0x10, wide), Address::At(part.cells.cursor, offset));
            if window == last {
                // The array may end with the last cell.
                let mask = self.mask(moves.iter().map(|&(cell, _)| 1 << cell).sum(), wide);
                load = self.masked_load(load, mask);
            }
            let cells = self.compute_within(part.cells.depth, load);
            let (lanes, mask) = self.permute(cells, wide, moves.into_iter());
            result = Some(result.map_or(lanes, |earlier| self.select(wide, mask, lanes, earlier)));
        }
        result.expect("there is a window")
    }

    fn save_near(&mut self, part: &Part, value: Value) {
        let wide = is_wide(part.cells.dtype);
        for (offset, moves) in part.windows(self.lanes() >> usize::from(wide)) {
            let (cells, mask) = self.permute(value, wide, moves.into_iter().map(|(cell, lane)| (lane, cell)));
            let whole =
                Instruction::of_one(Opcode::float(0x11, wide), Address::At(part.cells.cursor, offset));
            self.store(self.masked_store(whole, mask).and_third(Form::Store, cells));
        }
    }

    /// Under AVX2, moves the low `size` bytes of each lane together.
    fn pack(&mut self, value: Value, size: usize) -> Value {
        let bytes = self.table(1, |byte| (byte % 16 / size * 4 + byte % size) as u64);
        let halves = self.compute(Instruction::of_two(Opcode::packed(X0F38, 0, false), value, bytes));
        let words = self.table(4, |lane| (lane / size * 4 + lane % size) as u64);
        self.compute(Instruction::of_two(PERMUTE, words, halves))
    }

    /// The vectors of `rows` rows, a multiple of 4, each one cell further on than the last. The first `count` lanes count.
    ///
    /// Each 128-bit block of a register is loaded from a lane of its own, so that only shuffles within blocks are left.
    pub fn load_transposed(&mut self, cells: Cells, count: usize, rows: usize) -> Vec<Vector> {
        let wide = is_wide(cells.dtype);
        let (each, side) = (self.lanes() >> usize::from(wide), 16 / cells.dtype.size());
        let mut transposed = |first_lane: usize| {
            let mut registers = vec![self.splat(0, false); rows];
            // All of a cache line is read at once, since lines a power of two apart evict each other.
            for lane in 0..count.saturating_sub(first_lane).min(each) {
                let start = cells.offset.wrapping_add(cells.stride.wrapping_mul((first_lane + lane) as i64));
                self.look_ahead(Cells { offset: start, ..cells });
                for group in 0..rows / side {
                    let address = Address::At(cells.cursor, start + 16 * group as i64);
                    let register = &mut registers[group * side + lane % side];
                    let instruction = match lane / side {
                        0 => Instruction::of_one(Opcode::LOAD.short(), address),
                        block => Instruction::of_two(
                            Opcode::packed(X0F3A, 0x18, false).partial(),
                            *register,
                            address,
                        )
                        .with(block as u8),
                    };
                    *register = self.compute_within(cells.depth, instruction);
                }
            }
            for group in registers.chunks_mut(side) {
                let mut interleave = |wide, a, b| {
                    [0x14, 0x15]
                        .map(|byte| self.compute(Instruction::of_two(Opcode::float(byte, wide), a, b)))
                };
                let first = interleave(wide, group[0], group[1]);
                if wide {
                    group.copy_from_slice(&first);
                } else {
                    let second = interleave(false, group[2], group[3]);
                    group.copy_from_slice(
                        [0, 1].map(|half| interleave(true, first[half], second[half])).as_flattened(),
                    );
                }
            }
            registers
        };
        let low = transposed(0);
        match wide {
            true => {
                low.into_iter().zip(transposed(each)).map(|(low, high)| Vector::Wide([low, high])).collect()
            }
            false => low.into_iter().map(Vector::Narrow).collect(),
        }
    }
}
