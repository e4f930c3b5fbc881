//! Choosing one token after another.

use anyhow::{Result, ensure};
use einfach::nn::KvCache;
use einfach::prelude::*;

use super::{Config, empty_caches, gpt2};
use crate::checkpoint::check_weights;

/// How the next token is chosen.
#[derive(Clone, Copy)]
pub enum Sampling {
    /// The likeliest.
    Greedy,
    /// A draw from the `top_k` likeliest.
    Random { temperature: f64, top_k: usize, seed: u64 },
}

/// A text that grows by one token at a time.
pub struct Generator {
    step: Jit<(Vec<KvCache>, Tensor), (Vec<KvCache>, Tensor)>,
    caches: Vec<KvCache>,
    /// The tokens that the model has yet to read: at first the prompt, and then its own last choice.
    unread: Tensor,
}

impl Generator {
    /// Prepares to add up to `count` tokens to `prompt`, on the device of `params`.
    pub fn new(
        params: Params,
        config: &Config,
        prompt: &[u32],
        count: usize,
        sampling: Sampling,
        device: &Device,
    ) -> Result<Self> {
        let caches = empty_caches(config, config.positions(prompt, count)?).to(device).eval()?;
        let unread = Tensor::from(prompt).rebatch().cast(DType::I64).to(device);
        check_weights(&params, |p| gpt2(p, config, &unread, caches.clone()).0)?;
        let config = config.clone();
        let step = jit(move |(caches, tokens): (Vec<KvCache>, Tensor)| {
            let (logits, caches) = gpt2(&params, &config, &tokens, caches);
            let token = choose(sampling, &config, logits, caches[0].len());
            (caches, stack(Batch, [token]))
        });
        Ok(Self { step, caches, unread })
    }

    /// The next token. The first call compiles the model for the prompt, and the second for one token.
    pub fn next_token(&mut self) -> Result<u32> {
        self.unread = self.step.update(&mut self.caches, self.unread.clone())?;
        let token = self.unread.item::<i64>()?;
        ensure!(token >= 0, "the model's logits are NaN, so its weights are damaged");
        Ok(token.try_into()?)
    }

    /// How often the model has been traced and compiled.
    pub fn compilations(&self) -> usize {
        self.step.traces()
    }
}

/// The token at `position`, or -1 if a logit is NaN.
#[op]
fn choose(sampling: Sampling, config: &Config, logits: Tensor<"v">, position: &Tensor) -> Tensor {
    let token = match sampling {
        Sampling::Greedy => argmax("v", logits),
        Sampling::Random { temperature, top_k: count, seed } => {
            let (best, tokens) = top_k("v", logits, count.min(config.vocab_size));
            let key = Key::new(seed).fold_in(position);
            take("[k]; =>", tokens, categorical("k", key, (best - best.max()) / temperature))
        }
    };
    select(is_nan(logits).any(), -1, token)
}
