//! The `einfach` command.

fn main() {}
