//! Finds how the outputs follow the dynamic axes, by solving the shapes at sizes that would show any dependence.
//!
//! The sizes that a program takes lie in steps of some period, from a least one. Slices and windows round and clamp, so an
//! axis can look fixed, or look like a label, over a long run of them. Rounding shows between two neighbours, and
//! clamping at one of the ends, so the trials have all of those.

use einfach_shape_inference::Shape;
use einfach_shape_inference::limits::MAX_CELLS;

/// A size for each dynamic axis, and the shapes that the outputs then have.
pub(super) struct Trial {
    pub sizes: Vec<usize>,
    pub shapes: Vec<Shape>,
}

/// Trials of `solve`, which gives nothing for sizes that the program refuses. There are none if no sizes were found.
pub(super) fn run(labels: usize, solve: impl Fn(&[usize]) -> Option<Vec<Shape>>) -> Vec<Trial> {
    let mut search = Search { solve, trials: Vec::new() };
    let mut starts = (1..=64).chain([720, 1 << 10, 50_400, 720_720, 1 << 20, 1_612_800]);
    if let Some(start) = starts.find(|&start| search.takes(vec![start; labels])) {
        // Each axis alone, and then all together, since the program may need some of them to be equal.
        for moved in (0..labels).map(Some).chain((labels > 1).then_some(None)) {
            let is_moved = |label| moved.is_none_or(|moved| moved == label);
            search.vary(start, |size| {
                (0..labels).map(|label| if is_moved(label) { size } else { start }).collect()
            });
        }
    }
    search.trials
}

struct Search<F> {
    solve: F,
    trials: Vec<Trial>,
}

impl<F: Fn(&[usize]) -> Option<Vec<Shape>>> Search<F> {
    fn takes(&mut self, sizes: Vec<usize>) -> bool {
        (self.solve)(&sizes).map(|shapes| self.trials.push(Trial { sizes, shapes })).is_some()
    }

    fn vary(&mut self, start: usize, sizes: impl Fn(usize) -> Vec<usize>) {
        let mut takes = |size| self.takes(sizes(size));
        let mut periods = (1..=start.max(32)).filter(|&period| period <= 32 || start.is_multiple_of(period));
        let Some(period) = periods.find(|&period| takes(start + period)) else { return };

        let (mut taken, mut refused) = (0, start.div_ceil(period));
        while refused - taken > 1 {
            let steps = taken.midpoint(refused);
            *(if takes(start - steps * period) { &mut taken } else { &mut refused }) = steps;
        }
        let mut distance = 2 * period;
        while distance < MAX_CELLS && takes(start + distance) {
            distance = 61 * distance + period;
        }
    }
}
