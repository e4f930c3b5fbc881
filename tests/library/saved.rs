//! Every operation of the library in a saved program, with a dynamic axis.

use std::fs;
use std::path::Path;

use einfach::prelude::*;
use einfach::{NearestNeighbors, SavedProgram};

use crate::check::*;

/// `x` is `n, 3` of f64, `labels` is `n`, and `state` is a key's.
fn everything(x: &Tensor, labels: &Tensor, state: &Tensor) -> Vec<Tensor> {
    let key = Key::from_state(state).split().1.fold_in(labels.sum());
    let factor = cholesky(einsum("ni;nj=>ij", (x, x)) + eye(3, DType::F64));
    let mut index = NearestNeighbors::new(3);
    index.add(noisy(5, &[4, 3])).unwrap();
    vec![
        solve_triangular(&factor, einsum("ni=>in", x), Triangle::Lower),
        factor.sum().grad(x),
        gelu(atan2(x, full_like(x, 2))),
        softmax("_j", tril_by("ij", x, 1, -INF)),
        cross_entropy_each(x, labels),
        put_add("i, [j]; i; i", x, labels, take("i, [j]; i => i", x, labels)),
        x.with_slice(s![.., 0], x.slice(s![..;-1, -1])).compress(1, &[true, false, true]),
        reduce("ij=>j", x, 0.5, |a, b| &a + &b + a * b)
            + product("ij=>j", x)
            + variance("ij=>j", cumsum("i_", x)),
        top_k("_j", x, 2).0,
        argmin("_j", x) + in_top_k("_j", x, labels, 2) + categorical("_j", &key, x),
        normal(&key, .., DType::F64) * x
            + randint(&key, [3], 0..9, DType::U8)
            + linspace(0, 1, 3, DType::F64)
            + ones([3], DType::F64),
        index.query(x, 2).1,
    ]
}

fn save_everything(path: &Path) {
    let mut saved = SavedProgram::new();
    let defined = saved.define("all", |io| {
        let (x, labels) = (io.input("x", "n, 3", DType::F64), io.input("labels", "n", DType::I32));
        let results = everything(&x, &labels, &io.input("state", "4", DType::U32));
        results.iter().enumerate().for_each(|(number, result)| io.output(&number.to_string(), result));
    });
    defined.and_then(|()| saved.save(path)).unwrap();
}

fn inputs(rows: usize) -> [(&'static str, Tensor); 3] {
    [
        ("x", noisy(rows, &[rows, 3])),
        ("labels", vector(&[2, 0, 1, 1, 2][..rows])),
        ("state", key(1).state().clone()),
    ]
}

#[test]
fn a_loaded_program_computes_what_was_built() {
    let file = tempfile::NamedTempFile::new().unwrap();
    save_everything(file.path());
    check_everything(file.path());
}

#[test]
fn a_file_of_version_1_still_runs_every_primitive() {
    check_everything(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/library-v1.safetensors").as_ref());
}

fn check_everything(path: &Path) {
    let saved = SavedProgram::load(path).unwrap().to(&DEVICE).unwrap();
    for inputs in [inputs(2), inputs(5)] {
        let wanted = everything(&inputs[0].1, &inputs[1].1, &inputs[2].1);
        for (name, got) in saved.call("all", &inputs).unwrap() {
            assert_close(&got, &values(&wanted[name.parse::<usize>().unwrap()]), 1e-12);
        }
    }
}

/// The digits of the graph are the operands of its nodes and the numbers that they hold.
#[test]
fn a_changed_digit_gives_an_error_or_a_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    save_everything(file.path());
    let whole = fs::read(file.path()).unwrap();
    let digits = Vec::from_iter((8..whole.len()).filter(|&at| whole[at].is_ascii_digit()));
    let mut refused = 0;
    for draw in noise(0, 2 * 120).chunks(2) {
        let mut changed = whole.clone();
        changed[digits[(draw[0].abs() * digits.len() as f64) as usize]] = b'0' + (draw[1].abs() * 10.0) as u8;
        fs::write(file.path(), changed).unwrap();
        refused += usize::from(
            SavedProgram::load(file.path()).and_then(|saved| saved.call("all", &inputs(2))).is_err(),
        );
    }
    assert!((1..120).contains(&refused), "{refused} were refused");
}
