//! Converts between npy, npz and safetensors files, by their extensions.
//!
//! `cargo run --example convert -- weights.npz weights.safetensors`

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;

use einfach::files::{load_npy, load_npz, load_safetensors, save_npy, save_npz, save_safetensors};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [from, to] = &paths[..] else { return Err("give the file to read and the file to write".into()) };
    let tensors = match from.extension().and_then(|extension| extension.to_str()) {
        Some("npy") => BTreeMap::from([("array".to_owned(), load_npy(from)?)]),
        Some("npz") => load_npz(from)?,
        _ => load_safetensors(from)?,
    };
    match (to.extension().and_then(|extension| extension.to_str()), &Vec::from_iter(tensors.values())[..]) {
        (Some("npy"), [only]) => save_npy(to, only)?,
        (Some("npy"), all) => return Err(format!("an npy file holds one array, not {}", all.len()).into()),
        (Some("npz"), _) => save_npz(to, &tensors)?,
        _ => save_safetensors(to, &tensors)?,
    }
    Ok(())
}
