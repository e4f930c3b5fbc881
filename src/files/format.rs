//! Telling what a file is from its contents, so that an error can say so.

use std::io::{self, Read, SeekFrom};
use std::path::Path;

use super::disk::Source;

/// How much of each end of a file is looked at.
const SAMPLE_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Safetensors,
    /// The JSON file that says which shard holds each tensor.
    Index,
    Npy,
    Npz,
    Gguf,
    /// One that we do not read: what it is, and what to do about it.
    Other(&'static str, &'static str),
}

const CONVERT: &str = "convert it to safetensors";
const UNPACK: &str = "unpack it first";
const FETCH: &str = "a download may have failed, or needed a login";
const SAVE_FILE: &str = "save its tensors with `safetensors.torch.save_file`";

const TORCH: Format = Format::Other("a PyTorch checkpoint, as `torch.save` writes", SAVE_FILE);
const ONNX: Format = Format::Other("an ONNX model", "load it with the crate `einfach-onnx`");

/// Formats that have a mark at a fixed offset.
const MARKS: &[(usize, &[u8], Format)] = &[
    (0, b"\x93NUMPY", Format::Npy),
    (0, b"GGUF", Format::Gguf),
    (0, b"lmgg", Format::Other("a GGML file", CONVERT)),
    (0, b"tjgg", Format::Other("a GGML file", CONVERT)),
    (0, b"MATLAB", Format::Other("a MATLAB file", CONVERT)),
    (0, b"\x89HDF\r\n\x1a\n", Format::Other("an HDF5 file, such as Keras writes", CONVERT)),
    (4, b"TFL3", Format::Other("a TensorFlow Lite model", CONVERT)),
    (0, b"PAR1", Format::Other("a Parquet table", "")),
    (0, b"ARROW1", Format::Other("an Arrow table", "")),
    (0, b"SQLite format 3", Format::Other("an SQLite database", "")),
    (0, b"\x1f\x8b", Format::Other("a gzip archive", UNPACK)),
    (0, b"BZh", Format::Other("a bzip2 archive", UNPACK)),
    (0, b"\xfd7zXZ\0", Format::Other("an xz archive", UNPACK)),
    (0, b"\x28\xb5\x2f\xfd", Format::Other("a zstd archive", UNPACK)),
    (0, b"7z\xbc\xaf\x27\x1c", Format::Other("a 7z archive", UNPACK)),
    (0, b"Rar!\x1a\x07", Format::Other("a RAR archive", UNPACK)),
    (257, b"ustar", Format::Other("a tar archive", UNPACK)),
    (0, b"\x89PNG", Format::Other("a PNG image", "")),
    (0, b"\xff\xd8\xff", Format::Other("a JPEG image", "")),
    (0, b"%PDF", Format::Other("a PDF document", "")),
    (0, b"\xff\xfe", Format::Other("UTF-16 text", "")),
];

impl Format {
    /// The format of `source`, which is then at its start again. `path` counts only where the contents do not tell.
    pub fn of(source: &mut dyn Source, path: &Path) -> io::Result<Option<Format>> {
        let length = source.seek(SeekFrom::End(0))?;
        let mut sample = |start: u64| {
            let mut bytes = Vec::new();
            source.seek(SeekFrom::Start(start))?;
            source.take(SAMPLE_BYTES).read_to_end(&mut bytes)?;
            source.rewind().map(|()| bytes)
        };
        let head = sample(0)?;
        let marked =
            MARKS.iter().find(|(at, mark, _)| head.get(*at..).is_some_and(|rest| rest.starts_with(mark)));
        Ok(match (&head[..], marked) {
            ([], _) => Some(Format::Other("empty, with 0 bytes", "")),
            // This comes before the marks, since the length of a header may look like one.
            ([_, _, _, _, 0, 0, 0, 0, b'{', ..], _) => Some(Format::Safetensors),
            (_, Some(&(_, _, format))) => Some(format),
            ([b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..], _) => {
                Some(of_zip(&[head, sample(length.saturating_sub(SAMPLE_BYTES))?].concat()))
            }
            ([0x80, 2..=5, ..], _) => Some(of_pickle(&head)),
            // The version of ONNX, and then the key of another field of its model.
            ([8, 1..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..], _) => Some(ONNX),
            _ => of_text(&head, path).or_else(|| of_extension(path)),
        })
    }

    /// What this is, and how to read it.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Format::Safetensors => ("a safetensors file", "`load_safetensors` reads that"),
            Format::Index => ("an index of shards", "`Params::load` and `load_safetensors` read that"),
            Format::Npy => ("an npy file", "`load_npy` reads that"),
            Format::Npz => ("an npz archive", "`load_npz` reads that"),
            Format::Gguf => ("a GGUF file", "`Gguf::open` reads that"),
            Format::Other(name, advice) => (name, advice),
        }
    }

    /// The rest of a sentence that says what a file is.
    pub fn instead_of(self, wanted: Format) -> String {
        let (name, advice) = self.describe();
        format!(
            "{name}, and not {}{}{advice}",
            wanted.describe().0,
            if advice.is_empty() { "" } else { "; " }
        )
    }
}

fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

/// The names of the entries stand as plain text at both ends, so this needs no more of an archive than has arrived.
fn of_zip(ends: &[u8]) -> Format {
    if holds(ends, b"/data.pkl") {
        TORCH
    } else if holds(ends, b"model.weights.") {
        Format::Other("a Keras model in a zip archive", CONVERT)
    } else if holds(ends, b".npy") || ends.starts_with(b"PK\x05\x06") {
        Format::Npz
    } else if holds(ends, b"xl/workbook") {
        Format::Other("an Excel workbook", "")
    } else {
        Format::Other("a zip archive of other files", UNPACK)
    }
}

fn of_pickle(head: &[u8]) -> Format {
    // The number that `torch.save` pickled first, before it wrote zip archives.
    if holds(head, b"\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") {
        Format::Other("a PyTorch checkpoint, as the old `torch.save` pickles", SAVE_FILE)
    } else {
        Format::Other("a Python pickle, such as `pickle.dump` or PyTorch writes", CONVERT)
    }
}

fn of_text(head: &[u8], path: &Path) -> Option<Format> {
    let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    if text.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        return None;
    }
    let is_index = holds(text, b"\"weight_map\"") || path.to_string_lossy().ends_with(".index.json");
    Some(match text {
        _ if text.starts_with(b"version ") && (holds(text, b"git-lfs") || holds(text, b"oid sha256:")) => {
            Format::Other("a Git LFS pointer", "`git lfs pull` fetches the file that it points to")
        }
        [b'{', ..] if is_index => Format::Index,
        [b'{' | b'[', ..] => Format::Other("JSON text, such as a configuration", ""),
        [b'<', ..] if text.starts_with(b"<?xml") && !holds(text, b"<html") => {
            Format::Other("XML text", FETCH)
        }
        [b'<', ..] => Format::Other("an HTML web page", FETCH),
        // So few bytes may be the start of anything.
        _ if head.len() < 6 => return None,
        _ => Format::Other("plain text", ""),
    })
}

/// These formats have no mark.
fn of_extension(path: &Path) -> Option<Format> {
    match path.extension()?.to_str()? {
        "onnx" => Some(ONNX),
        "msgpack" => Some(Format::Other("a MessagePack file, such as Flax writes", CONVERT)),
        "pb" => Some(Format::Other("a protocol buffer, such as TensorFlow writes", CONVERT)),
        _ => None,
    }
}
