//! What several passes share.

pub mod algebra;
pub mod draft;
pub mod forms;
pub mod groups;
pub mod lifetimes;
pub mod nests;
pub mod outline;
