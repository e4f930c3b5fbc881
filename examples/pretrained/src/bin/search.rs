//! Searches a text file by meaning, with a sentence encoder from an ONNX file.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Error, Result};
use clap::Parser;
use einfach::prelude::*;
use einfach_onnx::Model;
use pretrained::checkpoint::Checkpoint;
use pretrained::text::{read_text, whole_tokenizer};
use tokenizers::{Encoding, TruncationDirection};

/// The lines that are encoded at once, and the most tokens of one beside the marks of its ends.
const BATCH: usize = 16;
const MOST_TOKENS: usize = 254;

/// Prints the lines of a file whose meaning is nearest to a query, each after its number and its cosine.
#[derive(Parser)]
#[command(name = "search")]
struct Arguments {
    /// What to look for
    query: String,
    /// A text in UTF-8, or in UTF-16 with a byte order mark
    file: PathBuf,
    /// How many lines to print
    #[arg(long, value_name = "N", default_value_t = 5)]
    top: usize,
    /// A folder or a name on the Hugging Face hub, with `tokenizer.json` and `onnx/model.onnx`
    #[arg(long, default_value = "Xenova/all-MiniLM-L6-v2")]
    model: PathBuf,
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
}

fn main() -> ExitCode {
    pretrained::exit_code(run(&Arguments::parse()))
}

fn run(arguments: &Arguments) -> Result<()> {
    let text = read_text(&arguments.file)?;
    let lines = Vec::from_iter((1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()));

    let checkpoint = Checkpoint::new(&arguments.model)?;
    let model =
        Model::load(checkpoint.first_of(&["onnx/model.onnx", "model.onnx"])?)?.to(&arguments.device)?;
    let mut tokenizer = whole_tokenizer(&checkpoint.first_of(&["tokenizer.json"])?).map_err(Error::msg)?;
    tokenizer.set_encode_special_tokens(true);
    let encode = |text: &str| {
        let mut tokens = tokenizer.encode(text, false).map_err(Error::msg)?;
        tokens.truncate(MOST_TOKENS, 0, TruncationDirection::Right);
        tokenizer.post_process(tokens, None, true).map_err(Error::msg)
    };

    // A long line is cut into parts, and is as near as its nearest.
    let mut parts = Vec::new();
    for (at, (_, line)) in lines.iter().enumerate() {
        let mut first = encode(line)?;
        parts.extend(first.take_overflowing().into_iter().chain([first]).map(|part| (at, part)));
    }
    parts.sort_by_key(|(_, part)| part.len());
    let (query, mut scores) = (embed(&model, &[&encode(&arguments.query)?])?, vec![-1f32; lines.len()]);
    for batch in parts.chunks(BATCH) {
        let vectors = embed(&model, &Vec::from_iter(batch.iter().map(|(_, part)| part)))?;
        let cosines = einsum("b, c; 0, c => b", (vectors, &query)).to_vec::<f32>()?;
        batch.iter().zip(cosines).for_each(|(&(at, _), cosine)| scores[at] = scores[at].max(cosine));
    }
    let mut ranked = Vec::from_iter(scores.into_iter().zip(lines));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (cosine, (number, line)) in ranked.into_iter().take(arguments.top) {
        writeln!(io::stdout(), "{number}\t{cosine:.3}\t{line}")?;
    }
    Ok(())
}

/// For each text, the mean of its tokens' vectors at length 1. Few shapes occur, so the model compiles few times.
fn embed(model: &Model, texts: &[&Encoding]) -> Result<Tensor> {
    let length = texts.iter().map(|text| text.len()).max().unwrap_or(0).next_multiple_of(16);
    let padded = |part: fn(&Encoding) -> &[u32]| {
        Tensor::from_fn([texts.len(), length], |at| {
            part(texts[at[0]]).get(at[1]).map_or(0, |&it| i64::from(it))
        })
    };
    let mask = padded(Encoding::get_attention_mask);
    let mut inputs = vec![
        ("input_ids", padded(Encoding::get_ids)),
        ("attention_mask", mask.clone()),
        ("token_type_ids", padded(Encoding::get_type_ids)),
    ];
    inputs.retain(|(name, _)| model.inputs().iter().any(|input| input.name() == *name));
    let outputs = model.run(&inputs)?;
    let tokens = outputs.get("last_hidden_state").context("the model has no output `last_hidden_state`")?;
    let sums = einsum("b, s, c; b, s => b, c", (tokens, mask.cast(DType::F32).to(&tokens.device()?)));
    Ok((&sums / l2_norm("b, c => b, 0", &sums)).eval()?)
}
