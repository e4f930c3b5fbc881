//! Lengths that are known only at run time.
//!
//! An index expression names one as a counter that no repeat has. It stands for an `i32` scalar: in a graph for the
//! argument of its number, and afterwards for the buffer of its number, since the arguments are the first buffers.

use einfach_kernels::ir::{Affine, Var};

/// The depth of the counter of length 0.
const FIRST: usize = 1 << 16;

/// The length of this number.
pub fn length(number: usize) -> Affine {
    Var::Counter(FIRST + number).into()
}

/// The number of the length that a variable is.
pub fn as_length(var: Var) -> Option<usize> {
    if let Var::Counter(depth) = var { depth.checked_sub(FIRST) } else { None }
}

/// The numbers of the lengths that an expression names.
pub fn lengths_in(index: &Affine) -> impl Iterator<Item = usize> {
    index.terms().iter().filter_map(|&(var, _)| as_length(var))
}
