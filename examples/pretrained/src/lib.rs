//! Llama, GPT-2, BERT and ResNet, on their checkpoints as published.

pub mod bert;
pub mod checkpoint;
pub mod gpt2;
mod hub;
pub mod labelled;
pub mod llama;
pub mod resnet;
pub mod text;

use std::io;
use std::process::ExitCode;

/// Prints a failure with its causes. A reader that stops early, as `head` does, is not one.
pub fn exit_code(outcome: anyhow::Result<()>) -> ExitCode {
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if !error.downcast_ref().is_some_and(is_closed_pipe) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}
