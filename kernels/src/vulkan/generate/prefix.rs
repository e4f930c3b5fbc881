//! Running sums. A group scans one stretch of a few lines; the totals of the stretches are scanned first.

use super::arithmetic::fold;
use super::cast::constant;
use super::flat::{Cell, loops_of};
use super::point::{Patch, Point};
use super::{Generator, Refusal};
use crate::ir::{Access, Affine, Fold, Nest, Prefix, Store, Term, View};
use crate::vulkan::shader::{Form, Teamwork};

/// The cells that one lane takes where several share a line.
const RUN: usize = 8;
/// The most cells that one lane takes where it has a line to itself.
const LONGEST_RUN: usize = 1024;

impl Generator<'_> {
    pub(super) fn prefix(&mut self, prefix: &Prefix) -> Result<(), Refusal> {
        let Prefix { source, result, reverse } = prefix;
        let (&[outer, n, inner], dtype) = (&source.dims[..], source.dtype) else {
            unreachable!("a verified prefix has three axes")
        };
        if source.cells() == 0 {
            return Ok(());
        }
        let (threads, lines) = (self.limits.group_size(), outer * inner);
        let neighbours = inner.min(32).next_power_of_two();
        let is_serial = neighbours == 32 && lines >= self.limits.occupancy && n <= LONGEST_RUN;
        let lanes = if is_serial { 1 } else { n.div_ceil(RUN).next_power_of_two().min(threads / neighbours) };
        let run = if is_serial { n } else { RUN.min(n) };
        let stretches = n.div_ceil(lanes * run);

        // The loops are the outer axis, the stretch, the inner axis and the cell of the stretch.
        let extents = [outer, stretches, inner, lanes * run];
        let along = Affine::of_loop(1) * extents[3] as i64 + Affine::of_loop(3);
        let along = if *reverse { -along + (n as i64 - 1) } else { along };
        let access = |view: &View, along: &Affine| Access {
            view: view.clone(),
            index: vec![Affine::of_loop(0), along.clone(), Affine::of_loop(2)],
        };
        let mut earlier = None;
        if stretches > 1 {
            let [totals, running] = [(); 2].map(|()| self.temporary(dtype, &extents[..3]));
            let mut term = Term::default();
            let (value, target) = (term.read(0, dtype), access(&totals, &Affine::of_loop(1)));
            self.nest(&Nest {
                loops: extents.map(Into::into).to_vec(),
                kept: 3,
                reads: vec![access(source, &along)],
                bounds: Vec::new(),
                term,
                stores: vec![Store { access: target, value, fold: Some(Fold::Sum), accumulate: false }],
            })?;
            self.prefix(&Prefix { source: totals, result: running.clone(), reverse: false })?;
            earlier = Some(Cell::new(&access(&running, &(Affine::of_loop(1) + -1)), loops_of(&extents)));
        }
        let [source, result] =
            [source, result].map(|view| Cell::new(&access(view, &along), loops_of(&extents)));

        let (jobs, per_group) = (lines * stretches, threads / lanes);
        let index = self.index_type(&[jobs * extents[3]], [&source, &result]);
        let shader = self.shader(Form { threads, index, teamwork: Teamwork::None });
        let thread = shader.thread();
        let lane = thread / neighbours % lanes;
        let slot = thread / (neighbours * lanes) * neighbours + thread % neighbours;
        let job = shader.group() * per_group + slot.resize(index);
        let point = Point::origin(&shader, 4, Patch::default()).moved(&[0, 1, 2], &extents, job);
        let neutral = constant(&shader, Fold::Sum.neutral(dtype));
        let scan = |start, stores: bool| {
            shader.repeat(shader.uint(run), run <= RUN, &[start], |step, total| {
                let point = point.clone().moved(&[3], &extents, (lane * run + step).resize(index));
                shader.choose(job.below(jobs) & point.meets(&source.bounds), total, || {
                    let total = vec![fold(Fold::Sum, dtype, total[0], point.load(&source)[0])];
                    if stores {
                        point.store(&result, &total);
                    }
                    total
                })
            })[0]
        };
        let mut start = earlier.as_ref().map_or(neutral, |earlier| {
            shader.choose(job.below(jobs) & point.meets(&earlier.bounds), &[neutral], || point.load(earlier))
                [0]
        });
        if lanes > 1 {
            let board = shader.shared(neutral.ty, 1, threads);
            let from_lanes_back = |distance, total| {
                board.store(thread, total);
                shader.barrier();
                let other = || vec![board.load(thread - shader.uint(neighbours) * distance)];
                let other = shader.choose(!lane.below(distance), &[neutral], other)[0];
                shader.barrier();
                other
            };
            let levels = shader.uint(lanes.ilog2() as usize);
            let inclusive = shader.repeat(levels, false, &[scan(neutral, false)], |level, total| {
                vec![fold(Fold::Sum, dtype, from_lanes_back(shader.uint(1) << level, total[0]), total[0])]
            });
            start = fold(Fold::Sum, dtype, start, from_lanes_back(shader.uint(1), inclusive[0]));
        }
        scan(start, true);
        self.launch(shader, jobs.div_ceil(per_group), 32 * run, earlier.iter().chain([&source]), [&result])
    }
}
