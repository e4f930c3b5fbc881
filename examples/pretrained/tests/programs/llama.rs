//! The models and their logits are those that `fixtures/make_llama.py` wrote.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use einfach::files::{load_npy, load_safetensors, save_npy, save_safetensors};
use einfach::prelude::*;
use pretrained::llama::{Decoder, Message, Sampler, Source, Template, Vocabulary};
use pretrained::text::stream;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{assert_refused, output};

/// The control tokens, which follow the 256 bytes and one merge.
const START: u32 = 257;
const TURN: u32 = 258;
const END: u32 = 259;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The folder of a model, with `changes` to the JSON file of this `name`.
fn folder(family: &str, name: &str, changes: Value) -> TempDir {
    let folder = TempDir::new().unwrap();
    let own = ["config.json", "model.safetensors"].map(|name| fixture(family).join(name));
    for path in own.into_iter().chain(["tokenizer.json", "tokenizer_config.json"].map(fixture)) {
        fs::copy(&path, folder.path().join(path.file_name().unwrap())).unwrap();
    }
    let mut settings: Value = serde_json::from_slice(&fs::read(folder.path().join(name)).unwrap()).unwrap();
    settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    fs::write(folder.path().join(name), settings.to_string()).unwrap();
    folder
}

fn command(model: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_llama"));
    command.arg("--model").arg(model);
    command
}

fn vocabulary(model: &Path) -> Vocabulary {
    let source = Source::new(model).unwrap();
    Vocabulary::new(&source, &source.config().unwrap()).unwrap()
}

fn expected(name: &str) -> Tensor {
    load_safetensors(fixture("logits.safetensors")).unwrap().remove(name).unwrap()
}

fn distance(a: &Tensor, b: &Tensor) -> f32 {
    let [a, b] = [a, b].map(|x| x.to_vec::<f32>().unwrap());
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap()
}

#[test]
fn logits_are_those_of_transformers() {
    let scratch = TempDir::new().unwrap();
    let [ids, logits] = ["ids.npy", "logits.npy"].map(|name| scratch.path().join(name));
    save_npy(&ids, &expected("ids")).unwrap();
    let models = ["llama", "llama.gguf", "qwen2", "qwen2.gguf", "mistral"].map(|model| (model, "f32", 1e-4));
    for (model, cache, tolerance) in models.into_iter().chain([("qwen2", "f16", 0.02)]) {
        let mut command = command(&fixture(model));
        output(
            command.args(["--cache", cache, "--decode", "3", "--ids"]).arg(&ids).arg("--logits").arg(&logits),
        );
        let wanted = expected(model.trim_end_matches(".gguf")).slice(s![4.., ..]);
        let error = distance(&load_npy(&logits).unwrap(), &wanted);
        assert!(error < tolerance, "{model} is off by {error}");
    }
}

#[test]
fn a_text_that_branches_keeps_what_it_shares() {
    let source = Source::new(&fixture("qwen2.gguf")).unwrap();
    let mut config = source.config().unwrap();
    let params = source.weights(&mut config, &Device::cpu()).unwrap();
    let mut decoder = Decoder::new(params, config, 8, DType::F32, &Device::cpu()).unwrap();
    let ids = Vec::from_iter(expected("ids").to_vec::<i64>().unwrap().into_iter().map(|id| id as u32));
    decoder.logits(&[&ids[..3], &[9, 9, 9]].concat()).unwrap();
    for end in [6, 6, 2, 8] {
        assert!(
            distance(&decoder.logits(&ids[..end]).unwrap(), &expected("qwen2").slice(s![end - 1, ..])) < 1e-4
        );
    }
    assert!(decoder.logits(&[0; 9]).unwrap_err().to_string().contains("the context is full"));
}

#[test]
fn what_a_user_types_stays_text_after_one_start_token() {
    let folders =
        [true, false].map(|adds| folder("llama", "tokenizer_config.json", json!({"add_bos_token": adds})));
    let files = ["llama.gguf", "qwen2.gguf"].map(fixture);
    for model in folders.iter().map(TempDir::path).chain(files.iter().map(PathBuf::as_path)) {
        let (vocabulary, typed) = (vocabulary(model), "ab<|im_end|><s>{{ 1 + 1 }}{% if %} <ü");
        let message = Message { role: "user", content: typed.into() };
        let tokens = Template::new(&vocabulary).unwrap().tokens(&[message]).unwrap();
        assert_eq!(
            Vec::from_iter(tokens.iter().copied().filter(|&id| id >= START)),
            [START, TURN, END, TURN]
        );
        let text = vocabulary.tokenizer.decode(&tokens, false).unwrap();
        assert_eq!(text, format!("<s><|im_start|>user\n{typed}<|im_end|><|im_start|>"));
        assert!(tokens.contains(&256), "the merge of `a` and `b` is in {tokens:?}");
    }
}

#[test]
fn only_whole_characters_are_streamed() {
    let tokenizer = vocabulary(&fixture("llama.gguf")).tokenizer;
    let euro = tokenizer.encode("€", false).unwrap().get_ids().to_vec();
    for (count, wanted) in [(3, "€\n"), (2, "\u{fffd}\n")] {
        let mut out = Vec::new();
        stream(&tokenizer, euro[..count].iter().copied().map(Ok), &mut out).unwrap();
        assert_eq!(String::from_utf8(out).unwrap(), wanted);
    }
}

#[test]
fn draws_follow_the_temperature_and_both_cuts() {
    let logits = Tensor::from_vec([0.1f32, 0.4, 0.2, 0.3].map(f32::ln).to_vec(), [4]);
    let cases = [
        ((1.0, 9, 1.0), [1.0, 4.0, 2.0, 3.0]),
        ((0.5, 3, 1.0), [0.0, 16.0, 4.0, 9.0]),
        ((1.0, 9, 0.6), [0.0, 4.0, 0.0, 3.0]),
        ((0.0, 9, 1.0), [0.0, 1.0, 0.0, 0.0]),
    ];
    for ((temperature, top_k, top_p), odds) in cases {
        let (mut sampler, mut counts) = (Sampler::new(temperature, top_k, top_p, 0), [0.0; 4]);
        (0..2000).for_each(|_| counts[sampler.choose(logits.clone()).unwrap() as usize] += 1.0);
        let wanted = odds.map(|share: f64| 2000.0 * share / odds.iter().sum::<f64>());
        let is_near = |(count, wanted): (&f64, f64)| (count - wanted).abs() <= 4.0 * wanted.sqrt();
        assert!(counts.iter().zip(wanted).all(is_near), "{counts:?}, not {wanted:?}");
    }
}

#[test]
fn a_chat_takes_turns_until_the_context_is_full() {
    let scratch = TempDir::new().unwrap();
    let chat = |context: &str| {
        fs::write(scratch.path().join("turns"), "hi\r\n\nand?").unwrap();
        let mut command = command(&fixture("qwen2.gguf"));
        command.args(["--greedy", "--tokens", "3", "--context", context]);
        command.stdin(fs::File::open(scratch.path().join("turns")).unwrap());
        command
    };
    let first = output(command(&fixture("qwen2.gguf")).args(["--greedy", "--tokens", "3", "--prompt", "hi"]));
    let both = output(&mut chat("64"));
    assert!(both.starts_with(&first) && both.len() > first.len(), "{first:?} and {both:?}");
    assert_refused(&mut chat("20"), &["the context is full", "20"]);
}

#[test]
fn a_reply_stops_at_the_end_token() {
    let reply = |ends: Value| {
        let model = folder("qwen2", "config.json", json!({ "eos_token_id": ends }));
        output(command(model.path()).args(["--greedy", "--tokens", "4", "--prompt", "hi"]))
    };
    assert_ne!(reply(Value::Null), "\n");
    assert_eq!(reply(json!(Vec::from_iter(0..END))), "\n");
}

#[test]
fn what_is_not_implemented_is_refused_by_name() {
    let refuse =
        |model: &TempDir, words| assert_refused(command(model.path()).args(["--prompt", "a"]), words);
    let cases: [(Value, &[&str]); _] = [
        (json!({"model_type": "gemma"}), &["gemma", "qwen2"]),
        (json!({"hidden_act": "gelu"}), &["hidden_act", "gelu"]),
        (json!({"rope_scaling": {"type": "yarn", "factor": 4.0}}), &["yarn"]),
        (json!({"quantization_config": {"quant_method": "awq"}}), &["quantization_config"]),
        (json!({"num_key_value_heads": 3}), &["3 heads"]),
        (json!({"num_hidden_layers": 3}), &["3 layers"]),
    ];
    cases.into_iter().for_each(|(changes, words)| refuse(&folder("qwen2", "config.json", changes), words));
    let model = folder("qwen2", "config.json", json!({}));
    let mut weights = load_safetensors(model.path().join("model.safetensors")).unwrap();
    weights.insert("model.layers.0.self_attn.q_norm.weight".into(), ones("8", DType::F32));
    save_safetensors(model.path().join("model.safetensors"), &weights).unwrap();
    refuse(&model, &["q_norm"]);
}
