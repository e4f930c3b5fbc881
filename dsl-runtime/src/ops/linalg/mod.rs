//! Factorisations and linear systems. All but those of Cholesky need the feature `linalg`.
//!
//! A matrix is the last two dimensions in memory, and those before them are a batch. Cells are real or complex, and half
//! precision and integers become `f32`. Each function needs its operands' shapes at once, and can be differentiated three times.

#[cfg(feature = "linalg")]
mod exponential;
#[cfg(feature = "linalg")]
mod labelled;
#[cfg(feature = "linalg")]
mod matrices;
#[cfg(feature = "linalg")]
mod orthogonal;
#[cfg(feature = "linalg")]
mod systems;

#[cfg(feature = "linalg")]
pub use self::{
    exponential::expm,
    labelled::{eigh_by, qr_by, svd_by},
    orthogonal::{eigh, lstsq, pinv, qr, svd},
    systems::{det, inv, lu, slogdet, solve, try_inv, try_solve},
};
use super::composite::linalg::Cholesky;
pub use super::composite::linalg::{Triangle, cholesky, solve_triangular};
use crate::tensor::composite::{Composite, axes_of, shape_of};
use crate::{Tensor, all, is_nan};

/// As [`cholesky`], with a flag for each matrix that tells whether it is positive definite. If not, its factor has NaN.
#[track_caller]
pub fn try_cholesky(a: impl Into<Tensor>) -> (Tensor, Tensor) {
    let factor = Cholesky.call([a.into()]);
    let shape = match factor.shape() {
        Ok(shape) => shape,
        Err(error) => return (factor, error.into()),
    };
    let leading = shape_of(axes_of(&shape).take(shape.rank() - 2));
    let rows = factor.reshape([leading.cells(), shape.dims()[shape.rank() - 1].pow(2)]);
    (factor, all("b, c => b,", !is_nan(rows)).reshape(leading))
}
