//! Parameters in safetensors files, and the entries of those that no tensor can hold.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::Params;
use crate::files::checkpoint;
use crate::files::disk::failure;
use crate::files::foreign::{Foreign, Named};
use crate::files::safetensors::{Contents, save_with_metadata};
use crate::{Result, Static};

/// The entry of the metadata that lists the running statistics, as a JSON array of names.
const STATE: &str = "einfach.state";

impl Params {
    /// Reads safetensors, of ours or of another library. Each key is a parameter's full name.
    ///
    /// `path` is a file, an index of shards, or a folder that has one of those. Where the file does not record a
    /// tensor's kinds of axes, the model's use of it decides them.
    ///
    /// An entry of a type that is not a [`DType`](crate::DType) is an error only for a model that asks for it. It is
    /// not among the tensors of the tree, and is saved again as it was.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("model.safetensors");
    /// let layer = |p: &Params| p.param("w").apply(ones([3], DType::F32)).with_shape("2");
    /// let params = Params::init(0, layer)?;
    /// params.save(&path)?;
    /// assert_eq!(layer(&Params::load(&path)?).to_vec::<f32>()?, layer(&params).to_vec::<f32>()?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Result<Params> {
        Params::read(path.as_ref())
    }

    #[track_caller]
    fn read(path: &Path) -> Result<Params> {
        let mut params = Params::default();
        for Contents { tensors, foreign, metadata } in checkpoint::load(path)? {
            match metadata.get(STATE).map(|json| serde_json::from_str::<BTreeSet<String>>(json)) {
                None => params.extend(tensors),
                Some(Ok(state)) => {
                    for (name, tensor) in tensors {
                        params.insert(name.as_str().into(), tensor, state.contains(&name));
                    }
                }
                Some(Err(cause)) => {
                    return Err(failure("load", path, format!("in `{STATE}`: {cause}")));
                }
            }
            foreign.into_iter().for_each(|(name, entry)| params.set_aside(name.into(), entry));
        }
        Ok(params)
    }

    /// Writes a safetensors file, whose metadata records the kinds of axes and which entries are running statistics.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write(path.as_ref())
    }

    #[track_caller]
    fn write(&self, path: &Path) -> Result<()> {
        let state = self.in_scope().filter(|(_, entry)| entry.is_state).map(|(name, _)| &**name);
        let json = serde_json::Value::from_iter(state).to_string();
        save_with_metadata(path, Named::of(self), HashMap::from([(STATE.to_owned(), json)]))
    }

    pub(super) fn foreign_in_scope(&self) -> impl Iterator<Item = (&Arc<str>, &Static<Foreign>)> {
        self.foreign.iter().filter(|(name, _)| name.starts_with(&self.prefix))
    }

    /// Keeps `entry` in place of any tensor of this name.
    pub(super) fn set_aside(&mut self, name: Arc<str>, entry: Foreign) {
        Arc::make_mut(&mut self.entries).remove(&name);
        Arc::make_mut(&mut self.foreign).insert(name, Static(entry));
    }
}
