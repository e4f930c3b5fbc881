//! Cells as files hold them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::Path;

use super::disk::{failure, invalid};
use super::foreign::Foreign;
use crate::{DType, Error, ErrorKind, Result, Shape, Tensor, Tree, zeros};

/// How much is held at once, where cells have to be rearranged on their way.
const CHUNK_BYTES: usize = 1 << 16;

/// Says which tensor of a file an error is about.
pub(super) fn inside(name: &str) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("in `{}`: {cause}", name.escape_debug()))
}

/// What a header says of its cells.
pub(super) struct Stored<'a> {
    pub dtype: DType,
    pub dims: &'a [usize],
    pub big_endian: bool,
    pub fortran_order: bool,
}

impl Stored<'_> {
    /// Reads the cells, which must take up the `available` bytes that `source` is known to hold.
    pub fn read(&self, source: &mut dyn Read, available: u64) -> io::Result<Tensor> {
        // A fill takes no memory, and has the limits of any tensor.
        let shape = zeros(self.dims, self.dtype).shape().map_err(|error| invalid(error.message()))?;
        let needed = shape.cells() as u64 * self.dtype.size() as u64;
        if needed != available {
            let fault = if needed > available { "it is truncated" } else { "there is more after its cells" };
            let dtype = self.dtype;
            return Err(invalid(format!(
                "{fault}: {dtype}[{shape}] takes {needed} bytes, and there are {available}"
            )));
        }
        let fill = |bytes: &mut [u8]| {
            self.fill(source, bytes).map_err(|cause| Error::new(ErrorKind::File, cause.to_string()))
        };
        Tensor::from_bytes(self.dtype, self.dims, fill).map_err(|error| io::Error::other(error.message()))
    }

    fn fill(&self, source: &mut dyn Read, bytes: &mut [u8]) -> io::Result<()> {
        if self.fortran_order {
            self.read_transposed(source, bytes)?;
        } else {
            source.read_exact(bytes)?;
        }
        if self.big_endian != cfg!(target_endian = "big") {
            swap_bytes(bytes, self.dtype);
        }
        Ok(())
    }

    /// Reads cells whose first axis varies fastest, and puts each in its row-major place.
    fn read_transposed(&self, source: &mut dyn Read, bytes: &mut [u8]) -> io::Result<()> {
        let size = self.dtype.size();
        let strides: Vec<usize> =
            (1..=self.dims.len()).map(|next| size * self.dims[next..].iter().product::<usize>()).collect();
        let (mut index, mut offset) = (vec![0; self.dims.len()], 0);
        let mut chunk = vec![0; CHUNK_BYTES.min(bytes.len())];
        for start in (0..bytes.len()).step_by(CHUNK_BYTES) {
            let chunk = &mut chunk[..CHUNK_BYTES.min(bytes.len() - start)];
            source.read_exact(chunk)?;
            for cell in chunk.chunks_exact(size) {
                bytes[offset..offset + size].copy_from_slice(cell);
                for (axis, position) in index.iter_mut().enumerate() {
                    (*position, offset) = (*position + 1, offset + strides[axis]);
                    if *position < self.dims[axis] {
                        break;
                    }
                    (*position, offset) = (0, offset - self.dims[axis] * strides[axis]);
                }
            }
        }
        Ok(())
    }
}

fn swap_bytes(bytes: &mut [u8], dtype: DType) {
    bytes.chunks_exact_mut(dtype.real().size()).for_each(<[u8]>::reverse);
}

/// A tensor that is ready to be written.
pub(super) struct Computed {
    pub dtype: DType,
    pub shape: Shape,
    /// Whether the kinds of `shape` are settled, rather than left to its uses.
    pub has_kinds: bool,
    tensor: Tensor,
}

impl Computed {
    #[track_caller]
    pub fn new(tensor: &Tensor) -> Result<Computed> {
        let tensor = tensor.clone().eval()?;
        Ok(Computed { dtype: tensor.dtype()?, shape: tensor.shape()?, has_kinds: tensor.has_kinds(), tensor })
    }

    /// Computes the tensors of a tree together, for the file at `path`.
    #[track_caller]
    pub fn by_name(path: &Path, named: Vec<(String, Tensor)>) -> Result<BTreeMap<String, Computed>> {
        let (names, tensors): (Vec<String>, Vec<Tensor>) = named.into_iter().unzip();
        if let Some(entry) = tensors.iter().find_map(Foreign::in_place_of) {
            return Err(failure("save", path, entry.unwritable()));
        }
        let mut computed = BTreeMap::new();
        for (name, tensor) in names.into_iter().zip(tensors.eval()?) {
            if computed.insert(name.clone(), Computed::new(&tensor)?).is_some() {
                return Err(failure("save", path, format!("two tensors are named `{name}`")));
            }
        }
        Ok(computed)
    }

    /// Writes the cells in row-major order, with the least significant byte first.
    pub fn write(&self, file: &mut impl Write) -> io::Result<()> {
        let mut bytes = self.tensor.to_bytes().map_err(|error| io::Error::other(error.message()))?;
        if cfg!(target_endian = "big") {
            swap_bytes(Cow::to_mut(&mut bytes), self.dtype);
        }
        file.write_all(&bytes)
    }
}
