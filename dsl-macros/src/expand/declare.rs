//! `Tensor<"...">` on arguments, results and `let`s becomes `Tensor`, and a check at run time.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Expr, ExprReturn, FnArg, Ident, LitStr, Local, Pat, PatType, ReturnType, Signature, Stmt, Type,
};

use super::{Expander, hidden, static_spec, static_spec_with};
use crate::parse::declared::Declared;
use crate::parse::literal::hole_values;
use crate::parse::syntax::has_tail;

/// The declared result of the function or closure being expanded.
pub(super) struct Returned {
    declared: Declared,
    ty: Type,
    name: String,
}

/// What a declaration is about.
struct Subject {
    /// What messages call its tensors.
    name: String,
    /// How many declarations stand before it.
    number: usize,
}

/// The variable that holds the function's labels.
pub(super) fn labels() -> Ident {
    hidden("labels")
}

pub(super) fn new_labels() -> TokenStream {
    let labels = labels();
    quote!(let #labels = ::einfach::__private::Labels::new();)
}

impl Expander {
    pub(super) fn function(&mut self, signature: &mut Signature, body: Option<&mut Block>) {
        if signature.constness.is_some() {
            return;
        }
        let outer =
            std::mem::replace(self, Self { function: Some(signature.ident.clone()), ..Self::default() });
        let arguments = signature.inputs.iter_mut().filter_map(|argument| match argument {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        });
        let prologue = self.signature(arguments, &mut signature.output);
        if let Some(body) = body {
            self.body(prologue, body);
            if self.uses_labels {
                body.stmts.insert(0, verbatim(new_labels()));
            }
        }
        *self = outer;
    }

    /// A closure sees the labels that are declared before it. Those that it declares itself last for one call.
    pub(super) fn closure(&mut self, expr: &mut Expr) {
        let Expr::Closure(closure) = expr else { return };
        let earlier = self.declarations;
        let outer = std::mem::replace(self, Self { declarations: earlier, ..Self::default() });
        let arguments = closure.inputs.iter_mut().filter_map(|argument| match argument {
            Pat::Type(typed) => Some(typed),
            _ => None,
        });
        let prologue = self.signature(arguments, &mut closure.output);
        match &mut *closure.body {
            Expr::Block(body) if body.label.is_none() => self.body(prologue, &mut body.block),
            body => {
                self.visit_expr_mut(body);
                if !prologue.is_empty() {
                    *body = Expr::Verbatim(quote!({ #prologue #body }));
                }
            }
        }
        let uses_labels = std::mem::replace(self, outer).uses_labels;
        if !uses_labels {
            return;
        }
        let (labels, body) = (labels(), &closure.body);
        // With nothing to inherit it borrows nothing, and so may outlive the macro's block.
        let own = match earlier {
            0 => new_labels(),
            _ => quote!(let #labels = ::einfach::__private::Labels::nested(&#labels, #earlier);),
        };
        *closure.body = syn::parse_quote!({ #own #body });
        self.uses_labels |= earlier > 0;
        if earlier > 0 && closure.capture.is_some() {
            *expr = Expr::Verbatim(quote!({ let #labels = ::core::clone::Clone::clone(&#labels); #closure }));
        }
    }

    /// The subject of the next declaration, which is that of a pattern.
    fn subject(&mut self, pattern: &Pat) -> Subject {
        let name = match pattern {
            Pat::Ident(name) => name.ident.to_string(),
            other => other.to_token_stream().to_string(),
        };
        self.uses_labels = true;
        self.declarations += 1;
        Subject { name: self.in_function(format!("`{name}`")), number: self.declarations - 1 }
    }

    fn in_function(&self, subject: String) -> String {
        self.function.iter().fold(subject, |subject, function| format!("{subject} of `{function}`"))
    }

    /// Strips a signature of its declarations, and returns the statements that check the arguments.
    fn signature<'a>(
        &mut self,
        arguments: impl Iterator<Item = &'a mut PatType>,
        output: &mut ReturnType,
    ) -> TokenStream {
        let mut prologue = TokenStream::new();
        for (position, argument) in arguments.enumerate() {
            let Some(declared) = Declared::take(&mut argument.ty) else { continue };
            let pattern = (*argument.pat).clone();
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
            let (before, checked) = checked(&declared, &value, &self.subject(&pattern));
            prologue.extend(quote!(#before let #pattern = #checked;));
        }
        if let ReturnType::Type(_, ty) = output
            && let Some(declared) = Declared::take_owned(ty)
        {
            // The holes mean the arguments, which the body may shadow or move.
            for (position, shape) in declared.shapes().into_iter().enumerate() {
                let (sizes, holes) = (result_sizes(position), hole_values(shape));
                prologue.extend((!holes.is_empty()).then(|| quote!(let #sizes = [#(#holes),*];)));
            }
            let mut ty = (**ty).clone();
            InferOpaque.visit_type_mut(&mut ty);
            self.returned = Some(Returned { declared, ty, name: self.in_function("the result".into()) });
            self.uses_labels = true;
        }
        prologue
    }

    fn body(&mut self, prologue: TokenStream, body: &mut Block) {
        self.visit_block_mut(body);
        if let Some(returned) = self.returned.as_ref().filter(|_| has_tail(&body.stmts))
            && let Some(tail) = body.stmts.pop()
        {
            body.stmts.push(verbatim(returned.checked(tail.to_token_stream(), self.declarations)));
        }
        if !prologue.is_empty() {
            body.stmts.insert(0, verbatim(prologue));
        }
    }

    pub(super) fn exit(&mut self, exit: &mut ExprReturn) {
        let Some(value) = &mut exit.expr else { return };
        self.visit_expr_mut(value);
        if let Some(returned) = &self.returned {
            **value = Expr::Verbatim(returned.checked(value.to_token_stream(), self.declarations));
        }
    }

    /// Makes a declared `let` take a checked value. Returns the statement that has to come before it.
    pub(super) fn declare_let(&mut self, local: &mut Local) -> Option<Stmt> {
        let Pat::Type(typed) = &mut local.pat else { return None };
        let declared = Declared::take(&mut typed.ty)?;
        let init = &mut local.init.as_mut()?.expr;
        let (value, ty) = (hidden("value"), &typed.ty);
        let (before, checked) = checked(&declared, &value, &self.subject(&typed.pat));
        let conditions = local.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
        let conditions = quote!(#(#conditions)*);
        let before = before.map(|before| quote!(#conditions #before));
        let first = quote!(#conditions let #value: #ty = #init; #before);
        **init = Expr::Verbatim(checked);
        Some(verbatim(first))
    }
}

impl Returned {
    fn checked(&self, result: TokenStream, number: usize) -> TokenStream {
        let mut position = 0;
        let mut spec = |shape: &LitStr| {
            let sizes = result_sizes(position).into_token_stream();
            position += 1;
            static_spec_with(shape, (!hole_values(shape).is_empty()).then_some(sizes))
        };
        let (value, ty) = (hidden("result"), &self.ty);
        let subject = Subject { name: self.name.clone(), number };
        let checked = owned(&self.declared, &value, &subject, Some(result.span()), &mut spec);
        quote!({
            let #value: #ty = #result;
            #[allow(unreachable_code)]
            { #checked }
        })
    }
}

/// An expression like the variable `value`, with its tensors checked, and a statement that it may need first.
fn checked(declared: &Declared, value: &Ident, subject: &Subject) -> (Option<TokenStream>, TokenStream) {
    let check = |shape: &LitStr, value: &Ident| {
        declaration(static_spec(shape), quote!(#value), subject, shape.span())
    };
    let (each, kept) = (hidden("each"), hidden("kept"));
    let (keep, borrow) = match declared {
        Declared::Borrowed(shape) => (check(shape, value), quote!(&#kept)),
        Declared::BorrowedOption(shape) => {
            let check = check(shape, &each);
            (quote!(#value.map(|#each| #check)), quote!(#kept.as_ref()))
        }
        Declared::BorrowedSlice(shape) => {
            let check = check(shape, &each);
            (
                quote!(#value.iter().map(|#each| #check).collect::<::std::vec::Vec<_>>()),
                quote!(#kept.as_slice()),
            )
        }
        _ => return (None, owned(declared, value, subject, None, &mut static_spec)),
    };
    (Some(quote!(let #kept = #keep;)), borrow)
}

/// Consumes the variable `value` and checks its tensors. They are reported at `span`, or else where declared.
fn owned(
    declared: &Declared,
    value: &Ident,
    subject: &Subject,
    span: Option<Span>,
    spec: &mut dyn FnMut(&LitStr) -> TokenStream,
) -> TokenStream {
    let each = hidden("each");
    match declared {
        Declared::Tuple(elements) => {
            let parts: Vec<_> =
                (0..elements.len()).map(|position| hidden(&format!("part{position}"))).collect();
            let checked = elements.iter().zip(&parts).map(|(element, part)| match element {
                Some(element) => owned(element, part, subject, span, spec),
                None => part.to_token_stream(),
            });
            quote!({ let (#(#parts,)*) = #value; (#(#checked,)*) })
        }
        Declared::Mapped(inner) => {
            let inner = owned(inner, &each, subject, span, spec);
            quote!(#value.map(|#each| #inner))
        }
        Declared::List(inner) => {
            let inner = owned(inner, &each, subject, span, spec);
            quote!(#value.into_iter().map(|#each| #inner).collect::<::std::vec::Vec<_>>())
        }
        Declared::Tensor(shape)
        | Declared::Borrowed(shape)
        | Declared::BorrowedOption(shape)
        | Declared::BorrowedSlice(shape) => {
            declaration(spec(shape), quote!(&#value), subject, span.unwrap_or(shape.span()))
        }
    }
}

fn declaration(spec: TokenStream, tensor: TokenStream, subject: &Subject, span: Span) -> TokenStream {
    let (labels, Subject { name, number }) = (labels(), subject);
    quote_spanned!(span=> ::einfach::__private::Labels::declare(&#labels, #tensor, #spec, #name, #number))
}

fn result_sizes(position: usize) -> Ident {
    hidden(&format!("sizes{position}"))
}

/// Tokens in the place of statements. They bring their own semicolons.
fn verbatim(tokens: TokenStream) -> Stmt {
    Stmt::Item(syn::Item::Verbatim(tokens))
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
