//! The best of all orders, by dynamic programming over sets of operands.

use std::collections::BTreeMap;

use super::CELL_COST;
use super::tree::{Label, Tree};

/// The most operands for which every order is tried: there are 3ⁿ ways to split all their subsets.
pub(super) const EXHAUSTIVE: usize = 10;

/// What a cell costs among so few. Their joins are mostly products of matrices, whose terms are cheap.
pub(super) const DENSE_CELL_COST: f64 = 4.0;

/// Some operands, by their bits.
type Set = u128;

/// For each loop, the operands that have it as a leg. One of the result has every bit beyond them too.
fn holders(leaves: &Tree) -> Vec<Set> {
    let mut holders: Vec<Set> = vec![0; leaves.extents.len()];
    for (leaf, legs) in leaves.legs.iter().enumerate() {
        legs.iter().for_each(|&label| holders[label as usize] |= 1 << leaf);
    }
    for (set, &count) in holders.iter_mut().zip(&leaves.holders) {
        if set.count_ones() < count {
            *set |= Set::MAX << leaves.leaves;
        }
    }
    holders
}

/// Joins the operands of `set`, given the left part of each best split, and returns their node.
fn unfold(tree: &mut Tree, set: Set, left_of: &impl Fn(Set) -> Set) -> usize {
    if set.is_power_of_two() {
        return set.trailing_zeros() as usize;
    }
    let left = left_of(set);
    let pair = [unfold(tree, left, left_of), unfold(tree, set ^ left, left_of)];
    tree.join(pair)
}

/// Completes a tree of at most [`EXHAUSTIVE`] leaves.
pub(super) fn of_all_splits(mut tree: Tree) -> Tree {
    let all = (1usize << tree.leaves) - 1;
    let loops: Vec<(usize, f64)> =
        holders(&tree).into_iter().map(|set| set as usize).zip(tree.extents.clone()).collect();
    let size = |is_counted: &dyn Fn(usize) -> bool| -> f64 {
        loops.iter().filter(|(holders, _)| is_counted(*holders)).map(|(_, extent)| extent).product()
    };
    // The points of the legs that a set has at all, and of those that it alone has.
    let touched: Vec<f64> = (0..=all).map(|set| size(&|holders| holders & set != 0)).collect();
    let closed: Vec<f64> =
        (0..=all).map(|set| size(&|holders| holders != 0 && holders & !set == 0)).collect();

    // For each set of operands: its least cost, and the left part of the split that has it.
    let mut best = vec![(0.0, 0); all + 1];
    for set in (1..=all).filter(|set| !set.is_power_of_two()) {
        let stored = DENSE_CELL_COST * (touched[set] / closed[set]);
        let parts = std::iter::successors(Some(set), |part| Some((part - 1) & set).filter(|&next| next != 0));
        let splits = parts.filter(|&left| left < set ^ left).map(|left| {
            let terms = touched[set] / closed[left] / closed[set ^ left];
            (best[left].0 + best[set ^ left].0 + terms + stored, left)
        });
        best[set] = splits.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a set of two or more has a split");
    }
    unfold(&mut tree, all as Set, &|set| best[set as usize].1 as Set);
    tree
}

/// The best tree of a set of operands that hang together.
struct Group {
    /// The other operands that share a folded loop with it.
    neighbours: Set,
    legs: Vec<Label>,
    cost: f64,
    left: Set,
}

/// Completes a tree with the best of the orders that join only neighbours and cost at most `ceiling`, unless that
/// takes more than `steps`. Chains, rings and slim trees have few sets that hang together.
pub(super) fn of_connected_splits(mut tree: Tree, ceiling: f64, mut steps: usize) -> Option<Tree> {
    let count = Some(tree.leaves).filter(|&count| count < Set::BITS as usize)?;
    let (holders, all) = (holders(&tree), (1 << count) - 1);
    let group = |set: Set, legs: Vec<Label>, cost: f64, left: Set| {
        let folded = legs.iter().map(|&label| holders[label as usize]).filter(|&holders| holders <= all);
        Group { neighbours: folded.fold(0, |all, own| all | own) & !set, legs, cost, left }
    };
    let leaf = |leaf: usize| (1 << leaf, group(1 << leaf, tree.legs[leaf].clone(), 0.0, 0));
    let mut by_size: Vec<Vec<(Set, Group)>> = vec![Vec::new(), (0..count).map(leaf).collect()];
    let mut legs = Vec::new();
    for size in 2..=count {
        let mut found = BTreeMap::<Set, Group>::new();
        for (small, large) in (1..=size / 2).map(|part| (&by_size[part], &by_size[size - part])) {
            for (left, a) in small {
                steps = steps.checked_sub(large.len())?;
                for (right, b) in
                    large.iter().filter(|(right, _)| left & right == 0 && a.neighbours & right != 0)
                {
                    steps = steps.checked_sub(64 + 2 * (a.legs.len() + b.legs.len()))?;
                    let set = left | right;
                    legs.clone_from(&a.legs);
                    legs.extend(b.legs.iter().filter(|&&label| holders[label as usize] & left == 0));
                    let terms = tree.size(&legs);
                    legs.retain(|&label| holders[label as usize] & !set != 0);
                    let cost = a.cost + b.cost + terms + CELL_COST * tree.size(&legs);
                    if cost <= ceiling && found.get(&set).is_none_or(|known| cost < known.cost) {
                        found.insert(set, group(set, legs.clone(), cost, *left));
                    }
                }
            }
        }
        by_size.push(found.into_iter().collect());
    }
    by_size[count].first()?;
    let left_of = |set: Set| {
        let groups = &by_size[set.count_ones() as usize];
        groups[groups.partition_point(|group| group.0 < set)].1.left
    };
    unfold(&mut tree, all, &left_of);
    Some(tree)
}
