//! Makes the host read the record of the checks as soon as it can be had, and stop the run if one has failed.
//!
//! Only the work that the record needs comes first, so a device waits for little, and does the rest on its own.

use std::sync::Arc;

use einfach_kernels::ir::{Host, Kernel, Place, View};
use rustc_hash::FxHashSet;

use super::checks::Checks;
use super::common::draft::{Draft, Home, buffer};

/// The record is the last output of `draft`, and a temporary afterwards.
pub(super) fn guard(draft: &mut Draft, checks: Checks) {
    let is_output = |home| matches!(home, Home::Output { .. });
    let record = draft.buffers.iter().rposition(|own| is_output(own.home)).expect("there is a record");
    let own = &mut draft.buffers[record];
    own.home = Home::Workspace;
    let host = Kernel::Host(Host {
        name: "checks".into(),
        inputs: vec![View::dense(Place::Workspace, record, own.dtype, &own.dims)],
        outputs: Vec::new(),
        function: Arc::new(move |inputs, _| checks.verdict(inputs[0])),
    });

    // What the kernels before the host read, and what they write.
    let mut touched = [FxHashSet::from_iter([record]), FxHashSet::default()];
    let (mut before, mut after) = (vec![host], Vec::new());
    for mut kernel in std::mem::take(&mut draft.kernels).into_iter().rev() {
        let mut is_needed = false;
        kernel.visit_views(&mut |view, is_written| {
            is_needed |=
                touched[1].contains(&buffer(view)) || is_written && touched[0].contains(&buffer(view));
        });
        if is_needed {
            kernel.visit_views(&mut |view, is_written| {
                _ = touched[usize::from(is_written)].insert(buffer(view))
            });
        }
        if is_needed { &mut before } else { &mut after }.push(kernel);
    }
    draft.kernels = after.into_iter().chain(before).rev().collect();
}
