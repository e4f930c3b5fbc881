//! The parser never panics, and reprints what it parsed.

use einfach_shape_inference::{Kind, Shape, Spec};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const TOKENS: &[&str] = &[
    "a",
    "b",
    "i",
    "row",
    "_",
    "0",
    "1",
    "2",
    "13",
    "281474976710656",
    "99999999999999999999",
    ",",
    ",",
    ",",
    ";",
    "|",
    "->",
    "=>",
    "=>",
    "...",
    "..r..",
    "..",
    "(",
    ")",
    "[",
    "]",
    "{n}",
    "{",
    "}",
    ":",
    "*",
    "+",
    "=+",
    "~+",
    "~=+",
    "<+",
    "-",
    "^",
    " ",
    "\n",
    "é",
    "\"",
    "\\",
];

/// An axis as it is printed, so that a text made of these must come back unchanged.
fn axis() -> impl Strategy<Value = String> {
    let label = |name: &str| format!("{name}[a-c]?(:([0-9]|\\{{n\\}}))?");
    let (a, b, scale) = (label("x"), label("y"), "([2-9]\\*|\\{s\\}\\*)?");
    let forms = format!(
        "{a}|[0-9]|3\\*{a}(\\+[12])?|\\({a}(, {b})?\\)|{a}\\^{b}(\\^4)?|{scale}{a}=\\+{scale}{b}|{scale}{a}\\+{scale}{b}(-[1-3])?"
    );
    proptest::string::string_regex(&forms).unwrap()
}

fn side() -> impl Strategy<Value = String> {
    let row = || {
        (vec(axis(), 0..3), prop::sample::select(&["", "...", "..r.."][..]), 0..3usize).prop_map(
            |(mut axes, row, at)| {
                if !row.is_empty() {
                    axes.insert(at.min(axes.len()), row.into());
                }
                axes.join(", ")
            },
        )
    };
    (row(), row(), row()).prop_map(|(batch, input, output)| {
        let rows =
            [(batch, " |"), (input, " ->"), (output, "")].into_iter().filter(|(row, _)| !row.is_empty());
        rows.map(|(row, end)| row + end).collect::<Vec<_>>().join(" ")
    })
}

/// Whatever parses prints as a text that means the same, and resolves or fails without a panic.
fn exercise(text: &str, sizes: &[usize]) {
    if let Err(error) = text.parse::<Shape>() {
        assert!(!error.to_string().is_empty());
    }
    let spec = match Spec::parse(text) {
        Ok(spec) => spec,
        Err(error) => return assert!(error.to_string().contains('^'), "{error}"),
    };
    let again = Spec::parse(&spec.to_string()).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!(again.to_string(), spec.to_string());
    let mut sizes = sizes.iter().copied().cycle();
    let operands: Vec<Shape> = (0..spec.operand_count())
        .map(|side| {
            let rows =
                Kind::WRITTEN.map(|kind| sizes.by_ref().take(spec.row(side, kind).len()).collect::<Vec<_>>());
            Shape::new(&rows[0], &rows[1], &rows[2])
        })
        .collect();
    let outcome = |spec: &Spec| {
        let spec = spec.fill(&vec![2; spec.holes().len()])?;
        let resolved = spec.resolve(&operands.iter().collect::<Vec<_>>())?;
        Ok((resolved.space()?, resolved.into_shape()))
    };
    let kind = |error: einfach_shape_inference::Error| (error.kind(), error.to_string().is_empty());
    assert_eq!(outcome(&spec).map_err(kind), outcome(&again).map_err(kind), "{text:?}");
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop::sample::select(&[0, 1, 2, 6, 6, 6, 12, 1 << 24, 1 << 48, usize::MAX][..]), 1..4)
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn any_tokens_parse_or_fail(tokens in vec(prop::sample::select(TOKENS), 0..9), sizes in sizes()) {
        exercise(&tokens.concat(), &sizes);
    }

    #[test]
    fn any_text_parses_or_fails(text in "(?s).{0,12}", sizes in sizes()) {
        exercise(&text, &sizes);
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_spec_prints_as_it_was_written(operands in vec(side(), 0..3), result in side(), sizes in sizes()) {
        let operands: String = operands.iter().map(|side| format!("; {side}")).collect();
        let text = format!("p, q{operands} => {result}");
        prop_assert_eq!(Spec::parse(&text).unwrap().to_string(), text.trim());
        exercise(&text, &sizes);
    }

    #[test]
    fn a_shape_prints_as_it_parses(rows in vec(vec(0..20usize, 0..4), 3)) {
        let shape = Shape::new(&rows[0], &rows[1], &rows[2]);
        prop_assert_eq!(shape.dims(), [&rows[0][..], &rows[2], &rows[1]].concat());
        prop_assert_eq!(shape.to_string().parse::<Shape>().unwrap(), shape);
    }
}

#[test]
fn one_name_keeps_its_comma() {
    assert_eq!(Spec::parse("height,=>height").unwrap().to_string(), "height, => height");
    assert_eq!(Spec::parse(" i j ; ... j=>i").unwrap().to_string(), "ij; ...j => i");
}
