//! The two ways to make a tensor of a known shape. Unlike open tensors, they never need the solver.

use einfach_kernels::ir::Affine;
use einfach_shape_inference::{Shape, ShapeRules, Space};

use crate::DType;
use crate::tensor::Type;
use crate::tensor::composite::{Checked, Composite, OnComplex, Ranks, Types, exactly, one_operand, ranks_of};
use einfach_compiler::graph::{Graph, Id};

/// Its operand, broadcast to a shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fill {
    pub shape: Shape,
}

impl Composite for Fill {
    fn name(&self) -> &'static str {
        "full"
    }

    fn is_broadcast(&self) -> bool {
        true
    }

    fn on_complex(&self) -> OnComplex<'_> {
        OnComplex::ByParts
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        one_operand(operands, |ty| ty)
    }

    fn ranks(&self, _: &[Ranks]) -> Checked<Ranks> {
        Ok(ranks_of(&self.shape))
    }

    fn shape(&self, operands: &[Shape]) -> Checked<Shape> {
        let (value, shape) = (&operands[0], &self.shape);
        if value.rank() > 0 && shape.broadcast(value).as_ref() != Ok(shape) {
            return Err(format!("the value is `{value}`, and does not broadcast to {}", shape.quoted()));
        }
        Ok(shape.clone())
    }

    fn lower(&self, graph: &mut Graph, operands: &[Id], shapes: &[Shape], result: &Shape) -> Checked<Id> {
        let mut space = crate::lower::space(&Space::pointwise(&[&shapes[0]], result), result.dims());
        Ok(graph.view(operands[0], result.dims(), space.operands.swap_remove(0)))
    }
}

/// The row-major position of each cell of a shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Enumerate {
    pub shape: Shape,
    pub dtype: DType,
}

impl Composite for Enumerate {
    fn name(&self) -> &'static str {
        "range"
    }

    fn types(&self, operands: &[Type]) -> Checked<Types> {
        match self.dtype {
            DType::I32 | DType::I64 => exactly::<0>(operands).map(|_| (Vec::new(), self.dtype.into())),
            other => Err(format!("it counts in i32 or i64, not {other}")),
        }
    }

    fn ranks(&self, _: &[Ranks]) -> Checked<Ranks> {
        Ok(ranks_of(&self.shape))
    }

    fn shape(&self, _: &[Shape]) -> Checked<Shape> {
        Ok(self.shape.clone())
    }

    fn lower(&self, graph: &mut Graph, _: &[Id], _: &[Shape], result: &Shape) -> Checked<Id> {
        let position = Affine::row_major(&Affine::identity(result.rank()), result.dims());
        Ok(graph.map(result.dims(), &[], |term, _| term.index(position, self.dtype)))
    }
}
