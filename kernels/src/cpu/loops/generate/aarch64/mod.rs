//! AArch64, with NEON.
//!
//! [`arithmetic`] and [`memory`] pick each [`opcode`]. [`general`] has the registers and the calling convention, and
//! [`encode`] writes the words. Masks are vectors.

mod arithmetic;
mod encode;
mod general;
mod memory;
mod opcode;
#[cfg(test)]
mod tests;

pub use opcode::Opcode;
