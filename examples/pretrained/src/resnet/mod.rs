//! ResNet, from "Deep Residual Learning for Image Recognition" (He and others, 2015).

mod config;
mod input;
mod model;

pub use config::Config;
pub use input::{load_batch, load_image};
pub use model::{Architecture, resnet};
