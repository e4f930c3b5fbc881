//! What `config.json` says about a GPT-2.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::checkpoint::{Checkpoint, Ids};

/// The sizes and variants of a model. What the file leaves out is as in the smallest GPT-2.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Config {
    model_type: String,
    pub vocab_size: usize,
    #[serde(alias = "max_position_embeddings")]
    pub n_positions: usize,
    pub n_embd: usize,
    pub n_layer: usize,
    pub n_head: usize,
    pub n_inner: Option<usize>,
    pub activation_function: Activation,
    pub layer_norm_epsilon: f64,
    pub scale_attn_weights: bool,
    pub scale_attn_by_inverse_layer_idx: bool,
    pub tie_word_embeddings: bool,
    pub bos_token_id: Option<u32>,
    eos_token_id: Option<Ids>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    #[serde(alias = "gelu_pytorch_tanh", alias = "gelu_fast")]
    GeluNew,
    Gelu,
    Relu,
    #[serde(alias = "swish")]
    Silu,
    Tanh,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            model_type: "gpt2".into(),
            vocab_size: 50257,
            n_positions: 1024,
            n_embd: 768,
            n_layer: 12,
            n_head: 12,
            n_inner: None,
            activation_function: Activation::GeluNew,
            layer_norm_epsilon: 1e-5,
            scale_attn_weights: true,
            scale_attn_by_inverse_layer_idx: false,
            tie_word_embeddings: true,
            bos_token_id: Some(50256),
            eos_token_id: Some(Ids::One(50256)),
        }
    }
}

impl Config {
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let config: Self = checkpoint.config()?;
        let Self { model_type, n_embd, n_head, n_layer, .. } = &config;
        ensure!(model_type == "gpt2", "`config.json` describes a `{model_type}` model, not a `gpt2`");
        ensure!(
            (1..=1000).contains(n_layer),
            "`config.json` has {n_layer} layers, and 1 to 1000 are allowed"
        );
        ensure!(
            *n_embd > 0 && n_embd.is_multiple_of(*n_head),
            "in `config.json`, a width of {n_embd} does not split into {n_head} heads"
        );
        Ok(config)
    }

    pub fn head_width(&self) -> usize {
        self.n_embd / self.n_head
    }

    /// What a layer's attention scores are multiplied by, besides the usual `1 / sqrt(d)`.
    pub fn attention_gain(&self, layer: usize) -> f64 {
        let gain = if self.scale_attn_weights { 1.0 } else { (self.head_width() as f64).sqrt() };
        if self.scale_attn_by_inverse_layer_idx { gain / (layer + 1) as f64 } else { gain }
    }

    pub fn ends_text(&self, token: u32) -> bool {
        self.eos_token_id.as_ref().is_some_and(|ids| ids.all().contains(&token))
    }

    /// How many tokens the model reads while it adds `count` to `prompt`, if they fit its context.
    pub fn positions(&self, prompt: &[u32], count: usize) -> Result<usize> {
        let (length, context) = (prompt.len(), self.n_positions);
        ensure!(length > 0, "the prompt is empty, and the model has no token that starts a text");
        ensure!(length <= context, "the prompt has {length} tokens, but the model's context holds {context}");
        // The last token is written and never read.
        let room = context - length + 1;
        ensure!(
            count <= room,
            "after a prompt of {length} tokens, a context of {context} leaves room for {room} more, not {count}"
        );
        let largest = prompt.iter().copied().max().unwrap_or_default();
        ensure!(
            (largest as usize) < self.vocab_size,
            "the tokenizer gives the token {largest}, but the model has only {}",
            self.vocab_size
        );
        Ok(length + count.saturating_sub(1))
    }
}
