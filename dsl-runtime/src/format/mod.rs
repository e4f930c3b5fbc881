//! The format of saved programs.
//!
//! `schema` has its types, which are all that serde sees, so nothing that is renamed elsewhere changes a file.
//! `mirror` pairs them with ours.

mod mirror;
mod schema;
mod values;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::Definition;

/// What has the saved form `S`. An error is the cause of a refusal.
trait Mirror<S>: Sized {
    fn save(&self) -> Result<S, String>;

    fn load(saved: S) -> Result<Self, String>;
}

/// Its graph, without the weights, in the format of saved programs. One that calls a host function is refused.
impl Serialize for Definition {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let graph: schema::Graph = self.save().map_err(ser::Error::custom)?;
        graph.serialize(serializer)
    }
}

/// Reads every version of the format. What it gives is [checked](Definition::check) when it is used.
impl<'de> Deserialize<'de> for Definition {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Definition, D::Error> {
        Definition::load(schema::Graph::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
