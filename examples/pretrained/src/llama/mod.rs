//! The Llama family (Touvron and others, 2023) and Qwen2, from a GGUF file or from the files of the hub.

mod chat;
mod config;
mod decoder;
mod model;
mod source;
mod vocabulary;

pub use chat::{Message, Template};
pub use config::Config;
pub use decoder::{Decoder, Sampler};
pub use model::{empty_caches, llama};
pub use source::Source;
pub use vocabulary::Vocabulary;
