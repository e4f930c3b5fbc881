//! What a caller tells the compiler.

/// The kind of device that a plan is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Target {
    /// A few threads with caches of their own.
    #[default]
    Cpu,
    /// A device on which only large kernels are fast.
    Gpu,
    /// A device with caches so small that the graphs of tests are tiled.
    #[cfg(test)]
    Toy,
}

/// Where an array's cells lie in its memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The cell with all indices 0.
    pub offset: usize,
    /// The step along each axis, in cells.
    pub strides: Vec<i64>,
}

/// How to compile. The lists may be short: what is missing is not donated, and dense.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Whether to fuse. Without it every contraction is a kernel of its own.
    pub optimize: bool,
    /// The kind of device.
    pub target: Target,
    /// The inputs whose memory an output may take.
    pub donated: Vec<bool>,
    /// The layout of each input that is not dense.
    pub input_layouts: Vec<Option<Layout>>,
    /// The layout of each output that is not dense.
    pub output_layouts: Vec<Option<Layout>>,
}

impl Default for Options {
    fn default() -> Options {
        let (donated, input_layouts, output_layouts) = Default::default();
        Options { optimize: true, target: Target::Cpu, donated, input_layouts, output_layouts }
    }
}
