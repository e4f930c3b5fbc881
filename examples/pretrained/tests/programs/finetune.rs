//! A text's label is its last word, which a small encoder with random weights must learn.

use std::fs;
use std::path::Path;
use std::process::Command;

use einfach::files::save_safetensors;
use serde_json::json;

use crate::{Weights, assert_refused, noise, output};

fn write_encoder(folder: &Path) {
    let mut shapes = Vec::from_iter(
        ["word", "position", "token_type"]
            .map(|name| (format!("embeddings.{name}_embeddings.weight"), vec![4, 8])),
    );
    let layer = |name: &str| format!("encoder.layer.0.{name}");
    let linear =
        ["attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"];
    for name in linear.into_iter().chain(["intermediate.dense", "output.dense"]).map(layer) {
        shapes.extend([(format!("{name}.weight"), vec![8, 8]), (format!("{name}.bias"), vec![8])]);
    }
    for name in ["embeddings".into(), layer("attention.output"), layer("output")] {
        shapes.extend(["weight", "bias"].map(|part| (format!("{name}.LayerNorm.{part}"), vec![8])));
    }
    let weights = shapes.into_iter().enumerate().map(|(seed, (name, dims))| (name, noise(&dims, seed)));
    save_safetensors(folder.join("model.safetensors"), &Weights::from_iter(weights)).unwrap();
    let config = json!({"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1,
        "max_position_embeddings": 4, "layer_norm_eps": 1e-12});
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    let words = json!({"type": "WordLevel", "vocab": {"so": 0, "good": 1, "bad": 2}, "unk_token": "so"});
    let tokenizer = json!({"model": words, "pre_tokenizer": {"type": "WhitespaceSplit"}});
    fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
}

#[test]
fn it_learns_and_a_resumed_run_equals_a_whole_one() {
    let folder = tempfile::tempdir().unwrap();
    write_encoder(folder.path());
    let finetune = |table: &str, out: &str, epochs: &str| {
        fs::write(folder.path().join("data.csv"), table).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_finetune"));
        command
            .current_dir(&folder)
            .args(["data.csv", "--model", ".", "--rate", "0.02", "--out", out, "--epochs", epochs]);
        command
    };
    let rows = (0..50).map(|row| format!("{}{1},{1}\n", "so ".repeat(row % 3), ["good", "bad"][row % 2]));
    let table = format!("text,label\n{}", String::from_iter(rows));
    assert!(output(&mut finetune(&table, "whole", "12")).contains("10 of 10 held-out"));

    let from_a_spreadsheet = format!("\u{feff}{}", table.replace(',', ";").replace('\n', "\r\n"));
    output(&mut finetune(&from_a_spreadsheet, "parts", "5"));
    assert!(output(&mut finetune(&table, "parts", "12")).starts_with("resuming after step 15\nepoch 6"));
    for file in ["run.safetensors", "loss.svg"] {
        let [whole, parts] =
            ["whole", "parts"].map(|out| fs::read(folder.path().join(out).join(file)).unwrap());
        assert!(whole == parts, "{file} differs");
    }

    assert_refused(&mut finetune(&table.replace("bad", "poor"), "whole", "13"), &["other labels"]);
    assert_refused(&mut finetune(&format!("{table}so,\n"), "new", "1"), &["data.csv", "line 52"]);
    assert_refused(
        &mut finetune(&format!("{table}so,Good.\n"), "new", "1"),
        &["line 2", "line 52", "`Good.`"],
    );
    assert_refused(&mut finetune(&format!("{table}so, so,good\n"), "new", "1"), &["line 52 has 3 fields"]);
    output(&mut finetune(&format!("{table}  \nso,caf\u{e9}\nso,cafe\u{301}\n"), "accents", "1"));
    let labels = fs::read_to_string(folder.path().join("accents/labels.json")).unwrap();
    assert_eq!(labels, "[\"bad\",\"caf\u{e9}\",\"good\"]");
    assert_refused(&mut finetune(&table.replace("label", "class"), "new", "1"), &["data.csv", "`label`"]);
}
