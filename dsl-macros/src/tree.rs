//! `#[derive(Tree)]`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Data, DeriveInput, Error, Field, Fields, Ident, Member, Result, Variant, parse_quote};

use crate::parse::declared::Declared;
use crate::parse::macros::has_word;
use crate::parse::syntax::{hidden, member_name};

/// A struct, or one variant of an enum.
struct Case<'a> {
    path: TokenStream,
    fields: Vec<Part<'a>>,
}

struct Part<'a> {
    field: &'a Field,
    member: Member,
    variable: Ident,
    role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Tree,
    /// `#[tree(state)]`: running statistics, which are not trained.
    State,
    /// `#[tree(static)]`: a setting that selects a trace, and holds no tensors.
    Static,
}

pub fn derive(mut input: DeriveInput) -> Result<TokenStream> {
    // An `#[op]` that stands after the `derive` has not taken the declarations out yet.
    if let Data::Struct(data) = &mut input.data {
        data.fields.iter_mut().for_each(|field| drop(Declared::take(&mut field.ty)));
    }
    let input = &input;
    let variants = if let Data::Enum(data) = &input.data { Some(&data.variants) } else { None };
    let of_variants = variants.into_iter().flatten().flat_map(|variant| &variant.attrs);
    if let Some(misplaced) = input.attrs.iter().chain(of_variants).find(is_ours) {
        return Err(Error::new_spanned(misplaced, "`#[tree(..)]` belongs on a field"));
    }
    let cases = match &input.data {
        Data::Struct(data) => vec![Case::new(quote!(Self), &data.fields)?],
        Data::Enum(data) if !data.variants.is_empty() => {
            let cases = data
                .variants
                .iter()
                .map(|Variant { ident, fields, .. }| Case::new(quote!(Self::#ident), fields));
            cases.collect::<Result<_>>()?
        }
        _ => return Err(Error::new(input.ident.span(), "a tree is a struct, or an enum with variants")),
    };

    let mut generics = input.generics.clone();
    if generics.type_params().next().is_some() {
        generics.make_where_clause().predicates.extend(bounds(input, &cases));
    }
    let (parameters, arguments, conditions) = generics.split_for_impl();
    let name = &input.ident;
    let patterns: Vec<_> = cases.iter().map(Case::pattern).collect();
    let is_enum = variants.is_some();
    let visits = cases.iter().enumerate().map(|(variant, case)| case.visit(is_enum.then_some(variant)));
    let changes = cases.iter().map(Case::visit_mut);
    let rebuilds = cases.iter().map(Case::rebuild);
    let (visitor, f) = (hidden("visitor"), hidden("f"));
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables)]
        impl #parameters ::einfach::Tree for #name #arguments #conditions {
            fn visit<'tree>(&'tree self, #visitor: &mut ::einfach::Visitor<'tree>) {
                match self { #(#patterns => { #visits })* }
            }

            fn visit_mut(&mut self, #f: &mut dyn ::core::ops::FnMut(&mut ::einfach::Tensor)) {
                match self { #(#patterns => { #changes })* }
            }

            fn rebuild(&self, #f: &mut dyn ::core::ops::FnMut(&::einfach::Tensor) -> ::einfach::Tensor) -> Self {
                match self { #(#patterns => #rebuilds,)* }
            }
        }
    })
}

/// What each field whose type mentions a type parameter has to be: a tree, or a setting.
fn bounds(input: &DeriveInput, cases: &[Case]) -> Vec<syn::WherePredicate> {
    let mut bounds = Vec::new();
    for parameter in input.generics.type_params().map(|parameter| &parameter.ident) {
        for part in cases.iter().flat_map(|case| &case.fields) {
            let ty = &part.field.ty;
            let mentions = |name: &Ident| has_word(&quote!(#ty), &name.to_string());
            if !mentions(parameter) || mentions(&input.ident) {
                continue;
            }
            bounds.push(if part.role == Role::Static {
                parse_quote!(#ty: ::core::clone::Clone + ::core::cmp::Eq + ::core::hash::Hash
                    + ::core::marker::Send + ::core::marker::Sync + 'static)
            } else {
                parse_quote!(#ty: ::einfach::Tree)
            });
        }
    }
    bounds
}

impl<'a> Case<'a> {
    fn new(path: TokenStream, fields: &'a Fields) -> Result<Self> {
        let part = |(position, (field, member)): (usize, (&'a Field, Member))| {
            let variable =
                format_ident!("field{position}", span = Span::mixed_site().located_at(field.ty.span()));
            Ok(Part { field, member, variable, role: role(field)? })
        };
        Ok(Self {
            path,
            fields: fields.iter().zip(fields.members()).enumerate().map(part).collect::<Result<_>>()?,
        })
    }

    fn pattern(&self) -> TokenStream {
        let path = &self.path;
        let fields = self.fields.iter().map(|Part { member, variable, .. }| quote!(#member: #variable));
        quote!(#path { #(#fields),* })
    }

    fn visit(&self, variant: Option<usize>) -> TokenStream {
        let visitor = hidden("visitor");
        let variant = variant.map(|variant| quote!(#visitor.constant(&#variant);));
        let fields = self.fields.iter().map(|part @ Part { member, variable, role, .. }| {
            let name = member_name(member);
            match role {
                Role::Static => quote!(#visitor.constant(#variable);),
                _ => {
                    let (methods, is_state) = (part.methods(), *role == Role::State);
                    quote!(#methods::visit(#variable, #visitor, #name, #is_state);)
                }
            }
        });
        quote!(#variant #(#fields)*)
    }

    fn visit_mut(&self) -> TokenStream {
        let f = hidden("f");
        let trees = self.fields.iter().filter(|part| part.role != Role::Static);
        let (methods, variables): (Vec<_>, Vec<_>) =
            trees.map(|part| (part.methods(), &part.variable)).unzip();
        quote!(#(#methods::visit_mut(#variables, #f);)*)
    }

    fn rebuild(&self) -> TokenStream {
        let (path, f) = (&self.path, hidden("f"));
        let fields = self.fields.iter().map(|part @ Part { field, member, variable, role }| match role {
            Role::Static => {
                quote_spanned!(field.ty.span()=> #member: ::core::clone::Clone::clone(#variable))
            }
            _ => {
                let methods = part.methods();
                quote!(#member: #methods::rebuild(#variable, #f))
            }
        });
        quote!(#path { #(#fields),* })
    }
}

impl Part<'_> {
    /// The path to a field's methods. An error points at its type.
    fn methods(&self) -> TokenStream {
        let ty = &self.field.ty;
        quote!(<#ty as ::einfach::__private::Part>)
    }
}

fn is_ours(attribute: &&Attribute) -> bool {
    attribute.path().is_ident("tree")
}

fn role(field: &Field) -> Result<Role> {
    let mut role = Role::Tree;
    for attribute in field.attrs.iter().filter(is_ours) {
        role = match attribute.parse_args_with(Ident::parse_any) {
            Ok(word) if word == "static" && role == Role::Tree => Role::Static,
            Ok(word) if word == "state" && role == Role::Tree => Role::State,
            _ => {
                let message = "a field of a tree takes one of `#[tree(static)]` and `#[tree(state)]`";
                return Err(Error::new_spanned(attribute, message));
            }
        };
    }
    Ok(role)
}
