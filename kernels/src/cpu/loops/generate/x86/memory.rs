//! The instructions that move cells.
//!
//! Cells that are far apart move one by one through the stack. The gather instructions are no faster than
//! that on many processors, and cover neither small cells nor, under AVX2, stores.

use super::super::blueprint::Traffic;
use super::super::builder::Builder;
use super::super::instruction::{Address, Instruction, Shift, Value, is_wide};
use super::super::memory::{Cells, Part};
use super::super::target::{Arithmetic, Transfer};
use super::convert::{FROM_HALF, TO_HALF};
use super::opcode::Map::{X0F, X0F3A, X0F38};
use super::opcode::{Opcode, Prefix};
use crate::DType;
use crate::cpu::loops::shape::is_near;

const PERMUTE: Opcode = Opcode::packed(X0F38, 0x36, false);

/// The load of a whole register, which widens small cells.
fn load_of(dtype: DType) -> Opcode {
    match dtype {
        DType::I8 => Opcode::packed(X0F38, 0x21, false).partial(),
        DType::I16 => Opcode::packed(X0F38, 0x23, false).partial(),
        DType::U8 => Opcode::packed(X0F38, 0x31, false).partial(),
        DType::U16 => Opcode::packed(X0F38, 0x33, false).partial(),
        DType::F16 => FROM_HALF,
        _ => Opcode::float(0x10, is_wide(dtype)),
    }
}

impl Transfer for Builder<'_> {
    fn broadcast(&mut self, depth: usize, address: Address, shift: Option<Shift>, dtype: DType) -> Value {
        let (wide, size) = (is_wide(dtype), dtype.size() as u8);
        let opcode = Opcode::packed(X0F38, 0x58 + u8::from(wide), wide && self.avx512()).partial();
        match address {
            Address::At(cursor, offset) if size < 4 => {
                let cell = Address::Cells { cursor, offset, stride: 0, size, count: 1 };
                let first =
                    self.compute_within(depth, Instruction::of_one(load_of(dtype), cell).shifted(shift));
                self.of_one(opcode, first)
            }
            _ => self.compute_within(depth, Instruction::of_one(opcode, address).shifted(shift)),
        }
    }

    fn load_part(&mut self, part: &Part, stable: bool) -> Value {
        let dtype = part.cells.dtype;
        let whole = Instruction::of_one(load_of(dtype), part.address());
        let instruction = if part.is_near() {
            return self.load_near(part);
        } else if part.is_whole() {
            if stable && dtype.size() >= 4 { whole.lazy() } else { whole }
        } else if let Some(mask) = self.mask_for_move(part) {
            self.masked_load(whole, mask)
        } else {
            part.one_by_one(whole.opcode)
        };
        self.compute_within(part.cells.depth, instruction.shifted(part.cells.shift))
    }

    fn store_part(&mut self, part: &Part, value: Value) {
        let Cells { dtype, traffic, .. } = part.cells;
        let (opcode, value) = match dtype.size() {
            _ if dtype == DType::F16 => (TO_HALF, value),
            size @ (1 | 2) if self.avx512() => {
                (Opcode::new(Prefix::PF3, X0F38, 0x2f + 2 * size as u8, false).partial(), value)
            }
            1 => (Opcode::packed(X0F, 0xd6, false).short(), self.pack(value, 1)),
            2 => (Opcode::float(0x11, false).short(), self.pack(value, 2)),
            _ => (Opcode::float(0x11, is_wide(dtype)), value),
        };
        let whole = Instruction::of_one(opcode, part.address());
        let is_known = part.mask.is_none() && dtype.size() >= 4;
        // A masked store takes AMD's processors with AVX2 a dozen cycles.
        let instruction = if part.is_near() && self.avx512() {
            return self.store_near(part, value);
        } else if is_known && (part.count == 1 || part.is_dense() && !part.is_whole() && !self.avx512()) {
            return self.store_first_bytes(part.cells, value, part.count * dtype.size());
        } else if part.is_whole() {
            if traffic == Traffic::Streaming {
                Instruction { opcode: Opcode::float(0x2b, false), ..whole }
            } else {
                whole
            }
        } else if let Some(mask) = self.mask_for_move(part) {
            self.masked_store(whole, mask)
        } else {
            part.one_by_one(opcode)
        };
        self.store(instruction.and_third(value));
    }

    fn load_piece(&mut self, depth: usize, address: Address, register: Value, piece: usize) -> Value {
        let insert = Opcode::packed(X0F3A, 0x18, false).partial().with(piece as u8);
        let instruction = match piece {
            0 => Instruction::of_one(Opcode::float(0x10, false).short(), address),
            _ => Instruction::of_two(insert, register, address),
        };
        self.compute_within(depth, instruction)
    }

    fn store_piece(&mut self, address: Address, register: Value, piece: usize) {
        let opcode = match piece {
            0 => Opcode::float(0x11, false).short(),
            _ => Opcode::packed(X0F3A, 0x19, false).partial().with(piece as u8),
        };
        self.store(Instruction::of_one(opcode, address).and_third(register));
    }
}

impl Part {
    fn is_near(&self) -> bool {
        !self.is_dense()
            && !self.cells.jump()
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
}

impl Builder<'_> {
    /// The mask of the lanes that count, if a masked move can take this part. AVX2 has none for small cells.
    fn mask_for_move(&mut self, part: &Part) -> Option<Value> {
        let can_mask = part.is_dense() && (self.avx512() || part.cells.dtype.size() >= 4);
        can_mask.then(|| self.among_first(part.count, part.mask, is_wide(part.cells.dtype)))?
    }

    fn masked_load(&self, whole: Instruction, mask: Value) -> Instruction {
        match self.avx512() {
            true => Instruction { opcode: whole.opcode.zeroing(), ..whole.masked(mask) },
            false => Instruction::of_two(Opcode::packed(X0F38, 0x2c, false), mask, whole.second),
        }
    }

    fn masked_store(&self, whole: Instruction, mask: Value) -> Instruction {
        match self.avx512() {
            true => whole.masked(mask),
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
        (self.of_two(PERMUTE, sources, value), self.mask(targets, wide))
    }

    fn load_near(&mut self, part: &Part) -> Value {
        let wide = is_wide(part.cells.dtype);
        let (mut result, last) = (None, part.windows(self.lanes_of(wide)).count() - 1);
        for (window, (offset, moves)) in part.windows(self.lanes_of(wide)).enumerate() {
            let mut load =
                Instruction::of_one(Opcode::float(0x10, wide), Address::At(part.cells.cursor, offset));
            if window == last {
                // The array may end with the last cell.
                let mask = self.mask(moves.iter().map(|&(cell, _)| 1 << cell).sum(), wide);
                load = self.masked_load(load, mask);
            }
            let cells = self.compute_within(part.cells.depth, load.shifted(part.cells.shift));
            let (lanes, mask) = self.permute(cells, wide, moves.into_iter());
            result = Some(result.map_or(lanes, |earlier| self.select(wide, mask, lanes, earlier)));
        }
        result.expect("there is a window")
    }

    /// Stores whole words, fewer than eight.
    fn store_first_bytes(&mut self, Cells { cursor, mut offset, .. }: Cells, mut value: Value, bytes: usize) {
        if bytes & 16 != 0 {
            self.store_piece(Address::At(cursor, offset), value, 0);
            (value, offset) = (self.swap(value, 16), offset + 16);
        }
        let (pair, word) = (Opcode::float(0x13, false), Opcode::packed(X0F3A, 0x17, false));
        for (size, opcode) in [(8, pair), (4, word.with((bytes & 8) as u8 / 4))] {
            if bytes & size != 0 {
                self.store(Instruction::of_one(opcode.short(), Address::At(cursor, offset)).and_third(value));
                offset += size as i64;
            }
        }
    }

    fn store_near(&mut self, part: &Part, value: Value) {
        let wide = is_wide(part.cells.dtype);
        for (offset, moves) in part.windows(self.lanes_of(wide)) {
            let (cells, mask) = self.permute(value, wide, moves.into_iter().map(|(cell, lane)| (lane, cell)));
            let whole =
                Instruction::of_one(Opcode::float(0x11, wide), Address::At(part.cells.cursor, offset));
            self.store(self.masked_store(whole, mask).and_third(cells));
        }
    }

    /// Under AVX2, moves the low `size` bytes of each lane together.
    fn pack(&mut self, value: Value, size: usize) -> Value {
        let bytes = self.table(1, |byte| (byte % 16 / size * 4 + byte % size) as u64);
        let halves = self.of_two(Opcode::packed(X0F38, 0, false), value, bytes);
        let words = self.table(4, |lane| (lane / size * 4 + lane % size) as u64);
        self.of_two(PERMUTE, words, halves)
    }
}
