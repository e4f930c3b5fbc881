//! Reductions that a spec describes, and running sums.

use std::sync::LazyLock;

use einfach_shape_inference::{Shape, Spec};

use super::attempt;
use super::rows::Side;
use crate::lower::{magnitude, without_overflow};
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, OnComplex, Types, exactly};
use crate::tensor::{Operation, Reduction};
use crate::{DType, IntoSpec, Tensor, einmax, einmin, einsum, greater, log_einsum, mean};
use einfach_compiler::graph::{Graph, Id, Space};

static EVERY_CELL: LazyLock<Spec> =
    LazyLock::new(|| Spec::parse("... | ... -> ... =>").expect("a valid spec"));

impl Tensor {
    /// The sum of all cells. Bools and narrow integers give `i32`.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(range(4).sum().item::<i32>()?, 6);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn sum(&self) -> Tensor {
        sum(EVERY_CELL.clone(), self)
    }

    /// The mean of all cells. Bools and integers give floats.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(range(4).mean().item::<f32>()?, 1.5);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn mean(&self) -> Tensor {
        mean(EVERY_CELL.clone(), self.clone())
    }

    /// The greatest of all cells, and NaN if there is one. Cells that tie share the gradient.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(range(4).max().item::<i32>()?, 3);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn max(&self) -> Tensor {
        Tensor::build(Operation::Spec(Reduction::Max, EVERY_CELL.clone(), None), [self.clone()])
    }

    /// The least of all cells, and NaN if there is one. Cells that tie share the gradient.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(range(4).min().item::<i32>()?, 0);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn min(&self) -> Tensor {
        Tensor::build(Operation::Spec(Reduction::Min, EVERY_CELL.clone(), None), [self.clone()])
    }

    /// Whether any cell is not zero.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert!(range(4).any().item::<bool>()?);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn any(&self) -> Tensor {
        any(EVERY_CELL.clone(), self)
    }

    /// Whether no cell is zero.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert!(!range(4).all().item::<bool>()?);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn all(&self) -> Tensor {
        all(EVERY_CELL.clone(), self)
    }
}

/// `einsum` of one operand. Bools and narrow integers give `i32`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sum("i=>", [true, false, true]).item::<i32>()?, 2);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sum(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    let sum = einsum(spec, x.into());
    if sum.ty().is_narrow() { sum.cast(DType::I32) } else { sum }
}

/// `log_einsum` of one operand: the logarithm of the sum of the exponentials, without overflow on the way.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(logsumexp("i=>", [1000.0f32, f32::NEG_INFINITY]).item::<f32>()?, 1000.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn logsumexp(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    log_einsum(spec, x.into())
}

/// Whether any of the cells is not zero.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(any("ij=>i", tril_by("ij", ones([2, 2], DType::Bool), -1, false)).to_vec::<bool>()?, [false, true]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn any(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    greater(einmax(spec, x.into().cast(DType::Bool).cast(DType::I32)), 0)
}

/// Whether none of the cells is zero.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(all("ij=>i", tril("ij", ones([2, 2], DType::Bool), false)).to_vec::<bool>()?, [false, true]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn all(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    greater(einmin(spec, x.into().cast(DType::Bool).cast(DType::I32)), 0)
}

/// The running sum along each label that `side` names. Bools and narrow integers give `i32`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(cumsum("i", [1, 2, 3]).to_vec::<i32>()?, [1, 3, 6]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn cumsum(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Cumsum { side: attempt!(Side::new(side, None)) }.call([x.into()])
}

/// A spec with one operand and a result.
#[track_caller]
pub(super) fn reduction_spec(spec: impl IntoSpec) -> crate::Result<Spec> {
    let spec = spec.into_spec()?;
    spec.check_contraction(1)?;
    Ok(spec)
}

/// The product space of a spec with one operand.
pub(super) fn reduction_space(spec: &Spec, operand: &Shape, result: &Shape) -> Checked<Space> {
    let space = spec.resolve_to(&[operand], result).and_then(|resolved| resolved.space());
    Ok(crate::lower::space(&space.map_err(|error| error.to_string())?, result.dims()))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cumsum {
    pub side: Side,
}

impl Composite for Cumsum {
    fn name(&self) -> &'static str {
        "cumsum"
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [x] = exactly(operands)?;
        Ok((vec![x.passed()], x.passed().summed()))
    }

    fn spec(&self) -> Option<&Spec> {
        Some(self.side.spec())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let (rows, dtype) = (self.side.rows(&shapes[0])?, graph.dtype(operands[0]));
        let running = |graph: &mut Graph, wide| {
            let x = graph.cast(operands[0], wide);
            rows.along.iter().fold(x, |x, &axis| graph.prefix(x, axis, false))
        };
        if Type::Of(dtype).is_narrow() {
            return Ok(without_overflow(graph, magnitude(dtype) * rows.length() as f64, running));
        }
        let running = running(graph, dtype.arithmetic());
        Ok(graph.cast(running, dtype))
    }
}
