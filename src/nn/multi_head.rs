//! Layers of multi-head attention.

use super::attention::attention_with;
use super::{KvCache, Mask, Rotary, Scoring, grouped_attention, linear, linear_without_bias, refused};
use crate::prelude::*;

/// The settings of a multi-head attention layer.
///
/// Its parameters are four [`linear`] maps: `q_proj`, `k_proj`, `v_proj` and `out_proj`.
#[derive(Clone, Debug)]
pub struct Attention {
    width: usize,
    heads: usize,
    key_heads: usize,
    has_bias: bool,
    rotary: Option<Rotary>,
    scoring: Scoring,
    mask: Mask,
}

#[op]
impl Attention {
    /// `heads` heads that share `width` channels, without a mask or positions.
    pub fn new(width: usize, heads: usize) -> Self {
        Self {
            width,
            heads,
            key_heads: heads,
            has_bias: true,
            rotary: None,
            scoring: Scoring::default(),
            mask: Mask::none(),
        }
    }

    /// Sets the mask.
    #[must_use]
    pub fn mask(self, mask: Mask) -> Self {
        Self { mask, ..self }
    }

    /// Gives queries and keys [`rotary`](super::rotary()) positions. The usual base is 10,000.
    #[must_use]
    pub fn rotary(self, base: f64) -> Self {
        self.positions(Rotary::new(base))
    }

    /// As [`rotary`](Self::rotary), with more settings.
    #[must_use]
    pub fn positions(self, rotary: Rotary) -> Self {
        Self { rotary: Some(rotary), ..self }
    }

    /// Gives keys and values fewer heads, as in [`grouped_attention`].
    #[must_use]
    pub fn key_heads(self, key_heads: usize) -> Self {
        Self { key_heads, ..self }
    }

    /// Sets the scale, the soft cap and the dropout.
    #[must_use]
    pub fn scoring(self, scoring: Scoring) -> Self {
        Self { scoring, ..self }
    }

    /// Leaves out the biases of the four maps.
    #[must_use]
    pub fn without_bias(self) -> Self {
        Self { has_bias: false, ..self }
    }

    #[track_caller]
    fn linear(&self, p: &Params, x: &Tensor, outputs: usize) -> Tensor {
        if self.has_bias { linear(p, x, outputs) } else { linear_without_bias(p, x, outputs) }
    }

    /// Queries from `x`, and keys and values from `context`. Both start at the position `start`.
    #[track_caller]
    fn project(&self, p: &Params, x: &Tensor, context: &Tensor, start: &Tensor) -> [Tensor; 3] {
        let Self { width, heads: all, key_heads, .. } = *self;
        let sources = [("q_proj", x, all), ("k_proj", context, key_heads), ("v_proj", context, key_heads)];
        let [q, k, v] = sources.map(|(name, source, heads)| {
            if key_heads != all && (all == 0 || !all.is_multiple_of(key_heads)) {
                return refused(format!(
                    "the heads of keys divide the {all} of queries, and {key_heads} does not"
                ));
            }
            let outputs = if heads == all { width } else { width / all * heads };
            einsum("... | (h:{heads}, d) => ... | h, d", self.linear(&p.scope(name), source, outputs))
        });
        match &self.rotary {
            Some(rotary) => [rotary.turn(&q, start), rotary.turn(&k, start), v],
            None => [q, k, v],
        }
    }

    #[track_caller]
    fn attend(&self, q: &Tensor, k: &Tensor, v: &Tensor, mask: &Mask) -> Tensor {
        if self.key_heads == self.heads {
            attention_with(q, k, v, mask, &self.scoring)
        } else {
            grouped_attention(q, k, v, mask, &self.scoring)
        }
    }

    #[track_caller]
    fn join(&self, p: &Params, heads: Tensor) -> Tensor {
        self.linear(&p.scope("out_proj"), &einsum("... | h, d => ... | (h, d)", heads), self.width)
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
    layer.join(p, layer.attend(&q, &k, &v, &layer.mask))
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
    let (mask, cache) = (layer.mask.after(cache.len()), cache.append(&k, &v));
    (layer.join(p, layer.attend(&q, cache.keys(), cache.values(), &mask)), cache)
}
