//! Joining, again and again, the two neighbours that score best.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use super::random::{Random, rough_log2};
use super::tree::Tree;

/// How many of the nodes that share a loop are tried as partners, the smallest first.
const PARTNERS: usize = 6;

/// What makes a pair good.
#[derive(Clone, Copy)]
pub(super) struct Score {
    /// How much the cells that a join frees count against those that it makes.
    pub freed: f64,
    /// Whether its terms count in place of the cells that it makes.
    pub by_terms: bool,
    /// The noise on the logarithm of the score.
    pub noise: f64,
}

struct Greedy<'a> {
    tree: Tree,
    score: Score,
    random: &'a mut Random,
    /// For each loop, the nodes without a parent that name it, by their size.
    sharing: Vec<BTreeSet<(u64, usize)>>,
    candidates: BinaryHeap<Reverse<(i64, [usize; 2])>>,
    /// For each loop and each node, the last node that named it or tried it.
    named_by: Vec<usize>,
    tried_by: Vec<usize>,
    steps: usize,
}

/// Completes a tree that has only its leaves. Also gives the steps that this took.
pub(super) fn complete(tree: Tree, score: Score, random: &mut Random) -> (Tree, usize) {
    let (labels, nodes) = (tree.extents.len(), 2 * tree.leaves);
    let mut greedy = Greedy {
        tree,
        score,
        random,
        sharing: vec![BTreeSet::new(); labels],
        candidates: BinaryHeap::new(),
        named_by: vec![usize::MAX; labels],
        tried_by: vec![usize::MAX; nodes],
        steps: 0,
    };
    (0..greedy.tree.leaves).for_each(|leaf| greedy.enter(leaf));
    let mut is_joined = vec![false; nodes];
    while let Some(Reverse((_, pair))) = greedy.candidates.pop() {
        if pair.iter().all(|&node| !is_joined[node]) {
            for node in pair {
                is_joined[node] = true;
                greedy.leave(node);
            }
            let parent = greedy.tree.join(pair);
            greedy.enter(parent);
        }
    }

    // What shares no loop is joined last, the smallest first.
    let Greedy { mut tree, steps, .. } = greedy;
    let apart = (0..tree.children.len()).filter(|&node| !is_joined[node]);
    let mut apart: BinaryHeap<_> = apart.map(|node| Reverse((tree.cells[node].to_bits(), node))).collect();
    while let (Some(Reverse((_, left))), Some(Reverse((_, right)))) = (apart.pop(), apart.pop()) {
        let parent = tree.join([left, right]);
        apart.push(Reverse((tree.cells[parent].to_bits(), parent)));
    }
    (tree, steps)
}

impl Greedy<'_> {
    fn enter(&mut self, node: usize) {
        let tree = &self.tree;
        tree.legs[node].iter().for_each(|&label| self.named_by[label as usize] = node);
        for &label in &tree.legs[node] {
            for &(_, partner) in self.sharing[label as usize].iter().take(PARTNERS) {
                if std::mem::replace(&mut self.tried_by[partner], node) == node {
                    continue;
                }
                let (mut terms, mut folded) = (tree.cells[node], 1.0);
                for label in tree.legs[partner].iter().map(|&label| label as usize) {
                    if self.named_by[label] != node {
                        terms *= tree.extents[label];
                    } else if tree.holders[label] == 2 {
                        folded *= tree.extents[label];
                    }
                }
                let made = if self.score.by_terms { terms } else { terms / folded };
                let gain = made - self.score.freed * (tree.cells[node] + tree.cells[partner]);
                let score =
                    rough_log2(1.0 + gain.abs()).copysign(gain) + self.score.noise * self.random.unit();
                // A size past the range of floats gives NaN, whose sign differs between machines.
                let score = if gain.is_nan() { i64::MAX } else { (score * 1e6) as i64 };
                self.candidates.push(Reverse((score, [partner, node])));
                self.steps += 64 + tree.legs[partner].len();
            }
            self.sharing[label as usize].insert((tree.cells[node].to_bits(), node));
            self.steps += 64;
        }
    }

    fn leave(&mut self, node: usize) {
        for &label in &self.tree.legs[node] {
            self.sharing[label as usize].remove(&(self.tree.cells[node].to_bits(), node));
        }
    }
}
