//! Opening and replacing files, with errors that name them.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use super::format::Format;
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
///
/// If that fails, and the file is of another format than the `wanted` one, the error says which.
#[track_caller]
pub(super) fn read<T>(
    path: &Path,
    wanted: Format,
    parse: impl FnOnce(&mut dyn Source, u64) -> io::Result<T>,
) -> Result<T> {
    let parsed = open(path).and_then(|(mut source, length)| {
        parse(&mut *source, length).map_err(|cause| match Format::of(&mut *source, path) {
            Ok(Some(found)) if found != wanted => invalid(format!("it is {}", found.instead_of(wanted))),
            _ => cause,
        })
    });
    match parsed {
        Ok(parsed) => Ok(parsed),
        Err(cause) => Err(failure("load", path, &cause).with_source(cause)),
    }
}

pub(super) fn open(path: &Path) -> io::Result<(Box<dyn Source>, u64)> {
    let metadata = fs::metadata(path).map_err(|cause| match fs::read_link(path) {
        Ok(target) => io::Error::new(cause.kind(), format!("it is a link to {}: {cause}", target.display())),
        Err(_) => cause,
    })?;
    if metadata.is_dir() {
        return Err(invalid("it is a folder, and not a file"));
    }
    let mut file = File::open(path)?;
    if metadata.is_file() {
        // A save may have replaced the file since.
        let length = file.metadata()?.len();
        return Ok((Box::new(BufReader::new(file)), length));
    }
    // A pipe tells its length only by ending.
    let mut bytes = Vec::new();
    let length = file.read_to_end(&mut bytes)?;
    Ok((Box::new(io::Cursor::new(bytes)), length as u64))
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
        Err(cause) => Err(failure("save", path, &cause).with_source(cause)),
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
