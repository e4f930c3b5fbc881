//! The declarations of a struct's fields.

use std::panic::Location;

use super::{Caller, Labels};

/// A struct with declared fields, which `#[op]` has seen.
#[diagnostic::on_unimplemented(message = "`{Self}` declares its fields, so it needs `#[op]`")]
pub trait Fields {
    /// Replaces each declared tensor by the checked one.
    fn declare(&mut self, labels: &mut Labels, caller: Caller);

    /// Checks them where they are.
    fn require(&self, labels: &mut Labels, caller: Caller);
}

impl<T: Fields> Fields for &T {
    fn declare(&mut self, labels: &mut Labels, caller: Caller) {
        T::require(self, labels, caller);
    }

    fn require(&self, labels: &mut Labels, caller: Caller) {
        T::require(self, labels, caller);
    }
}

impl<T: Fields> Fields for &mut T {
    fn declare(&mut self, labels: &mut Labels, caller: Caller) {
        T::declare(self, labels, caller);
    }

    fn require(&self, labels: &mut Labels, caller: Caller) {
        T::require(self, labels, caller);
    }
}

/// A struct that has just been built. A field that does not fit carries the error.
#[track_caller]
pub fn with_declared_fields<T: Fields>(mut built: T) -> T {
    built.declare(&mut Labels::new(), Some(Location::caller()));
    built
}
