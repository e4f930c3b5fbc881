//! Taking a tree apart into its tensors, their names, and its structure.

use std::any::Any;
use std::fmt::{Display, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::Tree;
use crate::Tensor;
use crate::memo::Signature;

/// A tree of any type. Code that takes one is compiled once, and not again in each user's crate for each type.
pub(crate) trait AnyTree {
    fn show<'a>(&'a self, visitor: &mut Visitor<'a>);
    fn change(&mut self, f: &mut dyn FnMut(&mut Tensor));
}

impl<T: Tree> AnyTree for T {
    fn show<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.visit(visitor);
    }

    fn change(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        self.visit_mut(f);
    }
}

/// What [`Tree::visit`] shows a tree's parts to.
pub struct Visitor<'a> {
    pub(crate) tensors: SmallVec<[&'a Tensor; 8]>,
    pub(crate) structure: Structure,
    pub(super) names: Vec<String>,
    /// The tensors that are running statistics, if names are wanted.
    states: Vec<std::ops::Range<usize>>,
    /// The path of each constant, if names are wanted.
    constant_names: Vec<String>,
    /// Where the visit stands, if names are wanted.
    path: Option<String>,
}

impl<'a> Visitor<'a> {
    pub(crate) fn new() -> Visitor<'a> {
        Visitor {
            tensors: SmallVec::new(),
            structure: Structure::default(),
            names: Vec::new(),
            states: Vec::new(),
            constant_names: Vec::new(),
            path: None,
        }
    }

    pub(crate) fn over(tree: &'a dyn AnyTree) -> Visitor<'a> {
        let mut visitor = Visitor::new();
        tree.show(&mut visitor);
        visitor
    }

    pub(crate) fn naming(tree: &'a dyn AnyTree) -> Visitor<'a> {
        let mut visitor = Visitor { path: Some(String::new()), ..Visitor::new() };
        tree.show(&mut visitor);
        visitor
    }

    pub(crate) fn into_named(self) -> Vec<(String, Tensor)> {
        self.names.into_iter().zip(self.tensors.into_iter().cloned()).collect()
    }

    pub(super) fn into_named_weights(mut self) -> Vec<(String, Tensor)> {
        let states = std::mem::take(&mut self.states);
        let mut named: Vec<_> = self.into_named().into_iter().map(Some).collect();
        states.into_iter().for_each(|state| named[state].fill(None));
        named.into_iter().flatten().collect()
    }

    /// Visits a part that every value of the type has.
    pub fn field(&mut self, name: &'static str, part: &'a impl Tree) {
        self.descend(&name, part);
    }

    /// Visits a part that is known by its position.
    pub fn item(&mut self, position: usize, part: &'a impl Tree) {
        self.descend(&position, part);
    }

    /// Visits a part whose name is known only at run time.
    pub fn entry(&mut self, name: &str, part: &'a impl Tree) {
        self.descend_named(name, part);
    }

    /// As [`entry`](Visitor::entry), for running statistics, which an optimiser leaves alone.
    pub fn state(&mut self, name: &str, part: &'a impl Tree) {
        self.descend_state(name, part);
    }

    /// Records a value that is not a tensor. Each distinct one gets a trace of its own.
    pub fn constant(&mut self, value: &(impl Clone + Eq + Hash + Send + Sync + 'static)) {
        self.record(Constant(Arc::new(value.clone())));
    }

    /// The values of type `T` that `tree` records by [`constant`](Visitor::constant), with their paths.
    pub fn named_constants<T: Clone + 'static>(tree: &'a impl Tree) -> Vec<(String, T)> {
        let mut named = Vec::new();
        Visitor::naming(tree).each_constant(&mut |name, value| {
            named.extend(value.downcast_ref::<T>().map(|value| (name, value.clone())))
        });
        named
    }

    fn each_constant(self, f: &mut dyn FnMut(String, &dyn Any)) {
        self.constant_names.into_iter().zip(self.structure.constants).for_each(|(name, it)| f(name, &*it.0));
    }

    fn record(&mut self, constant: Constant) {
        self.structure.outline.write_u8(b'=');
        self.structure.constants.push(constant);
        self.constant_names.extend(self.path.clone());
    }

    pub(super) fn tensor(&mut self, tensor: &'a Tensor) {
        self.structure.outline.write_u8(b'.');
        self.tensors.push(tensor);
        self.names.extend(self.path.clone());
    }

    /// Records whether an optional part is there.
    pub(super) fn presence(&mut self, present: bool) {
        self.structure.outline.write_u8(if present { b'+' } else { b'-' });
    }

    fn descend_state(&mut self, name: &str, part: &'a dyn AnyTree) {
        self.structure.outline.write_u8(b'~');
        let first = self.tensors.len();
        self.descend_named(name, part);
        if self.path.is_some() {
            self.states.push(first..self.tensors.len());
        }
    }

    fn descend_named(&mut self, name: &str, part: &'a dyn AnyTree) {
        self.structure.outline.write_u8(b'"');
        name.hash(&mut self.structure.outline);
        self.descend(&name, part);
    }

    pub(crate) fn descend(&mut self, name: &dyn Display, part: &'a dyn AnyTree) {
        let parent = self.path.as_mut().map(|path| {
            let parent = path.len();
            write!(path, "{}{name}", if parent == 0 { "" } else { "." }).expect("a String takes any text");
            parent
        });
        self.structure.outline.write_u8(b'(');
        part.show(self);
        self.structure.outline.write_u8(b')');
        if let (Some(path), Some(parent)) = (&mut self.path, parent) {
            path.truncate(parent);
        }
    }
}

/// All that tells two trees of one type apart, but for their tensors.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Structure {
    pub outline: Signature,
    constants: Vec<Constant>,
}

#[derive(Clone)]
struct Constant(Arc<dyn AnyKey>);

trait AnyKey: Any + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
    fn hash_into(&self, state: &mut dyn Hasher);
}

impl<T: Eq + Hash + Send + Sync + 'static> AnyKey for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn hash_into(&self, mut state: &mut dyn Hasher) {
        self.hash(&mut state);
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Constant) -> bool {
        (*self.0).equals(&*other.0)
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (*self.0).hash_into(state);
    }
}
