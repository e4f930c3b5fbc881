//! An einsum language embedded in Rust.
