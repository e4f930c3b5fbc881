//! A Fourier transform as fused loops, so that no back end knows of it. This file cuts it into tiles.

mod butterfly;
mod stages;

use einfach_kernels::Sorting;
use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{Access, Affine, Kernel, Repeat, Var, View};

use self::stages::{Stages, roots};
use crate::graph::{Ends, Fourier, cells};
use crate::passes::common::draft::{Draft, Home};

/// The rows of a tile whose vectors run across them, and the fewest that are worth that.
const ROWS: usize = 16;
const FEWEST_ROWS: usize = 8;
/// The cells that repay the start of a nest.
const LEAST_TILE: usize = 2048;

/// Where the kernels of a transform go.
pub(super) struct Site<'a> {
    pub draft: &'a mut Draft,
    pub machine: &'a Machine,
    /// The number of repeats around them.
    pub depth: usize,
}

/// `source` has an access for each part of the operand.
pub(super) fn kernels(fourier: Fourier, source: &[Access], result: &View, site: Site) -> Vec<Kernel> {
    let (Site { draft, machine, depth }, axis, dtype) = (site, fourier.axis, result.dtype);
    let (radices, count) =
        (fourier.radices().expect("a primitive has small factors"), fourier.complex_length());
    let mut dims = result.dims.clone();
    let target = Vec::from_iter((0..dims.remove(axis) as i64).map(|part| {
        let mut index = Affine::identity(dims.len());
        index.insert(axis, Affine::constant(part));
        Access { view: result.clone(), index }
    }));
    dims[axis] = 1;

    let of_stage = |stage: usize| (radices[stage] - 1, cells(&radices[..stage]), cells(&radices[..=stage]));
    let of_real = (fourier.ends != Ends::Complex).then_some((1, count, fourier.length));
    let (tables, mut kernels): (Vec<View>, Vec<Kernel>) = ((1..radices.len()).map(of_stage).chain(of_real))
        .map(|(terms, bins, order)| {
            let table = draft.temporary(dtype, &[2, terms, bins]);
            (table.clone(), roots(fourier, &table, order))
        })
        .unzip();

    let fits = |rows: usize| 2 * count * rows * dtype.size() <= machine.caches[1];
    let across = (0..dims.len()).rfind(|&other| dims[other] >= FEWEST_ROWS);
    let across = across.filter(|&other| other > axis || !machine.is_gpu && fits(ROWS));
    let is_tiled = !machine.is_gpu
        && cells(&dims) * count >= 2 * LEAST_TILE
        && if across.is_some() { fits(ROWS / 4) } else { count >= LEAST_TILE && cells(&dims) > 1 && fits(1) };
    let mut extents = dims.clone();
    if is_tiled {
        let mut room = LEAST_TILE.div_ceil(count);
        for other in across.into_iter().chain((0..dims.len()).rev().filter(|&other| Some(other) != across)) {
            extents[other] =
                dims[other].min(if Some(other) == across { room.next_multiple_of(ROWS) } else { room });
            room = room.div_ceil(extents[other]);
        }
    }
    // What is left over along an axis is a tile of its own, since a loop that may stop early is not unrolled.
    let mut boxes = vec![vec![]];
    for (&size, &extent) in dims.iter().zip(&extents) {
        let stretches = [(0, extent, size / extent), (size - size % extent, size % extent, 1)];
        let longer =
            |it: Vec<_>| stretches.iter().filter(|own| own.1 > 0).map(move |&own| [&it[..], &[own]].concat());
        boxes = boxes.into_iter().flat_map(longer).collect();
    }
    for stretches in boxes {
        let extents = Vec::from_iter(stretches.iter().map(|stretch| stretch.1));
        let (mut points, mut counts) = (Affine::identity(dims.len()), Vec::new());
        for (point, &(start, extent, rounds)) in points.iter_mut().zip(&stretches) {
            *point = point.clone() + start as i64;
            if rounds > 1 {
                *point = point.clone() + Affine::from(Var::Counter(depth + counts.len())) * extent as i64;
                counts.push(rounds);
            }
        }
        let [source, target] =
            [source, &target].map(|parts| Vec::from_iter(parts.iter().map(|it| it.composed(&points))));
        // A buffer's innermost axis is the one that vectors run along.
        let innermost = across.filter(|&other| extents[other] >= FEWEST_ROWS / 2).unwrap_or(axis);
        let mut order = Vec::from_iter(0..dims.len());
        order.order_by(|&other| (other == innermost, other == axis));
        let sizes =
            Vec::from_iter(order.iter().map(|&it| if it == axis { 2 * count + 2 } else { extents[it] }));
        let home = if counts.is_empty() { Home::Workspace } else { Home::Scratch };
        let buffers = [(); 2]
            .map(|()| Access { view: draft.add(home, dtype, &sizes), index: Affine::of_loops(&order) });
        // A task of one nest would look like pointwise work to later passes.
        let is_direct = innermost > axis && radices.len() > 1 || machine.is_gpu && !tables.is_empty();
        let (radices, tables, is_along) = (&radices[..], &tables[..], innermost == axis);
        let stages =
            Stages { fourier, radices, tables, extents, is_along, is_direct, buffers, kernels: Vec::new() };
        kernels.extend(counts.into_iter().rev().fold(stages.run(&source, &target), |body, count| {
            vec![Kernel::Repeat(Repeat { count, limit: None, parallel: true, body })]
        }));
    }
    kernels
}
