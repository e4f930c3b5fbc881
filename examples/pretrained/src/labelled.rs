//! Tables of texts with their labels.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};
use tokenizers::NormalizedString;

use crate::text::read_text;

/// Each text and its label, from a CSV file.
pub fn read_rows(path: &Path) -> Result<Vec<[String; 2]>> {
    let text = read_text(path)?;
    let header = text.lines().next().unwrap_or_default();
    let delimiter = [b'\t', b';', b','].into_iter().max_by_key(|&it| header.matches(char::from(it)).count());
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter.unwrap_or(b',')).trim(csv::Trim::All).flexible(true);
    let mut reader = builder.from_reader(text.as_bytes());
    let names = reader.headers()?.clone();
    let column = |name: &str| {
        let found = Vec::from_iter((0..names.len()).filter(|&at| names[at].eq_ignore_ascii_case(name)));
        ensure!(found.len() == 1, "its first line must name one column `{name}`, and is `{header}`");
        Ok(found[0])
    };
    let (texts, labels) = (column("text")?, column("label")?);
    let (mut rows, mut spellings) = (Vec::new(), HashMap::new());
    for record in reader.records() {
        let record = record?;
        if record.iter().all(str::is_empty) {
            continue;
        }
        let (line, fields) = (record.position().map_or(0, csv::Position::line), record.len());
        ensure!(fields == names.len(), "line {line} has {fields} fields, and the first has {}", names.len());
        let label = NormalizedString::from(&record[labels]).nfc().get().to_owned();
        ensure!(!label.is_empty(), "line {line} has no label");
        let plain = NormalizedString::from(label.trim_end_matches('.')).nfkc().get().to_lowercase();
        let (known, first) = spellings.entry(plain).or_insert((label.clone(), line));
        ensure!(
            *known == label,
            "line {first} has the label `{known}` and line {line} has `{label}`; spell them alike, or clearly apart"
        );
        rows.push([record[texts].to_owned(), label]);
    }
    ensure!(rows.len() >= 5, "it needs at least 5 rows, and has {}", rows.len());
    Ok(rows)
}
