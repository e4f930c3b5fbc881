//! A table of digits, as programs, spreadsheets and people save it.

use anyhow::{Context, Result, ensure};

pub const PIXELS: usize = 64;

/// What a header may call the last column. With any other name, the digit could be in another one.
const LABELS: [&str; 5] = ["label", "target", "digit", "class", "y"];

/// The pixels and then the digit of each row. Comments are skipped, and so are titles and a header above the first row.
pub fn read_rows(bytes: &[u8]) -> Result<Vec<Vec<u8>>> {
    // This heeds a byte order mark, and so reads UTF-16 too.
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n");
    ensure!(!text.contains('\0'), "it is not text: unpack an archive, or export a workbook as CSV");
    let mut rows = Vec::new();
    for (number, line) in (1..).zip(text.split(['\n', '\r'])) {
        let fields = fields(line);
        let numbers = fields.iter().filter(|field| field.parse::<f64>().is_ok()).count();
        if rows.is_empty() && numbers == 0 && fields.len() > PIXELS {
            let last = fields[fields.len() - 1];
            ensure!(
                fields.len() == PIXELS + 1 && LABELS.contains(&&*last.to_lowercase()),
                "line {number} is a header of {} columns that ends with {last:?}, so it is unclear which holds \
                 the digit: put it after the {PIXELS} pixels, and call it `label`",
                fields.len()
            );
            continue;
        }
        // A spreadsheet's `#N/A` starts no comment.
        let is_remark =
            line.starts_with("# ") || line.starts_with("```") || (rows.is_empty() && is_title(line));
        if !is_remark && !fields.is_empty() {
            rows.push(read_row(&fields).with_context(|| format!("line {number} is not a digit"))?);
        }
    }
    Ok(rows)
}

/// A row that is damaged or cut short must not pass for one, so a title has words, and only a few numbers.
fn is_title(line: &str) -> bool {
    let numbers = line.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).count();
    let has_word = line.split(|c: char| !c.is_alphabetic()).any(|word| word.len() > 1);
    has_word && numbers < PIXELS / 4
}

/// No number holds a separator, so quotes hide none. Empty columns at the end do not count.
fn fields(line: &str) -> Vec<&str> {
    let separator = [';', ',', '\t', '|'].into_iter().find(|&separator| line.contains(separator));
    let fields: Vec<&str> = match separator {
        Some(separator) => line.split(separator).map(str::trim).collect(),
        None => line.split_whitespace().collect(),
    };
    let unquoted =
        |field| str::strip_prefix(field, '"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(field);
    let mut fields = Vec::from_iter(fields.into_iter().map(|field| unquoted(field).trim()));
    while fields.pop_if(|last| last.is_empty()).is_some() {}
    fields
}

fn read_row(fields: &[&str]) -> Result<Vec<u8>> {
    let count = fields.len();
    ensure!(
        count == PIXELS + 1,
        "a row is {PIXELS} pixels and a digit, but this has values up to column {count}"
    );
    let cell = |(column, text): (usize, &&str)| {
        let largest = if column < PIXELS { 16 } else { 9 };
        // NumPy writes 5 as `5.000e+00`.
        let value =
            text.parse::<f64>().ok().and_then(|number| (0..=largest).find(|&n| f64::from(n) == number));
        value.with_context(|| {
            format!("column {} is {text:?}, not a whole number from 0 to {largest}", column + 1)
        })
    };
    fields.iter().enumerate().map(cell).collect()
}
