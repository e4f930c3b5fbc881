//! Makes sure that all ranks are about to do the same thing. In MPI, ranks that are not may wait for ever.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Root};
use serde::{Deserialize, Serialize};

use super::part::Part;
use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Call {
    Broadcast,
    Average,
    Sum,
    Contract,
}

/// What one rank is about to do.
#[derive(Hash, Serialize, Deserialize)]
pub(super) enum Intent {
    Exchange(Call, Vec<Entry>),
    /// Its tree could not be computed, for this reason.
    Fail(String),
    Leave,
}

#[derive(PartialEq, Hash, Serialize, Deserialize)]
pub(super) struct Entry {
    name: String,
    /// The type and the shape.
    form: String,
    /// A digest of the cells, where they must be equal too.
    cells: Option<u64>,
}

pub(super) struct Disagreement {
    pub message: String,
    /// Whether a rank has left, so that no further message would be answered.
    pub has_left: bool,
}

impl Intent {
    pub fn new(call: Call, parts: &Result<Vec<Part>>) -> Intent {
        let entry = |part: &Part| Entry {
            name: part.name.clone(),
            form: format!("{}[{}]", part.dtype, part.shape),
            cells: (call == Call::Average && !part.dtype.is_float()).then(|| digest(&part.bytes)),
        };
        match parts {
            Ok(parts) => Intent::Exchange(call, parts.iter().map(entry).collect()),
            Err(error) => Intent::Fail(error.message()),
        }
    }

    /// The digest 0 stands for leaving.
    fn digest(&self) -> u64 {
        if matches!(self, Intent::Leave) { 0 } else { digest(self) | 1 }
    }
}

fn digest(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// Gives every rank the same verdict. Where they agree, it costs one message of 8 bytes from each.
pub(super) fn compare(ranks: &SimpleCommunicator, own: &Intent) -> Result<(), Disagreement> {
    let mut digests = vec![0u64; ranks.size() as usize];
    ranks.all_gather_into(&own.digest(), digests.as_mut_slice());
    let Some(other) = digests.iter().position(|&digest| digest != digests[0]) else { return Ok(()) };
    if let Some(gone) = digests.iter().position(|&digest| digest == 0) {
        let message = format!("rank {gone} has finished or failed, and takes no part in this call");
        return Err(Disagreement { message, has_left: true });
    }
    let message = match [0, other].map(|rank| intent_of(ranks, rank, own)) {
        [Some(Intent::Fail(cause)), _] => format!("rank 0 cannot compute its tree: {cause}"),
        [_, Some(Intent::Fail(cause))] => format!("rank {other} cannot compute its tree: {cause}"),
        [Some(Intent::Exchange(call, _)), Some(Intent::Exchange(other_call, _))] if call != other_call => {
            let [call, other_call] = [call, other_call].map(|call| match call {
                Call::Broadcast => "broadcast",
                Call::Average => "average",
                Call::Sum => "sum",
                Call::Contract => "contract",
            });
            format!("rank 0 calls `{call}` where rank {other} calls `{other_call}`")
        }
        [Some(Intent::Exchange(_, ours)), Some(Intent::Exchange(_, theirs))] if ours != theirs => {
            format!("the ranks' trees differ: {}", difference(&ours, &theirs, other))
        }
        _ => format!("ranks 0 and {other} run different builds of the program"),
    };
    Err(Disagreement { message, has_left: false })
}

/// What `rank` is about to do, as it tells all the others.
fn intent_of(ranks: &SimpleCommunicator, rank: usize, own: &Intent) -> Option<Intent> {
    let speaker = ranks.process_at_rank(rank as i32);
    let mut text = serde_json::to_vec(own).unwrap_or_default();
    let mut length = text.len() as u64;
    speaker.broadcast_into(&mut length);
    text.resize(length as usize, 0);
    speaker.broadcast_into(text.as_mut_slice());
    serde_json::from_slice(&text).ok()
}

/// The first thing that tells the tree of rank 0 from that of rank `other`.
fn difference(ours: &[Entry], theirs: &[Entry], other: usize) -> String {
    let subject = |entry: &Entry| match entry.name.as_str() {
        "" => "the tensor".to_owned(),
        name => format!("`{name}`"),
    };
    let mut unmatched: HashMap<_, _> = theirs.iter().map(|entry| (&entry.name, entry)).collect();
    for entry in ours {
        let (subject, form) = (subject(entry), &entry.form);
        match unmatched.remove(&entry.name) {
            None => return format!("{subject} is on rank 0, but not on rank {other}"),
            Some(Entry { form: other_form, .. }) if other_form != form => {
                return format!("{subject} is {form} on rank 0, but {other_form} on rank {other}");
            }
            Some(counterpart) if counterpart != entry => {
                return format!(
                    "{subject} has other cells on rank {other}; cast {form} to a float to average it"
                );
            }
            Some(_) => {}
        }
    }
    match theirs.iter().find(|entry| unmatched.contains_key(&entry.name)) {
        Some(entry) => format!("{} is on rank {other}, but not on rank 0", subject(entry)),
        None => format!("rank {other} has the tensors of rank 0 in another order"),
    }
}
