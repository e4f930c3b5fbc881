//! Cooperative matrices: small matrices that a subgroup holds and multiplies together.

use spirv::{
    CooperativeMatrixLayout, CooperativeMatrixOperands as Operands, CooperativeMatrixUse, Op, Scope, Word,
};

use super::{Section, Shader, Shared, Ty, Type, Value};
use crate::DType;
use crate::vulkan::limits::MatrixShape;

/// The part that a matrix has in `sum + left × right`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Left,
    Right,
    Sum,
}

impl Shader<'_> {
    /// A sum that is all zeros.
    pub fn zero_matrix(&self, shape: MatrixShape) -> Value<'_> {
        let type_id = self.declare_matrix(shape, Role::Sum);
        let id = self.state.borrow_mut().module.define(
            Section::Declarations,
            Op::ConstantNull,
            Some(type_id),
            &[],
        );
        Value {
            shader: self,
            id,
            type_id,
            ty: if shape.sum().is_float() { Ty::F32 } else { Ty::U32 },
            known: None,
        }
    }

    fn declare_matrix(&self, shape @ MatrixShape { m, n, k, factors }: MatrixShape, role: Role) -> Word {
        let (dtype, rows, columns, usage) = match role {
            Role::Left => (factors[0], m, k, CooperativeMatrixUse::MatrixAKHR),
            Role::Right => (factors[1], k, n, CooperativeMatrixUse::MatrixBKHR),
            Role::Sum => (shape.sum(), m, n, CooperativeMatrixUse::MatrixAccumulatorKHR),
        };
        let component = self.declare(match dtype {
            DType::F16 => Type::Scalar(Ty::F16),
            DType::BF16 => Type::Bfloat16,
            DType::F32 => Type::Scalar(Ty::F32),
            DType::U8 => Type::Scalar(Ty::U8),
            DType::U32 => Type::Scalar(Ty::U32),
            _ => Type::Signed(8 * dtype.size() as Word),
        });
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
        shader.compute(Op::CooperativeMatrixLoadKHR, shader.declare_matrix(shape, role), self.ty, operands)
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
    pub fn add_product(self, shape: MatrixShape, left: Value<'s>, right: Value<'s>) -> Value<'s> {
        let signs = [
            (shape.factors[0], Operands::MATRIX_A_SIGNED_COMPONENTS_KHR),
            (shape.factors[1], Operands::MATRIX_B_SIGNED_COMPONENTS_KHR),
            (
                shape.sum(),
                Operands::MATRIX_C_SIGNED_COMPONENTS_KHR | Operands::MATRIX_RESULT_SIGNED_COMPONENTS_KHR,
            ),
        ];
        let signs =
            Operands::from_iter(signs.into_iter().filter(|it| it.0.is_signed_integer()).map(|it| it.1));
        let operands = vec![left.id, right.id, self.id, signs.bits()];
        self.shader.compute(Op::CooperativeMatrixMulAddKHR, self.type_id, self.ty, operands)
    }
}
