//! The scalar side of a kernel: its stack frame, its cursors and its loops.
//!
//! The frame starts with a buffer for cells that move one by one. Then it holds a spare word, a word for each cursor
//! and level, and whatever else is asked for.

use super::assembler::Location::{self, Memory, Register};
use super::assembler::{Assembler, Condition, General, Placed, StackFrame};
use super::blueprint::{Blueprint, Clip, Traffic};
use super::builder::SLOT;
use super::instruction::{Address, Class, Control, Shift};
use super::target::{Describe, Encode, Opcode};
use crate::cpu::memory::LINE;

/// The largest frame, since threads may have small stacks.
const MOST_FRAME: usize = 64 << 10;

/// The scratch registers while a level is entered: what a clip allows, and the positions that are left so far.
const BOUND: u8 = Assembler::SCRATCH[0];
const START: u8 = Assembler::SCRATCH[1];
const END: u8 = Assembler::SCRATCH[2];
/// And at other times: the lanes whose cells move, and an address that has no register of its own.
const BITS: u8 = Assembler::SCRATCH[1];
const POINTER: u8 = Assembler::SCRATCH[2];

fn in_frame(position: usize) -> Location {
    Memory(Assembler::STACK_POINTER, position as i32)
}

pub struct Scalars<'a> {
    pub assembler: Assembler<'a>,
    blueprint: &'a Blueprint,
    /// As in [`Homes::general`](super::homes::Homes::general).
    general: &'a [Option<u8>],
    body: usize,
    frame: usize,
    /// For each open loop, where it starts and the jump that skips it.
    loops: Vec<(usize, Option<usize>)>,
    /// For each entered level, where its cursors are saved.
    saved: Vec<usize>,
    /// The cursor and the shift whose sum [`POINTER`] holds.
    shifted: Option<(usize, Shift)>,
    /// A buffer for the positions of cells that move one by one, once there is one.
    positions: Option<usize>,
}

impl<'a> Scalars<'a> {
    pub fn new(blueprint: &'a Blueprint, general: &'a [Option<u8>], code: &'a mut Vec<u8>) -> Scalars<'a> {
        code.resize(code.len().next_multiple_of(SLOT), Assembler::PADDING);
        let (body, frame) = (code.len(), SLOT + 8 * (1 + general.len()));
        let assembler = Assembler { code, set: blueprint.set };
        let (loops, saved, shifted, positions) = Default::default();
        Scalars { assembler, blueprint, general, body, frame, loops, saved, shifted, positions }
    }

    /// The position of `size` new bytes in the frame, aligned to `alignment`.
    pub fn reserve(&mut self, size: usize, alignment: usize) -> usize {
        self.frame = self.frame.next_multiple_of(alignment) + size;
        self.frame - size
    }

    fn emit(&mut self, instruction: General) {
        self.assembler.general(instruction);
    }

    /// Aims a jump, if there is one, at the next instruction.
    fn land(&mut self, jump: Option<usize>) {
        jump.into_iter().for_each(|jump| self.assembler.aim(jump, self.assembler.code.len()));
    }

    fn word(at: usize) -> Location {
        in_frame(SLOT + 8 * (1 + at))
    }

    fn home(&self, at: usize) -> Location {
        self.general[at].map_or(Scalars::word(at), Register)
    }

    /// The cursors that `level` moves, and their steps.
    fn moved(&self, level: usize) -> impl Iterator<Item = (usize, i64)> + use<'a> {
        self.blueprint.steps.iter().map(move |steps| steps[level]).enumerate().filter(|&(_, step)| step != 0)
    }

    fn advance(&mut self, level: usize, positions: i64) {
        for (cursor, step) in self.moved(level) {
            self.emit(General::Add(self.home(cursor), step.wrapping_mul(positions)));
        }
    }

    /// The operand for an address, good until the next is asked for. For cells it is the buffer.
    pub fn locate(&mut self, address: Address) -> Location {
        match address {
            Address::At(cursor, offset) => match (self.home(cursor), i32::try_from(offset)) {
                (Register(base), Ok(offset)) => Memory(base, offset),
                (home, near) => {
                    self.shifted = None;
                    self.emit(General::Copy(Register(POINTER), home));
                    if near.is_err() {
                        self.emit(General::Add(Register(POINTER), offset));
                    }
                    Memory(POINTER, near.unwrap_or(0))
                }
            },
            Address::Cells { .. } => in_frame(0),
            Address::Constant(entry) => Location::Fixed(-(((entry + 1) * SLOT) as isize)),
            Address::Cursor(at) => self.in_memory(at),
            Address::Left(level) => self.in_memory(self.blueprint.steps.len() + level),
            Address::Stack(position) => in_frame(position),
        }
    }

    /// As [`locate`](Scalars::locate), for an address that the positions in the register `vector` shift.
    pub fn locate_shifted(&mut self, address: Address, shift: Option<(Shift, u8)>) -> Location {
        let (Address::At(cursor, offset), Some((shift, vector))) = (address, shift) else {
            return self.locate(address);
        };
        if self.shifted.replace((cursor, shift)) != Some((cursor, shift)) {
            self.emit(General::FirstLane { to: BITS, vector });
            self.emit(General::Copy(Register(POINTER), self.home(cursor)));
            self.emit(General::AddProduct(Register(POINTER), BITS, shift.step.into()));
        }
        i32::try_from(offset).map(|offset| Memory(POINTER, offset)).unwrap_or_else(|_| {
            self.shifted = None;
            self.emit(General::Add(Register(POINTER), offset));
            Memory(POINTER, 0)
        })
    }

    fn in_memory(&mut self, at: usize) -> Location {
        if self.general[at].is_some() {
            self.emit(General::Copy(Scalars::word(at), self.home(at)));
        }
        Scalars::word(at)
    }

    /// If `address` is cells, moves those in the `mask` register into the buffer or out of it. `shift` comes with
    /// the register of its positions.
    pub fn move_cells(
        &mut self,
        address: Address,
        mask: Option<u8>,
        shift: Option<(Shift, u8)>,
        inward: bool,
    ) {
        let Address::Cells { cursor, offset, stride, size, count } = address else { return };
        let size = usize::from(size);
        let shift = shift.map(|(shift, vector)| {
            let buffer = self.positions.unwrap_or_else(|| self.reserve(SLOT, SLOT));
            self.positions = Some(buffer);
            self.assembler.vector(Opcode::store(Class::Vector), Placed::store(in_frame(buffer), vector));
            (shift, buffer)
        });
        if let Some(mask) = mask {
            self.emit(General::BitsOfMask { bits: BITS, mask, wide: size == 8 });
        }
        for lane in 0..usize::from(count) {
            let skip = mask.map(|_| self.assembler.jump(Condition::BitIsClear(BITS, lane)));
            let cell =
                self.locate(Address::At(cursor, offset.wrapping_add(stride.wrapping_mul(lane as i64))));
            let (to, from) =
                if inward { (in_frame(lane * size), cell) } else { (cell, in_frame(lane * size)) };
            self.emit(match (shift, from) {
                (Some((Shift { step, lane: first, .. }, buffer)), Memory(base, offset)) => {
                    let position = in_frame(buffer + 4 * first.map_or(0, |first| usize::from(first) + lane));
                    General::CopyShiftedCell { to, from: (base, offset), position, step, size }
                }
                _ => General::CopyCell(to, from, size),
            });
            self.land(skip);
        }
    }

    /// As [`Item::Foresee`](super::instruction::Item::Foresee). A wild position does no harm, so none is clamped.
    pub fn foresee(&mut self, read: usize, offset: i64, bytes: usize) {
        use General::*;
        let port = &self.blueprint.reads[read];
        let Some((foresight, (step, _))) = port.foresight.zip(port.lookup) else { return };
        self.shifted = None;
        for instruction in [
            Copy(Register(BITS), self.home(foresight.cursor)),
            Add(Register(BITS), foresight.offset),
            Copy(Register(POINTER), self.home(foresight.last)),
            Min(BITS, POINTER),
            LoadWord(BITS, Memory(BITS, 0)),
            Copy(Register(POINTER), self.home(port.cursor)),
            AddProduct(Register(POINTER), BITS, step),
            Add(Register(POINTER), offset),
        ] {
            self.emit(instruction);
        }
        (0..bytes).step_by(LINE).for_each(|line| self.emit(Prefetch(Memory(POINTER, line as i32))));
    }

    pub fn control(&mut self, level: usize, control: Control) {
        let left = self.home(self.blueprint.steps.len() + level);
        self.shifted = None;
        match control {
            Control::Enter => self.enter(level, left),
            Control::Leave => {
                let saved = self.saved.pop().expect("a level is entered");
                for (at, (cursor, _)) in self.moved(level).enumerate() {
                    self.emit(General::Copy(self.home(cursor), in_frame(saved + 8 * at)));
                }
            }
            Control::Count(count) => self.emit(General::Set(left, count as i64)),
            Control::Advance(positions) => self.advance(level, positions),
            Control::Top { unless_below, .. } => {
                let skip = unless_below.map(|need| self.assembler.jump(Condition::Below(left, need as i64)));
                self.loops.push((self.assembler.code.len(), skip));
            }
            Control::Bottom { step, need } => {
                let (top, skip) = self.loops.pop().expect("a loop is open");
                let (step, need) = (step as i64, need as i64);
                self.advance(level, step);
                let again = self.assembler.jump(Condition::CountDown { left, step, need });
                self.assembler.aim(again, top);
                self.land(skip);
            }
            Control::Again => {
                let ((top, _), left) =
                    (self.loops.pop().expect("a loop is open"), self.locate(Control::FLAG));
                let again = self.assembler.jump(Condition::CountDown { left, step: 0, need: 1 });
                self.assembler.aim(again, top);
            }
        }
    }

    /// Narrows the positions from [`START`] to below [`END`] by each clip in turn.
    fn enter(&mut self, level: usize, left: Location) {
        use General::*;
        let saved = self.reserve(8 * self.moved(level).count(), 8);
        self.saved.push(saved);
        for (at, (cursor, _)) in self.moved(level).enumerate() {
            self.emit(Copy(in_frame(saved + 8 * at), self.home(cursor)));
        }
        let this = &self.blueprint.levels[level];
        self.emit(Set(Register(START), 0));
        self.emit(Set(Register(END), this.extent as i64));
        for &Clip { cursor, coefficient } in &this.clips {
            self.emit(Copy(Register(BOUND), self.home(cursor)));
            let divide = Divide(coefficient.unsigned_abs());
            let narrowing: &[General] = match coefficient {
                0 => &[ClearIfNegative(END, BOUND)],
                1.. => &[divide, Negate(BOUND), Max(START, BOUND)],
                _ => &[divide, Add(Register(BOUND), 1), Min(END, BOUND)],
            };
            narrowing.iter().for_each(|&instruction| self.emit(instruction));
        }
        if this.clips.iter().any(|clip| clip.coefficient > 0) {
            self.emit(Subtract(END, START));
            for (cursor, step) in self.moved(level) {
                self.emit(AddProduct(self.home(cursor), START, step));
            }
        }
        self.emit(Copy(left, Register(END)));
    }

    /// Ends the kernel and returns its entry, unless its frame is too large.
    ///
    /// The prologue comes last, when the size of the frame is known, and jumps back to the body.
    pub fn finish(mut self) -> Option<usize> {
        let frame = StackFrame {
            bytes: self.frame.next_multiple_of(SLOT),
            spare: in_frame(SLOT),
            homes: self.general,
            streams: self.blueprint.outputs.iter().any(|(port, ..)| port.traffic == Traffic::Streaming),
        };
        self.assembler.epilogue(&frame);
        let entry = self.assembler.code.len();
        self.assembler.prologue(&frame, POINTER);
        for cursor in 0..self.blueprint.steps.len() {
            self.emit(General::Copy(self.home(cursor), Memory(POINTER, 8 * cursor as i32)));
        }
        let jump = self.assembler.jump(Condition::Always);
        self.assembler.aim(jump, self.body);
        (frame.bytes <= MOST_FRAME).then_some(entry)
    }
}
