//! The registers, the instructions on the general ones, and the calling convention.
//!
//! That is System V's on every system. On Windows the Rust compiler then saves, around the call, the registers that
//! only Windows preserves.

use super::super::assembler::Location::{Memory, Register};
use super::super::assembler::{Assembler, Condition, General, Placed, StackFrame};
use super::super::builder::SLOT;
use super::super::target::Encode;
use super::encode::{Alu, Flags, RAX, RCX, RDI, RDX, RSP};
use super::opcode::{Map, Opcode};
use crate::InstructionSet;

const PAGE: usize = 4096;

/// The registers that the kernel uses and must preserve.
fn preserved(frame: &StackFrame) -> impl DoubleEndedIterator<Item = u8> {
    Assembler::HOMES[6..].iter().copied().filter(|&register| frame.homes.contains(&Some(register)))
}

impl Encode for Assembler<'_> {
    const STACK_POINTER: u8 = RSP;
    const SCRATCH: [u8; 3] = [RAX, RCX, RDX];
    const HOMES: &'static [u8] = &[6, 7, 8, 9, 10, 11, 3, 5, 12, 13, 14, 15];
    const REACH: usize = i32::MAX as usize;
    /// `int3`.
    const PADDING: u8 = 0xcc;

    fn registers(set: InstructionSet) -> [u32; 2] {
        // Mask register 0 cannot mask.
        if set == InstructionSet::Avx512 { [u32::MAX, 0xfe] } else { [0xffff, 0] }
    }

    fn vector(&mut self, opcode: Opcode, operands: Placed) {
        self.prefixed(opcode, operands);
    }

    fn general(&mut self, instruction: General) {
        match instruction {
            General::Copy(to, from) => self.copy(to, from),
            General::CopyCell(to, from, size) => {
                self.load_cell(size, RAX, from);
                self.store_cell(size, to, RAX);
            }
            General::CopyShiftedCell { to, from, position, step, size } => {
                self.load_cell(4, RAX, position);
                self.load_indexed_cell(size, from, step);
                self.store_cell(size, to, RAX);
            }
            General::LoadWord(to, from) => self.load_cell(4, to, from),
            General::FirstLane { to, vector } => {
                let opcode = Opcode::packed(Map::X0F, 0x7e, false).short().extracting();
                self.prefixed(opcode, Placed::copy(to, Register(vector)));
            }
            General::Set(to, number) => self.set_to(to, number),
            General::Add(to, number) => self.with_number(Alu::Add, to, number),
            General::AddProduct(to, register, factor) => {
                self.set_to(Register(RAX), factor);
                self.multiply(RAX, Register(register));
                self.with_register(Alu::Add, to, RAX);
            }
            General::Subtract(to, other) => self.with_register(Alu::Sub, Register(to), other),
            General::Negate(register) => self.negate(register),
            General::Divide(divisor) => self.divide_rax(divisor),
            General::Max(to, other) | General::Min(to, other) => {
                let loses =
                    if matches!(instruction, General::Max(..)) { Flags::Less } else { Flags::Greater };
                self.with_register(Alu::Compare, Register(to), other);
                self.copy_if(loses, to, Register(other));
            }
            General::ClearIfNegative(to, other) => {
                self.with_number(Alu::Compare, Register(other), 0);
                self.set_to(Register(RAX), 0);
                self.copy_if(Flags::Less, to, Register(RAX));
            }
            General::BitsOfMask { bits, mask, wide } => {
                let avx512 = self.set == InstructionSet::Avx512;
                let opcode = if avx512 { Opcode::masks(0x93, false) } else { Opcode::float(0x50, wide) };
                self.prefixed(opcode, Placed::copy(bits, Register(mask)));
            }
            General::Prefetch(line) => self.prefetch(line),
        }
    }

    fn jump(&mut self, condition: Condition) -> usize {
        let flags = match condition {
            Condition::Always => None,
            Condition::Below(left, need) => {
                self.with_number(Alu::Compare, left, need);
                Some(Flags::Less)
            }
            Condition::CountDown { left, step, need } => {
                self.with_number(Alu::Sub, left, step);
                if need != 1 {
                    self.with_number(Alu::Compare, left, need);
                }
                Some(if need == 1 { Flags::Greater } else { Flags::GreaterOrEqual })
            }
            Condition::BitIsClear(register, bit) => {
                self.test(register, 1 << bit);
                Some(Flags::Zero)
            }
        };
        self.jump_if(flags);
        self.code.len()
    }

    fn aim(&mut self, jump: usize, position: usize) {
        self.code[jump - 4..jump]
            .copy_from_slice(&((position as isize - jump as isize) as i32).to_le_bytes());
    }

    fn prologue(&mut self, frame: &StackFrame, argument: u8) {
        preserved(frame).for_each(|register| self.push(register));
        self.copy(Register(RDX), Register(RSP));
        self.with_number(Alu::And, Register(RSP), -(SLOT as i64));
        // Touch the stack at least once a page, so that the guard page below it is never stepped over.
        let mut rest = frame.bytes;
        while rest > 0 {
            let step = rest.min(PAGE / 2);
            self.with_number(Alu::Sub, Register(RSP), step as i64);
            self.copy(Memory(RSP, 0), Register(RDX));
            rest -= step;
        }
        self.copy(frame.spare, Register(RDX));
        self.copy(Register(argument), Register(RDI));
    }

    fn epilogue(&mut self, frame: &StackFrame) {
        if frame.streams {
            self.fence();
        }
        self.copy(Register(RSP), frame.spare);
        preserved(frame).rev().for_each(|register| self.pop(register));
        self.leave();
    }

    #[inline]
    unsafe fn call(entry: *const u8, cursors: *const i64) {
        // SAFETY: the caller's promise, and the prologue and the epilogue keep to this signature.
        unsafe { std::mem::transmute::<*const u8, unsafe extern "sysv64" fn(*const i64)>(entry)(cursors) }
    }
}
