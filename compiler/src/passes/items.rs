//! Lets the kernels of a scan read the item of a sequence, and write that of a stacked result, where it lies.

use einfach_kernels::ir::{Access, Affine, Kernel, Var, View};
use rustc_hash::FxHashMap;

use super::common::draft::{Buffer, Draft, Home, buffer};
use super::common::lifetimes::each_kernel;
use super::common::nests::{as_move, covers};

/// How kernels touch a buffer.
#[derive(Clone, Copy, Default, PartialEq)]
struct Touches {
    count: usize,
    writes: usize,
    /// Whether a view of it has gaps, is the table of a lookup, or is in another kernel than a nest or a product.
    is_pinned: bool,
}

pub(super) fn use_items_in_place(Draft { kernels, buffers, .. }: &mut Draft) {
    if kernels.iter().any(|kernel| !kernel.bodies().is_empty()) {
        let all = touches(kernels);
        forward_in(kernels, 0, buffers, &all);
    }
}

fn touches(kernels: &mut [Kernel]) -> FxHashMap<usize, Touches> {
    let mut all: FxHashMap<usize, Touches> = FxHashMap::default();
    each_kernel(kernels, &mut |kernel| {
        let has_accesses = matches!(kernel, Kernel::Nest(_) | Kernel::Product(_));
        let nest = match &*kernel {
            Kernel::Nest(nest) => Some(nest),
            Kernel::Product(product) => product.epilogue.as_ref(),
            _ => None,
        };
        for table in nest.into_iter().flat_map(|nest| nest.term.lookups().map(|(read, _)| &nest.reads[read]))
        {
            all.entry(buffer(&table.view)).or_default().is_pinned = true;
        }
        kernel.visit_own_views(&mut |view, written| {
            let own = all.entry(buffer(view)).or_default();
            (own.count, own.writes) = (own.count + 1, own.writes + usize::from(written));
            own.is_pinned |=
                !has_accesses || *view != View::dense(view.place, view.start, view.dtype, &view.dims);
        });
    });
    all
}

/// `depth` counters stand around `kernels`.
fn forward_in(kernels: &mut [Kernel], depth: usize, buffers: &[Buffer], all: &FxHashMap<usize, Touches>) {
    for kernel in kernels {
        let inner = depth + usize::from(matches!(kernel, Kernel::Repeat(_) | Kernel::Let(_)));
        if let Kernel::Repeat(repeat) = kernel
            && !repeat.parallel
        {
            let (within, mut moved) = (touches(&mut repeat.body), FxHashMap::default());
            repeat.body.retain(|kernel| {
                let Some((item, place, is_read)) = as_item_copy(kernel, depth, repeat.count) else {
                    return true;
                };
                let (own, sequence) = (within[&buffer(item)], within[&buffer(&place.view)]);
                let may_move = buffers[buffer(item)].home == Home::Workspace
                    && buffers[buffer(&place.view)].layout.is_none()
                    && own.count == all[&buffer(item)].count
                    && !own.is_pinned
                    && !moved.contains_key(&buffer(item))
                    && if is_read { own.writes == 1 && sequence.writes == 0 } else { own.writes > 0 };
                moved.extend(may_move.then(|| (buffer(item), place.clone())));
                !may_move
            });
            each_kernel(&mut repeat.body, &mut |kernel| {
                for access in kernel.accesses_mut() {
                    let Some(Access { view, index }) = moved.get(&buffer(&access.view)) else { continue };
                    let dims = [&view.dims[..1], &access.view.dims].concat();
                    access.view = View::dense(view.place, view.start, view.dtype, &dims);
                    access.index.insert(0, index[0].clone());
                }
            });
        }
        kernel.bodies_mut().into_iter().for_each(|body| forward_in(body, inner, buffers, all));
    }
}

/// For a copy between a whole buffer and an item of a sequence that the counter of `depth` chooses: the buffer, the
/// item, and whether the item is read.
fn as_item_copy(kernel: &Kernel, depth: usize, count: usize) -> Option<(&View, &Access, bool)> {
    let (loops, from, to) = as_move(kernel)?;
    let is_item = |access: &Access| {
        let is_inside = access.bounds().next().is_some_and(|bound| bound.always_holds(|_| count));
        matches!(access.index.first().map(Affine::terms), Some(&[(Var::Counter(own), _)]) if own == depth)
            && is_inside
            && covers(loops, &access.view.dims[1..], &access.index[1..])
    };
    let pairs = [(to, from, true), (from, to, false)];
    let (item, place, is_read) = pairs
        .into_iter()
        .find(|(item, place, _)| covers(loops, &item.view.dims, &item.index) && is_item(place))?;
    Some((&item.view, place, is_read))
}
