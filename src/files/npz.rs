//! NumPy's zip archive of named arrays.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::disk::{self, invalid};
use super::npy;
use super::stored::{Computed, inside};
use crate::{Result, Tensor, Tree};

/// Loads the arrays that `numpy.savez` or `numpy.savez_compressed` wrote, by name.
///
/// [`save_npz`] has an example.
#[track_caller]
pub fn load_npz(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    disk::read(path.as_ref(), |source, _| {
        let mut archive = ZipArchive::new(source).map_err(invalid)?;
        let mut tensors = BTreeMap::new();
        for index in 0..archive.len() {
            let mut entry = archive.by_index(index)?;
            if entry.is_dir() {
                continue;
            }
            let name = entry.name()?;
            let name = name.strip_suffix(".npy").unwrap_or(&name).to_owned();
            // The archive's record of the length may lie too, so count the bytes, which also checks their CRC.
            let length = io::copy(&mut entry, &mut io::sink()).map_err(inside(&name))?;
            drop(entry);
            let tensor = npy::read(&mut archive.by_index(index)?, length).map_err(inside(&name))?;
            if tensors.insert(name.clone(), tensor).is_some() {
                return Err(invalid(format!("it holds two arrays named `{name}`")));
            }
        }
        Ok(tensors)
    })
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
    let tensors = Computed::by_name(path.as_ref(), tree)?;
    disk::write(path.as_ref(), |file| {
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
