//! Chats with a model of the Llama family, or with Qwen2.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use einfach::files::{load_npy, save_npy};
use einfach::prelude::*;
use pretrained::llama::{Decoder, Message, Sampler, Source, Template, Vocabulary};
use pretrained::text::stream;

const DEFAULT_CONTEXT: usize = 8192;

/// Chats with a language model: each line of standard input is a turn. Its replies go to standard output, and the speed
/// to standard error.
#[derive(Parser)]
#[command(name = "llama")]
struct Arguments {
    /// A GGUF file, a folder, or a name on the Hugging Face hub
    #[arg(long, default_value = "HuggingFaceTB/SmolLM2-135M-Instruct")]
    model: PathBuf,
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// The one turn to answer, in place of standard input
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Continue the prompt as it is, without the chat template
    #[arg(long, requires = "prompt", conflicts_with = "system")]
    plain: bool,
    /// What the model is told before the first turn
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    system: Option<String>,
    /// The most tokens of a reply
    #[arg(long, value_name = "N")]
    tokens: Option<usize>,
    /// The most tokens of the conversation [default: what the model was trained on, up to 8192]
    #[arg(long, value_name = "N")]
    context: Option<NonZeroUsize>,
    /// The type of the keys and values that are kept
    #[arg(long, default_value = "f16", value_parser = ["f16", "bf16", "f32"])]
    cache: String,
    /// Take the likeliest token every time, and draw none
    #[arg(long)]
    greedy: bool,
    /// Above 1 the draws are bolder, and below 1 safer
    #[arg(long, default_value_t = 0.7, conflicts_with = "greedy")]
    temperature: f64,
    /// Draw from this many of the likeliest tokens
    #[arg(long, value_name = "K", default_value = "40", conflicts_with = "greedy")]
    top_k: NonZeroUsize,
    /// Of those, draw from the fewest that have this share of the probability
    #[arg(long, value_name = "P", default_value_t = 0.95, conflicts_with = "greedy")]
    top_p: f64,
    /// Decides the draws
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Run on these tokens in place of a text, and print the seconds to the first logits, of the prompt and of a token
    #[arg(long, value_name = "IN.npy", conflicts_with = "prompt", help_heading = "Measuring")]
    ids: Option<PathBuf>,
    /// How many of them, at the end, are read one at a time
    #[arg(long, value_name = "N", default_value_t = 0, requires = "ids", help_heading = "Measuring")]
    decode: usize,
    /// Where to save the logits after the prompt and after each of those
    #[arg(long, value_name = "OUT.npy", requires = "ids", help_heading = "Measuring")]
    logits: Option<PathBuf>,
    /// How long to repeat that, which is done at least twice
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, requires = "ids", help_heading = "Measuring")]
    time: f64,
}

fn main() -> ExitCode {
    pretrained::exit_code(run(Instant::now(), &Arguments::parse()))
}

fn run(began: Instant, arguments: &Arguments) -> Result<()> {
    let &Arguments { temperature, top_k, top_p, seed, greedy, ref device, .. } = arguments;
    ensure!(temperature >= 0.0, "the temperature is at least 0, not {temperature}");
    ensure!(top_p > 0.0 && top_p <= 1.0, "`--top-p` is above 0 and at most 1, not {top_p}");
    let source = Source::new(&arguments.model)?;
    let config = source.config()?;
    let context = arguments.context.map_or(config.max_position_embeddings.min(DEFAULT_CONTEXT), usize::from);
    let load = || {
        let mut config = config.clone();
        Decoder::new(source.weights(&mut config, device)?, config, context, arguments.cache.parse()?, device)
    };
    if let Some(ids) = &arguments.ids {
        return measure(began, load()?, ids, arguments);
    }

    let vocabulary = Vocabulary::new(&source, &config)?;
    let template = (!arguments.plain).then(|| Template::new(&vocabulary)).transpose()?;
    let mut decoder = load()?;
    let mut sampler = Sampler::new(if greedy { 0.0 } else { temperature }, top_k.get(), top_p, seed);
    let mut messages =
        Vec::from_iter(arguments.system.clone().map(|content| Message { role: "system", content }));
    let turns: Box<dyn Iterator<Item = _>> = match &arguments.prompt {
        Some(prompt) => Box::new([Ok(prompt.clone())].into_iter()),
        None => Box::new(std::iter::from_fn(next_turn)),
    };
    for content in turns {
        messages.push(Message { role: "user", content: content? });
        let text = match &template {
            Some(template) => template.tokens(&messages)?,
            None => vocabulary.encode(&vocabulary.escaped(&messages[0].content))?,
        };
        let content =
            reply(&mut decoder, &mut sampler, &vocabulary, text, arguments.tokens.unwrap_or(usize::MAX))?;
        messages.push(Message { role: "assistant", content });
    }
    Ok(())
}

/// The next line that is not blank.
fn next_turn() -> Option<io::Result<String>> {
    loop {
        if io::stdin().is_terminal() {
            eprint!("> ");
        }
        match io::stdin().lines().next()? {
            Ok(line) if line.trim().is_empty() => {}
            line => return Some(line),
        }
    }
}

/// Prints up to `most` tokens that continue `text`, and gives them as text.
fn reply(
    decoder: &mut Decoder,
    sampler: &mut Sampler,
    vocabulary: &Vocabulary,
    mut text: Vec<u32>,
    most: usize,
) -> Result<String> {
    let mut first = Some(decoder.logits(&text)?);
    let (mut count, start) = (0, Instant::now());
    let chosen = (0..most).map(|_| {
        let token = sampler.choose(first.take().map_or_else(|| decoder.logits(&text), Ok)?)?;
        text.push(token);
        count += 1;
        Ok(token)
    });
    let chosen =
        chosen.take_while(|token| !token.as_ref().is_ok_and(|token| vocabulary.ends.contains(token)));
    let reply = stream(&vocabulary.tokenizer, chosen, &mut io::stdout().lock())?;
    let (speed, context) =
        (f64::from(count) / start.elapsed().as_secs_f64().max(f64::EPSILON), decoder.context());
    eprintln!("({speed:.1} tokens per second, {} of {context} in the context)", text.len().min(context));
    Ok(reply)
}

fn measure(began: Instant, mut decoder: Decoder, ids: &Path, arguments: &Arguments) -> Result<()> {
    let ids: Vec<u32> = load_npy(ids)?
        .cast(DType::I64)
        .to_vec::<i64>()?
        .into_iter()
        .map(u32::try_from)
        .collect::<Result<_, _>>()?;
    ensure!(
        arguments.decode < ids.len(),
        "`--decode` leaves none of the {} tokens for the prompt",
        ids.len()
    );
    let prompt = ids.len() - arguments.decode;
    let (mut first, mut logits, [mut prompts, mut tokens]) = (None, Vec::new(), [Vec::new(), Vec::new()]);
    while prompts.is_empty() || prompts.iter().chain(&tokens).sum::<f64>() < arguments.time {
        let is_warm = first.is_some();
        decoder.rewind(0)?;
        logits.clear();
        for end in prompt..=ids.len() {
            let (start, laps) = (Instant::now(), if end == prompt { &mut prompts } else { &mut tokens });
            let row = decoder.logits(&ids[..end])?.to_vec::<f32>()?;
            laps.extend(is_warm.then(|| start.elapsed().as_secs_f64()));
            first.get_or_insert_with(|| began.elapsed().as_secs_f64());
            if arguments.logits.is_some() {
                logits.extend(row);
            }
        }
    }
    if let Some(path) = &arguments.logits {
        let dims = [arguments.decode + 1, logits.len() / (arguments.decode + 1)];
        save_npy(path, &Tensor::from_vec(logits, dims))?;
    }
    let [prompt, token] = [prompts, tokens].map(|mut laps| {
        laps.sort_by(f64::total_cmp);
        laps.get(laps.len() / 2).copied()
    });
    println!("{}", serde_json::json!({ "first": first, "prompt": prompt, "token": token }));
    Ok(())
}
