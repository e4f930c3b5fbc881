//! Saved programs: named entry points and their weights, in one file.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::Path;

use crate::files::disk::failure;
use crate::files::foreign::Named;
use crate::files::safetensors::{load_with_metadata, save_with_metadata};
use crate::{
    Argument, Definition, Device, Error, ErrorKind, Interface, Options, Program, Result, Tensor, Tree,
    Weights,
};

const VERSION: u64 = Definition::VERSION as u64;

/// The entries of the file's metadata.
const VERSION_KEY: &str = "einfach.version";
const PROGRAM_KEY: &str = "einfach.program";

/// Named entry points that share their weights. It saves to one file, which loads without the code that defined it.
///
/// ```
/// use einfach::prelude::*;
/// use einfach::{Options, SavedProgram};
///
/// let w = tensor!([[1.0, 2.0], [3.0, 4.0]]);
/// let mut saved = SavedProgram::new();
/// saved.define("project", |io| {
///     let x = io.input("x", "n | 2", DType::F32);
///     io.output("y", w.apply(x));
/// })?;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("project.safetensors");
/// saved.save(&path)?;
///
/// let program = SavedProgram::load(&path)?.compile("project", &[("n", 32)], Options::new())?;
/// assert_eq!(program.arguments()[1].to_string(), "output y: f32[32|2]");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct SavedProgram {
    entries: BTreeMap<String, Definition>,
    weights: Weights,
}

impl SavedProgram {
    /// One without entry points.
    pub fn new() -> SavedProgram {
        SavedProgram::default()
    }

    /// Traces `define`, which names the inputs and outputs, as the entry point `name`. The tensors that it captures
    /// become weights.
    ///
    /// # Errors
    /// A repeated name, or a mistake in the graph. One that depends on a dynamic axis comes out when that is bound.
    #[track_caller]
    pub fn define(&mut self, name: &str, define: impl FnOnce(&mut Interface)) -> Result<()> {
        if self.entries.contains_key(name) {
            return Err(Error::new(ErrorKind::Argument, format!("two entry points are named `{name}`")));
        }
        self.entries.insert(name.to_owned(), Definition::new(&mut self.weights, define)?);
        Ok(())
    }

    /// The names of the entry points, in alphabetical order.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The inputs and outputs of an entry point: see [`Definition::arguments`].
    ///
    /// # Errors
    /// There is no such entry point.
    #[track_caller]
    pub fn arguments(&self, entry: &str) -> Result<Vec<Argument<String>>> {
        self.entry(entry)?.arguments(&self.weights)
    }

    /// A copy with its weights on `device`, where its programs then run.
    ///
    /// # Errors
    /// The device cannot hold them.
    #[track_caller]
    pub fn to(&self, device: &Device) -> Result<SavedProgram> {
        let entries = self.entries.iter().map(|(name, entry)| (name.clone(), entry.to(device))).collect();
        Ok(SavedProgram { entries, weights: Weights::new(&self.weights.tensors().to(device))? })
    }

    /// Compiles an entry point, for these sizes of its dynamic axes. The program shares the weights.
    ///
    /// # Errors
    /// There is no such entry point, a size is missing or unknown, or the graph does not hold for these sizes.
    #[track_caller]
    pub fn compile(&self, entry: &str, sizes: &[(&str, usize)], options: Options) -> Result<Program> {
        self.entry(entry)?.compile(&self.weights, sizes, options)
    }

    /// Compiles an entry point for the sizes of `inputs`, and runs it once. For many runs, keep what
    /// [`compile`](SavedProgram::compile) gives.
    ///
    /// # Errors
    /// As for [`compile`](SavedProgram::compile) and [`Program::call`].
    #[track_caller]
    pub fn call(&self, entry: &str, inputs: &[(&str, Tensor)]) -> Result<BTreeMap<String, Tensor>> {
        self.entry(entry)?.call(&self.weights, inputs)
    }

    /// Writes the graphs and the weights as one safetensors file, which replaces any other in one step.
    ///
    /// # Errors
    /// The file cannot be written, or a graph calls a host function.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref())
    }

    #[track_caller]
    fn write(&self, path: &Path) -> Result<()> {
        let graphs = match serde_json::to_string(&self.entries) {
            Ok(graphs) => graphs,
            Err(cause) => return Err(failure("save", path, cause)),
        };
        let metadata =
            HashMap::from([(VERSION_KEY.to_owned(), VERSION.to_string()), (PROGRAM_KEY.to_owned(), graphs)]);
        save_with_metadata(path, Named::of(&self.weights.tensors()), metadata)
    }

    /// Reads what [`save`](SavedProgram::save) wrote, onto the CPU. Its graphs pass the same checks as those that are built.
    ///
    /// # Errors
    /// The file cannot be read, is damaged, or is of a newer version.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Result<SavedProgram> {
        SavedProgram::read(path.as_ref())
    }

    #[track_caller]
    fn read(path: &Path) -> Result<SavedProgram> {
        let (tensors, metadata) = load_with_metadata(path)?;
        match SavedProgram::from_parts(tensors, &metadata) {
            Ok(saved) => {
                for (name, definition) in &saved.entries {
                    if let Err(error) = definition.check(&saved.weights) {
                        return Err(failure(
                            "load",
                            path,
                            format!("in `{}`: {}", name.escape_debug(), error.message()),
                        ));
                    }
                }
                Ok(saved)
            }
            Err(cause) => Err(failure("load", path, cause)),
        }
    }

    fn from_parts(
        mut tensors: BTreeMap<String, Tensor>,
        metadata: &HashMap<String, String>,
    ) -> Result<SavedProgram, String> {
        let (Some(version), Some(graphs)) = (metadata.get(VERSION_KEY), metadata.get(PROGRAM_KEY)) else {
            return Err("it holds tensors, but no program".to_owned());
        };
        match version.parse::<u64>() {
            Ok(1..=VERSION) => {}
            Ok(newer) if newer > VERSION => {
                return Err(format!(
                    "it has format version {newer}, and this einfach reads up to {VERSION}; use a newer one"
                ));
            }
            _ => return Err(format!("{version:?} is not a version of the format")),
        }
        let entries =
            serde_json::from_str(graphs).map_err(|cause| format!("its graph is damaged: {cause}"))?;
        let weights: Vec<Tensor> = (0usize..).map_while(|index| tensors.remove(&index.to_string())).collect();
        if let Some(stray) = tensors.keys().next() {
            return Err(format!(
                "its weights are numbered from 0, but one is named `{}`",
                stray.escape_debug()
            ));
        }
        Ok(SavedProgram { entries, weights: Weights::new(&weights).map_err(|error| error.message())? })
    }

    #[track_caller]
    fn entry(&self, name: &str) -> Result<&Definition> {
        if let Some(definition) = self.entries.get(name) {
            return Ok(definition);
        }
        let known =
            Vec::from_iter(self.entries().map(|entry| format!("`{}`", entry.escape_debug()))).join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        Err(Error::new(
            ErrorKind::Argument,
            format!("there is no entry point `{name}`; this program has {known}"),
        ))
    }
}

impl fmt::Debug for SavedProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavedProgram").field("entries", &self.entries.keys()).finish_non_exhaustive()
    }
}
