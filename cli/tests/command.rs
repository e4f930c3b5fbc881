//! The command, as a user runs it.

use std::fs;
use std::process::{Command, Output};

use einfach::SavedProgram;
use einfach::files::{load_npy, load_safetensors, save_npy};
use einfach::prelude::*;

/// A folder to run in, with `a.npy` of shape 2,3, `b.npy` of 3,2 and `g.npy` of 2,2.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        folder.save("a.npy", Tensor::from_vec(vec![1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3]));
        folder.save("b.npy", Tensor::from_vec(vec![1.0f32, 0.0, 0.0, 1.0, 1.0, 1.0], [3, 2]));
        folder.save("g.npy", Tensor::from_vec(vec![1.0f64, 0.0, 0.0, 2.0], [2, 2]));
        folder
    }

    fn save(&self, name: &str, tensor: Tensor) {
        save_npy(self.0.path().join(name), &tensor).unwrap();
    }

    fn load(&self, name: &str) -> Vec<f32> {
        load_npy(self.0.path().join(name)).unwrap().to_vec().unwrap()
    }

    /// Splits `line` at its spaces, so two in a row give an empty argument.
    fn run(&self, line: &str) -> Output {
        Command::new(env!("CARGO_BIN_EXE_einfach"))
            .args(line.split(' '))
            .current_dir(self.0.path())
            .output()
            .unwrap()
    }

    #[track_caller]
    fn prints(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    fn refuses(&self, line: &str, words: &[&str]) {
        let output = self.run(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(matches!(output.status.code(), Some(1 | 2)), "{line}: {}: {message}", output.status);
        assert!(
            words.iter().all(|word| message.contains(word)) && !message.contains(".rs:"),
            "{line}: {message}"
        );
    }
}

#[test]
fn shape_prints_kinds() {
    let folder = Folder::new();
    assert_eq!(folder.prints("shape b|i;i->o=>b|o 32|64 64->10"), "32|10\n");
    assert_eq!(folder.prints("shape ;i=>  5"), "\n");
    assert_eq!(folder.prints("shape ->i=>i 5"), "5\n");
    assert_eq!(folder.prints("shape --op concat a;b=>a^b 2 3"), "5\n");
    assert_eq!(folder.prints("shape --op stack input 2|3 2|3"), "2|2->3\n");
    assert_eq!(folder.prints("shape ij=>ji 1000000,1000000"), "1000000,1000000\n");
}

#[test]
fn eval_prints_or_saves() {
    let folder = Folder::new();
    assert_eq!(folder.prints("eval ij;jk=>ik a.npy b.npy"), "f32[2,2]\n[[ 4.0,  5.0],\n [10.0, 11.0]]\n");
    assert_eq!(folder.prints("eval b|i=>b| a.npy"), "f32[2|] [ 6.0, 15.0]\n");
    assert_eq!(folder.prints("eval ...|...=>... a.npy --shapes=2|3"), "f32[3] [5.0, 7.0, 9.0]\n");
    assert_eq!(folder.prints("eval ij;jk=>ik a.npy b.npy -o c.v1.npy --grad g.npy"), "");
    assert_eq!(folder.load("c.v1.npy"), [4.0, 5.0, 10.0, 11.0]);
    assert_eq!(folder.load("c.v1.grad0.npy"), [1.0, 0.0, 1.0, 0.0, 2.0, 2.0]);
    assert_eq!(folder.load("c.v1.grad1.npy"), [1.0, 8.0, 2.0, 10.0, 3.0, 12.0]);
}

#[test]
fn every_operation_has_its_name() {
    let folder = Folder::new();
    folder.save("x.npy", Tensor::from([3.0f32, 1.0, 3.0, 1.0]));
    folder.save("p.npy", Tensor::from([true, false, false, false]));
    folder.save("one.npy", scalar(1, DType::F32));
    let table = [
        ("einsum i;i=> x.npy x.npy", 20.0, [3.0, 1.0, 3.0, 1.0]),
        ("outer_sum i;i=> x.npy x.npy", 16.0, [1.0; 4]),
        ("mean i=> x.npy", 2.0, [0.25; 4]),
        ("einmax i=> x.npy", 3.0, [1.0, 0.0, 1.0, 0.0]),
        ("einmin i=> x.npy", 1.0, [0.0, 1.0, 0.0, 1.0]),
        ("einmax_first i=> x.npy", 3.0, [1.0, 0.0, 0.0, 0.0]),
        ("einmin_first i=> x.npy", 1.0, [0.0, 1.0, 0.0, 0.0]),
        ("tropical i;i=> x.npy x.npy", 6.0, [1.0, 0.0, 1.0, 0.0]),
        ("min_plus i;i=> x.npy x.npy", 2.0, [0.0, 1.0, 0.0, 1.0]),
        ("tropical_first i;i=> x.npy x.npy", 6.0, [1.0, 0.0, 0.0, 0.0]),
        ("min_plus_first i;i=> x.npy x.npy", 2.0, [0.0, 1.0, 0.0, 0.0]),
        ("log_einsum 2=> x.npy", 3.0, [0.0, 0.0, 1.0, 0.0]),
        ("where i;i;=> p.npy x.npy one.npy", 6.0, [1.0, 0.0, 0.0, 0.0]),
    ];
    for (line, result, gradient) in table {
        folder.prints(&format!("eval --op {line} -o out.npy --grad one.npy"));
        let name = if line.starts_with("where") { "out.grad1.npy" } else { "out.grad0.npy" };
        assert_eq!((folder.load("out.npy"), folder.load(name)), (vec![result], gradient.to_vec()), "{line}");
    }
}

#[test]
fn an_order_is_printed_and_given_back() {
    let (folder, chain) = (Folder::new(), "ij;jk;kl=>il 512,32 32,512 512,32");
    assert_eq!(folder.prints(&format!("explain {chain} --only order")), "[(1, 2), (0, 1)]\n");
    assert!(folder.prints(&format!("explain {chain} --only tree")).starts_with("digraph order {"));
    let sliced = folder.prints(&format!("explain {chain} --order [(0,1),(0,1)] --memory 1MiB"));
    assert!(
        sliced.contains("at a cost of 16777216 terms, and the largest intermediate has 262144 cells"),
        "{sliced}"
    );
    assert!(
        sliced.contains("in 8 slices") && sliced.contains("16777216 terms, and the largest has 32768"),
        "{sliced}"
    );

    fs::write(folder.0.path().join("spec"), "ij;jk;kl=>il\n").unwrap();
    fs::write(folder.0.path().join("order"), "[(1, 2), (0, 1)] sliced [(1, 3)]\n").unwrap();
    assert_eq!(
        folder.prints("eval @spec a.npy b.npy g.npy --order @order"),
        "f64[2,2]\n[[ 4.0, 10.0],\n [10.0, 22.0]]\n"
    );
    folder.refuses("eval ij;jk=>ik a.npy b.npy --order @order", &["joins 3 operands"]);
    folder.refuses("eval ij;jk=>ik a.npy b.npy --memory lots", &["256MB"]);
    folder.refuses("eval @absent a.npy", &["cannot read absent"]);
    folder.refuses("explain --op concat a;b=>a^b 2 3 --only steps", &["result of `concat`"]);
}

#[test]
fn time_ends_with_a_line_of_json() {
    let folder = Folder::new();
    let printed = folder.prints("eval ij=>j a.npy --time 0");
    let (result, timing) = printed.trim_end().rsplit_once('\n').unwrap();
    assert_eq!(result, "f32[3] [5.0, 7.0, 9.0]");
    let (first, median) = timing.strip_prefix("{\"first\": ").unwrap().split_once(", \"median\": ").unwrap();
    assert!(first.parse::<f64>().is_ok() && median.strip_suffix('}').unwrap().parse::<f64>().is_ok());
}

#[test]
fn explain_shows_the_cheap_order() {
    let folder = Folder::new();
    let printed = folder.prints("explain ij;jk;kl=>il 512,32 32,512 512,32");
    assert!(printed.contains("f32[32, 32]") && !printed.contains("f32[512, 512]"), "{printed}");
    assert!(printed.contains(&format!("cost of {} terms", 2 * 512 * 32 * 32)), "{printed}");
    assert!(printed.contains("== kernels ==") && !printed.contains("== fused =="), "{printed}");
    assert!(folder.prints("explain --stages --dtype f16 --op where i;i;i=>i 3 3 3").contains("== fused =="));
}

#[test]
fn bad_input_is_named_and_leaves_the_output() {
    let folder = Folder::new();
    let path = |name| folder.0.path().join(name);
    fs::write(path("out.npy"), "precious").unwrap();
    fs::write(path("cut.npy"), &fs::read(path("a.npy")).unwrap()[..130]).unwrap();
    folder.save("whole.npy", range(2));
    let table: [(&str, &[&str]); _] = [
        ("ij;jk=>ik a.npy a.npy", &["`j`", "3", "2", "^"]),
        ("ij,jk->ik a.npy b.npy", &["ij;jk=>ik"]),
        ("ij;jk=>ik a.npy", &["2 operands"]),
        ("ij=>i missing.npy", &["missing.npy"]),
        ("ij=>i cut.npy", &["cut.npy", "truncated"]),
        ("ij=>i a.npy --shapes=3,2", &["a.npy", "[2, 3]", "`3,2`"]),
        ("ij=>i a.npy --shapes=2,3;4", &["2 for 1"]),
        ("ij=>i a.npy --grad g.npy", &["g.npy", "`2`"]),
        ("i=>i whole.npy --grad whole.npy", &["floats", "i32"]),
        ("ij=>i a.npy --time=-1", &["--time"]),
        ("ij=>i a.npy --device abacus", &["abacus"]),
        ("ij=>i a.npy --op frob", &["frob", "einmax"]),
        ("i,j=>i,k:100000000000000 a.npy", &["bytes"]),
    ];
    for (line, words) in table {
        folder.refuses(&format!("eval {line} -o out.npy"), words);
        assert_eq!(fs::read(path("out.npy")).unwrap(), b"precious");
    }
    folder.refuses("eval ij=>i a.npy -o nowhere/out.npy", &["nowhere/out.npy"]);
    folder.refuses("shape ij=>ik 2,3", &["`k`"]);
    folder.refuses("shape i=>i 2;3", &["2;3"]);
    folder.refuses("explain i=>i 99999999999999999999", &["99999999999999999999"]);
}

#[test]
fn an_output_is_not_named_as_another_format() {
    let folder = Folder::new();
    for name in ["out.csv", "out.npz", "out.safetensors", "out.npy.gz"] {
        folder.refuses(&format!("eval ij=>ji a.npy --grad b.npy -o {name}"), &[name, "`.npy`"]);
    }
    for name in ["out.npy", "out.npz", "out.json"] {
        folder.refuses(&format!("run model x=a.npy -o {name}"), &[name, "`.safetensors`"]);
    }
    assert_eq!(fs::read_dir(folder.0.path()).unwrap().count(), 3);
    for name in ["plain", "LOUD.NPY"] {
        folder.prints(&format!("eval ij=>j a.npy -o {name}"));
        assert_eq!(folder.load(name), [5.0, 7.0, 9.0]);
    }
}

#[test]
fn a_saved_program_is_listed_and_run() {
    let folder = Folder::new();
    let (mut saved, weights) = (SavedProgram::new(), Tensor::from([1.0f32, 10.0, 100.0]));
    let define = |io: &mut einfach::Interface| {
        let x = io.input("x", "n | 3", DType::F32);
        io.output("y", einsum("n | i; i => n |", (x, &weights)));
    };
    saved.define("weigh", define).unwrap();
    saved.save(folder.0.path().join("one")).unwrap();
    saved.define("again", define).unwrap();
    saved.save(folder.0.path().join("two")).unwrap();

    assert_eq!(folder.prints("inspect one"), "weigh\n  input x: f32[n|3]\n  output y: f32[n|]\n");
    assert_eq!(folder.prints("run one x=a.npy"), "y: f32[2|] [321.0, 654.0]\n");
    folder.prints("run two --entry again x=a.npy -o out.safetensors");
    let saved = load_safetensors(folder.0.path().join("out.safetensors")).unwrap();
    assert_eq!(saved["y"].to_vec::<f32>().unwrap(), [321.0, 654.0]);

    folder.refuses("run two x=a.npy", &["--entry", "again", "weigh"]);
    folder.refuses("run one", &["`x`"]);
    folder.refuses("run one x=a.npy x=a.npy", &["`x`"]);
    folder.refuses("run one x=b.npy", &["x", "3"]);
    folder.refuses("run one a.npy", &["x=images.npy"]);
    folder.refuses("inspect a.npy", &["a.npy", "it is an npy file"]);
    folder.refuses("inspect .", &["a folder"]);
    folder.refuses("run one x=two", &["two", "it is a safetensors file"]);
}

#[test]
fn a_gguf_file_is_listed() {
    let (folder, file) = (Folder::new(), include_bytes!("../../tests/fixtures/settings.gguf"));
    std::fs::write(folder.0.path().join("whole"), file).unwrap();
    let listed = folder.prints("inspect whole");
    for line in ["text = \"grüß\\n\"", "int8 = -128", "coded: Q8_0[3,32]"] {
        assert!(listed.lines().any(|it| it == line), "{listed}");
    }
    std::fs::write(folder.0.path().join("cut.gguf"), &file[..100]).unwrap();
    folder.refuses("inspect cut.gguf", &["cut.gguf"]);
}

#[test]
fn an_onnx_model_is_listed_and_run() {
    use write::{graph, node, vector};
    let (folder, sum) = (Folder::new(), graph("", [node("y = Add x w")], "y").declared("x", "n"));
    let model = sum.weight("w", &vector(&[0.5f32])).model(13);
    std::fs::write(folder.0.path().join("sum.onnx"), &model).unwrap();
    std::fs::write(folder.0.path().join("cut.onnx"), &model.0[..20]).unwrap();
    einfach::files::save_npy(folder.0.path().join("x.npy"), &vector(&[1f32, 2.0])).unwrap();
    assert_eq!(folder.prints("inspect sum.onnx"), "input x: f32[n]\noutput y: _[...]\n");
    assert_eq!(folder.prints("run sum.onnx x=x.npy"), "y: f32[2] [1.5, 2.5]\n");
    assert!(folder.prints("run sum.onnx x=x.npy -o y.safetensors --time 0").starts_with("{\"first\": "));
    folder.refuses("run sum.onnx z=x.npy", &["no input `z`"]);
    folder.refuses("inspect cut.onnx", &["cut.onnx", "damaged"]);
}

#[expect(dead_code, reason = "the tests of the importer use the rest")]
#[path = "../../onnx/tests/models/write.rs"]
mod write;
