//! The offsets of slices and the positions in specs, which change what is read and no shape.

use std::hash::{Hash, Hasher};

use einfach_shape_inference::syntax::{Axis, Form};
use einfach_shape_inference::{Kind, Shape, Spec};
use smallvec::SmallVec;

use super::expression::Step;
use super::{Known, Operation, Reduction};
use crate::Tensor;

pub(crate) type Offsets = SmallVec<[usize; 4]>;

/// The position that an axis of an operand names. Position 0 has a say in inference, so it does not count.
fn position(spec: &Spec, axis: &Axis) -> Option<usize> {
    if let Form::Fixed(number) = axis.0 { spec.value(number).filter(|&position| position > 0) } else { None }
}

/// The operand, the dimension in memory and the value of each position in a spec.
pub(crate) fn positions<'a>(
    spec: &Spec,
    shapes: impl IntoIterator<Item = &'a Shape>,
) -> SmallVec<[(usize, usize, usize); 4]> {
    let mut found = SmallVec::new();
    for (operand, shape) in shapes.into_iter().enumerate() {
        for kind in Kind::IN_MEMORY {
            let (row, axes) = (spec.row(operand, kind), shape.axes(kind));
            let variable = row.iter().position(|axis| matches!(axis.0, Form::Row(_))).unwrap_or(row.len());
            for (written, axis) in row.iter().enumerate() {
                let Some(position) = position(spec, axis) else { continue };
                let dimension =
                    if written < variable { axes.start + written } else { axes.end + written - row.len() };
                found.push((operand, dimension, position));
            }
        }
    }
    found
}

impl Tensor {
    /// Whether its operation has [`offsets`](Operation::offsets).
    pub(crate) fn has_offsets(&self) -> bool {
        match self.operation() {
            Operation::Composite(composite) => composite.shifted().is_some(),
            Operation::Spec(Reduction::Concat | Reduction::SelectBy, ..) => false,
            // A position may size an open operand.
            Operation::Spec(_, spec, _) if *self.known() != Known::Open => {
                spec.operand_axes().iter().any(|axis| position(spec, axis).is_some())
            }
            _ => false,
        }
    }

    /// Hashes its operation without the values of its numbers and offsets.
    pub(crate) fn hash_form(&self, state: &mut impl Hasher) {
        let operation = self.operation();
        std::mem::discriminant(operation).hash(state);
        match operation {
            Operation::Number(number) => number.ty().hash(state),
            Operation::Composite(composite) => match composite.shifted() {
                Some(shifted) => {
                    composite.name().hash(state);
                    shifted.hash_form(state);
                }
                None => composite.hash(state),
            },
            Operation::Spec(reduction, spec, choices) if self.has_offsets() => {
                (true, reduction, choices).hash(state);
                spec.hash_without_positions(state);
            }
            Operation::Spec(reduction, spec, choices) => (false, reduction, spec, choices).hash(state),
            Operation::Einmap(spec, expression) => {
                (spec, expression.0.len()).hash(state);
                for step in &*expression.0 {
                    match step {
                        Step::Number(number) => (true, number.ty()).hash(state),
                        _ => (false, step).hash(state),
                    }
                }
            }
            _ => operation.hash(state),
        }
    }
}

impl Operation {
    /// Where it starts to read or write along each axis that may differ, unless one is out of range.
    pub fn offsets(&self, operands: &[Shape]) -> Option<Offsets> {
        match self {
            Operation::Composite(composite) => composite.shifted()?.offsets(&operands[0]),
            Operation::Spec(_, spec, _) => positions(spec, operands)
                .into_iter()
                .map(|(operand, axis, position)| {
                    (position < operands[operand].dims()[axis]).then_some(position)
                })
                .collect(),
            _ => None,
        }
    }
}
