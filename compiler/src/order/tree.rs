//! A contraction tree, which knows the cost of each of its joins.

use super::{CELL_COST, Network};

/// The number of a loop.
pub(super) type Label = u32;

/// The operands are its first nodes, and the root is its last.
#[derive(Clone)]
pub(super) struct Tree {
    pub leaves: usize,
    /// The extent of each loop. One of 0 counts as 1.
    pub extents: Vec<f64>,
    /// The children of each node. Those of a leaf mean nothing.
    pub children: Vec<[usize; 2]>,
    /// The loops longer than 1 that a node shares with the rest of the network, or with the result.
    pub legs: Vec<Vec<Label>>,
    /// The cells of each node.
    pub cells: Vec<f64>,
    /// The points of each join. A leaf has some if it first folds the loops that it alone names.
    pub terms: Vec<f64>,
    /// While it is built: how many of the nodes without a parent, and the result, name each loop.
    pub holders: Vec<u32>,
}

impl Tree {
    /// The leaves alone.
    pub fn new(network: &Network) -> Tree {
        let extents: Vec<f64> = network.extents.iter().map(|&extent| extent.max(1) as f64).collect();
        let mut holders = vec![0; extents.len()];
        network.operands.iter().flatten().chain(&network.result).for_each(|&index| holders[index] += 1);
        let leaves = network.operands.len();
        let (children, [cells, terms]) =
            (vec![[0; 2]; leaves], [(); 2].map(|()| Vec::with_capacity(2 * leaves)));
        let mut tree = Tree { leaves, extents, children, legs: Vec::new(), cells, terms, holders };
        for loops in &network.operands {
            let mut legs: Vec<Label> = loops
                .iter()
                .filter(|&&index| tree.extents[index] > 1.0)
                .map(|&index| index as Label)
                .collect();
            let (named, whole) = (legs.len(), tree.size(&legs));
            legs.retain(|&label| tree.holders[label as usize] > 1);
            legs.sort_unstable();
            tree.terms.push(if legs.len() < named || leaves == 1 { whole } else { 0.0 });
            tree.cells.push(tree.size(&legs));
            tree.legs.push(legs);
        }
        tree
    }

    pub fn of_pairs(network: &Network, pairs: &[[usize; 2]]) -> Tree {
        let mut tree = Tree::new(network);
        for &pair in pairs {
            tree.join(pair);
        }
        tree
    }

    pub fn size(&self, labels: &[Label]) -> f64 {
        labels.iter().map(|&label| self.extents[label as usize]).product()
    }

    /// Adds the parent of two nodes that have none, and returns it.
    pub fn join(&mut self, [left, right]: [usize; 2]) -> usize {
        let mut legs = [&self.legs[left][..], &self.legs[right]].concat();
        legs.iter().for_each(|&label| self.holders[label as usize] -= 1);
        legs.sort();
        legs.dedup();
        self.terms.push(self.size(&legs));
        legs.retain(|&label| self.holders[label as usize] > 0);
        legs.iter().for_each(|&label| self.holders[label as usize] += 1);
        self.cells.push(self.size(&legs));
        self.legs.push(legs);
        self.children.push([left, right]);
        self.children.len() - 1
    }

    pub fn joins(&self) -> std::ops::Range<usize> {
        self.leaves..self.children.len()
    }

    /// The joins that make intermediates: all but the root.
    pub fn intermediates(&self) -> std::ops::Range<usize> {
        self.leaves..self.children.len().saturating_sub(1)
    }

    /// The terms of its joins, and what the cells that they write cost.
    pub fn cost(&self) -> f64 {
        self.joins().map(|node| self.terms[node] + CELL_COST * self.cells[node]).sum()
    }

    /// Its joins, each right after those of its children, so that few intermediates wait at once.
    pub fn pairs(&self) -> Vec<[usize; 2]> {
        let mut numbers: Vec<Option<usize>> =
            (0..self.children.len()).map(|node| (node < self.leaves).then_some(node)).collect();
        let (mut pairs, mut pending) = (Vec::new(), Vec::from_iter(self.joins().last()));
        while let Some(&node) = pending.last() {
            match self.children[node].map(|child| numbers[child].ok_or(child)) {
                [Ok(left), Ok(right)] => {
                    numbers[node] = Some(self.leaves + pairs.len());
                    pairs.push([left, right]);
                    pending.pop();
                }
                [Err(child), _] | [_, Err(child)] => pending.push(child),
            }
        }
        pairs
    }
}
