//! Files: those that we write, those written here byte by byte, and damaged ones.

mod checkpoints;
mod digits;
mod foreign;
mod formats;

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::panic::Location;
use std::path::PathBuf;

use einfach::files::*;
use einfach::prelude::*;
use einfach::{ErrorKind, Result};

use crate::check::*;

struct Scratch {
    folder: tempfile::TempDir,
    path: PathBuf,
}

fn scratch(bytes: &[u8]) -> Scratch {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, bytes).unwrap();
    Scratch { folder, path }
}

fn npy(descriptor: &str, fortran_order: &str, shape: &str, cells: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), cells].concat()
}

fn safetensors(header: &str, cells: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), cells].concat()
}

fn one_tensor(dtype: &str, shape: &str, end: u64) -> String {
    format!(r#"{{"x":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,{end}]}}}}"#)
}

fn zipped(name: &str, contents: &[u8]) -> Vec<u8> {
    archive(&[(name, contents)])
}

fn archive(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, contents) in entries {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, words: &[&str]) {
    let Err(error) = outcome else { panic!("it should fail with {words:?}") };
    assert!(words.iter().all(|word| error.message().contains(word)), "{words:?} are not all in: {error}");
    assert_eq!((error.kind(), error.location().file()), (ErrorKind::File, Location::caller().file()));
}

#[test]
fn every_type_comes_back() {
    let file = scratch(b"");
    let named = |dtype: &DType| (format!("{dtype} \"ü\"/x"), typed(&[0.0, 1.0, 100.0], &[3, 1], *dtype));
    let mut tensors = BTreeMap::from_iter(DType::ALL.iter().map(named));
    tensors.extend([("scalar".into(), data(&[7], &[])), ("empty".into(), zeros([0, 2], DType::F32))]);
    let describe = |tensors: &BTreeMap<String, Tensor>| {
        Vec::from_iter(tensors.iter().map(|(name, x)| format!("{name} {x}")))
    };
    save_safetensors(&file.path, &tensors).unwrap();
    assert_eq!(describe(&load_safetensors(&file.path).unwrap()), describe(&tensors));
    assert_fails(save_npz(&file.path, &tensors), &["bf16", "safetensors"]);
    tensors.retain(|name, _| !name.starts_with("bf16"));
    save_npz(&file.path, &tensors).unwrap();
    assert_eq!(describe(&load_npz(&file.path).unwrap()), describe(&tensors));
    for tensor in tensors.values() {
        save_npy(&file.path, tensor).unwrap();
        assert_eq!(load_npy(&file.path).unwrap().to_string(), tensor.to_string());
    }
}

#[test]
fn safetensors_keeps_kinds_and_the_same_bytes() {
    let file = scratch(b"");
    let tree = (ones("2|3->4", DType::F32), vec![ones("5->", DType::U8), noisy(0, &[2, 3])], key(1));
    save_safetensors(&file.path, &tree).unwrap();
    let (bytes, loaded) = (fs::read(&file.path).unwrap(), load_safetensors(&file.path).unwrap());
    assert_shape(&loaded["0"], "2|3->4");
    assert_shape(&loaded["1.0"], "5->");
    assert_shape(&einsum("b | i => b |", &loaded["1.1"]), "2|");
    let restored = restore_safetensors(&file.path, &tree.map(|x| zeros_like(x))).unwrap();
    assert_eq!(restored.2.state().device().unwrap(), *DEVICE);
    save_safetensors(&file.path, &restored).unwrap();
    assert_eq!(fs::read(&file.path).unwrap(), bytes);

    assert_fails(
        restore_safetensors(&file.path, &(tree.0.clone(), tree.1.clone())),
        &["tree has no tensor named `2`"],
    );
    assert_fails(
        restore_safetensors(&file.path, &(tree.0.clone(), tree.0.clone())),
        &["no tensor named `1`"],
    );
    assert_fails(restore_safetensors(&file.path, &(range(2),)), &["f32[2|3->4]", "i32[2]"]);
}

#[test]
fn output_axes_stay_output_axes() {
    let file = scratch(b"");
    save_safetensors(&file.path, &(ones([2, 3], DType::F32),)).unwrap();
    let loaded = load_safetensors(&file.path).unwrap();
    assert_shape(&(ones("2 | 3", DType::F32) + &loaded["0"]), "2|2,3");
}

#[test]
fn a_tree_that_awaits_its_kinds_takes_those_of_the_file() {
    let file = scratch(b"");
    save_safetensors(&file.path, &(ones("3 -> 2", DType::F64),)).unwrap();
    let (weight,) = restore_safetensors(&file.path, &(noisy(0, &[2, 3]),)).unwrap();
    assert_cells(&weight.apply(ones("1 | 3", DType::F64)), &[3.0, 3.0]);
}

#[test]
fn npy_loads_in_any_memory_order_and_byte_order() {
    let stored = [1.0f32, 4.0, 2.0, 5.0, 3.0, 6.0];
    let (little, big) = (stored.map(f32::to_le_bytes), stored.map(f32::to_be_bytes));
    for (descriptor, shape, cells) in [("'<f4'", "(2, 3)", little), ("'>f4'", "(2L, 3L)", big)] {
        let loaded = load_npy(&scratch(&npy(descriptor, "True", shape, cells.as_flattened())).path).unwrap();
        assert_shape(&loaded, "2,3");
        assert_cells(&loaded, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    }
    // Longer than what is read at once.
    let cells = Vec::from_iter((0..42_000u32).flat_map(u32::to_be_bytes));
    let loaded = load_npy(&scratch(&npy("'>u4'", "True", "(7, 1, 200, 30)", &cells)).path).unwrap();
    let wanted = ndarray::Array::from_shape_fn((7, 1, 200, 30), |(a, _, b, c)| (a + 7 * b + 1400 * c) as u32);
    assert_eq!(loaded.to_array::<u32>().unwrap(), wanted.into_dyn());
    assert_cells(
        &load_npy(&scratch(&npy("'|b1'", "False", "(3,)", &[0, 1, 255])).path).unwrap().sum(),
        &[2.0],
    );
    assert_shape(&load_npy(&scratch(&npy("'<i2'", "True", "(3, 0)", &[])).path).unwrap(), "3,0");
}

#[test]
fn an_npy_header_is_any_python_dictionary() {
    for header in [
        r#"{"shape":(2,1),"fortran_order":False,"descr":"|u1"}"#,
        " { u'descr' : u'u1' ,\n 'fortran_order' : False , 'shape' : ( 2 , 1 , ) , }   \n",
    ] {
        let bytes =
            [b"\x93NUMPY\x03\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), &[3, 4]];
        let loaded = load_npy(&scratch(&bytes.concat()).path).unwrap();
        assert_shape(&loaded, "2,1");
        assert_cells(&loaded, &[3.0, 4.0]);
    }
}

#[test]
fn safetensors_loads_at_any_alignment() {
    for padding in 0..8 {
        let header = one_tensor("F32", "[2]", 8) + &" ".repeat(padding);
        let file = scratch(&safetensors(&header, [1.5f32, -2.0].map(f32::to_le_bytes).as_flattened()));
        assert_cells(&load_safetensors(&file.path).unwrap()["x"], &[1.5, -2.0]);
    }
}

#[test]
fn a_lying_npy_header_is_named() {
    let nested = format!("{}{}", "(".repeat(2000), ")".repeat(2000));
    let table: [(Vec<u8>, &[&str]); _] = [
        (npy("'<f4'", "False", "(1000000000000,)", &[0; 4]), &["truncated", "4000000000000 bytes"]),
        (npy("'<f4'", "False", "(4294967296, 4294967296)", &[]), &["too large"]),
        (npy("'<f4'", "False", "(-1,)", &[]), &["shape"]),
        (npy("'<f4'", "False", "(1,)", &[0; 8]), &["more after"]),
        (npy("'<f4'", "False", &nested, &[]), &["shape"]),
        (npy("'<f4'", "Maybe", "(1,)", &[0; 4]), &["fortran_order"]),
        (npy("'<f4", "False", "(1,)", &[0; 4]), &["header"]),
        (npy("'<f4'", "False", "(1,,)", &[0; 4]), &["shape"]),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), &["header claims"]),
        (b"\x93NUMPY\x09\x00\x00\x00\x00\x00".to_vec(), &["version 9.0"]),
        (b"\x01\x02\x03\x04\x05\x06".to_vec(), &["does not start"]),
    ];
    for (bytes, words) in table {
        assert_fails(load_npy(&scratch(&bytes).path), words);
        assert_fails(load_npz(&scratch(&zipped("x.npy", &bytes)).path), &[words, &["`x`"]].concat());
    }
    assert_fails(load_npy(&scratch(&zipped("x.npy", b"")).path), &["npz"]);
}

#[test]
fn a_lying_safetensors_header_is_named() {
    let kinds = r#"{"__metadata__":{"einfach.shapes":"{\"x\":\"3|\"}"},"x":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}"#;
    let table: [(Vec<u8>, &[&str]); _] = [
        (safetensors(&one_tensor("F32", "[1000000000000]", 4_000_000_000_000), &[0; 4]), &["truncated"]),
        (safetensors(&one_tensor("F32", "[1000000000000]", 4), &[0; 4]), &["invalid shape"]),
        (safetensors(&one_tensor("F32", "[0,4294967296,4294967296]", 0), &[]), &["`x`", "too large"]),
        (safetensors(&one_tensor("U8", "[1]", 1), &[0; 2]), &["more after"]),
        (safetensors(&one_tensor("F8_E4M3", "[2]", 2), &[0]), &["truncated"]),
        (safetensors(kinds, &[0; 2]), &["`x`", "3|"]),
        (safetensors(&"[".repeat(100_000), &[]), &["header"]),
        ([99_999_999u64.to_le_bytes(), [0; 8]].concat(), &["claims 99999999 of 16"]),
        (b"version 1\noid sha256:0\nsize 1\n".to_vec(), &["Git LFS"]),
        (Vec::new(), &["0 bytes"]),
    ];
    for (bytes, words) in table {
        assert_fails(load_safetensors(&scratch(&bytes).path), words);
    }
}

#[test]
fn a_cut_file_is_refused_and_a_changed_one_never_panics() {
    let (file, tree) = (scratch(b""), (ones("2|3", DType::F16), range(2)));
    type Step<'a, T> = &'a dyn Fn() -> Result<T>;
    let formats: [(Step<()>, Step<Vec<Tensor>>); 3] = [
        (&|| save_npy(&file.path, &tree.0), &|| load_npy(&file.path).map(|x| x.tensors())),
        (&|| save_npz(&file.path, &tree), &|| load_npz(&file.path).map(|x| x.tensors())),
        (&|| save_safetensors(&file.path, &tree), &|| load_safetensors(&file.path).map(|x| x.tensors())),
    ];
    for (save, load) in formats {
        save().unwrap();
        let whole = fs::read(&file.path).unwrap();
        for at in 0..whole.len() {
            fs::write(&file.path, &whole[..at]).unwrap();
            assert_fails(load(), &[]);
            for byte in [0xFF, whole[at] ^ 1] {
                fs::write(&file.path, [&whole[..at], &[byte], &whole[at + 1..]].concat()).unwrap();
                // A changed type may be one that we lack.
                let is_sound = |tensor: &Tensor| match tensor.dtype() {
                    Ok(_) => !tensor.to_string().starts_with("error"),
                    Err(error) => error.message().contains("cannot read `"),
                };
                assert!(load().iter().flatten().all(is_sound));
            }
        }
    }
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() {
    let file = scratch(b"precious");
    assert!(save_npy(&file.path, &(range(2) + range(3))).is_err());
    assert_fails(save_npz(&file.path, &(range(2), ones([1], DType::BF16))), &["`1`", "bf16"]);
    let named = |name: &str| BTreeMap::from([(name.to_owned(), range(1))]);
    assert_fails(save_safetensors(&file.path, &named("__metadata__")), &["__metadata__"]);
    let clash = BTreeMap::from([("a".to_owned(), named("b.c")), ("a.b".to_owned(), named("c"))]);
    assert_fails(save_safetensors(&file.path, &clash), &["two tensors", "`a.b.c`"]);
    assert_fails(save_npy(file.folder.path(), &range(1)), &["cannot save"]);
    assert_eq!(fs::read(&file.path).unwrap(), b"precious");
    assert_eq!(fs::read_dir(file.folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn a_save_keeps_links_and_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let file = scratch(b"");
    let mode = |path| fs::metadata(path).unwrap().permissions().mode();
    let [link, new] = ["link", "new"].map(|name| file.folder.path().join(name));
    save_npy(&new, &range(1)).unwrap();
    assert_eq!(mode(&new), mode(&file.path));
    fs::set_permissions(&file.path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&file.path, &link).unwrap();
    save_npy(&link, &range(2)).unwrap();
    assert!(link.is_symlink());
    assert_eq!(mode(&file.path) & 0o777, 0o640);
    assert_cells(&load_npy(&file.path).unwrap(), &[0.0, 1.0]);
}
