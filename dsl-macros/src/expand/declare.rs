//! `Tensor<"...">` on arguments, results and `let`s becomes `Tensor`, and a check at run time.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, LitStr, Local, Pat, PatType, Stmt, Type};

use super::borrows::{Reach, may_escape};
use super::caller::caller;
use super::{Expander, hidden, static_spec, static_spec_with, verbatim};
use crate::parse::declared::Declared;
use crate::parse::literal::hole_values;
use crate::parse::macros::diverges;
use crate::parse::syntax::conditions;

/// The declared result of the function or closure being expanded.
pub(super) struct Returned {
    declared: Declared,
    ty: Type,
    name: String,
}

/// The variable that holds the labels in scope.
pub(super) fn labels() -> Ident {
    hidden("labels")
}

/// Shadows the labels, so that those which follow end with their block, and reach no earlier closure.
pub(super) fn own_labels() -> TokenStream {
    let labels = labels();
    quote!(let mut #labels = ::core::clone::Clone::clone(&#labels);)
}

/// What the checks of one type's declarations are made from.
struct Subject {
    /// What messages call its tensors.
    name: String,
    /// Each declared shape, from left to right.
    specs: std::vec::IntoIter<TokenStream>,
    /// The call to blame, if any.
    caller: TokenStream,
    /// Where a mistake is reported, unless that is at its declaration.
    span: Option<Span>,
}

impl Expander {
    /// Brings the labels of a declaration into scope.
    fn subject(&mut self, declared: &Declared, pattern: &Pat, caller: TokenStream) -> Subject {
        let specs =
            Vec::from_iter(declared.shapes().into_iter().map(|shape| static_spec(shape, &self.holes(shape))));
        declared.shapes().into_iter().for_each(|shape| self.introduce(shape));
        let name = match pattern {
            Pat::Ident(name) => self.in_function(format!("`{}`", name.ident)),
            other => self.in_function(format!("`{}`", other.to_token_stream())),
        };
        Subject { name, specs: specs.into_iter(), caller, span: None }
    }

    fn in_function(&self, subject: String) -> String {
        self.bodies
            .last()
            .and_then(|body| body.function.as_ref())
            .iter()
            .fold(subject, |subject, function| format!("{subject} of `{function}`"))
    }

    /// Strips an argument of its declarations, and returns the statements that check it for `body`.
    pub(super) fn declare_argument(
        &mut self,
        argument: &mut PatType,
        position: usize,
        reach: Reach,
        body: &[Stmt],
        caller: &TokenStream,
    ) -> Option<TokenStream> {
        let declared = Declared::take(&mut argument.ty)?;
        let pattern = (*argument.pat).clone();
        let reach = reach.of_argument(&argument.ty);
        let stays = reach > Reach::Nothing && has_to_stay(&declared, &pattern, reach, body);
        // A plain name stays in the signature, where rustdoc shows it.
        let value = match &mut *argument.pat {
            Pat::Ident(name) if name.by_ref.is_none() && name.subpat.is_none() => {
                name.mutability = None;
                name.ident.clone()
            }
            other => {
                let value = hidden(&format!("argument{position}"));
                *other = Pat::Verbatim(value.to_token_stream());
                value
            }
        };
        let (before, checked) =
            self.subject(&declared, &pattern, caller.clone()).checked(&declared, &value, stays);
        Some(quote!(#before let #pattern = #checked;))
    }

    /// Strips a result's type of its declarations. Returns them, and the statements that the body starts with.
    pub(super) fn declare_result(&mut self, ty: &mut Type) -> Option<(Returned, TokenStream)> {
        let declared = Declared::take_nested(ty)?;
        let mut prologue = TokenStream::new();
        // The holes mean the arguments, which the body may shadow or move.
        for (position, shape) in declared.shapes().into_iter().enumerate() {
            self.note_use(|| super::body::names(shape));
            let (sizes, holes) = (result_sizes(position), self.holes(shape));
            prologue.extend((!holes.is_empty()).then(|| quote!(let #sizes = [#(#holes),*];)));
        }
        let mut ty = ty.clone();
        InferOpaque.visit_type_mut(&mut ty);
        Some((Returned { declared, ty, name: self.in_function("the result".into()) }, prologue))
    }

    /// Makes a declared `let` take a checked value. Returns the statements that have to come before it.
    pub(super) fn declare_let(&mut self, local: &mut Local, rest: &[Stmt]) -> Option<Stmt> {
        let Pat::Type(typed) = &mut local.pat else { return None };
        let declared = Declared::take(&mut typed.ty)?;
        let init = &mut local.init.as_mut()?.expr;
        let reach = self.bodies.last().and_then(|body| body.reach);
        let stays = reach.is_some_and(|reach| has_to_stay(&declared, &typed.pat, reach, rest));
        let (value, ty, labels) = (hidden("value"), &typed.ty, own_labels());
        let (before, checked) =
            self.subject(&declared, &typed.pat, caller(false)).checked(&declared, &value, stays);
        let conditions = conditions(&local.attrs);
        let conditions = quote!(#(#conditions)*);
        let before = before.map(|before| quote!(#conditions #before));
        let first = quote!(#conditions let #value: #ty = #init; #conditions #labels #before);
        **init = Expr::Verbatim(checked);
        Some(verbatim(first))
    }
}

impl Returned {
    /// Checks one of the expressions that give the result, by the labels that it sees.
    pub(super) fn check(&self, result: &mut Expr) {
        if diverges(result) {
            return;
        }
        let spec = |(position, shape)| {
            let sizes = result_sizes(position).into_token_stream();
            static_spec_with(shape, (!hole_values(shape).is_empty()).then_some(sizes))
        };
        let specs = Vec::from_iter(self.declared.shapes().into_iter().enumerate().map(spec)).into_iter();
        let mut subject =
            Subject { name: self.name.clone(), specs, caller: caller(false), span: Some(result.span()) };
        let (value, ty, labels) = (hidden("result"), &self.ty, own_labels());
        let checked = subject.nested(&self.declared, &value);
        *result = Expr::Verbatim(quote!({
            let #value: #ty = #result;
            #[allow(unreachable_code)]
            { #labels #checked }
        }));
    }
}

fn has_to_stay(declared: &Declared, pattern: &Pat, reach: Reach, rest: &[Stmt]) -> bool {
    match (declared, pattern) {
        (Declared::Borrowed(_), Pat::Ident(name)) => may_escape(&name.ident, false, reach, rest),
        (Declared::BorrowedOption(_) | Declared::BorrowedSlice(_), Pat::Ident(name)) => {
            may_escape(&name.ident, true, reach, rest)
        }
        _ => false,
    }
}

impl Subject {
    /// An expression like the variable `value`, with its tensors checked, and a statement that it may need first.
    ///
    /// A reference that `stays` is the same afterwards. Any other borrows the declared tensor.
    fn checked(
        mut self,
        declared: &Declared,
        value: &Ident,
        stays: bool,
    ) -> (Option<TokenStream>, TokenStream) {
        let (each, kept) = (hidden("each"), hidden("kept"));
        let (keep, borrow) = match declared {
            Declared::Borrowed(shape) if !stays => {
                (self.check("declare", shape, quote!(#value)), quote!(&#kept))
            }
            Declared::BorrowedOption(shape) if !stays => {
                let check = self.check("declare", shape, quote!(#each));
                (quote!(#value.map(|#each| #check)), quote!(#kept.as_ref()))
            }
            Declared::BorrowedSlice(shape) if !stays => {
                let check = self.check("declare", shape, quote!(#each));
                (
                    quote!(#value.iter().map(|#each| #check).collect::<::std::vec::Vec<_>>()),
                    quote!(#kept.as_slice()),
                )
            }
            _ => return (None, self.nested(declared, value)),
        };
        (Some(quote!(let #kept = #keep;)), borrow)
    }

    /// Consumes the variable `value` and checks its tensors.
    fn nested(&mut self, declared: &Declared, value: &Ident) -> TokenStream {
        let each = hidden("each");
        match declared {
            Declared::Tensor(shape) => self.check("declare", shape, quote!(&#value)),
            Declared::Borrowed(shape) => {
                let check = self.check("require", shape, quote!(#value));
                quote!({ #check; #value })
            }
            Declared::BorrowedOption(shape) | Declared::BorrowedSlice(shape) => {
                let check = self.check("require", shape, quote!(#each));
                quote!({ #value.iter().for_each(|#each| #check); #value })
            }
            Declared::Tuple(elements) => {
                let parts: Vec<_> =
                    (0..elements.len()).map(|position| hidden(&format!("part{position}"))).collect();
                let checked = elements.iter().zip(&parts).map(|(element, part)| match element {
                    Some(element) => self.nested(element, part),
                    None => part.to_token_stream(),
                });
                quote!({ let (#(#parts,)*) = #value; (#(#checked,)*) })
            }
            Declared::Mapped(inner) => {
                let inner = self.nested(inner, &each);
                quote!(#value.map(|#each| #inner))
            }
            Declared::List(inner) => {
                let inner = self.nested(inner, &each);
                quote!(#value.into_iter().map(|#each| #inner).collect::<::std::vec::Vec<_>>())
            }
        }
    }

    /// The check of the next declared shape.
    fn check(&mut self, method: &str, shape: &LitStr, tensor: TokenStream) -> TokenStream {
        let (span, spec, Subject { name, caller, .. }) =
            (self.span.unwrap_or(shape.span()), self.specs.next(), &*self);
        let (labels, method) = (labels(), Ident::new(method, span));
        quote_spanned!(span=> #labels.#method(#tensor, #spec, #name, #caller))
    }
}

fn result_sizes(position: usize) -> Ident {
    hidden(&format!("sizes{position}"))
}

/// Replaces `impl Trait` by `_`, so that a result's type may stand in a `let`.
struct InferOpaque;

impl VisitMut for InferOpaque {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match ty {
            Type::ImplTrait(_) => *ty = Type::Verbatim(quote!(_)),
            _ => visit_mut::visit_type_mut(self, ty),
        }
    }
}
