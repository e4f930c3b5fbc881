//! What reading has found out about a piece of syntax, left on it as an attribute for the expansion to take off.

use syn::{Attribute, Expr, Meta, parse_quote};

use super::syntax::as_string;

/// On a call: the name of the operation that its path leads to.
pub const OPERATION: &str = "einfach_operation";
/// On an argument or a struct literal: its struct has declared fields.
pub const FIELDS: &str = "einfach_fields";

pub fn put(attributes: &mut Vec<Attribute>, mark: &str, value: &str) {
    let mark = syn::Ident::new(mark, proc_macro2::Span::call_site());
    attributes.push(parse_quote!(#[#mark = #value]));
}

pub fn get(attributes: &[Attribute], mark: &str) -> Option<String> {
    let value = attributes.iter().find_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident(mark) => Some::<&Expr>(&pair.value),
        _ => None,
    });
    Some(as_string(value?)?.value())
}

/// Returns whether it was there.
pub fn take(attributes: &mut Vec<Attribute>, mark: &str) -> bool {
    attributes.extract_if(.., |attribute| attribute.path().is_ident(mark)).count() > 0
}
