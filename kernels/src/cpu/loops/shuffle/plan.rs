//! Chooses a period, and finds the windows of each of its vectors. Everything is counted in words of 32 bits.

use crate::Sorting;

/// The most lanes of any vector.
pub const MOST_LANES: usize = 16;
/// The fewest and the most vectors in one run of the result, and the most in a whole period.
const SHORTEST_RUN: usize = 2;
const LONGEST_RUN: usize = 12;
const MOST_VECTORS: usize = 32;
/// A larger table would not stay in the first-level cache.
const MOST_GATHERS: usize = 256;
const RESULT: usize = 2;

/// A loop, and its step in the two operands and in the result.
#[derive(Clone, Copy)]
pub struct Axis {
    pub extent: usize,
    pub steps: [i64; 3],
}

/// One masked load.
pub struct Window {
    pub offset: isize,
    /// A bit for each word that is read.
    pub loaded: u32,
}

/// What the lanes of a vector read of one operand for one term: windows that fill a register between them, and a shuffle.
pub struct Gather {
    /// For each lane, the word of that register that it takes.
    pub words: [u32; MOST_LANES],
    pub windows: usize,
}

/// One vector of the result.
pub struct Vector {
    pub offset: isize,
    /// A bit for each lane that is stored.
    pub stored: u16,
}

/// Periods that follow one table.
pub struct Pass {
    pub start: [i64; 3],
    /// The loops over the periods, from the inside out.
    pub outer: Vec<Axis>,
    pub periods: usize,
    pub vectors: Vec<Vector>,
    pub terms: usize,
    /// One for each vector, term and operand. Each takes the next of `windows`.
    pub gathers: Vec<Gather>,
    pub windows: Vec<Window>,
    /// For each array, a word of each cache line that a period is the first to touch.
    pub lines: [Vec<isize>; 3],
    pub cycles: f64,
}

/// The words of a vector and of a cell, and how many operands there are.
#[derive(Clone, Copy)]
pub struct Form {
    pub lanes: usize,
    pub cell: usize,
    pub operands: usize,
}

/// The offsets of every point of `axes`, the first of which is the fastest.
fn offsets(axes: &[Axis]) -> Vec<[i64; 3]> {
    axes.iter().fold(vec![[0; 3]], |inner, axis| {
        let moved =
            |at: usize| inner.iter().map(move |own| [0, 1, 2].map(|it| own[it] + at as i64 * axis.steps[it]));
        (0..axis.extent).flat_map(moved).collect()
    })
}

impl Form {
    /// One pass, and another if the period does not divide its loop.
    pub fn passes(self, mut kept: Vec<Axis>, folded: &[Axis]) -> Option<Vec<Pass>> {
        kept.order_by(|axis| axis.steps[RESULT].unsigned_abs());
        let (mut run, mut words) = (vec![Axis { extent: self.cell, steps: [1; 3] }], self.cell);
        let mut rest = None;
        while let Some(&axis) = kept.first().filter(|axis| {
            axis.steps[RESULT] == words as i64
                && (words % self.lanes != 0 || words < SHORTEST_RUN * self.lanes)
        }) {
            let most = LONGEST_RUN * self.lanes / words;
            if axis.extent <= most.min(self.lanes) {
                run.push(kept.remove(0));
                words *= axis.extent;
                continue;
            }
            let waste = |part: &usize| (words * part).wrapping_neg() % self.lanes * 1024 / (words * part);
            let is_short = |part: usize| words * part < SHORTEST_RUN * self.lanes;
            let parts = 1..=most.min(SHORTEST_RUN * self.lanes).min(axis.extent);
            let part = parts.min_by_key(|&part| (waste(&part), is_short(part)))?;
            run.push(Axis { extent: part, ..axis });
            kept[0] = Axis { extent: axis.extent / part, steps: axis.steps.map(|step| step * part as i64) };
            let start = kept[0].steps.map(|step| step * kept[0].extent as i64);
            rest = (axis.extent % part > 0).then_some((axis.extent % part, start));
            break;
        }
        let terms = offsets(folded);
        let mut passes = vec![self.pass(&run, kept.clone(), &terms, [0; 3])?];
        if let Some((extent, start)) = rest {
            run.last_mut()?.extent = extent;
            passes.push(self.pass(&run, kept.split_off(1), &terms, start)?);
        }
        Some(passes)
    }

    /// `run` are the loops along which the result is dense.
    fn pass(self, run: &[Axis], mut outer: Vec<Axis>, terms: &[[i64; 3]], start: [i64; 3]) -> Option<Pass> {
        let lanes = offsets(run);
        // Short loops that come back to the same cache lines of the larger operand belong to the period.
        let mut room = MOST_VECTORS / lanes.len().div_ceil(self.lanes);
        let comes_back = |axis: &mut Axis| {
            let fits =
                axis.extent <= room.min(MOST_LANES) && axis.steps[0].unsigned_abs() < MOST_LANES as u64;
            room /= if fits { axis.extent } else { 1 };
            fits
        };
        let runs = offsets(&Vec::from_iter(outer.extract_if(.., comes_back)));

        let (mut vectors, mut gathers, mut windows, mut cycles) = (Vec::new(), Vec::new(), Vec::new(), 5.0);
        let is_shared = outer.first().is_some_and(|axis| axis.steps[1] == 0 && axis.extent >= 8);
        for (run, lanes) in
            runs.iter().flat_map(|run| lanes.chunks(self.lanes).map(move |lanes| (run, lanes)))
        {
            let stored = ((1u32 << lanes.len()) - 1) as u16;
            vectors.push(Vector { offset: (run[RESULT] + lanes[0][RESULT]) as isize, stored });
            cycles += 1.5 + 0.3 * terms.len() as f64;
            for (term, operand) in
                terms.iter().flat_map(|term| (0..self.operands).map(move |operand| (term, operand)))
            {
                let words =
                    Vec::from_iter(lanes.iter().map(|lane| run[operand] + term[operand] + lane[operand]));
                let gather = self.gather(&words, &mut windows);
                cycles +=
                    (0.5 + 0.5 * gather.windows as f64) * if operand == 1 && is_shared { 0.3 } else { 1.0 };
                gathers.push(gather);
            }
            (gathers.len() <= MOST_GATHERS).then_some(())?;
        }
        let mut lines = [0, 1, 2].map(|array| {
            let own = if array == RESULT { &terms[..1] } else { terms };
            let starts = runs.iter().flat_map(|run| own.iter().map(move |term| run[array] + term[array]));
            let words = starts.flat_map(|start| lanes.iter().map(move |lane| start + lane[array]));
            let is_new = outer.first().is_some_and(|axis| axis.steps[array] != 0)
                && (array != 1 || self.operands == 2);
            Vec::from_iter(words.filter(|_| is_new).map(|word| (word & -(MOST_LANES as i64)) as isize))
        });
        for lines in &mut lines {
            lines.order();
            lines.dedup();
        }
        let periods: usize = outer.iter().map(|axis| axis.extent).product();
        Some(Pass {
            start,
            outer,
            periods,
            vectors,
            terms: terms.len(),
            gathers,
            windows,
            lines,
            // AVX2's masked loads and shuffles take several steps each.
            cycles: cycles * periods as f64 * if self.lanes < MOST_LANES { 2.2 } else { 1.0 },
        })
    }

    /// Adds windows that bring each of the words that are `wanted` to a place of its own in one register.
    fn gather(self, wanted: &[i64], windows: &mut Vec<Window>) -> Gather {
        let (lanes, mut gather) = (self.lanes as i64, Gather { words: [0; MOST_LANES], windows: 0 });
        let (mut left, mut filled) = (Vec::from_iter(0..wanted.len()), 0u32);
        while let Some(first) = left.iter().map(|&lane| wanted[lane]).min() {
            let place = |lane: usize, start: i64| {
                Some(wanted[lane] - start).filter(|&at| at < lanes && filled >> at & 1 == 0)
            };
            let bits = |start| {
                left.iter().filter_map(|&lane| place(lane, start)).fold(0u32, |all, at| all | 1 << at)
            };
            // An aligned load stays within one cache line, and aligned loads of an odd stride never collide.
            let merit = |&start: &i64| (bits(start).count_ones(), start.rem_euclid(lanes) == 0, start);
            let starts = (first + 1 - lanes..=first).filter(|start| filled >> (first - start) & 1 == 0);
            let start = starts.max_by_key(merit).expect("a register has a place for each lane");
            let loaded = bits(start);
            left.retain(|&lane| place(lane, start).map(|at| gather.words[lane] = at as u32).is_none());
            windows.push(Window { offset: start as isize, loaded });
            (filled, gather.windows) = (filled | loaded, gather.windows + 1);
        }
        gather
    }
}
