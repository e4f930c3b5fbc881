//! Softmax and its logarithm.

use einfach_kernels::ir::Fold;
use einfach_shape_inference::{Shape, Spec};

use super::attempt;
use super::rows::{Rows, Side};
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Types, one_operand};
use crate::{IntoSpec, Tensor};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id};

/// eˣ, scaled to sum to 1 along the labels that `side` names. A row that is all −∞ gives zeros.
///
/// ```
/// # use einfach::prelude::*;
/// let scores = Tensor::from_vec(vec![1.0, 1.0, 5.0, f32::NEG_INFINITY], [2, 2]);
/// assert_eq!(softmax("_, v", scores).to_vec::<f32>()?, [0.5, 0.5, 1.0, 0.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn softmax(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Softmax { side: attempt!(Side::new(side, None)), log: false }.call([x.into()])
}

/// The logarithm of [`softmax`], which stays finite where that rounds to 0.
///
/// ```
/// # use einfach::prelude::*;
/// assert_eq!(log_softmax("v", [0.0f32, -200.0]).to_vec::<f32>()?, [0.0, -200.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
#[track_caller]
pub fn log_softmax(side: impl IntoSpec, x: impl Into<Tensor>) -> Tensor {
    Softmax { side: attempt!(Side::new(side, None)), log: true }.call([x.into()])
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Softmax {
    pub side: Side,
    pub log: bool,
}

impl Composite for Softmax {
    fn name(&self) -> &'static str {
        if self.log { "log_softmax" } else { "softmax" }
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, Type::floating)
    }

    fn spec(&self) -> Option<&Spec> {
        Some(self.side.spec())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let (rows, dtype) = (self.side.rows(&shapes[0])?, graph.dtype(operands[0]));
        let x = graph.widen(operands[0]);
        let result = Exponentials::new(graph, &rows, x);
        let result =
            if self.log { result.log_softmax(graph, &rows, x) } else { result.softmax(graph, &rows) };
        Ok(graph.cast(result, dtype))
    }
}

/// The exponentials of rows that are shifted so that none overflows.
pub(super) struct Exponentials {
    /// For each row, its greatest cell, or 0 if that is −∞. It cancels out, so it has no gradient.
    pub shift: Id,
    /// e to the power of each cell less its row's shift.
    pub cells: Id,
    /// For each row, their sum.
    pub total: Id,
}

impl Exponentials {
    pub fn new(graph: &mut Graph, rows: &Rows, x: Id) -> Exponentials {
        let fixed = graph.stop_gradient(x);
        let greatest = rows.fold(graph, Fold::Max, [fixed], |[x]| x);
        let shift = map(graph, &rows.outer(), [greatest], |[top]| top.unless(top.eq(f64::NEG_INFINITY), 0));
        let spread = rows.spread(graph, shift);
        let cells = map(graph, &rows.dims, [x, spread], |[x, shift]| (x - shift).exp());
        Exponentials { shift, cells, total: rows.fold(graph, Fold::Sum, [cells], |[cell]| cell) }
    }

    fn softmax(&self, graph: &mut Graph, rows: &Rows) -> Id {
        let scale = map(graph, &rows.outer(), [self.total], |[total]| 1.0 / total.unless(total.eq(0), 1));
        let scale = rows.spread(graph, scale);
        map(graph, &rows.dims, [self.cells, scale], |[cell, scale]| cell * scale)
    }

    pub fn log_softmax(&self, graph: &mut Graph, rows: &Rows, x: Id) -> Id {
        let log = map(graph, &rows.outer(), [self.total], |[total]| total.unless(total.eq(0), 1).log());
        let [shift, log] = [self.shift, log].map(|of_rows| rows.spread(graph, of_rows));
        map(graph, &rows.dims, [x, shift, log], |[x, shift, log]| (x - shift) - log)
    }
}
