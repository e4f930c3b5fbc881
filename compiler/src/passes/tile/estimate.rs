//! What a chain costs, whole or in tiles.

use einfach_kernels::DType;
use einfach_kernels::cost::{Machine, touched};
use einfach_kernels::ir::{Access, Var};
use rustc_hash::FxHashMap;

use super::tiling::{Axis, Tiling, is_of_groups};
use crate::passes::common::chain::{Member, largest, sharers};
use crate::passes::common::draft::{buffer, bytes, least_tiled};

/// How many times a product moves an operand that it packs.
const PACKING: f64 = 2.0;
/// What a product loses at the edges of a tile that is one run long.
const EDGE: f64 = 0.06;
/// How many times longer a product takes to start than a nest, and a kernel that wakes other threads.
const PRODUCT_START: f64 = 8.0;
const SHARED_START: f64 = 25.0;
/// How many times more the starts of small shared kernels weigh on a large machine, which they would leave idle.
const MORE_CORES: f64 = 8.0;
/// The bytes that memory could have given in the time that a read takes to get going at a new place.
const SEEK: f64 = 512.0;

/// The most time of one group of a GPU, which cannot be interrupted, and the most terms of a product in one.
const LONGEST_GROUP: f64 = 5e6;
const LONGEST_FOLD: f64 = 8192.0;

/// What the estimates of the chains of one section share.
pub(super) struct Estimator<'a> {
    pub machine: &'a Machine,
    /// How many tasks read each buffer.
    pub readers: &'a FxHashMap<usize, usize>,
    /// The bytes of the plan's inputs.
    pub data: f64,
}

impl Estimator<'_> {
    /// The time of kernels that run one after another.
    pub fn whole(&self, members: &[Member]) -> f64 {
        let time = |member: &Member| {
            let moves = member.nest.accesses().map(|access| self.in_memory(member, access));
            let time = self.arithmetic(member) + moves.sum::<f64>();
            let shared = time / self.machine.threads as f64 + self.waking();
            if self.machine.is_gpu { shared } else { time.min(shared) }
        };
        members.iter().map(time).sum()
    }

    /// The quickest way to cut a chain, and its time. On a GPU, tiles are either for one group, or only save memory.
    pub fn best_tiling(&self, members: &[Member]) -> Option<(Tiling, f64)> {
        if !self.machine.is_gpu {
            return self.best_for_machine(members);
        }
        let is_huge = bytes(&largest(members).1.view) > least_tiled(self.machine);
        let groups = Estimator { machine: &Machine::GROUPS, ..*self };
        let tilings = [(is_huge, self), (suits_groups(members), &groups)].into_iter().filter(|it| it.0);
        let is_brief = |(tiling, _): &(Tiling, f64)| {
            let rounds = tiling.axes.iter().filter(|axis| axis.parallel).map(Axis::rounds).product::<usize>();
            let time: f64 = members.iter().map(|member| groups.arithmetic(member)).sum();
            !tiling.is_parallel() || time < LONGEST_GROUP * rounds as f64
        };
        tilings
            .filter_map(|it| it.1.best_for_machine(members))
            .filter(is_brief)
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Larger tiles are tried where small ones would have to run in order.
    fn best_for_machine(&self, members: &[Member]) -> Option<(Tiling, f64)> {
        let timed = |scale| Tiling::of(members, self.machine, scale).map(|it| (self.tiled(members, &it), it));
        let finest = timed(1);
        let is_in_order = finest.as_ref().map_or(is_of_groups(self.machine), |it| !it.1.is_parallel());
        let may_gain = is_in_order && !members.iter().any(|member| member.is_product());
        let coarser = [4, 16].into_iter().filter(|_| may_gain).filter_map(timed);
        let (time, tiling) = finest
            .into_iter()
            .chain(coarser)
            .reduce(|best, next| if next.0 < best.0 { next } else { best })?;
        Some((tiling, time))
    }

    /// The time of a chain in tiles, less the price of the memory that this saves.
    fn tiled(&self, members: &[Member], tiling: &Tiling) -> f64 {
        let machine = self.machine;
        let rounds = |counts: &dyn Fn(&Axis) -> bool| {
            tiling.axes.iter().filter(|axis| counts(axis)).map(|axis| axis.rounds() as f64).product::<f64>()
        };
        let (all, independent) = (rounds(&|_| true), rounds(&|axis| axis.parallel));
        let in_tile = machine.byte_time(1.5 * tiling.grain as f64);
        let (mut time, mut starts, mut holding) = (0.0, 0.0, 0.0);
        for (number, member) in members.iter().enumerate() {
            let reuse = |axis: &Axis| {
                Some(axis.tile as f64 * tiling.reuse_beside(number, member, axis.loops[number])? as f64)
            };
            let edges = tiling.axes.iter().filter(|_| member.is_product()).filter_map(reuse);
            let edges: f64 = edges.map(|reuse| machine.run as f64 * EDGE / reuse).sum();
            time += self.arithmetic(member) * (1.0 + edges);
            starts += machine.start_time * if member.is_product() { PRODUCT_START } else { 1.0 };
            for (position, access) in member.nest.accesses().enumerate() {
                let size = touched(access, &member.nest.loops);
                let cached = if position >= member.nest.reads.len() {
                    let kept = self.share_of_readers(members, access);
                    holding += kept
                        * match is_of_groups(machine) {
                            true => Machine::GPU.holding(size, self.data) * machine.threads as f64,
                            false => machine.holding(size, self.data),
                        };
                    kept
                } else {
                    f64::from(sharers(&members[..number], access).next().is_some())
                };
                let in_memory = self.in_memory(member, access) * scattering(tiling, number, member, access);
                time += cached * size * in_tile + (1.0 - cached) * in_memory;
                // What is the same along a cut axis is visited again in each round of it.
                let visits = rounds(&|axis| !access.names(axis.loops[number]));
                let again = size * (visits - 1.0) * machine.byte_time(size * visits / all);
                time += again * if member.is_product() && !machine.is_gpu { PACKING } else { 1.0 };
            }
        }
        let threads = machine.threads as f64;
        let shared = match independent > 1.0 || machine.is_gpu {
            true => (time + all * starts) / independent.min(threads) + self.waking(),
            false => time / threads + all * members.len() as f64 * self.waking() * MORE_CORES,
        };
        shared - holding * (1.0 - independent.min(threads) / all) / threads
    }

    /// How many of the readers of a result are in a chain, from 0 to 1. The others may yet join it.
    fn share_of_readers(&self, members: &[Member], result: &Access) -> f64 {
        let reads = |member: &&Member| {
            member.nest.reads.iter().any(|read| buffer(&read.view) == buffer(&result.view))
        };
        let all = self.readers.get(&buffer(&result.view)).copied().unwrap_or(1);
        members.iter().filter(reads).count() as f64 / all as f64
    }

    /// The time of an access to an array that is whole, and shares the caches with others of its size.
    fn in_memory(&self, member: &Member, access: &Access) -> f64 {
        touched(access, &member.nest.loops) * self.machine.byte_time(4.0 * bytes(&access.view) as f64)
    }

    fn arithmetic(&self, member: &Member) -> f64 {
        match member.is_sort() {
            true => self.machine.time(&member.clone().into_kernel()),
            false => self.machine.arithmetic(&member.nest, member.is_product()),
        }
    }

    fn waking(&self) -> f64 {
        if self.machine.is_gpu { Machine::GPU.start_time } else { self.machine.start_time * SHARED_START }
    }
}

/// A product with only pointwise work has its epilogue, and one of `f16` or bytes has the matrix units, which a group lacks.
fn suits_groups(members: &[Member]) -> bool {
    let products = || members.iter().filter(|member| member.is_product());
    let folds = members.iter().filter(|member| member.nest.stores.iter().any(|store| store.fold.is_some()));
    let is_long = |member: &Member| {
        let folded = &member.nest.loops[member.nest.kept..];
        folded.iter().map(|each| each.extent as f64).product::<f64>() > LONGEST_FOLD && member.is_product()
    };
    (products().count() == 0 || folds.count() > 1)
        && !members.iter().any(is_long)
        && !products().any(|member| {
            member.nest.reads.iter().all(|read| matches!(read.view.dtype, DType::F16 | DType::I8 | DType::U8))
        })
}

/// How many times longer an array takes to move because tiles cut its rows. A product fetches ahead as it packs.
fn scattering(tiling: &Tiling, number: usize, member: &Member, access: &Access) -> f64 {
    let along_rows = |axis: &&Axis| access.address().coefficient(Var::Loop(axis.loops[number])).abs() == 1;
    let cut = tiling
        .axes
        .iter()
        .find(along_rows)
        .filter(|axis| !member.is_product() && access.view.cells() > axis.extent);
    cut.map_or(1.0, |axis| 1.0 + SEEK / (axis.tile * access.view.dtype.size()) as f64)
}
