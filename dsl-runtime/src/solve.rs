//! Finding the shapes that tensors do not know at once.

use std::hash::{DefaultHasher, Hash, Hasher};

use einfach_shape_inference::Shape;

use crate::listing::Listing;
use crate::{Error, ErrorKind, Result};

/// The shape of every listed tensor.
pub(crate) fn shapes(listing: &Listing) -> Result<Vec<Shape>> {
    let mut shapes: Vec<Shape> = Vec::with_capacity(listing.len());
    for (at, tensor) in listing.tensors.iter().enumerate() {
        let (op, operands) = (tensor.op(), listing.operands(at).iter().map(|&operand| &shapes[operand]));
        let shape = match tensor.known().shape() {
            Some(shape) => Ok(Some(shape.clone())),
            None => op.closed_shape(&op.rule(), &operands.collect::<Vec<_>>()),
        };
        let shape = shape
            .and_then(|shape| shape.ok_or_else(|| Error::new(ErrorKind::Shape, "nothing fixes its shape")));
        shapes.push(shape.map_err(|error| op.explain(error).at(tensor.node().at))?);
    }
    Ok(shapes)
}

/// For each tensor, a digest of the shapes that the solver chose in its history. See [`Value`](crate::node::Value).
pub(crate) fn fingerprints(listing: &Listing, shapes: &[Shape]) -> Vec<u64> {
    let mut fingerprints = vec![0; listing.len()];
    for at in (0..listing.len()).filter(|&at| listing.tensors[at].known().closed().is_none()) {
        let mut hasher = DefaultHasher::new();
        shapes[at].hash(&mut hasher);
        listing.operands(at).iter().for_each(|&operand| hasher.write_u64(fingerprints[operand]));
        fingerprints[at] = hasher.finish();
    }
    fingerprints
}
