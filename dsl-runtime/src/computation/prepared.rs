//! From a listing to a graph: solving its shapes, and lowering all that has no value yet.

use einfach_shape_inference::Shape;

use crate::data::Data;
use crate::graph::Graph;
use crate::listing::Listing;
use crate::node::{Op, Value};
use crate::{Result, Tensor, lower, solve};

/// The graph of a listing's roots.
pub(crate) struct Prepared {
    /// Takes the arguments, then the values of `captures`, and gives the roots.
    pub graph: Graph,
    pub captures: Vec<usize>,
    pub shapes: Vec<Shape>,
    pub fingerprints: Vec<u64>,
}

impl Prepared {
    pub fn new(listing: &Listing, arguments: &[Tensor]) -> Result<Prepared> {
        let shapes = solve::shapes(listing)?;
        let fingerprints = solve::fingerprints(listing, &shapes);
        let is_given = |at: usize| {
            let node = listing.tensors[at].node();
            let is_current =
                |value: &Value| matches!(node.op, Op::Data) || value.fingerprint == fingerprints[at];
            listing.has_value(at) && node.value.get().is_some_and(is_current)
        };
        let given: Vec<bool> = (0..listing.len()).map(is_given).collect();
        let lower::Lowered { graph, captures, .. } = lower::lower(listing, &shapes, &given, arguments)?;
        Ok(Prepared { graph, captures, shapes, fingerprints })
    }

    /// The shapes of the roots.
    pub fn result_shapes<'a>(&'a self, listing: &'a Listing) -> impl Iterator<Item = Shape> + 'a {
        listing.roots.iter().map(|&root| self.shapes[root].clone())
    }
}

/// The cells of the listed tensors at `captures`.
pub(crate) fn captured<'a>(listing: &'a Listing, captures: &'a [usize]) -> impl Iterator<Item = Data> + 'a {
    captures.iter().filter_map(|&at| listing.tensors[at].data().cloned())
}
