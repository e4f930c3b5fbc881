//! Lets the loops of each tile run only over the window of columns that its masks leave open.
//!
//! The window is found while the plan runs, so any mask of positions, lengths or data serves: a diagonal, a band, padding
//! or blocks.

use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{Access, Affine, Kernel, Let, Var, View};

use super::common::chain::Member;
use super::common::draft::{Home, buffer};
use super::common::masks::{Search, Sites, Skip};
use super::common::nests::fill;
use super::common::outline::{Outline, Task};
use crate::graph::length::lengths_in;

pub(super) fn skip_outside_windows(outline: &mut Outline, machine: &Machine) {
    outline.rewrite(|mut tasks, around| {
        for task in &mut tasks {
            let mut counts = vec![Let::GREATEST_COUNT; around.depth];
            let is_parallel =
                task.kernels.iter().any(|kernel| matches!(kernel, Kernel::Repeat(it) if it.parallel));
            let home = if is_parallel { Home::Scratch } else { Home::Workspace };
            let Some(body) = tile_body(&mut task.kernels, &mut counts) else { continue };
            if let Some(mut fills) =
                narrow(body, Sites { draft: around.draft, home, counts: &counts }, machine)
            {
                fills.append(&mut task.kernels);
                *task = Task::new(fills);
            }
        }
        tasks
    });
}

/// The body of the last and innermost repeat, whose counts are added to `counts`.
fn tile_body<'a>(kernels: &'a mut [Kernel], counts: &mut Vec<usize>) -> Option<&'a mut Vec<Kernel>> {
    let Kernel::Repeat(repeat) = kernels.iter_mut().rfind(|kernel| matches!(kernel, Kernel::Repeat(_)))?
    else {
        return None;
    };
    counts.push(repeat.count);
    let is_innermost = !repeat.body.iter().any(|kernel| matches!(kernel, Kernel::Repeat(_)));
    if is_innermost { Some(&mut repeat.body) } else { tile_body(&mut repeat.body, counts) }
}

/// Gives the kernels that must run before all the tiles, if it has found a window.
fn narrow(body: &mut Vec<Kernel>, mut sites: Sites, machine: &Machine) -> Option<Vec<Kernel>> {
    let members: Vec<Option<Member>> =
        body.iter().map(|kernel| Member::of(kernel).map(Some)).collect::<Option<_>>()?;
    let is_local = |view: &View| sites.draft.buffers[buffer(view)].is_tile;
    let search = Search { members: &members, is_local: &is_local, may_fill: true, machine };
    // Filling a whole array would undo what stopping at a length has saved.
    let pays = |skip: &Skip| {
        skip.narrowing.fills.is_empty() || skip.column.limit.iter().flat_map(lengths_in).next().is_none()
    };
    let skip = (0..members.len()).find_map(|seed| search.skip(seed, |_| true).filter(pays))?;
    let members: Vec<Member> = members.into_iter().flatten().collect();
    let window = skip.window(&mut sites)?;
    let Sites { draft, counts, .. } = sites;

    let (mut before, mut within) = (Vec::new(), Vec::new());
    let is_source = sources_of(&skip, &members);
    let [start, end] = [0, 1].map(|depth| Affine::from(Var::Counter(counts.len() + depth)));
    let mut packed = Vec::new();
    for (number, mut member) in members.into_iter().enumerate() {
        if let Some(&(_, column)) = skip.narrowing.loops.iter().find(|narrowed| narrowed.0 == number) {
            let nest = &mut member.nest;
            // A tile that only narrowed loops touch holds the window at its start, where it stays in cache.
            let stores = nest.stores.iter().filter(|store| !store.accumulate && store.access.names(column));
            packed.extend(
                stores.map(|store| buffer(&store.access.view)).filter(|&own| draft.buffers[own].is_tile),
            );
            let own: Vec<_> = nest.accesses().cloned().collect();
            let mut points = Affine::identity(nest.loops.len());
            points[column] = start.clone() + Affine::of_loop(column);
            nest.compose(&points);
            let is_packed = |(_, own): &(_, Access)| packed.contains(&buffer(&own.view));
            nest.accesses_mut().zip(own).filter(is_packed).for_each(|(access, own)| *access = own);
            nest.loops[column].limit = Some(end.clone() - start.clone());
        }
        if is_source[number] { &mut before } else { &mut within }.push(member.into_kernel());
    }
    let count = skip.column.extent + 1;
    let bound = |body, cell| vec![Kernel::Let(Let { cell, count, body })];
    *body = [before, window.kernels, [window.end, window.start].into_iter().fold(within, bound)].concat();
    Some(skip.narrowing.fills.iter().map(|(view, value)| fill(view, *value)).collect())
}

/// For each member, whether the masks are made from its results.
fn sources_of(skip: &Skip, members: &[Member]) -> Vec<bool> {
    let mut needed: Vec<usize> = skip.sources().map(buffer).collect();
    let mut is_source = vec![false; members.len()];
    for (member, is_source) in members.iter().zip(&mut is_source).rev() {
        *is_source = member.nest.stores.iter().any(|store| needed.contains(&buffer(&store.access.view)));
        needed.extend(member.nest.reads.iter().filter(|_| *is_source).map(|read| buffer(&read.view)));
    }
    is_source
}
