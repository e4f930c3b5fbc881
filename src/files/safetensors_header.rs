//! The start of a safetensors file: a length, and a JSON object that says where each entry lies.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::disk::invalid;
use super::foreign::Raw;
use super::stored::Computed;
use crate::DType;

/// The limit that the format sets.
const LONGEST_HEADER: u64 = 100_000_000;

/// The entry of the metadata that holds, as a JSON object, the shape of each tensor whose kinds are settled.
pub(super) const SHAPES: &str = "einfach.shapes";

/// The entry that lists, as a JSON array, the tensors of `c128`. The format lacks that, so they are `F64` with a last axis of 2.
pub(super) const PAIRS: &str = "einfach.complex";

/// The one name that no tensor can have.
const METADATA: &str = "__metadata__";

pub(super) const TYPES: [(DType, Dtype); 14] = [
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
    (DType::C64, Dtype::C64),
];

/// The entries of a header's `__metadata__`.
pub(crate) type Entries = HashMap<String, String>;

/// An entry that is to be written.
pub(super) enum Part<'a> {
    Tensor(&'a Computed),
    Raw(&'a Raw),
}

/// Reads the header, whose tensors then tile the rest of the file exactly. Those of a type that we lack stand in it as
/// bytes, and come beside it with their types and dimensions.
pub(super) fn read_header(
    source: &mut dyn Read,
    length: u64,
) -> io::Result<(Metadata, BTreeMap<String, Raw>)> {
    let mut start = [0; 8];
    let Some(rest) = length.checked_sub(8) else {
        return Err(invalid(format!("it has {length} bytes, too few for a safetensors file")));
    };
    source.read_exact(&mut start)?;
    let claimed = u64::from_le_bytes(start);
    if claimed > rest.min(LONGEST_HEADER) {
        return Err(invalid(format!(
            "it is truncated or not a safetensors file: its header claims {claimed} of {length} bytes"
        )));
    }
    let mut json = vec![0; claimed as usize];
    source.read_exact(&mut json)?;
    let damaged = |cause| invalid(format!("in its header: {cause}"));
    let mut header: Map<String, Value> = serde_json::from_slice(&json).map_err(damaged)?;
    let lacking =
        header.iter_mut().filter_map(|(name, info)| Some((name.clone(), as_bytes(info)?))).collect();
    let header: Metadata = serde_json::from_value(header.into()).map_err(damaged)?;
    let (needed, available) = (header.data_len() as u64, rest - claimed);
    if needed != available {
        let fault = if needed > available { "it is truncated" } else { "there is more after its tensors" };
        return Err(invalid(format!("{fault}: they take {needed} bytes, and there are {available}")));
    }
    Ok((header, lacking))
}

/// Rewrites an entry of a type that we lack as one of bytes, since `Metadata` refuses a type that is newer than itself.
fn as_bytes(info: &mut Value) -> Option<Raw> {
    if Dtype::deserialize(&info["dtype"]).is_ok_and(|dtype| TYPES.iter().any(|known| known.1 == dtype)) {
        return None;
    }
    let (dtype, dims) = (info["dtype"].as_str()?.to_owned(), Vec::deserialize(&info["shape"]).ok()?);
    let (start, end) = <(usize, usize)>::deserialize(&info["data_offsets"]).ok()?;
    *info = json!({"dtype": Dtype::U8, "shape": [end.checked_sub(start)?], "data_offsets": [start, end]});
    Some(Raw { dtype, dims, bytes: Vec::new() })
}

pub(super) fn header_bytes(parts: &[(&str, Part)], mut entries: Entries) -> io::Result<Vec<u8>> {
    let (mut header, mut shapes, mut pairs, mut end) = (Map::new(), BTreeMap::new(), Vec::new(), 0);
    for &(name, ref part) in parts {
        let (dtype, dims, size) = match part {
            Part::Raw(raw) => (Some(raw.dtype.clone()), raw.dims.clone(), raw.bytes.len()),
            Part::Tensor(Computed { dtype, shape, has_kinds, .. }) => {
                if *has_kinds && shape.rank() > 0 {
                    shapes.insert(name, shape.to_string());
                }
                let (mut stored, mut dims) = (*dtype, shape.dims().to_vec());
                if stored == DType::C128 {
                    pairs.push(name);
                    (stored, dims) = (DType::F64, [dims, vec![2]].concat());
                }
                let stored = TYPES.iter().find(|known| known.0 == stored).map(|known| known.1.to_string());
                (stored, dims, shape.cells() * dtype.size())
            }
        };
        if dtype.is_none() || name == METADATA {
            return Err(invalid(format!("the format cannot hold the tensor named `{name}`")));
        }
        header.insert(name.into(), json!({"dtype": dtype, "shape": dims, "data_offsets": [end, end + size]}));
        end += size;
    }
    // `transformers` asks for the format, and our order of axes is PyTorch's.
    entries.insert("format".to_owned(), "pt".to_owned());
    if !shapes.is_empty() {
        entries.insert(SHAPES.to_owned(), serde_json::to_string(&shapes)?);
    }
    if !pairs.is_empty() {
        entries.insert(PAIRS.to_owned(), serde_json::to_string(&pairs)?);
    }
    header.insert(METADATA.into(), json!(entries));
    let mut header = Value::from(header);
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
