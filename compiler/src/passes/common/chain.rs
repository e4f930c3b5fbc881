//! The kernels of a chain, and the arrays that they touch.

use einfach_kernels::ir::{Access, Kernel, Nest};

use super::draft::buffer;
use super::nests::to_kernel;

/// A kernel of a chain.
#[derive(Clone)]
pub struct Member {
    pub nest: Nest,
    pub is_product: bool,
}

impl Member {
    /// The kernel, if it is a nest or a product without an epilogue.
    pub fn of(kernel: &Kernel) -> Option<Member> {
        match kernel {
            Kernel::Nest(nest) => Some(Member { nest: nest.clone(), is_product: false }),
            Kernel::Product(product) if product.epilogue.is_none() => {
                Some(Member { nest: product.to_nest(), is_product: true })
            }
            _ => None,
        }
    }

    pub fn into_kernel(self) -> Kernel {
        if self.is_product { to_kernel(self.nest) } else { Kernel::Nest(self.nest) }
    }
}

/// Every access of a chain, and its member.
pub fn accesses(members: &[Member]) -> impl Iterator<Item = (usize, &Access)> {
    members
        .iter()
        .enumerate()
        .flat_map(|(number, member)| member.nest.accesses().map(move |access| (number, access)))
}

/// Every access to the buffer of `access`, and its member.
pub fn sharers<'a>(members: &'a [Member], access: &'a Access) -> impl Iterator<Item = (usize, &'a Access)> {
    accesses(members).filter(|(_, each)| buffer(&each.view) == buffer(&access.view))
}

/// An access to the array with the most cells, and its member.
pub fn largest(members: &[Member]) -> (usize, &Access) {
    accesses(members)
        .max_by_key(|(_, access)| (access.view.cells(), access.view.dtype.size()))
        .expect("every member stores")
}

/// Whether an access depends on the loop `index`.
pub fn names(access: &Access, index: usize) -> bool {
    access.index.iter().any(|axis| axis.loops().any(|(own, _)| own == index))
}
