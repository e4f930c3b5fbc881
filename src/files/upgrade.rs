//! What a run that was saved by an earlier release lacks.

use std::collections::BTreeMap;

use crate::{Tensor, zeros_like};

/// Adds to `loaded` those of the `wanted` tensors that version 1 did not save.
pub(super) fn complete(loaded: &mut BTreeMap<String, Tensor>, wanted: &[(String, Tensor)]) {
    for (name, model) in wanted {
        // Adam counted the steps of all weights as one, so none has skipped any.
        let optimizer = name.strip_suffix("skipped");
        if optimizer.is_some_and(|path| loaded.contains_key(&format!("{path}progress.steps"))) {
            loaded.entry(name.clone()).or_insert_with(|| zeros_like(model));
        }
    }
}
