//! The search against costs that are known from elsewhere.

use super::random::Random;
use super::*;

fn network(extents: Vec<usize>, operands: Vec<Vec<usize>>, result: Vec<usize>) -> Network {
    Network { is_plain: vec![true; extents.len()], extents, operands, result }
}

fn lattice(side: usize) -> Network {
    let mut operands = vec![Vec::new(); side * side];
    let across = (0..side * side).filter(|at| (at + 1) % side > 0).map(|at| [at, at + 1]);
    let edges: Vec<[usize; 2]> = across.chain((side..side * side).map(|at| [at - side, at])).collect();
    edges.iter().enumerate().for_each(|(label, ends)| ends.iter().for_each(|&end| operands[end].push(label)));
    network(vec![2; edges.len()], operands, Vec::new())
}

/// The terms and the cells of each join, from the operands that lie on each side of it.
fn recounted(network: &Network, pairs: &[[usize; 2]]) -> Vec<(f64, f64)> {
    let count = network.operands.len();
    let mut sets: Vec<Option<Vec<usize>>> = (0..count).map(|operand| Some(vec![operand])).collect();
    let is_open = |set: &[usize], label: usize| {
        let names = |operand: &usize| network.operands[*operand].contains(&label);
        set.iter().any(names)
            && (network.result.contains(&label) || (0..count).filter(names).any(|it| !set.contains(&it)))
    };
    let size = |counts: &dyn Fn(usize) -> bool| {
        (0..network.extents.len())
            .filter(|&label| counts(label))
            .map(|label| network.extents[label] as f64)
            .product()
    };
    assert_eq!(pairs.len() + 1, count);
    let step = |pair: &[usize; 2]| {
        let [a, b] = pair.map(|number| sets[number].take().expect("each is joined once"));
        let both = [&a[..], &b].concat();
        let step =
            (size(&|label| is_open(&a, label) || is_open(&b, label)), size(&|label| is_open(&both, label)));
        sets.push(Some(both));
        step
    };
    pairs.iter().map(step).collect()
}

#[test]
fn a_chain_gets_the_order_of_the_textbook() {
    let mut random = Random(1);
    for count in [3, 10, 11, 40] {
        let extents: Vec<usize> = (0..=count).map(|_| 16 + random.bits() as usize % 240).collect();
        let cell_cost = if count > exact::EXHAUSTIVE { CELL_COST } else { exact::DENSE_CELL_COST };
        // The least cost of the matrices from `first` to before `end`.
        let mut least = vec![vec![0.0; count + 1]; count];
        for (first, end) in
            (2..=count).flat_map(|length| (0..=count - length).map(move |at| (at, at + length)))
        {
            let cells = (extents[first] * extents[end]) as f64;
            let split =
                |at: usize| least[first][at] + least[at][end] + cells * (extents[at] as f64 + cell_cost);
            least[first][end] = (first + 1..end).map(split).fold(f64::MAX, f64::min);
        }
        // The order of the operands gives nothing away.
        let mut operands: Vec<Vec<usize>> = (0..count).map(|at| vec![at, at + 1]).collect();
        operands.sort_by_cached_key(|_| random.bits());
        let chain = network(extents, operands, vec![0, count]);
        let steps = recounted(&chain, &chain.search(Bounds::NONE).order.pairs);
        assert_eq!(
            steps.iter().map(|(terms, cells)| terms + cell_cost * cells).sum::<f64>(),
            least[0][count]
        );
    }
}

#[test]
fn steps_have_their_costs_whatever_the_labels_share() {
    let mut random = Random(2);
    for count in [2, 5, 12, 20, 30] {
        let mut below = |end: usize| random.bits() as usize % end;
        let extents: Vec<usize> = (0..count).map(|_| 1 + below(3)).collect();
        let operands = (0..count).map(|_| (0..count).filter(|_| below(count) < 3).collect()).collect();
        let network = network(extents, operands, vec![0]);
        let found = network.search(Bounds::NONE);
        let steps: Vec<_> = network.steps(&found.order).iter().map(|step| (step.terms, step.cells)).collect();
        assert_eq!(steps, recounted(&network, &found.order.pairs));
        assert_eq!(found, network.search(Bounds::NONE));
    }
}

#[test]
fn a_lattice_costs_less_than_a_sweep_by_rows() {
    let lattice = lattice(8);
    let sweep: Vec<[usize; 2]> = (1..64).map(|next| [if next == 1 { 0 } else { 62 + next }, next]).collect();
    let terms = |pairs: &[[usize; 2]]| recounted(&lattice, pairs).iter().map(|step| step.0).sum::<f64>();
    assert!(terms(&lattice.search(Bounds::NONE).order.pairs) < 0.5 * terms(&sweep));
}

#[test]
fn slices_keep_the_bound_and_cost_less_than_those_of_the_whole_order() {
    let lattice = lattice(10);
    let held = |order: &Order| {
        let steps = recounted(&lattice.piece(&order.cuts), &order.pairs);
        steps.iter().map(|step| step.1).sum::<f64>()
            + 2.0 * steps.iter().map(|step| step.1).fold(0.0, f64::max)
    };
    let whole = lattice.search(Bounds::NONE).order;
    for share in [2.0, 8.0] {
        let cells = held(&whole) / share;
        let bounds = Bounds { cells: cells as usize, is_firm: true, parts: 1 };
        let order = lattice.search(bounds).order;
        assert!(held(&order) <= cells + 1.0);
        let tree = Tree::of_pairs(&lattice, &whole.pairs);
        let rigid = slice::within(&lattice, tree, Vec::new(), bounds, 0);
        assert!(lattice.cost(&order) < lattice.cost(&rigid));
        assert!(lattice.cost(&order) < 0.5 * order.slices() * lattice.cost(&whole));
    }
}

#[test]
fn a_label_that_thousands_share_is_planned_in_linear_steps() {
    let count = 4000;
    let star = network(vec![3; count + 1], (1..=count).map(|leaf| vec![0, leaf]).collect(), Vec::new());
    let order = star.search(Bounds::NONE).order;
    assert_eq!(star.cost(&order), (9 * count + 3 * (count - 1)) as f64);
}
