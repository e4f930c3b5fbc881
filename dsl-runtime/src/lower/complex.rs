//! Lowering the operations that take or give complex tensors.

use einfach_compiler::graph::cell::map;
use einfach_compiler::graph::{Complex, Id};
use einfach_kernels::DType;

use super::Region;
use crate::error::IntoError;
use crate::tensor::Operation;
use crate::tensor::composite::OnComplex;
use crate::tensor::pointwise::Signature;
use crate::{ErrorKind, Result};

impl Region<'_> {
    /// The array of an operation that has one result, as it lies in memory.
    pub(super) fn real_or_complex(&mut self, at: usize) -> Result<Id> {
        let context = self.context;
        let (operands, is_complex) = (context.reads(at), self.tensor(at).ty().is_complex());
        if !is_complex && !operands.iter().any(|&operand| self.tensor(operand).ty().is_complex()) {
            return self.operation(at, context.held(at));
        }
        let (shape, dtype) = (self.shape(at), context.held(at).real());
        let z = match context.operation(at) {
            Operation::Result(..) | Operation::Print(_) => return self.operation(at, context.held(at)),
            Operation::Pointwise(function) => match function.signature {
                Signature::Part(part) => {
                    let z = self.complex(operands[0], dtype);
                    Complex::new(self.graph.both_parts(z)[part], None)
                }
                _ => {
                    let [real, imag] = [operands[0], operands[1]].map(|operand| {
                        let part = self.cast(operand, dtype);
                        self.broadcast(part, self.shape(operand), shape)
                    });
                    Complex::new(real, Some(imag))
                }
            },
            Operation::Split(_) | Operation::Declare { .. } | Operation::Like(_) | Operation::On(_) => {
                self.complex(operands[0], dtype)
            }
            Operation::Reshape | Operation::Wrap(_) if self.shape(operands[0]).cells() == shape.cells() => {
                let z = self.complex(operands[0], dtype);
                self.graph.reshape_parts(z, shape.dims())
            }
            Operation::Composite(composite) if let OnComplex::Whole(whole) = composite.on_complex() => {
                let (wanted, _) =
                    composite.types(&self.types(operands)).map_err(|e| e.into_error(ErrorKind::Type))?;
                let given = operands
                    .iter()
                    .zip(wanted)
                    .map(|(&x, ty)| self.complex(x, context.holding(at, ty).real()));
                let given = Vec::from_iter(given);
                let shapes = Vec::from_iter(operands.iter().map(|&operand| self.shape(operand).clone()));
                whole
                    .lower_complex(&mut self.graph, &given, &shapes, shape)
                    .map_err(|e| e.into_error(ErrorKind::Shape))?
            }
            _ => {
                let real = self.in_part(Some(0), |this| this.operation(at, dtype))?;
                match self.complex.remove(&at) {
                    // A product makes both parts at once.
                    Some(product) => product,
                    None if is_complex => {
                        Complex::new(real, Some(self.in_part(Some(1), |this| this.operation(at, dtype))?))
                    }
                    None => Complex::new(real, None),
                }
            }
        };
        if !is_complex {
            return Ok(z.real);
        }
        self.complex.insert(at, z);
        Ok(self.graph.interleaved(z))
    }

    pub(super) fn in_part<T>(&mut self, part: Option<usize>, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.part, part);
        let lowered = lower(self);
        self.part = outer;
        lowered
    }

    /// A tensor that has been lowered, with parts of the type `dtype`.
    pub(super) fn complex(&mut self, at: usize, dtype: DType) -> Complex {
        if !self.tensor(at).ty().is_complex() {
            return Complex::new(self.in_part(None, |this| this.cast(at, dtype)), None);
        }
        let rank = self.shape(at).rank();
        let z = *self.complex.entry(at).or_insert_with(|| self.graph.parted(self.ids[&at], rank));
        self.graph.cast_parts(z, dtype)
    }

    /// A tensor in the type `dtype`, if either is complex or an imaginary part is being lowered.
    pub(super) fn complex_cast(&mut self, at: usize, dtype: DType) -> Option<Id> {
        let (is_complex, part) = (self.tensor(at).ty().is_complex(), self.part.filter(|_| dtype.is_float()));
        if is_complex && dtype.is_complex() {
            return Some(self.graph.cast(self.ids[&at], dtype.real()));
        } else if !is_complex && !dtype.is_complex() && part != Some(1) {
            return None;
        }
        let z = self.complex(at, if dtype == DType::Bool { self.context.held(at) } else { dtype }.real());
        let parts = self.graph.both_parts(z);
        Some(match dtype {
            DType::Bool => {
                let dims = self.shape(at).dims();
                map(&mut self.graph, dims, parts, |[real, imag]| real.ne(0) | imag.ne(0))
            }
            _ if dtype.is_complex() => self.graph.interleaved(z),
            _ => parts[part.unwrap_or(0)],
        })
    }
}
