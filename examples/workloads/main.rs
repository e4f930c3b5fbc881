//! Runs and times whole programs on the tensors of a safetensors file, for comparison with other libraries.

mod models;
mod variations;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::Parser;
use einfach::files::save_safetensors;
use einfach::prelude::*;
use models::Workload;

/// Runs a workload once, repeats it for a while, and writes its outputs.
///
/// The last line is `{"first": s, "median": s}`: the seconds to the first result, compilation included, and those of one later run.
#[derive(Parser)]
struct Arguments {
    workload: Workload,
    /// A safetensors file with the workload's inputs
    input: PathBuf,
    /// The safetensors file to write
    output: PathBuf,
    /// `cpu` or `vulkan`
    #[arg(long, default_value = "cpu")]
    device: Device,
    /// How long to repeat the workload, which runs at least twice
    #[arg(long, value_name = "SECONDS", default_value = "0", value_parser = seconds)]
    time: Duration,
    /// Print each stage of the compilation
    #[arg(long)]
    explain: bool,
    /// Print the time, FLOP/s and bytes of each kernel
    #[arg(long)]
    profile: bool,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn main() -> anyhow::Result<()> {
    let Arguments { workload, input, output, device, time, explain, profile } = Arguments::parse();
    let inputs = Params::load(input)?.to(&device).eval()?;
    let step = jit(move |inputs: Params| workload.run(&inputs));
    let timed_run = || -> anyhow::Result<_> {
        let start = Instant::now();
        let outputs = step.call(inputs.clone())?;
        device.wait()?;
        Ok((outputs, start.elapsed()))
    };

    let (mut outputs, first) = timed_run()?;
    let (mut laps, start) = (Vec::new(), Instant::now());
    while laps.is_empty() || start.elapsed() < time {
        // A training loop frees one step's results before the next, too.
        drop(outputs);
        let lap;
        (outputs, lap) = timed_run()?;
        laps.push(lap);
    }
    save_safetensors(output, &outputs)?;

    if explain {
        println!("{}", step.program(&inputs)?.explain());
    }
    if profile {
        let named = inputs.named_tensors().into_iter().map(|(name, tensor)| (format!("arg.{name}"), tensor));
        let named: Vec<_> = named.collect();
        let named: Vec<_> = named.iter().map(|(name, tensor)| (name.as_str(), tensor.clone())).collect();
        println!("{}", step.program(&inputs)?.profile(&named)?);
    }
    laps.sort();
    println!(r#"{{"first": {}, "median": {}}}"#, first.as_secs_f64(), laps[laps.len() / 2].as_secs_f64());
    Ok(())
}
