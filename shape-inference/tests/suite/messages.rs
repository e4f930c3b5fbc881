//! What a user reads after a mistake in one operation.

use einfach_shape_inference::{Bindings, Error, ErrorKind, Shape, Spec};
use expect_test::{ExpectFile, expect_file};

fn error(text: &str, operands: &[&str]) -> Error {
    let shapes: Vec<Shape> = operands.iter().map(|shape| shape.parse().unwrap()).collect();
    let outcome = Spec::parse(text).and_then(|spec| {
        spec.check_contraction(shapes.len())?;
        spec.resolve(&shapes.iter().collect::<Vec<_>>()).map(drop)
    });
    outcome.expect_err(text)
}

fn check(cases: &[(&str, &[&str])], expected: ExpectFile) {
    let messages: Vec<String> =
        cases.iter().map(|(text, operands)| format!("{}\n", error(text, operands))).collect();
    expected.assert_eq(&messages.join("\n"));
}

#[test]
fn malformed_specs() {
    let texts = [
        "ij=>i=>j",
        "ij=>i;j",
        "i?j=>i",
        "ij=i",
        "a|b|c=>a",
        "a->b|c=>a",
        "..i=>i",
        "...i...=>i",
        "a,,b=>a",
        "a, b c => a",
        "(a, b => a",
        "(a, 2) => a",
        "(a, ...) => a",
        "a*b => a",
        "o+ => o",
        "k: => k",
        "k:n => k",
        "o-1, => o",
        "o+o => o",
        "i+1 => i",
        "0*i => i",
        "o+02*k => o",
        "o=+k-1 => o",
        "i => i_",
        "o, k => o~+k",
        "a^b => a, b",
        "a^b =>",
        "[v], d => d",
        "höhe, => höhe",
        "i\"j => i",
        "n_heads => n_heads",
        "{n + 1}*i => i",
        "i:{n} => i",
        "i,\n  j k\n=> i",
    ];
    check(&texts.map(|text| (text, &["3"][..])), expect_file!["snapshots/malformed.txt"]);
}

#[test]
fn contradictions() {
    check(
        &[
            ("ij;jk=>ik", &["2,3", "4,5"]),
            ("i;i=>i", &["1", "3"]),
            ("ii=>i", &["2,3"]),
            ("ij;jk=>ik", &["2,3"]),
            ("ij=>i", &["2,3,4"]),
            ("ij=>ji", &["2|3"]),
            ("b|i=>i", &["2,3"]),
            ("i...j=>j", &["2"]),
            ("..a..;..a..=>..a..", &["2,3", "3"]),
            ("...;...=>...", &["2,3", "2,4"]),
            ("i:3 => i", &["4"]),
            ("3i=>i", &["3,4"]),
            ("ij=>ik", &["2,3"]),
            ("s, (h:5, d) => h, s, d", &["5,12"]),
            ("2*o+k; k => o", &["10", "3"]),
            ("o+k; k => o", &["2", "3"]),
            ("o+k; k; o => o", &["7", "3", "4"]),
            ("o; k => o+k-3", &["2", "2"]),
        ],
        expect_file!["snapshots/contradictions.txt"],
    );
}

#[test]
fn a_mismatch_has_its_facts_as_fields() {
    let error = error("ij;jk=>ik", &["2,3", "4,5"]);
    assert_eq!((error.kind(), error.spec(), error.label()), (ErrorKind::Size, Some("ij;jk=>ik"), Some("j")));
    assert_eq!((error.operands(), error.sizes()), (&[0, 1][..], Some([3, 4])));
}

#[test]
fn habits_from_elsewhere_get_our_spelling() {
    let cases: [(&str, &[&str], &str); 12] = [
        ("ij,jk->ik", &["2,3", "3,4"], "ij;jk=>ik"),
        ("ij->ji", &["2,3"], "ij=>ji"),
        ("...ij, ...jk -> ...ik", &["2,3", "3,4"], "...ij;...jk=>...ik"),
        ("ij,jk", &["2,3", "3,4"], "ij;jk=>ik"),
        ("ij,jk=>ik", &["2,3", "3,4"], "ij;jk=>ik"),
        ("b h w -> b (h w)", &["2,3,4"], "b, h, w => b, (h, w)"),
        ("b h w => b (h w) 1", &["2,3,4"], "b, h, w => b, (h, w), 0"),
        ("b row, row col -> b col", &["2,3", "3,4"], "b, row; row, col => b, col"),
        ("row, mid; mid, col -> row, col", &["2,3", "3,4"], "row, mid; mid, col => row, col"),
        ("row, col -> col, row", &["2,3"], "row, col => col, row"),
        ("height => height", &["5"], "height, => height"),
        ("batch | row col => batch | col", &["2|3,4"], "batch | row, col => batch | col"),
    ];
    for (text, operands, ours) in cases {
        let error = error(text, operands);
        assert_eq!(error.suggestion(), Some(ours), "{error}");
        assert!(error.to_string().contains(ours));
    }
    assert_eq!(error("ij=>ji", &["5"]).suggestion(), None);
}

#[test]
fn limits_are_refused() {
    let cases: [(&str, &[&str]); 10] = [
        (&" ".repeat(5000), &[]),
        (&format!("{}=>", ";".repeat(1 << 15)), &[]),
        (&format!("{}=>", (" ".repeat(4000) + ";").repeat(1100)), &[]),
        (&String::from_iter((0..1025).map(|row| format!("..r{row}..;"))), &[]),
        (&format!("{}=>", "a".repeat(65)), &[]),
        ("i:99999999999999999999999 => i", &["3"]),
        ("i;j=>ij", &["281474976710656", "2"]),
        ("..a..=>..a..|..a..", &[&"1,".repeat(33)]),
        ("o=+281474976710656*k:1000 => o", &["3"]),
        ("(a:0, b:281474976710656, c:281474976710656) =>", &["0"]),
    ];
    for (text, operands) in cases {
        assert_eq!(error(text, operands).kind(), ErrorKind::Limit, "{text}");
    }
    let strided: Spec = "{s}*i => i".parse().unwrap();
    assert_eq!(strided.fill(&[usize::MAX]).unwrap_err().kind(), ErrorKind::Limit);
    assert_eq!(strided.fill(&[0]).unwrap_err().kind(), ErrorKind::Syntax);
}

#[test]
fn a_declaration_holds_no_positions() {
    for text in ["2*n+1", "n+1", "2*n+{r}", "a+b", "o=+k", "2*o~+k-1"] {
        let error = Spec::parse_declaration(text).unwrap_err();
        assert_eq!(error.message(), "`+` makes a position, and a declaration holds sizes", "{text}");
    }
    let declaration = Spec::parse_declaration("2*n, a^1, (n, b)").unwrap();
    let mut bindings = Bindings::default();
    assert_eq!(bindings.declare(&declaration, &Shape::output(&[6, 5, 21])), Ok(true));
    assert_eq!(["n", "a", "b"].map(|label| bindings.size(label)), [3, 4, 7].map(Some));
}

#[test]
fn declarations_share_their_labels() {
    let mut bindings = Bindings::default();
    let mut declare = |text, shape: &str| bindings.declare(&Spec::parse_declaration(text)?, &shape.parse()?);
    assert_eq!(declare("..., s | (h, d)", "2,5|12"), Ok(false));
    assert_eq!(declare("... | h, 7", "2|4,7"), Ok(true));
    assert_eq!(declare("(h, d)", "12"), Ok(true));
    assert_eq!(declare("d", "4").unwrap_err().message(), "`d` is 3 in an earlier declaration but 4 here");
    assert_eq!(declare("... | 7", "2,2|7").unwrap_err().kind(), ErrorKind::Rank);
    assert_eq!(declare("7", "8").unwrap_err().sizes(), Some([7, 8]));
}
