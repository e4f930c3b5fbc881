//! Runs a chain of kernels that share outer labels tile by tile, so that what passes between them stays in cache,
//! and is never whole in memory.
//!
//! Softmax, normalisation, attention and their gradients all come out of this one rule.

use einfach_kernels::ir::{Access, Affine, Kernel, Op, Repeat, Store, Var, View};
use rustc_hash::FxHashMap;

use super::budget::Budget;
use super::buffers::{Home, Listing, buffer, bytes, store_each, whole};
use super::schedule::{self, Task};
use super::tile_axes::{Axis, Member, Tiling, accesses, largest, names, sharers};
use super::{fuse, masks};

/// The most kernels in a chain.
const MOST_MEMBERS: usize = 40;

enum Group {
    /// A single kernel has no grain.
    Chain {
        members: Vec<Member>,
        grain: Option<usize>,
    },
    Other(Task),
}

/// `results` are the buffers that are read after all the tasks, and `depth` repeats stand around them.
pub(super) fn tile(
    tasks: Vec<Task>,
    results: &[usize],
    listing: &mut Listing,
    budget: Budget,
    depth: usize,
) -> Vec<Task> {
    if !tasks
        .iter()
        .flat_map(|task| &task.reads)
        .any(|&read| listing.buffers[read].bytes() >= budget.least_array)
    {
        return tasks;
    }
    let readers = schedule::count_readers(&tasks, results);
    let start = |task: Task| {
        let member = match &task.kernels[..] {
            [Kernel::Nest(nest)] => Member { nest: nest.clone(), is_product: false },
            [Kernel::Product(product)] => Member { nest: product.to_nest(), is_product: true },
            _ => return Group::Other(task),
        };
        Group::Chain { members: vec![member], grain: None }
    };
    let mut tiled = Vec::new();
    for group in schedule::group(tasks, start, |first, second| join(first, second, budget)) {
        match group {
            Group::Other(task) => tiled.push(task),
            Group::Chain { members, .. } => match passes_on_much(&members)
                .then(|| Tiling::of(&members, budget))
                .flatten()
            {
                Some(tiling) => {
                    tiled.push(Task::new(Cutter { tiling, listing, depth }.cut(members, &readers)))
                }
                None => tiled.extend(members.into_iter().map(|member| Task::new(vec![to_kernel(member)]))),
            },
        }
    }
    tiled
}

fn to_kernel(member: Member) -> Kernel {
    if member.is_product { fuse::to_kernel(member.nest) } else { Kernel::Nest(member.nest) }
}

/// The accesses to arrays that have over half the cells of the largest in `chain`.
fn major<'a>(members: &'a [Member], chain: &[Member]) -> impl Iterator<Item = &'a Access> + use<'a> {
    let most = largest(chain).1.view.cells();
    accesses(members).map(|(_, access)| access).filter(move |access| access.view.cells() > most / 2)
}

fn is_shared(members: &[Member], access: &Access) -> bool {
    let mut owners = sharers(members, access).map(|sharer| sharer.0);
    owners.next().is_some_and(|first| owners.any(|owner| owner != first))
}

/// Whether two members touch one of the largest arrays.
fn passes_on_much(members: &[Member]) -> bool {
    major(members, members).any(|access| is_shared(members, access))
}

/// Each tile packs a product's other operand again, which pays only if what the chain passes on is much larger.
fn product_gains(members: &[Member], product: &Member) -> bool {
    let nest = &product.nest;
    let batched = (0..nest.kept).any(|index| nest.accesses().all(|access| names(access, index)));
    major(std::slice::from_ref(product), members).any(|shared| {
        let smaller =
            |other: &&Access| other.view.cells() <= shared.view.cells() / if batched { 2 } else { 4 };
        is_shared(members, shared) && nest.accesses().filter(smaller).count() == 2
    })
}

fn join(first: &Group, second: &Group, budget: Budget) -> Option<Group> {
    let (Group::Chain { members: first, grain: a }, Group::Chain { members: second, grain: b }) =
        (first, second)
    else {
        return None;
    };
    let whole = bytes(&largest(first).1.view).max(bytes(&largest(second).1.view));
    if whole < budget.least_array || first.len() + second.len() > MOST_MEMBERS {
        return None;
    }
    let members = [&first[..], second].concat();
    // Work on the small arrays between the passes, such as a value for each row, comes along if it spoils nothing.
    let light = [first, second].iter().any(|side| major(side, &members).next().is_none());
    let linked = major(first, &members).any(|access| sharers(second, access).next().is_some());
    let gain =
        members.iter().filter(|member| member.is_product).all(|product| product_gains(&members, product));
    if !(light || linked) || !gain {
        return None;
    }
    let grain = Tiling::of(&members, budget)?.grain;
    let allowed = a.max(b).filter(|_| light).unwrap_or(whole / 8);
    (grain <= allowed.max(budget.product_tile)).then_some(Group::Chain { members, grain: Some(grain) })
}

struct Cutter<'a> {
    tiling: Tiling,
    listing: &'a mut Listing,
    depth: usize,
}

impl Cutter<'_> {
    fn counter(&self, axis: usize) -> Affine {
        Var::Counter(self.depth + axis).into()
    }

    fn cut(mut self, mut members: Vec<Member>, readers: &FxHashMap<usize, usize>) -> Vec<Kernel> {
        let tiles = self.tile_buffers(&members, readers);
        let limits =
            masks::limits(&members, &self.tiling, self.depth, |view| tiles.contains_key(&buffer(view)));
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (number, Member { nest, .. }) in members.iter_mut().enumerate() {
            let own: Vec<Access> = nest.accesses().cloned().collect();
            let mut points = Affine::identity(nest.loops.len());
            for (position, axis) in self.tiling.axes.iter().enumerate() {
                let (index, start) = (axis.loops[number], self.counter(position) * axis.tile as i64);
                nest.loops[index].extent = axis.tile;
                nest.loops[index].limit =
                    (!axis.extent.is_multiple_of(axis.tile)).then(|| -start.clone() + axis.extent as i64);
                points[index] = start + Affine::of_loop(index);
            }
            nest.compose(&points);
            for (access, own) in nest.accesses_mut().zip(own) {
                if let Some(tile) = tiles.get(&buffer(&own.view)) {
                    // Along a cut axis a tile starts at 0. Along the others it is whole.
                    for axis in (0..tile.dims.len()).filter(|&axis| tile.dims[axis] < own.view.dims[axis]) {
                        access.index[axis] = own.index[axis].clone();
                    }
                    access.view = tile.clone();
                }
            }
            nest.stores
                .iter_mut()
                .for_each(|store| self.fold_across_tiles(number, store, &mut before, &mut after));
        }
        limits
            .into_iter()
            .for_each(|(member, index, limit)| members[member].nest.loops[index].limit = Some(limit));

        let body: Vec<Kernel> = members.into_iter().map(to_kernel).collect();
        let repeat = |body, axis: &Axis| {
            vec![Kernel::Repeat(Repeat { count: axis.rounds(), parallel: axis.parallel, body })]
        };
        [before, self.tiling.axes.iter().rev().fold(body, repeat), after].concat()
    }

    /// A buffer of one tile for each result that only the chain reads.
    fn tile_buffers(
        &mut self,
        members: &[Member],
        readers: &FxHashMap<usize, usize>,
    ) -> FxHashMap<usize, View> {
        let home = if self.tiling.axes[0].parallel { Home::Scratch } else { Home::Workspace };
        let mut tiles = FxHashMap::default();
        for (number, member) in members.iter().enumerate() {
            for Store { access, .. } in &member.nest.stores {
                let reads_it = |member: &&Member| {
                    member.nest.reads.iter().any(|read| buffer(&read.view) == buffer(&access.view))
                };
                if readers.get(&buffer(&access.view)) == Some(&members.iter().filter(reads_it).count()) {
                    let cut = |index: &Affine| {
                        self.tiling.axes.iter().find(|axis| index.as_loop() == Some(axis.loops[number]))
                    };
                    let sizes = access
                        .index
                        .iter()
                        .zip(&access.view.dims)
                        .map(|(index, &size)| cut(index).map_or(size, |axis| axis.tile));
                    tiles.insert(
                        buffer(&access.view),
                        self.listing.add(home, access.view.dtype, &sizes.collect::<Vec<_>>()),
                    );
                }
            }
        }
        tiles
    }

    /// Completes a store whose folded loops have been cut.
    fn fold_across_tiles(
        &mut self,
        member: usize,
        store: &mut Store,
        before: &mut Vec<Kernel>,
        after: &mut Vec<Kernel>,
    ) {
        let (axes, result) = (self.tiling.folded_axes(member, &store.access), store.access.view.clone());
        let Some(fold) = store.fold.filter(|_| !axes.is_empty()) else { return };
        if !self.tiling.has_partials(member, &store.access) {
            store.accumulate = true;
            let neutral = Op::Const(fold.neutral(result.dtype));
            return before.push(Kernel::Nest(store_each(&result.dims, Vec::new(), neutral, whole(&result))));
        }
        let rounds: Vec<usize> = axes.iter().map(|&axis| self.tiling.axes[axis].rounds()).collect();
        store.access.view = self.listing.temporary(result.dtype, &[&rounds[..], &result.dims].concat());
        store.access.index.splice(0..0, axes.iter().map(|&axis| self.counter(axis)));

        let kept = result.dims.len();
        let index = (kept..kept + rounds.len()).chain(0..kept).map(Affine::of_loop).collect();
        let partials = Access { view: store.access.view.clone(), index };
        let mut total =
            store_each(&[&result.dims[..], &rounds].concat(), vec![partials], Op::Read(0), whole(&result));
        (total.kept, total.stores[0].fold) = (kept, Some(fold));
        after.push(Kernel::Nest(total));
    }
}
