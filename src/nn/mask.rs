//! Which keys the queries of attention see.

use super::for_each_position;
use crate::prelude::*;
use crate::{Error, ErrorKind};

/// Which keys a query may see. A query that may see none gets zeros.
///
/// The tensors of a mask broadcast against the scores, which are `..., s | t -> h` for query `s`, key `t` and head `h`.
/// Each has an input axis, for the keys. A mask of a batch of sequences, `[batch, keys]`, goes to
/// [`padding`](Mask::padding).
///
/// ```
/// # use einfach::{nn::Mask, prelude::*};
/// let is_token = tensor!([[true, true, false]]);
/// let mask = Mask::causal().padding(is_token);
/// ```
#[derive(Clone, Debug, Default, Tree)]
pub struct Mask {
    #[tree(static)]
    is_causal: bool,
    #[tree(static)]
    window: Option<usize>,
    /// The position of the first query among the keys.
    start: Option<Tensor>,
    allowed: Option<Tensor>,
    bias: Option<Tensor>,
}

#[op]
impl Mask {
    /// Every query sees every key.
    pub fn none() -> Self {
        Self::default()
    }

    /// Query `s` sees the keys up to `t = s`.
    pub fn causal() -> Self {
        Self { is_causal: true, ..Self::default() }
    }

    /// Query `s` sees the keys up to `t = start + s`, where `start` is a number, a scalar, or one for each sequence.
    pub fn causal_from(start: impl Into<Tensor>) -> Self {
        Self { start: Some(start.into()), ..Self::causal() }
    }

    /// Also hides the keys that are `size` or more before a query's own position, so a causal one sees `size` at most.
    #[must_use]
    pub fn window(self, size: usize) -> Self {
        Self { window: Some(self.window.map_or(size, |other| other.min(size))), ..self }
    }

    /// Also hides the keys where `allowed`, which holds bools or integers, is false or zero.
    #[must_use]
    #[track_caller]
    pub fn allowing(self, allowed: impl Into<Tensor>) -> Self {
        let allowed = allowed.into();
        let allowed = match allowed.dtype() {
            Ok(dtype) if dtype.is_float() => {
                mistyped(format!("`allowing` takes bools, not {dtype}; `adding` takes floats"))
            }
            _ => over_keys(&allowed.cast(DType::Bool)),
        };
        Self { allowed: Some(self.allowed.into_iter().fold(allowed, |a, b| a & b)), ..self }
    }

    /// Also hides from all queries of a sequence its keys where `is_token` is false or zero. The dimensions of
    /// `is_token`, of any kinds, are those of the batch and then the keys.
    #[must_use]
    #[track_caller]
    pub fn padding(self, is_token: impl Into<Tensor>) -> Self {
        self.allowing(einsum("..., t | => ..., 0 | t ->", is_token.into().with_shape("..., _ |")))
    }

    /// Also adds `bias`, which holds floats, to the scores, as relative positions do.
    #[must_use]
    #[track_caller]
    pub fn adding(self, bias: impl Into<Tensor>) -> Self {
        let bias = bias.into();
        let bias = match bias.dtype() {
            Ok(dtype) if !dtype.is_float() => {
                mistyped(format!("`adding` takes floats, not {dtype}; `allowing` takes bools"))
            }
            _ => over_keys(&bias),
        };
        Self { bias: Some(self.bias.into_iter().fold(bias, |a, b| a + b)), ..self }
    }

    /// This mask, and causal from `start` as well.
    pub(super) fn after(&self, start: &Tensor) -> Self {
        Self { is_causal: true, start: Some(start.clone()), ..self.clone() }
    }

    #[track_caller]
    pub(super) fn hide(&self, mut scores: Tensor) -> Tensor {
        if let Some(bias) = &self.bias {
            scores += bias;
        }
        if let Some(allowed) = &self.allowed {
            scores = select(allowed, scores, f64::NEG_INFINITY);
        }
        let start = self.start.as_ref().map(for_each_position);
        if let Some(size) = self.window.and_then(|size| i32::try_from(size).ok()) {
            let first = start.clone().unwrap_or_else(|| 0.into()) + (1 - size);
            scores = triu_by("..., s | t -> ...", scores, first, f64::NEG_INFINITY);
        }
        match start {
            Some(start) => tril_by("..., s | t -> ...", scores, start, f64::NEG_INFINITY),
            None if self.is_causal => tril("..., s | t -> ...", scores, f64::NEG_INFINITY),
            None => scores,
        }
    }
}

#[track_caller]
fn mistyped(message: String) -> Tensor {
    Error::new(ErrorKind::Type, message).into()
}

/// `mask`, which would hide nothing or whole rows if it had no axis for the keys.
#[op]
#[track_caller]
fn over_keys(mask_of_scores: &Tensor<"... | keys -> ...">) -> Tensor {
    mask_of_scores.clone()
}
