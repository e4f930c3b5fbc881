//! The compiled code that reading a tensor keeps, for the next graph of the same form.
//!
//! All threads share it, and it forgets what was used longest ago. A [`Jit`](crate::Jit) and an
//! [`Einsum`](crate::Einsum) keep their own: see [`Options::cache_capacity`](crate::Options::cache_capacity).
//!
//! ```
//! # use einfach::{cache, prelude::*};
//! cache::set_capacity(2);
//! for n in 1..10 {
//!     range(n).sum().eval()?;
//! }
//! assert!(cache::len() <= 2);
//! cache::clear();
//! assert_eq!(cache::len(), 0);
//! # Ok::<(), einfach::Error>(())
//! ```

use std::sync::Arc;

use super::Computation;
use crate::memo::{Cache, Signature};

/// How many operations take the room of one graph.
const OPERATIONS_PER_PLACE: usize = 64;

static SEEN: Cache<Signature, Arc<Seen>> = Cache::new(512);

/// How to compute a graph, given any listing with its signature.
pub(super) struct Seen {
    pub computation: Computation,
    pub captures: Vec<usize>,
    /// The positions of the tensors that make checks.
    pub checks: Vec<usize>,
    /// That of the first root.
    pub fingerprint: u64,
}

pub(super) fn get(signature: &Signature) -> Option<Arc<Seen>> {
    SEEN.get(signature)
}

pub(super) fn insert(signature: Signature, seen: Arc<Seen>, operations: usize) {
    SEEN.insert(signature, seen, operations.div_ceil(OPERATIONS_PER_PLACE));
}

/// Keeps at most this many graphs, where a large one counts once for every 64 operations. The default is 512.
pub fn set_capacity(graphs: usize) {
    SEEN.set_capacity(graphs);
}

/// How many graphs it holds.
pub fn len() -> usize {
    SEEN.len()
}

/// Forgets every graph.
pub fn clear() {
    SEEN.clear();
}
