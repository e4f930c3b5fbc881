//! Trains a perceptron on the digits, on several processes, each with its share of every batch.
//!
//! ```text
//! cargo build --release --features mpi --example data_parallel
//! mpirun -n 2 target/release/examples/data_parallel
//! ```

mod support;

use std::path::PathBuf;

use anyhow::ensure;
use clap::Parser;
use einfach::Batches;
use einfach::distributed::World;
use einfach::{nn, prelude::*};
use support::Digits;

/// Trains a small network to read handwritten digits, on all the ranks that `mpirun` starts.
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
    /// The images of one step, on all ranks together
    #[arg(long, default_value_t = 48)]
    batch: usize,
    /// Rows of 64 pixels from 0 to 16 and then a digit, in place of the bundled ones
    #[arg(long, value_name = "CSV")]
    data: Option<PathBuf>,
}

#[op]
fn mlp(p: &Params, images: &Tensor) -> Tensor {
    let pixels = einsum("b | y, x => b | (y, x)", images);
    nn::linear(&p.scope("scores"), &relu(nn::linear(&p.scope("hidden"), &pixels, 128)), 10)
}

fn main() -> anyhow::Result<()> {
    let Arguments { device, epochs, seed, batch, data } = Arguments::parse();
    let world = World::join()?;
    let (train, test) = Digits::load(data.as_deref())?.to(&device);
    let images = train.labels.shape()?.cells();
    ensure!((1..=images).contains(&batch), "a batch has 1 to {images} images, not {batch}");

    let params = world.broadcast(Params::init(seed, |p| mlp(p, &train.images))?.to(&device))?;
    let mut state = (AdamW::new(&params, 3e-3), params);

    let differentiate = jit(|(params, shard): (Params, Digits)| {
        let loss = cross_entropy(mlp(&params, &shard.images), shard.labels);
        (loss.grad(&params), loss)
    });
    let descend = jit(|((opt, params), grads): ((AdamW, Params), Params)| (opt.update(params, &grads), ()));

    // Only full batches are sure to split evenly.
    let steps = images / batch;
    for epoch in 1..=epochs {
        let mut total = 0.0;
        // Every rank has the same key, and so the same batches.
        for whole in Batches::of(batch).shuffled(&Key::new(seed).fold_in(epoch)).over(&train)?.take(steps) {
            let (grads, loss) =
                world.average(differentiate.call((state.1.clone(), whole.map(|rows| world.shard(rows))))?)?;
            descend.update(&mut state, grads)?;
            total += loss.item::<f32>()?;
        }
        if world.rank() == 0 {
            println!("epoch {epoch:2}  loss {:.4}", total / steps as f32);
        }
    }
    if world.rank() == 0 {
        println!("test accuracy {:.3}", test.accuracy(&mlp(&state.1, &test.images))?);
    }
    Ok(())
}
