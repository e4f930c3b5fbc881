//! Converts between npy, npz and safetensors files, by their extensions.
//!
//! `cargo run --example convert -- weights.npz weights.safetensors`

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use einfach::Tensor;
use einfach::files::{load_npy, load_npz, load_safetensors, save_npy, save_npz, save_safetensors};

/// Converts between npy, npz and safetensors files, by their extensions.
#[derive(Parser)]
struct Arguments {
    /// A file, an index of shards, or a folder of safetensors
    from: PathBuf,
    /// A file that ends in .npy, .npz or .safetensors
    to: PathBuf,
    /// The tensors to keep, if not all
    names: Vec<String>,
}

type Tensors = BTreeMap<String, Tensor>;

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn main() -> ExitCode {
    let Err(error) = convert(Arguments::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn convert(Arguments { from, to, names }: Arguments) -> Result<()> {
    let save: fn(&Path, &Tensors) -> Result<()> = match &*extension(&to) {
        "npy" => |to, tensors| match Vec::from_iter(tensors.values())[..] {
            [only] => Ok(save_npy(to, only)?),
            _ => bail!("an npy file holds one array, not {}, so name the one to keep", tensors.len()),
        },
        "npz" => |to, tensors| Ok(save_npz(to, tensors)?),
        "safetensors" => |to, tensors| Ok(save_safetensors(to, tensors)?),
        _ => bail!("cannot write {}: its extension must be .npy, .npz or .safetensors", to.display()),
    };
    let mut tensors = match &*extension(&from) {
        "npy" => Tensors::from([("array".to_owned(), load_npy(&from)?)]),
        "npz" => load_npz(&from)?,
        _ => load_safetensors(&from)?,
    };
    if !names.is_empty() {
        let named = |name: String| {
            let tensor = tensors.get(&name).with_context(|| format!("{} has no `{name}`", from.display()))?;
            Ok((name, tensor.clone()))
        };
        tensors = names.into_iter().map(named).collect::<Result<_>>()?;
    }
    save(&to, &tensors)
}
