//! NumPy's format for one array.

use std::io::{self, Read, Write};
use std::path::Path;

use super::disk::{self, invalid};
use super::format::Format;
use super::npy_header::{Header, string};
use super::stored::{Computed, Stored};
use crate::{DType, Result, Tensor};

/// The codes of a type descriptor, after its mark of byte order.
const CODES: [(DType, &str); 14] = [
    (DType::Bool, "b1"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::C64, "c8"),
    (DType::C128, "c16"),
];

/// Loads what `numpy.save` wrote, in either byte order and either memory order.
///
/// It fails if the file is damaged, or holds anything but bools, integers, floats of up to 64 bits and pairs of those.
/// [`save_npy`] has an example.
#[track_caller]
pub fn load_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    disk::read(path.as_ref(), Format::Npy, |source, length| read(source, length)?.map_err(invalid))
}

/// Computes a tensor and saves it for `numpy.load`. The format has neither kinds of axes nor bf16.
///
/// ```
/// use einfach::files::{load_npy, save_npy};
/// use einfach::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("squares.npy");
/// save_npy(&path, &square(range(4)))?;
/// assert_eq!(load_npy(&path)?.to_vec::<i32>()?, [0, 1, 4, 9]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[track_caller]
pub fn save_npy(path: impl AsRef<Path>, tensor: &Tensor) -> Result<()> {
    let tensor = Computed::new(tensor)?;
    disk::write(path.as_ref(), |file| write(file, &tensor))
}

/// Reads an array that takes up all `length` bytes of `source`, or says why no tensor can hold it.
pub(super) fn read(source: &mut dyn Read, length: u64) -> io::Result<Result<Tensor, String>> {
    let (Header { descriptor, fortran_order, dims }, header_length) = Header::read(source)?;
    let Some(text) = string(&descriptor) else {
        return Ok(Err("it holds records, and a tensor holds plain numbers".into()));
    };
    let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
    let Some(&(dtype, _)) = CODES.iter().find(|known| known.1 == code) else {
        return Ok(Err(lacking(text, code)));
    };
    let big_endian = text.starts_with('>') || (cfg!(target_endian = "big") && !text.starts_with('<'));
    let stored = Stored { dtype, dims: &dims, big_endian, fortran_order };
    stored.read(source, length.saturating_sub(header_length as u64)).map(Ok)
}

fn lacking(descriptor: &str, code: &str) -> String {
    let what = match code.as_bytes() {
        [b'c', ..] => "complex numbers of extended precision",
        [b'U' | b'S' | b'a', ..] => "strings",
        [b'O', ..] => "Python objects",
        [b'M', ..] => "dates",
        [b'm', ..] => "durations",
        [b'V', ..] => "raw bytes",
        _ => "cells",
    };
    let hint = if code == "V2" { "; if that is bf16, save it as safetensors" } else { "" };
    format!(
        "it holds {what} of the type `{}`, and a tensor holds bools, integers, f16, bf16, f32 or f64{hint}",
        descriptor.escape_debug()
    )
}

pub(super) fn write(file: &mut impl Write, tensor: &Computed) -> io::Result<()> {
    let Some((_, code)) = CODES.iter().find(|known| known.0 == tensor.dtype) else {
        return Err(invalid(format!(
            "NumPy has no {}: cast it to f32, or save it as safetensors",
            tensor.dtype
        )));
    };
    let order = if tensor.dtype.size() == 1 { '|' } else { '<' };
    let dims = tensor.shape.dims().to_vec();
    file.write_all(
        &Header { descriptor: format!("'{order}{code}'"), fortran_order: false, dims }.to_bytes(),
    )?;
    tensor.write(file)
}
