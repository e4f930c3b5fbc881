//! The scalar side of a kernel: its stack frame, its cursors and its loops.
//!
//! `rax`, `rcx` and `rdx` are scratch. The frame starts with a buffer for cells that move one by one, then holds
//! the caller's stack pointer, a word for each cursor and level, and whatever else is asked for.

use super::blueprint::{Blueprint, Clip, Traffic};
use super::builder::SLOT;
use super::encode::Target::{self, Memory, Register};
use super::encode::{Arithmetic, Assembler, Condition, Fields, RAX, RCX, RDI, RDX, RSP};
use super::homes::GENERAL;
use super::instruction::{Address, Control, Opcode};

const PAGE: usize = 4096;
/// The largest frame, since threads may have small stacks.
const MOST_FRAME: usize = 16 * PAGE;
const BUFFER: Target = Memory(RSP, 0);
const CALLER: Target = Memory(RSP, SLOT as i32);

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
}

impl<'a> Scalars<'a> {
    pub fn new(blueprint: &'a Blueprint, general: &'a [Option<u8>], code: &'a mut Vec<u8>) -> Scalars<'a> {
        code.resize(code.len().next_multiple_of(SLOT), 0xcc);
        let (body, frame) = (code.len(), SLOT + 8 * (1 + general.len()));
        let assembler = Assembler { code, avx512: blueprint.avx512 };
        Scalars { assembler, blueprint, general, body, frame, loops: Vec::new(), saved: Vec::new() }
    }

    /// The position of `size` new bytes in the frame, aligned to `alignment`.
    pub fn reserve(&mut self, size: usize, alignment: usize) -> usize {
        self.frame = self.frame.next_multiple_of(alignment) + size;
        self.frame - size
    }

    fn word(at: usize) -> Target {
        Memory(RSP, (SLOT + 8 * (1 + at)) as i32)
    }

    fn home(&self, at: usize) -> Target {
        self.general[at].map_or(Scalars::word(at), Register)
    }

    /// The cursors that `level` moves, and their steps.
    fn moved(&self, level: usize) -> impl Iterator<Item = (usize, i64)> + use<'a> {
        self.blueprint.steps.iter().map(move |steps| steps[level]).enumerate().filter(|&(_, step)| step != 0)
    }

    fn advance(&mut self, level: usize, positions: i64) {
        for (cursor, step) in self.moved(level) {
            self.assembler.with_number(Arithmetic::Add, self.home(cursor), step.wrapping_mul(positions));
        }
    }

    /// The operand for an address, good until the next is asked for. For cells it is the buffer.
    pub fn target(&mut self, address: Address) -> Target {
        match address {
            Address::At(cursor, offset) => match (self.home(cursor), i32::try_from(offset)) {
                (Register(base), Ok(offset)) => Memory(base, offset),
                (home, near) => {
                    self.assembler.copy(Register(RDX), home);
                    if near.is_err() {
                        self.assembler.with_number(Arithmetic::Add, Register(RDX), offset);
                    }
                    Memory(RDX, near.unwrap_or(0))
                }
            },
            Address::Cells { .. } => BUFFER,
            Address::Constant(entry) => Target::Fixed(-(((entry + 1) * SLOT) as isize)),
            Address::Cursor(at) => self.in_memory(at),
            Address::Left(level) => self.in_memory(self.blueprint.steps.len() + level),
            Address::Stack(position) => Memory(RSP, position as i32),
        }
    }

    fn in_memory(&mut self, at: usize) -> Target {
        if self.general[at].is_some() {
            self.assembler.copy(Scalars::word(at), self.home(at));
        }
        Scalars::word(at)
    }

    /// If `address` is cells, moves those in the `mask` register into the buffer or out of it.
    pub fn move_cells(&mut self, address: Address, mask: Option<u8>, inward: bool) {
        let Address::Cells { cursor, offset, stride, size, count } = address else { return };
        if let Some(mask) = mask {
            let to_bits = if self.blueprint.avx512 {
                Opcode::masks(0x93, false)
            } else {
                Opcode::float(0x50, size == 8)
            };
            self.assembler.vector(to_bits, Fields::new(RCX, Register(mask)));
        }
        for lane in 0..count {
            let skip = mask.map(|_| {
                self.assembler.test(RCX, 1 << lane);
                self.assembler.jump(Some(Condition::Zero))
            });
            let cell =
                self.target(Address::At(cursor, offset.wrapping_add(stride.wrapping_mul(lane.into()))));
            let buffered = Memory(RSP, (lane * size).into());
            let (to, from) = if inward { (buffered, cell) } else { (cell, buffered) };
            self.assembler.load_cell(size, RAX, from);
            self.assembler.store_cell(size, to, RAX);
            skip.into_iter().for_each(|skip| self.assembler.land(skip));
        }
    }

    pub fn control(&mut self, level: usize, control: Control) {
        let left = self.home(self.blueprint.steps.len() + level);
        match control {
            Control::Enter => self.enter(level, left),
            Control::Leave => {
                let saved = self.saved.pop().expect("a level is entered");
                for (at, (cursor, _)) in self.moved(level).enumerate() {
                    self.assembler.copy(self.home(cursor), Memory(RSP, (saved + 8 * at) as i32));
                }
            }
            Control::Count(count) => self.assembler.set(left, count as i64),
            Control::Advance(positions) => self.advance(level, positions),
            Control::Top { unless_below, .. } => {
                let skip = unless_below.map(|need| {
                    self.assembler.with_number(Arithmetic::Compare, left, need as i64);
                    self.assembler.jump(Some(Condition::Less))
                });
                self.loops.push((self.assembler.code.len(), skip));
            }
            Control::Bottom { step, need } => {
                let (top, skip) = self.loops.pop().expect("a loop is open");
                self.advance(level, step as i64);
                self.assembler.with_number(Arithmetic::Sub, left, step as i64);
                if need > 1 {
                    self.assembler.with_number(Arithmetic::Compare, left, need as i64);
                }
                let again = self.assembler.jump(Some(if need > 1 {
                    Condition::GreaterOrEqual
                } else {
                    Condition::Greater
                }));
                self.assembler.aim(again, top);
                skip.into_iter().for_each(|skip| self.assembler.land(skip));
            }
        }
    }

    /// Narrows the positions from `rcx` to below `rdx` by each clip in turn.
    fn enter(&mut self, level: usize, left: Target) {
        let saved = self.reserve(8 * self.moved(level).count(), 8);
        self.saved.push(saved);
        for (at, (cursor, _)) in self.moved(level).enumerate() {
            self.assembler.copy(Memory(RSP, (saved + 8 * at) as i32), self.home(cursor));
        }
        let this = &self.blueprint.levels[level];
        self.assembler.set(Register(RCX), 0);
        self.assembler.set(Register(RDX), this.extent as i64);
        for &Clip { cursor, coefficient } in &this.clips {
            self.assembler.copy(Register(RAX), self.home(cursor));
            let assembler = &mut self.assembler;
            if coefficient == 0 {
                assembler.with_number(Arithmetic::Compare, Register(RAX), 0);
                assembler.set(Register(RAX), 0);
                assembler.copy_if(Condition::Less, RDX, Register(RAX));
                continue;
            }
            assembler.divide_rax(coefficient.unsigned_abs());
            let (end, condition) = if coefficient > 0 {
                assembler.negate(RAX);
                (RCX, Condition::Less)
            } else {
                assembler.with_number(Arithmetic::Add, Register(RAX), 1);
                (RDX, Condition::Greater)
            };
            assembler.with_register(Arithmetic::Compare, Register(end), RAX);
            assembler.copy_if(condition, end, Register(RAX));
        }
        if this.clips.iter().any(|clip| clip.coefficient > 0) {
            self.assembler.with_register(Arithmetic::Sub, Register(RDX), RCX);
            for (cursor, step) in self.moved(level) {
                self.assembler.set(Register(RAX), step);
                self.assembler.multiply(RAX, Register(RCX));
                self.assembler.with_register(Arithmetic::Add, self.home(cursor), RAX);
            }
        }
        self.assembler.copy(left, Register(RDX));
    }

    /// Ends the kernel and returns its entry, unless its frame is too large.
    ///
    /// The prologue comes last, when the size of the frame is known, and jumps back to the body.
    pub fn finish(mut self) -> Option<usize> {
        let preserved =
            GENERAL[6..].iter().copied().filter(|&register| self.general.contains(&Some(register)));
        if self.blueprint.outputs.iter().any(|(port, ..)| port.traffic == Traffic::Streaming) {
            self.assembler.fence();
        }
        self.assembler.copy(Register(RSP), CALLER);
        preserved.clone().rev().for_each(|register| self.assembler.pop(register));
        self.assembler.leave();

        let entry = self.assembler.code.len();
        preserved.for_each(|register| self.assembler.push(register));
        self.assembler.copy(Register(RDX), Register(RSP));
        self.assembler.with_number(Arithmetic::And, Register(RSP), -(SLOT as i64));
        // Touch the stack at least once a page, so that the guard page below it is never stepped over.
        let mut rest = self.frame.next_multiple_of(SLOT);
        while rest > 0 {
            let step = rest.min(PAGE / 2);
            self.assembler.with_number(Arithmetic::Sub, Register(RSP), step as i64);
            self.assembler.copy(BUFFER, Register(RDX));
            rest -= step;
        }
        self.assembler.copy(CALLER, Register(RDX));
        self.assembler.copy(Register(RDX), Register(RDI));
        for cursor in 0..self.blueprint.steps.len() {
            self.assembler.copy(self.home(cursor), Memory(RDX, 8 * cursor as i32));
        }
        let jump = self.assembler.jump(None);
        self.assembler.aim(jump, self.body);
        (self.frame <= MOST_FRAME).then_some(entry)
    }
}
