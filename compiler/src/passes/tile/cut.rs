//! Turns a chain of kernels into repeats over its tiles.

use einfach_kernels::ir::{Access, Affine, Kernel, Op, Repeat, Store, Var, View};
use rustc_hash::FxHashMap;

use super::stage::{Staging, stage};
use super::tiling::{Axis, Tiling};
use crate::passes::common::chain::{Member, sharers};
use crate::passes::common::draft::{Draft, Home, buffer};
use crate::passes::common::nests::{copy_cells, cut_loop, fill, store_each, whole};

pub(super) struct Cutter<'a> {
    pub tiling: Tiling,
    pub draft: &'a mut Draft,
    /// The number of repeats around the chain.
    pub depth: usize,
    pub is_gpu: bool,
}

impl Cutter<'_> {
    fn counter(&self, axis: usize) -> Affine {
        Var::Counter(self.depth + axis).into()
    }

    fn home(&self) -> Home {
        if self.tiling.is_parallel() { Home::Scratch } else { Home::Workspace }
    }

    /// The kernels of a member that has been cut. A sort takes only whole arrays, so its parts of others are copied.
    fn kernels(&mut self, mut member: Member) -> Vec<Kernel> {
        let (mut before, mut after, loops) = (Vec::new(), Vec::new(), member.nest.loops.clone());
        let (home, is_sort) = (self.home(), member.is_sort());
        for (position, access) in member.nest.accesses_mut().enumerate().filter(|_| is_sort) {
            if self.draft.buffers[buffer(&access.view)].is_tile {
                continue;
            }
            let own: Vec<usize> = (0..loops.len()).filter(|&index| access.names(index)).collect();
            let dims: Vec<usize> = own.iter().map(|&index| loops[index].extent).collect();
            let part = access.composed(&Affine::renumbering(&own, loops.len()));
            access.view = self.draft.add(home, part.view.dtype, &dims);
            match position {
                0 => before.push(copy_cells(&dims, part, whole(&access.view))),
                _ => after.push(copy_cells(&dims, whole(&access.view), part)),
            }
        }
        [before, vec![member.into_kernel()], after].concat()
    }

    /// `readers` counts the tasks that read each buffer.
    pub fn cut(mut self, mut members: Vec<Member>, readers: &FxHashMap<usize, usize>) -> Vec<Kernel> {
        let tiles = self.tile_buffers(&members, readers);
        let mut after = Vec::new();
        for (number, Member { nest, .. }) in members.iter_mut().enumerate() {
            let own: Vec<Access> = nest.accesses().cloned().collect();
            for (position, axis) in self.tiling.axes.iter().enumerate() {
                cut_loop(nest, axis.loops[number], axis.tile, self.depth + position);
            }
            for (access, own) in nest.accesses_mut().zip(own) {
                if let Some(tile) = tiles.get(&buffer(&own.view)) {
                    // Along a cut axis a tile starts at 0. Along the others it is whole.
                    for axis in (0..tile.dims.len()).filter(|&axis| tile.dims[axis] < own.view.dims[axis]) {
                        access.index[axis] = own.index[axis].clone();
                    }
                    access.view = tile.clone();
                }
            }
            nest.stores.iter_mut().for_each(|store| self.fold_across_tiles(number, store, &mut after));
        }

        let axes = &self.tiling.axes;
        let independent = axes.partition_point(|axis| axis.parallel);
        let counts: Vec<usize> =
            std::iter::repeat_n(1, self.depth).chain(axes.iter().map(Axis::rounds)).collect();
        let shares_copies = self.tiling.shares_copies;
        let mut staging = match shares_copies {
            true => stage(&mut members, &counts, counts.len() - 1, self.depth, self.draft),
            false if !self.is_gpu && (1..axes.len()).contains(&independent) => {
                stage(&mut members, &counts, self.depth + independent, self.depth + independent, self.draft)
            }
            false => Staging::default(),
        };
        let totals = members.iter().flat_map(|member| &member.nest.stores).filter(|store| store.accumulate);
        let shared =
            totals.filter(|store| self.draft.buffers[buffer(&store.access.view)].home != Home::Scratch);
        let mut before: Vec<Kernel> = shared
            .filter_map(|Store { access, fold, .. }| {
                Some(fill(&access.view, (*fold)?.neutral(access.view.dtype)))
            })
            .collect();

        let body = members.into_iter().flat_map(|member| self.kernels(member)).collect();
        if self.tiling.axes.is_empty() {
            return vec![Kernel::Repeat(Repeat { count: 1, limit: None, parallel: true, body })];
        }
        let (parallel, sequential) = self.tiling.axes.split_at(independent);
        let repeated = |axes: &[Axis], body| {
            axes.iter().rev().fold(body, |body, axis| {
                vec![Kernel::Repeat(Repeat {
                    count: axis.rounds(),
                    limit: None,
                    parallel: axis.parallel,
                    body,
                })]
            })
        };
        if shares_copies && !staging.before.is_empty() {
            before.extend(repeated(&parallel[..independent - 1], std::mem::take(&mut staging.before)));
        }
        let sequence = repeated(sequential, body);
        [before, repeated(parallel, [staging.before, sequence, staging.after].concat()), after].concat()
    }

    /// A buffer of one tile for each result that only the chain reads.
    fn tile_buffers(
        &mut self,
        members: &[Member],
        readers: &FxHashMap<usize, usize>,
    ) -> FxHashMap<usize, View> {
        let home = self.home();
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
                    let (dtype, dims) = (access.view.dtype, sizes.collect::<Vec<_>>());
                    let is_sorted = sharers(members, access).any(|(sharer, _)| members[sharer].is_sort());
                    let tile = if is_sorted {
                        self.draft.add(home, dtype, &dims)
                    } else {
                        self.draft.tile(home, dtype, &dims)
                    };
                    self.draft.buffers[buffer(&tile)].is_tile = true;
                    tiles.insert(buffer(&access.view), tile);
                }
            }
        }
        tiles
    }

    /// Completes a store whose folded loops have been cut.
    fn fold_across_tiles(&mut self, member: usize, store: &mut Store, after: &mut Vec<Kernel>) {
        let (axes, result) = (self.tiling.folded_axes(member, &store.access), store.access.view.clone());
        let Some(fold) = store.fold.filter(|_| !axes.is_empty()) else { return };
        if !self.tiling.has_partials(member, &store.access) {
            store.accumulate = true;
            return;
        }
        let rounds: Vec<usize> = axes.iter().map(|&axis| self.tiling.axes[axis].rounds()).collect();
        store.access.view = self.draft.temporary(result.dtype, &[&rounds[..], &result.dims].concat());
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
