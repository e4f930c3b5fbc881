//! The model. Parameters have the names of Hugging Face's checkpoints.

use einfach::nn::{KvCache, Mask, embedding, layer_norm};
use einfach::prelude::*;

use super::config::{Activation, Config};

/// The logits of the token that follows `tokens`, which follow those in `caches` and then join them.
#[op]
pub fn gpt2(
    p: &Params,
    config: &Config,
    tokens: &Tensor<"s |">,
    caches: Vec<KvCache>,
) -> (Tensor, Vec<KvCache>) {
    let order: Tensor<"s |"> = offsets();
    let mut x = embedding(&p.scope("wte"), tokens, config.vocab_size, config.n_embd).cast(DType::F32)
        + embedding(&p.scope("wpe"), &(caches[0].len() + order), config.n_positions, config.n_embd);
    let norm = |p: Params, x: &Tensor| layer_norm(&p, x, config.layer_norm_epsilon);
    let mut filled = Vec::new();
    for (layer, cache) in caches.into_iter().enumerate() {
        let p = p.scope("h").scope(layer);
        let (mixed, cache) = attention(&p.scope("attn"), config, layer, &norm(p.scope("ln_1"), &x), cache);
        x += mixed;
        x += mlp(&p.scope("mlp"), config, &norm(p.scope("ln_2"), &x));
        filled.push(cache);
    }
    let head = if config.tie_word_embeddings { "wte.weight" } else { "lm_head.weight" };
    let head: Tensor<"{config.n_embd} -> {config.vocab_size}"> = p.param(head);
    (head.apply(norm(p.scope("ln_f"), &x.slice(s![-1, ..]))), filled)
}

#[op]
fn attention(p: &Params, config: &Config, layer: usize, x: &Tensor, cache: KvCache) -> (Tensor, KvCache) {
    let qkv = linear(&p.scope("c_attn"), x, 3 * config.n_embd);
    let qkv = einsum("s | (part:3, h:{config.n_head}, d) => s | part, h, d", qkv);
    let [q, k, v] = [0, 1, 2].map(|part: usize| einsum("s | {part}, h, d => s | h, d", qkv));
    let (heads, cache) = cache.attend(&(q * config.attention_gain(layer)), &k, &v, &Mask::causal());
    (linear(&p.scope("c_proj"), &einsum("s | h, d => s | (h, d)", heads), config.n_embd), cache)
}

#[op]
fn mlp(p: &Params, config: &Config, x: &Tensor) -> Tensor {
    let hidden = linear(&p.scope("c_fc"), x, config.n_inner.unwrap_or(4 * config.n_embd));
    linear(&p.scope("c_proj"), &activate(config.activation_function, hidden), config.n_embd)
}

/// GPT-2 stores a weight as `[inputs, outputs]`, the transpose of `nn::linear`'s. It is read as it lies.
#[op]
fn linear(p: &Params, x: &Tensor<"s | i">, outputs: usize) -> Tensor<"s | {outputs}"> {
    let (weight, bias): (Tensor<"i, {outputs}">, Tensor<"{outputs}">) = (p.param("weight"), p.zeros("bias"));
    einsum("s | i; i, o => s | o", x, weight) + bias
}

fn activate(activation: Activation, x: Tensor) -> Tensor {
    match activation {
        Activation::GeluNew => gelu_tanh(x),
        Activation::Gelu => gelu(x),
        Activation::Relu => relu(x),
        Activation::Silu => silu(x),
        Activation::Tanh => tanh(x),
    }
}

/// A cache for each layer, with room for `positions` tokens.
pub fn empty_caches(config: &Config, positions: usize) -> Vec<KvCache> {
    let shape = format!("{positions} | {}, {}", config.n_head, config.head_width());
    (0..config.n_layer).map(|_| KvCache::new(&shape, DType::F32)).collect()
}
