//! The Philox4x32-10 generator of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".

use std::ops::BitXor;

use einfach_kernels::ir::Binary;

use einfach_compiler::graph::cell::Cell;

/// 32 bits, on the host or in a term.
pub(super) trait Word: Copy + BitXor<Output = Self> {
    /// The upper and the lower half of a product.
    fn times(self, factor: u32) -> (Self, Self);
    fn plus(self, addend: u32) -> Self;
    fn constant(self, value: u32) -> Self;
}

impl Word for u32 {
    fn times(self, factor: u32) -> (u32, u32) {
        let product = u64::from(self) * u64::from(factor);
        ((product >> 32) as u32, product as u32)
    }

    fn plus(self, addend: u32) -> u32 {
        self.wrapping_add(addend)
    }

    fn constant(self, value: u32) -> u32 {
        value
    }
}

impl Word for Cell<'_> {
    fn times(self, factor: u32) -> (Self, Self) {
        (self.binary(Binary::MulHigh, i64::from(factor)), self * i64::from(factor))
    }

    fn plus(self, addend: u32) -> Self {
        self + i64::from(addend)
    }

    fn constant(self, value: u32) -> Self {
        self.like(i64::from(value))
    }
}

/// Four random words. The state is the two words of the key, then the upper two of the counter.
pub(super) fn block<W: Word>(state: [W; 4], [low, high]: [W; 2]) -> [W; 4] {
    (0..10u32).fold([low, high, state[2], state[3]], |counter, round| {
        let key =
            [state[0].plus(round.wrapping_mul(0x9E37_79B9)), state[1].plus(round.wrapping_mul(0xBB67_AE85))];
        let (first, second) = (counter[0].times(0xD251_1F53), counter[2].times(0xCD9E_8D57));
        [second.0 ^ counter[1] ^ key[0], second.1, first.0 ^ counter[3] ^ key[1], first.1]
    })
}

/// The state of a new key. No draw shares its counter, since no tensor has 2^63 cells.
pub(super) fn derive<W: Word>(state: [W; 4], stream: u8, data: [W; 2]) -> [W; 4] {
    let zero = state[0].constant(0);
    let parent = block(state, [zero.constant(stream.into()), zero.constant(1 << 31)]);
    let [low, high, ..] = block(parent, data);
    [low, high, zero, zero]
}

#[cfg(test)]
mod tests {
    use super::block;

    /// The answers that the authors publish for these three inputs.
    #[test]
    fn gives_the_published_answers() {
        assert_eq!(block([0u32; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(block([u32::MAX; 4], [u32::MAX; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        assert_eq!(
            block([0xa4093822u32, 0x299f31d0, 0x13198a2e, 0x03707344], [0x243f6a88, 0x85a308d3]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
