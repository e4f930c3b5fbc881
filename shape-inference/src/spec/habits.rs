//! Spellings from other libraries, and names without a comma, translated so that an error can show ours.

use super::Spec;
use super::parse::{self, is_word, uses_names};
use super::syntax::row_variable;
use crate::{Error, ErrorKind, Kind, Shape};

const NUMPY: &str = "`;` separates operands, and `=>` comes before the result";
const EINOPS: &str = "`,` separates axes, `;` separates operands, and `=>` comes before the result";
const NAMES: &str = "in a spec without a comma, each letter is a label; for whole names";

fn parsed(text: &str) -> Option<Spec> {
    Spec::validated(parse::spec(text)).ok()
}

fn suggest(error: Error, why: &str, candidate: Option<String>) -> Error {
    match candidate.filter(|text| parsed(text).is_some()) {
        Some(text) => error.with_suggestion(why, text),
        None => error,
    }
}

/// Puts a comma wherever only spaces separate two axes.
fn with_commas(text: &str) -> String {
    let mut joined = String::new();
    for word in text.split_whitespace() {
        if joined.ends_with(|c| is_word(c) || ".)]}".contains(c))
            && word.starts_with(|c| is_word(c) || ".([{".contains(c))
        {
            joined.push(',');
        }
        if !joined.is_empty() {
            joined.push(' ');
        }
        joined.push_str(word);
    }
    joined
}

fn spaces_separate_axes(text: &str) -> bool {
    with_commas(text).matches(',').count() > text.matches(',').count()
}

/// `b h w -> b (h w)`, or `b i, i j -> b j`.
fn from_einops(text: &str) -> Option<String> {
    let (operands, result) = text.split_once("=>").or_else(|| text.split_once("->"))?;
    if text.contains(['|', ';']) || !spaces_separate_axes(text) {
        return None;
    }
    // An axis of size 1 is `1` or `()` there, and position 0 here.
    let side = |side: &str| {
        let words = side.split_whitespace().map(|word| if word == "1" || word == "()" { "0" } else { word });
        with_commas(&words.collect::<Vec<_>>().join(" "))
    };
    let operands: Vec<String> = operands.split(',').map(side).collect();
    Some(format!("{} => {}", operands.join("; "), side(result)).trim().into())
}

/// `ij,jk->ik`, or `ij,jk`, whose result has the letters that stand once, in alphabetical order.
fn from_numpy(text: &str) -> Option<String> {
    let text: String = text.split_whitespace().collect();
    let (operands, result) = text.split_once("->").or_else(|| text.split_once("=>")).unzip();
    let operands = operands.unwrap_or(&text);
    let result = result.map(String::from).unwrap_or_else(|| {
        let once = ('A'..='Z').chain('a'..='z').filter(|&c| operands.matches(c).count() == 1);
        (if operands.contains("...") { "..." } else { "" }).chars().chain(once).collect()
    });
    let letters = |text: &str, more: &str| text.chars().all(|c| c.is_ascii_alphabetic() || more.contains(c));
    (letters(operands, ".,;") && letters(&result, "."))
        .then(|| format!("{}=>{result}", operands.replace(',', ";")))
}

/// For a text that does not parse.
pub(super) fn suggest_spelling(error: Error, text: &str) -> Error {
    if error.kind() != ErrorKind::Syntax || error.suggestion().is_some() {
        return error;
    }
    if !spaces_separate_axes(text) {
        return suggest(
            error,
            NUMPY,
            from_numpy(text).filter(|_| text.contains(',') && text.contains("...") && !text.contains("=>")),
        );
    }
    // Commas that already separate axes show a slip, not a habit.
    let slip = text.contains("=>") && text.contains(',');
    match from_einops(text).filter(|text| !slip && parsed(text).is_some()) {
        Some(ours) => error.with_suggestion(EINOPS, ours),
        None => suggest(error, "with the commas in place", Some(with_commas(text))),
    }
}

/// For a text without `=>`.
pub(super) fn suggest_result(error: Error, text: &str) -> Error {
    if let Some(ours) = from_einops(text) {
        return suggest(error, EINOPS, Some(ours));
    }
    // Commas after the arrow separate axes, so there only the arrow is wrong.
    let arrow = text.rsplit_once("->").map(|(operands, result)| format!("{operands}=>{result}"));
    match from_numpy(text) {
        Some(ours) => suggest(error, NUMPY, Some(ours)),
        None => suggest(error, "`->` only separates input axes from output axes", arrow),
    }
}

/// For a spec with too few operands, as `ij,jk=>ik` has.
pub(super) fn suggest_semicolons(error: Error, text: &str, operands: usize) -> Error {
    let fits = |text: &String| parsed(text).is_some_and(|spec| spec.operand_count() == operands);
    suggest(
        error,
        "`;` separates operands",
        from_numpy(text).filter(|ours| text.contains("=>") && fits(ours)),
    )
}

impl Spec {
    /// What a spec of letters would be if its words were names: `height => height` has six labels, and was meant to
    /// have one. `None` if that changes nothing or makes no sense, as in `ij=>ji`.
    pub(crate) fn read_as_names(&self) -> Option<Spec> {
        if self.is_declaration() || uses_names(self.text()) {
            return None;
        }
        let mut text = with_commas(self.text());
        if !uses_names(&text) {
            let start = text.find(is_word)?;
            let end = text[start..].find(|c| !is_word(c) && c != '.').map_or(text.len(), |end| start + end);
            text.insert(end, ',');
        }
        parsed(&text).filter(|names| {
            let operands_end = names.syntax().sides[names.operand_count() - 1].1.1;
            names.labels().any(|name| name.len() > 1)
                && names.syntax().labels.iter().all(|first| first.1 <= operands_end)
        })
    }

    /// Offers this result of [`read_as_names`](Self::read_as_names) as the fix for an error.
    pub(crate) fn suggest_itself(&self, error: Error) -> Error {
        error.with_suggestion(NAMES, self.text().into())
    }

    /// Whether each row of each operand has a number of axes that this spec allows.
    pub(crate) fn ranks_fit(&self, shapes: &[&Shape]) -> bool {
        shapes.iter().take(self.operand_count()).enumerate().all(|(side, shape)| {
            Kind::WRITTEN.into_iter().all(|kind| {
                let (row, rank) = (self.row(side, kind), shape.row(kind).len());
                if row_variable(row).is_some() { rank + 1 >= row.len() } else { rank == row.len() }
            })
        })
    }
}
