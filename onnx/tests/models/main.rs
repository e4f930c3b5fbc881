//! Small models as a user loads and runs them. ONNX's own node tests run in `.ci/run`.

mod control;
mod files;
mod operators;
mod transforms;
mod write;

use einfach::prelude::*;

use self::write::Message;

/// The output `y` of a graph.
fn run(graph: Message, opset: i64, inputs: &[(&str, Tensor)]) -> einfach::Result<Tensor> {
    Ok(graph.model(opset).load()?.run(inputs)?["y"].clone())
}

#[track_caller]
fn assert_near(got: &Tensor, wanted: &[f64]) {
    let got = got.cast(DType::F64).to_vec::<f64>().unwrap();
    let is_near = got.len() == wanted.len() && got.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-5);
    assert!(is_near, "{got:?} is not {wanted:?}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: einfach::Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().message();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

#[test]
fn the_book_lists_the_operators() {
    let rows = einfach_onnx::operators().map(|(family, mut names)| {
        names.sort_unstable();
        format!("| {family} | {} |\n", names.join(", "))
    });
    let table = format!("# ONNX operators\n\n| Family | Operators |\n|---|---|\n{}", String::from_iter(rows));
    expect_test::expect_file!["../../../book/src/onnx-operators.md"].assert_eq(&table);
}
