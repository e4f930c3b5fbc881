//! The model. Parameters have the names of GGUF files, and any weight may be quantised.

use einfach::nn::{self, KvCache, Mask, Scoring};
use einfach::prelude::*;

use super::Config;

/// The logits of the token that follows `tokens`, which follow those in `caches` and then join them.
#[op]
pub fn llama(
    p: &Params,
    config: &Config,
    tokens: &Tensor<"s |">,
    caches: Vec<KvCache>,
) -> (Tensor, Vec<KvCache>) {
    let norm = |p: Params, x: &Tensor| nn::rms_norm(&p, x, config.rms_norm_eps);
    let mut x =
        nn::embedding(&p.scope("token_embd"), tokens, config.vocab_size, config.hidden_size).cast(DType::F32);
    let (start, mut filled) = (caches[0].len().clone(), Vec::new());
    for (layer, cache) in caches.into_iter().enumerate() {
        let p = p.scope("blk").scope(layer);
        let (mixed, cache) = attention(&p, config, &norm(p.scope("attn_norm"), &x), &start, cache);
        x += mixed;
        x += mlp(&p, config, &norm(p.scope("ffn_norm"), &x));
        filled.push(cache);
    }
    let head = if p.contains("output.weight") { "output" } else { "token_embd" };
    (linear(&p.scope(head), &norm(p.scope("output_norm"), &x.slice(s![-1, ..])), config.vocab_size), filled)
}

#[op]
fn attention(p: &Params, config: &Config, x: &Tensor, start: &Tensor, cache: KvCache) -> (Tensor, KvCache) {
    let heads = |name: &str, count: usize| {
        einsum("s | (h:{count}, d) => s | h, d", linear(&p.scope(name), x, count * config.head_width()))
    };
    let q = config.rotary().turn(&heads("attn_q", config.num_attention_heads), start);
    let k = config.rotary().turn(&heads("attn_k", config.key_heads()), start);
    let cache = cache.append(&k, &heads("attn_v", config.key_heads()));
    let mask = config.window().into_iter().fold(Mask::causal_from(start), Mask::window);
    let mixed = nn::grouped_attention(&q, cache.keys(), cache.values(), &mask, &Scoring::default());
    (linear(&p.scope("attn_output"), &einsum("s | h, d => s | (h, d)", mixed), config.hidden_size), cache)
}

#[op]
fn mlp(p: &Params, config: &Config, x: &Tensor) -> Tensor {
    let [gate, up] = ["ffn_gate", "ffn_up"].map(|name| linear(&p.scope(name), x, config.intermediate_size));
    linear(&p.scope("ffn_down"), &(silu(gate) * up), config.hidden_size)
}

fn linear(p: &Params, x: &Tensor, outputs: usize) -> Tensor {
    if p.contains("bias") { nn::linear(p, x, outputs) } else { nn::linear_without_bias(p, x, outputs) }
}

/// A cache for each layer, with room for `positions` tokens.
pub fn empty_caches(config: &Config, positions: usize, dtype: DType) -> Vec<KvCache> {
    let shape = format!("{positions} | {}, {}", config.key_heads(), config.head_width());
    (0..config.num_hidden_layers).map(|_| KvCache::new(&shape, dtype)).collect()
}
