//! Scaled dot-product attention (Vaswani and others, 2017).

use super::{Mask, dropout, refused};
use crate::precision::narrowed;
use crate::prelude::*;

/// How the products of queries and keys become weights. By default that is the softmax of `q · k / sqrt(d)`.
#[derive(Clone, Debug, Default)]
pub struct Scoring {
    scale: Option<f64>,
    soft_cap: Option<f64>,
    dropout: Option<(Key, f64)>,
}

#[op]
impl Scoring {
    /// Multiplies the products by `scale`, in place of `1 / sqrt(d)`.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Keeps the scores within `cap` of 0, as `cap * tanh(score / cap)`, before the mask.
    #[must_use]
    pub fn soft_cap(self, cap: f64) -> Self {
        Self { soft_cap: Some(cap), ..self }
    }

    /// Applies [`dropout`] to the weights.
    #[must_use]
    pub fn dropout(self, key: &Key, rate: f64) -> Self {
        Self { dropout: Some((key.clone(), rate)), ..self }
    }

    /// `width` is that of a head.
    #[track_caller]
    fn weights(&self, products: Tensor, width: Tensor, mask: &Mask) -> Tensor {
        let scores = match self.scale {
            None => products / sqrt(width),
            Some(scale) if scale.is_finite() => products * scale,
            Some(scale) => return refused(format!("the scale of attention is finite, not {scale}")),
        };
        let scores = match self.soft_cap {
            None => scores,
            Some(cap) if cap > 0.0 && cap.is_finite() => tanh(scores / cap) * cap,
            Some(cap) => return refused(format!("a soft cap is finite and above 0, not {cap}")),
        };
        let weights = softmax("... | t -> ...", mask.hide(scores));
        match &self.dropout {
            Some((key, rate)) => dropout(key, &weights, *rate),
            None => weights,
        }
    }
}

/// For each query and head, the mean of the values, weighted by the softmax of `q · k / sqrt(d)`.
/// The scores and their softmax are in f32 or better.
///
/// ```
/// # use einfach::{nn::{Mask, attention}, prelude::*};
/// let (qk, v) = (zeros("2 | 1, 4", DType::F32), tensor!([[[2.0]], [[6.0]]]));
/// assert_eq!(attention(&qk, &qk, &v, &Mask::causal()).to_vec::<f32>()?, [2.0, 4.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn attention(
    q: &Tensor<"..., s | h, d">,
    k: &Tensor<"..., t | h, d">,
    v: &Tensor<"..., t | h, e">,
    mask: &Mask,
) -> Tensor<"..., s | h, e"> {
    attention_with(q, k, v, mask, &Scoring::default())
}

#[op]
#[track_caller]
pub(super) fn attention_with(
    q: &Tensor<"..., s | h, d">,
    k: &Tensor,
    v: &Tensor,
    mask: &Mask,
    scoring: &Scoring,
) -> Tensor {
    let products = einsum("..., s | h, d; ..., t | h, d => ..., s | t -> h", q.widened(), k);
    let weights = scoring.weights(products, dim(d), mask);
    in_type_of(q, einsum("..., s | t -> h; ..., t | h, e => ..., s | h, e", weights, v))
}

/// As [`attention`], with a [`Scoring`], and where each of the `g` heads of keys and values serves `r` consecutive heads of
/// queries. The scores, which the tensors of a mask broadcast against, are `..., s | t -> g, r`.
///
/// ```
/// # use einfach::{nn::{Mask, Scoring, grouped_attention}, prelude::*};
/// let (q, k, v) = (zeros("1 | 4, 8", DType::F32), zeros("1 | 2, 8", DType::F32), tensor!([[[2.0], [6.0]]]));
/// let mixed = grouped_attention(&q, &k, &v, &Mask::none(), &Scoring::default().soft_cap(50.0));
/// assert_eq!(mixed.to_vec::<f32>()?, [2.0, 2.0, 6.0, 6.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn grouped_attention(
    q: &Tensor<"..., s | h, d">,
    k: &Tensor<"..., t | g, d">,
    v: &Tensor<"..., t | g, e">,
    mask: &Mask,
    scoring: &Scoring,
) -> Tensor<"..., s | h, e"> {
    let products = einsum("..., s | (g, r), d; ..., t | g, d => ..., s | t -> g, r", q.widened(), k);
    let weights = scoring.weights(products, dim(d), mask);
    in_type_of(q, einsum("..., s | t -> g, r; ..., t | g, e => ..., s | (g, r), e", weights, v))
}

#[track_caller]
fn in_type_of(q: &Tensor, mixed: Tensor) -> Tensor {
    if matches!(mixed.dtype(), Ok(DType::F32)) { narrowed(mixed, q) } else { mixed }
}
