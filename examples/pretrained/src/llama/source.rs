//! Where a model comes from, and its weights under one set of names.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use einfach::files::Gguf;
use einfach::prelude::*;

use super::Config;
use crate::checkpoint::Checkpoint;

/// Each layer's name in the hub's files, and in GGUF.
const LAYERS: [(&str, &str); 12] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

pub enum Source {
    Gguf(Gguf),
    Hub(Checkpoint),
}

impl Source {
    /// A GGUF file, a folder, or a name on the hub.
    pub fn new(model: &Path) -> Result<Source> {
        match model.is_file() || model.extension().is_some_and(|extension| extension == "gguf") {
            true => Ok(Source::Gguf(Gguf::open(model)?)),
            false => Ok(Source::Hub(Checkpoint::new(model)?)),
        }
    }

    pub fn config(&self) -> Result<Config> {
        match self {
            Source::Gguf(file) => Config::from_gguf(file),
            Source::Hub(checkpoint) => Config::from_json(checkpoint.config()?),
        }
    }

    /// The weights on `device`, as the files have them. A tensor that the model would not use is refused.
    pub fn weights(&self, config: &mut Config, device: &Device) -> Result<Params> {
        let mut weights = match self {
            Source::Gguf(file) => file.load()?,
            Source::Hub(checkpoint) => {
                let mut weights = renamed(checkpoint.weights()?);
                if config.tie_word_embeddings {
                    let head = weights.remove("output.weight");
                    head.into_iter()
                        .for_each(|head| _ = weights.entry("token_embd.weight".into()).or_insert(head));
                }
                ensure!(
                    config.tie_word_embeddings || weights.contains_key("output.weight"),
                    "the checkpoint has no `lm_head.weight`, and `config.json` does not tie it to the embedding"
                );
                weights
            }
        };
        config.rope_divisors = weights.remove("rope_freqs.weight").map(|divisors| divisors.to(device));
        for name in weights.keys() {
            let (block, rest) = in_block(name, "blk.").unwrap_or((0, name));
            let is_used = |&(_, layer): &(&str, &str)| match rest.strip_prefix(layer) {
                Some(".bias") => layer.contains('_') && !layer.ends_with("norm") && layer != "token_embd",
                kind => kind.is_some_and(|kind| kind == ".weight" || kind.starts_with(".weight.quantized.")),
            };
            if block >= config.num_hidden_layers || !LAYERS.iter().any(is_used) {
                bail!("the checkpoint has `{}`, which this model does not implement", name.escape_debug());
            }
        }
        let last = format!("blk.{}.attn_norm.weight", config.num_hidden_layers - 1);
        ensure!(
            weights.contains_key(&last),
            "the checkpoint has fewer than its {} layers",
            config.num_hidden_layers
        );
        Ok(weights.into_iter().map(|(name, weight)| (name, weight.to(device))).collect())
    }
}

/// The number of the block that a name is in, and the rest of it.
fn in_block<'a>(name: &'a str, prefix: &str) -> Option<(usize, &'a str)> {
    let (number, rest) = name.strip_prefix(prefix)?.split_once('.')?;
    Some((number.parse().ok()?, rest))
}

fn renamed(weights: BTreeMap<String, Tensor>) -> BTreeMap<String, Tensor> {
    let rename = |name: String| {
        let (block, rest) = in_block(&name, "model.layers.")
            .map_or((String::new(), &*name), |it| (format!("blk.{}.", it.0), it.1));
        let known =
            LAYERS.iter().find_map(|(hub, own)| Some(format!("{block}{own}{}", rest.strip_prefix(hub)?)));
        known.unwrap_or(name)
    };
    // Older checkpoints store the speeds of rotation, which follow from the settings.
    let weights = weights.into_iter().filter(|(name, _)| !name.ends_with("rotary_emb.inv_freq"));
    weights.map(|(name, weight)| (rename(name), weight)).collect()
}
