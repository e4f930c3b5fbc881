//! Binds the variables of `let`s, patterns and `self` to what is known of their values.

use proc_macro2::{TokenStream, TokenTree};
use syn::visit_mut::VisitMut;
use syn::{Local, Pat};

use super::flow::Reader;
use super::outline::Type;
use super::scope::{Binding, Found, Steady};
use super::steps::{Role, Step};
use super::syntax::untyped;

impl Reader<'_> {
    pub fn local(&mut self, local: &mut Local) {
        let (mut found, mut steady) = (Found::Unknown, None);
        if let Some(init) = &mut local.init {
            found = self.expr(&mut init.expr);
            steady = self.steady(&init.expr);
            if let Some((_, otherwise)) = &mut init.diverge {
                self.branch(true, |reader| drop(reader.expr(otherwise)));
            }
        }
        match &mut local.pat {
            Pat::Type(typed) if local.init.is_some() => self.typed(typed, found, Role::Let),
            Pat::Type(typed) => {
                self.visit_type_mut(&mut typed.ty);
                self.bind(&mut typed.pat, found);
            }
            other => self.bind(other, found),
        }
        if let (Pat::Ident(name), Some(steady)) = (untyped(&local.pat), steady) {
            self.settle(&name.ident, steady);
        }
    }

    /// Says what an immutable variable that has just been bound is.
    pub fn settle(&mut self, name: &syn::Ident, steady: Steady) {
        if let Some(binding) = self.scope.get(name).filter(|binding| binding.steady.is_some()).cloned() {
            self.scope.bind(name, Binding { steady: Some(steady), ..binding });
        }
    }

    pub fn receiver(&mut self, receiver: &mut syn::Receiver) {
        let (is_borrowed, is_mutable) = match &receiver.kind {
            syn::ReceiverKind::Value => (false, receiver.mutability.is_some()),
            syn::ReceiverKind::Reference(_, _, mutability) => (true, mutability.is_some()),
            _ => return self.scope.bind("self", Binding::default()),
        };
        let place = self.outline.place(receiver.self_token.span);
        let own = place.and_then(|place| self.outline.structure(place, &["Self".into()]));
        let mut found = self.instance(&own.map_or(Type::Other, Type::Struct));
        self.mark_fields(&mut receiver.attrs, &found);
        match found {
            _ if is_mutable => found = found.changed(),
            Found::Struct(_, Some(value)) => self.steps.push(Step::Receiver(value)),
            _ => {}
        }
        let steady = (!is_mutable).then(|| self.new_steady(if is_borrowed { usize::MAX } else { 1 }));
        self.scope.bind("self", Binding { found, steady, ..Binding::default() });
    }

    pub fn bind(&mut self, pattern: &mut Pat, found: Found) {
        match (pattern, found) {
            (Pat::Ident(name), found) if name.mutability.is_none() && name.subpat.is_none() => {
                let steady = Some(self.new_steady(0));
                self.scope.bind(&name.ident, Binding { found, steady, ..Binding::default() });
            }
            (Pat::Ident(name), found) if name.by_ref.is_none() && name.subpat.is_none() => {
                let found = if let Found::Tensor(_) = found { found } else { found.changed() };
                self.scope.bind(&name.ident, Binding { found, is_mutable: true, ..Binding::default() });
            }
            // Behind a `&mut`, the variables of a pattern would be references through which the fields change.
            (Pat::Struct(pattern), found @ Found::Struct(_, Some(_))) => {
                for field in &mut pattern.fields {
                    let part = self.field_of(&found, &field.member);
                    self.bind(&mut field.pat, part);
                }
            }
            (Pat::TupleStruct(pattern), Found::Wrapped(inner))
                if pattern.elems.len() == 1
                    && (pattern.path.is_ident("Some") || pattern.path.is_ident("Ok")) =>
            {
                self.bind(&mut pattern.elems[0], *inner);
            }
            (Pat::Tuple(tuple), Found::Tuple(parts))
                if tuple.elems.len() == parts.len()
                    && !tuple.elems.iter().any(|p| matches!(p, Pat::Rest(_))) =>
            {
                tuple.elems.iter_mut().zip(parts).for_each(|(pattern, part)| self.bind(pattern, part));
            }
            (Pat::Type(typed), _) => self.bind(&mut typed.pat, Found::Unknown),
            (other, _) => self.visit_pat_mut(other),
        }
    }

    /// Forgets the variables that a macro mentions, and the labels, since it may bind them anew.
    pub fn forget(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Group(group) => self.forget(group.stream()),
                TokenTree::Ident(name)
                    if self
                        .scope
                        .get(&name)
                        .or(self.scope.get(self.label_key(&name.to_string())))
                        .is_some() =>
                {
                    self.scope.bind(&name, Binding::default())
                }
                _ => {}
            }
        }
    }
}
