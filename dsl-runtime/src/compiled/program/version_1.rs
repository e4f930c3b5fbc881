//! The migration of saved programs of version 1, whose values keep the types that they had then.
//!
//! A float number took `f32` when it met any tensor, a body or a composite. Sums of narrow integers kept their type,
//! and an `einsum` of bools gave `i32` even where it only moved them.

use einfach_kernels::DType;
use einfach_kernels::ir::Scalar;

use crate::error::At;
use crate::tensor::Type;
use crate::tensor::pointwise::SELECT;
use crate::tensor::{Operands, Operation, Reduction};
use crate::{Tensor, clamp};

/// As [`Tensor::build_at`], with the casts that version 1 made by itself.
pub(super) fn build(operation: Operation, mut operands: Operands, at: At) -> Tensor {
    let typed = match operation {
        Operation::Bound(_) | Operation::Result(..) => 1..2,
        Operation::Body { arguments } => arguments.saturating_add(1)..operands.len(),
        _ => 0..0,
    };
    for operand in operands.get_mut(typed).into_iter().flatten().filter(|operand| operand.ty() == Type::Float)
    {
        *operand = operand.cast(DType::F32);
    }
    let tensor = Tensor::build_at(operation, operands, at);
    let (operation, operands) = (tensor.operation(), &tensor.node().operands);
    let types: Vec<Type> = operands[operation.reads(operands.len())].iter().map(Tensor::ty).collect();
    let selects = matches!(operation, Operation::Spec(Reduction::SelectBy, ..))
        || matches!(operation, Operation::Pointwise(own) if **own == SELECT);
    let values = match operation {
        Operation::Composite(_) => types.get(..1).unwrap_or_default(),
        _ => &types[usize::from(selects)..],
    };
    let common = match operation {
        Operation::Einmap(_, expression) => expression.check(&types),
        _ => Type::promote_all(values),
    };
    let may_sum = matches!(
        operation,
        Operation::Spec(..) | Operation::Einmap(..) | Operation::Apply | Operation::Composite(_)
    );
    let took_a_type = selects
        || matches!(operation, Operation::Composite(_) | Operation::Print(_))
        || types.iter().any(|ty| ty.is_typed());
    match (tensor.ty(), common) {
        (Type::Float, _) if took_a_type => tensor.cast(DType::F32),
        (Type::Integer, _) if matches!(operation, Operation::Print(_)) => tensor.cast(DType::I32),
        (Type::Of(DType::Bool), _)
            if matches!(operation, Operation::Spec(Reduction::Einsum | Reduction::SelectBy, ..)) =>
        {
            tensor.cast(DType::I32)
        }
        (Type::Of(DType::I32), Ok(Type::Of(DType::Bool))) if operation.name() == "take" => {
            tensor.cast(DType::Bool)
        }
        (Type::Of(DType::I32), Ok(Type::Of(narrow)))
            if may_sum && narrow.is_integer() && narrow.size() < 4 =>
        {
            match operation {
                Operation::Composite(_) if !matches!(operation.name(), "take" | "cumsum" | "product") => {
                    tensor
                }
                // The neutral value is that of the narrow type.
                Operation::Spec(
                    Reduction::Tropical
                    | Reduction::TropicalFirst
                    | Reduction::MinPlus
                    | Reduction::MinPlusFirst,
                    ..,
                ) => {
                    let [least, greatest] =
                        [Scalar::lowest(narrow), Scalar::highest(narrow)].map(|end| end.to_i128() as i64);
                    clamp(tensor, least, greatest).cast(narrow)
                }
                _ => tensor.cast(narrow),
            }
        }
        _ => tensor,
    }
}
