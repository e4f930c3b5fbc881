//! Keeps the arithmetic of layers and optimisers out of the half types.

use crate::{DType, Tensor};

/// `x` as f32 if it is f16 or bf16, whose squares and sums overflow or stall.
#[track_caller]
pub(crate) fn widened(x: &Tensor) -> Tensor {
    if is_half(x) { x.cast(DType::F32) } else { x.clone() }
}

/// `x` in the type of `like`, if that is a float type.
#[track_caller]
pub(crate) fn narrowed(x: Tensor, like: &Tensor) -> Tensor {
    match like.dtype() {
        Ok(dtype) if dtype.is_float() => x.cast(dtype),
        _ => x,
    }
}

fn is_half(x: &Tensor) -> bool {
    matches!(x.dtype(), Ok(DType::F16 | DType::BF16))
}
