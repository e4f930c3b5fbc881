//! The typing rules of terms.

use super::Checked;
use crate::DType;
use crate::Error::InvalidPlan;
use crate::ir::{Access, Affine, Binary, Instr, Op, Term, Unary};

/// Checks that each step uses only earlier ones, of the types that it takes.
pub(super) fn check(term: &Term, reads: &[Access], index: impl Fn(&Affine) -> Checked) -> Checked {
    for (position, instr) in term.instrs.iter().enumerate() {
        if let Op::Index(expression) = &instr.op {
            index(expression)?;
        }
        if instr.op.operands().any(|operand| operand.0 >= position) {
            return Err(InvalidPlan(format!("v{position} uses a value that does not stand before it")));
        }
        if !well_typed(term, reads, instr) {
            let operands: Vec<DType> = instr.op.operands().map(|operand| term.dtype(operand)).collect();
            return Err(InvalidPlan(format!(
                "v{position}, {:?} from {operands:?} to {}, is ill-typed",
                instr.op, instr.dtype
            )));
        }
    }
    Ok(())
}

fn well_typed(term: &Term, reads: &[Access], &Instr { ref op, dtype }: &Instr) -> bool {
    if dtype.is_complex() {
        return false;
    }
    let computes = |dtype: DType| dtype == dtype.arithmetic();
    let uniform = computes(dtype) && op.operands().all(|operand| term.dtype(operand) == dtype);
    match *op {
        Op::Read(read) => reads.get(read).is_some_and(|read| read.view.dtype == dtype),
        Op::Lookup { read, axis, position } => reads.get(read).is_some_and(|Access { view, index }| {
            view.dtype == dtype
                && index.get(axis) == Some(&Affine::default())
                && (1..=Op::LONGEST_LOOKUP).contains(&view.dims[axis])
                && matches!(term.dtype(position), DType::I32 | DType::I64)
        }),
        Op::Const(scalar) => {
            let width = if dtype == DType::Bool { 1 } else { 8 * dtype.size() };
            scalar.dtype == dtype && u128::from(scalar.bits) >> width == 0
        }
        Op::Index(_) => dtype.is_integer() && dtype.size() >= 4,
        Op::Unary(Unary::Neg | Unary::Abs, _) => uniform && dtype != DType::Bool,
        Op::Unary(Unary::Not, _) => uniform && !dtype.is_float(),
        Op::Unary(..) | Op::Fma(..) => uniform && dtype.is_float(),
        Op::Binary(op, ..) => uniform && takes(op, dtype),
        Op::Compare(_, a, b) => {
            dtype == DType::Bool && term.dtype(a) == term.dtype(b) && computes(term.dtype(a))
        }
        Op::Select(condition, a, b) => {
            computes(dtype) && [condition, a, b].map(|value| term.dtype(value)) == [DType::Bool, dtype, dtype]
        }
        Op::Cast(_) => true,
        Op::Bitcast(a) => dtype.size() >= 4 && term.dtype(a).size() == dtype.size(),
    }
}

fn takes(op: Binary, dtype: DType) -> bool {
    match op {
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Rem => dtype != DType::Bool,
        Binary::MulOrZero | Binary::Pow => dtype.is_float(),
        Binary::Max | Binary::Min => true,
        Binary::And | Binary::Or | Binary::Xor => !dtype.is_float(),
        Binary::Shl | Binary::Shr => dtype.is_integer(),
        Binary::MulHigh => dtype == DType::U32,
    }
}
