//! From a listing to a graph: solving its shapes, and lowering all that has no value yet.

use einfach_kernels::Device;
use einfach_shape_inference::Shape;
use smallvec::SmallVec;

use crate::error::At;
use crate::lower::Supplied;
use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::solve;
use crate::tensor::{Operation, Type, Value};
use crate::{Error, Result, Tensor, lower};
use einfach_compiler::graph::Graph;

/// The graph of a listing's roots.
pub(crate) struct Prepared {
    /// Takes the arguments, then the values of `captures`, and gives the roots.
    pub graph: Graph,
    pub captures: Vec<usize>,
    /// The tensors that make checks.
    pub checks: Vec<usize>,
    pub shapes: Vec<Shape>,
    pub fingerprints: Vec<u64>,
}

impl Prepared {
    pub fn new(listing: &Listing, arguments: &[Tensor], device: &Device) -> Result<Prepared> {
        Prepared::with_literals(listing, solve::shapes(listing)?, arguments, &Supplied::default(), device)
    }

    /// As [`new`](Prepared::new), where some literals are captured too.
    pub fn with_literals(
        listing: &Listing,
        shapes: Vec<Shape>,
        arguments: &[Tensor],
        supplied: &Supplied,
        device: &Device,
    ) -> Result<Prepared> {
        let fingerprints = solve::fingerprints(listing, &shapes);
        let is_given = |at: usize| {
            let node = listing.tensors[at].node();
            let is_current = |value: &Value| {
                matches!(node.operation, Operation::Data) || value.fingerprint == fingerprints[at]
            };
            listing.kept(at).is_some() || listing.has_value(at) && node.value.get().is_some_and(is_current)
        };
        let given: Vec<bool> = (0..listing.len()).map(is_given).collect();
        let lower::Lowered { graph, captures, checks, .. } =
            lower::lower(listing, &shapes, given, arguments, supplied, device)?;
        Ok(Prepared { graph, captures, checks, shapes, fingerprints })
    }

    /// The shape of each root, and its type.
    pub fn results(&self, listing: &Listing) -> Vec<(Shape, Type)> {
        let describe = |&root: &usize| (self.shapes[root].clone(), listing.tensors[root].ty());
        listing.roots.iter().map(describe).collect()
    }
}

/// The line of each tensor that makes checks, by its position in a listing.
#[derive(Default)]
pub(crate) struct Sites(SmallVec<[(usize, At); 4]>);

impl Sites {
    pub fn new(listing: &Listing, checks: &[usize]) -> Sites {
        Sites(checks.iter().map(|&at| (at, listing.tensors[at].node().at)).collect())
    }

    /// The error of a run that the line `caller` began. A failed check has the line that made it.
    pub fn blame(&self, error: einfach_kernels::Error, caller: At) -> Error {
        let site = match error {
            einfach_kernels::Error::Check { origin, .. } => self.0.iter().find(|site| site.0 == origin),
            _ => None,
        };
        Error::from(error).at(site.map_or(caller, |site| site.1)).also_at(caller)
    }
}

/// The cells of the listed tensors at `captures`.
pub(crate) fn captured<'a>(listing: &'a Listing, captures: &'a [usize]) -> impl Iterator<Item = Data> + 'a {
    captures.iter().filter_map(|&at| listing.data(at).cloned())
}
