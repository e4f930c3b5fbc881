//! Shows a conflict at both of its ends. Stable Rust gives an error one place, so each end is an error of its own.

use einfach_shape_inference::Conflict;
use proc_macro2::Span;
use syn::Error;

use crate::parse::steps::Contract;

/// What one of the solver's origins is in the user's code.
#[derive(Clone, Copy)]
pub enum Site<'a> {
    /// A tensor that cannot be at fault.
    Nowhere,
    /// A spec, a declaration or an operation, and what messages call it.
    Written(&'static str, Span),
    /// A value that is held to the declared result.
    Result {
        value: Span,
        declaration: Span,
    },
    Contract(&'a Contract),
}

/// The most ends that are shown beside the place of a conflict.
const MOST_ENDS: usize = 3;

/// `shown` has the shape of what is given for each declaration of a contract, if that is known.
pub fn errors(conflict: &Conflict, sites: &[Site], shown: &[Option<String>]) -> Vec<Error> {
    let (error, mut ends) = (&conflict.error, Vec::new());
    let (span, text) = match sites[conflict.origin] {
        Site::Nowhere => (Span::call_site(), error.to_string()),
        Site::Written(_, span) => (span, error.to_string()),
        Site::Result { value, declaration } => {
            ends.push((declaration, "this is the declared result".to_owned()));
            let text = match error.spec() {
                Some(shape) if shape.trim().is_empty() => {
                    format!("{}\n`Tensor<\"\">` is a scalar", error.message())
                }
                _ => error.to_string(),
            };
            (value, text.replacen("this declaration", "the signature", 1).replace("the tensor", "the result"))
        }
        Site::Contract(contract) => broken(contract, conflict, shown),
    };
    for end in &conflict.ends {
        let (what, span) = match sites[end.origin] {
            Site::Nowhere => continue,
            Site::Written(what, span) => (format!("this {what}"), span),
            Site::Result { declaration, .. } => ("the declared result".into(), declaration),
            Site::Contract(contract) => {
                (format!("this {} of `{}`{}", contract.act, contract.name, at(contract)), contract.span)
            }
        };
        ends.push((span, format!("{} comes from {what}", end.fact)));
    }
    // One error for a line is enough to make the reader look at it.
    let (line, mut lines) = (|span: Span| span.unwrap().line(), Vec::<(Span, String)>::new());
    for (end, text) in ends.into_iter().filter(|(end, _)| line(*end) != line(span)) {
        match lines.iter_mut().find(|(other, _)| line(*other) == line(end)) {
            Some((_, said)) => {
                let fact =
                    text.split_once(" comes from").map(|(fact, _)| fact).filter(|fact| !said.contains(fact));
                said.extend(fact.map(|fact| format!("\n{fact} comes from the same line")));
            }
            None => lines.push((end, text)),
        }
    }
    let ends = lines.into_iter().take(MOST_ENDS);
    let ends = ends.map(|(span, text)| Error::new(span, format!("in the conflict above, {text}")));
    std::iter::once(Error::new(span, text)).chain(ends).collect()
}

fn at(contract: &Contract) -> String {
    contract.location.as_ref().map_or(String::new(), |location| format!(" ({location})"))
}

/// The message for a call or a struct literal, which sets what is declared beside what is given.
fn broken(contract: &Contract, conflict: &Conflict, shown: &[Option<String>]) -> (Span, String) {
    let text = conflict.error.to_string().replacen("this declaration", &format!("`{}`", contract.name), 1);
    let Some(faulty) = contract.given.get(conflict.position) else {
        return (contract.span, text.replace("the tensor", "what it gives"));
    };
    let mut text = text.replace("the tensor", &format!("its `{}`", faulty.name));
    let declared =
        contract.given.iter().map(|given| format!("{}: \"{}\"", given.name, given.shape.text.value()));
    let declared = Vec::from_iter(declared);
    let width = declared.iter().map(|declared| declared.chars().count()).max().unwrap_or(0);
    text += &format!("\n`{}`{} declares", contract.name, at(contract));
    for ((given, declared), shape) in contract.given.iter().zip(declared).zip(shown) {
        let what = match (&given.operand.name, shape) {
            (Some(name), Some(shape)) => format!("and gets `{name}`, which is {shape}"),
            (None, Some(shape)) => format!("and gets {shape}"),
            (_, None) => String::new(),
        };
        text += format!("\n  {declared:width$}  {what}").trim_end();
    }
    (faulty.span, text)
}
