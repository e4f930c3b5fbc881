//! Gradient clipping.

use super::weights::{Weights, by_parts, map_weights};
use crate::complex::squared_abs;
use crate::precision::{narrowed, rescaling};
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
    let (scale, norm) = scaled_norm(&Weights::of(tree));
    norm / scale
}

/// A factor that keeps the squares of the cells from overflow and underflow, and the norm times that factor.
#[track_caller]
fn scaled_norm(weights: &Weights) -> (Tensor, Tensor) {
    let cells: Vec<Tensor> = weights.floats.iter().map(|(_, x)| x.widened()).collect();
    let scale = rescaling(&cells.iter().map(|x| abs(x).max()).fold(0.0.into(), maximum));
    let squares = cells
        .iter()
        .map(|x| squared_abs(x * &scale).sum())
        .fold(Tensor::from(0.0), |total, part| total + part);
    (scale, select(equal(&squares, 0), 0, sqrt(&squares)))
}

#[op]
#[track_caller]
fn checked(limit: impl Into<Tensor>) -> Tensor {
    let limit: Tensor<""> = limit.into();
    limit.require(limit >= 0, "the limit of clipping is at least 0, not {}")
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
    let (limit, weights) = (checked(limit), Weights::of(grads));
    let (scale, norm) = scaled_norm(&weights);
    let is_within = norm / scale <= limit;
    // The product of these two may vanish where its product with a gradient does not.
    let (first, second) = (select(is_within, 1.0, scale), select(is_within, 1.0, limit / norm));
    grads.with_tensors(weights.changed(&mut |_, grad| narrowed(grad * first * second, grad)))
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
    let limit = checked(limit);
    map_weights(grads, |grad| narrowed(by_parts([grad], |[grad]| clamp(grad, -limit, limit)), grad))
}
