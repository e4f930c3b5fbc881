//! What the result of a compiled call was computed from.
//!
//! Such a result has no history, so that a loop of calls runs in constant memory. A gradient cannot pass through it,
//! and must not silently leave that path out. So it remembers the serials of its sources, as a few ranges.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{Operation, Tensor};
use crate::error::At;
use crate::{Error, ErrorKind, Result};

/// Past this many ranges the oldest are joined, so they may then hold tensors that only other calls took.
const MOST_RANGES: usize = 32;

/// The first and the last serial of each range.
type Ranges = SmallVec<[(u64, u64); 4]>;

/// What a node knows of the compiled calls before it.
#[derive(Default)]
pub(crate) struct Lineage {
    /// That of the call whose result this is.
    ancestry: Option<Arc<Ancestry>>,
    /// Whether its history holds such a result.
    follows_call: bool,
    /// Whether any call has had it among its sources.
    is_source: AtomicBool,
}

impl Lineage {
    pub fn after(operands: &[Tensor]) -> Lineage {
        Lineage { follows_call: operands.iter().any(|x| x.node().lineage.follows_call), ..Lineage::default() }
    }
}

/// The sources of one call.
pub(crate) struct Ancestry {
    ranges: Ranges,
    at: At,
}

/// The sources of a call, while they are gathered.
#[derive(Clone, Default)]
pub(crate) struct Sources {
    ranges: Ranges,
    /// The address of the ancestry that was added last.
    latest: usize,
}

impl Sources {
    pub fn of(tensor: &Tensor) -> Sources {
        let mut sources = Sources::default();
        sources.add(tensor);
        sources
    }

    /// Adds the tensors that `tensor` changes smoothly with.
    pub fn add(&mut self, tensor: &Tensor) {
        if !tensor.node().operands.is_empty() {
            smooth_history([tensor], 0).into_iter().for_each(|source| self.add_alone(source));
        } else if tensor.ty().dtype().is_float() {
            self.add_alone(tensor);
        }
    }

    /// The sources of `results` that were made before the serial `start`, and whether each of `inputs` is one.
    pub fn of_trace(results: &[Tensor], inputs: &[Tensor], start: u64) -> (Sources, Vec<bool>) {
        let (mut captured, history) = (Sources::default(), smooth_history(results, 0));
        let is_outside =
            |source: &&&Tensor| source.node().serial < start || source.node().lineage.ancestry.is_some();
        history.iter().filter(is_outside).for_each(|source| captured.add_alone(source));
        captured.join();
        let serials: FxHashSet<u64> = history.iter().map(|source| source.node().serial).collect();
        (captured, inputs.iter().map(|input| serials.contains(&input.node().serial)).collect())
    }

    pub fn extend(&mut self, others: &Sources) {
        self.ranges.extend_from_slice(&others.ranges);
    }

    fn add_alone(&mut self, source: &Tensor) {
        let node = source.node();
        node.lineage.is_source.store(true, Ordering::Relaxed);
        // The results of one call come together, and share their ancestry.
        if let Some(ancestry) = &node.lineage.ancestry
            && std::mem::replace(&mut self.latest, Arc::as_ptr(ancestry).addr()) != self.latest
        {
            self.ranges.extend_from_slice(&ancestry.ranges);
        }
        self.ranges.push((node.serial, node.serial));
    }

    fn join(&mut self) {
        self.ranges.sort_unstable();
        self.ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        if let Some(spare) = self.ranges.len().checked_sub(MOST_RANGES) {
            self.ranges[spare].0 = self.ranges[0].0;
            self.ranges.drain(..spare);
        }
    }

    /// The ancestry of the call at `at`, unless it has no sources.
    pub fn finish(mut self, at: At) -> Option<Arc<Ancestry>> {
        self.join();
        (!self.ranges.is_empty()).then(|| Arc::new(Ancestry { ranges: self.ranges, at }))
    }
}

impl Tensor {
    /// This new leaf, as a result of the call with this ancestry.
    pub(crate) fn descended_from(mut self, ancestry: &Option<Arc<Ancestry>>) -> Tensor {
        if let Some(node) = Arc::get_mut(&mut self.0).filter(|node| node.ty.dtype().is_float()) {
            (node.lineage.ancestry, node.lineage.follows_call) = (ancestry.clone(), ancestry.is_some());
        }
        self
    }

    pub(crate) fn is_result_of_call(&self) -> bool {
        self.0.lineage.ancestry.is_some()
    }

    /// Refuses a derivative of `results` by `targets` that would leave out a path through a compiled call.
    pub(crate) fn require_whole_history(results: &[Tensor], targets: &[Tensor]) -> Result<()> {
        let sources = targets.iter().filter(|target| target.0.lineage.is_source.load(Ordering::Relaxed));
        let serials: Vec<u64> = sources.map(|target| target.0.serial).collect();
        let Some(&first) = serials.iter().min() else { return Ok(()) };
        let history = smooth_history(results.iter().filter(|result| result.0.lineage.follows_call), first);
        let holds =
            |&(first, last): &(u64, u64)| serials.iter().any(|serial| (first..=last).contains(serial));
        let mut ancestries = history.iter().filter_map(|tensor| tensor.0.lineage.ancestry.as_ref());
        let Some(call) = ancestries.find(|ancestry| ancestry.ranges.iter().any(holds)) else { return Ok(()) };
        let message = "a path from a target goes through a compiled call, which keeps no history; take the gradient \
                       inside a `jit` function that makes the call, or leave that path out with `eval` or \
                       `stop_gradient` of the call's result";
        Err(Error::new(ErrorKind::Gradient, message).also_at(call.at))
    }
}

/// The tensors from the serial `first` on through which a gradient of `roots` may flow.
fn smooth_history<'a>(roots: impl IntoIterator<Item = &'a Tensor>, first: u64) -> Vec<&'a Tensor> {
    let (mut pending, mut seen, mut history) = (Vec::from_iter(roots), FxHashSet::default(), Vec::new());
    while let Some(tensor) = pending.pop() {
        let node = tensor.node();
        let is_smooth = node.ty.dtype().is_float()
            || matches!(node.operation, Operation::Body { .. } | Operation::Call(_));
        if is_smooth && node.serial >= first && seen.insert(node.serial) {
            history.push(tensor);
            if !matches!(node.operation, Operation::StopGradient) {
                pending.extend(&node.operands[node.operation.reads(node.operands.len())]);
            }
        }
    }
    history
}
