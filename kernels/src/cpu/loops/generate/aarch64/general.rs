//! The registers, the instructions on the general ones, and the calling convention.
//!
//! A kernel preserves no register that it may use. The call says so, and the Rust compiler saves what its system's
//! convention asks for. `x18` belongs to the system on macOS and Windows, and is left alone.

use std::arch::asm;

use super::super::assembler::Location::{self, Memory, Register};
use super::super::assembler::{Assembler, Condition, General, Placed, StackFrame};
use super::super::target::Encode;
use super::encode::{FAR, HELD, Move, OR, SP, SUB, ZERO};
use super::opcode::Opcode;
use crate::InstructionSet;

const NOP: u32 = 0xd503_201f;
/// `b`, and `b.cond` with the conditions that are used.
const BRANCH: u32 = 0x1400_0000;
const BRANCH_IF: u32 = 0x5400_0000;
const AT_LEAST: u32 = 0b1010;
const LESS: u32 = 0b1011;
const GREATER: u32 = 0b1100;
/// The bits that shift an instruction's last register right by 63, which leaves its sign in every bit.
const SIGN_OF_LAST: u32 = 2 << 22 | 63 << 10;

impl Assembler<'_> {
    /// The register that holds a value.
    fn read(&mut self, from: Location) -> u8 {
        let Register(register) = from else {
            self.transfer(Move::general(3, true), HELD, from);
            return HELD;
        };
        register
    }

    fn write(&mut self, to: Location, from: u8) {
        match to {
            Register(to) if to == from => {}
            Register(to) => self.with(OR, [to, ZERO, from]),
            _ => self.transfer(Move::general(3, false), from, to),
        }
    }

    /// Changes a value in its register, which then still holds it.
    fn update(&mut self, location: Location, change: impl FnOnce(&mut Self, u8)) -> u8 {
        let register = self.read(location);
        change(self, register);
        self.write(location, register);
        register
    }

    /// `madd`, with a number for a factor.
    fn add_product(&mut self, to: u8, base: u8, register: u8, factor: i64) {
        self.set_to(FAR, factor);
        self.with(0x9b00_0000 | u32::from(base) << 10, [to, register, FAR]);
    }

    fn copy_cell(&mut self, to: Location, from: Location, bytes: usize) {
        self.transfer(Move::general(bytes.ilog2() as u8, true), HELD, from);
        self.transfer(Move::general(bytes.ilog2() as u8, false), HELD, to);
    }

    fn divide(&mut self, register: u8, divisor: u64) {
        if divisor.is_power_of_two() {
            // `asr`.
            return self.with(0x9340_fc00 | divisor.ilog2() << 16, [register, register, 0]);
        }
        // `sdiv` rounds toward zero, so a negative number first moves down by the divisor less 1.
        self.set_to(FAR, divisor as i64 - 1);
        self.with(0x8a00_0000 | SIGN_OF_LAST, [HELD, FAR, register]);
        self.with(SUB, [register, register, HELD]);
        self.add(FAR, FAR, 1);
        self.with(0x9ac0_0c00, [register, register, FAR]);
    }

    fn word_at(&mut self, position: usize) -> &mut [u8; 4] {
        self.code[position..].first_chunk_mut().expect("a jump has whole words")
    }
}

impl Encode for Assembler<'_> {
    const STACK_POINTER: u8 = SP;
    const SCRATCH: [u8; 3] = [9, 10, 11];
    const HOMES: &'static [u8] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15, 20, 21, 22, 23];
    const REACH: usize = 1 << 27;
    /// Four of these are `udf`.
    const PADDING: u8 = 0;

    fn registers(_: InstructionSet) -> [u32; 2] {
        [u32::MAX, 0]
    }

    fn vector(&mut self, opcode: Opcode, operands: Placed) {
        self.on_vectors(opcode, operands);
    }

    fn general(&mut self, instruction: General) {
        match instruction {
            General::Copy(Register(to), from @ Memory(..)) => self.transfer(Move::general(3, true), to, from),
            General::Copy(to, from) => {
                let from = self.read(from);
                self.write(to, from);
            }
            General::CopyCell(to, from, bytes) => self.copy_cell(to, from, bytes),
            General::CopyShiftedCell { to, from: (base, offset), position, step, size } => {
                self.transfer(Move::general(2, true), HELD, position);
                self.add_product(HELD, base, HELD, step.into());
                self.copy_cell(to, Memory(HELD, offset), size);
            }
            General::LoadWord(to, from) => self.transfer(Move::general(2, true), to, from),
            // `fmov`.
            General::FirstLane { to, vector } => self.with(0x1e26_0000, [to, vector, 0]),
            General::Set(to, number) => {
                let register = if let Register(register) = to { register } else { HELD };
                self.set_to(register, number);
                self.write(to, register);
            }
            General::Add(to, number) => _ = self.update(to, |this, own| this.add(own, own, number)),
            General::AddProduct(to, register, factor) => {
                _ = self.update(to, |this, own| this.add_product(own, own, register, factor))
            }
            General::Subtract(to, other) => self.with(SUB, [to, to, other]),
            General::Negate(register) => self.with(SUB, [register, ZERO, register]),
            General::Divide(divisor) => self.divide(Assembler::SCRATCH[0], divisor),
            General::Max(to, other) | General::Min(to, other) => {
                let stays = if matches!(instruction, General::Max(..)) { GREATER } else { LESS };
                self.compare(to, other);
                // `csel`.
                self.with(0x9a80_0000 | stays << 12, [to, to, other]);
            }
            // `bic`.
            General::ClearIfNegative(to, other) => self.with(0x8a20_0000 | SIGN_OF_LAST, [to, to, other]),
            General::BitsOfMask { bits, mask, wide } => {
                for (lane, word) in (0..).zip((0..4).step_by(1 + usize::from(wide))) {
                    // `umov`, and then `bfi`.
                    self.with(0x0e04_3c00 | word << 19, [if lane == 0 { bits } else { HELD }, mask, 0]);
                    match lane {
                        0 => self.with(0x1200_0000, [bits, bits, 0]),
                        _ => self.with(0x3300_0000 | (32 - lane) << 16, [bits, HELD, 0]),
                    }
                }
            }
            // `pldl2keep`.
            General::Prefetch(line) => self.transfer(Move::PREFETCH, 0b00010, line),
        }
    }

    /// A conditional jump leaves room for a second word, in case its target is far.
    fn jump(&mut self, condition: Condition) -> usize {
        match condition {
            Condition::Always => self.word(BRANCH),
            Condition::Below(left, need) => {
                let left = self.read(left);
                self.compare_with(left, need);
                [BRANCH_IF | LESS, NOP].into_iter().for_each(|word| self.word(word));
            }
            Condition::CountDown { left, step, need } => {
                let left = self.update(left, |this, own| this.add(own, own, -step));
                self.compare_with(left, need);
                [BRANCH_IF | AT_LEAST, NOP].into_iter().for_each(|word| self.word(word));
            }
            // `tbz`, which only ever skips one cell.
            Condition::BitIsClear(register, bit) => {
                self.with(0x3600_0000 | (bit as u32) << 19, [register, 0, 0])
            }
        }
        self.code.len()
    }

    fn aim(&mut self, jump: usize, position: usize) {
        let words =
            |from: usize, bits: u32| ((position as isize - from as isize) >> 2) as u32 & ((1 << bits) - 1);
        let last = u32::from_le_bytes(*self.word_at(jump - 4));
        let (at, word) = match last {
            BRANCH => (jump - 4, BRANCH | words(jump - 4, 26)),
            NOP if position.abs_diff(jump) < (1 << 20) - 8 => {
                (jump - 8, u32::from_le_bytes(*self.word_at(jump - 8)) | words(jump - 8, 19) << 5)
            }
            NOP => {
                *self.word_at(jump - 4) = (BRANCH | words(jump - 4, 26)).to_le_bytes();
                // The opposite condition skips that.
                (jump - 8, (u32::from_le_bytes(*self.word_at(jump - 8)) ^ 1) | 2 << 5)
            }
            _ => (jump - 4, last | words(jump - 4, 14) << 5),
        };
        *self.word_at(at) = word.to_le_bytes();
    }

    fn prologue(&mut self, frame: &StackFrame, argument: u8) {
        // Touch the stack at least once a page, so that the guard page below it is never stepped over.
        for done in (0..frame.bytes).step_by(2048) {
            self.add(SP, SP, -((frame.bytes - done).min(2048) as i64));
            self.write(Memory(SP, 0), ZERO);
        }
        self.write(Register(argument), 0);
    }

    fn epilogue(&mut self, frame: &StackFrame) {
        self.add(SP, SP, frame.bytes as i64);
        // `ret`.
        self.word(0xd65f_03c0);
    }

    /// `isb` keeps this core from running what it had fetched from an earlier mapping at the same address.
    #[inline]
    unsafe fn call(entry: *const u8, cursors: *const i64) {
        // SAFETY: the caller's promise, and the kernel changes no register but these.
        unsafe {
            asm!(
                "isb", "blr x1", in("x0") cursors, in("x1") entry,
                out("x20") _, out("x21") _, out("x22") _, out("x23") _, clobber_abi("C"),
            );
        }
    }
}
