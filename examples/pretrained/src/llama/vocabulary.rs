//! The tokenizer and the special tokens, from `tokenizer.json` or from the metadata of a GGUF file.

use std::collections::BTreeSet;

use anyhow::{Context, Error, Result, bail};
use einfach::files::{Gguf, GgufValue};
use serde::Deserialize;
use serde_json::{Value, from_value, json};
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::normalizers::{Replace, Sequence};
use tokenizers::{AddedToken, DecoderWrapper, NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

use super::{Config, Source};
use crate::checkpoint::{Checkpoint, Ids, read_json};
use crate::text::whole_tokenizer;

/// No text has this character. It breaks up what would be a control token, and is dropped once those have been found.
const BREAK: char = '\u{ffff}';
/// The tokens that end a turn in the models that have them, whether or not their files say so.
const ENDS_OF_TURN: [&str; 5] =
    ["<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|endoftext|>"];

pub struct Vocabulary {
    pub tokenizer: Tokenizer,
    pub start: Option<u32>,
    /// Whether every text begins with `start`.
    adds_start: bool,
    /// The tokens that end a text, the model's own first.
    pub ends: Vec<u32>,
    pub chat_template: Option<String>,
    /// The first characters of the control tokens.
    openers: BTreeSet<char>,
}

impl Vocabulary {
    pub fn new(source: &Source, config: &Config) -> Result<Vocabulary> {
        let mut own = match source {
            Source::Gguf(file) => of_gguf(file),
            Source::Hub(checkpoint) => of_hub(checkpoint),
        }?;
        let control =
            Vec::from_iter(own.tokenizer.get_added_tokens_decoder().into_iter().map(|(_, token)| token));
        let is_end = |token: &&AddedToken| ENDS_OF_TURN.contains(&&*token.content);
        own.ends.extend(config.eos_token_id.iter().flat_map(Ids::all));
        own.ends.extend(
            control.iter().filter(is_end).filter_map(|token| own.tokenizer.token_to_id(&token.content)),
        );
        own.openers = control.iter().filter_map(|token| token.content.chars().next()).collect();

        let mut mend = || -> tokenizers::Result<()> {
            own.tokenizer.add_tokens(control.iter().map(|token| token.clone().normalized(false)))?;
            let steps = [Replace::new(BREAK.to_string(), "")?.into()]
                .into_iter()
                .chain(own.tokenizer.get_normalizer().cloned());
            let steps = Sequence::new(steps.collect());
            own.tokenizer.with_normalizer(Some(steps)).map(drop)
        };
        mend().map_err(Error::msg)?;
        Ok(own)
    }

    /// Text of which no part can become a control token.
    pub fn escaped(&self, text: &str) -> String {
        text.chars()
            .flat_map(|letter| [Some(letter), self.openers.contains(&letter).then_some(BREAK)])
            .flatten()
            .collect()
    }

    /// The tokens of a whole text, which has the start token once if the model wants one.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let ids = self.tokenizer.encode_fast(text, false).map_err(Error::msg)?.get_ids().to_vec();
        let start = self.start.filter(|start| self.adds_start && ids.first() != Some(start));
        Ok(start.into_iter().chain(ids).collect())
    }
}

fn of_hub(checkpoint: &Checkpoint) -> Result<Vocabulary> {
    #[derive(Default, Deserialize)]
    struct Generation {
        eos_token_id: Option<Ids>,
    }
    let path = checkpoint.first_of(&["tokenizer.json"])?;
    let tokenizer = whole_tokenizer(&path)
        .map_err(Error::msg)
        .with_context(|| format!("cannot read `{}`", path.display()))?;
    let settings: Value =
        checkpoint.find(&["tokenizer_config.json"])?.map_or(Ok(Value::Null), |path| read_json(&path))?;
    let token =
        |key: &str| tokenizer.token_to_id(settings[key].as_str().or(settings[key]["content"].as_str())?);
    let added = tokenizer.encode_fast("", true).map_err(Error::msg)?.get_ids().first().copied();
    let start = token("bos_token").or(added);
    let adds_start = settings["add_bos_token"].as_bool().unwrap_or(added.is_some() && added == start);

    let templates = &settings["chat_template"];
    let named = templates
        .as_array()
        .and_then(|all| all.iter().find(|it| it["name"] == "default")?["template"].as_str());
    let chat_template = match templates.as_str().or(named) {
        Some(template) => Some(template.to_owned()),
        None => checkpoint.find(&["chat_template.jinja"])?.map(std::fs::read_to_string).transpose()?,
    };
    // A download is not worth waiting for, since the usual ends of a turn are known.
    let beside = path.with_file_name("generation_config.json");
    let generation: Generation = if beside.exists() { read_json(&beside)? } else { Generation::default() };
    let ends = token("eos_token")
        .into_iter()
        .chain(generation.eos_token_id.iter().flat_map(Ids::all).copied())
        .collect();
    Ok(Vocabulary { tokenizer, start, adds_start, ends, chat_template, openers: BTreeSet::new() })
}

fn of_gguf(file: &Gguf) -> Result<Vocabulary> {
    let get = |key: &str| file.metadata().get(&format!("tokenizer.{key}"));
    let list = |key: &str| {
        get(key).and_then(GgufValue::as_list).with_context(|| format!("the file has no `tokenizer.{key}`"))
    };
    let flag = |key: &str, default: bool| get(key).map_or(default, |value| *value == GgufValue::Bool(true));
    let token = |name: &str| u32::try_from(get(&format!("ggml.{name}_token_id"))?.as_integer()?).ok();
    let tokens = Vec::from_iter(list("ggml.tokens")?.iter().map(|token| token.as_text().unwrap_or_default()));
    let vocab: Vocab = tokens.iter().map(|&token| token.to_owned()).zip(0..).collect();
    let [model, splitting] =
        ["ggml.model", "ggml.pre"].map(|key| get(key).and_then(GgufValue::as_text).unwrap_or("default"));

    let is_llama3 = ["llama-bpe", "llama3", "llama-v3"].contains(&splitting);
    let (builder, normalizer, splitter, decoder) = match model {
        "gpt2" => {
            let pair = |merge: &GgufValue| {
                merge.as_text()?.split_once(' ').map(|(a, b)| (a.to_owned(), b.to_owned()))
            };
            let merges = list("ggml.merges")?
                .iter()
                .map(pair)
                .collect::<Option<_>>()
                .context("a merge is not two tokens")?;
            let bytes = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": use_regex});
            let words = |digits: &str| {
                let pattern = format!(
                    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
                );
                json!([{"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false}, bytes(false)])
            };
            let (normalizer, steps) = match splitting {
                "gpt-2" => (Value::Null, json!([bytes(true)])),
                "smollm" => {
                    (Value::Null, json!([{"type": "Digits", "individual_digits": true}, bytes(true)]))
                }
                "qwen2" | "deepseek-r1-qwen" => (json!({"type": "NFC"}), words(r"\p{N}")),
                _ if is_llama3 => (Value::Null, words(r"\p{N}{1,3}")),
                _ => bail!("the setting `tokenizer.ggml.pre` = {splitting:?} is not implemented"),
            };
            let builder = BPE::builder().vocab_and_merges(vocab, merges).ignore_merges(is_llama3);
            (builder, normalizer, json!({"type": "Sequence", "pretokenizers": steps}), bytes(true))
        }
        "llama" => {
            let merges = merges_by_score(&tokens, list("ggml.scores")?, &vocab);
            let replace = |from, to| json!({"type": "Replace", "pattern": {"String": from}, "content": to});
            let has_space = flag("ggml.add_space_prefix", true);
            let steps = has_space
                .then(|| json!({"type": "Prepend", "prepend": "▁"}))
                .into_iter()
                .chain([replace(" ", "▁")]);
            let strip = json!({"type": "Strip", "content": " ", "start": u8::from(has_space), "stop": 0});
            let decoder = json!({"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]});
            let builder = BPE::builder().vocab_and_merges(vocab, merges).byte_fallback(true);
            (builder, json!({"type": "Sequence", "normalizers": Vec::from_iter(steps)}), Value::Null, decoder)
        }
        _ => bail!("the setting `tokenizer.ggml.model` = {model:?} is not implemented"),
    };
    let kinds = list("ggml.token_type").unwrap_or_default();
    let build = || -> tokenizers::Result<Tokenizer> {
        let mut tokenizer = Tokenizer::new(builder.build()?);
        tokenizer.with_normalizer(from_value::<Option<NormalizerWrapper>>(normalizer)?)?;
        tokenizer.with_pre_tokenizer(from_value::<Option<PreTokenizerWrapper>>(splitter)?);
        tokenizer.with_decoder(from_value::<Option<DecoderWrapper>>(decoder)?);
        // The kinds from 2 to 4 are the unknown token, those of control, and those that were added.
        let control = tokens.iter().zip(kinds).filter(|(_, kind)| matches!(kind.as_integer(), Some(2..=4)));
        tokenizer.add_tokens(control.map(|(&token, _)| AddedToken::from(token, true)))?;
        Ok(tokenizer)
    };
    Ok(Vocabulary {
        tokenizer: build().map_err(Error::msg).context("cannot build the file's tokenizer")?,
        start: token("bos"),
        adds_start: flag("ggml.add_bos_token", model == "llama" || is_llama3),
        ends: ["eos", "eot", "eom"].into_iter().filter_map(token).collect(),
        chat_template: get("chat_template").and_then(GgufValue::as_text).map(str::to_owned),
        openers: BTreeSet::new(),
    })
}

/// SentencePiece joins the neighbours that make the token with the best score. So each way to cut a token in two is a merge.
fn merges_by_score(tokens: &[&str], scores: &[GgufValue], vocab: &Vocab) -> Merges {
    let mut ranked =
        Vec::from_iter(tokens.iter().zip(scores.iter().map(|score| score.as_float().unwrap_or_default())));
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    let cuts =
        ranked.iter().flat_map(|(token, _)| token.char_indices().skip(1).map(|(at, _)| token.split_at(at)));
    cuts.filter(|(a, b)| vocab.contains_key(*a) && vocab.contains_key(*b))
        .map(|(a, b)| (a.into(), b.into()))
        .collect()
}
