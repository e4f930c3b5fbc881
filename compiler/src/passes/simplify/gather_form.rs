//! Turns a contraction around so that each cell gathers its own terms, and no two points race for one.
//!
//! A window in the result, as in a transposed convolution or the gradient of any convolution, becomes a window
//! in the reads. Windows that cannot overlap are left alone: they only place their cells.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Affine, Bound};

use crate::graph::{Contraction, cells};

/// How the cells of a contraction in gather form make an array, whose leading corner is the result.
pub(super) enum Placement {
    /// They fill an array of these dimensions in order.
    Dense(Vec<usize>),
    /// Each goes to this index of an array of these dimensions, whose other cells are neutral.
    Sparse(Vec<usize>, Vec<Affine>),
}

/// Afterwards the write is the identity on the leading loops.
pub(super) fn to_gather_form(contraction: &mut Contraction, dims: &[usize]) -> Placement {
    let mut padded = dims.to_vec();
    if contraction.loops.starts_with(dims) && contraction.write == Affine::identity(dims.len()) {
        return Placement::Dense(padded);
    }
    contraction.fix_unit_loops();
    let original = contraction.loops.len();
    // Inverting one axis may spoil another, but never one that was inverted before.
    while let Some(axis) = (0..dims.len()).find(|&axis| !is_injective(contraction, axis, padded[axis])) {
        padded[axis] = invert(contraction, axis, dims[axis], original);
        contraction.fix_unit_loops();
    }

    let (mut kept, mut named) = (Vec::new(), 0);
    for (axis, &size) in padded.iter().enumerate() {
        // An axis of size 1 keeps a loop, so that the result needs no reshape.
        if size == 1 {
            contraction.write[axis] = contraction.add_loop(1);
        }
        for (index, _) in digits(&contraction.write[axis]).into_iter().rev() {
            named += 1;
            if !kept.contains(&index) {
                kept.push(index);
            }
        }
    }
    let extents: Vec<usize> = kept.iter().map(|&index| contraction.loops[index]).collect();
    let forward = contraction.write.iter().flat_map(Affine::loops).all(|(_, step)| step > 0);
    let dense = named == kept.len() && forward && cells(&extents) == cells(&padded);

    let folded = (0..contraction.loops.len()).filter(|index| !kept.contains(index));
    contraction.select_loops(&kept.iter().copied().chain(folded).collect::<Vec<_>>());
    let index = std::mem::replace(&mut contraction.write, Affine::identity(kept.len()));
    if dense { Placement::Dense(padded) } else { Placement::Sparse(padded, index) }
}

/// The loops of an index and the size of their steps, from the least.
fn digits(index: &Affine) -> Vec<(usize, u64)> {
    let mut digits: Vec<_> = index.loops().map(|(index, step)| (index, step.unsigned_abs())).collect();
    digits.order_by(|digit| digit.1);
    digits
}

/// Whether an axis of the write stays inside the result, and tells the values of its loops.
fn is_injective(contraction: &Contraction, axis: usize, size: usize) -> bool {
    let index = &contraction.write[axis];
    let past_reach = |reach: u64, (index, step): (usize, u64)| {
        (step > reach).then(|| reach + step * (contraction.loops[index] as u64 - 1))
    };
    digits(index).into_iter().try_fold(0, past_reach).is_some()
        && !contraction.can_fail(&Bound { index: index.clone(), size })
}

/// Gives an axis of the write loops of its own, and returns the size that they cover.
///
/// With `position = stride·long + rest = stride·block + phase`, the loop `long` is `block − shift` for a short range
/// of shifts, at the points where `rest = stride·shift + phase`. Only the first `original` loops are replaced.
fn invert(contraction: &mut Contraction, axis: usize, size: usize, original: usize) -> usize {
    let index = contraction.write[axis].clone();
    let replaceable = index.loops().filter(|&(index, step)| index < original && step > 0);
    let longest = replaceable.max_by_key(|&(index, _)| contraction.loops[index]);
    // Under a dilation, most shifts would meet no tap.
    let is_dilated = |stride| stride == 1 && index.loops().filter(|(_, step)| step.abs() == 1).count() == 1;
    let (mismatch, position, covered) = match longest {
        Some((long, stride)) if stride as usize <= size && !is_dilated(stride) => {
            let rest = index - Affine::of_loop(long) * stride;
            let (least, greatest) = rest.range(|var| contraction.extent(var));
            let [least, greatest] = [least, greatest].map(|end| end.div_euclid(stride.into()) as i64);
            let blocks = size.div_ceil(stride as usize);
            let (block, phase) = (contraction.add_loop(blocks), contraction.add_loop(stride as usize));
            let shift = contraction.add_loop((greatest - least + 1) as usize) + least;
            contraction.eliminate(long, block.clone() - shift.clone());
            (rest - shift * stride - phase.clone(), block * stride + phase, blocks * stride as usize)
        }
        _ => {
            let position = contraction.add_loop(size);
            (index - position.clone(), position, size)
        }
    };
    contraction.write[axis] = position;
    contraction.require_zero(mismatch, original);
    covered
}
