//! The order in which a contraction of many operands is split into pairs, and the slices that bound its memory.
//!
//! The search counts its steps and draws from a fixed seed, so a network always gets the same order.

mod anneal;
mod exact;
mod greedy;
mod random;
mod search;
mod slice;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use self::slice::are_shareable;
use self::tree::Tree;

/// What a cell of an intermediate costs in a large network, in terms.
const CELL_COST: f64 = 1.0;

/// Which loops the operands and the result name. No list names a loop twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Network {
    /// The extent of each loop.
    pub extents: Vec<usize>,
    /// The loops of each operand.
    pub operands: Vec<Vec<usize>>,
    /// The loops of the result.
    pub result: Vec<usize>,
    /// For each loop, whether every axis that names it is just that loop, so that it can be cut.
    pub is_plain: Vec<bool>,
}

/// How a contraction is computed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Order {
    /// The pairs to join. Operands are numbered from 0, and the result of each pair gets the next number.
    pub pairs: Vec<[usize; 2]>,
    /// The contraction runs once for each combination of their pieces. A loop may be cut again.
    pub cuts: Vec<Cut>,
}

/// A loop in equal pieces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cut {
    /// The number of the loop.
    pub index: usize,
    /// How many pieces there are.
    pub pieces: usize,
}

/// What an order must keep to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bounds {
    /// The cells that the intermediates of one slice may take, with those of its gradient.
    pub cells: usize,
    /// Whether a gradient must keep to them however much work that repeats.
    pub is_firm: bool,
    /// Among how many workers the slices are shared.
    pub parts: usize,
}

/// What a search found.
#[derive(Clone, Debug, PartialEq)]
pub struct Found {
    /// The order within the bounds.
    pub order: Order,
    /// The pairs that are best without any. Those of `order` may have changed to suit its cuts.
    pub unbounded: Vec<[usize; 2]>,
}

/// One join of an order.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// What it joins.
    pub pair: [usize; 2],
    /// The points of its loops, in one slice.
    pub terms: f64,
    /// The cells of its result, in one slice.
    pub cells: f64,
    /// The loops of its result that are longer than 1.
    pub kept: Vec<usize>,
}

impl Bounds {
    /// Those that every order keeps.
    pub const NONE: Bounds = Bounds { cells: usize::MAX, is_firm: false, parts: 1 };
}

impl Order {
    /// That of two operands.
    pub fn of_two() -> Order {
        Order { pairs: vec![[0, 1]], cuts: Vec::new() }
    }

    /// The number of slices.
    pub fn slices(&self) -> f64 {
        self.cuts.iter().map(|cut| cut.pieces as f64).product()
    }
}

impl Network {
    /// Searches for an order.
    pub fn search(&self, bounds: Bounds) -> Found {
        let (tree, effort) = search::best_tree(self);
        let unbounded = tree.pairs();
        Found { order: slice::within(self, tree, Vec::new(), bounds, effort), unbounded }
    }

    /// A given order, with as many more cuts as the bounds ask for.
    pub fn bounded(&self, order: &Order, bounds: Bounds) -> Found {
        let tree = Tree::of_pairs(&self.piece(&order.cuts), &order.pairs);
        let cuts = slice::within(self, tree, order.cuts.clone(), bounds, 0).cuts;
        Found { order: Order { pairs: order.pairs.clone(), cuts }, unbounded: order.pairs.clone() }
    }

    /// The network of one slice.
    pub fn piece(&self, cuts: &[Cut]) -> Network {
        let mut piece = self.clone();
        cuts.iter().for_each(|cut| piece.extents[cut.index] /= cut.pieces);
        piece
    }

    /// The joins of an order.
    pub fn steps(&self, order: &Order) -> Vec<Step> {
        let tree = Tree::of_pairs(&self.piece(&order.cuts), &order.pairs);
        let step = |(node, &pair): (usize, &[usize; 2])| Step {
            pair,
            terms: tree.terms[node],
            cells: tree.cells[node],
            kept: tree.legs[node].iter().map(|&label| label as usize).collect(),
        };
        (self.operands.len()..).zip(&order.pairs).map(step).collect()
    }

    /// The terms of all slices. A step that no cut reaches is made once.
    pub fn cost(&self, order: &Order) -> f64 {
        let piece = self.piece(&order.cuts);
        let tree = Tree::of_pairs(&piece, &order.pairs);
        let is_cut = |index: &usize| piece.extents[*index] != self.extents[*index];
        let mut repeats: Vec<bool> = self.operands.iter().map(|loops| loops.iter().any(is_cut)).collect();
        for &[left, right] in &order.pairs {
            repeats.push(repeats[left] || repeats[right]);
        }
        let slices = order.slices();
        tree.terms
            .iter()
            .zip(repeats)
            .map(|(terms, repeats)| if repeats { terms * slices } else { *terms })
            .sum()
    }
}
