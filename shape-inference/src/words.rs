//! English for error messages.

/// `1st`, `2nd`, ... for a position that counts from 0.
pub(crate) fn nth(position: usize) -> String {
    let n = position + 1;
    let suffix = match (n % 100, n % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{n}{suffix}")
}

/// `first`, `second`, ... for a position that counts from 0.
pub(crate) fn ordinal(position: usize) -> String {
    ["first", "second", "third", "fourth"].get(position).map_or_else(|| nth(position), |&word| word.into())
}

/// `no batch axes`, `1 batch axis`, `2 batch axes`.
pub(crate) fn axes(count: usize, kind: crate::Kind) -> String {
    match count {
        0 => format!("no {kind} axes"),
        1 => format!("1 {kind} axis"),
        _ => format!("{count} {kind} axes"),
    }
}

/// `1 operand`, `2 operands`.
pub(crate) fn operands(count: usize) -> String {
    format!("{count} operand{}", if count == 1 { "" } else { "s" })
}

/// `a`, `a and b`, `a, b and c`.
pub(crate) fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}
