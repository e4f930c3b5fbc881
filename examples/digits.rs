//! Trains a perceptron with one hidden layer to read handwritten digits.

mod support;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use einfach::Batches;
use einfach::prelude::*;
use indicatif::ProgressBar;
use support::Digits;

/// Trains a small network to read handwritten digits.
#[derive(Parser)]
struct Arguments {
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Passes over the training set
    #[arg(long, default_value_t = 40)]
    epochs: u32,
    /// Decides the first weights and the order of the images
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Rows of 64 pixels from 0 to 16 and then a digit, in place of the bundled ones
    #[arg(long, value_name = "CSV")]
    data: Option<PathBuf>,
}

/// Scores each digit. The two sizes here are the only ones: every other shape is inferred.
#[op]
fn mlp(p: &Params, x: &Tensor) -> Tensor<"... | 10"> {
    let b1: Tensor<"128"> = p.zeros("b1");
    let hidden = relu(p.param("w1").apply(x) + b1);
    p.param("w2").apply(hidden) + p.zeros("b2")
}

fn main() -> ExitCode {
    let Err(error) = run(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(Arguments { device, epochs, seed, data }: Arguments) -> anyhow::Result<()> {
    let (train, test) = Digits::load(data.as_deref())?.to(&device);

    let params = Params::init(seed, |p| mlp(p, &train.images))?.to(&device);
    println!("{params}");
    let mut state = (AdamW::new(&params, 3e-3), params);

    let step = jit(|((opt, params), batch): ((AdamW, Params), Digits)| {
        let loss = cross_entropy(mlp(&params, &batch.images), batch.labels);
        let grads = loss.grad(&params);
        (opt.update(params, &grads), loss)
    });

    let bar = ProgressBar::new(epochs.into());
    for epoch in 1..=epochs {
        let mut losses = Vec::new();
        for batch in Batches::of(32).shuffled(&Key::new(seed).fold_in(epoch)).over(&train)? {
            losses.push(step.update(&mut state, batch)?.item::<f32>()?);
        }
        let loss = losses.iter().sum::<f32>() / losses.len() as f32;
        bar.suspend(|| println!("epoch {epoch:2}  loss {loss:.4}"));
        bar.inc(1);
    }
    bar.finish_and_clear();

    println!("test accuracy {:.3}", test.accuracy(&mlp(&state.1, &test.images))?);
    Ok(())
}
