//! Which function a method of a struct is.

use std::ops::Range;
use std::sync::Arc;

use super::{Definition, Function, Method, Outline, Place};

impl Outline {
    /// The method of this name, if a value of the struct can mean no other.
    pub fn method(&mut self, owner: Definition, name: &str) -> Option<Arc<Function>> {
        let signature = self.find_method(owner, name)?;
        self.function(signature).filter(|function| function.has_receiver())
    }

    pub(super) fn find_method(&mut self, owner: Definition, name: &str) -> Option<Definition> {
        let (mut own, mut unplaced) = (Vec::new(), Vec::new());
        // Resolving the type of an `impl` must not come back here.
        let all = self.methods.get_mut(name).map(std::mem::take)?;
        for method in &all {
            match self.owner(method.block) {
                Some(other) if other == owner => own.push(method.clone()),
                Some(_) => {}
                None => unplaced.push(method.clone()),
            }
        }
        self.methods.insert(name.into(), all);
        let [found] = &own[..] else { return None };
        // An inherent function comes before a trait's, unless that takes `self` in another way.
        let is_rival = |other: &Method| match &found.of_trait {
            Some(_) => other.of_trait != found.of_trait,
            None => {
                other.of_trait.is_some()
                    && (found.is_conditional || self.receiver(other) != self.receiver(found))
            }
        };
        let is_certain = !unplaced.iter().any(is_rival)
            && (found.of_trait.is_none() && !found.is_conditional || !self.may_have_unseen_functions(owner));
        found.signature.filter(|_| is_certain)
    }

    /// The struct that `Self` is in an `impl` block.
    fn owner(&mut self, block: Place) -> Option<Definition> {
        self.structure(block, &["Self".into()])
    }

    /// What stands before `self`.
    fn receiver(&self, method: &Method) -> Option<&str> {
        let (_, arguments) = self.text(method.signature?).split_once('(')?;
        Some(arguments.split_once("self")?.0.trim())
    }

    fn may_have_unseen_functions(&mut self, owner: Definition) -> bool {
        let name = self.files[self.scopes[owner.place.0].file].tokens.word(owner.start + 1);
        let names_it = |place: Place, mut all: Range<usize>| {
            let tokens = &self.files[self.scopes[place.0].file].tokens;
            all.any(|at| tokens.word(at) == name)
        };
        let mut scopes = self.scopes.iter().enumerate().filter(|(_, scope)| scope.is_module);
        let is_in_macro = scopes
            .any(|(at, scope)| scope.invocations.iter().any(|all| names_it(Place(at), all.clone())))
            || self.macros.values().flatten().any(|rules| names_it(rules.place, rules.start..rules.end));
        is_in_macro || self.open_impls.clone().iter().any(|open| self.owner(open.place) == Some(owner))
    }
}
