//! The start of an npy file: a mark, a version, a length, and a Python dictionary that describes the array.

use std::io::{self, Read};

use super::disk::invalid;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// Only the fields of records make a header long.
const LONGEST: usize = 1 << 20;

/// NumPy pads a header so that the cells start at a multiple of this.
const ALIGNMENT: usize = 64;

pub(super) struct Header {
    /// The element type as Python writes it: a string such as `'<f4'`, or a list of fields.
    pub descriptor: String,
    pub fortran_order: bool,
    pub dims: Vec<usize>,
}

impl Header {
    /// Reads a header, and gives its length too.
    pub fn read(source: &mut dyn Read) -> io::Result<(Header, usize)> {
        let mut next = |count: usize| {
            let mut bytes = Vec::new();
            source.take(count as u64).read_to_end(&mut bytes)?;
            let is_whole = bytes.len() == count;
            is_whole.then_some(bytes).ok_or_else(|| invalid("it is truncated: it ends inside its header"))
        };
        if next(MAGIC.len())? != MAGIC {
            return Err(invalid("it does not start as an npy file does"));
        }
        let version = next(2)?;
        let width = match (version[0], version[1]) {
            (1, _) => 2,
            (2 | 3, _) => 4,
            (major, minor) => return Err(invalid(format!("npy version {major}.{minor} is not supported"))),
        };
        let length = next(width)?.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
        if length > LONGEST {
            return Err(invalid(format!("its header claims {length} bytes, and the limit is {LONGEST}")));
        }
        let header = Header::parse(&String::from_utf8_lossy(&next(length)?))?;
        Ok((header, MAGIC.len() + 2 + width + length))
    }

    fn parse(text: &str) -> io::Result<Header> {
        let fields = items(text.trim(), '{', '}').filter(|fields| fields.len() == 3);
        let fields = fields.ok_or_else(|| invalid("its header is not a dictionary of three entries"))?;
        let field = |key: &str| {
            let mut pairs = fields.iter().filter_map(|field| field.split_once(':'));
            pairs.find(|(name, _)| string(name.trim()) == Some(key)).map(|(_, value)| value.trim())
        };
        let damaged = |key: &str| invalid(format!("its header has no valid `{key}`"));
        let descriptor = field("descr").filter(|text| string(text).is_some() || text.starts_with(['[', '(']));
        let fortran_order = match field("fortran_order") {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(damaged("fortran_order")),
        };
        // Python 2 wrote sizes as `3L`.
        let size = |text: &str| text.strip_suffix('L').unwrap_or(text).parse().ok();
        let dims = field("shape").and_then(|text| items(text, '(', ')')?.into_iter().map(size).collect());
        Ok(Header {
            descriptor: descriptor.ok_or_else(|| damaged("descr"))?.to_owned(),
            fortran_order,
            dims: dims.ok_or_else(|| damaged("shape"))?,
        })
    }

    /// The header of version 1, whose 16 bits of length are plenty for the axes that a tensor may have.
    pub fn to_bytes(&self) -> Vec<u8> {
        let order = if self.fortran_order { "True" } else { "False" };
        let sizes = Vec::from_iter(self.dims.iter().map(usize::to_string)).join(", ");
        let comma = if self.dims.len() == 1 { "," } else { "" };
        let text =
            format!("{{'descr': {}, 'fortran_order': {order}, 'shape': ({sizes}{comma})}}", self.descriptor);
        let before = MAGIC.len() + 4;
        let width = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
        [MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes(), format!("{text:width$}\n").as_bytes()].concat()
    }
}

/// What stands between the quotes of a string.
pub(super) fn string(text: &str) -> Option<&str> {
    let text = text.strip_prefix('u').unwrap_or(text);
    ['\'', '"'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// The items of a tuple or a dictionary. What is nested in them stays text, so no depth is too much.
fn items(text: &str, open: char, close: char) -> Option<Vec<&str>> {
    let (mut depth, mut quote, mut is_escaped) = (0isize, None, false);
    let ends_item = |c: char| {
        match (quote, c) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(first), _) => quote = (c != first).then_some(first),
            (None, '\'' | '"') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            (None, _) => return c == ',' && depth == 0,
        }
        false
    };
    let mut items =
        Vec::from_iter(text.strip_prefix(open)?.strip_suffix(close)?.split(ends_item).map(str::trim));
    items.pop_if(|last| last.is_empty());
    Some(items)
}
