//! The migration of saved programs of version 1, whose values keep the types that they had then.
//!
//! A float number took `f32` when it met any tensor, a body or a primitive. Sums of narrow integers kept their type,
//! and an `einsum` of bools gave `i32` even where it only moved them.

use einfach_kernels::DType;
use einfach_kernels::ir::Scalar;

use crate::error::At;
use crate::node::{Op, Operands, Reduction};
use crate::pointwise::SELECT;
use crate::types::Type;
use crate::{Tensor, clamp};

pub(super) const fn number() -> u32 {
    1
}

/// As [`Tensor::build_at`], with the casts that version 1 made by itself.
pub(super) fn build(op: Op, mut operands: Operands, at: At) -> Tensor {
    let typed = match op {
        Op::Bound(_) | Op::Result(..) => 1..2,
        Op::Body { arguments } => arguments.saturating_add(1)..operands.len(),
        _ => 0..0,
    };
    for operand in operands.get_mut(typed).into_iter().flatten().filter(|operand| operand.ty() == Type::Float)
    {
        *operand = operand.cast(DType::F32);
    }
    let tensor = Tensor::build_at(op, operands, at);
    let (op, operands) = (tensor.op(), &tensor.node().operands);
    let types: Vec<Type> = operands[op.reads(operands.len())].iter().map(Tensor::ty).collect();
    let selects =
        matches!(op, Op::Spec(Reduction::SelectBy, _)) || matches!(op, Op::Pointwise(own) if **own == SELECT);
    let values = match op {
        Op::Primitive(_) => types.get(..1).unwrap_or_default(),
        _ => &types[usize::from(selects)..],
    };
    let common = match op {
        Op::Einmap(_, formula) => formula.check(&types),
        _ => Type::promote_all(values),
    };
    let may_sum = matches!(op, Op::Spec(..) | Op::Einmap(..) | Op::Apply | Op::Primitive(_));
    let took_a_type =
        selects || matches!(op, Op::Primitive(_) | Op::Print(_)) || types.iter().any(|ty| ty.is_typed());
    match (tensor.ty(), common) {
        (Type::Float, _) if took_a_type => tensor.cast(DType::F32),
        (Type::Integer, _) if matches!(op, Op::Print(_)) => tensor.cast(DType::I32),
        (Type::Of(DType::Bool), _) if matches!(op, Op::Spec(Reduction::Einsum | Reduction::SelectBy, _)) => {
            tensor.cast(DType::I32)
        }
        (Type::Of(DType::I32), Ok(Type::Of(DType::Bool))) if op.name() == "take" => tensor.cast(DType::Bool),
        (Type::Of(DType::I32), Ok(Type::Of(narrow)))
            if may_sum && narrow.is_integer() && narrow.size() < 4 =>
        {
            match op {
                Op::Primitive(_) if !matches!(op.name(), "take" | "cumsum" | "product") => tensor,
                // The neutral value is that of the narrow type.
                Op::Spec(
                    Reduction::Tropical
                    | Reduction::TropicalFirst
                    | Reduction::MinPlus
                    | Reduction::MinPlusFirst,
                    _,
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
