//! The order in which a contraction of many operands is split into pairs.

/// The most operands for which every order is tried: there are 3ⁿ ways to split all their subsets.
const EXHAUSTIVE: usize = 10;

/// What writing and reading a cell of an intermediate costs, in terms.
const CELL_COST: f64 = 4.0;

/// Which loops the operands and the result name.
pub(crate) struct Network<'a> {
    pub extents: &'a [usize],
    /// For each operand, whether it names each loop.
    pub operands: Vec<Vec<bool>>,
    pub result: Vec<bool>,
}

impl Network<'_> {
    /// The pairs to join. Operands are numbered from 0, and the result of each pair gets the next number.
    pub fn pairs(&self) -> Vec<(usize, usize)> {
        match self.operands.len() {
            0 | 1 => Vec::new(),
            2 => vec![(0, 1)],
            3..=EXHAUSTIVE => self.best_pairs(),
            _ => self.greedy_pairs(),
        }
    }

    fn size(&self, named: impl Fn(usize) -> bool) -> f64 {
        (0..self.extents.len())
            .filter(|&index| named(index))
            .map(|index| self.extents[index] as f64)
            .product()
    }

    fn best_pairs(&self) -> Vec<(usize, usize)> {
        let count = self.operands.len();
        let holders = |index| {
            (0..count).filter(|&operand| self.operands[operand][index]).map(|operand| 1 << operand).sum()
        };
        let holders: Vec<usize> = (0..self.extents.len()).map(holders).collect();
        let open = |set: usize, index: usize| {
            holders[index] & set != 0 && (holders[index] & !set != 0 || self.result[index])
        };

        // For each set of operands: its least cost, and the left part of the split that has it.
        let mut best = vec![(0.0, 0); 1 << count];
        for set in (1..1usize << count).filter(|set| !set.is_power_of_two()) {
            let stored = CELL_COST * self.size(|index| open(set, index));
            let parts =
                std::iter::successors(Some(set), |part| Some((part - 1) & set).filter(|&next| next != 0));
            let splits = parts.filter(|&left| left < set ^ left).map(|left| {
                let terms = self.size(|index| open(left, index) || open(set ^ left, index));
                (best[left].0 + best[set ^ left].0 + terms + stored, left)
            });
            best[set] = splits.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a set of two or more has a split");
        }

        fn unfold(set: usize, best: &[(f64, usize)], count: usize, pairs: &mut Vec<(usize, usize)>) -> usize {
            if set.is_power_of_two() {
                return set.trailing_zeros() as usize;
            }
            let left = best[set].1;
            let pair = (unfold(left, best, count, pairs), unfold(set ^ left, best, count, pairs));
            pairs.push(pair);
            count + pairs.len() - 1
        }
        let mut pairs = Vec::new();
        unfold((1 << count) - 1, &best, count, &mut pairs);
        pairs
    }

    /// Joins, again and again, the two that share a loop and shrink the most.
    fn greedy_pairs(&self) -> Vec<(usize, usize)> {
        let loops = 0..self.extents.len();
        let named = |operand: &Vec<bool>| loops.clone().filter(|&index| operand[index]).collect::<Vec<_>>();
        let mut pending: Vec<(usize, Vec<usize>)> = self.operands.iter().map(named).enumerate().collect();
        let size = |loops: &[usize]| loops.iter().map(|&index| self.extents[index] as f64).product::<f64>();
        let mut pairs = Vec::new();
        while pending.len() > 1 {
            let mut holders: Vec<usize> = self.result.iter().map(|&named| usize::from(named)).collect();
            pending.iter().flat_map(|(_, loops)| loops).for_each(|&index| holders[index] += 1);
            let joined = |a: &[usize], b: &[usize]| -> Vec<usize> {
                let within = |index: &usize| usize::from(a.contains(index)) + usize::from(b.contains(index));
                let both = a.iter().chain(b.iter().filter(|index| !a.contains(index)));
                both.filter(|index| holders[**index] > within(index)).copied().collect()
            };
            let candidates = (0..pending.len()).flat_map(|right| (0..right).map(move |left| (left, right)));
            let scored = candidates.map(|(left, right)| {
                let (a, b) = (&pending[left].1, &pending[right].1);
                let outer = !a.iter().any(|index| b.contains(index));
                (outer, size(&joined(a, b)) - size(a) - size(b), left, right)
            });
            let cheapest = scored.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let (.., left, right) = cheapest.expect("two are pending");
            let (b, a) = (pending.remove(right), pending.remove(left));
            pending.push((self.operands.len() + pairs.len(), joined(&a.1, &b.1)));
            pairs.push((a.0, b.0));
        }
        pairs
    }
}
