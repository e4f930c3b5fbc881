//! Hugging Face's format for named tensors: a length, a JSON header, and then the cells.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};
use std::panic::Location;
use std::path::Path;

use safetensors::tensor::TensorInfo;

use super::checkpoint;
use super::disk::{self, Source, failure, invalid};
use super::foreign::{Foreign, Named, unreadable};
use super::format::Format;
use super::safetensors_header::{Entries, PAIRS, Part, SHAPES, TYPES, header_bytes, read_header};
use super::stored::{Computed, Stored, inside};
use crate::{DType, Kind, Result, Shape, Tensor, Tree};

/// Loads every tensor, by name. Those that [`save_safetensors`] wrote get back their kinds of axes.
///
/// `path` is a file, an index of shards, or a folder that has one of those. An entry of a type that is not a
/// [`DType`] gives a tensor that carries an error, which names it.
/// The [module](super) has an example.
#[track_caller]
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    load_for(path.as_ref(), Vec::new())
}

/// What one file holds.
#[derive(Default)]
pub(crate) struct Contents {
    pub tensors: BTreeMap<String, Tensor>,
    pub foreign: BTreeMap<String, Foreign>,
    pub metadata: Entries,
}

impl Contents {
    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.tensors.keys().chain(self.foreign.keys())
    }

    fn into_tensors(mut self) -> BTreeMap<String, Tensor> {
        self.tensors.extend(self.foreign.into_iter().map(|(name, entry)| (name, entry.error().into())));
        self.tensors
    }

    /// Reads the file at `path` for the user's line `at`.
    pub(super) fn read(
        source: &mut dyn Source,
        length: u64,
        path: &Path,
        at: &'static Location<'static>,
    ) -> io::Result<Contents> {
        let (header, mut lacking) = read_header(source, length)?;
        let mut contents =
            Contents { metadata: header.metadata().clone().unwrap_or_default(), ..Contents::default() };
        let recorded = contents.metadata.get(SHAPES);
        let shapes = recorded
            .map_or(Ok(BTreeMap::new()), |json| serde_json::from_str::<BTreeMap<String, String>>(json));
        let shapes = shapes.map_err(invalid).map_err(inside(SHAPES))?;
        let pairs = contents
            .metadata
            .get(PAIRS)
            .map_or(Ok(BTreeSet::<String>::new()), |json| serde_json::from_str(json));
        let pairs = pairs.map_err(invalid).map_err(inside(PAIRS))?;
        let mut stored: Vec<_> = header.tensors().into_iter().collect();
        stored.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        for (name, info) in stored {
            if let Some(mut raw) = lacking.remove(&name) {
                raw.bytes.try_reserve_exact(info.shape[0])?;
                raw.bytes.resize(info.shape[0], 0);
                source.read_exact(&mut raw.bytes).map_err(inside(&name))?;
                let cause = format!("einfach does not have its element type, {}", raw.dtype.escape_debug());
                let entry = Foreign::new(unreadable(path, &name, cause).at(at), raw);
                contents.foreign.insert(name, entry);
            } else {
                let tensor = read_tensor(source, info, shapes.get(&name), pairs.contains(&name))
                    .map_err(inside(&name))?;
                contents.tensors.insert(name, tensor);
            }
        }
        Ok(contents)
    }
}

/// Loads one whole file.
#[track_caller]
pub(super) fn load_file(path: &Path) -> Result<Contents> {
    let at = Location::caller();
    disk::read(path, Format::Safetensors, |source, length| Contents::read(source, length, path, at))
}

#[track_caller]
pub(crate) fn load_with_metadata(path: &Path) -> Result<(BTreeMap<String, Tensor>, Entries)> {
    let mut contents = load_file(path)?;
    let metadata = std::mem::take(&mut contents.metadata);
    Ok((contents.into_tensors(), metadata))
}

/// As [`load_safetensors`], without the `foreign` entries of a tree, which the file must have too.
#[track_caller]
fn load_for(path: &Path, foreign: Vec<(String, Foreign)>) -> Result<BTreeMap<String, Tensor>> {
    let mut parts = checkpoint::load(path)?;
    for (name, kept) in foreign {
        if parts.iter_mut().find_map(|part| part.foreign.remove(&name)) != Some(kept) {
            let cause = format!(
                "it does not have the same `{}` as the tree, of a type that einfach lacks",
                name.escape_debug()
            );
            return Err(failure("load", path, cause));
        }
    }
    Ok(parts.into_iter().flat_map(Contents::into_tensors).collect())
}

/// Loads a file into the structure of the tree `like`, such as a model with the state of its optimiser.
///
/// The file must hold just the tensors of `like`, with their names, dimensions and types. They get their devices
/// from `like` too, and their kinds where it has settled them.
///
/// ```
/// use einfach::files::{restore_safetensors, save_safetensors};
/// use einfach::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("state.safetensors");
/// save_safetensors(&path, &(Key::new(7), range(2)))?;
/// let (key, counts) = restore_safetensors(&path, &(Key::new(0), zeros([2], DType::I32)))?;
/// assert_eq!(key.state().to_vec::<u32>()?, [7, 0, 0, 0]);
/// assert_eq!(counts.to_vec::<i32>()?, [0, 1]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn restore_safetensors<T: Tree>(path: impl AsRef<Path>, like: &T) -> Result<T> {
    Ok(like.with_tensors(restore(path.as_ref(), Named::of(like))?))
}

#[track_caller]
fn restore(path: &Path, Named { tensors: wanted, foreign }: Named) -> Result<Vec<Tensor>> {
    let (mut loaded, mut restored) = (load_for(path, foreign)?, Vec::new());
    super::upgrade::complete(&mut loaded, &wanted);
    for (name, model) in wanted {
        let Some(tensor) = loaded.remove(&name) else {
            return Err(failure("load", path, format!("it has no tensor named `{name}`")));
        };
        let (dtype, shape, wanted_dtype, wanted) =
            (tensor.dtype()?, tensor.shape()?, model.dtype()?, model.shape()?);
        if (dtype, shape.dims()) != (wanted_dtype, wanted.dims()) {
            let cause =
                format!("`{name}` is {dtype}[{shape}] in the file, but {wanted_dtype}[{wanted}] in the tree");
            return Err(failure("load", path, cause));
        }
        let has_kinds = model.has_kinds() || wanted.row(Kind::Output) != wanted.dims();
        let tensor = if has_kinds { tensor.with_shape(wanted) } else { tensor };
        restored.push(tensor.to(&model.device()?));
    }
    if let Some(name) = loaded.keys().next() {
        return Err(failure("load", path, format!("the tree has no tensor named `{}`", name.escape_debug())));
    }
    Ok(restored)
}

/// Computes a tree of tensors and saves it. Each tensor is named by its path in the tree, such as `layers.0.weight`.
///
/// The same tensors always give the same bytes. The [module](super) has an example.
#[track_caller]
pub fn save_safetensors(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    save_with_metadata(path.as_ref(), Named::of(tree), Entries::new())
}

#[track_caller]
pub(crate) fn save_with_metadata(
    path: &Path,
    Named { tensors, foreign }: Named,
    entries: Entries,
) -> Result<()> {
    let tensors = Computed::by_name(path, tensors)?;
    let mut parts = BTreeMap::from_iter(tensors.iter().map(|(name, tensor)| (&**name, Part::Tensor(tensor))));
    for (name, entry) in &foreign {
        let Some(raw) = entry.raw() else { return Err(failure("save", path, entry.unwritable())) };
        if parts.insert(name, Part::Raw(raw)).is_some() {
            return Err(failure("save", path, format!("two tensors are named `{name}`")));
        }
    }
    let mut parts = Vec::from_iter(parts);
    // The widest come first, so that every tensor is aligned.
    parts.sort_by_key(|(_, part)| {
        Reverse(match part {
            Part::Tensor(tensor) => tensor.dtype.size(),
            Part::Raw(raw) => raw.dims.iter().fold(raw.bytes.len(), |bytes, &size| bytes / size.max(1)),
        })
    });
    disk::write(path, |file| {
        let header = header_bytes(&parts, entries)?;
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        parts.iter().try_for_each(|(_, part)| match part {
            Part::Tensor(tensor) => tensor.write(file),
            Part::Raw(raw) => file.write_all(&raw.bytes),
        })
    })
}

fn read_tensor(
    source: &mut dyn Read,
    info: &TensorInfo,
    kinds: Option<&String>,
    is_pairs: bool,
) -> io::Result<Tensor> {
    let Some(&(dtype, _)) = TYPES.iter().find(|known| known.1 == info.dtype) else {
        return Err(invalid(format!("the element type {} is not supported", info.dtype)));
    };
    let (dtype, dims) = match (dtype, &info.shape[..]) {
        (dtype, dims) if !is_pairs => (dtype, dims),
        (DType::F64, [dims @ .., 2]) => (DType::C128, dims),
        _ => return Err(invalid("the metadata calls it complex, but it is not pairs of F64")),
    };
    let stored = Stored { dtype, dims, big_endian: false, fortran_order: false };
    let tensor = stored.read(source, (info.data_offsets.1 - info.data_offsets.0) as u64)?;
    match kinds {
        None => Ok(tensor),
        Some(text) if text.parse().is_ok_and(|shape: Shape| shape.dims() == dims) => {
            Ok(tensor.with_shape(text))
        }
        Some(text) => {
            Err(invalid(format!("the metadata gives it the shape {text:?}, but it has {:?}", info.shape)))
        }
    }
}
