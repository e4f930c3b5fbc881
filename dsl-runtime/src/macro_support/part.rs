//! The calls that `#[derive(Tree)]` makes on a field.
//!
//! They all go through one trait, so that a field which is not a tree gives one error, with its own advice.

use crate::{Tensor, Tree, Visitor};

/// A field of a derived tree.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tree of tensors",
    label = "this field",
    note = "mark a setting with `#[tree(static)]`, or make it a `Tensor` if it changes between calls"
)]
pub trait Part {
    /// [`Visitor::field`], or [`Visitor::state`] for running statistics.
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>, name: &'static str, is_state: bool);

    /// [`Tree::visit_mut`].
    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor));

    /// [`Tree::rebuild`].
    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Tree> Part for T {
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>, name: &'static str, is_state: bool) {
        if is_state { visitor.state(name, self) } else { visitor.field(name, self) }
    }

    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor)) {
        Tree::visit_mut(self, f);
    }

    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> T {
        Tree::rebuild(self, f)
    }
}
