//! Limits, and guards that name at most one loop. A run turns them into a narrower range for that loop.

use std::ops::Range;

use smallvec::SmallVec;

use crate::cpu::Frame;
use crate::cpu::arithmetic::within;
use crate::ir::{Bound, Loop};

/// The most loops of one product that are clipped.
pub(super) const MOST_CLIPS: usize = 16;

/// Conditions on one loop or on none.
#[derive(Default)]
pub(super) struct Conditions {
    /// Those under which the result has a cell.
    pub stored: Vec<Bound>,
    /// Those under which a point has a term.
    pub counted: Vec<Bound>,
}

/// A loop whose range varies.
pub(super) struct Clip {
    pub of: Loop,
    pub kept: bool,
    /// The step in bytes in the first operand, the second and the result.
    pub strides: [isize; 3],
    pub conditions: Conditions,
}

/// The points of one run. They form a box.
#[derive(Clone, Default)]
pub(super) struct Points {
    /// The extent of each clipped loop.
    pub extents: SmallVec<[usize; MOST_CLIPS]>,
    /// The bytes from the point where all loops are 0 to the first of the box, in each array.
    pub offsets: [isize; 3],
}

impl Points {
    fn push(&mut self, clip: &Clip, range: &Range<i64>) {
        self.extents.push((range.end - range.start) as usize);
        for (offset, stride) in self.offsets.iter_mut().zip(clip.strides) {
            *offset += range.start as isize * stride;
        }
    }

    /// Fills `counted` with the points that have terms. If some cells of the result lie outside it, gives them all.
    #[inline]
    pub fn of(clips: &[Clip], frame: &Frame, counted: &mut Points) -> Option<Points> {
        let stored = |clip: &Clip| narrow(0..frame.extent(&clip.of) as i64, &clip.conditions.stored, frame);
        let mut covered = true;
        for clip in clips {
            let cells = stored(clip);
            let terms = narrow(cells.clone(), &clip.conditions.counted, frame);
            covered &= !clip.kept || terms == cells;
            counted.push(clip, &terms);
        }
        (!covered).then(|| {
            let mut all = Points::default();
            clips.iter().for_each(|clip| all.push(clip, &stored(clip)));
            all
        })
    }
}

/// Whether guards that name no loop hold in this round.
#[inline]
pub(super) fn hold(bounds: &[Bound], frame: &Frame) -> bool {
    bounds.iter().all(|bound| (0..bound.size as i64).contains(&frame.eval(&bound.index)))
}

/// The part of a loop's range where guards on it hold.
#[inline]
fn narrow(range: Range<i64>, bounds: &[Bound], frame: &Frame) -> Range<i64> {
    bounds.iter().fold(range, |range, bound| {
        let step = bound.index.loops().next().map_or(1, |(_, coefficient)| coefficient);
        within(range, frame.eval(&bound.index), step, bound.size as i64)
    })
}
