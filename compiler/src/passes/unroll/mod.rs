//! Joins the small kernels in the body of a loop into one nest, in which each of their cells is a value of the term.
//!
//! Starting a kernel takes as long as hundreds of steps. And where a body becomes one nest, the CPU runs the loop as one
//! kernel, with its carries in registers. Axes that every kernel treats alike, such as a batch, stay loops: the *lanes*.
//! This file chooses the kernels and the lanes, and `trace` follows the kernels cell by cell.

mod trace;

use einfach_kernels::cost::{FARTHEST_ROUND, Machine};
use einfach_kernels::ir::{Access, Affine, Kernel, Loop, Nest, Op, Var};
use rustc_hash::{FxHashMap, FxHashSet};

use self::trace::{Setting, Trace};
use super::common::algebra::intern;
use super::common::draft::{Draft, Home, buffer};
use super::common::lifetimes::each_kernel;
use super::common::nests::{copy_cells, whole};
use crate::graph::cells;

/// The most choices of lanes that are tried in one body.
const MOST_CHOICES: usize = 8;
/// Past this many reads and stores, the values of a nest would not fit on the stack.
const MOST_ACCESSES: usize = 320;
/// What it costs to move a cell by itself, in steps.
const LONE_CELL: f64 = 4.0;

pub(super) fn unroll(draft: &mut Draft, machine: &Machine) {
    if machine.is_gpu || draft.kernels.iter().all(|kernel| kernel.bodies().is_empty()) {
        return;
    }
    let mut kernels = std::mem::take(&mut draft.kernels);
    let views = count_views(&mut kernels);
    Unroller { machine, draft, views, counts: Vec::new() }.within(&mut kernels, false);
    draft.kernels = kernels;
}

/// For each buffer, how many views of it some kernels have.
fn count_views(kernels: &mut [Kernel]) -> FxHashMap<usize, usize> {
    let mut views = FxHashMap::default();
    for kernel in kernels {
        kernel.visit_views(&mut |view, _| *views.entry(buffer(view)).or_default() += 1);
    }
    views
}

struct Unroller<'a> {
    machine: &'a Machine,
    draft: &'a mut Draft,
    /// Those of the whole draft.
    views: FxHashMap<usize, usize>,
    /// The counts of the counters around the kernels at hand.
    counts: Vec<usize>,
}

/// What the kernels at hand are the body of.
#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Repeat,
    While,
    /// A branch or a let inside a loop.
    Other,
}

/// A nest that can stand for the first `length` kernels, and the time that it saves.
struct Offer {
    nest: Nest,
    length: usize,
    gain: f64,
}

impl Unroller<'_> {
    /// Rewrites the bodies of `kernels`.
    fn within(&mut self, kernels: &mut Vec<Kernel>, is_in_loop: bool) {
        for mut kernel in std::mem::take(kernels) {
            let (owner, count) = match &kernel {
                Kernel::Repeat(repeat) if repeat.parallel => {
                    kernels.push(kernel);
                    continue;
                }
                Kernel::Repeat(repeat) => (Owner::Repeat, Some(repeat.count)),
                Kernel::While { .. } => (Owner::While, None),
                Kernel::Let(this) => (Owner::Other, Some(this.count)),
                _ => (Owner::Other, None),
            };
            let (depth, is_in_loop) = (self.counts.len(), is_in_loop || owner != Owner::Other);
            self.counts.extend(count);
            let mut around = [Vec::new(), Vec::new()];
            for body in kernel.bodies_mut() {
                self.within(body, is_in_loop);
                if is_in_loop {
                    self.join(body, owner, &mut around);
                }
            }
            self.counts.truncate(depth);
            let [before, after] = around;
            kernels.extend(before.into_iter().chain([kernel]).chain(after));
        }
    }

    /// Replaces runs of kernels by nests. `around` gets what must then run before and after their owner.
    fn join(&mut self, body: &mut Vec<Kernel>, owner: Owner, around: &mut [Vec<Kernel>; 2]) {
        let (choices, mut changing) = (choices_of_lanes(body), FxHashSet::default());
        for kernel in &mut *body {
            kernel.visit_views(&mut |view, written| changing.extend(written.then(|| buffer(view))));
        }
        let mut first = 0;
        while first < body.len() {
            let owner = if first == 0 { owner } else { Owner::Other };
            let offers =
                choices.iter().filter_map(|lanes| self.offer(&mut body[first..], lanes, &changing, owner));
            if let Some(Offer { mut nest, length, .. }) = offers.max_by(|a, b| a.gain.total_cmp(&b.gain)) {
                self.give_each_lane_its_carries(&mut nest, around);
                let mut joined = [Kernel::Nest(nest)];
                let [gone, new] = [&mut body[first..first + length], &mut joined].map(count_views);
                new.into_iter().for_each(|(own, count)| *self.views.entry(own).or_default() += count);
                gone.into_iter().for_each(|(own, count)| *self.views.entry(own).or_default() -= count);
                body.splice(first..first + length, joined);
            }
            first += 1;
        }
    }

    /// The nest for as many of `kernels` as can be traced, if it saves time. All of them are the body of `owner`.
    fn offer(
        &self,
        kernels: &mut [Kernel],
        lanes: &[usize],
        changing: &FxHashSet<usize>,
        owner: Owner,
    ) -> Option<Offer> {
        let (machine, buffers) = (self.machine, &self.draft.buffers[..]);
        let setting = Setting { machine, buffers, changing, counts: &self.counts, lanes };
        let (trace, length) = Trace::longest(setting, kernels);
        let owner = if length == kernels.len() { owner } else { Owner::Other };
        (length > usize::from(owner == Owner::Other)).then_some(())?;
        let own = count_views(&mut kernels[..length]);
        let nest = trace.into_nest(|it| buffers[it].home != Home::Workspace || own[&it] < self.views[&it]);

        let round = |access: &Access| match (owner, self.counts.len().checked_sub(1)) {
            (Owner::Repeat, Some(depth)) => {
                access.address().coefficient(Var::Counter(depth)).unsigned_abs() as usize
            }
            _ => 0,
        };
        let may_share = |access: &Access| owner == Owner::Repeat && access.address().terms().is_empty();
        let is_fit = |access: &Access| lanes.is_empty() || !is_shared(access) || may_share(access);
        (nest.accesses().count() <= MOST_ACCESSES && nest.stores.iter().all(|it| is_fit(&it.access)))
            .then_some(())?;
        let is_one_kernel = (owner == Owner::Repeat || owner == Owner::While && lanes.is_empty())
            && nest.accesses().all(|access| round(access) * access.view.dtype.size() <= FARTHEST_ROUND);
        let moved = nest.accesses().filter(|access| !is_one_kernel || round(access) > 0);
        let time = moved.map(|access| self.moving(access, &nest.loops)).sum::<f64>()
            + machine.term_on(&nest.term, 0.0, cells(lanes))
            + if is_one_kernel { 0.0 } else { machine.start_time };
        let gain = machine.time_of_all(&kernels[..length]) - time;
        (gain > 0.0).then_some(Offer { nest, length, gain })
    }

    /// The time of an access at all points of the lanes.
    fn moving(&self, access: &Access, lanes: &[Loop]) -> f64 {
        let points = lanes.iter().map(|each| each.extent as f64).product::<f64>();
        let (bytes, address) = (points * access.view.dtype.size() as f64, access.address());
        let lone = LONE_CELL * self.machine.least_step_time;
        match address.loops().map(|(_, step)| step.unsigned_abs()).min() {
            None => lone,
            Some(1) => lone + bytes * self.machine.byte_time(bytes),
            Some(step) => lone * points * (step as f64 / 8.0).min(1.0),
        }
    }

    /// Moves the carries that all lanes share, and each computes alike, to buffers with a cell for each lane.
    fn give_each_lane_its_carries(&mut self, nest: &mut Nest, [before, after]: &mut [Vec<Kernel>; 2]) {
        let lanes: Vec<usize> = nest.loops.iter().map(|each| each.extent).collect();
        let shared =
            nest.stores.iter().map(|store| &store.access).filter(|it| !lanes.is_empty() && is_shared(it));
        for cell in shared.cloned().collect::<Vec<_>>() {
            let own = whole(&self.draft.temporary(cell.view.dtype, &lanes));
            let is_cell =
                |it: &&mut Access| buffer(&it.view) == buffer(&cell.view) && it.address() == cell.address();
            nest.accesses_mut().filter(is_cell).for_each(|access| *access = own.clone());
            for view in [&cell.view, &own.view] {
                *self.views.entry(buffer(view)).or_default() += 2;
            }
            before.push(copy_cells(&lanes, cell.clone(), own.clone()));
            after.push(copy_cells(&[], Access { index: vec![Affine::default(); lanes.len()], ..own }, cell));
        }
    }
}

/// Whether all lanes find the same cell.
fn is_shared(access: &Access) -> bool {
    access.address().loops().next().is_none()
}

/// No lanes, and the first or the last of the kept loops of each kernel.
fn choices_of_lanes(body: &mut [Kernel]) -> Vec<Vec<usize>> {
    let mut choices = vec![Vec::new()];
    each_kernel(body, &mut |kernel| {
        let Kernel::Nest(nest) = kernel else { return };
        let kept: Vec<usize> =
            nest.loops[..nest.kept].iter().map(|each| each.extent).filter(|&it| it > 1).collect();
        let is_copy = matches!(nest.term.instrs[..], [ref only] if matches!(only.op, Op::Read(_)));
        for length in (1..=kept.len()).filter(|_| !is_copy) {
            intern(&mut choices, kept[..length].to_vec());
            intern(&mut choices, kept[kept.len() - length..].to_vec());
        }
    });
    choices.truncate(MOST_CHOICES);
    choices
}
