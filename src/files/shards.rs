//! The index of a checkpoint in several files, as `transformers` writes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::disk::{failure, invalid};
use super::safetensors::{Contents, load_file};
use crate::Result;

/// The shard that holds each tensor.
#[derive(Deserialize)]
pub(super) struct Index {
    #[serde(deserialize_with = "without_conflicts")]
    pub weight_map: BTreeMap<String, PathBuf>,
}

impl Index {
    pub fn read(source: &mut dyn Read) -> io::Result<Index> {
        let text = io::read_to_string(source)?;
        serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| invalid(format!("it is a damaged index of shards: {cause}")))
    }

    /// Reads the shards beside `path`. If that is a link, as in a download cache, they lie beside the link.
    #[track_caller]
    pub fn load_shards(&self, path: &Path) -> Result<Vec<Contents>> {
        let folder = path.parent().unwrap_or(path);
        let shards = BTreeSet::from_iter(self.weight_map.values());
        let fault = shards.iter().find_map(|shard| {
            if !shard.components().all(|part| matches!(part, Component::Normal(_))) {
                return Some(format!("the index names the shard {shard:?}, which is not inside its folder"));
            }
            let is_missing = folder.join(shard).symlink_metadata().is_err();
            is_missing.then(|| format!("the index names the shard {shard:?}, which is missing"))
        });
        if let Some(cause) = fault.or(shards.is_empty().then(|| "the index names no shard".into())) {
            return Err(failure("load", path, cause));
        }
        let mut parts = Vec::new();
        for shard in &shards {
            parts.push(load_file(&folder.join(shard))?);
        }
        match self.disagreement(shards.into_iter().zip(&parts)) {
            Some(cause) => Err(failure("load", path, cause)),
            None => Ok(parts),
        }
    }

    fn disagreement<'a>(&self, parts: impl Iterator<Item = (&'a PathBuf, &'a Contents)>) -> Option<String> {
        let mut homes = BTreeMap::new();
        for (shard, contents) in parts {
            for name in contents.names() {
                if let Some(first) = homes.insert(name, shard) {
                    return Some(format!(
                        "`{}` is in two shards, {first:?} and {shard:?}",
                        name.escape_debug()
                    ));
                }
            }
        }
        let (name, shard) = self.weight_map.iter().find(|(name, shard)| homes.get(name) != Some(shard))?;
        Some(format!(
            "the index puts `{}` in the shard {shard:?}, which does not have it",
            name.escape_debug()
        ))
    }
}

/// A plain map would keep the last of two shards for one name, and never read the other.
fn without_conflicts<'de, D: Deserializer<'de>>(json: D) -> Result<BTreeMap<String, PathBuf>, D::Error> {
    struct Homes;

    impl<'de> Visitor<'de> for Homes {
        type Value = BTreeMap<String, PathBuf>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a map from tensors to shards")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut homes = Self::Value::new();
            while let Some((name, shard)) = map.next_entry::<String, PathBuf>()? {
                let shard = PathBuf::from_iter(shard.components().filter(|part| *part != Component::CurDir));
                if let Some(first) = homes.get(&name).filter(|first| **first != shard) {
                    let name = name.escape_debug();
                    return Err(A::Error::custom(format!(
                        "`{name}` is in two shards, {first:?} and {shard:?}"
                    )));
                }
                homes.insert(name, shard);
            }
            Ok(homes)
        }
    }

    json.deserialize_map(Homes)
}
