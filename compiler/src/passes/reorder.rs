//! Copies an operand of a fold into the order of the largest, where the fold would otherwise pick it cell by cell.

use einfach_kernels::cost::{Machine, touched};
use einfach_kernels::ir::{Access, Affine, Kernel, Nest, Var};

use super::common::draft::{Draft, least_tiled};
use super::common::nests::{copy_cells, whole};
use super::common::outline::{Outline, Task};

/// The fewest cells in a row that repay a copy. Shorter rows are shuffled in registers.
const LEAST_RUN: usize = 16;

pub(super) fn reorder_operands(outline: &mut Outline, machine: &Machine) {
    outline.rewrite(|tasks, around| {
        let mut rewritten = Vec::with_capacity(tasks.len());
        for mut task in tasks {
            if let [Kernel::Nest(nest)] = &mut task.kernels[..] {
                let copies = reordered(nest, around.draft, machine);
                if !copies.is_empty() {
                    rewritten.extend(copies.into_iter().map(|copy| Task::new(vec![copy])));
                    task = Task::new(task.kernels);
                }
            }
            rewritten.push(task);
        }
        rewritten
    });
}

/// Makes a nest read copies, and gives the kernels that make them.
fn reordered(nest: &mut Nest, draft: &mut Draft, machine: &Machine) -> Vec<Kernel> {
    let size = |read: &Access| touched(read, &nest.loops);
    let Some(largest) = nest.reads.iter().rev().max_by(|a, b| size(a).total_cmp(&size(b))) else {
        return Vec::new();
    };
    if machine.is_gpu
        || size(largest) <= least_tiled(machine) as f64
        || nest.term.lookups().next().is_some()
        || nest.loops.iter().any(|each| each.limit.is_some())
    {
        return Vec::new();
    }
    let (order, most) = (largest.address(), size(largest));
    let step = |address: &Affine, index: usize| address.coefficient(Var::Loop(index)).unsigned_abs() as usize;
    // The folded loops that the largest operand has side by side in memory.
    let (mut run, mut cells) = (Vec::new(), 1);
    while let Some(next) =
        (nest.kept..nest.loops.len()).find(|&it| step(&order, it) == cells && nest.loops[it].extent > 1)
    {
        run.push((next, cells));
        cells *= nest.loops[next].extent;
    }
    let mut copies = Vec::new();
    for read in nest.reads.iter_mut().filter(|_| cells >= LEAST_RUN) {
        let (address, own) = (read.address(), touched(read, &nest.loops));
        let is_whole = |(index, &size): (&Affine, &usize)| {
            index
                .as_loop()
                .map_or(size == 1 && *index == Affine::default(), |it| nest.loops[it].extent == size)
        };
        let first_cells = run.iter().take_while(|&&(_, cells)| cells < LEAST_RUN);
        let is_scattered = first_cells.clone().all(|&(index, _)| step(&address, index) > 0)
            && first_cells.clone().any(|&(index, cells)| step(&address, index) != cells);
        if !(is_scattered
            && read.index.iter().zip(&read.view.dims).all(is_whole)
            && (4.0 * own <= most || own > machine.caches[1] as f64 / 2.0))
        {
            continue;
        }
        let mut loops: Vec<usize> = address.loops().map(|(index, _)| index).collect();
        loops.sort_by_key(|&index| std::cmp::Reverse(step(&order, index).wrapping_sub(1)));
        let mut point = vec![Affine::default(); nest.loops.len()];
        loops.iter().enumerate().for_each(|(axis, &index)| point[index] = Affine::of_loop(axis));
        let dims: Vec<usize> = loops.iter().map(|&index| nest.loops[index].extent).collect();
        let source = Access {
            view: read.view.clone(),
            index: read.index.iter().map(|index| index.compose(&point)).collect(),
        };
        *read = Access { view: draft.temporary(read.view.dtype, &dims), index: Affine::of_loops(&loops) };
        copies.push(copy_cells(&dims, source, whole(&read.view)));
    }
    copies
}
