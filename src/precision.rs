//! Keeps the arithmetic of layers and optimisers within the range and the digits of its type.

use crate::prelude::*;

/// Cells within this factor of 1 can be squared and summed, and differentiated, without overflow or underflow.
const ORDINARY: f64 = (1 << 30) as f64;

/// `x` in the type of `like`, if that is a float type.
#[track_caller]
pub(crate) fn narrowed(x: Tensor, like: &Tensor) -> Tensor {
    match (x.dtype(), like.dtype()) {
        (Ok(own), Ok(dtype)) if dtype.is_float() && own != dtype => x.cast(dtype),
        _ => x,
    }
}

/// The factor that brings cells of at most this size to the nearest ordinary one. It has no gradient.
#[op]
#[track_caller]
pub(crate) fn rescaling(size: &Tensor) -> Tensor {
    let size = stop_gradient(size);
    let ordinary = clamp(size, 1.0 / ORDINARY, ORDINARY);
    select((ordinary != size) & (size > 0) & is_finite(size), ordinary / size, 1.0)
}
