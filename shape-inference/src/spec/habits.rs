//! Spellings from other libraries, translated so that an error can show ours.

use super::parse::{self, uses_names};
use super::{Form, Spec};
use crate::{Error, ErrorKind, Kind, Shape};

const NUMPY: &str = "`;` separates operands, and `=>` comes before the result";
const EINOPS: &str = "`,` separates axes, `;` separates operands, and `=>` comes before the result";

fn parsed(text: &str) -> Option<Spec> {
    Spec::validated(parse::spec(text)).ok()
}

fn suggest(error: Error, why: &str, candidate: Option<String>) -> Error {
    match candidate.filter(|text| parsed(text).is_some()) {
        Some(text) => error.with_suggestion(why, text),
        None => error,
    }
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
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
    if error.kind() != ErrorKind::Syntax {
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
    /// Whether each row of each operand has a number of axes that this spec allows. `None` stands for any.
    fn ranks_fit(&self, ranks: &[[Option<usize>; 3]]) -> bool {
        ranks.iter().take(self.operand_count()).enumerate().all(|(side, ranks)| {
            Kind::WRITTEN.into_iter().zip(ranks).all(|(kind, rank)| {
                let row = self.row(side, kind);
                let open = row.iter().any(|axis| matches!(axis.0, Form::Row(_)));
                rank.is_none_or(|rank| if open { rank + 1 >= row.len() } else { rank == row.len() })
            })
        })
    }

    /// For the wrong number of axes: `height => height` has six labels, and `ij, => ji,` has one on each side.
    pub(crate) fn suggest_for_ranks(&self, error: Error, ranks: &[[Option<usize>; 3]]) -> Error {
        if self.is_declaration() || uses_names(self.text()) {
            return error;
        }
        let mut names = with_commas(self.text());
        if !uses_names(&names)
            && let Some(start) = names.find(is_word)
        {
            let end = names[start..].find(|c| !is_word(c) && c != '.').map_or(names.len(), |end| start + end);
            names.insert(end, ',');
        }
        let fits = |spec: Spec| spec.ranks_fit(ranks) && spec.result_labels_are_given();
        let candidate = parsed(&names).is_some_and(fits).then_some(names);
        suggest(error, "in a spec without a comma, each letter is a label; for whole names", candidate)
    }

    fn result_labels_are_given(&self) -> bool {
        let given = self.syntax().sides[self.operand_count() - 1].1;
        self.syntax().labels.iter().all(|label| label.1 <= given.1)
    }
}

impl Shape {
    pub(crate) fn ranks(&self) -> [Option<usize>; 3] {
        Kind::WRITTEN.map(|kind| Some(self.row(kind).len()))
    }
}
