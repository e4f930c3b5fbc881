//! Trees: the containers of tensors that `jit`, `grad`, `eval` and the files take.

pub(crate) mod calls;
mod containers;
mod visitor;

use std::panic::Location;

pub use containers::{Static, TreeRef};
pub use visitor::Visitor;
pub(crate) use visitor::{AnyTree, Structure};

use crate::run::eval;
use crate::{Device, Error, ErrorKind, Result, Tensor};

/// A value that holds tensors: a tensor, a tuple, an array, a `Vec`, a map, an `Option`, a [`Static`], or a
/// type with `#[derive(Tree)]`.
///
/// Numbers are not trees: what changes between the calls of a [`jit`](crate::jit) function is a tensor.
///
/// ```
/// # use einfach::prelude::*;
/// let weights = vec![Tensor::from([1.0f32, 2.0]), Tensor::from([3.0f32])];
/// let doubled = weights.zip(&weights, |a, b| a + b).eval()?;
/// assert_eq!(doubled[1].to_vec::<f32>()?, [6.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
///
/// The three required methods must meet the same tensors in the same order.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tree of tensors",
    note = "pass a number as a `Tensor`, wrap a value that selects a trace in `Static`, or add `#[derive(Tree)]`"
)]
pub trait Tree: Sized {
    /// Shows `visitor` each part, and everything else that tells two values of this type apart.
    fn visit<'a>(&'a self, visitor: &mut Visitor<'a>);

    /// Calls `f` on each tensor.
    fn visit_mut(&mut self, f: &mut dyn FnMut(&mut Tensor));

    /// A copy with `f` of each tensor in its place.
    fn rebuild(&self, f: &mut dyn FnMut(&Tensor) -> Tensor) -> Self;

    /// A tree like this one, of `f` of each tensor.
    fn map(&self, mut f: impl FnMut(&Tensor) -> Tensor) -> Self {
        self.rebuild(&mut f)
    }

    /// A tree like this one, of `f` of each tensor and its counterpart in `other`.
    /// If the trees differ in structure, every tensor carries an error.
    #[track_caller]
    fn zip(&self, other: &Self, mut f: impl FnMut(&Tensor, &Tensor) -> Tensor) -> Self {
        match counterparts(self, other, "the two trees of `zip`") {
            Ok(others) => {
                let mut others = others.into_iter();
                self.rebuild(&mut |tensor| f(tensor, others.next().expect(SAME_TENSORS)))
            }
            Err(error) => failed(self, error),
        }
    }

    /// A tree like this one, of `tensors` in order. If they are too many or too few, each carries an error.
    #[track_caller]
    fn with_tensors(&self, tensors: Vec<Tensor>) -> Self {
        filled(self, &mut fitted(self, tensors).into_iter())
    }

    /// The tensors, in order.
    fn tensors(&self) -> Vec<Tensor> {
        tensors_of(self)
    }

    /// The tensors with their paths, such as `layers.0.weight`.
    fn named_tensors(&self) -> Vec<(String, Tensor)> {
        Visitor::naming(self).into_named()
    }

    /// As [`named_tensors`](Tree::named_tensors), without running statistics.
    fn named_weights(&self) -> Vec<(String, Tensor)> {
        Visitor::naming(self).into_named_weights()
    }

    /// The gradient by `targets` of the sum of these results, each weighted cell by cell by its cotangent.
    /// A target that they do not depend on gets zeros.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from([1.0f32, 2.0]);
    /// let pulled = (&x * &x).vjp(&x, &Tensor::from([1.0f32, 10.0]));
    /// assert_eq!(pulled.to_vec::<f32>()?, [2.0, 40.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    fn vjp<T: TreeRef>(&self, targets: T, cotangents: &Self) -> T::Owned {
        let targets = targets.to_tree();
        calls::results_of(&calls::vjp(self, &targets, cotangents, Location::caller()), 0, &targets)
    }

    /// How these results change as `targets` move along `tangents`.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from([1.0f32, 2.0]);
    /// let pushed = einsum("i;i=>", (&x, &x)).jvp(&x, &Tensor::from([0.0f32, 1.0]));
    /// assert_eq!(pushed.item::<f32>()?, 4.0);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    fn jvp<T: TreeRef>(&self, targets: T, tangents: T) -> Self {
        let call = calls::jvp(self, &targets.to_tree(), &tangents.to_tree(), Location::caller());
        calls::results_of(&call, 0, self)
    }

    /// Computes every tensor in one program, and drops their history so that a loop does not grow.
    ///
    /// Data that only this tree's history holds may give its memory to a result.
    ///
    /// # Errors
    /// The first mistake in the history of any tensor, or a fault of the device.
    #[track_caller]
    fn eval(mut self) -> Result<Self> {
        eval::in_place(&mut |f| self.visit_mut(f)).map(|()| self)
    }

    /// The tree on `device`. A tensor that is elsewhere is computed and copied, and starts a new history.
    /// A fill, a range or a random tensor that has not been computed will be computed there.
    #[track_caller]
    fn to(&self, device: &Device) -> Self {
        let at = Location::caller();
        self.rebuild(&mut |tensor| tensor.moved_to(device, at))
    }
}

pub(crate) const SAME_TENSORS: &str = "the methods of a Tree meet the same tensors";

pub(crate) fn tensors_of(tree: &dyn AnyTree) -> Vec<Tensor> {
    Visitor::over(tree).tensors.into_iter().cloned().collect()
}

/// A tree like `like`, of the next of `tensors`.
pub(crate) fn filled<T: Tree>(like: &T, tensors: &mut dyn Iterator<Item = Tensor>) -> T {
    like.rebuild(&mut |_| tensors.next().expect(SAME_TENSORS))
}

/// A tree like `like`, whose tensors all carry `error`.
pub(crate) fn failed<T: Tree>(like: &T, error: Error) -> T {
    filled(like, &mut std::iter::repeat(Tensor::from(error)))
}

/// `tensors` if `like` has so many, and else as many as it has that carry an error.
#[track_caller]
fn fitted(like: &dyn AnyTree, tensors: Vec<Tensor>) -> Vec<Tensor> {
    let (wanted, given) = (Visitor::over(like).tensors.len(), tensors.len());
    if wanted == given {
        return tensors;
    }
    let message = format!("the tree has {wanted} tensors, but {given} are given");
    vec![Error::new(ErrorKind::Argument, message).into(); wanted]
}

/// The tensors of `other`, which is of the type of `tree` and must have its structure. `what` names the two for a message.
#[track_caller]
pub(crate) fn counterparts<'a>(
    tree: &dyn AnyTree,
    other: &'a dyn AnyTree,
    what: &str,
) -> Result<Vec<&'a Tensor>> {
    let (ours, theirs) = (Visitor::over(tree), Visitor::over(other));
    if ours.structure == theirs.structure {
        return Ok(theirs.tensors.into_vec());
    }
    let (ours, theirs) = (Visitor::naming(tree).names, Visitor::naming(other).names);
    let lone = |names: &[String], others: &[String]| {
        let others: std::collections::HashSet<_> = others.iter().collect();
        names.iter().find(|name| !others.contains(name)).cloned()
    };
    let difference = match (lone(&ours, &theirs), lone(&theirs, &ours)) {
        (Some(name), _) => format!("only the first has a tensor at `{name}`"),
        (_, Some(name)) => format!("only the second has a tensor at `{name}`"),
        _ => "a static value or an empty part differs".to_owned(),
    };
    Err(Error::new(ErrorKind::Argument, format!("{what} must have one structure, but {difference}")))
}
