//! Reading through a reshape with an affine index map, so that work on both sides of it can fuse.

use einfach_kernels::ir::Affine;

use crate::graph::Contraction;

/// The row-major step of each axis.
fn strides(dims: &[usize]) -> Vec<i64> {
    let mut strides = vec![1; dims.len()];
    (1..dims.len()).rev().for_each(|axis| strides[axis - 1] = strides[axis] * dims[axis] as i64);
    strides
}

fn address(index: &[Affine], dims: &[usize]) -> Affine {
    index
        .iter()
        .zip(strides(dims))
        .fold(Affine::default(), |sum, (index, stride)| sum + index.clone() * stride)
}

/// The outermost axis along which a step of the address is a whole number of cells.
fn axis_of(step: i64, dims: &[usize], strides: &[i64]) -> Option<usize> {
    (0..dims.len()).find(|&axis| dims[axis] > 1 && step % strides[axis] == 0)
}

/// The index into `source` of the cell that `index` names in `reshaped`, if it is affine.
pub(super) fn index_of_source(
    reader: &Contraction,
    index: &[Affine],
    reshaped: &[usize],
    source: &[usize],
) -> Option<Vec<Affine>> {
    let (address, strides) = (address(index, reshaped), strides(source));
    let digit = |axis: usize| Affine::constant(address.offset / strides[axis] % source[axis] as i64);
    let mut digits: Vec<Affine> = (0..source.len()).map(digit).collect();
    for &(var, step) in address.terms() {
        let axis = axis_of(step, source, &strides)?;
        digits[axis] = digits[axis].clone() + Affine::from(var) * (step / strides[axis]);
    }
    (reader.guards(index, reshaped).is_empty() && reader.guards(&digits, source).is_empty()).then_some(digits)
}

/// Splits a loop of a pointwise `reader` that runs across two axes of `source`. Tells whether there was one.
pub(super) fn split_loop(
    reader: &mut Contraction,
    read: usize,
    reshaped: &[usize],
    source: &[usize],
) -> bool {
    let strides = strides(source);
    let inner_extent = |(index, step): (usize, i64)| {
        let axis = axis_of(step, source, &strides).filter(|&axis| strides[axis] == step)?;
        let extent = reader.loops[index];
        (extent > source[axis] && extent.is_multiple_of(source[axis])).then_some((index, source[axis]))
    };
    let Some((split, inner)) = address(&reader.reads[read], reshaped).loops().find_map(inner_extent) else {
        return false;
    };

    let mut loops = reader.loops.clone();
    loops[split] /= inner;
    loops.insert(split + 1, inner);
    let mut old = Affine::identity(loops.len());
    old[split] = Affine::of_loop(split) * inner as i64 + old.remove(split + 1);
    reader.change_loops(loops, &old);
    reader.write = Affine::identity(reader.loops.len());
    true
}
