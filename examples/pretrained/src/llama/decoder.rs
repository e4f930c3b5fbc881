//! Running the model on a text that grows, and choosing its next token.

use anyhow::{Result, ensure};
use einfach::nn::KvCache;
use einfach::prelude::*;

use super::{Config, empty_caches, llama};

/// The most tokens that are read at once, which bounds the memory of a long prompt.
const CHUNK: usize = 512;

/// The model, and the tokens whose keys and values it holds.
pub struct Decoder {
    step: Jit<(Vec<KvCache>, Tensor), (Vec<KvCache>, Tensor)>,
    caches: Vec<KvCache>,
    held: Vec<u32>,
    context: usize,
}

impl Decoder {
    /// With room for `context` tokens, in caches of the type `cache`, on the device of `params`.
    pub fn new(
        params: Params,
        config: Config,
        context: usize,
        cache: DType,
        device: &Device,
    ) -> Result<Self> {
        let caches = empty_caches(&config, context, cache);
        let caches = if *device == Device::cpu() { caches } else { caches.to(device) }.eval()?;
        let step = jit(move |(caches, tokens): (Vec<KvCache>, Tensor)| {
            let (logits, caches) = llama(&params, &config, &tokens, caches);
            (caches, logits)
        });
        Ok(Self { step, caches, held: Vec::new(), context })
    }

    /// The most tokens of a text.
    pub fn context(&self) -> usize {
        self.context
    }

    /// Forgets every token but the first `kept`.
    pub fn rewind(&mut self, kept: usize) -> Result<()> {
        if kept < self.held.len() {
            let caches = std::mem::take(&mut self.caches).into_iter();
            self.caches = Vec::from_iter(caches.map(|cache| cache.rewind(kept))).eval()?;
            self.held.truncate(kept);
        }
        Ok(())
    }

    /// The logits of the token after `text`. Only the tokens from the first that differs from the last text's are read.
    pub fn logits(&mut self, text: &[u32]) -> Result<Tensor> {
        ensure!(!text.is_empty(), "there is no token to continue from");
        let (count, context) = (text.len(), self.context);
        ensure!(
            count <= context,
            "the context is full: the text has {count} tokens, and `--context` is {context}"
        );
        let kept = self.held.iter().zip(&text[..count - 1]).take_while(|(held, new)| held == new).count();
        self.rewind(kept)?;
        let mut logits = None;
        for chunk in text[kept..].chunks(CHUNK) {
            let tokens = Tensor::from_vec(
                chunk.iter().map(|&id| i64::from(id)).collect(),
                format!("{} |", chunk.len()),
            );
            logits = Some(self.step.update(&mut self.caches, tokens)?);
            self.held.extend(chunk);
        }
        Ok(logits.expect("the last token is always read"))
    }
}

/// Chooses a token from logits.
pub struct Sampler {
    choose: Jit<(Key, Tensor), (Key, Tensor)>,
    key: Key,
}

impl Sampler {
    /// It draws from the `top_k` likeliest tokens, and of those from the fewest that have `top_p` of the probability.
    /// At a temperature of 0 it takes the likeliest.
    #[op]
    pub fn new(temperature: f64, count: usize, top_p: f64, seed: u64) -> Sampler {
        let choose = jit(move |(key, logits): (Key, Tensor<"v">)| {
            let logits = logits.require(!is_nan(logits), "a logit is {}, so the model's weights are damaged");
            if temperature == 0.0 {
                return (key, argmax("v", logits));
            }
            let ((next, key), (best, tokens)) = (key.split(), top_k("v", logits, count.min(v)));
            let odds = softmax("k", (best - best.max()) / temperature);
            let odds = select(cumsum("k", odds) - odds < top_p, odds, 0.0);
            (next, take("[k]; =>", tokens, categorical_probs("k", key, odds)))
        });
        Sampler { choose, key: Key::new(seed) }
    }

    pub fn choose(&mut self, logits: Tensor) -> Result<u32> {
        Ok(self.choose.update(&mut self.key, logits)?.item::<i64>()?.try_into()?)
    }
}
