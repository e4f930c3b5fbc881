//! The standard containers as trees.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::ops::Deref;

use super::{Tree, Visitor};
use crate::Tensor;

/// A value that is not a tensor, as part of a tree. A [`jit`](crate::jit) function is traced once for each one.
///
/// ```
/// # use einfach::prelude::*;
/// let step = jit(|(x, Static(negate)): (Tensor, Static<bool>)| if negate { -x } else { x });
/// assert_eq!(step.call((Tensor::from(2.0), Static(true)))?.item::<f32>()?, -2.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Static<T>(pub T);

impl<T> Deref for Static<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Clone + Eq + Hash + Send + Sync + 'static> Tree for Static<T> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.constant(&self.0);
    }

    fn visit_mut(&mut self, _: &mut dyn FnMut(&mut Tensor)) {}

    fn rebuild(&self, _: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.clone()
    }
}

impl Tree for Tensor {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.tensor(self);
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        f(self);
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        f(self)
    }
}

impl Tree for () {
    fn visit<'a>(&'a self, _: &mut Visitor<'a>) {}

    fn visit_mut(&mut self, _: &mut dyn FnMut(&mut Tensor)) {}

    fn rebuild(&self, _: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {}
}

impl<T: Tree> Tree for Box<T> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        T::visit(self, visitor);
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        T::visit_mut(self, f);
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        Box::new(T::rebuild(self, f))
    }
}

impl<T: Tree> Tree for Option<T> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        visitor.presence(self.is_some());
        self.iter().for_each(|part| part.visit(visitor));
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        self.iter_mut().for_each(|part| part.visit_mut(f));
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.as_ref().map(|part| part.rebuild(f))
    }
}

impl<T: Tree> Tree for Vec<T> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.iter().enumerate().for_each(|(position, part)| visitor.item(position, part));
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        self.iter_mut().for_each(|part| part.visit_mut(f));
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.iter().map(|part| part.rebuild(f)).collect()
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.iter().enumerate().for_each(|(position, part)| visitor.item(position, part));
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        self.iter_mut().for_each(|part| part.visit_mut(f));
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.each_ref().map(|part| part.rebuild(f))
    }
}

/// Keys are told apart by how they print.
impl<K: Clone + Ord + Display, T: Tree> Tree for BTreeMap<K, T> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        self.iter().for_each(|(key, part)| visitor.entry(&key.to_string(), part));
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        self.values_mut().for_each(|part| part.visit_mut(f));
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        self.iter().map(|(key, part)| (key.clone(), part.rebuild(f))).collect()
    }
}

/// Visited in the order of the keys, which are told apart by how they print.
impl<K: Clone + Ord + Hash + Display, T: Tree, S: BuildHasher + Default> Tree for HashMap<K, T, S> {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
        BTreeMap::from_iter(self).into_iter().for_each(|(key, part)| visitor.entry(&key.to_string(), part));
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        BTreeMap::from_iter(self).into_values().for_each(|part| part.visit_mut(f));
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
        BTreeMap::from_iter(self).into_iter().map(|(key, part)| (key.clone(), part.rebuild(f))).collect()
    }
}

/// A borrowed tree, `&tree`, or a tuple of them, `(&a, &b)`. This trait is sealed.
pub trait TreeRef: sealed::Sealed {
    /// The tree that this borrows.
    type Owned: Tree;

    /// A copy of the tree, which shares its tensors.
    fn to_tree(self) -> Self::Owned;
}

mod sealed {
    pub trait Sealed {}
}

impl<T: Tree> sealed::Sealed for &T {}

impl<T: Tree> TreeRef for &T {
    type Owned = T;

    fn to_tree(self) -> T {
        self.rebuild(&mut Tensor::clone)
    }
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($done:tt)*] $next:tt $position:tt $($rest:tt)*) => {
        tuples!(@one $($done)* $next $position);
        tuples!([$($done)* $next $position] $($rest)*);
    };
    (@one $($part:ident $position:tt)*) => {
        impl<$($part: Tree),*> Tree for ($($part,)*) {
            fn visit<'a>(&'a self, visitor: &mut Visitor<'a>) {
                $(visitor.item($position, &self.$position);)*
            }

            fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
                $(self.$position.visit_mut(f);)*
            }

            fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self {
                ($(self.$position.rebuild(f),)*)
            }
        }

        impl<$($part: TreeRef),*> sealed::Sealed for ($($part,)*) {}

        impl<$($part: TreeRef),*> TreeRef for ($($part,)*) {
            type Owned = ($($part::Owned,)*);

            fn to_tree(self) -> Self::Owned {
                ($(self.$position.to_tree(),)*)
            }
        }
    };
}

tuples!([] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
