//! Lays the smaller arrays of a kernel out in the order of its largest, where it would otherwise pick them cell by cell.
//!
//! An operand is copied before, and a result afterwards.

use einfach_kernels::Sorting;
use einfach_kernels::cost::{Machine, touched};
use einfach_kernels::ir::{Access, Affine, Kernel, Loop, Nest, Var};

use super::common::draft::{Draft, Home, buffer, least_tiled};
use super::common::nests::{copy_cells, to_kernel, whole};
use super::common::outline::Outline;

/// The cells of a vector. They should be neighbours in every array.
const RUN: usize = 16;
/// The uses of each cell of its largest array from which a product repays its own packing.
const DENSE_PRODUCT: f64 = 32.0;

pub(super) fn reorder_operands(outline: &mut Outline, machine: &Machine) {
    if !machine.is_gpu {
        outline.replace_kernels(&|kernel, draft| reordered(kernel, draft, machine));
    }
}

fn step(address: &Affine, index: usize) -> usize {
    address.coefficient(Var::Loop(index)).unsigned_abs() as usize
}

/// The loops that lie side by side in memory from the first cell of an array on, until they fill a vector.
fn first_loops(address: &Affine, loops: &[Loop]) -> Vec<usize> {
    let (mut run, mut cells) = (Vec::new(), 1);
    while cells < RUN
        && let Some(next) = (0..loops.len()).find(|&it| step(address, it) == cells && loops[it].extent > 1)
    {
        run.push(next);
        cells *= loops[next].extent;
    }
    run
}

/// The copies, with the kernel in their midst, if it needs any.
fn reordered(kernel: &Kernel, draft: &mut Draft, machine: &Machine) -> Option<Vec<Kernel>> {
    let (mut nest, is_product): (Nest, _) = match kernel {
        Kernel::Nest(nest) => (nest.clone(), false),
        Kernel::Product(product) => (product.to_nest(), true),
        _ => return None,
    };
    let (loops, kept, reads) = (nest.loops.clone(), nest.kept, nest.reads.len());
    let size = |access: &Access| touched(access, &loops);
    let largest = nest.accesses().reduce(|most, next| if size(next) > size(most) { next } else { most })?;
    let (order, most) = (largest.address(), size(largest));
    let points: f64 = loops.iter().map(|each| each.extent as f64).product();
    if most <= least_tiled(machine) as f64
        || is_product && points * largest.view.dtype.size() as f64 > DENSE_PRODUCT * most
        || nest.term.lookups().next().is_some()
        || loops.iter().any(|each| each.limit.is_some())
        || nest.stores.iter().any(|store| store.accumulate || store.fold.is_none())
    {
        return None;
    }
    let run = first_loops(&order, &loops);
    let fills_vector = run.iter().map(|&index| loops[index].extent).product::<usize>() >= RUN;
    let is_dot = !is_product && fills_vector && run.iter().all(|&index| index >= kept);
    // A copy would come between an array and the kernel that makes it, which could otherwise share tiles.
    let is_read = nest.reads.contains(largest);
    if !is_dot && is_read && draft.buffers[buffer(&largest.view)].home == Home::Workspace {
        return None;
    }

    let (mut before, mut after) = (Vec::new(), Vec::new());
    for (position, access) in nest.accesses_mut().enumerate() {
        let (address, own) = (access.address(), size(access));
        let is_whole = |(index, &size): (&Affine, &usize)| {
            index.as_loop().map_or(size == 1 && *index == Affine::default(), |it| loops[it].extent == size)
        };
        let shared = Vec::from_iter(run.iter().copied().filter(|&index| step(&address, index) > 0));
        let first = first_loops(&address, &loops);
        // A product stores vectors along its columns just as well.
        let has_columns = is_product
            && position >= reads
            && first.first().is_some_and(|&it| step(&order, it) == 0 && loops[it].extent >= RUN);
        let repays = own * if is_dot && shared == run { 4.0 } else { 6.0 } <= most;
        if first.starts_with(&shared)
            || has_columns
            || !repays
            || !access.index.iter().zip(&access.view.dims).all(is_whole)
        {
            continue;
        }
        let mut named: Vec<usize> = address.loops().map(|(index, _)| index).collect();
        named.order_by(|&index| std::cmp::Reverse(step(&order, index).wrapping_sub(1)));
        let dims: Vec<usize> = named.iter().map(|&index| loops[index].extent).collect();
        let original = access.composed(&Affine::renumbering(&named, loops.len()));
        *access = Access { view: draft.temporary(access.view.dtype, &dims), index: Affine::of_loops(&named) };
        match position < reads {
            true => before.push(copy_cells(&dims, original, whole(&access.view))),
            false => after.push(copy_cells(&dims, whole(&access.view), original)),
        }
    }
    (before.len() + after.len() > 0).then(|| [before, vec![to_kernel(nest)], after].concat())
}
