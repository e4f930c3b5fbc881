//! Linear maps, embeddings and dropout.

use super::refused;
use crate::prelude::*;

/// `weight.apply(x) + bias`. The parameters are `weight`, of dimensions `[outputs, i]`, and `bias`.
///
/// A map between several axes is `p.param("weight").apply(x)`.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let x = ones("5 | 3", DType::F32);
/// let p = Params::init(0, |p| nn::linear(p, &x, 2))?;
/// assert_eq!(nn::linear(&p, &x, 2).shape()?.to_string(), "5|2");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn linear(p: &Params, x: &Tensor<"... | i">, outputs: usize) -> Tensor<"... | {outputs}"> {
    let weight: Tensor<"i -> {outputs}"> = p.param("weight");
    let bias: Tensor<"{outputs}"> = p.zeros("bias");
    weight.apply(x) + bias
}

/// As [`linear`], with only a `weight`.
#[op]
#[track_caller]
pub fn linear_without_bias(p: &Params, x: &Tensor<"... | i">, outputs: usize) -> Tensor<"... | {outputs}"> {
    let weight: Tensor<"i -> {outputs}"> = p.param("weight");
    weight.apply(x)
}

/// Looks up a row for each of `ids`, whose axes are all batch axes. The parameter is `weight`, of dimensions
/// `[vocabulary, width]` and drawn from a standard normal. Its kinds are `width -> vocabulary`, so a model with
/// tied weights gets its logits from `p.param("weight").apply(x)`.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let ids = tensor!([[3, 1, 4]]);
/// let p = Params::init(0, |p| nn::embedding(p, &ids, 10, 8))?;
/// assert_eq!(nn::embedding(&p, &ids, 10, 8).shape()?.to_string(), "1,3|8");
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn embedding(
    p: &Params,
    ids: &Tensor<"... |">,
    vocabulary: usize,
    width: usize,
) -> Tensor<"... | {width}"> {
    let table: Tensor<"{width} -> {vocabulary}"> = p.param_with("weight", Init::normal(1.0));
    take("c -> [v]; ... | => ... | c", table, ids)
}

/// Sets each cell to zero with probability `rate`, and scales the others so that the mean stays.
/// A rate of 0 gives `x` itself, which is how to turn it off for evaluation.
///
/// ```
/// # use einfach::{nn, prelude::*};
/// let kept = nn::dropout(&Key::new(7), &ones([100], DType::F32), 0.5).to_vec::<f32>()?;
/// assert!(kept.contains(&0.0) && kept.iter().all(|&cell| cell == 0.0 || cell == 2.0));
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn dropout(key: &Key, x: &Tensor<"... | ... -> ...">, rate: f64) -> Tensor<"... | ... -> ..."> {
    match rate {
        0.0 => x.clone(),
        1.0 => select(false, x, 0),
        0.0..1.0 => {
            let keep: Tensor<"... | ... -> ..."> = bernoulli(key, .., 1.0 - rate);
            select(keep, x * (1.0 - rate).recip(), 0.0)
        }
        _ => refused(format!("the rate of dropout is between 0 and 1, not {rate}")),
    }
}
