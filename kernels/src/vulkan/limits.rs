//! What a device can do, as far as it shapes the generated code.

use std::ops::Range;

use super::generate::{ALIGNMENT, Refusal};
use crate::DType::{self, BF16, F16, I8, U8};

/// The left and the right factors that cooperative matrices may have. Floats are summed in `f32`, and bytes in 32 bits.
pub const FACTORS: [[DType; 2]; 6] = [[F16, F16], [BF16, BF16], [I8, I8], [U8, U8], [I8, U8], [U8, I8]];

/// A product of cooperative matrices: `m × k` times `k × n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixShape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub factors: [DType; 2],
}

impl MatrixShape {
    pub fn sum(self) -> DType {
        match self.factors {
            [F16 | BF16, _] => DType::F32,
            [U8, U8] => DType::U32,
            _ => DType::I32,
        }
    }
}

/// Which parts of IEEE 754 a shader can ask for, for one type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FloatModes {
    /// Infinities, NaN and the sign of zero are kept.
    pub specials: bool,
    pub subnormals: bool,
    pub nearest_even: bool,
}

impl FloatModes {
    pub fn all(offered: bool) -> FloatModes {
        FloatModes { specials: offered, subnormals: offered, nearest_even: offered }
    }
}

/// The limits and the features of a device.
#[derive(Clone, Debug)]
pub struct Limits {
    /// The most invocations in a group: a power of two, at least 128.
    pub threads: usize,
    /// The most shared memory of a group, in bytes.
    pub shared_bytes: usize,
    /// The most groups in a dispatch.
    pub groups: usize,
    /// The size of the largest buffer, a multiple of the alignment. A workspace is made of such.
    pub buffer_bytes: usize,
    /// The number of invocations in a subgroup.
    pub subgroup: usize,
    /// Whether the invocations of a subgroup can exchange values.
    pub shuffles: bool,
    /// Whether shaders can load and store 8 and 16 bits. Otherwise they work on the word around a cell.
    pub small_cells: bool,
    /// Otherwise they are pairs of words.
    pub int64: bool,
    /// Whether it converts to and from `f16` as IEEE 754 does. Otherwise shaders do that in integers.
    pub halves: bool,
    pub float64: bool,
    pub modes_f32: FloatModes,
    pub modes_f64: FloatModes,
    /// The shape in which a subgroup multiplies each of the [`FACTORS`].
    pub matrices: [Option<MatrixShape>; FACTORS.len()],
    /// Whether division and the square root are correctly rounded, which Vulkan does not promise.
    pub exact_division: bool,
    /// Whether unrolling the inner loop of a product is worth the time to compile it.
    pub unrolls: bool,
    /// Whether a product takes one invocation for each cell and nothing more: the baseline of benchmarks.
    pub naive: bool,
    /// Whether the host may touch the device's memory where it is mappable, without a staging buffer.
    pub mapping: bool,
    /// How many invocations keep the device busy.
    pub occupancy: usize,
    /// The first number of points or bytes that needs positions of 64 bits.
    pub wide: u64,
    /// The most work in one submission, in scalar operations. Drivers end one that runs for seconds.
    pub work: u64,
    /// The most rounds of all the loops of one invocation.
    pub rounds: u64,
    /// The most cells of a product that one invocation holds without spilling.
    pub patch: usize,
    /// The fewest terms of a product that repay timing its blocks.
    pub tuned_terms: f64,
}

impl Limits {
    pub fn matrix(&self, factors: [DType; 2]) -> Option<MatrixShape> {
        self.matrices.into_iter().flatten().find(|shape| shape.factors == factors)
    }

    pub fn has_matrices(&self) -> bool {
        self.matrices.iter().any(Option::is_some)
    }

    /// The usual number of invocations in a group.
    pub fn group_size(&self) -> usize {
        self.threads.min(256)
    }

    /// The first aligned byte of the workspace, from `free` on, where so many `bytes` lie in one buffer.
    pub fn place(&self, free: usize, bytes: usize) -> Result<usize, Refusal> {
        let fits = |start: &usize| {
            start.checked_add(bytes).is_some_and(|end| self.check_span(&(*start..end)).is_ok())
        };
        let starts = [ALIGNMENT, self.buffer_bytes].map(|unit| free.checked_next_multiple_of(unit));
        starts.into_iter().flatten().find(fits).ok_or_else(|| self.too_large())
    }

    /// Refuses bytes of the workspace that lie in more than one buffer.
    pub fn check_span(&self, bytes: &Range<usize>) -> Result<(), Refusal> {
        let is_whole =
            bytes.is_empty() || bytes.start / self.buffer_bytes == (bytes.end - 1) / self.buffer_bytes;
        if is_whole { Ok(()) } else { Err(self.too_large()) }
    }

    fn too_large(&self) -> Refusal {
        format!("holds no array of more than {} bytes", self.buffer_bytes)
    }

    /// Keeps only what every device of Vulkan 1.2 has, and `f64`, and plans for a small GPU.
    pub fn restrict(&mut self) {
        *self = Limits {
            threads: 128,
            shared_bytes: 16384,
            groups: 65535,
            shuffles: false,
            small_cells: false,
            int64: false,
            halves: false,
            matrices: Default::default(),
            exact_division: false,
            mapping: false,
            occupancy: 1 << 14,
            ..*self
        };
    }
}
