//! The notation and the shape solver of einfach.
