//! Classifies an image with ResNet.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use einfach::files::save_npy;
use einfach::prelude::*;
use pretrained::checkpoint::{Checkpoint, check_weights};
use pretrained::resnet::{Config, load_batch, load_image, resnet};

const BEST: usize = 5;

/// How many images go through the model together, which bounds its memory.
const BATCH: usize = 16;

/// Prints the five likeliest classes of an image: their probabilities, numbers and names.
#[derive(Parser)]
#[command(name = "resnet")]
struct Arguments {
    /// A folder, or a name on the Hugging Face hub
    #[arg(long, default_value = "timm/resnet18.a1_in1k")]
    model: PathBuf,
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// Write the logits here, as [images, classes]
    #[arg(long, value_name = "OUT.npy")]
    logits: Option<PathBuf>,
    /// A JPEG, PNG or WebP, or a normalised `.npy` batch of [images, channels, height, width]
    image: PathBuf,
}

fn main() -> ExitCode {
    pretrained::exit_code(run(Arguments::parse()))
}

fn run(arguments: Arguments) -> Result<()> {
    if let Some(extension) = arguments.logits.as_deref().and_then(Path::extension) {
        let name = extension.display();
        ensure!(extension.eq_ignore_ascii_case("npy"), "`--logits` writes `.npy` files, and not `.{name}`");
    }
    let checkpoint = Checkpoint::new(&arguments.model)?;
    let config: Config = checkpoint.config()?;
    let is_batch = arguments.image.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
    let load = if is_batch { load_batch } else { load_image };
    let images = load(&arguments.image, &config.preparation)?.eval()?;
    let params = Params::from_iter(checkpoint.weights()?).to(&arguments.device);

    let Config { architecture, num_classes: classes, .. } = config;
    check_weights(&params, |p| resnet(p, architecture, classes, &images))?;
    let classify =
        jit(move |images: Tensor| resnet(&params, architecture, classes, &images).cast(DType::F32));
    let (count, mut cells) = (images.shape()?.dims()[0], Vec::new());
    for first in (0..count).step_by(BATCH) {
        let batch = images.slice(s![first..count.min(first + BATCH), .., .., ..]);
        cells.extend(classify.call(batch.to(&arguments.device))?.to_vec::<f32>()?);
    }
    let logits = Tensor::from_vec(cells, [count, classes]);
    if let Some(path) = &arguments.logits {
        save_npy(path, &logits)?;
    }
    print_best(&config, &logits)
}

#[op]
fn print_best(config: &Config, logits: &Tensor<"image, class">) -> Result<()> {
    let shown = BEST.min(config.num_classes);
    let (chances, classes) = top_k("_, class", softmax("_, class", logits), shown).eval()?;
    let mut out = io::stdout().lock();
    for (line, (chance, class)) in
        chances.to_vec::<f32>()?.into_iter().zip(classes.to_vec::<i64>()?).enumerate()
    {
        let gap = if line > 0 && line % shown == 0 { "\n" } else { "" };
        writeln!(out, "{gap}{:5.1}%  {class:4}  {}", 100.0 * chance, config.class_name(class as usize))?;
    }
    Ok(())
}
