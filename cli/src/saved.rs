//! `einfach inspect` and `einfach run`, for saved programs and model files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;
use einfach::files::{Gguf, load_npy, save_safetensors};
use einfach::{Device, SavedProgram, Tree};
use einfach_onnx::Model;

use crate::timing::Timing;
use crate::{Failure, Outcome, output};

fn is_named(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

#[derive(Args)]
pub struct Inspect {
    /// A saved program, a GGUF file, or a model whose name ends in .onnx
    file: PathBuf,
}

impl Inspect {
    pub fn run(&self) -> Outcome {
        if is_named(&self.file, "onnx") {
            return Ok(Model::load(&self.file)?.to_string());
        }
        let mut mark = [0; 4];
        let is_marked = self.file.is_file()
            && File::open(&self.file).and_then(|mut file| file.read_exact(&mut mark)).is_ok()
            && mark == *b"GGUF";
        if is_marked || is_named(&self.file, "gguf") {
            let file = Gguf::open(&self.file)?;
            let settings =
                file.metadata().iter().map(|(key, value)| format!("{} = {value}\n", key.escape_debug()));
            return Ok(settings.chain(file.tensors().map(|tensor| format!("{tensor}\n"))).collect());
        }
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
    /// A saved program, or a model whose name ends in .onnx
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
    #[command(flatten)]
    timing: Timing,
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
        let inputs = self
            .inputs
            .iter()
            .map(|(name, path)| Ok((name.as_str(), load_npy(path)?.to(&self.device).eval()?)));
        let inputs = inputs.collect::<einfach::Result<Vec<_>>>()?;
        let started = Instant::now();
        let (outputs, timing) = if is_named(&self.file, "onnx") {
            if self.entry.is_some() {
                return Err(Failure("an ONNX model has no entry points to choose with --entry".into()));
            }
            let model = Model::load(&self.file)?.to(&self.device)?;
            self.timing.of(started, &self.device, || model.run(&inputs))?
        } else {
            let saved = SavedProgram::load(&self.file)?.to(&self.device)?;
            let entry = match (&self.entry, &saved.entries().collect::<Vec<_>>()[..]) {
                (Some(entry), _) => entry.as_str(),
                (None, [only]) => only,
                (None, entries) => {
                    return Err(Failure(format!("choose one of the entry points {entries:?} with --entry")));
                }
            };
            self.timing.of(started, &self.device, || saved.call(entry, &inputs))?
        };
        let Some(path) = &self.output else {
            let lines = outputs.iter().map(|(name, tensor)| format!("{}: {tensor}\n", name.escape_debug()));
            return Ok(lines.chain([timing]).collect());
        };
        save_safetensors(path, &outputs)?;
        Ok(timing)
    }
}
