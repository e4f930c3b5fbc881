//! Trains a convolutional network on the handwritten digits, with batch norm, dropout and a schedule.

mod support;

use clap::Parser;
use einfach::Batches;
use einfach::nn::{self, BatchNorm};
use einfach::optim::{cosine_decay, warmup};
use einfach::prelude::*;
use indicatif::ProgressIterator;
use support::Digits;

/// Trains a convolutional network to read handwritten digits.
#[derive(Parser)]
struct Arguments {
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Passes over the training set
    #[arg(long, default_value_t = 10)]
    epochs: usize,
}

const BATCH: usize = 32;

/// A padded 3 × 3 convolution to `n` channels, then 2 × 2 pooling.
#[op]
fn stage(p: &Params, x: &Tensor, n: usize, norm: BatchNorm) -> Tensor {
    let y = einsum("... | y=+u:3, x=+v:3, i; u, v, i -> o:{n} => ... | y, x, o", x, p.param("kernel"));
    einmax("... | 2*y+u:2, 2*x+v:2, c => ... | y, x, c", relu(nn::batch_norm(&p.scope("norm"), &y, norm)))
}

/// Scores each digit. Training has a key, for dropout.
#[op]
fn cnn(p: &Params, images: &Tensor<"b | y, x">, key: Option<&Key>) -> Tensor<"b | 10"> {
    let norm = if key.is_some() { BatchNorm::TRAINING } else { BatchNorm::INFERENCE };
    let x = stage(&p.scope("first"), &einsum("b | y, x => b | y, x, 0", images), 16, norm);
    let mut x = stage(&p.scope("second"), &x, 32, norm);
    if let Some(key) = key {
        x = nn::dropout(key, &x, 0.2);
    }
    p.param("w").apply(x) + p.zeros("b")
}

fn main() -> anyhow::Result<()> {
    let Arguments { device, epochs } = Arguments::parse();
    let (train, test) = Digits::load(None)?.to(&device);
    let steps = epochs * train.labels.shape()?.cells().div_ceil(BATCH);

    let params = Params::init(0, |p| cnn(p, &train.images, None))?;
    println!("{params}");
    let mut state = (AdamW::new(&params, 0.0), params, Key::new(1)).to(&device);

    let step = jit(move |((opt, params, key), batch): ((AdamW, Params, Key), Digits)| {
        let (key, next_key) = key.split();
        // `run` collects the running statistics of batch norm.
        let (loss, updated) = params.run(|p| cross_entropy(cnn(p, &batch.images, Some(&key)), &batch.labels));
        let rate = 1e-2 * warmup(opt.steps(), 20) * cosine_decay(opt.steps(), steps);
        let (opt, params) = opt.with_rate(rate).update(updated, &loss.grad(&params));
        ((opt, params, next_key), ())
    });
    for epoch in (0..epochs).progress() {
        for batch in Batches::of(BATCH).shuffled(&Key::new(2).fold_in(epoch)).over(&train)? {
            step.update(&mut state, batch)?;
        }
    }

    println!("test accuracy {:.3}", test.accuracy(&cnn(&state.1, &test.images, None))?);
    Ok(())
}
