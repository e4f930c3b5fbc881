//! Lengths that are known only at run time.
//!
//! An index expression names one as a counter that no repeat has. It stands for an `i32` scalar: in a graph for the
//! argument of its number, and afterwards for the buffer of its number, since the arguments are the first buffers.

use einfach_kernels::ir::{Affine, Bound, Let, Var};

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

/// The condition that `index`, which is not negative, is less than `end`, which names lengths.
pub fn below(index: Affine, end: Affine) -> Bound {
    Bound { index: end - index + -1, size: Let::GREATEST_COUNT }
}

/// The loop that a condition keeps [`below`] an end, and that end.
pub fn as_limit(bound: &Bound) -> Option<(usize, Affine)> {
    let mut loops = bound.index.loops();
    let (index, _) = loops.next().filter(|&(_, step)| step == -1 && loops.next().is_none())?;
    let is_limit = bound.size == Let::GREATEST_COUNT && lengths_in(&bound.index).next().is_some();
    is_limit.then(|| (index, bound.index.clone() + Affine::of_loop(index) + 1))
}
