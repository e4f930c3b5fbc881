//! The encoder is a table of three words, so each cosine can be worked out by hand.

#[expect(dead_code, reason = "the tests of the importer use the rest")]
#[path = "../../../../onnx/tests/models/write.rs"]
mod write;

use std::fs;
use std::process::Command;

use serde_json::json;

use self::write::{floats, graph, node};
use crate::{assert_refused, output};

#[test]
fn lines_are_ranked_by_their_nearest_part_in_any_usual_encoding() {
    let folder = tempfile::tempdir().unwrap();
    let lookup =
        graph("input_ids", [node("last_hidden_state = Gather table input_ids")], "last_hidden_state");
    let model = lookup.weight("table", &floats(&[-1.0, 0.0, 3.0, 4.0, 1.0, 0.0], &[3, 2])).model(13);
    fs::write(folder.path().join("model.onnx"), model).unwrap();
    let words =
        json!({"type": "WordLevel", "vocab": {"rock": 0, "pear": 1, "äpfel": 2}, "unk_token": "rock"});
    let tokenizer = json!({"model": words, "pre_tokenizer": {"type": "WhitespaceSplit"}});
    fs::write(folder.path().join("tokenizer.json"), tokenizer.to_string()).unwrap();

    let long = format!("{}äpfel", "rock ".repeat(254));
    let text = format!("rock\n\npear\n{long}\n");
    let search = |bytes: &[u8]| {
        fs::write(folder.path().join("notes.txt"), bytes).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_search"));
        command.current_dir(&folder).args(["äpfel", "notes.txt", "--model", "."]);
        command
    };
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for bytes in [text.as_bytes(), windows.as_bytes(), &wide] {
        assert_eq!(
            output(&mut search(bytes)),
            format!("4\t1.000\t{long}\n3\t0.600\tpear\n1\t-1.000\trock\n")
        );
    }
    assert_refused(&mut search(b"\xe4pfel"), &["notes.txt", "UTF-8"]);
}
