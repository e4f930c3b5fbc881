//! What a node remembers of the reads that computed it on their way, so that a growing history is not computed from
//! its start by each read.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use super::{Data, Known, Node, Tensor, next_serial};
use crate::memo::lock;

#[derive(Default)]
pub(crate) struct Recall {
    /// The [`Read`] that first computed the node, or 0.
    first_read: AtomicU64,
    kept: Mutex<Option<Arc<Kept>>>,
}

/// The cells of a node that nobody has read. Unlike its value, they may be let go again.
pub(crate) struct Kept {
    pub data: Data,
    /// The shape that stands for the node's history.
    pub known: Known,
}

/// Tells one read from another.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Read(u64);

impl Read {
    pub fn next() -> Read {
        Read(next_serial() + 1)
    }
}

/// A node's kept cells, by a handle that does not keep the node.
pub(crate) struct Keeper(Weak<Node>);

impl Keeper {
    pub fn release(&self) {
        if let Some(node) = self.0.upgrade() {
            lock(&node.recall.kept).take();
        }
    }
}

impl Tensor {
    pub(crate) fn first_read(&self) -> Option<Read> {
        Some(self.0.recall.first_read.load(Ordering::Relaxed)).filter(|&read| read != 0).map(Read)
    }

    pub(crate) fn note_read(&self, read: Read) {
        if self.first_read().is_none() {
            self.0.recall.first_read.store(read.0, Ordering::Relaxed);
        }
    }

    pub(crate) fn kept(&self) -> Option<Arc<Kept>> {
        self.first_read().and_then(|_| lock(&self.0.recall.kept).clone())
    }

    pub(crate) fn keep(&self, data: Data) {
        let known = Known::of_computed(&data.shape, self.0.is_wrapped);
        *lock(&self.0.recall.kept) = Some(Arc::new(Kept { data, known }));
    }

    pub(crate) fn keeper(&self) -> Keeper {
        Keeper(Arc::downgrade(&self.0))
    }
}
