//! Scaled dot-product attention (Vaswani and others, 2017), and the multi-head layers around it.

use super::{KvCache, linear, rotary};
use crate::precision::narrowed;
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

    /// Query `s` sees the keys up to `t = start + s`, where `start` is a number or a scalar.
    pub fn causal_from(start: impl Into<Tensor>) -> Self {
        Self { start: Some(start.into()), ..Self::causal() }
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
    fn hide(&self, mut scores: Tensor) -> Tensor {
        if let Some(bias) = &self.bias {
            scores += bias;
        }
        if let Some(allowed) = &self.allowed {
            scores = select(allowed, scores, f64::NEG_INFINITY);
        }
        match &self.start {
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
    let scores = einsum("..., s | h, d; ..., t | h, d => ..., s | t -> h", q.widened(), k) / sqrt(dim(d));
    let weights = softmax("... | t -> ...", mask.hide(scores));
    let mixed = einsum("..., s | t -> h; ..., t | h, e => ..., s | h, e", weights, v);
    if matches!(mixed.dtype(), Ok(DType::F32)) { narrowed(mixed, q) } else { mixed }
}

/// The settings of a multi-head attention layer.
///
/// Its parameters are four [`linear`] maps of the model's width: `q_proj`, `k_proj`, `v_proj` and `out_proj`.
#[derive(Clone, Debug)]
pub struct Attention {
    width: usize,
    heads: usize,
    rotary_base: Option<f64>,
    mask: Mask,
}

#[op]
impl Attention {
    /// `heads` heads that share `width` channels, without a mask or positions.
    pub fn new(width: usize, heads: usize) -> Self {
        Self { width, heads, rotary_base: None, mask: Mask::none() }
    }

    /// Sets the mask.
    #[must_use]
    pub fn mask(self, mask: Mask) -> Self {
        Self { mask, ..self }
    }

    /// Gives queries and keys [`rotary`] positions. The usual base is 10,000.
    #[must_use]
    pub fn rotary(self, base: f64) -> Self {
        Self { rotary_base: Some(base), ..self }
    }

    /// Queries from `x`, and keys and values from `context`. Both start at the position `start`.
    #[track_caller]
    fn project(&self, p: &Params, x: &Tensor, context: &Tensor, start: &Tensor) -> [Tensor; 3] {
        let [q, k, v] = [("q_proj", x), ("k_proj", context), ("v_proj", context)].map(|(name, source)| {
            einsum("... | (h:{self.heads}, d) => ... | h, d", linear(&p.scope(name), source, self.width))
        });
        match self.rotary_base {
            Some(base) => [rotary(&q, start, base), rotary(&k, start, base), v],
            None => [q, k, v],
        }
    }

    #[track_caller]
    fn join(&self, p: &Params, heads: Tensor) -> Tensor {
        linear(&p.scope("out_proj"), &einsum("... | h, d => ... | (h, d)", heads), self.width)
    }
}

/// Multi-head attention of a sequence to itself.
///
/// ```
/// # use einfach::{nn::{Attention, Mask, self_attention}, prelude::*};
/// let (x, layer) = (ones("2, 5 | 16", DType::F32), Attention::new(16, 4).mask(Mask::causal()).rotary(1e4));
/// let p = Params::init(0, |p| self_attention(p, &x, &layer))?;
/// assert_eq!(self_attention(&p, &x, &layer).shape()?.to_string(), "2,5|16");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn self_attention(
    p: &Params,
    x: &Tensor<"..., s | c">,
    layer: &Attention,
) -> Tensor<"..., s | {layer.width}"> {
    cross_attention(p, x, x, layer)
}

/// Multi-head attention of the sequence `x` to the sequence `context`.
///
/// ```
/// # use einfach::{nn::{Attention, cross_attention}, prelude::*};
/// let (x, context, layer) = (ones("5 | 16", DType::F32), ones("9 | 6", DType::F32), Attention::new(16, 4));
/// let p = Params::init(0, |p| cross_attention(p, &x, &context, &layer))?;
/// assert_eq!(cross_attention(&p, &x, &context, &layer).shape()?.to_string(), "5|16");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn cross_attention(
    p: &Params,
    x: &Tensor<"..., s | c">,
    context: &Tensor<"..., t | m">,
    layer: &Attention,
) -> Tensor<"..., s | {layer.width}"> {
    let [q, k, v] = layer.project(p, x, context, &0.into());
    layer.join(p, attention(&q, &k, &v, &layer.mask))
}

/// Causal [`self_attention`] of new tokens to themselves and to those in `cache`, which they then join.
///
/// ```
/// # use einfach::{nn::{self, Attention, KvCache}, prelude::*};
/// let (token, layer) = (ones("1 | 16", DType::F32), Attention::new(16, 4));
/// let p = Params::init(0, |p| nn::self_attention(p, &token, &layer))?;
/// let (y, cache) = nn::cached_self_attention(&p, &token, &layer, KvCache::new("64 | 4, 4", DType::F32));
/// assert_eq!((y.shape()?.to_string(), cache.len().item::<i32>()?), ("1|16".into(), 1));
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn cached_self_attention(
    p: &Params,
    x: &Tensor<"..., s | c">,
    layer: &Attention,
    cache: KvCache,
) -> (Tensor<"..., s | {layer.width}">, KvCache) {
    let [q, k, v] = layer.project(p, x, x, cache.len());
    let (heads, cache) = cache.attend(&q, &k, &v, &layer.mask);
    (layer.join(p, heads), cache)
}
