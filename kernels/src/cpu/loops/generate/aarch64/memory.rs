//! The instructions that move cells.
//!
//! NEON has no masked moves. Cells go lane by lane where it is known which count, and otherwise through the stack.

use super::super::builder::Builder;
use super::super::instruction::{Address, Instruction, Shift, Value};
use super::super::memory::{Cells, Part};
use super::super::target::Transfer;
use super::arithmetic::{FROM_HALF, TO_HALF};
use super::opcode::Opcode;
use crate::DType;

fn size_of_cell(dtype: DType) -> u8 {
    dtype.size().ilog2() as u8
}

fn size_of_vector(dtype: DType) -> u8 {
    (size_of_cell(dtype) + 2).min(4)
}

impl Part {
    /// The number and the address of each lane, if all that exist count and lie where the code knows.
    fn lanes(&self) -> Option<impl Iterator<Item = (u8, Address)> + use<>> {
        let Cells { cursor, offset, stride, .. } = self.cells;
        let lane = move |lane: u8| {
            (lane, Address::At(cursor, offset.wrapping_add(stride.wrapping_mul(lane.into()))))
        };
        (self.mask.is_none() && !self.cells.jump()).then(|| (0..self.count as u8).map(lane))
    }
}

impl Transfer for Builder<'_> {
    fn broadcast(&mut self, depth: usize, address: Address, shift: Option<Shift>, dtype: DType) -> Value {
        let load = Instruction::of_one(Opcode::Broadcast { size: size_of_cell(dtype) }, address);
        let cells = self.compute_within(depth, load.shifted(shift));
        self.widened(cells, dtype)
    }

    fn load_part(&mut self, part: &Part, stable: bool) -> Value {
        let Cells { dtype, depth, shift, .. } = part.cells;
        let (size, whole) = (size_of_cell(dtype), Opcode::Load { size: size_of_vector(dtype) });
        let mut load = |instruction: Instruction| self.compute_within(depth, instruction.shifted(shift));
        let cells = if part.is_whole() {
            let instruction = Instruction::of_one(whole, part.address());
            load(if stable && dtype.size() >= 4 { instruction.lazy() } else { instruction })
        } else if let Some(lanes) = part.lanes() {
            let first = load(Instruction::of_one(Opcode::Load { size }, part.address()));
            lanes.skip(1).fold(first, |cells, (lane, address)| {
                load(Instruction::of_one(Opcode::LoadLane { size, lane }, address).tied_to(cells))
            })
        } else {
            load(part.one_by_one(whole))
        };
        self.widened(cells, dtype)
    }

    fn store_part(&mut self, part: &Part, value: Value) {
        let dtype = part.cells.dtype;
        let (size, whole) = (size_of_cell(dtype), Opcode::Store { size: size_of_vector(dtype) });
        // `xtn`.
        let narrowed =
            |value, size: u8| self.of_one(Opcode::misc(false, size.into(), 0b10010).half(0), value);
        let value = if dtype == DType::F16 {
            self.of_one(TO_HALF, value)
        } else {
            (size..2).rev().fold(value, narrowed)
        };
        if part.is_whole() {
            self.store(Instruction::of_one(whole, part.address()).and_third(value));
        } else if let Some(lanes) = part.lanes() {
            for (lane, address) in lanes {
                self.store(Instruction::of_one(Opcode::StoreLane { size, lane }, address).and_third(value));
            }
        } else {
            self.store(part.one_by_one(whole).and_third(value));
        }
    }

    /// A register is one piece.
    fn load_piece(&mut self, depth: usize, address: Address, _: Value, _: usize) -> Value {
        self.compute_within(depth, Instruction::of_one(Opcode::Load { size: 4 }, address))
    }

    fn store_piece(&mut self, address: Address, register: Value, _: usize) {
        self.store(Instruction::of_one(Opcode::Store { size: 4 }, address).and_third(register));
    }
}

impl Builder<'_> {
    /// The first cells of a register, as lanes.
    fn widened(&mut self, cells: Value, dtype: DType) -> Value {
        if dtype == DType::F16 {
            return self.of_one(FROM_HALF, cells);
        }
        let extend = |size: u8| Opcode::extend(dtype.is_unsigned_integer(), size.into()).half(0);
        (size_of_cell(dtype)..2).fold(cells, |cells, size| self.of_one(extend(size), cells))
    }
}
