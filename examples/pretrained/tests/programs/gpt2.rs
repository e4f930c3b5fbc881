use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use einfach::files::save_safetensors;
use einfach::prelude::*;
use pretrained::checkpoint::Checkpoint;
use pretrained::gpt2::{Config, Generator, Sampling, empty_caches, gpt2, load_tokenizer, load_weights};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::plain_gpt2::Model;
use crate::{Weights, assert_refused, noise, output};

/// The tokens are the letters from `a` to `z`.
const PROMPT: (&str, [u32; 3]) = ("cab", [2, 0, 1]);

fn weights() -> Weights {
    let mut dims = vec![("wte.weight".to_owned(), vec![26, 8]), ("wpe.weight".to_owned(), vec![16, 8])];
    let mut add = |name: String, weight: &[usize]| {
        dims.push((format!("{name}.weight"), weight.to_vec()));
        dims.push((format!("{name}.bias"), weight[weight.len() - 1..].to_vec()));
    };
    add("ln_f".into(), &[8]);
    for layer in 0..2 {
        add(format!("h.{layer}.ln_1"), &[8]);
        add(format!("h.{layer}.attn.c_attn"), &[8, 24]);
        add(format!("h.{layer}.attn.c_proj"), &[8, 8]);
        add(format!("h.{layer}.ln_2"), &[8]);
        add(format!("h.{layer}.mlp.c_fc"), &[8, 32]);
        add(format!("h.{layer}.mlp.c_proj"), &[32, 8]);
    }
    dims.into_iter().enumerate().map(|(seed, (key, dims))| (key, noise(&dims, seed))).collect()
}

fn plain(weights: &Weights) -> Model<'_> {
    let activation =
        |x: f64| 0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh());
    Model { weights, layers: 2, heads: 2, head: "wte.weight", activation, scale: |_, d| 1.0 / d.sqrt() }
}

fn letters(tokens: &[u32]) -> String {
    tokens.iter().map(|&token| char::from(b'a' + token as u8)).chain(['\n']).collect()
}

fn checkpoint(weights: &Weights, changes: Value) -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut config = json!({"vocab_size": 26, "n_positions": 16, "n_embd": 8, "n_layer": 2, "n_head": 2, "bos_token_id": 4});
    config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let vocabulary: BTreeMap<_, _> = ('a'..='z').zip(0..).collect();
    fs::write(folder.path().join("config.json"), config.to_string()).unwrap();
    fs::write(folder.path().join("vocab.json"), json!(vocabulary).to_string()).unwrap();
    fs::write(folder.path().join("merges.txt"), "#version: 0.2\n").unwrap();
    save_safetensors(folder.path().join("model.safetensors"), weights).unwrap();
    folder
}

fn command(folder: &TempDir, prompt: &str, tokens: usize) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpt2"));
    command.arg("--model").arg(folder.path()).args(["--prompt", prompt, "--tokens", &tokens.to_string()]);
    command
}

fn greedy(folder: &TempDir) -> String {
    output(command(folder, PROMPT.0, 14).arg("--greedy"))
}

fn load(folder: &TempDir) -> (Config, Params) {
    let checkpoint = Checkpoint::new(folder.path()).unwrap();
    let config = Config::load(&checkpoint).unwrap();
    let params = load_weights(&checkpoint, &config, &Device::cpu()).unwrap();
    (config, params)
}

#[test]
fn logits_through_the_cache_match_plain_loops() {
    let mut weights = weights();
    weights.insert("lm_head.weight".into(), noise(&[26, 8], 99));
    let changes = json!({"tie_word_embeddings": false, "activation_function": "relu",
        "scale_attn_weights": false, "scale_attn_by_inverse_layer_idx": true});
    let variant = Model {
        head: "lm_head.weight",
        activation: |x| x.max(0.0),
        scale: |layer, _| 1.0 / (layer + 1.0),
        ..plain(&weights)
    };
    for (model, changes) in [(plain(&weights), json!({})), (variant, changes)] {
        let (config, params) = load(&checkpoint(&weights, changes));
        let (tokens, mut caches) = ([7, 25, 0, 3, 3, 11], empty_caches(&config, 9));
        for part in [0..3, 3..4, 4..6] {
            let logits;
            (logits, caches) = gpt2(&params, &config, &Tensor::from(&tokens[part.clone()]).rebatch(), caches)
                .eval()
                .unwrap();
            assert_eq!(logits.shape().unwrap().cells(), 26);
            for (ours, expected) in
                logits.to_vec::<f32>().unwrap().into_iter().zip(model.logits(&tokens[..part.end]))
            {
                assert!((f64::from(ours) - expected).abs() < 1e-4, "{ours} is not {expected}");
            }
        }
    }
}

#[test]
fn the_prompt_and_a_token_compile_once_each() {
    let (config, params) = load(&checkpoint(&weights(), json!({})));
    let sampling = Sampling::Random { temperature: 1.0, top_k: 50, seed: 0 };
    let mut generator = Generator::new(params, &config, &PROMPT.1, 14, sampling, &Device::cpu()).unwrap();
    assert!((0..14).all(|_| generator.next_token().unwrap() < 26));
    assert_eq!(generator.compilations(), 2);
}

#[test]
fn every_published_form_gives_the_same_text() {
    let weights = weights();
    let expected = letters(&plain(&weights).continued(&PROMPT.1, 14));
    assert_eq!(greedy(&checkpoint(&weights, json!({}))), expected);

    let mut saved: Weights =
        weights.iter().map(|(key, weight)| (format!("transformer.{key}"), weight.cast(DType::F16))).collect();
    saved.insert("transformer.h.0.attn.bias".into(), ones([1, 1, 16, 16], DType::Bool));
    let tied = saved.remove("transformer.wte.weight").unwrap();
    let folder = checkpoint(&saved, json!({"n_inner": null, "unheard_of": [1]}));
    let path = |file: &str| folder.path().join(file);
    fs::rename(path("model.safetensors"), path("1.safetensors")).unwrap();
    save_safetensors(path("2.safetensors"), &Weights::from([("lm_head.weight".into(), tied)])).unwrap();
    let shards =
        saved.keys().map(|key| (key.as_str(), "1.safetensors")).chain([("lm_head.weight", "2.safetensors")]);
    fs::write(
        path("model.safetensors.index.json"),
        json!({"weight_map": shards.collect::<BTreeMap<_, _>>()}).to_string(),
    )
    .unwrap();
    let mut tokenizer = load_tokenizer(&Checkpoint::new(folder.path()).unwrap()).unwrap();
    tokenizer
        .with_truncation(Some(tokenizers::TruncationParams { max_length: 2, ..Default::default() }))
        .unwrap();
    tokenizer.save(path("tokenizer.json"), false).unwrap();
    fs::write(
        path("config.json"),
        format!("\u{feff}{}\r\n", fs::read_to_string(path("config.json")).unwrap()),
    )
    .unwrap();
    assert_eq!(greedy(&folder), expected);
}

#[test]
fn a_text_starts_and_ends_with_the_models_own_tokens() {
    let weights = weights();
    let tokens = plain(&weights).continued(&[4], 8);
    let end = (1..).find(|&position| tokens[position] == tokens[8]).unwrap();
    let folder = checkpoint(&weights, json!({"eos_token_id": [tokens[8]]}));
    assert_eq!(output(command(&folder, "", 12).arg("--greedy")), letters(&tokens[1..end]));
    assert_eq!(output(&mut command(&folder, "abc", 0)), "abc\n");
}

#[test]
fn draws_follow_the_seed() {
    let folder = checkpoint(&weights(), json!({}));
    let drawn = |options: &[&str]| output(command(&folder, PROMPT.0, 14).args(options));
    assert_eq!(drawn(&["--seed", "1"]), drawn(&["--seed", "1"]));
    assert_ne!(drawn(&["--seed", "1"]), drawn(&["--seed", "2"]));
    assert_eq!(drawn(&["--top-k", "1"]), greedy(&folder));
    assert_eq!(drawn(&["--temperature", "1e-6"]), greedy(&folder));
}

#[test]
fn a_bad_weight_is_named() {
    for (key, dims, words) in [
        ("h.1.mlp.c_fc.weight", None, ["has no", "[8, 32]"]),
        ("h.1.mlp.c_fc.weight", Some(&[8, 31][..]), ["[8, 31]", "[8, 32]"]),
        ("h.0.attn.c_attn.weight", Some(&[7, 24]), ["[7, 24]", "[8, 24]"]),
        ("h.0.ln_2.bias", Some(&[1]), ["[1]", "[8]"]),
        ("wpe.weight", Some(&[12, 8]), ["[12, 8]", "[16, 8]"]),
        ("h.2.ln_1.weight", Some(&[8]), ["only 2 layers", ""]),
    ] {
        let mut weights = weights();
        weights.remove(key);
        weights.extend(dims.map(|dims| (key.to_owned(), noise(dims, 0))));
        assert_refused(&mut command(&checkpoint(&weights, json!({})), "a", 1), &[key, words[0], words[1]]);
    }
    let mut weights = weights();
    weights.insert("ln_f.bias".into(), full([8], f64::NAN, DType::F32));
    assert_refused(&mut command(&checkpoint(&weights, json!({})), "a", 1), &["NaN"]);
}

#[test]
fn what_does_not_fit_is_refused() {
    let folder = checkpoint(&weights(), json!({}));
    assert_refused(&mut command(&folder, &"a".repeat(17), 1), &["17 tokens", "holds 16"]);
    assert_refused(&mut command(&folder, "abc", 15), &["room for 14 more, not 15"]);
    assert_refused(command(&folder, "abc", 1).arg("--temperature=0"), &["above 0"]);
    for (changes, word) in [
        (json!({"model_type": "llama"}), "`llama`"),
        (json!({"n_head": 0}), "0 heads"),
        (json!({"n_layer": 0}), "0 layers"),
        (json!({"vocab_size": 2}), "has only 2"),
        (json!({"activation_function": "mish"}), "`mish`"),
    ] {
        assert_refused(&mut command(&checkpoint(&weights(), changes), "abc", 1), &[word]);
    }
    fs::remove_file(folder.path().join("model.safetensors")).unwrap();
    assert_refused(&mut command(&folder, "abc", 1), &["has no `model.safetensors`"]);
}
