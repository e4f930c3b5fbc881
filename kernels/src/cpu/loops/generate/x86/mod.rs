//! x86-64, with AVX-512 or AVX2.
//!
//! [`arithmetic`], [`convert`] and [`memory`] pick each [`opcode`]. [`general`] has the registers and the calling
//! convention, and [`encode`] writes the bytes. The encoder is our own since the instructions here differ by three
//! fields, which both instruction sets share.

mod arithmetic;
mod convert;
mod encode;
mod general;
mod memory;
mod opcode;
#[cfg(test)]
mod tests;

pub use opcode::Opcode;

use super::builder::Builder;
use crate::InstructionSet;

impl Builder<'_> {
    fn avx512(&self) -> bool {
        self.set == InstructionSet::Avx512
    }
}
