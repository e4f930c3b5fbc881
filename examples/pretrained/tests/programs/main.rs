//! The programs as a user runs them, on small checkpoints.

mod finetune;
mod gpt2;
mod hub;
mod llama;
mod plain_gpt2;
mod resnet;
mod search;

use std::collections::BTreeMap;
use std::process::Command;

use einfach::prelude::*;

type Weights = BTreeMap<String, Tensor>;

/// What the command prints.
#[track_caller]
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The command must fail with a message that has all of `words`.
#[track_caller]
fn assert_refused(command: &mut Command, words: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}

/// Cells between -1 and 1, which `f16` holds exactly.
fn noise(dims: &[usize], seed: usize) -> Tensor {
    let mut state = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    Tensor::from_fn(dims, |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 55) as f32 / 256.0 - 1.0
    })
}
