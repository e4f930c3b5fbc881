//! What several passes share.

pub mod algebra;
pub mod budget;
pub mod draft;
pub mod forms;
pub mod groups;
pub mod lifetimes;
pub mod nests;
pub mod outline;
