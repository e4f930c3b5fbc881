//! Reading through a reshape with an affine index map, so that work on both sides of it can fuse.

use einfach_kernels::ir::Affine;

use crate::graph::{Contraction, cells};

/// The row-major step along an axis.
pub fn stride(dims: &[usize], axis: usize) -> i64 {
    cells(&dims[axis + 1..]) as i64
}

/// The outermost axis along which a step of the address is a whole number of cells.
fn axis_of(step: i64, dims: &[usize]) -> Option<usize> {
    (0..dims.len()).find(|&axis| dims[axis] > 1 && step % stride(dims, axis) == 0)
}

/// The index into `source` of the cell that `index` names in `reshaped`, if it is affine.
pub fn index_of_source(
    reader: &Contraction,
    index: &[Affine],
    reshaped: &[usize],
    source: &[usize],
) -> Option<Vec<Affine>> {
    let address = Affine::row_major(index, reshaped);
    let digit = |axis: usize| Affine::constant(address.offset / stride(source, axis) % source[axis] as i64);
    let mut digits: Vec<Affine> = (0..source.len()).map(digit).collect();
    for &(var, step) in address.terms() {
        let axis = axis_of(step, source)?;
        digits[axis] = digits[axis].clone() + Affine::from(var) * (step / stride(source, axis));
    }
    (reader.guards(index, reshaped).is_empty() && reader.guards(&digits, source).is_empty()).then_some(digits)
}

/// Splits a loop of a pointwise `reader` that runs across two axes of `source`. Tells whether there was one.
pub fn split_loop(reader: &mut Contraction, read: usize, reshaped: &[usize], source: &[usize]) -> bool {
    let address = Affine::row_major(&reader.reads[read], reshaped);
    let inner_extent = |(index, step): (usize, i64)| {
        let axis = axis_of(step, source).filter(|&axis| stride(source, axis) == step)?;
        let extent = reader.loops[index];
        (extent > source[axis] && extent.is_multiple_of(source[axis])).then_some((index, source[axis]))
    };
    let Some((split, inner)) = address.loops().find_map(inner_extent) else {
        return false;
    };

    reader.split_loop(split, inner);
    reader.write = Affine::identity(reader.loops.len());
    true
}
