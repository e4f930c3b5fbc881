//! The table that the digits examples read.

#[path = "../../../examples/support/rows.rs"]
mod rows;

use rows::read_rows;

fn table() -> Vec<Vec<u8>> {
    (0..3).map(|row| (0..64).map(|column| (row + column) % 17).chain([row + 7]).collect()).collect()
}

fn written(separator: &str, end: &str, cell: fn(u8) -> String) -> String {
    table().iter().map(|row| Vec::from_iter(row.iter().map(|&n| cell(n))).join(separator) + end).collect()
}

fn plain(separator: &str, end: &str) -> String {
    written(separator, end, |n| n.to_string())
}

fn pixel_names() -> String {
    Vec::from_iter((0..64).map(|column| format!("pixel_{column}"))).join(",")
}

#[test]
fn every_ordinary_form_gives_the_same_rows() {
    let clean = plain(",", "\n");
    let forms = [
        plain(";", "\r\n"),
        plain("\t", "\r"),
        plain(", ", ",\n\n  \n,,,\n"),
        written(" ", "\n", |n| format!("{:.3e}", f64::from(n))),
        written("; ", "\n", |n| format!("\"{n}\"")),
        format!("\u{feff}sep=,\nDigits of 2024-05-01, by form 3,,,\n{clean}"),
        format!("```csv\n# Exported\n{clean}# The end\n```"),
        format!("{},Target\n{clean}", pixel_names()),
    ];
    for text in forms {
        assert_eq!(read_rows(text.as_bytes()).unwrap(), table(), "{text}");
    }
    let wide = Vec::from_iter(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(read_rows(&wide).unwrap(), table());
}

#[test]
fn a_doubtful_line_is_named() {
    let clean = plain(",", "\r\n");
    let first_cell = |cell: &str| format!("{cell}{}", &clean[1..]);
    let table = [
        (first_cell("about 0"), "line 1 is not a digit: column 1 is \"about 0\""),
        (first_cell("#N/A"), "column 1 is \"#N/A\""),
        (first_cell(""), "column 1 is \"\""),
        (first_cell("NaN"), "column 1 is \"NaN\""),
        (first_cell("0.5"), "column 1 is \"0.5\""),
        (first_cell("0,0"), "up to column 66"),
        (format!("0,3,1\n{clean}"), "line 1"),
        (format!("{clean}\r\nTotal,3"), "line 5"),
        (clean.replace(",9\r", ",10\r"), "line 3 is not a digit: column 65"),
        (format!("label,{}\n{clean}", pixel_names()), "unclear which holds the digit"),
        (format!("# label,{}\n{clean}", pixel_names()), "unclear which holds the digit"),
        ("PK\u{3}\u{4}\0\0".into(), "not text"),
    ];
    for (text, words) in table {
        let message = format!("{:#}", read_rows(text.as_bytes()).unwrap_err());
        assert!(message.contains(words), "{message}");
    }
}
