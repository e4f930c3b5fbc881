//! The weights and the tokenizer, in the forms in which checkpoints are published.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use einfach::prelude::*;
use tokenizers::models::bpe::BPE;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{AddedToken, Tokenizer};

use super::Config;
use crate::checkpoint::Checkpoint;
use crate::text::whole_tokenizer;

/// The weights on `device`, in the type that the checkpoint has.
pub fn load_weights(checkpoint: &Checkpoint, config: &Config, device: &Device) -> Result<Params> {
    // A model that was saved with its head has the rest under `transformer`.
    let unprefixed =
        |(key, weight): (String, Tensor)| (key.trim_start_matches("transformer.").to_owned(), weight);
    let mut weights: BTreeMap<_, _> = checkpoint.weights()?.into_iter().map(unprefixed).collect();
    // Older checkpoints store each layer's causal mask.
    weights.retain(|key, _| !key.ends_with(".attn.bias") && !key.ends_with(".attn.masked_bias"));
    // Of two tied weights, a file may hold either or both.
    if config.tie_word_embeddings
        && let Some(head) = weights.remove("lm_head.weight")
    {
        weights.entry("wte.weight".into()).or_insert(head);
    }
    let next_layer = format!("h.{}.ln_1.weight", config.n_layer);
    ensure!(
        !weights.contains_key(&next_layer),
        "the checkpoint has `{next_layer}`, but `config.json` gives it only {} layers",
        config.n_layer
    );
    Ok(weights.into_iter().map(|(key, weight)| (key, weight.to(device))).collect())
}

/// Reads `tokenizer.json`, or else `vocab.json` and `merges.txt`.
pub fn load_tokenizer(checkpoint: &Checkpoint) -> Result<Tokenizer> {
    let path = checkpoint.first_of(&["tokenizer.json", "vocab.json"])?;
    let tokenizer = match path.ends_with("tokenizer.json") {
        true => whole_tokenizer(&path),
        false => byte_pair_tokenizer(&path, &checkpoint.first_of(&["merges.txt"])?),
    };
    tokenizer.map_err(|cause| anyhow!(cause)).with_context(|| format!("cannot read `{}`", path.display()))
}

fn byte_pair_tokenizer(vocabulary: &Path, merges: &Path) -> tokenizers::Result<Tokenizer> {
    let model = BPE::from_file(&vocabulary.to_string_lossy(), &merges.to_string_lossy()).build()?;
    let bytes = ByteLevel::default().add_prefix_space(false);
    let mut tokenizer = Tokenizer::new(model);
    tokenizer.with_pre_tokenizer(Some(bytes)).with_decoder(Some(bytes));
    tokenizer.add_special_tokens([AddedToken::from("<|endoftext|>", true)])?;
    Ok(tokenizer)
}
