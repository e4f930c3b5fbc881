//! The compile-time errors of the macros. `TRYBUILD=overwrite cargo test --test ui` rewrites the snapshots.

#[test]
fn each_mistake_has_its_message() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}

/// A comment before a block names the file that the block is a part of.
#[test]
fn the_docs_quote_the_snapshots() {
    let read =
        |path: &str| std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let docs = read("README.md") + &read("book/src/shape-errors.md");
    let quotes =
        Vec::from_iter(docs.split("<!-- tests/").skip(1).map(|rest| rest.split_once(" -->\n```").unwrap()));
    assert!(quotes.len() > 10);
    for (path, rest) in quotes {
        let (_, block) = rest.split("```").next().unwrap().split_once('\n').unwrap();
        assert!(read(&format!("tests/{path}")).contains(block), "{path} does not hold\n{block}");
    }
}
