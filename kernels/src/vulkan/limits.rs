//! What a device can do, as far as it shapes the generated code.

/// The sizes of a product of cooperative matrices: `m × k` times `k × n`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixShape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// Which parts of IEEE 754 a shader can ask for, for one type.
#[derive(Clone, Copy, Debug, Default)]
pub struct FloatModes {
    /// Infinities, NaN and the sign of zero are kept.
    pub specials: bool,
    pub subnormals: bool,
    pub nearest_even: bool,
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
    /// The size of the largest buffer.
    pub buffer_bytes: u64,
    /// The number of invocations in a subgroup.
    pub subgroup: usize,
    /// Whether the invocations of a subgroup can exchange values.
    pub shuffles: bool,
    /// Whether shaders can load and store 8 and 16 bits. Otherwise they work on the word around a cell.
    pub small_cells: bool,
    pub int64: bool,
    pub float64: bool,
    pub modes_f32: FloatModes,
    pub modes_f64: FloatModes,
    /// The shape in which a subgroup multiplies `f16` into `f32`.
    pub matrix: Option<MatrixShape>,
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
}

impl Limits {
    /// The usual number of invocations in a group.
    pub fn group_size(&self) -> usize {
        self.threads.min(256)
    }

    /// Keeps only what every device of Vulkan 1.3 has, and the element types, and plans for a small GPU.
    pub fn restrict(&mut self) {
        *self = Limits {
            threads: 128,
            shared_bytes: 16384,
            groups: 65535,
            shuffles: false,
            small_cells: false,
            matrix: None,
            exact_division: false,
            mapping: false,
            occupancy: 1 << 14,
            ..*self
        };
    }
}
