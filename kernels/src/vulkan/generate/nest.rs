//! Fused loops: pointwise work and reductions.
//!
//! Each invocation takes a patch of cells. Where cells are few or a fold is long, several *lanes* of a group share
//! them, and then several groups, whose partial results a second launch folds.

use super::arithmetic::fold;
use super::cast::{constant, register_type};
use super::flat::{Cell, Flat};
use super::point::{Patch, Point};
use super::{Generator, Refusal};
use crate::DType;
use crate::ir::{Affine, Bound, Fold, Nest};
use crate::vulkan::shader::{Form, Shader, Teamwork, Value};

/// The most rounds of one invocation, which bounds the rounding error of a sum and the time of a group.
const MOST_ROUNDS: usize = 1024;
/// The most steps in the unrolled body of a patch. Beyond that, the driver's time to compile outweighs the gain.
const MOST_STEPS: usize = 512;
/// The side of the square that a group takes where reads and stores run along different loops.
const SQUARE: usize = 16;

/// How the terms of a patch of cells are shared out.
struct Sharing {
    /// The invocations of a group that work on one patch.
    lanes: usize,
    /// How far apart they are: 1 where neighbouring terms are neighbours in memory.
    spacing: usize,
    /// The groups that work on one patch.
    parts: usize,
    rounds: usize,
}

impl Generator<'_> {
    pub(super) fn nest(&mut self, nest: &Nest) -> Result<(), Refusal> {
        self.loops(Flat::new(nest, None, false, self.counts))
    }

    pub(super) fn loops(&mut self, mut flat: Flat) -> Result<(), Refusal> {
        if flat.body.writes.is_empty() || flat.extents[..flat.kept].contains(&0) {
            return Ok(());
        }
        if flat.body.writes.iter().all(|write| write.fold.is_none()) {
            if flat.extents.contains(&0) {
                return Ok(());
            }
            flat.kept = flat.extents.len();
        }
        let leader = leader(&flat).clone();
        flat.arrange(|index| leader.distance(index));
        cut_into_squares(&mut flat);

        let patch = self.patch(&flat);
        self.run_loops(flat, patch, Self::share)
    }

    /// Gives each cell of a fold one invocation.
    pub(super) fn naive_loops(&mut self, mut flat: Flat) -> Result<(), Refusal> {
        let result = flat.body.writes[0].cell.clone();
        flat.arrange(|index| result.distance(index));
        self.run_loops(flat, Patch::default(), |_, _, _, terms, _| {
            let parts = terms.div_ceil(MOST_ROUNDS).max(1);
            Sharing { lanes: 1, spacing: 1, parts, rounds: terms.div_ceil(parts) }
        })
    }

    /// `share` takes the numbers of patches of cells and of terms, and the fold of each total of an invocation.
    fn run_loops(
        &mut self,
        mut flat: Flat,
        patch: Patch,
        share: impl FnOnce(&Self, &Flat, usize, usize, &[(Fold, DType)]) -> Sharing,
    ) -> Result<(), Refusal> {
        let (kept, folded): (Vec<usize>, Vec<usize>) =
            (0..flat.extents.len()).partition(|&index| index < flat.kept);
        let patches =
            |loops: &[usize]| loops.iter().map(|&index| flat.extents[index] / patch.width(index)).product();
        let (cells, terms): (usize, usize) = (patches(&kept), patches(&folded));
        let kept_patch = patch.only(|index| index < flat.kept);
        let folds: Vec<(Fold, DType)> = (flat.body.writes.iter())
            .filter_map(|write| Some(vec![(write.fold?, write.cell.dtype); kept_patch.points()]))
            .flatten()
            .collect();
        let Sharing { lanes, spacing, parts, rounds } = share(self, &flat, cells, terms, &folds);
        let second = self.split(&mut flat, parts)?;

        let threads = self.limits.group_size();
        let shuffles = self.limits.shuffles && lanes > 1 && spacing < self.limits.subgroup;
        let teamwork = if shuffles { Teamwork::Shuffles } else { Teamwork::None };
        let own = self.own_shader(Form { threads, index: self.index_type_of(&flat), teamwork })?;
        let blocks = cells.div_ceil(threads / lanes) * parts;
        let steps = patch.points() * (flat.body.term.instrs.len() + 8 * flat.body.reads.len());
        self.each_block(&own, blocks, |group| {
            let (shader, thread) = (group.shader, group.shader.thread().resize(group.ty));
            let (lane, slot) = match spacing {
                1 => (thread % lanes, thread / lanes),
                _ if lanes == 1 => (shader.index(0), thread),
                _ => (thread / spacing, thread % spacing),
            };
            let (part, cell) = (group % parts, group / parts * (threads / lanes) + slot);
            let exists =
                if cells % (threads / lanes) == 0 { shader.boolean(true) } else { cell.below(cells) };
            let mut point =
                Point::origin(shader, flat.extents.len(), patch.clone()).moved(&kept, &flat.extents, cell);
            point.positions.push(part);

            // The total that each point of a patch goes to.
            let owners =
                patch.offsets(&kept_patch.0.iter().fold(Affine::default(), |number, &(index, width)| {
                    number * width as i64 + Affine::of_loop(index)
                }));
            let neutrals: Vec<Value> =
                folds.iter().map(|&(kind, dtype)| constant(shader, kind.neutral(dtype))).collect();
            let totals = shader.repeat(
                shader.index(rounds),
                rounds * steps <= MOST_STEPS,
                &neutrals,
                |round, totals| {
                    let term = (part * rounds + round) * lanes + lane;
                    let point = point.clone().moved(&folded, &flat.extents, term);
                    let inside =
                        if terms == parts * rounds * lanes { exists } else { exists & term.below(terms) };
                    shader.choose(inside & point.meets(&flat.guards), totals, || {
                        let mut totals = totals.to_vec();
                        for (number, terms) in point.run(&flat.body, &[]).into_iter().enumerate() {
                            for (&owner, term) in owners.iter().zip(terms) {
                                let at = number * kept_patch.points() + owner as usize;
                                totals[at] = term.folded_into(folds[at].0, folds[at].1, totals[at]);
                            }
                        }
                        totals
                    })
                },
            );
            if !folds.is_empty() {
                let totals = fold_lanes(shader, &folds, totals, spacing, lanes);
                shader.when(exists & lane.equals(0), || point.with_patch(kept_patch).finish(&flat, &totals));
            }
        });
        self.conclude(own, blocks, rounds * steps, &flat)?;
        second.map_or(Ok(()), |second| self.loops(second))
    }

    /// Four points along the loop that memory runs along, for vector loads. In a fold, also a few cells that share
    /// the largest read, so that a matrix is read once for up to eight vectors.
    fn patch(&self, flat: &Flat) -> Patch {
        let points = flat.extents.iter().fold(1usize, |points, &extent| points.saturating_mul(extent));
        let steps: usize = flat.bodies().map(|body| body.term.instrs.len()).sum();
        let affordable =
            |width: usize| points / width >= self.limits.occupancy / 4 && width * steps <= MOST_STEPS;
        let (leader, mut patch) = (leader(flat), Patch::default());
        let free = || (0..flat.extents.len()).rev().filter(|&index| !flat.is_guarded(index));
        if let Some(index) =
            free().find(|&index| leader.step(index) == 1 && flat.extents[index].is_multiple_of(4))
            && affordable(4)
        {
            patch.0.push((index, 4));
        }
        if flat.kept < flat.extents.len()
            && let Some(index) = free().find(|&index| index < flat.kept && leader.step(index) == 0)
        {
            let fits = |width: &usize| {
                flat.extents[index].is_multiple_of(*width) && affordable(width * patch.points())
            };
            let width = (2..=8).rev().find(fits);
            patch.0.splice(0..0, width.map(|width| (index, width)));
        }
        patch
    }

    fn share(&self, flat: &Flat, cells: usize, terms: usize, folds: &[(Fold, DType)]) -> Sharing {
        let (threads, leader) = (self.limits.group_size(), leader(flat));
        let fastest = (0..flat.extents.len()).min_by_key(|&index| leader.distance(index));
        let along_terms = fastest.is_some_and(|index| index >= flat.kept);
        let coalescing = if along_terms { self.limits.subgroup } else { 1 };
        let wanted = self.limits.occupancy.div_ceil(cells).max(coalescing).min(terms / 4);
        let wanted = wanted.max(terms.div_ceil(MOST_ROUNDS)).max(1);
        let shared_bytes: usize = folds.iter().map(|&(_, dtype)| register_type(dtype).bits().size()).sum();
        let most_lanes = match along_terms {
            _ if shared_bytes * threads > self.limits.shared_bytes => 1,
            true => threads,
            false => threads / cells.min(32).next_power_of_two(),
        };
        let lanes = wanted.min(most_lanes).next_power_of_two();
        let to_fill = if self.host.is_some() { 1 } else { wanted.div_ceil(lanes).min(terms / (16 * lanes)) };
        let parts = to_fill.max(terms.div_ceil(lanes * MOST_ROUNDS)).max(1);
        let spacing = if along_terms { 1 } else { threads / lanes };
        Sharing { lanes, spacing, parts, rounds: terms.div_ceil(parts * lanes) }
    }
}

/// The access whose order in memory the invocations follow: the first store, or in a fold the largest read.
fn leader(flat: &Flat) -> &Cell {
    let largest = flat.body.reads.iter().flatten().rev().max_by_key(|cell| cell.bytes.len());
    largest.filter(|_| flat.kept < flat.extents.len()).unwrap_or(&flat.body.writes[0].cell)
}

/// Makes a group of a transposing nest take a square, so that it uses whole cache lines of reads and stores alike.
fn cut_into_squares(flat: &mut Flat) {
    let (loops, extents) = (flat.extents.len(), flat.extents.clone());
    if loops < 2 || flat.body.writes.iter().any(|write| write.fold.is_some()) || extents[loops - 1] < SQUARE {
        return;
    }
    let last = loops - 1;
    let strided = flat.body.reads.iter().flatten().filter(|cell| cell.step(last).abs() >= SQUARE as i64);
    let across = strided
        .flat_map(|cell| (0..last).find(|&index| cell.step(index).abs() == 1 && extents[index] >= SQUARE));
    let Some(across) = across.min() else { return };
    let mut replacement = Affine::identity(loops);
    for (inner, outer) in [(loops, across), (loops + 1, last)] {
        replacement[outer] = Affine::of_loop(outer) * SQUARE as i64 + Affine::of_loop(inner);
        flat.extents[outer] = extents[outer].div_ceil(SQUARE);
        flat.extents.push(SQUARE);
        if extents[outer] % SQUARE != 0 {
            flat.guards.push(Bound { index: Affine::of_loop(outer), size: extents[outer] });
        }
    }
    flat.substitute(&replacement);
    flat.kept = flat.extents.len();
}

/// Gives each lane the folds over all lanes, by a butterfly: within a subgroup by shuffles, else in shared memory.
fn fold_lanes<'s>(
    shader: &'s Shader<'s>,
    folds: &[(Fold, DType)],
    mut totals: Vec<Value<'s>>,
    spacing: usize,
    lanes: usize,
) -> Vec<Value<'s>> {
    let combine = |totals: &[Value<'s>], partner: &dyn Fn(usize) -> Value<'s>| -> Vec<Value<'s>> {
        folds
            .iter()
            .enumerate()
            .map(|(at, &(kind, dtype))| fold(kind, dtype, totals[at], partner(at)))
            .collect()
    };
    let (mut mask, end) = (spacing, spacing * lanes);
    while shader.form.teamwork == Teamwork::Shuffles && mask < end.min(shader.limits.subgroup) {
        totals = combine(&totals, &|at| totals[at].shuffle_xor(mask));
        mask *= 2;
    }
    if mask == end {
        return totals;
    }
    let thread = shader.thread();
    let boards: Vec<_> = totals.iter().map(|total| shader.shared(total.ty, 1, shader.form.threads)).collect();
    shader.repeat(shader.uint((end / mask).ilog2() as usize), false, &totals, |step, totals| {
        boards.iter().zip(totals).for_each(|(board, &total)| board.store(thread, total));
        shader.barrier();
        let partner = thread ^ (shader.uint(mask) << step);
        let totals = combine(totals, &|at| boards[at].load(partner));
        shader.barrier();
        totals
    })
}
