//! Gradient clipping.

use super::weights::{float_weights, map_weights};
use crate::precision::{narrowed, widened};
use crate::prelude::*;

/// The L2 norm of all the weights or gradients of a tree together, in f32 or better.
///
/// ```
/// # use einfach::{optim::global_norm, prelude::*};
/// assert_eq!(global_norm(&(tensor!([3.0]), tensor!([4.0]))).item::<f32>()?, 5.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn global_norm(tree: &impl Tree) -> Tensor {
    let squares = float_weights(tree).into_iter().map(|(_, x)| square(widened(&x)).sum());
    sqrt(squares.fold(Tensor::from(0.0), |total, part| total + part))
}

/// Scales all gradients by one factor, so that their [`global_norm`] is at most `limit`.
///
/// ```
/// # use einfach::{optim::clip_by_norm, prelude::*};
/// assert_eq!(clip_by_norm(&tensor!([6.0, 8.0]), 5.0).to_vec::<f32>()?, [3.0, 4.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn clip_by_norm<T: Tree>(grads: &T, limit: impl Into<Tensor>) -> T {
    let limit: Tensor<""> = limit.into();
    let norm = global_norm(grads);
    let factor = select(norm <= limit, 1.0, limit / norm);
    map_weights(grads, |_, grad| narrowed(grad * factor, grad))
}

/// Clamps each cell of each gradient to `-limit..=limit`.
///
/// ```
/// # use einfach::{optim::clip_by_value, prelude::*};
/// assert_eq!(clip_by_value(&tensor!([-6.0, 0.5]), 1.0).to_vec::<f32>()?, [-1.0, 0.5]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[op]
#[track_caller]
pub fn clip_by_value<T: Tree>(grads: &T, limit: impl Into<Tensor>) -> T {
    let limit: Tensor<""> = limit.into();
    map_weights(grads, |_, grad| narrowed(clamp(grad, -limit, limit), grad))
}
