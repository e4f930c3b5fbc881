//! The keys and values of the tokens that a decoder has seen.

use super::{Mask, attention};
use crate::IntoShape;
use crate::precision::narrowed;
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
    /// The length is known only on the device, so going past the capacity cannot be an `Err`: the result is NaN.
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
        let (at, len) = (self.len + new, self.len + dim(s));
        let [keys, values] = [(keys, k), (values, v)].map(|(stored, cells)| {
            put("..., [t] | h, d; s |; ..., s | h, d", stored, at, narrowed(cells.clone(), &stored))
        });
        let mixed = attention(q, &keys, &values, &mask.after(&self.len));
        (select(len <= dim(t), mixed, f64::NAN), Self { keys, values, len })
    }
}
