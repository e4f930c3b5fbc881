//! GGUF files, against what the `gguf` package wrote and read for `fixtures/make_gguf.py`.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use einfach::files::{Gguf, GgufValue};
use einfach::prelude::*;
use einfach::{ErrorKind, Result};

use crate::check::*;

pub const TYPES: [&str; 11] =
    ["F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"];
const SETTINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/settings.gguf");

static BLOCKS: LazyLock<Params> = LazyLock::new(|| {
    Params::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/gguf.safetensors")).unwrap()
});

/// A file that is put together byte by byte.
#[derive(Clone, Default)]
struct File {
    settings: Vec<Vec<u8>>,
    /// The name, the type, the row-major dimensions and the cells.
    tensors: Vec<(&'static str, u32, Vec<u64>, Vec<u8>)>,
    alignment: Option<usize>,
}

fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat()
}

impl File {
    fn setting(mut self, key: &str, kind: u32, value: &[u8]) -> File {
        self.settings.push([&text(key), &kind.to_le_bytes()[..], value].concat());
        self
    }

    fn number(self, key: &str, value: u32) -> File {
        self.setting(key, 4, &value.to_le_bytes())
    }

    fn tensor(mut self, name: &'static str, kind: u32, dims: &[u64], cells: &[u8]) -> File {
        self.tensors.push((name, kind, dims.to_vec(), cells.to_vec()));
        self
    }

    fn float(self, name: &'static str, cell: f32) -> File {
        self.tensor(name, 0, &[1], &cell.to_le_bytes())
    }

    fn bytes(&self) -> Vec<u8> {
        let pad = |bytes: &mut Vec<u8>| {
            bytes.resize(bytes.len().next_multiple_of(self.alignment.unwrap_or(32)), 0xff);
        };
        let counts = [self.tensors.len(), self.settings.len()].map(|count| (count as u64).to_le_bytes());
        let mut header = [&b"GGUF\x03\0\0\0"[..], &counts.concat(), &self.settings.concat()].concat();
        let mut data = Vec::new();
        for (name, kind, dims, cells) in &self.tensors {
            pad(&mut data);
            header.extend(text(name).into_iter().chain((dims.len() as u32).to_le_bytes()));
            header.extend(dims.iter().rev().flat_map(|size| size.to_le_bytes()));
            header.extend(kind.to_le_bytes().into_iter().chain((data.len() as u64).to_le_bytes()));
            data.extend(cells);
        }
        pad(&mut header);
        [header, data].concat()
    }

    fn load(&self) -> Result<Params> {
        load(&self.bytes())
    }
}

fn load(bytes: &[u8]) -> Result<Params> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.gguf"), bytes).unwrap();
    load_path(&folder.path().join("m.gguf"))
}

fn load_path(path: &Path) -> Result<Params> {
    Ok(Params::from_iter(Gguf::open(path)?.load()?).to(&DEVICE))
}

#[track_caller]
fn assert_fails(outcome: Result<Params>, words: &[&str]) {
    let Err(error) = outcome else { panic!("it should fail with {words:?}") };
    assert!(words.iter().all(|word| error.message().contains(word)), "{words:?} are not all in: {error}");
    assert_eq!((error.kind(), error.location().file()), (ErrorKind::File, file!()));
}

/// Parameters with a `weight` of this type, whose blocks repeat those of the fixture, and its cells.
pub fn weight(kind: &str, dims: &[usize]) -> (Params, Vec<f64>) {
    let recorded = BLOCKS.scope(kind);
    let (bytes, cells) = (recorded.param("bytes").to_vec::<u8>().unwrap(), values(&recorded.param("cells")));
    let count: usize = dims.iter().product();
    let bytes = Vec::from_iter(bytes.iter().copied().cycle().take(count * bytes.len() / cells.len()));
    let number = recorded.param("number").item::<i32>().unwrap() as u32;
    let dims = Vec::from_iter(dims.iter().map(|&size| size as u64));
    let params = File::default().tensor("weight", number, &dims, &bytes).load().unwrap();
    (params, cells.into_iter().cycle().take(count).collect())
}

#[test]
fn every_type_has_the_cells_that_the_package_reads() {
    for kind in TYPES {
        for dims in [&[512][..], &[19, 512], &[2, 16, 256], &[0, 256]] {
            let (params, cells) = weight(kind, dims);
            assert_eq!(params.param("weight").shape().unwrap().dims(), dims, "{kind}");
            assert_close(&params.param("weight"), &cells, 1e-6);
        }
    }
}

#[test]
fn settings_of_every_kind_are_read() {
    use GgufValue::*;
    let file = Gguf::open(SETTINGS).unwrap();
    for bits in [8, 16, 32, 64] {
        assert_eq!(file.metadata()[&format!("uint{bits}")], Integer((1 << bits) - 1));
        assert_eq!(file.metadata()[&format!("int{bits}")], Integer(-(1 << (bits - 1))));
    }
    let texts = |all: &[&str]| List(all.iter().map(|&it| Text(it.into())).collect());
    let wanted = [
        Float(0.25),
        Float(0.1),
        Bool(true),
        Text("grüß\n".into()),
        List(vec![texts(&["a", "b"]), texts(&["c"])]),
    ];
    assert_eq!(
        ["float32", "float64", "bool", "text", "lists"].map(|key| file.metadata()[key].clone()),
        wanted
    );
    assert_eq!(
        Vec::from_iter(file.tensors().map(|it| it.to_string())),
        ["plain: F32[2,3]", "coded: Q8_0[3,32]"]
    );
    let params = load_path(SETTINGS.as_ref()).unwrap();
    assert_cells(&params.param("plain"), &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    assert_close(&params.param("coded"), &Vec::from_iter((0..96).map(f64::from)), 0.04);
}

#[test]
fn cells_start_at_the_next_multiple_of_the_alignment() {
    // Some of these headers end on a boundary.
    for (alignment, length) in
        [None, Some(16), Some(64)].into_iter().flat_map(|it| (0..64).map(move |n| (it, n)))
    {
        let file = File { alignment, ..File::default() }.setting("name", 8, &text(&"x".repeat(length)));
        let file = alignment.into_iter().fold(file, |file, it| file.number("general.alignment", it as u32));
        let params = file.float("a", 1.5).float("b", -2.0).load().unwrap();
        assert_eq!(["a", "b"].map(|name| params.param(name).to_vec::<f32>().unwrap()), [[1.5], [-2.0]]);
    }
    for bad in [0, 12] {
        let file = File::default().number("general.alignment", bad).float("a", 1.0);
        assert_fails(file.load(), &["general.alignment", &format!("not {bad}")]);
    }
}

#[test]
fn a_byte_holds_one_cell_of_each_half_of_a_block() {
    let block = [&[0x00, 0x38, 0x9f][..], &[0x88; 15]].concat();
    let params = File::default().tensor("w", 2, &[2, 32], &block.repeat(2)).load().unwrap();
    let cell = |at: usize| [3.5, 0.5][at / 16 % 2] * f64::from(at.is_multiple_of(16));
    assert_cells(&params.param("w"), &Vec::from_iter((0..64).map(cell)));
    assert_fails(File::default().tensor("w", 2, &[2, 33], &block.repeat(4)).load(), &["`w`", "33", "32"]);
}

#[test]
fn a_sum_may_pass_the_range_of_the_scales() {
    let ones = [&[0x00, 0x00, 0x00, 0x3c][..], &[0; 16]].concat();
    let params = File::default().tensor("w", 3, &[1, 32], &ones).load().unwrap();
    assert_cells(&einsum("o, i; i => o", (params.param("w"), floats(&[3000.0; 32]))), &[96000.0]);
}

#[test]
fn the_parts_of_a_split_file_are_one_model() {
    let folder = tempfile::tempdir().unwrap();
    let path = |number: u32| folder.path().join(format!("m-0000{}-of-00002.gguf", number + 1));
    for (number, name) in [(0, "a"), (1, "b")] {
        let part = File::default().number("split.no", number).number("split.count", 2);
        let part = part.number("split.tensors.count", 2).number("own", number).float(name, number as f32);
        fs::write(path(number), part.bytes()).unwrap();
    }
    for number in 0..2 {
        assert_eq!(Gguf::open(path(number)).unwrap().metadata()["own"], GgufValue::Integer(0));
        let params = load_path(&path(number)).unwrap();
        assert_eq!([values(&params.param("a")), values(&params.param("b"))], [[0.0], [1.0]]);
    }
    fs::rename(path(1), folder.path().join("other.gguf")).unwrap();
    assert_fails(load_path(&path(0)), &["m-00002-of-00002.gguf"]);
    assert_fails(load_path(&folder.path().join("other.gguf")), &["one of 2 parts"]);
}

#[test]
fn what_cannot_be_read_is_named() {
    let empty = File::default;
    let list = [&4u32.to_le_bytes()[..], &(1u64 << 61).to_le_bytes()].concat();
    assert_fails(empty().setting("many", 9, &list).load(), &["`many`", "2305843009213693952 entries"]);
    assert_fails(empty().tensor("w", 0, &[1 << 20], &[0; 4]).load(), &["`w`", "truncated"]);
    assert_fails(empty().tensor("w", 8, &[1 << 62, 1 << 62], &[]).load(), &["`w`"]);
    assert_fails(empty().tensor("w", 11, &[256], &[0; 110]).load(), &["`w`", "Q3_K", "Q4_K"]);
    assert_fails(empty().tensor("w", 999, &[1], &[0]).load(), &["`w`", "number 999"]);
    assert_fails(empty().float("w", 1.0).float("w", 2.0).load(), &["two tensors", "`w`"]);
    assert_fails(empty().number("n", 1).number("n", 2).load(), &["two settings", "`n`"]);
    assert_fails(load(&[&b"GGUF\0\0\0\x03"[..], &[0; 16]].concat()), &["big-endian"]);
    assert_fails(load(b"<!doctype html><title>404</title>"), &["HTML"]);
}

#[test]
fn damage_is_an_error_or_another_model() {
    let (whole, folder) = (fs::read(SETTINGS).unwrap(), tempfile::tempdir().unwrap());
    let (path, mut outcomes) = (folder.path().join("m.gguf"), [0, 0]);
    let mut read = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let tensors = Gguf::open(&path).and_then(|file| file.load());
        let cells = |part: &Tensor| part.shape().unwrap().dims().iter().product::<usize>();
        assert!(tensors.iter().flat_map(|all| all.values()).map(cells).sum::<usize>() <= 2 * bytes.len());
        outcomes[usize::from(tensors.is_ok())] += 1;
    };
    for at in 0..whole.len() {
        read(&whole[..at]);
        for byte in [0, 1, 9, 0x7f, 0xff] {
            read(&[&whole[..at], &[byte], &whole[at + 1..]].concat());
        }
    }
    for draws in noise(0, 8 * 2000).chunks(8) {
        let mut bytes = whole.clone();
        for pair in draws.chunks(2) {
            bytes[(pair[0].abs() * whole.len() as f64) as usize] = (pair[1].abs().powi(4) * 256.0) as u8;
        }
        read(&bytes);
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "{outcomes:?}");
}
