//! The kernels of a chain, and the arrays that they touch.

use einfach_kernels::ir::{Access, Affine, Kernel, Nest, Sort, Store, Val, View};

use super::draft::buffer;
use super::nests::{to_kernel, whole};

/// A kernel of a chain, as loops and accesses.
#[derive(Clone)]
pub struct Member {
    pub nest: Nest,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Nest,
    Product,
    /// Its loops are the rows, the rank and the keys of a row. It reads the keys, and stores their order and perhaps
    /// their values.
    Sort {
        descending: bool,
    },
}

impl Member {
    /// The kernel, if it is a nest or a product without an epilogue.
    pub fn of(kernel: &Kernel) -> Option<Member> {
        match kernel {
            Kernel::Nest(nest) => Some(Member { nest: nest.clone(), kind: Kind::Nest }),
            Kernel::Product(product) if product.epilogue.is_none() => {
                Some(Member { nest: product.to_nest(), kind: Kind::Product })
            }
            _ => None,
        }
    }

    pub fn of_sort(Sort { keys, order, values, descending }: &Sort) -> Member {
        let rows = keys.dims.len() - 1;
        let loops = order.dims.iter().chain(&keys.dims[rows..]).map(|&extent| extent.into()).collect();
        let index = (0..rows).chain([rows + 1]).map(Affine::of_loop).collect();
        let store = |view: &View| Store { access: whole(view), value: Val(0), fold: None, accumulate: false };
        let (reads, stores) =
            (vec![Access { view: keys.clone(), index }], [order].into_iter().chain(values).map(store));
        let nest = Nest { loops, kept: rows + 1, reads, stores: stores.collect(), ..Nest::default() };
        Member { nest, kind: Kind::Sort { descending: *descending } }
    }

    pub fn is_product(&self) -> bool {
        self.kind == Kind::Product
    }

    pub fn is_sort(&self) -> bool {
        matches!(self.kind, Kind::Sort { .. })
    }

    /// A sort takes the whole of each of its views.
    pub fn into_kernel(self) -> Kernel {
        match self.kind {
            Kind::Nest => Kernel::Nest(self.nest),
            Kind::Product => to_kernel(self.nest),
            Kind::Sort { descending } => {
                let mut views = self.nest.accesses().map(|access| access.view.clone());
                let (Some(keys), Some(order)) = (views.next(), views.next()) else {
                    unreachable!("it has both")
                };
                Kernel::Sort(Sort { keys, order, values: views.next(), descending })
            }
        }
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

/// An access to the array with the most cells, and its member. The table of a lookup does not count.
pub fn largest(members: &[Member]) -> (usize, &Access) {
    let own = members.iter().enumerate().flat_map(|(number, Member { nest, .. })| {
        let accesses = nest.accesses().enumerate().filter(|&(read, _)| !nest.term.looks_up(read));
        accesses.map(move |(_, access)| (number, access))
    });
    own.max_by_key(|(_, access)| (access.view.cells(), access.view.dtype.size()))
        .expect("every member stores")
}
