//! Folders, and indexes of shards.

use tempfile::TempDir;

use super::*;

const INDEX: &str = "model.safetensors.index.json";

/// A file of one-byte scalars.
fn weights(cells: &[(&str, u8)]) -> Vec<u8> {
    let entry = |(at, (name, _)): (usize, &(&str, u8))| {
        format!(r#""{name}":{{"dtype":"U8","shape":[],"data_offsets":[{at},{}]}}"#, at + 1)
    };
    let header = format!("{{{}}}", Vec::from_iter(cells.iter().enumerate().map(entry)).join(","));
    safetensors(&header, &Vec::from_iter(cells.iter().map(|cell| cell.1)))
}

fn index(homes: &[(&str, &str)]) -> Vec<u8> {
    let homes = Vec::from_iter(homes.iter().map(|(name, shard)| format!("{name:?}: {shard:?}"))).join(", ");
    format!(r#"{{"metadata": {{"total_size": 2}}, "weight_map": {{{homes}}}}}"#).into()
}

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

#[track_caller]
fn assert_loads(path: &std::path::Path) {
    let params = Params::load(path).unwrap();
    for named in [params.named_tensors(), load_safetensors(path).unwrap().named_tensors()] {
        let cells = Vec::from_iter(named.iter().map(|(name, x)| (&**name, x.item::<u8>().unwrap())));
        assert_eq!(cells, [("a", 1), ("b", 2)]);
    }
}

#[test]
fn a_folder_gives_its_one_checkpoint() {
    let (whole, other) = (weights(&[("a", 1), ("b", 2)]), weights(&[("a", 9)]));
    let (a, b) = (weights(&[("a", 1)]), weights(&[("b", 2)]));
    let both = index(&[("a", "1.safetensors"), ("b", "./parts/2.safetensors")]);
    let marked = [b"\xef\xbb\xbf", &both[..], b"\r\n"].concat();
    let shards = [("1.safetensors", &a[..]), ("parts/2.safetensors", &b)];
    let table: [&[(&str, &[u8])]; _] = [
        &[("model.safetensors", &whole), ("adapter.safetensors", &other), (INDEX, b"stale")],
        &[("unet.SafeTensors", &whole), ("._unet.safetensors", b"twin"), ("config.json", b"{}")],
        &[("model-00001-of-00001.safetensors", &whole)],
        &[(INDEX, &marked), shards[0], shards[1], ("consolidated.safetensors", &other)],
        &[("unet.safetensors.index.fp16.json", &both), shards[0], shards[1]],
        // What the index leaves out of a shard is not lost.
        &[(INDEX, &index(&[("a", "all")])), ("all", &whole)],
    ];
    for files in table {
        let folder = folder(files);
        assert_loads(folder.path());
        assert_loads(&folder.path().join(files[0].0));
    }
}

#[test]
fn a_folder_without_one_checkpoint_says_what_it_has() {
    let a = weights(&[("a", 1)]);
    let torch = zipped("archive/data.pkl", b"");
    type Files<'a> = &'a [(&'a str, &'a [u8])];
    let table: [(Files, &[&str]); _] = [
        (&[], &["empty"]),
        (&[("x.safetensors", &a), ("y.safetensors", &a)], &["several", "`x.safetensors`, `y.safetensors`"]),
        (
            &[("x.safetensors.index.json", &index(&[("a", "1")])), ("1", &a), ("y.safetensors", &a)],
            &["several", "`x.safetensors.index.json`, `y.safetensors`"],
        ),
        (&[("model-00001-of-00002.safetensors", &a)], &["index", "missing"]),
        (&[("config.json", b"{}"), ("pytorch_model.bin", &torch)], &["`pytorch_model.bin`, is a PyTorch"]),
        (&[("snapshots/0/model.safetensors", &a)], &["`snapshots`"]),
    ];
    for (files, words) in table {
        assert_fails(Params::load(folder(files).path()), words);
    }
}

#[test]
fn a_faulty_index_is_named() {
    let (a, ab) = (weights(&[("a", 1)]), weights(&[("a", 9), ("b", 2)]));
    let folder = folder(&[("out", &a), ("in/a", &a), ("in/ab", &ab), ("in/page", b"<html></html>")]);
    let (outside, path) = (folder.path().join("out"), folder.path().join("in").join(INDEX));
    let table: [(Vec<u8>, &[&str]); _] = [
        (index(&[("a", "../out")]), &["../out", "not inside"]),
        (index(&[("a", outside.to_str().unwrap())]), &["not inside"]),
        (index(&[("a", "a"), ("b", "gone")]), &["gone", "missing"]),
        (index(&[("a", "a"), ("c", "a")]), &["`c`", "does not have it"]),
        (index(&[("a", "a"), ("b", "ab")]), &["`a` is in two shards"]),
        (index(&[("a", "a"), ("a", "ab")]), &["`a` is in two shards"]),
        (index(&[("a", "page")]), &["page", "HTML"]),
        (index(&[("a", INDEX)]), &["it is an index of shards"]),
        (index(&[]), &["no shard"]),
        (index(&[("a", "a")])[..20].to_vec(), &["damaged index"]),
        (br#"{"weight_map": ["a"]}"#.to_vec(), &["damaged index"]),
    ];
    for (index, words) in table {
        fs::write(&path, index).unwrap();
        assert_fails(Params::load(&path), words);
    }
}

#[test]
fn shards_keep_their_kinds_and_statistics() {
    let folder = folder(&[(INDEX, &index(&[("w", "1"), ("seen", "2")]))]);
    let model =
        |p: &Params| p.param("w").apply(ones([3], DType::F32)) + p.state("seen", Init::ONES).with_shape("2");
    let params = Params::init(0, model).unwrap();
    params.filter(|name| name == "w").save(folder.path().join("1")).unwrap();
    params.filter(|name| name != "w").save(folder.path().join("2")).unwrap();
    assert_eq!(Params::load(folder.path()).unwrap().to_string(), params.to_string());
}

#[cfg(unix)]
#[test]
fn shards_lie_beside_the_link_to_their_index() {
    let both = index(&[("a", "first"), ("b", "second")]);
    let cache =
        folder(&[("blobs/0", &both), ("blobs/1", &weights(&[("a", 1)])), ("blobs/2", &weights(&[("b", 2)]))]);
    let snapshot = cache.path().join("snapshot");
    fs::create_dir(&snapshot).unwrap();
    for (blob, name) in [INDEX, "first", "second"].into_iter().enumerate() {
        std::os::unix::fs::symlink(format!("../blobs/{blob}"), snapshot.join(name)).unwrap();
    }
    assert_loads(&snapshot);
    assert_loads(&snapshot.join(INDEX));
    fs::remove_file(cache.path().join("blobs/2")).unwrap();
    assert_fails(Params::load(&snapshot), &["second", "link to ../blobs/2"]);
}
