//! A best-fit allocator of offsets.

use std::collections::{BTreeMap, BTreeSet};

/// Sizes saturate, so that an absurd arena fails when it is allocated.
#[derive(Default)]
pub(super) struct Arena {
    pub size: usize,
    /// The length of each gap, by its start.
    gaps: BTreeMap<usize, usize>,
    /// The same gaps, as pairs of length and start.
    by_length: BTreeSet<(usize, usize)>,
}

impl Arena {
    fn take_gap(&mut self, start: usize) -> usize {
        let length = self.gaps.remove(&start).unwrap_or(0);
        self.by_length.remove(&(length, start));
        length
    }

    /// The start of the gap that ends at `end`, or else `end`.
    fn gap_before(&self, end: usize) -> usize {
        let previous = self.gaps.range(..end).next_back();
        previous.filter(|(start, length)| start.saturating_add(**length) == end).map_or(end, |gap| *gap.0)
    }

    /// A place that lies across no multiple of `segment`, unless it must.
    pub fn allocate(&mut self, length: usize, segment: usize) -> usize {
        let start = self.best_fit(length);
        let room = segment - start % segment;
        if length <= room || length > segment || start.checked_add(length).is_none() {
            return start;
        }
        self.free(start + room, length - room);
        let later = self.allocate(length, segment);
        self.free(start, room);
        later
    }

    fn best_fit(&mut self, length: usize) -> usize {
        let start = self
            .by_length
            .range((length, 0)..)
            .next()
            .map_or_else(|| self.gap_before(self.size), |gap| gap.1);
        let (spare, end) = (self.take_gap(start).saturating_sub(length), start.saturating_add(length));
        self.size = self.size.max(end);
        self.free(end, spare);
        start
    }

    pub fn free(&mut self, start: usize, length: usize) {
        if length > 0 {
            let (first, end) = (self.gap_before(start), start.saturating_add(length));
            self.take_gap(first);
            let length = end.saturating_add(self.take_gap(end)) - first;
            self.gaps.insert(first, length);
            self.by_length.insert((length, first));
        }
    }
}
