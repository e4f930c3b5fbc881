//! Derivatives. Each is one node, which becomes more graph once shapes are solved, so they nest.

use crate::ops::control::{Body, vmap, within_control};
use crate::tensor::{Call, Operation, Relation};
use crate::tree::calls::{grad, results_of, vjp};
use crate::tree::{TreeRef, failed};
use crate::{Tensor, Tree, stop_gradient};

impl Tensor {
    /// The gradient of this scalar by each of `targets`, in its shape and type. An unused target gets zeros.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let (a, b) = (Tensor::from(3.0), Tensor::from(5.0));
    /// let (da, db) = (&a * &a * &b).grad((&a, &b));
    /// assert_eq!((da.item::<f32>()?, db.item::<f32>()?), (30.0, 9.0));
    /// assert_eq!(da.grad(&a).item::<f32>()?, 10.0);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    ///
    /// It is a mistake if this is not a float scalar, depends on no target, or depends on one through the result of a
    /// [`Jit::call`](crate::Jit::call).
    #[track_caller]
    pub fn grad<T: TreeRef>(&self, targets: T) -> T::Owned {
        let targets = targets.to_tree();
        results_of(&grad(self, &targets, std::panic::Location::caller()), 0, &targets)
    }

    /// The derivative of each cell by each cell of each target.
    ///
    /// Its dimensions are this tensor's and then the target's, which are its input row, so that it is the
    /// linear map that [`apply`](Tensor::apply) takes.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// let x = Tensor::from([1.0f32, 2.0]);
    /// let jacobian = (&x * &x).jacobian(&x);
    /// assert_eq!(jacobian.shape()?, "2->2");
    /// assert_eq!(jacobian.to_vec::<f32>()?, [2.0, 0.0, 0.0, 4.0]);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn jacobian<T: TreeRef>(&self, targets: T) -> T::Owned {
        let (targets, at) = (targets.to_tree(), std::panic::Location::caller());
        let basis = Tensor::build(Operation::Basis, [self.clone()]);
        let rows = vmap(basis, |cotangent| results_of(&vjp(self, &targets, &cotangent, at), 0, &targets));
        rows.map(|rows| Tensor::build_at(Operation::Jacobian, [rows.clone(), self.clone()].into(), at))
    }

    /// The second derivatives of this scalar by `target`: the [`jacobian`](Tensor::jacobian) of its gradient.
    #[track_caller]
    pub fn hessian(&self, target: &Tensor) -> Tensor {
        self.grad(target).jacobian(target)
    }
}

/// `forward(arguments)`, whose gradient by the arguments is `backward(arguments, results, cotangents)`.
///
/// A tensor that `forward` captures gets its ordinary gradient.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from(2.75).cast(DType::F32);
/// // The straight-through estimator: it rounds, but has the slope of the identity.
/// let y = custom_gradient(x.clone(), |x| x.cast(DType::I32).cast(DType::F32), |_x, _y, dy| dy);
/// assert_eq!((y.item::<f32>()?, y.grad(&x).item::<f32>()?), (2.0, 1.0));
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn custom_gradient<A: Tree, R: Tree>(
    arguments: A,
    forward: impl FnOnce(A) -> R,
    backward: impl FnOnce(A, R, R) -> A,
) -> R {
    let results = forward(arguments.map(|argument| stop_gradient(argument)));
    let mut body = Body::begin();
    let own = (
        body.bind(&arguments, Relation::Same),
        body.bind(&results, Relation::Same),
        body.bind(&results, Relation::Same),
    );
    let gradients = within_control(|| backward(own.0, own.1, own.2));
    if let Err(error) =
        body.give_like(&gradients, &arguments, "the gradients of `custom_gradient` and its arguments")
    {
        return failed(&results, error);
    }
    let (arguments, tensors) = (arguments.tensors(), results.tensors());
    let call = Call::CustomGradient { arguments: arguments.len() };
    let call = Tensor::build(Operation::Call(call), [body.end()].into_iter().chain(arguments).chain(tensors));
    results_of(&call, 0, &results)
}
