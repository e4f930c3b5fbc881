//! The procedural macros of einfach.
