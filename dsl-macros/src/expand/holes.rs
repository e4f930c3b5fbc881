//! Fills the holes of the shapes and specs that functions and methods are given.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Expr, ExprCall, ExprMethodCall, Ident, LitStr};

use super::Expander;
use super::body::names;
use super::operand::root;
use super::variables::Sort;
use crate::parse::literal::{hole_values, is_notation};
use crate::parse::macros::diverges;
use crate::parse::names::{place_in_method, place_in_path};
use crate::parse::syntax::{as_string, peel_mut, tails};

impl Expander {
    pub(super) fn fill_in_call(&mut self, call: &mut ExprCall) {
        if let Some(argument) = place_in_path(call).and_then(|place| call.args.get_mut(place)) {
            self.fill(argument, Self::is_meant);
        }
    }

    pub(super) fn fill_in_method_call(&mut self, call: &mut ExprMethodCall) {
        if let Some(argument) = place_in_method(call).and_then(|place| call.args.get_mut(place)) {
            let is_tensor = self.variables.sort(&call.receiver) == Sort::Tensor;
            self.fill(argument, |this, text| if is_tensor { is_notation(text) } else { this.is_meant(text) });
        }
    }

    /// Whether braces can be holes, in a string for a function that may be somebody else's.
    fn is_meant(&self, text: &LitStr) -> bool {
        let exists = |hole| match syn::parse2(hole).as_ref().map(root) {
            Ok(Some(name)) => {
                name.to_string().starts_with(char::is_uppercase)
                    || self.variables.may_exist(name)
                    || self.is_label(name)
            }
            _ => true,
        };
        is_notation(text) && hole_values(text).into_iter().all(exists)
    }

    /// Whether a name in a hole is a declared label, which it is only if it is nothing else.
    fn is_label(&self, name: &Ident) -> bool {
        let text = name.to_string();
        !self.variables.may_exist(name)
            && !text.starts_with(char::is_uppercase)
            && self.shapes.iter().any(|shape| names(shape).contains(&text))
    }

    /// The value of each distinct hole.
    pub(super) fn holes(&mut self, text: &LitStr) -> Vec<TokenStream> {
        let value = |hole: TokenStream| match syn::parse2(hole.clone()) {
            Ok(name) if self.is_label(&name) => self.label_size(&name),
            _ => hole,
        };
        hole_values(text).into_iter().map(value).collect()
    }

    /// Gives the holes their values, if `argument` is a literal that has some, or a choice among such literals.
    pub(super) fn fill(&mut self, argument: &mut Expr, is_meant: impl Fn(&Self, &LitStr) -> bool) {
        if let Expr::Reference(borrowed) = peel_mut(argument)
            && as_string(&borrowed.expr).is_some()
        {
            *argument = std::mem::replace(&mut *borrowed.expr, Expr::PLACEHOLDER);
            self.fill(argument, is_meant);
            return;
        }
        let mut choices = tails(argument);
        choices.retain(|choice| !diverges(choice));
        let Some(texts) = choices.iter().map(|choice| as_string(choice).cloned()).collect::<Option<Vec<_>>>()
        else {
            return;
        };
        let mut with_holes = texts.iter().filter(|text| text.value().contains('{')).peekable();
        let Some(span) =
            with_holes.peek().map(|text| text.span()).filter(|_| with_holes.all(|text| is_meant(self, text)))
        else {
            return;
        };
        for (choice, text) in choices.into_iter().zip(&texts) {
            let sizes = self.holes(text);
            *choice = Expr::Verbatim(quote!(::einfach::__private::Filled::new(#text, &[#(#sizes),*])));
        }
        let filled = argument.to_token_stream();
        *argument = Expr::Verbatim(quote_spanned!(span=> &(#filled,).0));
    }
}
