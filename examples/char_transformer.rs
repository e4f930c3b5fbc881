//! A small transformer learns a text character by character, and then continues a prompt.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use einfach::nn::{self, Attention, KvCache, Mask};
use einfach::optim::{clip_by_norm, cosine_decay, warmup};
use einfach::prelude::*;
use indicatif::ProgressBar;

/// Trains a character-level transformer, and samples from it.
#[derive(Parser)]
struct Arguments {
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// A UTF-8 file to learn from, in place of the Apache licence
    #[arg(long)]
    text: Option<PathBuf>,
    /// Steps of training
    #[arg(long, default_value_t = 600)]
    steps: usize,
    /// The start of the sample
    #[arg(long, default_value = "You may ")]
    prompt: String,
}

const LAYERS: usize = 2;
const WIDTH: usize = 64;
const HEADS: usize = 4;
const CONTEXT: usize = 96;
const BATCH: usize = 16;

/// Scores the next character at each position. With caches, one for each layer, the tokens follow those seen before.
#[op]
fn transformer(p: &Params, tokens: &Tensor<"b, s |">, alphabet: usize, caches: &mut [KvCache]) -> Tensor {
    let attention = Attention::new(WIDTH, HEADS).mask(Mask::causal()).rotary(1000.0);
    let mut x = nn::embedding(&p.scope("embed"), tokens, alphabet, WIDTH);
    for layer in 0..LAYERS {
        let p = p.scope(layer);
        let h = nn::rms_norm(&p.scope("norm1"), &x, 1e-5);
        let mixed;
        match caches.get_mut(layer) {
            Some(cache) => (mixed, *cache) = nn::cached_self_attention(&p, &h, &attention, cache.clone()),
            None => mixed = nn::self_attention(&p, &h, &attention),
        }
        x += mixed;
        let h = nn::rms_norm(&p.scope("norm2"), &x, 1e-5);
        x += nn::linear(&p.scope("down"), &gelu(nn::linear(&p.scope("up"), &h, 4 * WIDTH)), WIDTH);
    }
    nn::linear(&p.scope("head"), &nn::rms_norm(&p.scope("norm"), &x, 1e-5), alphabet)
}

#[op]
fn train(text: Vec<i32>, alphabet: usize, steps: usize, device: &Device) -> Result<Params> {
    let last_start = (text.len() - CONTEXT) as i64;
    let text = Tensor::from(text).to(device);
    let params = Params::init(0, |p| transformer(p, &zeros("1, 1 |", DType::I32), alphabet, &mut []))?;
    let mut state = (AdamW::new(&params, 0.0), params, Key::new(1)).to(device);
    let step = jit(move |((opt, params, key), ()): ((AdamW, Params, Key), ())| {
        let (key, next_key) = key.split();
        let position: Tensor<"1, {CONTEXT} |"> = offsets();
        let at = randint(key, "{BATCH}, 1 |", 0..last_start, DType::I32) + position;
        let [tokens, next] = [0, 1].map(|ahead| take("[n]; b, s | => b, s |", text, at + ahead));
        let loss = cross_entropy(transformer(&params, &tokens, alphabet, &mut []), next);
        let grads = clip_by_norm(&loss.grad(&params), 1.0);
        let rate = 1e-2 * warmup(opt.steps(), 30) * cosine_decay(opt.steps(), steps);
        let (opt, params) = opt.with_rate(rate).update(params, &grads);
        ((opt, params, next_key), loss)
    });
    let bar = ProgressBar::new(steps as u64);
    for done in bar.wrap_iter(1..=steps) {
        let loss = step.update(&mut state, ())?.item::<f32>()?;
        if done % 100 == 0 {
            bar.suspend(|| println!("step {done:4}  loss {loss:.3}"));
        }
    }
    Ok(state.1)
}

/// Prints `prompt` and its continuation. Every character runs the same compiled program.
#[op]
fn sample(params: Params, alphabet: &[char], prompt: &[i32], device: &Device) -> Result<()> {
    let size = alphabet.len();
    let next = jit(move |((mut caches, key), token): ((Vec<KvCache>, Key), Tensor)| {
        let (key, next_key) = key.split();
        let scores = transformer(&params, &token, size, &mut caches);
        ((caches, next_key), categorical("... | c", key, scores / 0.6).cast(DType::I32))
    });
    let cache = KvCache::new(format!("1, {CONTEXT} | {HEADS}, {}", WIDTH / HEADS), DType::F32);
    let mut state = (vec![cache; LAYERS], Key::new(2)).to(device);
    let mut drawn = 0;
    for position in 0..CONTEXT {
        let token = prompt.get(position).copied().unwrap_or(drawn);
        print!("{}", alphabet[token as usize]);
        std::io::stdout().flush()?;
        drawn = next.update(&mut state, tensor!([[token]]).to(device))?.item()?;
    }
    println!();
    Ok(())
}

fn main() -> Result<()> {
    let Arguments { device, text, steps, prompt } = Arguments::parse();
    let text = match text {
        Some(path) => {
            std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => include_str!("../LICENSE-APACHE").to_owned(),
    };
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let alphabet = Vec::from_iter(std::collections::BTreeSet::from_iter(text.chars()));
    let encode = |text: &str| -> Result<Vec<i32>> {
        let token = |c| alphabet.binary_search(&c).ok().with_context(|| format!("the text has no {c:?}"));
        text.chars().map(|c| Ok(token(c)? as i32)).collect()
    };
    let (text, prompt) = (encode(&text)?, encode(&prompt).context("choose another --prompt")?);
    ensure!(text.len() > CONTEXT, "the text needs more than {CONTEXT} characters");
    ensure!((1..CONTEXT).contains(&prompt.len()), "the prompt needs from 1 to {} characters", CONTEXT - 1);

    let params = train(text, alphabet.len(), steps, &device)?;
    sample(params, &alphabet, &prompt, &device)
}
