//! Safetensors as models are published: one file, shards with an index, or a folder that has either.

use std::collections::BTreeSet;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::disk::{self, failure, invalid};
use super::format::Format;
use super::safetensors::Contents;
use super::shards::Index;
use crate::Result;

/// What `transformers` looks for in a folder, in its order.
const USUAL: [&str; 2] = ["model.safetensors", "model.safetensors.index.json"];

/// How many names of files a message lists.
const LISTED: usize = 8;

/// The contents of each file of a checkpoint. No name is in two of them.
#[track_caller]
pub(crate) fn load(path: &Path) -> Result<Vec<Contents>> {
    enum Found {
        Whole(Contents),
        Index(io::Result<Index>),
    }
    let path = &match path.is_dir().then(|| choose(path)) {
        None => path.to_owned(),
        Some(Ok(file)) => file,
        Some(Err(cause)) => return Err(failure("load", path, cause)),
    };
    let at = Location::caller();
    let found = disk::read(path, Format::Safetensors, |source, length| match Format::of(source, path)? {
        Some(Format::Index) => Ok(Found::Index(Index::read(source))),
        _ => Contents::read(source, length, path, at).map(Found::Whole),
    })?;
    match found {
        Found::Whole(contents) => Ok(vec![contents]),
        Found::Index(Ok(index)) => index.load_shards(path),
        Found::Index(Err(cause)) => Err(failure("load", path, cause)),
    }
}

/// The one file of a folder that is, or lists, its weights.
fn choose(folder: &Path) -> io::Result<PathBuf> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    // macOS leaves a hidden twin beside each file that it copies.
    files.retain(|file| !name(file).starts_with('.'));
    files.sort();
    if let Some(usual) = USUAL.map(|name| folder.join(name)).into_iter().find(|usual| files.contains(usual)) {
        return Ok(usual);
    }
    let is_index =
        |file: &&PathBuf| name(file).contains(".safetensors.index.") && name(file).ends_with(".json");
    let is_weights = |file: &&PathBuf| name(file).to_lowercase().ends_with(".safetensors");
    let mut candidates = BTreeSet::from_iter(files.iter().filter(is_weights));
    for index in files.iter().filter(is_index) {
        // The fault of an index comes out when it is loaded.
        if let Ok(Index { weight_map }) =
            disk::open(index).and_then(|(mut source, _)| Index::read(&mut source))
        {
            weight_map.values().for_each(|shard| _ = candidates.remove(&folder.join(shard)));
        }
        candidates.insert(index);
    }
    let candidates = Vec::from_iter(candidates.into_iter().cloned());
    Err(invalid(match &candidates[..] {
        [] => {
            format!("it is a folder that has no `{}`, nor other safetensors; {}", USUAL[0], inventory(&files))
        }
        all if all.iter().all(|file| is_shard(&name(file))) => {
            format!("it is a folder with shards, but their index `{}` is missing: {}", USUAL[1], list(all))
        }
        [only] => return Ok(only.clone()),
        all => format!("it is a folder with several checkpoints, so give the path of one: {}", list(all)),
    }))
}

fn name(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether a name ends as `model-00001-of-00002.safetensors` does, and counts more than one part.
fn is_shard(name: &str) -> bool {
    let count = name.rsplit_once("-of-").and_then(|(_, end)| end.split('.').next()?.parse::<u32>().ok());
    count.is_some_and(|count| count > 1)
}

fn list(files: &[PathBuf]) -> String {
    let names =
        Vec::from_iter(files.iter().take(LISTED).map(|file| format!("`{}`", name(file).escape_debug())));
    let more =
        if files.len() > LISTED { format!(" and {} more", files.len() - LISTED) } else { String::new() };
    names.join(", ") + &more
}

/// What a folder has in place of safetensors. Its largest file is likely to be the weights.
fn inventory(files: &[PathBuf]) -> String {
    if files.is_empty() {
        return "it is empty".into();
    }
    let sizes =
        files.iter().filter_map(|file| Some((file.metadata().ok().filter(|it| it.is_file())?.len(), file)));
    let largest = sizes.max().and_then(|(_, file)| {
        let format = Format::of(&mut *disk::open(file).ok()?.0, file).ok()??;
        let (what, advice) = format.describe();
        let advice = if advice.is_empty() { String::new() } else { format!("; {advice}") };
        Some(format!("\nthe largest file, `{}`, is {what}{advice}", name(file).escape_debug()))
    });
    format!("it has {}{}", list(files), largest.unwrap_or_default())
}
