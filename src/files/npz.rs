//! NumPy's zip archive of named arrays.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::disk::{self, Source, failure, invalid};
use super::foreign::{Named, unreadable};
use super::format::Format;
use super::npy;
use super::npy_header::MAGIC;
use super::stored::{Computed, inside};
use crate::{Result, Tensor, Tree};

/// Loads the arrays that `numpy.savez` or `numpy.savez_compressed` wrote, by name.
///
/// One of a type that is not a [`DType`](crate::DType) gives a tensor that carries an error, which names it.
/// [`save_npz`] has an example.
#[track_caller]
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    load(path.as_ref())
}

#[track_caller]
fn load(path: &Path) -> Result<BTreeMap<String, Tensor>> {
    let mut tensors = BTreeMap::new();
    for (name, array) in disk::read(path, Format::Npz, |source, _| read(source))? {
        let tensor = match array {
            Ok(tensor) => tensor,
            Err(cause) => unreadable(path, &name, cause).into(),
        };
        tensors.insert(name, tensor);
    }
    Ok(tensors)
}

/// Each entry, or the reason why no tensor can hold it.
fn read(source: &mut dyn Source) -> io::Result<BTreeMap<String, Result<Tensor, String>>> {
    // `ZipArchive` searches from the end, where it would find the last npz of a tar archive too.
    if !starts_with(&mut *source, b"PK")? {
        return Err(invalid("it does not start as an npz file does"));
    }
    let archive = ZipArchive::new(source);
    let mut archive = archive.map_err(|cause| invalid(format!("it is truncated or damaged: {cause}")))?;
    let (mut arrays, mut has_npy) = (BTreeMap::new(), false);
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let file = entry.name()?.into_owned();
        // An archive from the Finder has a twin of each file there, with its attributes.
        if entry.is_dir() || file.starts_with("__MACOSX/") {
            continue;
        }
        let name = file.strip_suffix(".npy").unwrap_or(&file);
        let is_npy = name != file || starts_with(&mut entry, MAGIC).map_err(inside(name))?;
        drop(entry);
        let array = if is_npy {
            // The archive's record of the length may lie too, so count the bytes, which also checks their CRC.
            let length = io::copy(&mut archive.by_index(index)?, &mut io::sink()).map_err(inside(name))?;
            npy::read(&mut archive.by_index(index)?, length).map_err(inside(name))?
        } else {
            Err("it is not an npy file".to_owned())
        };
        has_npy |= is_npy;
        if arrays.insert(name.to_owned(), array).is_some() {
            return Err(invalid(format!("it holds two arrays named `{}`", name.escape_debug())));
        }
    }
    if has_npy || arrays.is_empty() { Ok(arrays) } else { Err(invalid("it holds no array")) }
}

fn starts_with(source: impl Read, mark: &[u8]) -> io::Result<bool> {
    let mut start = Vec::new();
    source.take(mark.len() as u64).read_to_end(&mut start).map(|_| start == mark)
}

/// Computes a tree of tensors and saves it as `numpy.savez` does. Each tensor is named by its path in the tree.
///
/// ```
/// use std::collections::BTreeMap;
///
/// use einfach::files::{load_npz, save_npz};
/// use einfach::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("data.npz");
/// save_npz(&path, &BTreeMap::from([("labels".to_string(), range(3))]))?;
/// assert_eq!(load_npz(&path)?["labels"].to_vec::<i32>()?, [0, 1, 2]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn save_npz(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    save(path.as_ref(), Named::of(tree))
}

#[track_caller]
fn save(path: &Path, Named { tensors, foreign }: Named) -> Result<()> {
    if let Some((_, entry)) = foreign.first() {
        return Err(failure("save", path, entry.unwritable()));
    }
    let tensors = Computed::by_name(path, tensors)?;
    disk::write(path, |file| {
        let mut archive = ZipWriter::new(file);
        let options =
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
        for (name, tensor) in &tensors {
            archive.start_file(format!("{name}.npy"), options)?;
            npy::write(&mut archive, tensor).map_err(inside(name))?;
        }
        archive.finish()?;
        Ok(())
    })
}
