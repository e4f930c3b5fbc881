//! The words of instructions. A number or an offset that has too many bits for one goes through [`FAR`].

use super::super::assembler::Location::{self, Fixed, Memory, Register};
use super::super::assembler::{Assembler, Placed};
use super::opcode::Opcode;

/// The encoder's own registers: for addresses and numbers, and for values on their way to memory.
pub const FAR: u8 = 16;
pub const HELD: u8 = 17;
/// As a base and in a sum with a number it is the stack pointer, and elsewhere it is zero.
pub const SP: u8 = 31;
pub const ZERO: u8 = 31;

/// Instructions on three general registers of 64 bits.
pub const ADD: u32 = 0x8b00_0000;
pub const SUB: u32 = 0xcb00_0000;
pub const OR: u32 = 0xaa00_0000;
const COMPARE: u32 = 0xeb00_0000;

/// A move to or from memory: its bits in the form with a scaled offset, and the logarithm of its bytes.
#[derive(Clone, Copy)]
pub struct Move(u32, u8);

impl Move {
    /// `prfm`, whose register says what for.
    pub const PREFETCH: Move = Move(0xf980_0000, 3);

    pub fn general(size: u8, is_load: bool) -> Move {
        Move(0x3900_0000 | u32::from(size) << 30 | u32::from(is_load) << 22, size)
    }

    fn vector(size: u8, is_load: bool) -> Move {
        Move(
            0x3d00_0000 | u32::from(size & 3) << 30 | u32::from(size >> 2) << 23 | u32::from(is_load) << 22,
            size,
        )
    }
}

impl Assembler<'_> {
    pub(super) fn word(&mut self, word: u32) {
        self.code.extend(word.to_le_bytes());
    }

    /// An instruction with registers in the places of the manual's Rd, Rn and Rm.
    pub(super) fn with(&mut self, bits: u32, [d, n, m]: [u8; 3]) {
        self.word(bits | u32::from(m) << 16 | u32::from(n) << 5 | u32::from(d));
    }

    /// `movz` or `movn`, and a `movk` for each other 16 bits that differ from what that leaves.
    pub(super) fn set_to(&mut self, register: u8, number: i64) {
        let (pieces, filler) = ([0, 1, 2, 3].map(|at| (number >> (16 * at)) as u16), (number >> 63) as u16);
        let first = pieces.iter().position(|&piece| piece != filler).unwrap_or(0);
        let bits = |opcode: u32, at: usize, piece: u16| opcode | (at as u32) << 21 | u32::from(piece) << 5;
        let opcode = if number < 0 { 0x9280_0000 } else { 0xd280_0000 };
        self.with(bits(opcode, first, pieces[first] ^ filler), [register, 0, 0]);
        for at in (first + 1..4).filter(|&at| pieces[at] != filler) {
            self.with(bits(0xf280_0000, at, pieces[at]), [register, 0, 0]);
        }
    }

    /// `from` may be the stack pointer, and is not [`FAR`] unless the number has at most 24 bits.
    pub(super) fn add(&mut self, to: u8, mut from: u8, number: i64) {
        let (opcode, size) = (if number < 0 { 0xd100_0000 } else { 0x9100_0000 }, number.unsigned_abs());
        if size >= 1 << 24 {
            self.set_to(FAR, number);
            // The form with an extended register takes the stack pointer.
            return self.with(0x8b20_6000, [to, from, FAR]);
        }
        if size >= 1 << 12 {
            self.with(opcode | 1 << 22 | (size as u32 >> 12) << 10, [to, from, 0]);
            from = to;
        }
        if size & 0xfff != 0 || from != to {
            self.with(opcode | (size as u32 & 0xfff) << 10, [to, from, 0]);
        }
    }

    pub(super) fn compare(&mut self, register: u8, other: u8) {
        self.with(COMPARE, [ZERO, register, other]);
    }

    pub(super) fn compare_with(&mut self, register: u8, number: i64) {
        if (0..1 << 12).contains(&number) {
            return self.with(0xf100_0000 | (number as u32) << 10, [ZERO, register, 0]);
        }
        self.set_to(FAR, number);
        self.compare(register, FAR);
    }

    /// The register that holds an address.
    fn address(&mut self, location: Location) -> u8 {
        match location {
            Memory(base, 0) => return base,
            Memory(base, offset) => self.add(FAR, base, offset.into()),
            Fixed(position) => {
                let distance = (position - self.code.len() as isize) as i64;
                let near = if distance.abs() < 1 << 20 { distance } else { 0 };
                // `adr`.
                self.with(
                    0x1000_0000 | (near as u32 & 3) << 29 | (near as u32 >> 2 & 0x7ffff) << 5,
                    [FAR, 0, 0],
                );
                if near != distance {
                    self.set_to(HELD, distance);
                    self.with(ADD, [FAR, FAR, HELD]);
                }
            }
            Register(_) => unreachable!("a register has no address"),
        }
        FAR
    }

    pub(super) fn transfer(&mut self, Move(scaled, size): Move, register: u8, location: Location) {
        let (base, offset) =
            if let Memory(base, offset) = location { (base, offset) } else { (self.address(location), 0) };
        let unscaled = scaled & !(1 << 24);
        if offset >= 0 && offset % (1 << size) == 0 && offset >> size < 1 << 12 {
            self.with(scaled | (offset as u32 >> size) << 10, [register, base, 0]);
        } else if (-256..256).contains(&offset) {
            self.with(unscaled | (offset as u32 & 0x1ff) << 12, [register, base, 0]);
        } else {
            self.set_to(FAR, offset.into());
            self.with(unscaled | 0x0020_6800, [register, base, FAR]);
        }
    }

    pub(super) fn on_vectors(&mut self, opcode: Opcode, Placed { result, first, second, third, .. }: Placed) {
        let own = result.or(third).expect("an instruction has a result or stores");
        match (opcode, second) {
            (Opcode::OfTwo { bits, .. }, Register(second)) => {
                self.with(bits, [own, first.unwrap_or(0), second])
            }
            (Opcode::OfOne(bits), Register(second)) => self.with(bits, [own, second, 0]),
            (Opcode::OfTwo { .. } | Opcode::OfOne(_), _) => unreachable!("these read no memory"),
            (Opcode::Load { .. }, Register(from)) => {
                self.on_vectors(Opcode::OR, Placed { first: Some(from), ..Placed::copy(own, second) })
            }
            (Opcode::Load { size: 4 }, Fixed(position)) if self.code.len() as isize - position < 1 << 20 => {
                let words = (position - self.code.len() as isize) >> 2;
                self.with(0x9c00_0000 | (words as u32 & 0x7ffff) << 5, [own, 0, 0]);
            }
            (Opcode::Load { size }, _) => self.transfer(Move::vector(size, true), own, second),
            (Opcode::Store { size } | Opcode::StoreLane { size, lane: 0 }, _) => {
                self.transfer(Move::vector(size, false), own, second)
            }
            (Opcode::Broadcast { size }, _) => {
                let base = self.address(second);
                self.with(0x4d40_c000 | u32::from(size) << 10, [own, base, 0]);
            }
            (Opcode::LoadLane { size, lane } | Opcode::StoreLane { size, lane }, _) => {
                let (base, byte) = (self.address(second), u32::from(lane) << size);
                let (kind, place) =
                    ([0, 0x4000, 0x8000, 0x8400][usize::from(size)], (byte >> 3) << 30 | (byte & 7) << 10);
                self.with(0x0d00_0000 | u32::from(result.is_some()) << 22 | kind | place, [own, base, 0]);
            }
        }
    }
}
