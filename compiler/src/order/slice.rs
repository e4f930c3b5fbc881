//! Choosing the loops to cut, one prime factor at a time, until a slice fits in memory.

use super::anneal::{Schedule, anneal};
use super::random::Random;
use super::tree::Tree;
use super::{Bounds, Cut, Network, Order};

/// No intermediate is cut to less than this share of the bound. Where many small ones pass it, slices do not help.
const LEAST_SHARE: f64 = 1.0 / 64.0;
/// The share of the work that a cut may repeat for a gradient's sake, where the bound is not firm.
const CHEAP: f64 = 0.1;
/// A contraction that needs more slices would never end.
const MOST_SLICES: f64 = (1u64 << 32) as f64;
/// The greatest prime that is looked for in an extent.
const MOST_FACTOR: usize = 1 << 16;

/// Whether so many slices are shared evenly enough among so many workers.
pub(crate) fn are_shareable(slices: f64, parts: usize) -> bool {
    slices % parts as f64 == 0.0 || slices >= 4.0 * parts as f64
}

/// Adds to `cuts` until `tree`, which is that of one slice, keeps the bounds or cannot be cut further. With an
/// `effort`, the tree adapts to each cut.
pub(super) fn within(
    network: &Network,
    mut tree: Tree,
    cuts: Vec<Cut>,
    bounds: Bounds,
    effort: usize,
) -> Order {
    let (mut order, mut random) = (Order { pairs: tree.pairs(), cuts }, Random(0));
    let is_hopeless = memory(&tree).1 > MOST_SLICES * MOST_SLICES * bounds.cells as f64;
    while order.slices() < MOST_SLICES && !is_hopeless {
        let (all, largest) = memory(&tree);
        // A gradient keeps every intermediate, and two cotangents at a time.
        let is_over =
            all + 2.0 * largest > bounds.cells as f64 && largest > LEAST_SHARE * bounds.cells as f64;
        if !is_over && are_shareable(order.slices(), bounds.parts) {
            break;
        }
        let Some((cut, repeated)) = best_cut(network, &tree, is_over, bounds) else { break };
        let is_optional = !bounds.is_firm && 4.0 * largest <= bounds.cells as f64;
        if is_optional && repeated > CHEAP && are_shareable(order.slices(), bounds.parts) {
            break;
        }
        order.cuts.push(cut);
        tree = Tree::of_pairs(&network.piece(&order.cuts), &order.pairs);
        if effort > 0 && is_over {
            let (steps, most_cells) = (effort / 96, memory(&tree).1);
            let schedule = Schedule { steps, temperatures: [0.08, 0.02], most_cells };
            anneal(&mut tree, schedule, &mut random);
            order.pairs = tree.pairs();
        }
    }
    order
}

/// The cells of all intermediates, and of the largest.
fn memory(tree: &Tree) -> (f64, f64) {
    tree.intermediates()
        .map(|node| tree.cells[node])
        .fold((0.0, 0.0), |(all, most), cells| (all + cells, cells.max(most)))
}

/// The cut that repeats the least work, for the memory that it saves if that is asked, and the share that it repeats.
fn best_cut(network: &Network, tree: &Tree, saves_memory: bool, bounds: Bounds) -> Option<(Cut, f64)> {
    // For each loop, the terms and the cells of the joins that have it.
    let (mut terms, mut cells) = (vec![0.0; tree.extents.len()], vec![0.0; tree.extents.len()]);
    let mut counted_at = vec![usize::MAX; tree.extents.len()];
    for node in tree.joins() {
        for label in
            tree.children[node].iter().flat_map(|&child| &tree.legs[child]).map(|&label| label as usize)
        {
            if std::mem::replace(&mut counted_at[label], node) != node {
                terms[label] += tree.terms[node];
            }
        }
    }
    for node in tree.intermediates() {
        tree.legs[node].iter().for_each(|&label| cells[label as usize] += tree.cells[node]);
    }
    let (all_terms, all_cells) = (tree.joins().map(|node| tree.terms[node]).sum::<f64>(), memory(tree).0);
    let result: f64 = network.result.iter().map(|&index| tree.extents[index]).product();

    let scored = |index: usize| {
        let extent = tree.extents[index] as usize;
        let pieces = (2..=extent.isqrt().min(MOST_FACTOR))
            .find(|&factor| extent.is_multiple_of(factor))
            .unwrap_or(extent);
        // The results of the pieces of a folded loop are held side by side.
        let fits = pieces == 2
            || network.result.contains(&index)
            || 4.0 * pieces as f64 * result <= bounds.cells as f64;
        let repeated = (pieces - 1) as f64 * (1.0 - terms[index] / all_terms);
        let saved = if saves_memory { cells[index] / all_cells * (1.0 - 1.0 / pieces as f64) } else { 1.0 };
        (fits && saved > LEAST_SHARE)
            .then_some(((repeated + 0.01) / saved, (Cut { index, pieces }, repeated)))
    };
    let candidates = (0..tree.extents.len()).filter(|&index| network.is_plain[index] && terms[index] > 0.0);
    let scores = candidates.filter_map(scored).filter(|(score, _)| score.is_finite());
    scores.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, cut)| cut)
}
