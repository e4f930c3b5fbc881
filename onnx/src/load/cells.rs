//! The cells of tensors, in the file or beside it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use einfach::{DType, Result, Tensor};

use super::proto;
use crate::array::cells;
use crate::error::{damaged, quoted};

/// How often an external file may be read over, since tensors may share their bytes.
const MOST_PASSES: u64 = 4;

/// Reads the tensors of the model at `path`.
pub struct Reader<'a> {
    path: &'a Path,
    /// The bytes that have been taken from each external file.
    taken: BTreeMap<PathBuf, u64>,
}

impl Reader<'_> {
    pub fn new(path: &Path) -> Reader<'_> {
        Reader { path, taken: BTreeMap::new() }
    }

    pub fn tensor(&mut self, tensor: &proto::Tensor, dtype: DType) -> Result<Tensor> {
        let fail = |cause: String| damaged(format!("in the tensor {}: {cause}", quoted(&tensor.name)));
        let dims: Option<Vec<usize>> = tensor.dims.iter().map(|&size| size.try_into().ok()).collect();
        let dims = dims.ok_or_else(|| fail(format!("its dimensions are {:?}", tensor.dims)))?;
        let size = cells(&dims).map_err(|error| fail(error.message()))? * dtype.size();
        let listed = listed_bytes(tensor, dtype);
        let (mut source, length): (Box<dyn Read>, u64) = match &tensor.raw[..] {
            _ if tensor.is_external => {
                self.external(tensor, size as u64).map_err(|it| fail(it.to_string()))?
            }
            [] => (Box::new(&listed[..]), listed.len() as u64),
            raw => (Box::new(raw), raw.len() as u64),
        };
        if length != size as u64 {
            return Err(fail(format!("{dtype}{dims:?} takes {size} bytes, and it has {length}")));
        }
        let read = Tensor::from_bytes(dtype, &dims, |bytes| {
            source.read_exact(bytes).map_err(|error| fail(error.to_string()))
        });
        Ok(read?.with_shape(dims))
    }

    /// Opens the cells of a tensor of this `size`, and gives their length.
    fn external(&mut self, tensor: &proto::Tensor, size: u64) -> io::Result<(Box<dyn Read>, u64)> {
        let entry = |key: &str| tensor.external.iter().find(|entry| entry.key == key).map(|it| &*it.value);
        let number = |key: &str, default: u64| {
            let parsed = entry(key).map_or(Ok(default), str::parse);
            parsed.map_err(|_| io::Error::other(format!("its {key} is no number")))
        };
        let location = entry("location").ok_or_else(|| io::Error::other("its file has no name"))?;
        let fail = |cause: &str| io::Error::other(format!("its file {} {cause}", quoted(location)));
        let is_below = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(location).components().all(is_below) {
            return Err(fail("lies outside the model's folder"));
        }
        let real = self.path.with_file_name(location).canonicalize();
        let real = real.map_err(|error| fail(&format!("cannot be opened: {error}")))?;
        // In a download cache, the model and its data are both links into one other folder.
        if !real.starts_with(self.path.with_file_name(".").canonicalize()?)
            && real.parent() != self.path.canonicalize()?.parent()
        {
            return Err(fail("is a link out of the model's folder"));
        }
        let (offset, length, about) = (number("offset", 0)?, number("length", size)?, real.metadata()?);
        if !about.is_file() || offset.saturating_add(length) > about.len() {
            return Err(fail(&format!("does not have {length} bytes from {offset} on")));
        }
        let taken = self.taken.entry(real.clone()).or_default();
        *taken += length;
        if *taken / MOST_PASSES > about.len() {
            return Err(fail(&format!("would be read over {MOST_PASSES} times")));
        }
        let mut file = File::open(real)?;
        file.seek(SeekFrom::Start(offset))?;
        Ok((Box::new(file), length))
    }
}

/// The bytes of cells that are given as a list of numbers.
fn listed_bytes(tensor: &proto::Tensor, dtype: DType) -> Vec<u8> {
    let low = |bits: u64| bits.to_le_bytes().into_iter().take(dtype.size());
    match dtype {
        DType::F32 => tensor.floats.iter().flat_map(|cell| cell.to_le_bytes()).collect(),
        DType::F64 => tensor.doubles.iter().flat_map(|cell| cell.to_le_bytes()).collect(),
        DType::I64 => tensor.signed.iter().flat_map(|cell| cell.to_le_bytes()).collect(),
        DType::U32 | DType::U64 => tensor.unsigned.iter().flat_map(|&cell| low(cell)).collect(),
        _ => tensor.narrow.iter().flat_map(|&cell| low(cell as u64)).collect(),
    }
}
