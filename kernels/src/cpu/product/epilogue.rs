//! An epilogue that runs on each finished block, while it is in cache.
//!
//! The nest is compiled once, with two more counters for each loop: where a box starts, and how long it is. A
//! block's rows are consecutive points of several loops, so they are cut into a few such boxes, as are its columns.

use std::ops::Range;

use smallvec::SmallVec;

use super::layout::Layout;
use super::walk::Axis;
use crate::cpu::loops::{Code, CompiledNest, Compiler};
use crate::cpu::memory::LINE;
use crate::cpu::{Frame, Setup};
use crate::ir::{Access, Affine, Loop, Nest, Var, View};

const MOST_COUNTERS: usize = 64;

pub(super) struct BlockEpilogue {
    nest: CompiledNest,
    /// The counters of the plan, and of the nest.
    outer_counters: usize,
    all_counters: usize,
}

impl BlockEpilogue {
    /// `loops` are the product's kept loops, none of which varies.
    pub fn new(
        epilogue: &Nest,
        loops: &[Loop],
        layout: &Layout,
        setup: &Setup,
        compiler: &mut Compiler,
    ) -> Option<BlockEpilogue> {
        let outer_counters = setup.counters.len();
        let all_counters = outer_counters + 2 * loops.len();
        let folds = epilogue.stores.iter().any(|store| store.fold.is_some());
        let bounds = epilogue.accesses().flat_map(Access::bounds).chain(epilogue.bounds.iter().cloned());
        let guards = epilogue.fallible(bounds, setup.counters);
        if epilogue.loops != loops || folds || !guards.is_empty() || all_counters > MOST_COUNTERS {
            return None;
        }
        let mut nest = epilogue.clone();
        let mut shifted = Affine::identity(loops.len());
        let mut counts = setup.counters.to_vec();
        counts.resize(all_counters, 1);
        let roles = &layout.roles;
        for (axes, block) in [(&roles.batch, 1), (&roles.rows, layout.height), (&roles.columns, layout.width)]
        {
            let mut inside = 1;
            for &Axis { index, extent, .. } in axes {
                let (start, longest) = (outer_counters + 2 * index, (block / inside).clamp(1, extent));
                shifted[index] = Affine::of_loop(index) + Affine::from(Var::Counter(start));
                nest.loops[index] =
                    Loop { extent: longest, limit: (longest > 1).then(|| Var::Counter(start + 1).into()) };
                (counts[start], counts[start + 1]) = (extent, longest + 1);
                inside *= extent;
            }
        }
        // No box leaves the loops, but the ranges of its counters cannot show that, and guards would cost masks.
        nest.bounds.clear();
        for Access { view, index } in nest.accesses_mut() {
            let moving = view.dims.iter_mut().zip(index).filter(|(_, index)| !index.terms().is_empty());
            moving.for_each(|(size, _)| *size = View::ENDLESS);
        }
        nest.compose(&shifted);
        let nest = compiler.add(&nest, &Setup { counters: &counts, serial: true, ..*setup });
        Some(BlockEpilogue { nest, outer_counters, all_counters })
    }

    pub fn private_needs(&self) -> usize {
        self.nest.needs().private.next_multiple_of(LINE) + self.nest.needs().shared
    }

    /// # Safety
    ///
    /// `frame` belongs to the verified plan, and its private memory meets the needs.
    pub unsafe fn run(
        &self,
        code: &Code,
        frame: &Frame,
        layout: &Layout,
        [mut batch, mut rows, columns]: [Range<usize>; 3],
    ) {
        let mut counters = SmallVec::<[i64; MOST_COUNTERS]>::from_slice(frame.counters);
        counters.resize(self.all_counters, 0);
        let shared = frame.private.wrapping_add(self.nest.needs().private.next_multiple_of(LINE));
        next_box(&layout.roles.batch, &mut batch, &mut counters[self.outer_counters..]);
        while next_box(&layout.roles.rows, &mut rows, &mut counters[self.outer_counters..]) {
            let mut columns = columns.clone();
            while next_box(&layout.roles.columns, &mut columns, &mut counters[self.outer_counters..]) {
                // SAFETY: the box lies inside the loops of the verified epilogue.
                unsafe { self.nest.run(code, &Frame { counters: &counters, shared, threads: 1, ..*frame }) };
            }
        }
    }
}

/// Takes the largest box off the front of `points`, and writes the start and the length of each of its loops.
fn next_box(axes: &[Axis], points: &mut Range<usize>, counters: &mut [i64]) -> bool {
    if points.start >= points.end {
        return false;
    }
    let (mut rest, mut taken, mut whole) = (points.start, 1, true);
    for axis in axes {
        let start = rest % axis.extent;
        let len = if whole { (points.len() / taken).min(axis.extent - start) } else { 1 };
        (counters[2 * axis.index], counters[2 * axis.index + 1]) = (start as i64, len as i64);
        (rest, taken, whole) = (rest / axis.extent, taken * len, whole && len == axis.extent);
    }
    points.start += taken;
    true
}
