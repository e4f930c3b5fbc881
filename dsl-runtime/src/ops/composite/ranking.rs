//! Sorting, and finding the greatest cells. NaN is the greatest value, and the lower index wins a tie.

use einfach_kernels::ir::{Affine, Fold, Scalar};
use einfach_shape_inference::{Shape, ShapeRules};

use super::attempt;
use super::loss::check_labels;
use super::rows::{Fit, Rows, Side, signed_positions};
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Ranks, Types, axes_of, exactly, position_type, shape_of};
use crate::{DType, IntoSpec, Tensor};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id};

/// The `i64` position of the first greatest cell along the labels that `side` names, or of the first NaN.
///
/// The named axes are removed. Along several, the position counts their cells in memory order.
///
/// ```
/// # use einfach::prelude::*;
/// let x = Tensor::from_vec(vec![1, 7, 7, 9, 0, 2], [2, 3]);
/// assert_eq!(argmax("_, v", x).to_vec::<i64>()?, [1, 0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn argmax(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    winner(attempt!(Side::new(side, None)), x.into(), true)
}

/// As [`argmax`], for the first least cell, or the first NaN.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(argmin("v", [4, 2, 2]).item::<i64>()?, 1);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn argmin(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    winner(attempt!(Side::new(side, None)), x.into(), false)
}

#[track_caller]
pub(super) fn winner(side: Side, x: Tensor, greatest: bool) -> Tensor {
    let x = Fit { side: side.clone() }.call([x]);
    Winner { side, greatest }.call([x])
}

/// Sorts along the label that `side` names, from the least cell to the greatest. NaN comes last.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sort("i", [3, 1, 2]).to_vec::<i32>()?, [1, 2, 3]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sort(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    ranked(side, x.into(), None, false).0
}

/// Sorts along the label that `side` names, from the greatest cell to the least. NaN comes first.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(sort_descending("i", [3, 1, 2]).to_vec::<i32>()?, [3, 2, 1]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn sort_descending(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    ranked(side, x.into(), None, true).0
}

/// The `i64` positions that [`sort`] reads. Equal cells keep their order.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(argsort("i", [3, 1, 3]).to_vec::<i64>()?, [1, 0, 2]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn argsort(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    ranked(side, x.into(), None, false).1
}

/// The `i64` positions that [`sort_descending`] reads. Equal cells keep their order.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(argsort_descending("i", [3, 1, 3]).to_vec::<i64>()?, [0, 2, 1]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn argsort_descending(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    ranked(side, x.into(), None, true).1
}

/// The first `k` of [`sort_descending`], and their `i64` positions. It is an error if the axis has fewer.
///
/// ```
/// # use einfach::prelude::*;
/// let (values, positions) = top_k("v", [4, 9, 1, 9], 3);
/// assert_eq!(values.to_vec::<i32>()?, [9, 9, 4]);
/// assert_eq!(positions.to_vec::<i64>()?, [1, 3, 0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn top_k(side: impl IntoSpec, x: impl Into<Tensor>, k: usize) -> (Tensor, Tensor) {
    ranked(side, x.into(), Some(k), true)
}

#[track_caller]
fn ranked(side: impl IntoSpec, x: Tensor, count: Option<usize>, descending: bool) -> (Tensor, Tensor) {
    let side = match Side::new(side, Some(1)) {
        Ok(side) => side,
        Err(error) => return (error.clone().into(), error.into()),
    };
    let x = Fit { side: side.clone() }.call([x]);
    let positions = Argsort { side: side.clone(), count, descending }.call([x.clone()]);
    (Pick { side }.call([x, positions.clone()]), positions)
}

/// Whether each target is among the positions that [`top_k`] gives, without sorting.
///
/// `targets` has the dimensions of `x` without the named one. The target −100 gives false, and any other that is out
/// of range is an error.
///
/// ```
/// # use einfach::prelude::*;
/// let scores = Tensor::from_vec(vec![5, 7, 6, 5, 7, 6], [2, 3]);
/// assert_eq!(in_top_k("_, v", scores, [2, 0], 2).to_vec::<bool>()?, [true, false]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn in_top_k(side: impl IntoSpec, x: impl Into<Tensor>, targets: impl Into<Tensor>, k: usize) -> Tensor {
    let side = attempt!(Side::new(side, Some(1)));
    let x = Fit { side: side.clone() }.call([x.into()]);
    InTopK { side, count: k }.call([x, targets.into()])
}

fn check_count(count: usize, rows: &Rows) -> Checked<()> {
    if count > rows.length() {
        Err(format!("k is {count}, but the axis has {} cells", rows.length()))
    } else {
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Winner {
    pub side: Side,
    pub greatest: bool,
}

impl Composite for Winner {
    fn name(&self) -> &'static str {
        if self.greatest { "argmax" } else { "argmin" }
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        Ok((vec![exactly::<1>(operands)?[0].numeric().passed()], DType::I64.into()))
    }

    fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        Ok(self.side.other_ranks(operands[0]))
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let rows = self.side.rows(&operands[0])?;
        if rows.length() == 0 {
            return Err(format!(
                "it has no cell to choose, since a named axis of `{}` is empty",
                operands[0]
            ));
        }
        Ok(rows.outer_shape(&operands[0]))
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let (rows, x) = (self.side.rows(&shapes[0])?, operands[0]);
        let best = rows.fold(graph, if self.greatest { Fold::Max } else { Fold::Min }, [x], |[x]| x);
        let best = rows.spread(graph, best);
        let first = rows.fold(graph, Fold::Min, [x, best], |[x, best]| {
            let position = rows.position(x);
            (x.eq(best) | x.is_nan()).select(position, x.constant(Scalar::highest(position.dtype())))
        });
        Ok(graph.cast(first, DType::I64))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Argsort {
    pub side: Side,
    /// How many positions to give, if not all.
    pub count: Option<usize>,
    pub descending: bool,
}

impl Composite for Argsort {
    fn name(&self) -> &'static str {
        if self.count.is_some() { "top_k" } else { "sort" }
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        Ok((vec![exactly::<1>(operands)?[0].numeric().passed().arithmetic()], DType::I64.into()))
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let rows = self.side.rows(&operands[0])?;
        let (named, count) = (rows.axis()?, self.count.unwrap_or(rows.length()));
        check_count(count, &rows)?;
        let resize = |(axis, (kind, size))| (kind, if axis == named { count } else { size });
        Ok(shape_of(axes_of(&operands[0]).enumerate().map(resize)))
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let rows = self.side.rows(&shapes[0])?;
        let order = [&rows.across[..], &rows.along].concat();
        let moved: Vec<usize> =
            (0..order.len()).filter_map(|axis| order.iter().position(|&at| at == axis)).collect();
        let keys = graph.view(operands[0], &rows.sizes(&order), Affine::of_loops(&moved));
        let positions = graph.argsort(keys, result.dims()[rows.axis()?], self.descending);
        Ok(graph.view(positions, result.dims(), Affine::of_loops(&order)))
    }
}

/// The cells of each row at the positions that the second operand holds for that row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pick {
    pub side: Side,
}

impl Composite for Pick {
    fn name(&self) -> &'static str {
        "sort"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [x, _] = exactly(operands)?;
        Ok((vec![x.passed(), DType::I64.into()], x.passed()))
    }

    fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        Ok(operands[1])
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let rows = self.side.rows(&operands[0])?;
        let wanted = Rows::new(operands[1].dims(), vec![rows.axis()?]);
        if wanted.dims.len() != rows.dims.len() || wanted.outer() != rows.outer() {
            return Err(format!("the positions, `{}`, do not fit `{}`", operands[1], operands[0]));
        }
        check_count(wanted.length(), &rows).map(|()| operands[1].clone())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let named = self.side.rows(&shapes[0])?.axis()?;
        let index = (0..result.rank()).map(|axis| (axis != named).then(|| Affine::of_loop(axis))).collect();
        Ok(graph.gather(operands[0], index, &[operands[1]], result.dims()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct InTopK {
    pub side: Side,
    pub count: usize,
}

impl Composite for InTopK {
    fn name(&self) -> &'static str {
        "in_top_k"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        let [x, targets] = exactly(operands)?;
        Ok((vec![x.numeric().passed(), position_type(targets, "targets")?], DType::Bool.into()))
    }

    fn ranks(&self, operands: &[Ranks]) -> Checked<Ranks> {
        Ok(self.side.other_ranks(operands[0]))
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let (x, targets) = (&operands[0], &operands[1]);
        let rows = self.side.rows(x)?;
        let result = rows.outer_shape(x);
        if targets.dims() != result.dims() {
            let (wanted, given) = (result.quoted(), targets.quoted());
            return Err(format!(
                "the scores are `{x}`, so the targets must be {wanted}, but they are {given}"
            ));
        }
        check_count(self.count, &rows).map(|()| result)
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let (rows, x) = (self.side.rows(&shapes[0])?, operands[0]);
        let targets = signed_positions(graph, operands[1]);
        let own = rows.pick(graph, x, targets);
        let [own, spread_targets] = [own, targets].map(|of_rows| rows.spread(graph, of_rows));
        let ahead = rows.fold(graph, Fold::Sum, [x, own, spread_targets], |[x, own, target]| {
            let position = rows.position(x);
            let greater = x.gt(own) | (x.is_nan() & !own.is_nan());
            let equal = x.eq(own) | (x.is_nan() & own.is_nan());
            (greater | (equal & position.lt(target.cast(position.dtype())))).cast(position.dtype())
        });
        let is_among = map(graph, result.dims(), [ahead, targets], |[ahead, target]| {
            ahead.lt(self.count as i64) & !target.lt(0)
        });
        Ok(check_labels(graph, is_among, operands[1], rows.length()))
    }
}
