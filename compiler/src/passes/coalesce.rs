//! Removes a copy by giving its source the buffer of its destination, where the source dies with the copy.
//!
//! That is how results are computed right in the outputs, and how updates of temporaries, carries and donated inputs
//! happen in place. As in `donate`, no input is written before the last call to the host.

use einfach_kernels::ir::Kernel;

use super::common::draft::{Draft, Home, buffer};
use super::common::lifetimes::{Lifetimes, each_kernel};
use super::common::nests::as_copy;

pub(super) fn coalesce(draft: &mut Draft) {
    let mut lifetimes = Lifetimes::of(draft);
    let Draft { kernels, buffers, .. } = draft;
    let (mut copies, mut must_be_dense) = (Vec::new(), vec![false; buffers.len()]);
    let mut last_host = None;
    each_kernel(kernels, &mut |kernel| {
        last_host = matches!(kernel, Kernel::Host(_)).then_some(copies.len()).or(last_host);
        copies.push(as_copy(kernel).map(|(from, to)| (buffer(from), buffer(to))));
        let strided = matches!(kernel, Kernel::Nest(_) | Kernel::Product(_));
        kernel.visit_own_views(&mut |view, _| {
            must_be_dense[buffer(view)] |= !strided || view.dims != buffers[buffer(view)].dims
        });
    });

    // From the last copy back, so that a chain of updates knows its output by the time that it meets its input.
    let mut renamed: Vec<usize> = (0..buffers.len()).collect();
    for time in (0..copies.len()).rev() {
        let copy_at = |time: usize| copies[time].map(|(from, to)| (find(&renamed, from), find(&renamed, to)));
        let Some((from, to)) = copy_at(time).filter(|(from, to)| from != to) else { continue };
        let Some((born, dies)) = lifetimes.span(from) else { continue };
        let (home, born) = match (buffers[from].home, buffers[to].home) {
            (Home::Input { index: input, .. }, Home::Output { index, donor: None })
                if buffers[from].is_donor() && buffers[to].layout.is_none() && last_host < Some(time) =>
            {
                (Home::Output { index, donor: Some(input) }, None)
            }
            (Home::Workspace, home) if buffers[to].layout.is_none() || !must_be_dense[from] => {
                (home, Some(born))
            }
            _ => continue,
        };
        let round_trip = |at: usize| Some(at) == born && copy_at(at) == Some((to, from));
        if dies == time
            && lifetimes.touches[to].range(born.unwrap_or(0)..time).all(|&at| round_trip(at))
            && lifetimes.scopes_around(time).all(|scope| born.is_some_and(|born| scope.contains(&born)))
        {
            let touches = std::mem::take(&mut lifetimes.touches[from]);
            lifetimes.touches[to].extend(touches);
            must_be_dense[to] |= must_be_dense[from];
            (renamed[from], buffers[to].home) = (to, home);
        }
    }
    draft.rename(|buffer| find(&renamed, buffer));
}

fn find(renamed: &[usize], mut buffer: usize) -> usize {
    while renamed[buffer] != buffer {
        buffer = renamed[buffer];
    }
    buffer
}
