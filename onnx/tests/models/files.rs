//! Files that are damaged, that reach elsewhere, or that need what einfach lacks.

use std::fs;

use einfach::prelude::*;
use einfach_onnx::Model;

use crate::write::*;
use crate::{assert_near, assert_refused};

#[test]
fn one_message_lists_all_that_is_lacking() {
    let nodes = [
        node("a = Frobnicate x"),
        node("b = Relu a").int("leak", 1),
        node("c = Gelu b").bytes(7, "com.example"),
        node("y = Cast c").int("to", 8),
    ];
    let refusal = graph("x", nodes, "y").model(99).load();
    assert_refused(refusal, &["`Frobnicate`", "`leak` of Relu", "`com.example.Gelu`", "STRING", "opset 99"]);
}

#[test]
fn functions_that_never_end_or_multiply_are_refused() {
    let call = graph("x", [node("y = f0 x")], "y").model(18);
    assert_refused(call.clone().bytes(25, function("f0", "a", [node("b = f0 a")], "b")).load(), &["nest"]);
    let level = |number: usize| {
        let call = node(&if number < 20 { format!("a = f{} a", number + 1) } else { "a = Neg a".into() });
        function(&format!("f{number}"), "a", vec![call; 4], "a")
    };
    assert_refused((0..=20).fold(call, |model, number| model.bytes(25, level(number))).load(), &["expand"]);
}

/// A model that gives two floats from another file.
fn with_external(location: &str, offset: &str) -> Message {
    let entry = |key: &str, value: &str| Message::default().bytes(1, key).bytes(2, value);
    let weight = tensor("w", &vector(&[0f32; 2])).number(14, 1).bytes(13, entry("location", location));
    graph("", [node("y = Identity w")], "y").bytes(5, weight.bytes(13, entry("offset", offset))).model(13)
}

#[test]
fn external_data_stays_inside_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("w.bin"));
    fs::create_dir_all(folder.join("a")).unwrap();
    for file in [&outside, &folder.join("a/w.bin")] {
        fs::write(file, [1f32, 2.0, 3.0].map(f32::to_le_bytes).concat()).unwrap();
    }
    let load = |location: &str, offset: &str| {
        fs::write(folder.join("m.onnx"), with_external(location, offset)).unwrap();
        Model::load(folder.join("m.onnx"))
    };
    assert_near(&load("a/w.bin", "4").unwrap().run(&[]).unwrap()["y"], &[2.0, 3.0]);
    for location in ["../w.bin", "a/../../w.bin", outside.to_str().unwrap()] {
        assert_refused(load(location, "0"), &["outside"]);
    }
    assert_refused(load("a/w.bin", "8"), &["does not have 8 bytes"]);
    assert_refused(load("absent.bin", "0"), &["absent.bin"]);

    #[cfg(unix)]
    {
        use std::os::unix::fs::symlink;
        symlink(&outside, folder.join("link.bin")).unwrap();
        assert_refused(load("link.bin", "0"), &["link out of"]);
        fs::write(root.path().join("blob"), with_external("link.bin", "0")).unwrap();
        symlink(root.path().join("blob"), folder.join("cached.onnx")).unwrap();
        assert_near(&Model::load(folder.join("cached.onnx")).unwrap().run(&[]).unwrap()["y"], &[1.0, 2.0]);
    }
}

#[test]
fn damage_never_panics() {
    let body = graph("sum item", [node("next = Add sum item"), node("out = Tanh next")], "next out");
    let nodes = [
        node("a = Conv x w").ints("pads", &[1, 0, 1, 1]).ints("strides", &[2, 1]).int("group", 1),
        node("b = MaxPool a").ints("kernel_shape", &[2, 2]).ints("dilations", &[1, 1]),
        node("c = Pad b pads").text("mode", "reflect"),
        node("d = Transpose c").ints("perm", &[0, 2, 3, 1]),
        node("e = Reshape d to"),
        node("f g = Split e").int("axis", 1),
        node("h = Gather f at").int("axis", 1),
        node("i = Slice g at to at"),
        node("first = ReduceMax h").ints("axes", &[0]).int("keepdims", 0),
        node("last j = Scan first h").int("num_scan_inputs", 1).body("body", body),
        node("k = Gemm j j").int("transB", 1),
        node("y = Softmax k").int("axis", 1),
    ];
    let graph = graph("", nodes, "y i").declared("x", "n 1 5 5").weight("w", &ones([4, 1, 2, 2], DType::F32));
    let whole =
        graph.list("pads", &[0, 0, 1, 0, 0, 0, 0, 1]).list("to", &[-1, 4]).list("at", &[0, 1]).model(13);
    let x = [("x", ones([1, 1, 5, 5], DType::F32).eval().unwrap())];
    let traced = |model: &Message| model.load().and_then(|model| model.apply(model.params(), &x));
    assert_near(&traced(&whole).unwrap()["y"].sum(), &[15.0]);

    let (mut state, mut runs) = (1u64, 0);
    for round in 0..6000 {
        let mut model = whole.clone();
        for _ in 0..1 + round % 2 {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let (at, byte) = ((state >> 40) as usize % model.0.len(), (state >> 24) as u8);
            model.0[at] = if round % 3 == 0 { byte } else { byte % 8 };
        }
        if let Some(outputs) = traced(&model).ok().filter(|_| round % 20 == 0) {
            runs += usize::from(outputs.eval().is_ok());
        }
    }
    assert!(runs > 0);
    assert!((0..whole.0.len()).all(|length| traced(&Message(whole.0[..length].to_vec())).is_err()));
}
