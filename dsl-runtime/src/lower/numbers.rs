//! The types that hold what has none yet, and its conversion where it meets a tensor.

use einfach_kernels::DType;
use einfach_kernels::ir::Scalar;

use super::{Context, Region, fitted};
use crate::tensor::Operation;
use crate::tensor::{Type, misfit};
use einfach_compiler::graph::Id;

/// What a tensor is made of.
#[derive(Clone, Copy, Default)]
pub(super) struct Makeup {
    /// Whether it is a scalar that the compiler computes, so that no device needs its type.
    is_constant: bool,
    /// Whether it is an integer that follows from the size of an axis.
    pub is_size: bool,
}

impl Context<'_> {
    pub(super) fn find_makeups(&mut self) {
        for (at, tensor) in self.listing.tensors.iter().enumerate() {
            let mut parts = self.reads(at).iter().map(|&operand| self.makeups[operand]);
            let is_size = matches!(tensor.operation(), Operation::Size { .. })
                || parts.clone().any(|part| part.is_size);
            let folds = matches!(
                tensor.operation(),
                Operation::Number(_)
                    | Operation::Size { .. }
                    | Operation::Pointwise(_)
                    | Operation::Declare { .. }
                    | Operation::Like(_)
                    | Operation::StopGradient
            );
            let is_constant =
                folds && !self.given[at] && !self.is_target[at] && parts.all(|part| part.is_constant);
            self.makeups.push(Makeup { is_constant, is_size: is_size && tensor.ty() == Type::Integer });
        }
    }

    /// The type that holds a value of `ty` in the work of the tensor `at`.
    pub(super) fn holding(&self, at: usize, ty: Type) -> DType {
        if self.makeups[at].is_constant { ty.held() } else { ty.held_on(self.device) }
    }

    /// The type that holds a tensor.
    pub(super) fn held(&self, at: usize) -> DType {
        self.holding(at, self.listing.tensors[at].ty())
    }
}

impl Region<'_> {
    /// A tensor that has been lowered, as Rust's `as` converts it.
    pub(super) fn wrapping_cast(&mut self, at: usize, dtype: DType) -> Id {
        if let Some(cast) = self.complex_cast(at, dtype) {
            return cast;
        }
        match self.context.literal(at) {
            Some(number) => self.graph.fill(number.to_scalar(dtype), &[]),
            None => self.graph.cast(self.ids[&at], dtype),
        }
    }

    /// A tensor that has been lowered, in the given type. An integer that has none must fit.
    pub(super) fn cast(&mut self, at: usize, dtype: DType) -> Id {
        match self.context.literal(at) {
            Some(number) if number.check_fits(dtype).is_err() => {
                let [cell, always] =
                    [dtype, DType::Bool].map(|dtype| self.graph.fill(Scalar::highest(dtype), &[]));
                self.graph.check(cell, always, cell, misfit(dtype).replace("{}", &number.to_string()))
            }
            None if self.tensor(at).ty() == Type::Integer && dtype.is_integer() => {
                fitted(&mut self.graph, self.ids[&at], dtype)
            }
            _ => self.wrapping_cast(at, dtype),
        }
    }

    /// A tensor that has been lowered, with a number at its full precision.
    pub(super) fn held(&mut self, at: usize) -> Id {
        if self.context.part(at).is_some() { self.ids[&at] } else { self.cast(at, self.context.held(at)) }
    }

    /// Tensors that have been lowered, in the types that a body takes.
    pub(super) fn passed(&mut self, tensors: &[usize]) -> Vec<Id> {
        let device = self.context.device;
        tensors.iter().map(|&at| self.cast(at, self.tensor(at).ty().passed().held_on(device))).collect()
    }
}
