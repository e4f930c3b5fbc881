//! GPT-2, from "Language Models are Unsupervised Multitask Learners" (Radford and others, 2019).

mod config;
mod generate;
mod load;
mod model;

pub use config::Config;
pub use generate::{Generator, Sampling};
pub use load::{load_tokenizer, load_weights};
pub use model::{empty_caches, gpt2};
