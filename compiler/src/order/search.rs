//! Finding a good tree, with an effort in proportion to what the contraction costs.
//!
//! Effort counts in steps, each of which takes a nanosecond or two.

use super::Network;
use super::anneal::{Schedule, anneal};
use super::exact::{self, EXHAUSTIVE};
use super::greedy::{self, Score};
use super::random::Random;
use super::tree::Tree;

/// The steps that each operand is worth whatever the cost, since its join takes longer than that to compile.
const STEPS_PER_OPERAND: f64 = 5e4;
/// Up to here a search takes four steps for each term, and beyond one for every 32.
const QUICK_STEPS: f64 = 4e7;
const MOST_STEPS: f64 = 8e8;
/// No search brings a cost past this within reach.
const HOPELESS: f64 = 1e40;

const GREEDY_STARTS: usize = 32;

/// The steps that a search may take, given the best tree so far.
fn budget(best: &Tree) -> usize {
    let (cost, compiling) = (best.cost(), (best.leaves as f64 * STEPS_PER_OPERAND).min(QUICK_STEPS));
    let prize = if cost < HOPELESS { (4.0 * cost).min(QUICK_STEPS + cost / 32.0) } else { 0.0 };
    (compiling + prize).min(MOST_STEPS) as usize
}

fn keep_better(best: &mut Tree, tree: Tree) {
    if tree.cost() < best.cost() {
        *best = tree;
    }
}

/// The best tree that it finds, and the steps that a contraction of its cost is worth.
pub(super) fn best_tree(network: &Network) -> (Tree, usize) {
    let (leaves, mut random) = (Tree::new(network), Random(0));
    let best = if leaves.leaves <= EXHAUSTIVE {
        exact::of_all_splits(leaves)
    } else {
        let (start, spent) = best_greedy(&leaves, &mut random);
        let (ceiling, steps) = (start.cost() * (1.0 + 1e-9), budget(&start).min(QUICK_STEPS as usize) / 2);
        exact::of_connected_splits(leaves, ceiling, steps)
            .unwrap_or_else(|| annealed(start, spent, &mut random))
    };
    let effort = budget(&best);
    (best, effort)
}

/// The best of several greedy trees, and the steps that they took.
fn best_greedy(leaves: &Tree, random: &mut Random) -> (Tree, usize) {
    let shrinking = Score { freed: 1.0, by_terms: false, noise: 0.0 };
    let (mut best, mut spent) = greedy::complete(leaves.clone(), shrinking, random);
    for start in 1..GREEDY_STARTS {
        let score = match start {
            // This one sweeps along a chain from its cheap end.
            1 if best.cost() < HOPELESS => Score { freed: 0.0, by_terms: true, noise: 0.0 },
            _ if spent > budget(&best) / 16 => break,
            _ => Score { freed: 4.0 * random.unit() * random.unit(), by_terms: false, noise: random.unit() },
        };
        let (tree, steps) = greedy::complete(leaves.clone(), score, random);
        keep_better(&mut best, tree);
        spent += steps;
    }
    (best, spent)
}

/// Heats and cools the best tree in ever longer runs. As it improves, the budget shrinks.
fn annealed(mut best: Tree, mut spent: usize, random: &mut Random) -> Tree {
    let mut length = best.leaves * STEPS_PER_OPERAND as usize;
    while let Some(left) = budget(&best).checked_sub(spent).filter(|&left| left > 0) {
        let steps = if left < 2 * length { left } else { length };
        let mut tree = best.clone();
        for (steps, temperatures) in [(steps / 16 * 15, [0.3, 0.04]), (steps / 16, [0.04, 0.005])] {
            anneal(&mut tree, Schedule { steps, temperatures, most_cells: f64::INFINITY }, random);
        }
        keep_better(&mut best, tree);
        (spent, length) = (spent + steps, 2 * length);
    }
    best
}
