//! Taking a tree apart into its tensors, their names, and its structure.

use std::any::Any;
use std::fmt::{Display, Write};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::Tree;
use crate::Tensor;
use crate::memo::Signature;

/// What [`Tree::visit`] shows a tree's parts to.
pub struct Visitor<'a> {
    pub(crate) tensors: SmallVec<[&'a Tensor; 8]>,
    pub(crate) structure: Structure,
    pub(crate) names: Vec<String>,
    /// The tensors that are running statistics, if names are wanted.
    pub(crate) states: Vec<std::ops::Range<usize>>,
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

    pub(crate) fn over(tree: &'a impl Tree) -> Visitor<'a> {
        let mut visitor = Visitor::new();
        tree.visit(&mut visitor);
        visitor
    }

    pub(crate) fn naming(tree: &'a impl Tree) -> Visitor<'a> {
        let mut visitor = Visitor { path: Some(String::new()), ..Visitor::new() };
        tree.visit(&mut visitor);
        visitor
    }

    /// Visits a part that every value of the type has.
    pub fn field(&mut self, name: &'static str, part: &'a impl Tree) {
        self.descend(name, part);
    }

    /// Visits a part that is known by its position.
    pub fn item(&mut self, position: usize, part: &'a impl Tree) {
        self.descend(position, part);
    }

    /// Visits a part whose name is known only at run time.
    pub fn entry(&mut self, name: &str, part: &'a impl Tree) {
        self.structure.outline.write_u8(b'"');
        name.hash(&mut self.structure.outline);
        self.descend(name, part);
    }

    /// As [`entry`](Visitor::entry), for running statistics, which an optimiser leaves alone.
    pub fn state(&mut self, name: &str, part: &'a impl Tree) {
        self.structure.outline.write_u8(b'~');
        let first = self.tensors.len();
        self.entry(name, part);
        if self.path.is_some() {
            self.states.push(first..self.tensors.len());
        }
    }

    /// Records a value that is not a tensor. Each distinct one gets a trace of its own.
    pub fn constant(&mut self, value: &(impl Clone + Eq + Hash + Send + Sync + 'static)) {
        self.structure.outline.write_u8(b'=');
        self.structure.constants.push(Constant(Arc::new(value.clone())));
        self.constant_names.extend(self.path.clone());
    }

    /// The values of type `T` that `tree` records by [`constant`](Visitor::constant), with their paths.
    pub fn named_constants<T: Clone + 'static>(tree: &'a impl Tree) -> Vec<(String, T)> {
        let Visitor { constant_names, structure, .. } = Visitor::naming(tree);
        let values = structure.constants.iter().map(|value| (&*value.0 as &dyn Any).downcast_ref().cloned());
        constant_names.into_iter().zip(values).filter_map(|(name, value)| Some((name, value?))).collect()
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

    fn descend(&mut self, name: impl Display, part: &'a impl Tree) {
        let parent = self.path.as_mut().map(|path| {
            let parent = path.len();
            write!(path, "{}{name}", if parent == 0 { "" } else { "." }).expect("a String takes any text");
            parent
        });
        self.structure.outline.write_u8(b'(');
        part.visit(self);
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
