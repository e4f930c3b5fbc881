//! A small seeded source of test data.

use crate::DType;
use crate::ir::{Affine, Bound, Scalar};

/// SplitMix64, whose stream stays the same from version to version, so that a seed names a case for good.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Random {
        Random(seed)
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    /// A number from `least` to `greatest`, both included.
    pub fn between(&mut self, least: i64, greatest: i64) -> i64 {
        least + self.below((greatest - least + 1) as usize) as i64
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// A number in `[0, 1)`.
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// The numbers below `count`, in any order.
    pub fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut order: Vec<usize> = (0..count).collect();
        (1..count).for_each(|last| order.swap(last, self.below(last + 1)));
        order
    }

    /// A bound around `index`, given its [range](Affine::range), which cuts a few values off either end if `cut`.
    pub fn around(&mut self, index: Affine, (least, greatest): (i128, i128), cut: bool) -> Bound {
        let [before, after] = [(); 2].map(|()| if cut { self.between(0, 2) } else { 0 });
        let size = ((greatest - least + 1) as i64 - before - after).max(1) as usize;
        Bound { index: index + (-(least as i64) - before), size }
    }

    /// A small number, of which many are equal. If `wild`, some are extreme, special or any bits at all.
    pub fn scalar(&mut self, dtype: DType, wild: bool) -> Scalar {
        match self.below(if wild { 24 } else { 20 }) {
            _ if dtype == DType::Bool => Scalar { dtype, bits: self.bits() & 1 },
            20 => {
                self.pick(&[Scalar::lowest(dtype), Scalar::highest(dtype), Scalar::from_f64(dtype, f64::NAN)])
            }
            21.. => Scalar { dtype, bits: self.bits() >> (64 - 8 * dtype.size()) },
            _ if dtype.is_float() => Scalar::from_f64(dtype, self.between(-12, 12) as f64 / 4.0),
            _ => Scalar::from_i128(dtype, self.between(-9, 9).into()),
        }
    }
}
