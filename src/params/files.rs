//! Parameters in a safetensors file.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::{Entry, Params};
use crate::Result;
use crate::files::disk::failure;
use crate::files::safetensors::{load_with_metadata, save_with_metadata};

/// The entry of the metadata that lists the running statistics, as a JSON array of names.
const STATE: &str = "einfach.state";

impl Params {
    /// Reads a safetensors file, of ours or of another library. Each key is a parameter's full name.
    ///
    /// Where the file does not record a tensor's kinds of axes, the model's use of it decides them.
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
        let (tensors, metadata) = load_with_metadata(path.as_ref())?;
        let Some(json) = metadata.get(STATE) else { return Ok(Params::from_iter(tensors)) };
        let state: BTreeSet<String> = match serde_json::from_str(json) {
            Ok(names) => names,
            Err(cause) => return Err(failure("load", path.as_ref(), format!("in `{STATE}`: {cause}"))),
        };
        let entry = |(name, tensor): (String, _)| {
            (name.as_str().into(), Entry { tensor, is_state: state.contains(&name) })
        };
        Ok(Params { entries: Arc::new(tensors.into_iter().map(entry).collect()), ..Params::default() })
    }

    /// Writes a safetensors file, whose metadata records the kinds of axes and which entries are running statistics.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let state = self.in_scope().filter(|(_, entry)| entry.is_state).map(|(name, _)| &**name);
        let json = serde_json::Value::from_iter(state).to_string();
        save_with_metadata(path.as_ref(), self, HashMap::from([(STATE.to_owned(), json)]))
    }
}
