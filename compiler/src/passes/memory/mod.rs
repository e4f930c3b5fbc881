//! Gives every buffer a place. Temporaries share one arena, and those that are never alive together share bytes.

mod arena;

use einfach_kernels::Sorting;
use einfach_kernels::cost::Machine;
use einfach_kernels::ir::{Place, Plan};

use self::arena::Arena;
use super::Compilation;
use super::common::draft::{Buffer, Draft, Home, buffer};
use super::common::lifetimes::Lifetimes;

/// What Vulkan may ask of a buffer's address, and more than a cache line.
const ALIGNMENT: usize = 256;

/// The bytes that an argument spans.
fn spanned_bytes(argument: &Buffer) -> usize {
    let Some(layout) = argument.layout.as_ref().filter(|_| argument.bytes() > 0) else {
        return argument.bytes();
    };
    let reach =
        argument.dims.iter().zip(&layout.strides).map(|(&size, &stride)| (size - 1) * stride.max(0) as usize);
    (layout.offset + reach.sum::<usize>() + 1) * argument.dtype.size()
}

pub(super) fn plan_memory(mut draft: Draft, machine: &Machine) -> Compilation {
    let lifetimes = Lifetimes::of(&mut draft);
    let Draft { mut kernels, buffers, .. } = draft;
    let (mut plan, mut in_place, mut events) = (Plan::default(), Vec::new(), Vec::new());
    for (number, buffer) in buffers.iter().enumerate() {
        match buffer.home {
            Home::Input { .. } => plan.inputs.push(spanned_bytes(buffer)),
            Home::Output { donor, .. } => {
                plan.outputs.push(spanned_bytes(buffer));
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

    events.order();
    let (mut workspace, mut scratch, mut starts) =
        (Arena::default(), Arena::default(), vec![0; buffers.len()]);
    for (_, dies, number) in events {
        let arena = if buffers[number].home == Home::Scratch { &mut scratch } else { &mut workspace };
        let length = buffers[number].bytes().div_ceil(ALIGNMENT).saturating_mul(ALIGNMENT);
        if dies {
            arena.free(starts[number], length)
        } else {
            starts[number] = arena.allocate(length, machine.segment)
        }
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
    Compilation { plan: Plan { kernels, workspace: workspace.size, scratch: scratch.size, ..plan }, in_place }
}
