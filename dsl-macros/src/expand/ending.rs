//! Gives a body with declarations one way out, where its result takes over those that nothing else has checked.

use std::collections::BTreeMap;

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::visit::{self, Visit};
use syn::{Expr, ExprBreak, Ident, Lifetime, Macro, Path, ReturnType, Stmt, Token, Type};

use super::declare::labels;
use super::{hidden, verbatim};
use crate::parse::declared::shape_of;
use crate::parse::macros::{diverges, has_word, visit_arguments};
use crate::parse::syntax::{is_constructor, peel};

pub(super) struct Ending {
    /// The type of the result, if it is written.
    ty: Option<Type>,
    /// Whether `return` leaves this body.
    is_callable: bool,
    has_return: bool,
    /// Patterns that take the result apart, each with how many parts it binds. They find the tensors of any struct.
    patterns: BTreeMap<String, (TokenStream, usize)>,
}

impl Ending {
    pub fn of_block() -> Self {
        Self { ty: None, is_callable: false, has_return: false, patterns: BTreeMap::new() }
    }

    pub fn of_result(output: &ReturnType, is_function: bool) -> Self {
        let ty = match output {
            ReturnType::Type(_, ty) => Some((**ty).clone()),
            ReturnType::Default => is_function.then(|| Type::Verbatim(quote!(()))),
        };
        let mut ending = Self { is_callable: true, ..Self::of_block() };
        if let Some(Type::Tuple(tuple)) = &ty {
            let parts = (0..tuple.elems.len()).map(part);
            ending.add(quote!((#(#parts,)*)), tuple.elems.len());
        }
        Self { ty, ..ending }
    }

    /// Learns the form of the result from an expression that gives it.
    pub fn note(&mut self, value: &Expr) {
        if diverges(value) || self.is_opaque() {
            return;
        }
        let mut parts = 0;
        let pattern = self.pattern(value, &mut parts);
        self.add(pattern, parts);
    }

    fn add(&mut self, pattern: TokenStream, parts: usize) {
        self.patterns.entry(pattern.to_string()).or_insert((pattern, parts));
    }

    fn is_opaque(&self) -> bool {
        self.ty.as_ref().is_some_and(|ty| has_word(&ty.to_token_stream(), "impl"))
    }

    fn pattern(&self, value: &Expr, parts: &mut usize) -> TokenStream {
        match peel(value) {
            Expr::Tuple(tuple) => {
                let elements = tuple.elems.iter().map(|element| self.pattern(element, parts));
                quote!((#(#elements,)*))
            }
            Expr::Struct(literal) if self.is_visible(&literal.path) => {
                let (path, fields) =
                    (&literal.path, literal.fields.iter().filter(|field| field.attrs.is_empty()));
                let (members, patterns): (Vec<_>, Vec<_>) =
                    fields.map(|field| (&field.member, self.pattern(&field.expr, parts))).unzip();
                quote!(#path { #(#members: #patterns,)* .. })
            }
            Expr::Call(call)
                if is_constructor(&call.func)
                    && matches!(&*call.func, Expr::Path(it) if self.is_visible(&it.path)) =>
            {
                let (path, fields) = (&call.func, call.args.iter().map(|field| self.pattern(field, parts)));
                quote!(#path(#(#fields),*))
            }
            _ => {
                *parts += 1;
                part(*parts - 1).into_token_stream()
            }
        }
    }

    /// Whether a path means the same outside the body, which may have imports of its own.
    fn is_visible(&self, path: &Path) -> bool {
        let first = path.segments[0].ident.to_string();
        ["Self", "Ok", "Some"].contains(&first.as_str())
            || self.ty.as_ref().is_some_and(|ty| has_word(&ty.to_token_stream(), &first))
    }

    /// Whether nothing can follow the result. A closure takes its signature from `impl Fn` only where it is returned.
    fn has_to_stay_last(&self) -> bool {
        let is_closure = |ty: &Type| {
            let names = ["Fn", "FnMut", "FnOnce", "AsyncFn", "AsyncFnMut", "AsyncFnOnce"];
            self.is_opaque() && names.iter().any(|name| has_word(&ty.to_token_stream(), name))
        };
        self.ty.as_ref().is_some_and(|ty| matches!(ty, Type::Never(_)) || is_closure(ty))
    }

    /// Turns a `return` into a `break` to the end of the body.
    pub fn redirect(&mut self, expr: &mut Expr) {
        let Expr::Return(exit) = expr else { return };
        if self.has_to_stay_last() {
            return;
        }
        self.has_return = true;
        *expr = Expr::Break(ExprBreak {
            attrs: std::mem::take(&mut exit.attrs),
            break_token: Token![break](Span::mixed_site().located_at(exit.return_token.span)),
            label: Some(label()),
            expr: exit.expr.take(),
        });
    }

    /// The whole body. `start` makes its labels.
    pub fn around(mut self, start: TokenStream, statements: &[Stmt]) -> Stmt {
        let (labels, result, ending, probe) = (labels(), hidden("result"), hidden("ending"), hidden("probe"));
        let label = self.has_return.then(label).into_iter();
        let block = quote!(#(#label:)* { #(#statements)* });
        if self.has_to_stay_last() {
            let start = until_scope_ends(start);
            return verbatim(quote!(#start #(#statements)*));
        }
        // The whole of a result whose type is not written may have parts that are not inferred yet.
        if self.ty.is_some() {
            self.add(part(0).into_token_stream(), 1);
        }
        let carried = self.patterns.values().map(|(pattern, parts)| {
            let parts = (0..*parts).map(part);
            quote!(if let #pattern = &mut #result {
                #(::einfach::__private::probe(&*#parts).carry(#parts, &mut #ending);)*
            })
        });
        let rest = quote! {
            #[allow(unreachable_code, irrefutable_let_patterns, unused_mut)]
            {
                let (mut #result, mut #ending) = (#result, #labels.end());
                #(#carried)*
                #ending.finish();
                #result
            }
        };
        // Where the type cannot be written, the block still has to know what is expected of it.
        let new_probe =
            quote!(let #probe = <::einfach::__private::Probe<0, _> as ::core::default::Default>::default(););
        let inferred = quote!(let #result = #probe.expect(#block); #rest);
        let code = match &self.ty {
            Some(ty) if !self.is_opaque() => quote!(let #result: #ty = #block; #rest),
            _ if self.is_callable => quote!(#new_probe if false { return #probe.expected(); } #inferred),
            _ => quote!(#new_probe if false { #probe.expected() } else { #inferred }),
        };
        verbatim(quote!(let #labels = #start; #code))
    }
}

/// Starts labels whose declarations have no result to go to.
pub(super) fn until_scope_ends(start: TokenStream) -> TokenStream {
    let (labels, guard) = (labels(), hidden("_end"));
    quote!(let #labels = #start; let #guard = #labels.end_with_scope();)
}

fn label() -> Lifetime {
    Lifetime::new("'body", Span::mixed_site())
}

fn part(position: usize) -> Ident {
    hidden(&format!("part{position}"))
}

/// Whether the code that `visit` shows has a declaration, other than those of its closures and items.
pub(super) fn declares(visit: impl FnOnce(&mut Declarations)) -> bool {
    let mut search = Declarations(false);
    visit(&mut search);
    search.0
}

pub(super) struct Declarations(bool);

impl Visit<'_> for Declarations {
    fn visit_path_segment(&mut self, segment: &syn::PathSegment) {
        self.0 |= shape_of(segment).is_some();
        visit::visit_path_segment(self, segment);
    }

    fn visit_expr(&mut self, expr: &Expr) {
        if !self.0 && !matches!(expr, Expr::Closure(_) | Expr::Async(_)) {
            visit::visit_expr(self, expr);
        }
    }

    fn visit_macro(&mut self, mac: &Macro) {
        if !self.0 && has_word(&mac.tokens, "let") {
            visit_arguments(&mut mac.clone(), |argument| self.visit_expr(argument));
        }
    }

    fn visit_item(&mut self, _: &syn::Item) {}
}
