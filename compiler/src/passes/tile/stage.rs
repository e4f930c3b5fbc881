//! Keeps what a product uses in every round of a sequence of tiles in a dense buffer: the thread's own if they run in
//! order, and otherwise one that all threads read.
//!
//! One head's keys lie spread over a large array, often with a stride that maps them all to a few cache sets, and
//! each tile would pack them again. Copied once, in the order that the product wants, they are read in place.

use einfach_kernels::Sorting;
use einfach_kernels::ir::{Access, Affine, Kernel, Nest, Var, View};

use crate::passes::common::chain::Member;
use crate::passes::common::draft::{Draft, Home, buffer, bytes};
use crate::passes::common::nests::{copy_cells, fill, whole};

/// The largest buffer that each thread gets for this.
const MOST_BYTES: usize = 4 << 20;

/// The kernels that run before and after each sequence of tiles.
#[derive(Default)]
pub(super) struct Staging {
    pub before: Vec<Kernel>,
    pub after: Vec<Kernel>,
    /// Each part that has been copied, and its copy.
    copies: Vec<(Access, View)>,
    /// The counters for each of whose rounds a shared copy has a part, and their counts.
    rounds: Vec<(Affine, usize)>,
}

/// The part of an array that an access reaches, as an access over the part's own axes.
struct Part {
    source: Access,
    /// The loop of the nest that runs along each of those axes.
    loops: Vec<usize>,
    dims: Vec<usize>,
}

impl Part {
    /// `None` unless the part is a box that is the same for all values of the counters from `sequential` on.
    /// The loop `innermost` comes last, if the access names it.
    fn of(nest: &Nest, access: &Access, sequential: usize, innermost: Option<usize>) -> Option<Part> {
        let mut loops = Vec::new();
        for index in &access.index {
            let plain = |&(var, step): &(Var, i64)| match var {
                Var::Loop(index) => step == 1 && !loops.contains(&index),
                Var::Counter(depth) => depth < sequential,
            };
            if !index.terms().iter().all(plain) || index.loops().count() > 1 {
                return None;
            }
            loops.extend(index.loops().map(|(index, _)| index));
        }
        loops.order_by(|&index| Some(index) == innermost);
        let source = access.composed(&Affine::renumbering(&loops, nest.loops.len()));
        let dims: Vec<usize> = loops.iter().map(|&index| nest.loops[index].extent).collect();

        let dense = View::dense(source.view.place, 0, source.view.dtype, &dims);
        let is_dense = (0..dims.len()).all(|axis| {
            dims[axis] == 1 || source.address().coefficient(Var::Loop(axis)) == dense.strides[axis]
        });
        (!is_dense && bytes(&dense) <= MOST_BYTES).then_some(Part { source, loops, dims })
    }
}

/// `counts` are those of all the repeats around the members, which are independent up to the depth `sequential`. The
/// copies of the rounds from the depth `kept` to that one are all kept.
pub(super) fn stage(
    members: &mut [Member],
    counts: &[usize],
    sequential: usize,
    kept: usize,
    draft: &mut Draft,
) -> Staging {
    let stores = members.iter().flat_map(|member| &member.nest.stores);
    let written: Vec<usize> = stores.map(|store| buffer(&store.access.view)).collect();
    let rounds = (kept..sequential).map(|depth| (Var::Counter(depth).into(), counts[depth])).collect();
    let mut staging = Staging { rounds, ..Staging::default() };
    for Member { nest, .. } in members.iter_mut().filter(|member| member.is_product()) {
        let part = |nest: &Nest, access: &Access, innermost| {
            Part::of(nest, access, sequential, innermost)
                .filter(|_| nest.fallible(access.bounds(), counts).is_empty())
        };
        let result = nest.stores[0].access.clone();
        let innermost = result
            .index
            .iter()
            .flat_map(Affine::loops)
            .map(|(index, _)| index)
            .filter(|&index| nest.loops[index].extent > 1)
            .last();
        for read in 0..nest.reads.len() {
            if !written.contains(&buffer(&nest.reads[read].view))
                && let Some(part) = part(nest, &nest.reads[read], innermost)
                && staging.repays(&part)
            {
                let copy = staging.copy_of(&part, draft);
                nest.reads[read] = staging.in_copy(copy, Affine::of_loops(&part.loops));
            }
        }
        if let Some(part) = part(nest, &result, None).filter(|_| nest.stores[0].accumulate) {
            let total = draft.tile(Home::Scratch, result.view.dtype, &part.dims);
            staging.before.extend(nest.stores[0].fold.map(|fold| fill(&total, fold.neutral(total.dtype))));
            staging.after.push(copy_cells(&part.dims, whole(&total), part.source.clone()));
            nest.stores[0].access = staging.in_copy(total, Affine::of_loops(&part.loops));
        }
    }
    staging
}

impl Staging {
    fn in_copy(&self, view: View, index: Vec<Affine>) -> Access {
        Access { view, index: self.rounds.iter().map(|round| round.0.clone()).chain(index).collect() }
    }

    /// Whether the copies of a part are no larger than its array.
    fn repays(&self, part: &Part) -> bool {
        let sizes = self.rounds.iter().map(|round| round.1).chain(part.dims.iter().copied());
        self.rounds.is_empty() || sizes.product::<usize>() <= part.source.view.cells()
    }

    fn copy_of(&mut self, part: &Part, draft: &mut Draft) -> View {
        if let Some((_, copy)) = self
            .copies
            .iter()
            .find(|(source, copy)| *source == part.source && copy.dims[self.rounds.len()..] == part.dims)
        {
            return copy.clone();
        }
        let dims = Vec::from_iter(self.rounds.iter().map(|round| round.1).chain(part.dims.iter().copied()));
        let home = if self.rounds.is_empty() { Home::Scratch } else { Home::Workspace };
        let copy = draft.tile(home, part.source.view.dtype, &dims);
        let cells = self.in_copy(copy.clone(), Affine::identity(part.dims.len()));
        self.before.push(copy_cells(&part.dims, part.source.clone(), cells));
        self.copies.push((part.source.clone(), copy.clone()));
        copy
    }
}
