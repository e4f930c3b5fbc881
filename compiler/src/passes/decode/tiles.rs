//! Decodes an operand of a product a few columns at a time, into a tile that the microkernel reads in place.

use einfach_kernels::cost::{Machine, touched};
use einfach_kernels::ir::{Access, Affine, Kernel, Nest, Product, Repeat};
use rustc_hash::FxHashMap;

use crate::graph::cells;
use crate::passes::common::draft::{Draft, Home, buffer, bytes};
use crate::passes::common::nests::{cut_loop, to_kernel, whole};
use crate::passes::common::outline::{Outline, Surroundings, Task, count_readers};

/// The columns of a tile: whole patches of every microkernel, and few, so that a small matrix has work for all threads.
const COLUMNS: usize = 48;
/// The rows that repay decoding a tile once more, where there are fewer tiles than this.
const ROWS: usize = 256;
const ENOUGH_TILES: usize = 256;
/// The depth of repeats from which no further axis of the columns is cut.
const MOST_CUTS: usize = 8;

pub(in crate::passes) fn decode_in_tiles(outline: &mut Outline, machine: &Machine) {
    outline.rewrite(|mut tasks, Surroundings { results, depth, draft }| {
        let mut decoders = FxHashMap::default();
        for task in &mut tasks {
            match task.only_kernel() {
                Some(Kernel::Nest(nest)) if decodes(nest) => {
                    _ = decoders.insert(task.writes[0], nest.clone())
                }
                Some(Kernel::Product(product)) => {
                    let tiled = (0..2).find_map(|read| {
                        let decoder = decoders.get(&buffer(&product.operands[read].view))?;
                        tiled(decoder, product, read, depth, draft, machine)
                    });
                    tiled.into_iter().for_each(|kernel| *task = Task::new(vec![kernel]));
                }
                _ => {}
            }
        }
        if !decoders.is_empty() {
            let readers = count_readers(&tasks, results);
            tasks.retain(|task| {
                task.writes.first().is_none_or(|it| !decoders.contains_key(it) || readers.contains_key(it))
            });
        }
        tasks
    });
}

/// Whether a nest makes a whole array of floats from far fewer bytes of codes and scales.
fn decodes(nest: &Nest) -> bool {
    let [store] = &nest.stores[..] else { return false };
    let (view, size) = (&store.access.view, |read: &Access| touched(read, &nest.loops));
    let floats = (view.cells() * view.dtype.arithmetic().size()) as f64;
    view.dtype.is_float()
        && store.fold.is_none()
        && store.access == whole(view)
        && nest.loops.iter().all(|each| each.limit.is_none())
        && nest.reads.iter().any(|read| read.view.dtype.is_float())
        && nest.reads.iter().any(|read| read.view.dtype.is_integer() && 64.0 * size(read) >= floats)
        && 2.0 * nest.reads.iter().map(size).sum::<f64>() <= floats
        && nest.term.lookups().next().is_none()
        && nest.guards(&[]).is_empty()
}

/// The product, whose operand `read` is what `decoder` makes, as repeats at this `depth`.
fn tiled(
    decoder: &Nest,
    product: &Product,
    read: usize,
    depth: usize,
    draft: &mut Draft,
    machine: &Machine,
) -> Option<Kernel> {
    let (operand, other) = (&product.operands[read], &product.operands[1 - read]);
    let mut dims = operand.view.dims.clone();
    let is_whole = |(index, &size): (&Affine, &usize)| {
        size == 1 || index.as_loop().is_some_and(|own| product.loops[own] == size.into())
    };
    (operand.view == decoder.stores[0].access.view && operand.index.iter().zip(&dims).all(is_whole))
        .then_some(())?;
    let column = |axis: usize| {
        Some((axis, operand.index[axis].as_loop().filter(|&own| own < product.kept && !other.names(own))?))
    };
    let columns = Vec::from_iter((0..dims.len()).filter(|&axis| dims[axis] > 1).filter_map(column));
    let most = match machine.is_gpu {
        true => {
            machine.caches[0]
                / (bytes(&operand.view) / cells(&Vec::from_iter(columns.iter().map(|it| dims[it.0]))))
        }
        false => COLUMNS,
    };
    let (mut decoder, mut reader, mut counts) = (decoder.clone(), product.to_nest(), Vec::new());
    for (at, &(axis, own)) in columns.iter().enumerate() {
        let inner = cells(&Vec::from_iter(columns[at + 1..].iter().map(|&(axis, _)| dims[axis])));
        dims[axis] = (most / inner).clamp(1, dims[axis]);
        cut_loop(&mut decoder, axis, dims[axis], depth + at);
        counts.push(cut_loop(&mut reader, own, dims[axis], depth + at));
        if inner <= most || depth + counts.len() >= MOST_CUTS {
            break;
        }
    }
    counts.first()?;
    let rows =
        (0..product.kept).filter(|&row| !operand.names(row)).max_by_key(|&row| product.loops[row].extent);
    if let Some(row) = rows.filter(|&row| {
        !machine.is_gpu && cells(&counts) < ENOUGH_TILES && product.loops[row].extent >= 2 * ROWS
    }) {
        let extent = product.loops[row].extent;
        counts.push(cut_loop(&mut reader, row, extent.div_ceil(extent / ROWS), depth + counts.len()));
    }
    let tile =
        draft.add(if machine.is_gpu { Home::Workspace } else { Home::Scratch }, operand.view.dtype, &dims);
    draft.buffers[buffer(&tile)].is_tile = true;
    decoder.stores[0].access = whole(&tile);
    reader.reads[read] = Access { view: tile, index: operand.index.clone() };
    let repeated =
        |body, count| vec![Kernel::Repeat(Repeat { count, limit: None, parallel: !machine.is_gpu, body })];
    counts.into_iter().rev().fold(vec![Kernel::Nest(decoder), to_kernel(reader)], repeated).pop()
}
