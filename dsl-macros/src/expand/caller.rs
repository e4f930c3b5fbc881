//! Lets a function with declared arguments blame its caller for them.
//!
//! That takes `#[track_caller]`, which would give every operation in the body the caller's line too. A closure around
//! the body stops it there.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Block, ReturnType, Signature, Type, parse_quote};

use super::{hidden, verbatim};
use crate::parse::macros::has_word;

/// Whether the body means the same in a closure, and does not have its caller's line already.
pub(super) fn can_be_blamed(attributes: &[Attribute], signature: &Signature) -> bool {
    let is_plain = |ty: &Type| !matches!(ty, Type::Never(_)) && !has_word(&ty.to_token_stream(), "impl");
    signature.asyncness.is_none()
        && signature.abi.is_none()
        && !attributes.iter().any(|attribute| attribute.path().is_ident("track_caller"))
        && if let ReturnType::Type(_, ty) = &signature.output { is_plain(ty) } else { true }
}

/// The place of the call, if it is to be blamed, as the runtime takes it.
pub(super) fn caller(is_blamed: bool) -> TokenStream {
    let caller = hidden("caller");
    if is_blamed {
        quote!(::core::option::Option::Some(#caller))
    } else {
        quote!(::core::option::Option::None)
    }
}

pub(super) fn track(attributes: &mut Vec<Attribute>, output: &ReturnType, body: &mut Block) {
    attributes.push(parse_quote!(#[track_caller]));
    let ty = if let ReturnType::Type(_, ty) = output { ty.to_token_stream() } else { quote!(()) };
    let (caller, statements) = (hidden("caller"), &body.stmts);
    body.stmts =
        vec![verbatim(quote!(::einfach::__private::with_caller::<#ty>(|#caller| { #(#statements)* })))];
}
