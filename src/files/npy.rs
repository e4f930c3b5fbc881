//! NumPy's format for one array.

use std::io::{self, Read, Write};
use std::path::Path;

use ndarray_npy::npy::header::{Header, Layout};
use py_literal::Value;

use super::disk::{self, invalid};
use super::stored::{Computed, Stored};
use crate::{DType, Result, Tensor};

/// NumPy refuses longer headers too.
const LONGEST_HEADER: usize = 10_000;

/// The codes of a type descriptor, after its mark of byte order.
const CODES: [(DType, &str); 12] = [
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
];

/// Loads what `numpy.save` wrote, in either byte order and either memory order.
///
/// It fails if the file is damaged, or holds anything but bools, integers and floats of up to 64 bits.
/// [`save_npy`] has an example.
#[track_caller]
pub fn load_npy(path: impl AsRef<Path>) -> Result<Tensor> {
    disk::read(path.as_ref(), |source, length| read(source, length))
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

/// Reads an array that takes up all `length` bytes of `source`.
pub(super) fn read(source: &mut dyn Read, length: u64) -> io::Result<Tensor> {
    let (header, header_length) = read_header(source)?;
    let (dtype, big_endian) = parse_descriptor(&header.type_descriptor)?;
    let stored = Stored { dtype, dims: &header.shape, big_endian, fortran_order: header.layout.is_fortran() };
    stored.read(source, length.saturating_sub(header_length as u64))
}

/// Reads the header and gives its length. The parser trusts the length and the nesting, so they are checked first.
fn read_header(source: &mut dyn Read) -> io::Result<(Header, usize)> {
    let mut bytes = Vec::new();
    source.take(12).read_to_end(&mut bytes)?;
    let length = match *bytes.strip_prefix(b"\x93NUMPY").unwrap_or_default() {
        [1, _, a, b, _, _] => 10 + usize::from(u16::from_le_bytes([a, b])),
        [2 | 3, _, a, b, c, d] => 12usize.saturating_add(u32::from_le_bytes([a, b, c, d]) as usize),
        [major, minor, _, _, _, _] => {
            return Err(invalid(format!("npy version {major}.{minor} is not supported")));
        }
        _ if bytes.starts_with(b"PK") => {
            return Err(invalid("it is a zip archive, such as npz, and not an npy file"));
        }
        _ => return Err(invalid("it does not start as an npy file does")),
    };
    if length > LONGEST_HEADER {
        return Err(invalid(format!("its header claims {length} bytes, and the limit is {LONGEST_HEADER}")));
    }
    source.take(length.saturating_sub(bytes.len()) as u64).read_to_end(&mut bytes)?;
    if bytes.len() < length {
        return Err(invalid("it is truncated: it ends inside its header"));
    }
    let text = &mut bytes[if length < 12 { length } else { 10 }..];
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 3 {
        return Err(invalid("it holds records, and a tensor holds plain numbers"));
    }
    // Python 2 wrote sizes as `3L`.
    for at in 3..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
    let header = Header::from_reader(&mut &bytes[..]).map_err(invalid)?;
    Ok((header, length))
}

/// The element type, and whether it is stored with its most significant byte first.
fn parse_descriptor(descriptor: &Value) -> io::Result<(DType, bool)> {
    let text = descriptor.as_string().map_or("", String::as_str);
    let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
    let Some(&(dtype, _)) = CODES.iter().find(|known| known.1 == code) else {
        let hint = if code == "V2" { "; if that is bf16, save it as safetensors" } else { "" };
        return Err(invalid(format!(
            "its element type {descriptor} is not a bool, an integer or a float of up to 64 bits{hint}"
        )));
    };
    Ok((dtype, text.starts_with('>') || (cfg!(target_endian = "big") && !text.starts_with('<'))))
}

pub(super) fn write(file: &mut impl Write, tensor: &Computed) -> io::Result<()> {
    let Some((_, code)) = CODES.iter().find(|known| known.0 == tensor.dtype) else {
        return Err(invalid(format!(
            "NumPy has no {}: cast it to f32, or save it as safetensors",
            tensor.dtype
        )));
    };
    let order = if tensor.dtype.size() == 1 { '|' } else { '<' };
    let type_descriptor = Value::String(format!("{order}{code}"));
    let header = Header { type_descriptor, layout: Layout::Standard, shape: tensor.shape.dims().to_vec() };
    file.write_all(&header.to_bytes().map_err(invalid)?)?;
    tensor.write(file)
}
