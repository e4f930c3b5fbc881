//! The files of a model, from a folder or from the Hugging Face hub.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use einfach::files::load_safetensors;
use einfach::{Params, Tensor, Tree};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::hub::{self, download};

const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// Where a model's files are.
pub enum Checkpoint {
    Folder(PathBuf),
    Hub(String),
}

/// A setting that is one token or several.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum Ids {
    One(u32),
    Several(Vec<u32>),
}

impl Ids {
    pub fn all(&self) -> &[u32] {
        match self {
            Ids::One(id) => std::slice::from_ref(id),
            Ids::Several(ids) => ids,
        }
    }
}

/// The file that holds each weight of a sharded checkpoint, which tells what to download.
#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

impl Checkpoint {
    /// The folder `model` if there is one, and otherwise the model of that name on the hub.
    pub fn new(model: &Path) -> Result<Self> {
        if model.is_dir() {
            return Ok(Self::Folder(model.into()));
        }
        ensure!(!model.exists(), "`{}` is a file, and `--model` takes the folder around it", model.display());
        match model.to_str().filter(|name| name.split('/').count() <= 2 && name.split('/').all(is_plain_name))
        {
            Some(name) => Ok(Self::Hub(name.into())),
            None => bail!("`{}` is neither a folder nor a name such as `owner/model`", model.display()),
        }
    }

    /// The path of the first of `files` that the model has. A download shows its progress, and is kept.
    pub fn first_of(&self, files: &[&str]) -> Result<PathBuf> {
        let wanted = files.join("` or `");
        self.find(files)?.with_context(|| match self {
            Self::Folder(folder) => format!("the folder `{}` has no `{wanted}`", folder.display()),
            Self::Hub(name) if hub::is_offline() => {
                format!("`HF_HUB_OFFLINE` is set, and the cache has no `{name}` with `{wanted}`")
            }
            Self::Hub(name) => {
                format!("there is no folder `{name}`, and the hub has no `{name}` with `{wanted}`")
            }
        })
    }

    /// As [`first_of`](Self::first_of), for files that a model may lack.
    pub fn find(&self, files: &[&str]) -> Result<Option<PathBuf>> {
        match self {
            Self::Folder(folder) => Ok(files.iter().map(|file| folder.join(file)).find(|path| path.exists())),
            Self::Hub(name) => {
                let downloaded = || {
                    files
                        .iter()
                        .filter(|_| !hub::is_offline())
                        .find_map(|file| download(name, file).transpose())
                };
                files.iter().find_map(|file| hub::cached(name, file)).map(Ok).or_else(downloaded).transpose()
            }
        }
    }

    /// Reads `config.json`.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        read_json(&self.first_of(&["config.json"])?)
    }

    /// Reads every tensor, from one file or from shards.
    pub fn weights(&self) -> Result<BTreeMap<String, Tensor>> {
        if let Self::Folder(folder) = self {
            return Ok(load_safetensors(folder)?);
        }
        let path = self.first_of(&[WEIGHTS, INDEX])?;
        if path.ends_with(INDEX) {
            for shard in read_json::<Index>(&path)?.weight_map.into_values().collect::<BTreeSet<_>>() {
                ensure!(is_plain_name(&shard), "`{INDEX}` names {shard:?}, which is not a file beside it");
                self.first_of(&[&shard])?;
            }
        }
        Ok(load_safetensors(path)?)
    }
}

fn is_plain_name(name: &str) -> bool {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    !name.is_empty() && !name.starts_with('.') && name.chars().all(is_allowed)
}

/// Checks that `model` finds all its weights in `params`, and that they fit. It computes nothing if they do.
pub fn check_weights(params: &Params, model: impl Fn(&Params) -> Tensor) -> Result<()> {
    let Err(error) = model(params).shape() else { return Ok(()) };
    // Shape inference tells what each weight should have been.
    let Ok(needed) = Params::init(0, &model) else { return Err(error.into()) };
    for (key, weight) in needed.named_tensors() {
        let needed = weight.shape()?.dims().to_vec();
        ensure!(
            params.contains(&key),
            "the checkpoint has no `{key}`, and the model needs one of {needed:?}"
        );
        let found = params.param(&key).shape()?.dims().to_vec();
        ensure!(found == needed, "`{key}` is {found:?} in the checkpoint, but the model needs {needed:?}");
    }
    Err(error.into())
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || -> Result<T> {
        // Editors on Windows start a file with a byte order mark.
        Ok(serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| format!("cannot read `{}`", path.display()))
}
