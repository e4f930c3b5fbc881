//! The kernels of a chain, and the arrays that they touch.

use einfach_kernels::ir::{Access, Kernel, Nest};

use crate::passes::common::draft::buffer;
use crate::passes::common::nests::to_kernel;

/// A kernel of a chain.
#[derive(Clone)]
pub(super) struct Member {
    pub nest: Nest,
    pub is_product: bool,
}

impl Member {
    pub fn into_kernel(self) -> Kernel {
        if self.is_product { to_kernel(self.nest) } else { Kernel::Nest(self.nest) }
    }
}

/// Every access of a chain, and its member.
pub(super) fn accesses(members: &[Member]) -> impl Iterator<Item = (usize, &Access)> {
    members
        .iter()
        .enumerate()
        .flat_map(|(number, member)| member.nest.accesses().map(move |access| (number, access)))
}

/// Every access to the buffer of `access`, and its member.
pub(super) fn sharers<'a>(
    members: &'a [Member],
    access: &'a Access,
) -> impl Iterator<Item = (usize, &'a Access)> {
    accesses(members).filter(|(_, each)| buffer(&each.view) == buffer(&access.view))
}

/// An access to the array with the most cells, and its member.
pub(super) fn largest(members: &[Member]) -> (usize, &Access) {
    accesses(members)
        .max_by_key(|(_, access)| (access.view.cells(), access.view.dtype.size()))
        .expect("every member stores")
}

/// Whether an access depends on the loop `index`.
pub(super) fn names(access: &Access, index: usize) -> bool {
    access.index.iter().any(|axis| axis.loops().any(|(own, _)| own == index))
}
