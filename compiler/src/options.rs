//! What a caller tells the compiler.

use einfach_kernels::InstructionSet;
use einfach_kernels::cost::Machine;

/// Where an array's cells lie in its memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    /// The cell with all indices 0.
    pub offset: usize,
    /// The step along each axis, in cells.
    pub strides: Vec<i64>,
}

/// How to compile. The lists may be short: what is missing is not donated, and dense.
#[derive(Clone, Debug)]
pub struct Options {
    /// Whether to fuse. Without it every contraction is a kernel of its own.
    pub optimize: bool,
    /// What the plan is for. The default is one typical processor, whichever this is.
    pub machine: Machine,
    /// The inputs whose memory an output may take.
    pub donated: Vec<bool>,
    /// For each input that is a [length](crate::graph::length), the greatest that it holds.
    pub lengths: Vec<Option<usize>>,
    /// The layout of each input that is not dense.
    pub input_layouts: Vec<Option<Layout>>,
    /// The layout of each output that is not dense.
    pub output_layouts: Vec<Option<Layout>>,
}

impl Default for Options {
    fn default() -> Options {
        let (donated, lengths, input_layouts, output_layouts) = Default::default();
        Options {
            optimize: true,
            machine: Machine::typical(InstructionSet::Avx512),
            donated,
            lengths,
            input_layouts,
            output_layouts,
        }
    }
}
