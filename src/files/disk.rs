//! Opening and replacing files, with errors that name them.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use crate::{Error, ErrorKind, Result};

/// Says what is wrong with the contents of a file.
pub(super) fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

#[track_caller]
pub(crate) fn failure(action: &str, path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::File, format!("cannot {action} {}: {cause}", path.display()))
}

/// The contents of a file, which may be in memory already.
pub(super) trait Source: Read + io::Seek {}

impl<T: Read + io::Seek> Source for T {}

/// Gives `parse` the contents of a file and their length, which bounds what a header may claim.
#[track_caller]
pub(super) fn read<T>(path: &Path, parse: impl FnOnce(&mut dyn Source, u64) -> io::Result<T>) -> Result<T> {
    let parsed = File::open(path).and_then(|mut file| {
        let metadata = file.metadata()?;
        if metadata.is_file() {
            return parse(&mut BufReader::new(file), metadata.len());
        }
        // A pipe tells its length only by ending.
        let mut bytes = Vec::new();
        let length = file.read_to_end(&mut bytes)?;
        parse(&mut io::Cursor::new(bytes), length as u64)
    });
    match parsed {
        Ok(parsed) => Ok(parsed),
        Err(cause) => Err(failure("load", path, cause)),
    }
}

/// Replaces a file by what `contents` writes, in one step.
#[track_caller]
pub(super) fn write(
    path: &Path,
    contents: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        contents(&mut writer)?;
        writer.flush()
    };
    match replace(path, fill) {
        Ok(()) => Ok(()),
        Err(cause) => Err(failure("save", path, cause)),
    }
}

fn replace(path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        // A pipe or a device has no contents to protect, and must stay what it is.
        return fill(&File::create(path)?);
    }
    // Through a symbolic link, the file that it names is the one to replace.
    let path = if old.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = path.parent().unwrap_or(&path);
    // `File::create_new` gives the permissions of any new file, where tempfile's own are private.
    let new = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    fill(new.as_file())?;
    new.as_file().sync_all()?;
    new.persist(&path)?;
    Ok(())
}
