//! Logits, made ready for a draw.

use einfach_kernels::ir::Fold;
use einfach_shape_inference::{Shape, Spec};

use crate::ops::composite::rows::Side;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, Types, one_operand};
use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Graph, Id};

/// Each logit less the greatest of its row, so that noise of the size of 1 is not lost beside it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Odds {
    pub side: Side,
}

impl Composite for Odds {
    fn name(&self) -> &'static str {
        "categorical"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, |ty| ty.floating().arithmetic())
    }

    fn spec(&self) -> Option<&Spec> {
        Some(self.side.spec())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], _: &Shape) -> Checked<Id> {
        let (rows, logits) = (self.side.rows(&shapes[0])?, operands[0]);
        let greatest = rows.fold(graph, Fold::Max, [logits], |[logit]| logit);
        let is_bad = map(graph, &rows.outer(), [greatest], |[top]| !top.gt(f64::NEG_INFINITY));
        let message = "`categorical` has nothing to draw from a row whose greatest logit is {}";
        let greatest = graph.check(greatest, is_bad, greatest, message);
        let greatest = rows.spread(graph, greatest);
        Ok(map(graph, &rows.dims, [logits, greatest], |[logit, top]| (logit - top).unless(logit.eq(top), 0)))
    }
}
