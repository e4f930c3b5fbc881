//! The header of a GGUF file. Every count in it is checked against the file's length before memory is reserved.

use std::collections::BTreeMap;
use std::{fmt, io};

use super::blocks::{self, Cells};
use crate::files::disk::{Source, invalid};
use crate::files::stored::inside;

const MOST_DIMENSIONS: u32 = 4;
const MOST_NESTING: usize = 8;
/// The bytes of lists in memory that each byte of the file justifies.
const EXPANSION: u64 = 16;

/// A setting in a GGUF file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum GgufValue {
    /// True or false.
    Bool(bool),
    /// An integer of any width.
    Integer(i128),
    /// A float of either width.
    Float(f64),
    /// Text, with U+FFFD for bytes that are not UTF-8.
    Text(String),
    /// Values of one type.
    List(Vec<GgufValue>),
}

impl GgufValue {
    /// The integer, if this is one.
    pub fn as_integer(&self) -> Option<i128> {
        if let GgufValue::Integer(integer) = *self { Some(integer) } else { None }
    }

    /// The number, if this is one.
    pub fn as_float(&self) -> Option<f64> {
        if let GgufValue::Float(float) = *self { Some(float) } else { self.as_integer().map(|it| it as f64) }
    }

    /// The text, if this is one.
    pub fn as_text(&self) -> Option<&str> {
        if let GgufValue::Text(text) = self { Some(text) } else { None }
    }

    /// The values, if this is a list.
    pub fn as_list(&self) -> Option<&[GgufValue]> {
        if let GgufValue::List(list) = self { Some(list) } else { None }
    }
}

/// One line, with only the start of a long text or list.
impl fmt::Display for GgufValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            GgufValue::Bool(flag) => write!(f, "{flag}"),
            GgufValue::Integer(integer) => write!(f, "{integer}"),
            &GgufValue::Float(float) if f64::from(float as f32) == float => write!(f, "{:?}", float as f32),
            GgufValue::Float(float) => write!(f, "{float:?}"),
            GgufValue::Text(text) => match text.char_indices().nth(60) {
                Some((end, _)) => write!(f, "{:?}… of {} bytes", &text[..end], text.len()),
                None => write!(f, "{text:?}"),
            },
            GgufValue::List(list) => {
                let shown = Vec::from_iter(list.iter().take(4).map(GgufValue::to_string)).join(", ");
                if list.len() > 4 {
                    write!(f, "[{shown}, … {} in all]", list.len())
                } else {
                    write!(f, "[{shown}]")
                }
            }
        }
    }
}

/// What a GGUF header says of a tensor. It prints as `token_embd.weight: Q4_0[49152,576]`.
#[derive(Clone, Debug)]
pub struct GgufTensor {
    name: String,
    dims: Vec<usize>,
    type_number: u32,
    pub(super) cells: Option<Cells>,
    /// The position of its first byte.
    pub(super) start: u64,
}

impl GgufTensor {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its dimensions in row-major order, which is the reverse of the file's.
    pub fn dims(&self) -> &[usize] {
        &self.dims
    }

    /// The name of its type, such as `Q4_K`.
    pub fn type_name(&self) -> String {
        blocks::name(self.type_number)
    }
}

impl fmt::Display for GgufTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dims = Vec::from_iter(self.dims.iter().map(usize::to_string)).join(",");
        write!(f, "{}: {}[{dims}]", self.name.escape_debug(), self.type_name())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Header {
    pub metadata: BTreeMap<String, GgufValue>,
    pub tensors: Vec<GgufTensor>,
}

impl Header {
    pub fn number(&self, key: &str) -> Option<i128> {
        self.metadata.get(key)?.as_integer()
    }

    pub fn read(source: &mut dyn Source, length: u64) -> io::Result<Header> {
        let mut reader = Reader { source, left: length, budget: length.saturating_mul(EXPANSION) };
        if reader.bytes()? != *b"GGUF" {
            return Err(invalid("it does not start as a GGUF file does"));
        }
        match reader.u32()? {
            2 | 3 => {}
            version if matches!(version.swap_bytes(), 2 | 3) => {
                return Err(invalid("it is big-endian, and einfach reads only little-endian GGUF"));
            }
            version => {
                return Err(invalid(format!("it is GGUF of version {version}, and einfach reads 2 and 3")));
            }
        }
        let (tensors, settings) = (reader.count(24, "tensors")?, reader.count(13, "settings")?);
        let mut header = Header { metadata: BTreeMap::new(), tensors: Vec::new() };
        for _ in 0..settings {
            let key = reader.text()?;
            let value = reader.u32().and_then(|kind| reader.value(kind, 0)).map_err(inside(&key))?;
            if header.metadata.insert(key.clone(), value).is_some() {
                return Err(invalid(format!("two settings are named `{}`", key.escape_debug())));
            }
        }
        for _ in 0..tensors {
            let name = reader.text()?;
            header.tensors.push(reader.tensor(name.clone()).map_err(inside(&name))?);
        }
        header.place_tensors(length - reader.left, length)?;
        Ok(header)
    }

    /// Counts the tensors' starts from that of the file, and checks that each has bytes of its own.
    fn place_tensors(&mut self, header_end: u64, length: u64) -> io::Result<()> {
        let alignment = self.metadata.get("general.alignment").unwrap_or(&GgufValue::Integer(32));
        let as_power =
            alignment.as_integer().and_then(|it| u32::try_from(it).ok()).filter(|it| it.is_power_of_two());
        let alignment = as_power
            .ok_or_else(|| invalid(format!("`general.alignment` is a power of two, not {alignment}")))?;
        let (first, mut end) = (header_end.next_multiple_of(alignment.into()), 0);
        self.tensors.sort_by_key(|tensor| (tensor.start, !tensor.dims.contains(&0)));
        for tensor in &mut self.tensors {
            let refuse = |cause: &str| Err(inside(&tensor.name)(invalid(cause)));
            let bytes = tensor
                .cells
                .map_or(Ok(0), |cells| cells.bytes(&tensor.dims))
                .map_err(inside(&tensor.name))?;
            let start = first.saturating_add(tensor.start);
            if !tensor.start.is_multiple_of(alignment.into()) {
                return refuse("its cells are not aligned");
            } else if start < end {
                return refuse("its cells overlap another tensor's");
            } else if bytes > 0 && start.saturating_add(bytes) > length {
                return refuse("the file is truncated: it ends before these cells do");
            }
            (tensor.start, end) = (start.min(length), start.saturating_add(bytes));
        }
        Ok(())
    }
}

struct Reader<'a> {
    source: &'a mut dyn Source,
    /// The bytes of the file that are still to come, and those that lists may still take in memory.
    left: u64,
    budget: u64,
}

impl Reader<'_> {
    fn fill(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        let left = self.left.checked_sub(bytes.len() as u64);
        self.left = left.ok_or_else(|| invalid("the file is truncated: it ends inside its header"))?;
        self.source.read_exact(bytes)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    fn u32(&mut self) -> io::Result<u32> {
        self.bytes().map(u32::from_le_bytes)
    }

    fn u64(&mut self) -> io::Result<u64> {
        self.bytes().map(u64::from_le_bytes)
    }

    /// The number of some things, each of which takes `least` bytes or more.
    fn count(&mut self, least: u64, things: &str) -> io::Result<usize> {
        let count = self.u64()?;
        let fitting = usize::try_from(count).ok().filter(|_| count <= self.left / least);
        fitting.ok_or_else(|| {
            invalid(format!("it claims {count} {things}, and only {} bytes are left", self.left))
        })
    }

    fn text(&mut self) -> io::Result<String> {
        let mut bytes = vec![0; self.count(1, "bytes of text")?];
        self.fill(&mut bytes)?;
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()))
    }

    fn value(&mut self, kind: u32, depth: usize) -> io::Result<GgufValue> {
        use GgufValue::*;
        Ok(match kind {
            0 => Integer(u8::from_le_bytes(self.bytes()?).into()),
            1 => Integer(i8::from_le_bytes(self.bytes()?).into()),
            2 => Integer(u16::from_le_bytes(self.bytes()?).into()),
            3 => Integer(i16::from_le_bytes(self.bytes()?).into()),
            4 => Integer(self.u32()?.into()),
            5 => Integer(i32::from_le_bytes(self.bytes()?).into()),
            6 => Float(f32::from_le_bytes(self.bytes()?).into()),
            7 => Bool(self.bytes()? != [0]),
            8 => Text(self.text()?),
            9 if depth == MOST_NESTING => {
                return Err(invalid(format!("its lists nest over {MOST_NESTING} deep")));
            }
            9 => {
                let (kind, count) = (self.u32()?, self.count(1, "entries")?);
                let budget =
                    self.budget.checked_sub((count as u64).saturating_mul(size_of::<GgufValue>() as u64));
                self.budget = budget
                    .ok_or_else(|| invalid(format!("{count} entries are too many for so small a file")))?;
                List((0..count).map(|_| self.value(kind, depth + 1)).collect::<io::Result<_>>()?)
            }
            10 => Integer(self.u64()?.into()),
            11 => Integer(i64::from_le_bytes(self.bytes()?).into()),
            12 => Float(f64::from_le_bytes(self.bytes()?)),
            _ => return Err(invalid(format!("there is no type of value with the number {kind}"))),
        })
    }

    fn tensor(&mut self, name: String) -> io::Result<GgufTensor> {
        let rank = self.u32()?;
        if rank > MOST_DIMENSIONS {
            return Err(invalid(format!(
                "it has {rank} dimensions, and a tensor of GGUF has at most {MOST_DIMENSIONS}"
            )));
        }
        let mut dims: Vec<usize> =
            (0..rank).map(|_| self.u64()?.try_into().map_err(invalid)).collect::<io::Result<_>>()?;
        dims.reverse();
        let type_number = self.u32()?;
        Ok(GgufTensor { name, dims, type_number, cells: Cells::of(type_number), start: self.u64()? })
    }
}
