//! Fourier transforms along the axes that a side names.

use einfach_compiler::graph::{self, Complex, Ends, Graph, Id};
use einfach_shape_inference::Shape;

use super::attempt;
use super::rows::{Fit, Side};
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, OfComplex, OnComplex, Types, axes_of, exactly, shape_of};
use crate::{IntoSpec, Tensor};

/// The longest axis. The square of four times this fits an `i64`.
const LONGEST: usize = 1 << 29;

/// Discrete Fourier transforms of any length, along each label that a side of a spec names.
///
/// As in NumPy, the forward transforms have no factor, and the inverse ones divide by the number of cells.
///
/// ```
/// use einfach::{fft, prelude::*};
///
/// let spectrum = fft::rfft("_, t", ones([3, 8], DType::F32));
/// assert_eq!(spectrum.shape()?, "3,5");
/// assert!(abs(fft::irfft("_, f", spectrum, 8) - 1.0).max().item::<f32>()? < 1e-6);
/// # Ok::<(), einfach::Error>(())
/// ```
pub mod fft {
    use super::*;

    /// Bin k of n is the sum of x\[j\] exp(−2πi jk / n).
    #[track_caller]
    pub fn fft(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
        transformed(side, x.into(), Direction::Forward)
    }

    /// The inverse of [`fft()`].
    #[track_caller]
    pub fn ifft(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
        transformed(side, x.into(), Direction::Inverse)
    }

    /// As [`fft()`] of a real tensor, with only the first n / 2 + 1 bins of the named axis that is last in memory.
    #[track_caller]
    pub fn rfft(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
        transformed(side, x.into(), Direction::FromReal)
    }

    /// The inverse of [`rfft`], where that axis had this `length`.
    #[track_caller]
    pub fn irfft(side: impl IntoSpec, x: impl Into<Tensor>, length: usize) -> Tensor {
        transformed(side, x.into(), Direction::ToReal(length))
    }
}

#[track_caller]
fn transformed(side: impl IntoSpec, x: Tensor, direction: Direction) -> Tensor {
    let side = attempt!(Side::new(side, None));
    Fourier { side: side.clone(), direction }.call([Fit { side }.call([x])])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Forward,
    Inverse,
    FromReal,
    ToReal(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fourier {
    pub side: Side,
    pub direction: Direction,
}

impl Composite for Fourier {
    fn name(&self) -> &'static str {
        match self.direction {
            Direction::Forward => "fft",
            Direction::Inverse => "ifft",
            Direction::FromReal => "rfft",
            Direction::ToReal(_) => "irfft",
        }
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::Whole(self)
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [x] = exactly(operands)?;
        match self.direction {
            Direction::FromReal if x.is_complex() => {
                Err("it takes a real tensor; `fft` takes a complex one".into())
            }
            Direction::ToReal(_) => Ok((vec![x.complex().real()], x.complex().real())),
            _ => Ok((vec![x.complex().real()], x.complex())),
        }
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let rows = self.side.rows(&operands[0])?;
        let &last = rows.along.last().ok_or("it names no axis")?;
        let (bins, mut lengths) = (rows.dims[last], rows.sizes(&rows.along));
        lengths.extend(if let Direction::ToReal(length) = self.direction { Some(length) } else { None });
        if let Some(length) = lengths.iter().find(|length| !(1..=LONGEST).contains(length)) {
            return Err(format!("it takes from 1 to 2²⁹ cells along an axis, not {length}"));
        }
        let size = match self.direction {
            Direction::FromReal => bins / 2 + 1,
            Direction::ToReal(length) if length / 2 + 1 == bins => length,
            Direction::ToReal(length) => {
                return Err(format!(
                    "a length of {length} has {} bins, and there are {bins}",
                    length / 2 + 1
                ));
            }
            _ => bins,
        };
        Ok(shape_of(
            axes_of(&operands[0])
                .enumerate()
                .map(|(axis, own)| if axis == last { (own.0, size) } else { own }),
        ))
    }

    /// `irfft` of a real spectrum is the only one that has no complex end.
    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        Ok(self.lower_complex(graph, &[Complex::new(operands[0], None)], shapes, result)?.real)
    }
}

impl OfComplex for Fourier {
    fn lower_complex(
        &self,
        graph: &mut Graph,
        operands: &[Complex],
        shapes: &[Shape],
        result: &Shape,
    ) -> Checked<Complex> {
        let mut axes = self.side.rows(&shapes[0])?.along;
        let is_inverse = matches!(self.direction, Direction::Inverse | Direction::ToReal(_));
        let last = axes[axes.len() - 1];
        // The halved axis goes first, and comes back last, so that the others have half the work.
        if !is_inverse {
            axes.reverse();
        }
        Ok(axes.into_iter().fold(operands[0], |z, axis| {
            let (ends, length) = match self.direction {
                Direction::FromReal if axis == last => (Ends::FromReal, shapes[0].dims()[axis]),
                Direction::ToReal(length) if axis == last => (Ends::ToReal, length),
                _ => (Ends::Complex, result.dims()[axis]),
            };
            graph.fourier(
                z,
                graph::Fourier { axis, length, ends, is_backward: is_inverse, is_scaled: is_inverse },
            )
        }))
    }
}
