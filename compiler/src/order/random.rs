//! The random numbers of the search. They use no function that another machine might round otherwise.

/// SplitMix64.
pub(super) struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number from 0 to below 1.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }
}

/// The logarithm to base 2 of a positive number, with straight lines between the powers of 2.
pub(super) fn rough_log2(x: f64) -> f64 {
    x.to_bits() as i64 as f64 / (1u64 << 52) as f64 - 1023.0
}

/// The inverse of [`rough_log2`].
pub(super) fn rough_exp2(x: f64) -> f64 {
    f64::from_bits(((x + 1023.0) * (1u64 << 52) as f64) as i64 as u64)
}
