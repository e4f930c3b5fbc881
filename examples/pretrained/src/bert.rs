//! BERT, with the names of `transformers`.

use anyhow::{Result, ensure};
use einfach::nn::{self, Mask};
use einfach::prelude::*;
use serde::Deserialize;

use crate::checkpoint::Checkpoint;

/// What `config.json` says.
#[derive(Clone, Copy, Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub max_position_embeddings: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_hidden_layers: usize,
    layer_norm_eps: f64,
}

/// The settings of a checkpoint, and the weights of its encoder in `f32`.
pub fn load(checkpoint: &Checkpoint) -> Result<(Config, Params)> {
    let all: serde_json::Value = checkpoint.config()?;
    for (key, wanted) in
        [("model_type", "bert"), ("hidden_act", "gelu"), ("position_embedding_type", "absolute")]
    {
        ensure!(
            all.get(key).is_none_or(|it| it == wanted),
            "`{key}` is {} in `config.json`, and not \"{wanted}\"",
            all[key]
        );
    }
    let weights = checkpoint.weights()?.into_iter().filter_map(|(name, weight)| {
        // A model that was saved with a head has the rest under `bert`, and older ones have other names for a norm's.
        let name = name
            .trim_start_matches("bert.")
            .replace("Norm.gamma", "Norm.weight")
            .replace("Norm.beta", "Norm.bias");
        let is_used =
            name.starts_with("encoder.") || name.starts_with("embeddings.") && !name.ends_with("_ids");
        is_used.then(|| (name, weight.cast(DType::F32)))
    });
    Ok((checkpoint.config()?, weights.collect()))
}

/// A vector for each text: the mean of those of its tokens.
#[op]
pub fn encode(
    p: &Params,
    config: Config,
    tokens: &Tensor<"b, s |">,
    is_token: &Tensor<"b, s |">,
) -> Tensor<"b | c"> {
    let table = |name: &str| p.param(format!("embeddings.{name}_embeddings.weight"));
    let words = take("[v], c; b, s | => b, s | c", table("word"), tokens);
    let order: Tensor<"s |"> = offsets();
    let places =
        take("[p], c; s | => s | c", table("position"), order) + table("token_type").slice(s![0, ..]);
    let mut x = nn::layer_norm(&p.scope("embeddings.LayerNorm"), &(words + places), config.layer_norm_eps);
    for layer in 0..config.num_hidden_layers {
        x = block(&p.scope("encoder.layer").scope(layer), config, &x, is_token);
    }
    sum("b, s | c => b | c", select(is_token, x, 0)) / sum("b, s | => b |", is_token)
}

#[op]
fn block(p: &Params, config: Config, x: &Tensor<"b, s | c">, is_token: &Tensor) -> Tensor<"b, s | c"> {
    let Config { hidden_size, num_attention_heads: heads, .. } = config;
    let [q, k, v] = ["query", "key", "value"].map(|name| {
        einsum(
            "b, s | (h:{heads}, d) => b, s | h, d",
            nn::linear(&p.scope("attention.self").scope(name), x, hidden_size),
        )
    });
    let attended =
        einsum("b, s | h, d => b, s | (h, d)", nn::attention(&q, &k, &v, &Mask::none().padding(is_token)));
    let added = |p: Params, x: &Tensor, y: &Tensor| {
        nn::layer_norm(
            &p.scope("LayerNorm"),
            &(x + nn::linear(&p.scope("dense"), y, hidden_size)),
            config.layer_norm_eps,
        )
    };
    let x = added(p.scope("attention.output"), x, &attended);
    added(
        p.scope("output"),
        &x,
        &gelu(nn::linear(&p.scope("intermediate.dense"), &x, config.intermediate_size)),
    )
}
