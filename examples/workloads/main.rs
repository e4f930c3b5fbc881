//! Runs and times whole programs on the tensors of a safetensors file, for comparison with other libraries.

mod models;
#[cfg(feature = "linalg")]
mod science;
mod variations;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Parser, ValueEnum};
use einfach::files::save_safetensors;
use einfach::prelude::*;
use models::{Outputs, Workload};

/// Runs a workload once, repeats it for a while, and writes its outputs.
///
/// The last line is `{"first": s, "median": s}`: the seconds to the first result, compilation included, and those of one later run.
#[derive(Parser)]
struct Arguments {
    #[arg(value_parser = PossibleValuesParser::new(workloads().map(|workload| workload.0)))]
    workload: String,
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

type Run = Box<dyn Fn(&Params) -> Outputs + Send + Sync>;

fn workloads() -> impl Iterator<Item = (PossibleValue, Run)> {
    fn of<W: ValueEnum + Copy + Send + Sync + 'static>(
        run: fn(W, &Params) -> Outputs,
    ) -> impl Iterator<Item = (PossibleValue, Run)> {
        W::value_variants().iter().filter_map(move |&it| {
            Some((it.to_possible_value()?, Box::new(move |p: &Params| run(it, p)) as Run))
        })
    }
    let all = of(Workload::run);
    #[cfg(feature = "linalg")]
    let all = all.chain(of(science::Science::run));
    all
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

fn main() -> anyhow::Result<()> {
    let Arguments { workload, input, output, device, time, explain, profile } = Arguments::parse();
    let inputs = Params::load(input)?.to(&device).eval()?;
    let (_, run) =
        workloads().find(|it| it.0.get_name() == workload).expect("the parser knows the same names");
    let step = jit(move |inputs: Params| run(&inputs));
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
