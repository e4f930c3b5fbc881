//! Finds the axes along which a chain of kernels can run tile by tile, and the size of the tiles.

use einfach_kernels::Sorting;
use einfach_kernels::ir::Access;

use super::labels::Labels;
use crate::passes::common::algebra;
use crate::passes::common::chain::{Member, largest, sharers};
use crate::passes::common::draft::bytes;
use einfach_kernels::cost::Machine;

/// The independent rounds that keep the cores of a large machine busy.
const ROUNDS_FOR_ALL: usize = 256;

/// Loops, one of each member, that have the same label.
pub(super) struct Axis {
    /// The loop of each member.
    pub loops: Vec<usize>,
    pub extent: usize,
    /// The length of a tile.
    pub tile: usize,
    /// Whether the tiles are independent.
    pub parallel: bool,
}

impl Axis {
    pub fn rounds(&self) -> usize {
        self.extent.div_ceil(self.tile)
    }
}

/// How a chain is cut into tiles.
pub(super) struct Tiling {
    /// The axes that are cut, the parallel ones first.
    pub axes: Vec<Axis>,
    /// The bytes of the largest array in one tile.
    pub grain: usize,
    /// Whether the tiles along the last axis, though independent, are enough to repay a dense copy of what they all use.
    pub shares_copies: bool,
    /// The cells of the largest array.
    most: usize,
}

impl Tiling {
    /// A tile of nests alone fills `scale` first-level caches.
    pub fn of(members: &[Member], machine: &Machine, scale: usize) -> Option<Tiling> {
        let (owner, largest) = largest(members);
        let (most, whole) = (largest.view.cells(), bytes(&largest.view));
        let labels = Labels::of(members, most)?;
        let mut candidates: Vec<Vec<usize>> = Vec::new();
        for label in largest.index.iter().filter_map(|axis| Some(labels.of_loop[owner][axis.as_loop()?])) {
            let loops: Option<Vec<usize>> =
                (0..members.len()).map(|member| labels.loop_of(member, label)).collect();
            if let Some(loops) = loops.filter(|loops| {
                !labels.shifted[label]
                    && sorts_whole_rows(members, loops)
                    && completes_in_tiles(members, loops)
            }) {
                algebra::intern(&mut candidates, loops);
            }
        }

        // Cut the outer axes first, and those that may be cut finely before the others.
        let mut tiling = Tiling { axes: Vec::new(), grain: whole, shares_copies: false, most };
        candidates.order_by(|loops| tiling.shortest(members, loops, machine) > machine.run / 4);
        let has_product = members.iter().any(|member| member.is_product());
        let enough_rounds = 2 * machine.threads;
        let cached = if has_product { product_tile(machine) } else { scale << machine.caches[0].ilog2() };
        for loops in candidates {
            // A group keeps whole rows where it can, since folding across tiles takes another dispatch.
            let is_kept =
                is_of_groups(machine) && !tiling.axes.is_empty() && is_folded_along(members, &loops);
            let wanted = if is_kept { cached } else { cached.min(whole / enough_rounds) };
            let mut least = tiling.shortest(members, &loops, machine);
            let extent = members[owner].nest.loops[loops[owner]].extent;
            let slice = (tiling.grain / extent).max(1);
            if is_of_groups(machine) && has_product {
                // Thin tiles cost less than idle groups.
                least = (wanted / slice).clamp(least.div_ceil(4), least);
            }
            let tile = tile_length(extent, (wanted / slice).max(least), least);
            if tile < extent && tiling.grain > wanted + wanted / 2 {
                tiling.grain = slice * tile;
                tiling.axes.push(Axis { loops, extent, tile, parallel: true });
            }
        }

        for (number, member) in members.iter().enumerate() {
            for store in &member.nest.stores {
                if !tiling.has_partials(number, &store.access) {
                    tiling
                        .folded_axes(number, &store.access)
                        .into_iter()
                        .for_each(|axis| tiling.axes[axis].parallel = false);
                }
            }
        }
        tiling.axes.order_by(|axis| !axis.parallel);
        if let [outer @ .., last] = &mut tiling.axes[..]
            && has_product
            && !machine.is_gpu
            && last.parallel
            && is_reused_along(members, &last.loops)
        {
            // With enough other rounds for any machine, these run in order on one thread, whose copy stays in its cache.
            let others = outer.iter().map(Axis::rounds).product::<usize>();
            last.parallel = others < ROUNDS_FOR_ALL;
            tiling.shares_copies = last.parallel && others > 1 && last.rounds() >= 4;
        }
        // A GPU gives the rounds of a parallel repeat to its groups, and shares out each kernel of any other.
        tiling.axes.iter_mut().for_each(|axis| axis.parallel &= !machine.is_gpu || is_of_groups(machine));
        let is_sound = if is_of_groups(machine) { tiling.is_parallel() } else { !tiling.axes.is_empty() };
        is_sound.then_some(tiling)
    }

    /// Whether its tiles belong to single threads or groups. A chain that is not cut at all is one such tile.
    pub fn is_parallel(&self) -> bool {
        self.axes.first().is_none_or(|axis| axis.parallel)
    }

    /// The least length of a tile along these loops that is not slow, beside the axes that are cut already.
    fn shortest(&self, members: &[Member], loops: &[usize], machine: &Machine) -> usize {
        if runs_along_memory(members, loops, self.most) {
            return machine.run;
        }
        let points =
            |member: &Member| member.nest.loops.iter().map(|each| each.extent as f64).product::<f64>();
        let products = || members.iter().enumerate().filter(|(_, member)| member.is_product());
        let all: f64 = products().map(|(_, member)| points(member)).sum();
        let least = products().filter_map(|(number, member)| {
            // A product that is a small part of the work may be slower.
            let run = machine.run as f64 * (16.0 * points(member) / all).min(1.0);
            Some((run / self.reuse_beside(number, member, loops[number])? as f64).ceil() as usize)
        });
        least.max().unwrap_or(1).max(1)
    }

    /// If an array of a member is the same all along the loop `index`, how often its other loops use each cell in a tile.
    pub fn reuse_beside(&self, number: usize, member: &Member, index: usize) -> Option<usize> {
        let length = |other: usize| {
            let cut = self.axes.iter().find(|axis| axis.loops[number] == other);
            cut.map_or(member.nest.loops[other].extent, |axis| axis.tile)
        };
        let reuse = |access: &Access| {
            let others = (0..member.nest.loops.len()).filter(|&other| other != index && !access.names(other));
            others.map(length).fold(1, usize::saturating_mul).max(1)
        };
        member.nest.accesses().filter(|access| !access.names(index)).map(reuse).min()
    }

    /// The positions in `axes` of those that a member's store folds.
    pub fn folded_axes(&self, member: usize, store: &Access) -> Vec<usize> {
        (0..self.axes.len()).filter(|&axis| !store.names(self.axes[axis].loops[member])).collect()
    }

    /// Whether a store that folds across tiles is small enough to get one result from each, to be folded afterwards.
    /// Otherwise those tiles run in order, and accumulate.
    pub fn has_partials(&self, member: usize, store: &Access) -> bool {
        let rounds: usize =
            self.folded_axes(member, store).iter().map(|&axis| self.axes[axis].rounds()).product();
        store.view.cells().saturating_mul(rounds) <= self.most / 6
    }
}

/// Whether its cores are the groups of a GPU.
pub(super) fn is_of_groups(machine: &Machine) -> bool {
    machine.is_gpu && machine.threads > 1
}

/// The bytes of a tile in a chain with products. It shares its cache with the other tiles, and with what they pack.
pub(super) fn product_tile(machine: &Machine) -> usize {
    machine.caches[1] / 8
}

fn sorts_whole_rows(members: &[Member], loops: &[usize]) -> bool {
    members.iter().zip(loops).all(|(member, &index)| !member.is_sort() || index + 1 < member.nest.kept)
}

/// Whether every result that the chain itself reads is complete within one tile of these loops.
fn completes_in_tiles(members: &[Member], loops: &[usize]) -> bool {
    members.iter().zip(loops).all(|(member, &index)| {
        member
            .nest
            .stores
            .iter()
            .all(|store| store.access.names(index) || sharers(members, &store.access).count() == 1)
    })
}

fn is_folded_along(members: &[Member], loops: &[usize]) -> bool {
    members.iter().zip(loops).any(|(member, &index)| index >= member.nest.kept)
}

/// Whether a product has an array that is the same all along these loops.
fn is_reused_along(members: &[Member], loops: &[usize]) -> bool {
    let lacks = |member: &Member, index| member.nest.accesses().any(|access| !access.names(index));
    members.iter().zip(loops).any(|(member, &index)| member.is_product() && lacks(member, index))
}

/// Whether these loops are the innermost axis of one of the largest arrays.
fn runs_along_memory(members: &[Member], loops: &[usize], most: usize) -> bool {
    members.iter().zip(loops).any(|(member, &index)| {
        let is_innermost = |access: &Access| {
            let innermost = access.index.iter().zip(&access.view.dims).rfind(|(_, size)| **size > 1);
            innermost.is_some_and(|(axis, _)| axis.as_loop() == Some(index))
        };
        member.nest.accesses().any(|access| access.view.cells() == most && is_innermost(access))
    })
}

/// A length near `wanted`, which divides the extent if such a length exists.
fn tile_length(extent: usize, wanted: usize, least: usize) -> usize {
    let (below, above) = ((wanted / 2 + 1).max(least)..=wanted, wanted..=wanted + wanted / 2);
    below
        .rev()
        .chain(above)
        .take(4096)
        .find(|&length| extent.is_multiple_of(length))
        .unwrap_or(wanted)
        .min(extent)
}
