//! The compile-time errors of the macros. `TRYBUILD=overwrite cargo test --test ui` rewrites the snapshots.

#[test]
fn each_mistake_has_its_message() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
