//! The paths that results are saved to.

use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

/// Takes a path for a file of `format`. One without an extension, such as a pipe's, promises no other format.
pub fn of_format(format: &'static str) -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(move |path| match path.extension() {
        Some(other) if !other.eq_ignore_ascii_case(format) => {
            Err(format!("this command writes `.{format}` files, and not `.{}`", other.display()))
        }
        _ => Ok(path),
    })
}
