//! Simulated annealing on a tree. A move turns `(a b) c` into `(a c) b`, which changes one intermediate and two joins.
//!
//! It is judged by the ratio of those joins' costs, so the cheap parts of a tree keep improving beside the dear ones.

use super::CELL_COST;
use super::random::{Random, rough_exp2, rough_log2};
use super::tree::{Label, Tree};

/// The temperatures that one run passes through.
const LEVELS: usize = 64;
/// What a move costs beside the labels that it looks at, in steps.
const MOVE_STEPS: usize = 24;

/// One run.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub steps: usize,
    /// The first and the last temperature. At `t`, a move that doubles a cost passes once in 2^(1/t) times.
    pub temperatures: [f64; 2],
    /// No intermediate grows past so many cells.
    pub most_cells: f64,
}

struct Annealer<'a> {
    tree: &'a mut Tree,
    random: &'a mut Random,
    schedule: Schedule,
    /// For each loop, the last stamp that it got.
    stamps: Vec<u64>,
    stamp: u64,
    legs: Vec<Label>,
    steps: usize,
}

/// Leaves the best tree that it met.
pub(super) fn anneal(tree: &mut Tree, schedule: Schedule, random: &mut Random) {
    let nodes = tree.joins();
    if nodes.len() < 2 {
        return;
    }
    let mut best = (tree.cost(), tree.clone());
    let stamps = vec![0; tree.extents.len()];
    let mut annealer = Annealer { tree, random, schedule, stamps, stamp: 0, legs: Vec::new(), steps: 0 };
    let [first, last] = schedule.temperatures.map(|temperature| 1.0 / temperature);
    for level in 1..=LEVELS {
        let temperature = 1.0 / (first + (last - first) * level as f64 / LEVELS as f64);
        while annealer.steps < schedule.steps / LEVELS * level {
            nodes.clone().for_each(|node| annealer.try_move(node, temperature));
            let cost = annealer.tree.cost();
            if cost < best.0 {
                best.0 = cost;
                best.1.children.clone_from(&annealer.tree.children);
                best.1.legs.clone_from(&annealer.tree.legs);
                best.1.cells.clone_from(&annealer.tree.cells);
                best.1.terms.clone_from(&annealer.tree.terms);
            }
        }
    }
    *tree = best.1;
}

impl Annealer<'_> {
    fn try_move(&mut self, parent: usize, temperature: f64) {
        self.steps += MOVE_STEPS;
        let (bits, children) = (self.random.bits(), self.tree.children[parent]);
        let drawn = (bits & 1) as usize;
        let side = drawn ^ usize::from(children[drawn] < self.tree.leaves);
        let (inner, c) = (children[side], children[1 - side]);
        if inner < self.tree.leaves {
            return;
        }
        let stays = (bits >> 1 & 1) as usize;
        let (a, b) = (self.tree.children[inner][stays], self.tree.children[inner][1 - stays]);

        let tree = &self.tree;
        let old = tree.terms[inner] + tree.terms[parent] + CELL_COST * tree.cells[inner];
        let luck = 52.0 - rough_log2((bits >> 12 | 1) as i64 as f64);
        let allowed = old * rough_exp2(temperature * luck);
        let (inner_terms, outer_terms) = (self.union(a, c), self.union(b, parent));
        if inner_terms + outer_terms > allowed {
            return;
        }
        let cells = self.find_legs([a, c], [b, parent]);
        let tree = &mut *self.tree;
        if inner_terms + outer_terms + CELL_COST * cells > allowed
            || cells > self.schedule.most_cells.max(tree.cells[inner])
        {
            return;
        }
        (tree.children[inner][1 - stays], tree.children[parent][1 - side]) = (c, b);
        (tree.terms[inner], tree.terms[parent], tree.cells[inner]) = (inner_terms, outer_terms, cells);
        std::mem::swap(&mut tree.legs[inner], &mut self.legs);
    }

    /// The points of all the legs of two nodes.
    fn union(&mut self, a: usize, b: usize) -> f64 {
        let Tree { legs, extents, cells, .. } = &*self.tree;
        let (long, short) = if legs[a].len() < legs[b].len() { (b, a) } else { (a, b) };
        self.stamp += 1;
        self.steps += legs[long].len() / 2 + legs[short].len();
        legs[long].iter().for_each(|&label| self.stamps[label as usize] = self.stamp);
        let factor = |&label: &Label| {
            [extents[label as usize], 1.0][usize::from(self.stamps[label as usize] == self.stamp)]
        };
        cells[long] * legs[short].iter().map(factor).product::<f64>()
    }

    /// Finds the legs that the nodes `inside` share with those `outside`, and returns their points.
    fn find_legs(&mut self, inside: [usize; 2], outside: [usize; 2]) -> f64 {
        let legs = &self.tree.legs;
        self.stamp += 1;
        for node in outside {
            legs[node].iter().for_each(|&label| self.stamps[label as usize] = self.stamp);
        }
        let most = legs[inside[0]].len() + legs[inside[1]].len();
        self.steps += MOVE_STEPS + 2 * most;
        self.legs.resize(most, 0);
        let mut count = 0;
        for node in inside {
            for &label in &legs[node] {
                self.legs[count] = label;
                count += usize::from(std::mem::take(&mut self.stamps[label as usize]) == self.stamp);
            }
        }
        self.legs.truncate(count);
        self.tree.size(&self.legs)
    }
}
