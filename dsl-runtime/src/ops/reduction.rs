//! Reductions that a spec describes, and running sums.

use std::sync::LazyLock;

use einfach_kernels::ir::Fold;
use einfach_shape_inference::{Shape, Spec};
use serde::{Deserialize, Serialize};

use super::cell::{map, write};
use super::primitive::{Checked, Rule, SpecText, one_operand};
use super::rows::Side;
use super::{abs, attempt, sqrt, square};
use crate::graph::{Graph, Id, Space};
use crate::types::Type;
use crate::{DType, IntoSpec, Tensor, einmax, einmin, einsum, equal, greater, log_einsum, mean, select};

static EVERY_CELL: LazyLock<Spec> =
    LazyLock::new(|| Spec::parse("... | ... -> ... =>").expect("a valid spec"));

impl Tensor {
    /// The sum of all cells. Bools count as `i32`.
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

    /// The mean of all cells. Bools and integers give `f32`.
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

    /// The greatest of all cells, and NaN if there is one.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(range(4).max().item::<i32>()?, 3);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn max(&self) -> Tensor {
        einmax(EVERY_CELL.clone(), self.clone())
    }

    /// The least of all cells, and NaN if there is one.
    ///
    /// ```
    /// # use einfach::prelude::*;
    /// assert_eq!(range(4).min().item::<i32>()?, 0);
    /// # Ok::<(), einfach::Error>(())
    /// ```
    #[track_caller]
    pub fn min(&self) -> Tensor {
        einmin(EVERY_CELL.clone(), self.clone())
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

/// `einsum` of one operand. Bools count as `i32`.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sum("i=>", [true, false, true]).item::<i32>()?, 2);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sum(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    let x = x.into();
    einsum(spec, if x.ty() == Type::Of(DType::Bool) { x.cast(DType::I32) } else { x })
}

/// The sum of the squares of the cells.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sum_of_squares("i=>", [3, 4]).item::<i32>()?, 25);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sum_of_squares(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    let x = x.into();
    let dtype = x.ty().numeric().dtype();
    sum(spec, square(x.cast(dtype.arithmetic()))).cast(dtype)
}

/// The sum of the magnitudes of the cells.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(l1_norm("i=>", [3, -4]).item::<i32>()?, 7);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn l1_norm(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    sum(spec, abs(x))
}

/// The square root of [`sum_of_squares`]. Where that is 0, so is the gradient.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(l2_norm("i=>", [3, -4]).item::<f32>()?, 5.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn l2_norm(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    let x = x.into();
    let dtype = x.ty().floating().dtype();
    let squares = sum_of_squares(spec, x.cast(dtype.arithmetic()));
    select(equal(&squares, 0), 0, sqrt(&squares)).cast(dtype)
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
    let x = x.into();
    log_einsum(spec, x.cast(x.ty().floating().dtype()))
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

/// The mean of the squared distances from the mean, as NumPy's `var` gives it.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(variance("i=>", [1, 3]).item::<f32>()?, 1.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn variance(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Variance { spec: attempt!(reduction_spec(spec)), sample: false }.call([x.into()])
}

/// As [`variance`], but divided by one less than the number of cells, as PyTorch's `var` is.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sample_variance("i=>", [1, 3]).item::<f32>()?, 2.0);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sample_variance(spec: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Variance { spec: attempt!(reduction_spec(spec)), sample: true }.call([x.into()])
}

/// The running sum along each label that `side` names. Bools count as `i32`.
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
pub(super) fn reduction_spec(spec: impl IntoSpec) -> crate::Result<SpecText> {
    let spec = spec.into_spec()?;
    spec.check_contraction(1)?;
    Ok(SpecText(spec))
}

/// The product space of a spec with one operand.
pub(super) fn reduction_space(spec: &Spec, operand: &Shape, result: &Shape) -> Checked<Space> {
    let space = spec.resolve_to(&[operand], result).and_then(|resolved| resolved.space());
    Ok(crate::lower::space(&space.map_err(|error| error.to_string())?, result.dims()))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Variance {
    spec: SpecText,
    sample: bool,
}

impl Rule for Variance {
    fn name(&self) -> &'static str {
        if self.sample { "sample_variance" } else { "variance" }
    }

    fn types(&self, operands: &[Type]) -> Checked<(Vec<DType>, DType)> {
        self.spec.0.check_contraction(1).map_err(|error| error.to_string())?;
        one_operand(operands, Type::floating)
    }

    fn spec(&self) -> Option<&Spec> {
        Some(&self.spec.0)
    }

    /// Takes two passes, since the mean of the squares less the square of the mean cancels.
    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let mut space = reduction_space(&self.spec.0, &shapes[0], result)?;
        let (x, dtype) = (operands[0], graph.dtype(operands[0]));
        let count = graph.count(&space, &[x], dtype.arithmetic());
        let total = graph.fold(&space, &[x], Fold::Sum, |_, cells| cells[0]);
        let mean = map(graph, result.dims(), [total, count], |[total, count]| total / count);
        space.operands.push(space.result.clone());
        let squares = graph.fold(&space, &[x, mean], Fold::Sum, |term, cells| {
            write(term, cells, |[x, mean]| (x - mean) * (x - mean))
        });
        Ok(map(graph, result.dims(), [squares, count], |[squares, count]| {
            let divisor = if self.sample { (count - 1.0).unless(count.eq(0), 0) } else { count };
            (squares / divisor).cast(dtype)
        }))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cumsum {
    side: Side,
}

impl Rule for Cumsum {
    fn name(&self) -> &'static str {
        "cumsum"
    }

    fn types(&self, operands: &[Type]) -> Checked<(Vec<DType>, DType)> {
        one_operand(operands, Type::numeric)
    }

    fn spec(&self) -> Option<&Spec> {
        Some(self.side.spec())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let wide = graph.widen(operands[0]);
        let axes = self.side.rows(&shapes[0])?.along;
        let running = axes.into_iter().fold(wide, |x, axis| graph.prefix(x, axis, false));
        Ok(graph.cast(running, graph.dtype(operands[0])))
    }
}
