//! What several passes share.

pub mod algebra;
pub mod assembly;
pub mod chain;
pub mod codes;
pub mod draft;
pub mod forms;
pub mod groups;
pub mod lifetimes;
pub mod masks;
pub mod nests;
pub mod outline;
pub mod reshapes;
