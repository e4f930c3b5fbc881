//! The keys and values of the tokens that a decoder has seen.

use super::{Mask, attention, for_each_position, refused};
use crate::prelude::*;
use crate::{IntoShape, lenient};

/// Room for the keys and values of a fixed number of tokens, and how many there are.
///
/// Its shapes never change, so a [`jit`] function that decodes one token compiles once. Lent through
/// [`Jit::update`], it is written in place. A step costs what it holds, and on the CPU room that was never used takes
/// no memory.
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
    /// It may be of half precision, whatever the type of the queries.
    #[track_caller]
    pub fn new(shape: impl IntoShape, dtype: DType) -> Self {
        let empty = zeros(shape, dtype);
        Self { keys: empty.clone(), values: empty, len: scalar(0, DType::I32) }
    }

    /// The number of tokens so far, which is the position of the next one. It is an i32 scalar, unless
    /// [`rewind`](Self::rewind) has given each sequence its own.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> &Tensor {
        &self.len
    }

    /// The keys, with the room after them.
    pub fn keys(&self) -> &Tensor {
        &self.keys
    }

    /// The values, with the room after them.
    pub fn values(&self) -> &Tensor {
        &self.values
    }

    /// [Appends](Self::append) `k` and `v`, and lets each of the queries attend to the keys up to its own, as far as `mask` allows.
    #[track_caller]
    pub fn attend(
        self,
        q: &Tensor<"..., s | h, d">,
        k: &Tensor<"..., s | h, d">,
        v: &Tensor<"..., s | h, d">,
        mask: &Mask,
    ) -> (Tensor<"..., s | h, d">, Self) {
        let (mask, cache) = (mask.after(&self.len), self.append(k, v));
        (attention(q, &cache.keys, &cache.values, &mask), cache)
    }

    /// Adds the keys and values of new tokens. Their queries need [`Mask::causal_from`] the length before.
    ///
    /// Going past the capacity is an error of the run, after which [`Jit::update`] leaves the cache as it was.
    #[must_use]
    #[track_caller]
    pub fn append(self, k: &Tensor<"..., s | h, d">, v: &Tensor<"..., s | h, d">) -> Self {
        let (keys, values): (Tensor<"..., t | h, d">, Tensor<"..., t | h, d">) = (self.keys, self.values);
        let new: Tensor<"s |"> = offsets().cast(DType::I32);
        let capacity = keys.shape().ok().and_then(|shape| shape.row(Batch).last().copied());
        let capacity = capacity.map_or("fewer".to_owned(), |tokens| tokens.to_string());
        let len = self.len + dim(s);
        let len = len.require(
            len <= dim(t),
            &format!("the cache is full: it would hold {{}} tokens, and has room for {capacity}"),
        );
        let at: Tensor<"..., s |"> = stretch(for_each_position(&(len - dim(s))) + new);
        let keys = put("..., [t] | h, d; ..., s |; ..., s | h, d", keys, at, k);
        let values = put("..., [t] | h, d; ..., s |; ..., s | h, d", values, at, v);
        Self { keys, values, len }
    }

    /// Keeps only the first `len` tokens: one number for all sequences, or one for each. So prompts of unequal lengths
    /// are read together with padding at their ends, and then rewound to their own lengths.
    ///
    /// A length past the present one is an error of the run. No gradient passes through.
    #[must_use]
    #[track_caller]
    pub fn rewind(self, len: impl Into<Tensor>) -> Self {
        let len: Tensor<"... |"> = len.into() + zeros_like(self.len);
        if len.dtype().is_ok_and(|dtype| !dtype.is_integer()) {
            return self.map(|_| refused("the length of a cache is an integer".into()));
        }
        let is_held = (len >= 0) & (len <= self.len);
        let len = len
            .require(is_held, "a cache cannot be rewound to {} tokens: it does not hold that many")
            .cast(DType::I32);
        // A weight of 0 would not hide a value that is NaN, so the dropped ones are cleared, at the cost of their number.
        let (values, _) = while_loop(
            (stop_gradient(self.values), self.len + zeros_like(len)),
            |(_, end)| (end > len).any(),
            |(values, end)| (cleared(&values, &select(end > len, end - 1, -1)), maximum(end - 1, len)),
        );
        Self { keys: self.keys, values, len }
    }
}

/// Zeros at one position of each sequence, or at none for −1.
#[op]
#[track_caller]
fn cleared(values: &Tensor<"..., t | h, d">, at: &Tensor) -> Tensor {
    let at: Tensor<"... |"> = stretch(at);
    lenient::put("..., [t] | h, d; ... |;", values, at, 0)
}
