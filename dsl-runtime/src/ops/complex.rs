//! Making complex tensors, and taking them apart. The functions that take them apart also take real tensors.
//!
//! ```
//! use einfach::complex::{Complex32, complex, conj};
//! use einfach::prelude::*;
//!
//! let z = complex([1.0f32, 0.0], [2.0f32, 3.0]);
//! assert_eq!(einsum("i;i=>", (conj(&z), &z)).item::<Complex32>()?, Complex32::new(14.0, 0.0));
//! assert_eq!((z * Complex32::I).to_string(), "c64[2] [-2.0+1.0i, -3.0+0.0i]");
//! # Ok::<(), einfach::Error>(())
//! ```

pub use num_complex::{Complex, Complex32, Complex64};

use crate::tensor::complex::{join, parts};
use crate::{Tensor, atan2, cos, sin, square, zeros_like};

/// `real + imag · i`, of `c128` if a part is `f64` and else of `c64`. Two numbers give a number.
#[track_caller]
pub fn complex(real: impl Into<Tensor>, imag: impl Into<Tensor>) -> Tensor {
    join(real, imag)
}

/// The number of this magnitude and angle.
#[track_caller]
pub fn polar(magnitude: impl Into<Tensor>, angle: impl Into<Tensor>) -> Tensor {
    let (magnitude, angle) = (magnitude.into(), angle.into());
    join(&magnitude * cos(&angle), magnitude * sin(angle))
}

/// The real part.
#[track_caller]
pub fn real(z: impl Into<Tensor>) -> Tensor {
    let [real, _] = parts(&z.into());
    real
}

/// The imaginary part.
#[track_caller]
pub fn imag(z: impl Into<Tensor>) -> Tensor {
    let z = z.into();
    let [_, imag] = parts(&z);
    if z.ty().is_complex() { imag } else { zeros_like(z) }
}

/// The conjugate.
#[track_caller]
pub fn conj(z: impl Into<Tensor>) -> Tensor {
    let z = z.into();
    let [real, imag] = parts(&z);
    if z.ty().is_complex() { join(real, -imag) } else { z }
}

/// The angle from the positive real axis, from −π to π. Its gradient at 0 is 0.
#[track_caller]
pub fn angle(z: impl Into<Tensor>) -> Tensor {
    let [real, imag] = parts(&z.into());
    atan2(imag, real)
}

/// |z|², without the root that `abs` takes.
#[track_caller]
pub fn squared_abs(z: impl Into<Tensor>) -> Tensor {
    let z = z.into();
    let [real, imag] = parts(&z);
    if z.ty().is_complex() { square(real) + square(imag) } else { square(z) }
}
