//! `Tensor<"...">` on a field becomes `Tensor`, and a check where the struct is built or passed.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::visit_mut;
use syn::{Expr, Ident, Index, ItemStruct};

use super::declare::labels;
use super::{Expander, hidden, static_spec};
use crate::parse::declared::Declared;
use crate::parse::literal::hole_values;
use crate::parse::marks;
use crate::parse::syntax::{conditions, peel};

/// The struct without its declarations, and the `impl` that checks them.
pub(super) fn structure(definition: &mut ItemStruct) -> TokenStream {
    let (name, members) = (definition.ident.clone(), Vec::from_iter(definition.fields.members()));
    let (mut declared, mut required) = (TokenStream::new(), TokenStream::new());
    for (field, member) in definition.fields.iter_mut().zip(members) {
        let Some(shapes) = Declared::take(&mut field.ty) else { continue };
        let conditions = conditions(&field.attrs);
        let subject = format!("`{}` of `{name}`", member.to_token_stream());
        for (checks, may_change) in [(&mut declared, true), (&mut required, false)] {
            let check = check(&shapes, quote!(self.#member), &subject, may_change);
            checks.extend(quote!(#(#conditions)* { #check }));
        }
    }
    if required.is_empty() {
        return definition.to_token_stream();
    }
    let (parameters, arguments, bounds) = definition.generics.split_for_impl();
    let conditions = conditions(&definition.attrs);
    let (labels, caller) = (labels(), hidden("caller"));
    let inputs = quote!(#labels: &mut ::einfach::__private::Labels, #caller: ::einfach::__private::Caller);
    quote! {
        #definition
        #(#conditions)*
        #[automatically_derived]
        impl #parameters ::einfach::__private::Fields for #name #arguments #bounds {
            fn declare(&mut self, #inputs) { #declared }
            fn require(&self, #inputs) { #required }
        }
    }
}

/// Checks the tensors in `place`. One that `may_change` is replaced by the declared tensor.
fn check(declared: &Declared, place: TokenStream, subject: &str, may_change: bool) -> TokenStream {
    let (labels, caller, each) = (labels(), hidden("caller"), hidden("each"));
    let call = |method, shape: &syn::LitStr, tensor| {
        let (method, spec) = (Ident::new(method, shape.span()), static_spec(shape, &hole_values(shape)));
        quote_spanned!(shape.span()=> #labels.#method(#tensor, #spec, #subject, #caller))
    };
    match declared {
        Declared::Tensor(shape) if may_change => {
            let declared = call("declare", shape, quote!(&#place));
            quote!(#place = #declared;)
        }
        Declared::Tensor(shape) | Declared::Borrowed(shape) => {
            let required = call("require", shape, quote!(&#place));
            quote!(#required;)
        }
        Declared::BorrowedOption(shape) | Declared::BorrowedSlice(shape) => {
            let required = call("require", shape, quote!(#each));
            quote!(for #each in #place.iter() { #required; })
        }
        Declared::Tuple(elements) => {
            let element = |(position, element): (usize, &Option<Declared>)| {
                let position = Index::from(position);
                Some(check(element.as_ref()?, quote!(#place.#position), subject, may_change))
            };
            elements.iter().enumerate().filter_map(element).collect()
        }
        Declared::Mapped(inner) | Declared::List(inner) => {
            let (iterate, inner) = (
                if may_change { quote!(iter_mut) } else { quote!(iter) },
                check(inner, quote!((*#each)), subject, may_change),
            );
            quote!(for #each in #place.#iterate() { #inner })
        }
    }
}

impl Expander {
    pub(super) fn literal(&mut self, expr: &mut Expr) {
        let Expr::Struct(literal) = expr else { return };
        // Inside a call, a borrowed temporary would not live as long as the struct.
        let borrows = literal.fields.iter().any(|field| matches!(peel(&field.expr), Expr::Reference(_)));
        let is_declared = marks::take(&mut literal.attrs, marks::FIELDS) && !borrows;
        visit_mut::visit_expr_struct_mut(self, literal);
        if is_declared {
            let span = literal.path.segments[0].ident.span();
            *expr =
                Expr::Verbatim(quote_spanned!(span=> ::einfach::__private::with_declared_fields(#literal)));
        }
    }
}

/// The statement that checks the fields of an argument.
pub(super) fn require(argument: &dyn ToTokens, caller: &TokenStream) -> TokenStream {
    let labels = labels();
    quote!(#labels.require_fields(&#argument, #caller);)
}
