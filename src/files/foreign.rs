//! Entries of a type that einfach lacks. They are no tensors, so a tree holds each as a constant, which passes through
//! `jit`, gradients and optimisers untouched.

use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

use crate::{Error, ErrorKind, Tensor, Tree, Visitor};

#[derive(Clone)]
pub(crate) struct Foreign {
    /// What asking for it gives.
    error: Error,
    /// A tensor that stood for the entry does not bring this along.
    raw: Option<Arc<Raw>>,
}

/// An entry of a safetensors file, as it was stored.
#[derive(PartialEq, Eq)]
pub(crate) struct Raw {
    pub dtype: String,
    pub dims: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// The error for an entry that no tensor can hold.
#[track_caller]
pub(super) fn unreadable(path: &Path, name: &str, cause: String) -> Error {
    Error::new(
        ErrorKind::File,
        format!("cannot read `{}` of {}: {cause}", name.escape_debug(), path.display()),
    )
}

/// What a tree of any type holds by name. What works on this is not compiled again in each user's crate.
pub(crate) struct Named {
    pub tensors: Vec<(String, Tensor)>,
    pub foreign: Vec<(String, Foreign)>,
}

impl Named {
    pub fn of(tree: &impl Tree) -> Named {
        Named { tensors: tree.named_tensors(), foreign: Visitor::named_constants(tree) }
    }
}

impl Foreign {
    pub(super) fn new(error: Error, raw: Raw) -> Foreign {
        Foreign { error, raw: Some(Arc::new(raw)) }
    }

    /// The entry that a loader gave this tensor for. No operation fails with an error about a file.
    pub fn in_place_of(tensor: &Tensor) -> Option<Foreign> {
        let error = tensor.dtype().err().filter(|error| error.kind() == ErrorKind::File)?;
        Some(Foreign { error, raw: None })
    }

    pub fn error(&self) -> Error {
        self.error.clone()
    }

    pub fn raw(&self) -> Option<&Raw> {
        self.raw.as_deref()
    }

    /// Why a file cannot be saved with this entry.
    pub(super) fn unwritable(&self) -> String {
        format!("an entry would be lost, so remove it to save the others\n{}", self.error.message())
    }
}

impl PartialEq for Foreign {
    fn eq(&self, other: &Foreign) -> bool {
        self.raw == other.raw && (self.raw.is_some() || self.error.message() == other.error.message())
    }
}

impl Eq for Foreign {}

/// Every call of a `jit` function hashes its arguments, so this leaves out the bytes.
impl Hash for Foreign {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.raw().map(|raw| &raw.dims).hash(state);
    }
}
