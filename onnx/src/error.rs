//! The errors of this crate, which are einfach's.

use einfach::{Error, ErrorKind};

pub fn damaged(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::File, message)
}

pub fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Argument, message)
}

/// Returns an error unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        if let false = $condition {
            return Err($crate::error::invalid(format!($($message)*)));
        }
    };
}

pub(crate) use ensure;

/// A name from a file, on one line.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.escape_debug())
}

pub fn within(place: impl std::fmt::Display, error: &Error) -> Error {
    Error::new(error.kind(), format!("{place}: {}", error.message()))
}
