//! Continues a text with GPT-2.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use einfach::Device;
use pretrained::checkpoint::Checkpoint;
use pretrained::gpt2::{Config, Generator, Sampling, load_tokenizer, load_weights};
use pretrained::text::stream;

/// Continues a text with GPT-2. The text goes to standard output, and the speed to standard error.
#[derive(Parser)]
#[command(name = "gpt2")]
struct Arguments {
    /// A folder, or a name on the Hugging Face hub
    #[arg(long, default_value = "openai-community/gpt2")]
    model: PathBuf,
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// The text to continue
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: String,
    /// How many tokens to add, unless the model ends the text sooner
    #[arg(long, value_name = "N", default_value_t = 64)]
    tokens: usize,
    /// Take the likeliest token every time, and draw none
    #[arg(long)]
    greedy: bool,
    /// Above 1 the draws are bolder, and below 1 safer
    #[arg(long, default_value_t = 1.0, conflicts_with = "greedy")]
    temperature: f32,
    /// Draw from this many of the likeliest tokens
    #[arg(long, value_name = "K", default_value = "50", conflicts_with = "greedy")]
    top_k: NonZeroUsize,
    /// Decides the draws
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> ExitCode {
    pretrained::exit_code(run(Arguments::parse()))
}

fn run(
    Arguments { model, device, prompt, tokens, greedy, temperature, top_k, seed }: Arguments,
) -> Result<()> {
    ensure!(temperature > 0.0, "the temperature must be above 0; `--greedy` is its limit at 0");
    let random = Sampling::Random { temperature: temperature.into(), top_k: top_k.get(), seed };
    let sampling = if greedy { Sampling::Greedy } else { random };

    let checkpoint = Checkpoint::new(&model)?;
    let config = Config::load(&checkpoint)?;
    let tokenizer = load_tokenizer(&checkpoint)?;
    let mut ids = tokenizer.encode(prompt.as_str(), true).map_err(Error::msg)?.get_ids().to_vec();
    if ids.is_empty() {
        ids.extend(config.bos_token_id);
    }
    // Refuse before the weights are downloaded.
    config.positions(&ids, tokens)?;
    let params = load_weights(&checkpoint, &config, &device)?;
    let mut generator = Generator::new(params, &config, &ids, tokens, sampling, &device)?;

    let mut out = io::stdout().lock();
    write!(out, "{prompt}").and_then(|()| out.flush())?;
    let (mut count, start) = (0, Instant::now());
    let chosen = (0..tokens).map(|_| generator.next_token().inspect(|_| count += 1));
    stream(
        &tokenizer,
        chosen.take_while(|token| !token.as_ref().is_ok_and(|&it| config.ends_text(it))),
        &mut out,
    )?;
    let seconds = start.elapsed().as_secs_f64();
    eprintln!(
        "{:.1} tokens per second ({count} in {seconds:.3} s)",
        count as f64 / seconds.max(f64::EPSILON)
    );
    Ok(())
}
