//! GGUF, the format of llama.cpp: settings and tensors in one file, or split over several.

mod blocks;
mod header;

use std::collections::{BTreeMap, BTreeSet};
use std::io::SeekFrom;
use std::panic::{Location, resume_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{iter, thread};

use self::blocks::Cells;
use self::header::Header;
pub use self::header::{GgufTensor, GgufValue};
use super::disk::{self, failure};
use super::format::Format;
use super::stored::inside;
use crate::{Result, Tensor};

/// The most threads that read a file.
const MOST_THREADS: usize = 8;

/// The headers of a GGUF file and of its other parts, if it is split. Opening it reads no cells.
///
/// ```no_run
/// use einfach::{Params, files::Gguf};
///
/// let file = Gguf::open("model.gguf")?;
/// println!("{}", file.metadata()["general.architecture"]);
/// let params = Params::from_iter(file.load()?);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Gguf {
    parts: Vec<(PathBuf, Header)>,
}

impl Gguf {
    /// Opens a file, which may be any part of a split model.
    ///
    /// # Errors
    /// A part is missing, is not GGUF of version 2 or 3, or is damaged.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Gguf> {
        Gguf::open_parts(path.as_ref())
    }

    #[track_caller]
    fn open_parts(path: &Path) -> Result<Gguf> {
        let header = disk::read(path, Format::Gguf, Header::read)?;
        let count = header.number("split.count").unwrap_or(1);
        if count <= 1 {
            return Gguf { parts: vec![(path.to_owned(), header)] }.checked(path);
        }
        let ending = |number: i128| format!("-{:05}-of-{count:05}.gguf", number + 1);
        let own = ending(header.number("split.no").unwrap_or(0));
        let Some(stem) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(&own)) else {
            let cause = format!(
                "it is one of {count} parts, so its name must end in `{own}` for the others to be found"
            );
            return Err(failure("load", path, cause));
        };
        let mut parts = Vec::new();
        for number in 0..count {
            let path = path.with_file_name(format!("{stem}{}", ending(number)));
            let header = disk::read(&path, Format::Gguf, Header::read)?;
            if [header.number("split.no"), header.number("split.count")] != [Some(number), Some(count)] {
                return Err(failure(
                    "load",
                    &path,
                    format!("it does not say that it is part {} of {count}", number + 1),
                ));
            }
            parts.push((path, header));
        }
        Gguf { parts }.checked(path)
    }

    #[track_caller]
    fn checked(self, path: &Path) -> Result<Gguf> {
        let mut names = BTreeSet::new();
        if let Some(twice) = self.tensors().find(|tensor| !names.insert(tensor.name())) {
            return Err(failure(
                "load",
                path,
                format!("two tensors are named `{}`", twice.name().escape_debug()),
            ));
        }
        match self.parts[0].1.number("split.tensors.count").filter(|&count| count != names.len() as i128) {
            Some(count) => Err(failure(
                "load",
                path,
                format!("it should have {count} tensors in all, and has {}", names.len()),
            )),
            None => Ok(self),
        }
    }

    /// The settings, by their keys. Those of a split model are its first part's.
    pub fn metadata(&self) -> &BTreeMap<String, GgufValue> {
        &self.parts[0].1.metadata
    }

    /// What the headers say of each tensor, in the order of their cells.
    pub fn tensors(&self) -> impl Iterator<Item = &GgufTensor> {
        self.parts.iter().flat_map(|(_, header)| &header.tensors)
    }

    /// Reads every tensor, by name, for [`Params::from_iter`](crate::Params). One that is quantised is there as its
    /// parts, from which [`Params::param`](crate::Params::param) gives its value.
    ///
    /// # Errors
    /// A tensor has a type that einfach lacks, or a file cannot be read.
    #[track_caller]
    pub fn load(&self) -> Result<BTreeMap<String, Tensor>> {
        for (path, header) in &self.parts {
            if let Some(tensor) = header.tensors.iter().find(|tensor| tensor.cells.is_none()) {
                let (name, known) = (tensor.name().escape_debug(), blocks::known());
                let cause =
                    format!("`{name}` has the type {}, and einfach reads only {known}", tensor.type_name());
                return Err(failure("load", path, cause));
            }
        }
        let listed =
            self.parts.iter().flat_map(|(path, header)| header.tensors.iter().map(move |it| (path, it)));
        let (left, at) = (Mutex::new(listed.enumerate()), Location::caller());
        let next = || left.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work =
            || Vec::from_iter(iter::from_fn(next).map(|(number, (path, it))| (number, path, read(path, it))));
        // Laying the codes out takes longer than reading them.
        let mut done = thread::scope(|scope| {
            let helpers = 1..thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
            let helpers =
                Vec::from_iter(helpers.flat_map(|_| thread::Builder::new().spawn_scoped(scope, work)));
            let theirs = helpers.into_iter().flat_map(|it| it.join().unwrap_or_else(|it| resume_unwind(it)));
            Vec::from_iter(work().into_iter().chain(theirs))
        });
        done.sort_by_key(|&(number, ..)| number);
        let mut all = BTreeMap::new();
        for (_, path, parts) in done {
            for (name, part) in parts.map_err(|error| error.at(at))? {
                if all.contains_key(&name) {
                    let cause = format!("`{}` is a tensor, and a part of another", name.escape_debug());
                    return Err(failure("load", path, cause));
                }
                all.insert(name, part);
            }
        }
        Ok(all)
    }
}

/// A tensor, or its parts.
fn read(path: &Path, tensor: &GgufTensor) -> Result<Vec<(String, Tensor)>> {
    disk::read(path, Format::Gguf, |source, _| {
        source.seek(SeekFrom::Start(tensor.start))?;
        let parts = tensor.cells.map(|cells: Cells| cells.read(source, tensor.name(), tensor.dims()));
        Ok(parts.transpose().map_err(inside(tensor.name()))?.into_iter().flatten().collect())
    })
}
