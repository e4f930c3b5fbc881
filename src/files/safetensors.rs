//! Hugging Face's format for named tensors: a length, a JSON header, and then the cells.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read, Write};
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::disk::{self, failure, invalid};
use super::stored::{Computed, Stored, inside};
use crate::__private::{filled, is_closed};
use crate::{DType, Kind, Result, Shape, Tensor, Tree};

/// The limit that the format sets.
const LONGEST_HEADER: u64 = 100_000_000;

/// The entry of the metadata that holds, as a JSON object, the shape of each tensor whose kinds are settled.
const SHAPES: &str = "einfach.shapes";

const TYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// Loads every tensor of a file, by name. Those that [`save_safetensors`] wrote get back their kinds of axes.
///
/// It fails if the file is damaged, or holds a type that is not a [`DType`]. The [module](super) has an example.
#[track_caller]
pub fn load_safetensors(path: impl AsRef<Path>) -> Result<BTreeMap<String, Tensor>> {
    Ok(load_with_metadata(path.as_ref())?.0)
}

/// The entries of a header's `__metadata__`.
type Entries = HashMap<String, String>;

#[track_caller]
pub(crate) fn load_with_metadata(path: &Path) -> Result<(BTreeMap<String, Tensor>, Entries)> {
    disk::read(path, |source, length| {
        let header = read_header(source, length)?;
        let entries = header.metadata().clone().unwrap_or_default();
        let recorded = entries.get(SHAPES);
        let shapes = recorded
            .map_or(Ok(BTreeMap::new()), |json| serde_json::from_str::<BTreeMap<String, String>>(json));
        let shapes = shapes.map_err(invalid).map_err(inside(SHAPES))?;
        let mut stored: Vec<_> = header.tensors().into_iter().collect();
        stored.sort_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
        let read = |(name, info): (String, &TensorInfo)| {
            let tensor = read_tensor(source, info, shapes.get(&name)).map_err(inside(&name))?;
            Ok((name, tensor))
        };
        Ok((stored.into_iter().map(read).collect::<io::Result<_>>()?, entries))
    })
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
    let path = path.as_ref();
    let mut loaded = load_safetensors(path)?;
    let mut restored = Vec::new();
    for (name, model) in like.named_tensors() {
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
        let has_kinds = is_closed(&model) || wanted.row(Kind::Output) != wanted.dims();
        let tensor = if has_kinds { tensor.with_shape(wanted) } else { tensor };
        restored.push(tensor.to(&model.device()?));
    }
    if let Some(name) = loaded.keys().next() {
        return Err(failure("load", path, format!("the tree has no tensor named `{}`", name.escape_debug())));
    }
    Ok(filled(like, restored))
}

/// Computes a tree of tensors and saves it. Each tensor is named by its path in the tree, such as `layers.0.weight`.
///
/// The same tensors always give the same bytes. The [module](super) has an example.
#[track_caller]
pub fn save_safetensors(path: impl AsRef<Path>, tree: &impl Tree) -> Result<()> {
    save_with_metadata(path.as_ref(), tree, Entries::new())
}

#[track_caller]
pub(crate) fn save_with_metadata(path: &Path, tree: &impl Tree, entries: Entries) -> Result<()> {
    let mut tensors: Vec<_> = Computed::by_name(path, tree)?.into_iter().collect();
    // The widest come first, so that every tensor is aligned.
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype.size()));
    disk::write(path, |file| {
        let header = header_bytes(&tensors, entries)?;
        file.write_all(&(header.len() as u64).to_le_bytes())?;
        file.write_all(&header)?;
        tensors.iter().try_for_each(|(_, tensor)| tensor.write(file))
    })
}

/// Reads the header, whose tensors then tile the rest of the file exactly.
fn read_header(source: &mut dyn Read, length: u64) -> io::Result<Metadata> {
    let mut start = [0; 8];
    let Some(rest) = length.checked_sub(8) else {
        return Err(invalid(format!("it has {length} bytes, too few for a safetensors file")));
    };
    source.read_exact(&mut start)?;
    let claimed = u64::from_le_bytes(start);
    if claimed > rest.min(LONGEST_HEADER) {
        return Err(invalid(match &start {
            b"version " => "it is a Git LFS pointer, and not the file that it points to".into(),
            [b'P', b'K', 3, 4, ..] => "it is a zip archive, such as npz or `torch.save` writes".into(),
            _ => format!(
                "it is truncated or not a safetensors file: its header claims {claimed} of {length} bytes"
            ),
        }));
    }
    let mut json = vec![0; claimed as usize];
    source.read_exact(&mut json)?;
    let header: Metadata =
        serde_json::from_slice(&json).map_err(|cause| invalid(format!("in its header: {cause}")))?;
    let (needed, available) = (header.data_len() as u64, rest - claimed);
    if needed != available {
        let fault = if needed > available { "it is truncated" } else { "there is more after its tensors" };
        return Err(invalid(format!("{fault}: they take {needed} bytes, and there are {available}")));
    }
    Ok(header)
}

fn read_tensor(source: &mut dyn Read, info: &TensorInfo, kinds: Option<&String>) -> io::Result<Tensor> {
    let Some(&(dtype, _)) = TYPES.iter().find(|known| known.1 == info.dtype) else {
        return Err(invalid(format!("the element type {} is not supported", info.dtype)));
    };
    let stored = Stored { dtype, dims: &info.shape, big_endian: false, fortran_order: false };
    let tensor = stored.read(source, (info.data_offsets.1 - info.data_offsets.0) as u64)?;
    match kinds {
        None => Ok(tensor),
        Some(text) if text.parse().is_ok_and(|shape: Shape| shape.dims() == info.shape) => {
            Ok(tensor.with_shape(text))
        }
        Some(text) => {
            Err(invalid(format!("the metadata gives it the shape {text:?}, but it has {:?}", info.shape)))
        }
    }
}

fn header_bytes(tensors: &[(String, Computed)], mut entries: Entries) -> io::Result<Vec<u8>> {
    let (mut infos, mut shapes, mut end) = (Vec::new(), BTreeMap::new(), 0);
    for (name, Computed { dtype, shape, has_kinds, .. }) in tensors {
        let Some(&(_, stored)) =
            TYPES.iter().find(|known| known.0 == *dtype).filter(|_| name != "__metadata__")
        else {
            return Err(invalid(format!("the format cannot hold a tensor of {dtype} named `{name}`")));
        };
        let start = end;
        end += shape.cells() * dtype.size();
        infos.push((
            name.clone(),
            TensorInfo { dtype: stored, shape: shape.dims().to_vec(), data_offsets: (start, end) },
        ));
        if *has_kinds && shape.rank() > 0 {
            shapes.insert(name, shape.to_string());
        }
    }
    // `transformers` asks for the format, and our order of axes is PyTorch's.
    entries.insert("format".to_owned(), "pt".to_owned());
    if !shapes.is_empty() {
        entries.insert(SHAPES.to_owned(), serde_json::to_string(&shapes)?);
    }
    let mut header = serde_json::to_value(Metadata::new(Some(entries), infos).map_err(invalid)?)?;
    header.sort_all_objects();
    let mut bytes = serde_json::to_vec(&header)?;
    bytes.resize(bytes.len().next_multiple_of(8), b' ');
    if bytes.len() as u64 > LONGEST_HEADER {
        return Err(invalid(format!(
            "its header would take {} bytes, and the limit is {LONGEST_HEADER}",
            bytes.len()
        )));
    }
    Ok(bytes)
}
