//! The holes of a spec that is written as a string literal.

use einfach_shape_inference::Spec;
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, LitStr};

/// What stands in each `{hole}`, in the order of the text.
fn holes(text: &str) -> impl Iterator<Item = &str> {
    text.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim()))
}

/// What stands in each distinct hole, in order of first appearance.
pub fn distinct_holes(text: &str) -> Vec<&str> {
    let mut distinct = Vec::new();
    for hole in holes(text) {
        if !distinct.contains(&hole) {
            distinct.push(hole);
        }
    }
    distinct
}

/// The Rust expression of each of those.
pub fn hole_values(text: &LitStr) -> Vec<TokenStream> {
    distinct_holes(&text.value()).into_iter().map(|hole| size(hole, text)).collect()
}

/// Whether a text is a shape or a spec, all of whose holes hold what a hole may.
pub fn is_notation(text: &LitStr) -> bool {
    let value = text.value();
    holes(&value).all(|hole| hole_value(hole, text).is_some())
        && (Spec::parse_declaration(&value).is_ok() || Spec::parse(&value).is_ok())
}

/// `name`, `self.field` or `Self::CONSTANT` as an expression that sees what the literal sees.
pub fn hole_value(hole: &str, text: &LitStr) -> Option<TokenStream> {
    match LitStr::new(hole, text.span()).parse().ok()? {
        place @ (Expr::Path(_) | Expr::Field(_)) => Some(quote!(#place)),
        _ => None,
    }
}

fn size(hole: &str, text: &LitStr) -> TokenStream {
    // The check reports a malformed hole.
    hole_value(hole, text).unwrap_or_else(|| quote!(1))
}
