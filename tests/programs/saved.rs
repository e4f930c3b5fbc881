use std::path::Path;

use einfach::prelude::*;
use einfach::{ErrorKind, Options, Result, SavedProgram};
use ndarray::array;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::Value;

use crate::{assert_close, cells, refused};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/program-v1.safetensors");

#[op]
fn centred(x: &Tensor<"n | d">) -> Tensor<"n | d"> {
    x - einsum("n | d => d", x) / dim(n)
}

/// What the fixture holds: every kind of node that a file can.
fn saved() -> Result<SavedProgram> {
    let (w, bias) =
        (Tensor::from(array![[1.0f32, -1.0], [0.5, 2.0], [0.0, 1.0]]), Tensor::from([0.5f32, 0.0, -1.0]));
    let mut saved = SavedProgram::new();
    saved.define("classify", |io| {
        let logits = relu(w.apply(centred(&io.input("x", "n | 2", DType::F32))) + &bias);
        io.output("best", argmax("... | v", &logits));
        io.output("probabilities", softmax("... | v", logits));
    })?;
    saved.define("everything", |io| {
        let (x, ids) = (io.input("x", "n | 2", DType::F32), io.input("ids", "2", DType::I32));
        let (last, all) = scan(stretch(0.0).with_shape("2"), x.clone(), |h, x| (tanh(&h + x), h));
        let rounded = custom_gradient(last.clone(), floor, |_, _, dy| dy);
        let loss = checkpoint(|| square(w.apply(rounded + &last)).sum());
        let chosen = cond(greater(&loss, 0.0), || take("[v]; i => i", &bias, &ids), || last.clone());
        let norms = vmap(all, |h| einmap("d=>", h, |cell| abs(cell).cast(DType::F64) * 2));
        let row = concat("a; b => a^b", (chosen, w.slice(s![..;-1, 0]).reshape("3")));
        io.output("gradient", loss.grad(&x));
        io.output("norms", norms);
        io.output("row", stack(Batch, [&row + offsets(), stop_gradient(&row)]));
        io.output("slopes", sin(&last).jacobian(&last).jvp(&last, &ones_like(&last)));
    })?;
    Ok(saved)
}

fn inputs() -> [(&'static str, Tensor); 2] {
    [("x", array![[1.0f32, 2.0], [3.0, 0.0]].into()), ("ids", [2, 0].into())]
}

/// Checks both entry points against the same arithmetic on plain numbers.
fn check(saved: &SavedProgram) -> Result<()> {
    let softmax =
        |logits: [f64; 3]| logits.map(|logit| logit.exp() / logits.map(f64::exp).iter().sum::<f64>());
    let classified = saved.call("classify", &inputs()[..1])?;
    assert_eq!(classified["best"].to_vec::<i64>()?, [1, 0]);
    assert_close(
        &cells(&classified["probabilities"]),
        &[softmax([0.0, 1.5, 0.0]), softmax([2.5, 0.0, 0.0])].concat(),
        1e-6,
    );

    let first = [1f64.tanh(), 2f64.tanh()];
    let [a, b] = [(first[0] + 3.0).tanh(), first[1].tanh()];
    let y = [a - b, 0.5 * a + 2.0 * b, b];
    let second =
        [4.0 * (y[0] + 0.5 * y[1]) * (1.0 - a * a), 4.0 * (2.0 * y[1] - y[0] + y[2]) * (1.0 - b * b)];
    let gradient = [[0, 1].map(|d| second[d] * (1.0 - first[d] * first[d])), second].concat();
    let norms = vec![0.0, 2.0 * (first[0] + first[1])];
    let row = vec![-1.0, 1.5, 2.0, 3.5, 5.0, -1.0, 0.5, 0.0, 0.5, 1.0];
    let results = saved.call("everything", &inputs())?;
    assert_eq!(results.len(), 4);
    let slopes = vec![-a.sin(), 0.0, 0.0, -b.sin()];
    for (name, expected) in [("gradient", gradient), ("norms", norms), ("row", row), ("slopes", slopes)] {
        assert_close(&cells(&results[name]), &expected, 1e-5);
    }
    Ok(())
}

#[test]
fn a_program_runs_the_same_before_and_after_it_is_saved() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let (path, again) = (folder.path().join("first"), folder.path().join("again"));
    check(&saved()?)?;
    saved()?.save(&path)?;
    check(&SavedProgram::load(&path)?)?;
    SavedProgram::load(&path)?.save(&again)?;
    assert_eq!(std::fs::read(&path).unwrap(), std::fs::read(&again).unwrap());
    assert_eq!(einfach::files::load_safetensors(&path)?.len(), 2, "entry points share their weights");
    Ok(())
}

#[test]
fn a_file_of_version_1_still_runs() -> Result<()> {
    check(&SavedProgram::load(FIXTURE)?)
}

/// The expected values are what the release that saved the file gave.
#[test]
fn a_file_of_version_1_keeps_the_types_that_it_had() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let old =
        SavedProgram::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/types-v1.safetensors"))?;
    old.save(folder.path().join("again"))?;
    for saved in [old, SavedProgram::load(folder.path().join("again"))?] {
        let call = |bytes: [u8; 2]| {
            saved.call("types", &[("bytes", bytes.into()), ("halves", ones([2], DType::BF16))])
        };
        let outputs = call([200, 100])?;
        let wanted: [(&str, DType, &[f64]); 11] = [
            ("branch", DType::F32, &[0.5, 0.5]),
            ("byte_carry", DType::U8, &[88.0]),
            ("byte_cumsum", DType::U8, &[200.0, 44.0]),
            ("byte_paths", DType::U8, &[255.0, 100.0]),
            ("byte_sum", DType::U8, &[44.0]),
            ("carry", DType::F32, &[258.0]),
            ("choice", DType::F32, &[0.5, 2.0]),
            ("loss", DType::BF16, &[0.69140625]),
            ("moved_mask", DType::I32, &[1.0, 0.0]),
            ("read", DType::BF16, &[1.0, 1.0]),
            ("scaled_mask", DType::F32, &[0.5, 0.0]),
        ];
        for (name, dtype, values) in wanted {
            assert_eq!((outputs[name].dtype()?, &cells(&outputs[name])[..]), (dtype, values), "{name}");
        }
        refused(call([200, 0]), ErrorKind::Argument, "position 255");
    }
    Ok(())
}

#[test]
fn a_dynamic_axis_is_bound_after_loading() -> Result<()> {
    let saved = SavedProgram::load(FIXTURE)?;
    assert_eq!(saved.entries().collect::<Vec<_>>(), ["classify", "everything"]);
    let listed: Vec<String> = saved.arguments("classify")?.iter().map(ToString::to_string).collect();
    assert_eq!(listed, ["input x: f32[n|2]", "output best: i64[n|]", "output probabilities: f32[n|3]"]);
    for rows in [0, 1, 50] {
        let program = saved.compile("classify", &[("n", rows)], Options::new())?;
        let results = program.call(&[("x", ones([rows, 2], DType::F32))])?;
        assert_eq!(results["best"].to_vec::<i64>()?, vec![0; rows], "equal rows are centred to zero");
    }

    let compile = |sizes| saved.compile("classify", sizes, Options::new());
    refused(compile(&[]), ErrorKind::Argument, "the dynamic axis `n` has no size");
    refused(compile(&[("m", 1)]), ErrorKind::Argument, "no dynamic axis `m`; there is only `n`");
    refused(compile(&[("n", 1), ("n", 2)]), ErrorKind::Argument, "given twice");
    refused(compile(&[("n", usize::MAX)]), ErrorKind::Limit, "too large");
    refused(saved.call("run", &[]), ErrorKind::Argument, "no entry point `run`");
    refused(saved.call("classify", &[]), ErrorKind::Argument, "the input `x` is missing");
    refused(saved.call("classify", &[("x", [1.0f32].into())]), ErrorKind::Shape, "f32[n|2], but");
    Ok(())
}

#[test]
fn what_a_file_cannot_hold_is_refused() -> Result<()> {
    let mut saved = SavedProgram::new();
    saved.define("host", |io| {
        let x = io.input("x", "n", DType::F32);
        refused((&x + 1.0).shape(), ErrorKind::Shape, "dynamic axis");
        io.output("y", host_function("mine", x.clone(), &x, Ok));
    })?;
    refused(saved.define("host", |_| {}), ErrorKind::Argument, "two entry points");
    let folder = tempfile::tempdir().unwrap();
    refused(saved.save(folder.path().join("host")), ErrorKind::File, "the host function `mine`");
    Ok(())
}

/// A file as its header and its cells.
fn split(file: &[u8]) -> (Value, &[u8]) {
    let (header, cells) = file[8..].split_at(u64::from_le_bytes(file[..8].try_into().unwrap()) as usize);
    (serde_json::from_slice(header).unwrap(), cells)
}

fn join(path: &Path, header: &Value, cells: &[u8]) {
    let header = header.to_string();
    std::fs::write(path, [&(header.len() as u64).to_le_bytes(), header.as_bytes(), cells].concat()).unwrap();
}

#[test]
fn newer_foreign_and_truncated_files_say_what_they_are() -> Result<()> {
    let (file, folder) = (std::fs::read(FIXTURE).unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("program");
    let (mut header, cells) = split(&file);
    header["__metadata__"]["einfach.version"] = "3".into();
    join(&path, &header, cells);
    refused(SavedProgram::load(&path), ErrorKind::File, "format version 3");
    std::fs::write(&path, &file[..file.len() - 1]).unwrap();
    refused(SavedProgram::load(&path), ErrorKind::File, "truncated");
    einfach::files::save_safetensors(&path, &vec![Tensor::from(1)])?;
    refused(SavedProgram::load(&path), ErrorKind::File, "no program");
    Ok(())
}

#[test]
fn the_graph_that_the_book_shows_runs() -> Result<()> {
    let chapter = include_str!("../../book/src/saved-programs.md");
    let graph = chapter.split("```").find_map(|block| block.strip_prefix("json")).unwrap();
    let header = serde_json::json!({
        "__metadata__": {"einfach.version": "1", "einfach.program": format!("{{\"main\": {graph}}}")},
        "0": {"dtype": "F32", "shape": [3, 2], "data_offsets": [0, 24]},
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    join(file.path(), &header, [1.0f32, 0.0, 0.0, 1.0, -1.0, -1.0].map(f32::to_le_bytes).as_flattened());
    let results = SavedProgram::load(file.path())?.call("main", &inputs()[..1])?;
    assert_eq!(cells(&results["y"]), [1.0, 2.0, 0.0, 3.0, 0.0, 0.0]);
    Ok(())
}

/// The JSON pointer of every value inside `value`.
fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(fields) => fields.iter().map(|(name, field)| (name.clone(), field)).collect(),
        _ => Vec::new(),
    };
    for (name, child) in children {
        all.push(format!("{at}/{name}"));
        pointers(child, &format!("{at}/{name}"), all);
    }
}

/// Changes one value of `graph`, mostly into something that is still well formed.
fn damage(graph: &mut Value, random: &mut TestRng) {
    let mut pick = |count: usize| random.next_u64() as usize % count;
    let mut all = Vec::new();
    pointers(graph, "", &mut all);
    let victim = all[pick(all.len())].clone();
    let role = |pointer: &str| {
        pointer.rsplit('/').take(2).map(|name| name.replace(char::is_numeric, "")).collect::<Vec<_>>()
    };
    all.retain(|other| role(other) == role(&victim));
    let other = graph.pointer(&all[pick(all.len())]).unwrap().clone();
    let value = graph.pointer_mut(&victim).unwrap();
    match (pick(4), &mut *value) {
        (0 | 1, Value::Number(number)) => {
            let old = number.as_u64().unwrap_or_default();
            *value = [0, old.saturating_sub(1), old.saturating_sub(2), old.saturating_add(1), u64::MAX]
                [pick(5)]
            .into();
        }
        (0 | 1, Value::String(text)) if !text.is_empty() => {
            let at = pick(text.len());
            text.replace_range(at..=at, ["", "0", "3", "n", ",", "|", "+k", "^z", "->", "..."][pick(10)]);
        }
        (0, Value::Array(items)) => _ = items.pop(),
        (1, Value::Array(items)) => items.extend(items.first().cloned()),
        _ => *value = other,
    }
}

#[test]
fn a_damaged_file_gives_an_error_or_a_valid_run() {
    let (file, folder) = (std::fs::read(FIXTURE).unwrap(), tempfile::tempdir().unwrap());
    let (path, mut random) =
        (folder.path().join("damaged"), TestRng::from_seed(RngAlgorithm::ChaCha, &[6; 32]));
    let rounds = std::env::var("EINFACH_TEST_ROUNDS").map_or(400, |rounds| rounds.parse().unwrap());
    let (mut ran, mut errors) = (0, 0);
    for round in 0..rounds {
        if round % 8 == 0 {
            let mut bytes = file.clone();
            bytes[random.next_u64() as usize % file.len()] ^= 1 << (random.next_u32() % 8);
            std::fs::write(&path, bytes).unwrap();
        } else {
            let (mut header, cells) = split(&file);
            let text = &mut header["__metadata__"]["einfach.program"];
            let mut graph = serde_json::from_str(text.as_str().unwrap()).unwrap();
            (0..1 + round % 2).for_each(|_| damage(&mut graph, &mut random));
            *text = graph.to_string().into();
            join(&path, &header, cells);
        }
        let results = SavedProgram::load(&path).and_then(|saved| {
            saved.arguments("everything")?;
            Ok([saved.call("classify", &inputs()[..1])?, saved.call("everything", &inputs())?].tensors())
        });
        match results {
            Ok(results) => {
                results.iter().for_each(|x| assert_eq!(cells(x).len(), x.shape().unwrap().cells()));
                ran += 1;
            }
            Err(_) => errors += 1,
        }
    }
    assert!(ran > rounds / 20 && errors > rounds / 4, "{ran} ran and {errors} were refused");
}

#[test]
fn a_saved_program_updates_its_state_in_place() -> Result<()> {
    use einfach::nn::{KvCache, Mask};
    let (mut saved, folder) = (SavedProgram::new(), tempfile::tempdir().unwrap());
    let mut cache = KvCache::new("3 | 1, 1", DType::F16).eval()?;
    saved.define("step", |io| {
        let (cache, x) = (io.state("cache", &cache), io.input("x", "1 | 1, 1", DType::F32));
        let (mean, cache) = cache.attend(&zeros_like(&x), &x, &x, &Mask::none());
        io.next_state("cache", &cache);
        io.output("mean", mean);
    })?;
    saved.save(folder.path().join("step.safetensors"))?;
    let program =
        SavedProgram::load(folder.path().join("step.safetensors"))?.compile("step", &[], Options::new())?;
    let step = |cache: &mut KvCache, x: f64| {
        program.update("cache", cache, &[("x", full("1 | 1, 1", x, DType::F32))])
    };
    let mut places = Vec::new();
    for (x, mean) in [(2.0, 2.0), (6.0, 4.0), (1.0, 3.0)] {
        assert_close(&cells(&step(&mut cache, x)?["mean"]), &[mean], 1e-6);
        places.push(cache.values().to_bytes()?.as_ptr());
    }
    assert_eq!(places, [places[0]; 3]);
    assert!(step(&mut cache, 9.0).unwrap_err().message().contains("the cache is full"));
    assert_eq!((cells(cache.values()), cache.len().item::<i32>()?), (vec![2.0, 6.0, 1.0], 3));
    Ok(())
}
