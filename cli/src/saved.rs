//! `einfach inspect` and `einfach run`, for saved programs.

use std::path::PathBuf;

use clap::Args;
use einfach::files::{load_npy, save_safetensors};
use einfach::{Device, SavedProgram, Tree};

use crate::{Failure, Outcome, output};

#[derive(Args)]
pub struct Inspect {
    /// A saved program
    file: PathBuf,
}

impl Inspect {
    pub fn run(&self) -> Outcome {
        let saved = SavedProgram::load(&self.file)?;
        let mut text = String::new();
        for entry in saved.entries() {
            text += &format!("{}\n", entry.escape_debug());
            text.extend(saved.arguments(entry)?.iter().map(|argument| format!("  {argument}\n")));
        }
        Ok(text)
    }
}

#[derive(Args)]
pub struct Run {
    /// A saved program
    file: PathBuf,
    /// One npy file for each input
    #[arg(value_name = "NAME=A.npy", value_parser = parse_input)]
    inputs: Vec<(String, PathBuf)>,
    /// The entry point, if the program has several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// Where to save the outputs by name, in place of printing them
    #[arg(short, long, value_name = "OUT.safetensors", value_parser = output::of_format("safetensors"))]
    output: Option<PathBuf>,
    /// Where to compute
    #[arg(long, default_value = "cpu")]
    device: Device,
}

fn parse_input(text: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = text.split_once('=').ok_or("write the name of the input first, as in x=images.npy")?;
    Ok((name.into(), path.into()))
}

impl Run {
    pub fn run(&self) -> Outcome {
        let saved = SavedProgram::load(&self.file)?.to(&self.device)?;
        let entry = match (&self.entry, &saved.entries().collect::<Vec<_>>()[..]) {
            (Some(entry), _) => entry.as_str(),
            (None, [only]) => only,
            (None, entries) => {
                return Err(Failure(format!("choose one of the entry points {entries:?} with --entry")));
            }
        };
        let inputs =
            self.inputs.iter().map(|(name, path)| Ok((name.as_str(), load_npy(path)?.to(&self.device))));
        let outputs = saved.call(entry, &inputs.collect::<einfach::Result<Vec<_>>>()?)?;
        let Some(path) = &self.output else {
            return Ok(outputs
                .iter()
                .map(|(name, tensor)| format!("{}: {tensor}\n", name.escape_debug()))
                .collect());
        };
        save_safetensors(path, &outputs)?;
        Ok(String::new())
    }
}
