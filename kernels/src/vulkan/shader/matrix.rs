//! Cooperative matrices: small matrices that a subgroup holds and multiplies together.

use spirv::{CooperativeMatrixLayout, CooperativeMatrixUse, Op, Scope, Word};

use super::{Shader, Shared, Ty, Type, Value};
use crate::vulkan::limits::MatrixShape;

/// The part that a matrix has in `sum + left × right`. The factors are `f16`, and the sum is `f32`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Left,
    Right,
    Sum,
}

impl Shader<'_> {
    /// A sum that is all zeros.
    pub fn zero_matrix(&self, shape: MatrixShape) -> Value<'_> {
        let zero = self.constant(Ty::F32, 0).id;
        self.compute(Op::CompositeConstruct, self.declare_matrix(shape, Role::Sum), Ty::F32, vec![zero])
    }

    fn declare_matrix(&self, MatrixShape { m, n, k }: MatrixShape, role: Role) -> Word {
        let (ty, rows, columns, usage) = match role {
            Role::Left => (Ty::F16, m, k, CooperativeMatrixUse::MatrixAKHR),
            Role::Right => (Ty::F16, k, n, CooperativeMatrixUse::MatrixBKHR),
            Role::Sum => (Ty::F32, m, n, CooperativeMatrixUse::MatrixAccumulatorKHR),
        };
        let component = self.declare_values(ty, 1);
        let [scope, rows, columns, usage] =
            [Scope::Subgroup as usize, rows, columns, usage as usize].map(|number| self.uint(number).id);
        self.declare(Type::Matrix([component, scope, rows, columns, usage]))
    }
}

impl<'s> Shared<'s> {
    /// A factor that starts at an element, with `stride` elements from one run of its cells to the next.
    pub fn load_factor(
        self,
        shape: MatrixShape,
        role: Role,
        start: Value<'s>,
        stride: usize,
        runs_along_depth: bool,
    ) -> Value<'s> {
        let shader = self.shader;
        let layout = match (role == Role::Left) == runs_along_depth {
            true => CooperativeMatrixLayout::RowMajorKHR,
            false => CooperativeMatrixLayout::ColumnMajorKHR,
        };
        let [layout, stride] = [layout as usize, stride].map(|number| shader.uint(number).id);
        let operands = vec![self.pointer(start), layout, stride, self.access()];
        shader.compute(Op::CooperativeMatrixLoadKHR, shader.declare_matrix(shape, role), Ty::F16, operands)
    }

    /// Writes a sum from an element on, with `stride` elements from row to row.
    pub fn store_sum(self, start: Value<'s>, stride: usize, sum: Value<'s>) {
        let layout = CooperativeMatrixLayout::RowMajorKHR;
        let [layout, stride] = [layout as usize, stride].map(|number| self.shader.uint(number).id);
        let operands = vec![self.pointer(start), sum.id, layout, stride, self.access()];
        self.shader.perform(Op::CooperativeMatrixStoreKHR, operands);
    }
}

impl<'s> Value<'s> {
    /// This sum plus the product of two matrices.
    pub fn add_product(self, left: Value<'s>, right: Value<'s>) -> Value<'s> {
        let operands = vec![left.id, right.id, self.id];
        self.shader.compute(Op::CooperativeMatrixMulAddKHR, self.type_id, self.ty, operands)
    }
}
