//! Gives every buffer a place. Temporaries share one arena, and those that are never alive together share bytes.

use std::collections::{BTreeMap, BTreeSet};

use einfach_kernels::ir::{Place, Plan};

use super::Compiled;
use super::buffers::{Buffer, Home, Listing, buffer};
use super::lifetimes::Lifetimes;

/// What Vulkan may ask of a buffer's address, and more than a cache line.
const ALIGNMENT: usize = 256;

/// A best-fit allocator of offsets. Sizes saturate, so that an absurd arena fails when it is allocated.
#[derive(Default)]
struct Arena {
    size: usize,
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

    fn allocate(&mut self, length: usize) -> usize {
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

    fn free(&mut self, start: usize, length: usize) {
        if length > 0 {
            let (first, end) = (self.gap_before(start), start.saturating_add(length));
            self.take_gap(first);
            let length = end.saturating_add(self.take_gap(end)) - first;
            self.gaps.insert(first, length);
            self.by_length.insert((length, first));
        }
    }
}

/// The bytes that an argument spans.
fn span(argument: &Buffer) -> usize {
    let Some(layout) = argument.layout.as_ref().filter(|_| argument.bytes() > 0) else {
        return argument.bytes();
    };
    let reach =
        argument.dims.iter().zip(&layout.strides).map(|(&size, &stride)| (size - 1) * stride.max(0) as usize);
    (layout.offset + reach.sum::<usize>() + 1) * argument.dtype.size()
}

pub(super) fn plan_memory(mut listing: Listing) -> Compiled {
    let lifetimes = Lifetimes::of(&mut listing);
    let Listing { mut kernels, buffers } = listing;
    let (mut plan, mut in_place, mut events) = (Plan::default(), Vec::new(), Vec::new());
    for (number, buffer) in buffers.iter().enumerate() {
        match buffer.home {
            Home::Input { .. } => plan.inputs.push(span(buffer)),
            Home::Output { donor, .. } => {
                plan.outputs.push(span(buffer));
                in_place.push(donor);
                donor.into_iter().for_each(|donor| plan.inputs[donor] = 0);
            }
            Home::Workspace | Home::Scratch => {
                let span = lifetimes.span(number).filter(|_| buffer.bytes() > 0);
                events.extend(
                    span.into_iter().flat_map(|(born, dies)| [(born, false, number), (dies, true, number)]),
                );
            }
        }
    }

    events.sort_unstable();
    let (mut workspace, mut scratch, mut starts) =
        (Arena::default(), Arena::default(), vec![0; buffers.len()]);
    for (_, dies, number) in events {
        let arena = if buffers[number].home == Home::Scratch { &mut scratch } else { &mut workspace };
        let length = buffers[number].bytes().div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT);
        if dies { arena.free(starts[number], length) } else { starts[number] = arena.allocate(length) }
    }

    for kernel in &mut kernels {
        kernel.visit_views(&mut |view, _| {
            let (own, start) = (&buffers[buffer(view)], starts[buffer(view)]);
            (view.place, view.start) = match own.home {
                Home::Input { index, .. } => (Place::Input(index), 0),
                Home::Output { index, .. } => (Place::Output(index), 0),
                Home::Workspace => (Place::Workspace, start),
                Home::Scratch => (Place::Scratch, start),
            };
            if let Some(layout) = &own.layout {
                (view.start, view.strides) = (layout.offset * own.dtype.size(), layout.strides.clone());
            }
        });
    }
    Compiled { plan: Plan { kernels, workspace: workspace.size, scratch: scratch.size, ..plan }, in_place }
}
