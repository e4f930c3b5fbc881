//! Every loader calls a file of another format what it is.

use einfach::SavedProgram;

use super::*;

/// Each loader but those in `fits` fails on `path` with `words`.
fn assert_called(path: &std::path::Path, fits: &str, words: &[&str]) {
    let outcomes = [
        ("npy", load_npy(path).map(drop)),
        ("npz", load_npz(path).map(drop)),
        ("safetensors index", load_safetensors(path).map(drop)),
        ("safetensors index", Params::load(path).map(drop)),
        ("safetensors index", restore_safetensors(path, &range(1)).map(drop)),
        ("safetensors", SavedProgram::load(path).map(drop)),
    ];
    for (formats, outcome) in outcomes {
        if !formats.split(' ').any(|format| format == fits) {
            assert_fails(outcome, words);
        }
    }
}

#[test]
fn other_formats_are_named() {
    let array = npy("'|u1'", "False", "(1,)", &[7]);
    let torch = archive(&[("model/data.pkl", b"\x80\x02}."), ("model/data/0", &[0; 4])]);
    let tar = [&b"a.npz"[..], &[0; 252], b"ustar", &[0; 250], &zipped("x.npy", &array), &[0; 1024]].concat();
    let table: [(&[u8], &str, &str); _] = [
        (b"", "", "empty"),
        (b"GGUF\x03\0\0\0\x01\0\0\0\0\0\0\0", "", "GGUF"),
        (b"\xef\xbb\xbf\r\n <!doctype html><title>404</title>", "", "HTML"),
        (b"<?xml version=\"1.0\"?><Error>AccessDenied</Error>", "", "XML"),
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:ab\r\nsize 9\r\n", "", "Git LFS"),
        (&torch, "", "PyTorch"),
        (&torch[..50], "", "PyTorch"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02", "", "old `torch.save`"),
        (b"\x80\x04\x95\x05\0\0\0\0\0\0\0}\x94.", "", "pickle"),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0", "", "HDF5"),
        (&archive(&[("config.json", b"{}"), ("model.weights.h5", b"")]), "", "Keras"),
        (b"\x08\x08\x12\x07pytorch\x1a\x032.1", "", "ONNX"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "", "gzip"),
        (&tar, "", "tar archive"),
        (&zipped("model.safetensors", b""), "", "zip archive"),
        (b"{\n  \"n_layer\": 12\n}", "", "JSON"),
        (b"1,2,3\n4,5,6\n", "", "plain text"),
        (br#"{"weight_map": {"x": "a"}}"#, "index", "it is an index of shards"),
        (&array, "npy", "it is an npy file"),
        (&zipped("x.npy", &array), "npz", "it is an npz archive"),
        (&safetensors(&one_tensor("U8", "[1]", 1), &[7]), "safetensors", "it is a safetensors file"),
    ];
    for (bytes, fits, name) in table {
        assert_called(&scratch(bytes).path, fits, &[name]);
    }
    assert_called(scratch(b"").folder.path(), "", &["it is a folder"]);
}

#[test]
fn a_header_whose_length_looks_like_a_mark_is_still_safetensors() {
    for length in [0x8b1f, 0x0280, 0x4b50, 0x7b, 0x0a3c, 0x12_0808] {
        let header = one_tensor("U8", "[1]", 1);
        let bytes = safetensors(&(header.clone() + &" ".repeat(length - header.len())), &[7]);
        assert_cells(&load_safetensors(&scratch(&bytes).path).unwrap()["x"], &[7.0]);
        assert_fails(load_safetensors(&scratch(&bytes[..40]).path), &["truncated"]);
    }
}

#[test]
fn a_cut_npz_is_called_truncated() {
    let whole = zipped("x.npy", &npy("'|u1'", "False", "(1,)", &[7]));
    assert_fails(load_npz(&scratch(&whole[..whole.len() / 2]).path), &["truncated"]);
    assert!(load_npz(&scratch(&archive(&[])).path).unwrap().is_empty());
}
