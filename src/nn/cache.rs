//! The keys and values of the tokens that a decoder has seen.

use super::{Mask, attention};
use crate::IntoShape;
use crate::prelude::*;

/// Room for the keys and values of a fixed number of tokens, and how many there are.
///
/// Its shapes never change, so a [`jit`] function that decodes one token compiles once. Lent through
/// [`Jit::update`], it is written in place.
///
/// ```
/// # use einfach::{nn::{KvCache, Mask}, prelude::*};
/// let (qk, cache) = (zeros("1 | 1, 1", DType::F32), KvCache::new("8 | 1, 1", DType::F32));
/// let (_, cache) = cache.attend(&qk, &qk, &tensor!([[[2.0]]]), &Mask::none());
/// let (y, _) = cache.attend(&qk, &qk, &tensor!([[[6.0]]]), &Mask::none());
/// assert_eq!(y.to_vec::<f32>()?, [4.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct KvCache {
    keys: Tensor,
    values: Tensor,
    len: Tensor,
}

#[op]
impl KvCache {
    /// An empty cache whose keys and values each have the shape `..., capacity | heads, head width`.
    #[track_caller]
    pub fn new(shape: impl IntoShape, dtype: DType) -> Self {
        let empty = zeros(shape, dtype);
        Self { keys: empty.clone(), values: empty, len: scalar(0, DType::I32) }
    }

    /// The number of tokens so far, an i32 scalar. It is the position of the next one.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> &Tensor {
        &self.len
    }

    /// Appends `k` and `v`, and lets each of the queries attend to the keys up to its own, as far as `mask` allows.
    ///
    /// Going past the capacity is an error of the run, after which [`Jit::update`] leaves the cache as it was.
    #[track_caller]
    pub fn attend(
        self,
        q: &Tensor<"..., s | h, d">,
        k: &Tensor<"..., s | h, d">,
        v: &Tensor<"..., s | h, d">,
        mask: &Mask,
    ) -> (Tensor<"..., s | h, d">, Self) {
        let (keys, values): (Tensor<"..., t | h, d">, Tensor<"..., t | h, d">) = (self.keys, self.values);
        let new: Tensor<"s |"> = offsets().cast(DType::I32);
        let capacity = keys.shape().ok().and_then(|shape| shape.row(Batch).last().copied());
        let capacity = capacity.map_or("fewer".to_owned(), |tokens| tokens.to_string());
        let len = self.len + dim(s);
        let len = len.require(
            len <= dim(t),
            &format!("the cache is full: it would hold {{}} tokens, and has room for {capacity}"),
        );
        let at = len - dim(s) + new;
        let keys = put("..., [t] | h, d; s |; ..., s | h, d", keys, at, k);
        let values = put("..., [t] | h, d; s |; ..., s | h, d", values, at, v);
        let mixed = attention(q, &keys, &values, &mask.after(&self.len));
        (mixed, Self { keys, values, len })
    }
}
