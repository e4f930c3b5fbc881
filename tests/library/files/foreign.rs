//! Entries of a type that einfach lacks.

use super::*;

/// A file with `w`, which is 1.5, and `layer.odd` before it, whose type is `dtype`.
fn mixed(dtype: &str, shape: &str, cells: &[u8]) -> Scratch {
    let size = cells.len();
    let odd = format!(r#""layer.odd":{{"dtype":"{dtype}","shape":{shape},"data_offsets":[0,{size}]}}"#);
    let w = format!(r#""w":{{"dtype":"F32","shape":[1],"data_offsets":[{size},{}]}}"#, size + 4);
    scratch(&safetensors(&format!("{{{odd},{w}}}"), &[cells, &1.5f32.to_le_bytes()].concat()))
}

/// The type, dimensions and bytes of an entry, as the format's own library reads them.
fn stored(path: &std::path::Path, name: &str) -> (String, Vec<usize>, Vec<u8>) {
    let bytes = fs::read(path).unwrap();
    let entry = ::safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
    (entry.dtype().to_string(), entry.shape().to_vec(), entry.data().to_vec())
}

#[test]
fn safetensors_keeps_its_other_entries() {
    for (dtype, shape) in [("F8_E4M3", "[8]"), ("F8_E5M2", "[2,4]"), ("F4", "[16]"), ("NEW", "[3]")] {
        let file = mixed(dtype, shape, &[9; 8]);
        let (tensors, before) = (load_safetensors(&file.path).unwrap(), fs::read(&file.path).unwrap());
        assert_cells(&tensors["w"], &[1.5]);
        assert_fails((&tensors["layer.odd"] + 1).shape(), &["`layer.odd`", dtype]);
        assert_fails(save_safetensors(&file.path, &tensors), &["cannot save", "`layer.odd`", dtype]);
        assert_fails(save_npz(&file.path, &tensors), &["cannot save", "`layer.odd`"]);
        assert_eq!(fs::read(&file.path).unwrap(), before);
    }
}

#[test]
fn npz_keeps_its_other_entries() {
    let fields = format!("[{}]", r#"('a,"}\'', '<f4', (2,)), "#.repeat(1000));
    let table = [
        ("'<c32'", "complex"),
        ("'<U2'", "strings"),
        ("'|S8'", "strings"),
        ("'|O'", "objects"),
        ("'<M8[ns]'", "dates"),
        ("'<m8[s]'", "durations"),
        ("'<f16'", "<f16"),
        ("'<V2'", "if that is bf16"),
        (&fields, "records"),
    ];
    let w = npy("'<f4'", "False", "(1,)", &1.5f32.to_le_bytes());
    for (descriptor, word) in table {
        let odd = npy(descriptor, "False", "(1,)", &[0; 8]);
        assert_fails(load_npy(&scratch(&odd).path), &[word]);
        let entries: [(&str, &[u8]); _] =
            [("odd.npy", &odd), ("w.npy", &w), ("notes.txt", b"hi"), ("__MACOSX/._w.npy", b"\0\x05")];
        let arrays = load_npz(&scratch(&archive(&entries)).path).unwrap();
        assert_eq!(Vec::from_iter(arrays.keys()), ["notes.txt", "odd", "w"]);
        assert_cells(&arrays["w"], &[1.5]);
        assert_fails(arrays["odd"].shape(), &["`odd`", word]);
        assert_fails(arrays["notes.txt"].shape(), &["`notes.txt`", "not an npy file"]);
    }
}

/// Two steps down the square of `w` halve it twice.
fn trained(params: Params) -> (Sgd, Params) {
    let mut state = (Sgd::new(&params, 0.25, 0.0), params).to(&DEVICE).eval().unwrap();
    let step = jit(|((opt, params), ()): ((Sgd, Params), ())| {
        let grads = square(params.param("w")).sum().grad(&params);
        (opt.update(params, &grads), ())
    });
    (0..2).for_each(|_| step.update(&mut state, ()).unwrap());
    assert_cells(&state.1.param("w"), &[0.375]);
    state
}

#[test]
fn a_model_trains_beside_an_entry_and_saves_it_unchanged() {
    let (file, other) = (mixed("F8_E4M3", "[3,1]", &[7, 8, 9]), mixed("F8_E4M3", "[3,1]", &[0; 3]));
    let wanted = ("F8_E4M3".to_owned(), vec![3, 1], vec![7, 8, 9]);
    let loaded = Params::load(&file.path).unwrap();
    let state = trained(loaded.clone());
    let params = &state.1;
    assert!(params.contains("layer.odd") && format!("{params:?}").contains("F8_E4M3"));
    assert!(params.to_string().contains("layer.odd  3,1    F8_E4M3         unreadable"), "{params}");
    assert_fails(params.scope("layer").param("odd").shape(), &["`layer.odd`", "F8_E4M3"]);
    let ask = jit(|params: Params| params.param("layer.odd"));
    assert_fails(ask.call(params.clone()), &["`layer.odd`", "F8_E4M3"]);

    params.save(&file.path).unwrap();
    assert_eq!(stored(&file.path, "layer.odd"), wanted);
    assert_eq!(stored(&file.path, "w").2, 0.375f32.to_le_bytes());
    let again = Params::load(&file.path).unwrap();
    assert_cells(&again.zip(&loaded, |a, b| a + b).param("w"), &[1.875]);
    assert_fails(save_npz(&file.path, params), &["cannot save", "`layer.odd`"]);

    save_safetensors(&file.path, &state).unwrap();
    assert_eq!(stored(&file.path, "1.layer.odd"), wanted);
    let fresh = |params: Params| (Sgd::new(&params, 0.25, 0.0), params);
    let restored = restore_safetensors(&file.path, &fresh(loaded.clone())).unwrap();
    assert_cells(&restored.1.param("w"), &[0.375]);
    assert_fails(
        restore_safetensors(&file.path, &fresh(Params::load(&other.path).unwrap())),
        &["`1.layer.odd`"],
    );
    assert_fails(
        restore_safetensors(&file.path, &fresh(loaded.filter(|name| name == "w"))),
        &["`1.layer.odd`"],
    );
}

#[test]
fn an_entry_is_dropped_or_replaced_only_on_request() {
    let file = mixed("F8_E5M2", "[8]", &[1; 8]);
    let names = |params: &Params| {
        let saved = file.folder.path().join("saved");
        params.save(&saved).map(|()| Vec::from_iter(load_safetensors(&saved).unwrap().into_keys()))
    };
    let mut params = Params::load(&file.path).unwrap();
    assert_eq!(names(&params.scope("layer")).unwrap(), ["layer.odd"]);
    assert_eq!(names(&params.filter(|name| name == "w")).unwrap(), ["w"]);
    params.extend([("layer.odd", range(2))]);
    assert_cells(&params.param("layer.odd"), &[0.0, 1.0]);
    assert_eq!(names(&params).unwrap(), ["layer.odd", "w"]);

    // A map of tensors has lost the bytes.
    let (_, params) = trained(Params::from_iter(load_safetensors(&file.path).unwrap()));
    assert_fails(params.param("layer.odd").shape(), &["`layer.odd`", "F8_E5M2"]);
    assert_fails(names(&params), &["cannot save", "`layer.odd`"]);
    assert_eq!(names(&params.filter(|name| name == "w")).unwrap(), ["w"]);
}
