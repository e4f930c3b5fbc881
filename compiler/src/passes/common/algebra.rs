//! Building terms with constants folded, identities applied and equal steps shared.
//!
//! No rule changes how a value rounds: the gradient of a max compares sums that it computes again with those of
//! the forward pass, in kernels that are fused differently.

use einfach_kernels::ir::{Affine, Binary, Op, Scalar, Term, Val};
use einfach_kernels::{DType, reference};

/// How far back a step looks for its equal. It keeps a long function of cells linear.
const WINDOW: usize = 512;

/// Copies `source` into `term`, with its indices and reads replaced, and returns where each value went.
pub fn splice(
    term: &mut Term,
    source: &Term,
    index: impl Fn(&Affine) -> Affine,
    mut read: impl FnMut(&mut Term, usize) -> Val,
) -> Vec<Val> {
    let mut moved: Vec<Val> = Vec::with_capacity(source.instrs.len());
    for instr in &source.instrs {
        moved.push(match &instr.op {
            Op::Read(number) => read(term, *number),
            &Op::Lookup { read: table, axis, position } => {
                let first = read(term, table);
                let &Op::Read(read) = term.op(first) else { unreachable!("a table is in memory") };
                add(term, Op::Lookup { read, axis, position: moved[position.0] }, instr.dtype)
            }
            Op::Index(expression) => add(term, Op::Index(index(expression)), instr.dtype),
            op => add(term, op.map_operands(|operand| moved[operand.0]), instr.dtype),
        });
    }
    moved
}

/// The position of `item` in `items`, where it is appended if it is new.
pub fn intern<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|known| *known == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// A value of `term` that equals this step.
pub fn add(term: &mut Term, op: Op, dtype: DType) -> Val {
    if let Some(simpler) = rewrite(term, &op, dtype) {
        return simpler;
    }
    let mut recent = term.instrs.iter().enumerate().rev().take(WINDOW);
    match recent.find(|(_, known)| known.op == op && known.dtype == dtype) {
        Some((position, _)) => Val(position),
        None => term.push(op, dtype),
    }
}

pub fn constant(term: &mut Term, scalar: Scalar) -> Val {
    add(term, Op::Const(scalar), scalar.dtype)
}

pub fn times(term: &mut Term, a: Val, b: Val) -> Val {
    add(term, Op::Binary(Binary::Mul, a, b), term.dtype(a))
}

/// A simpler value that equals this step, if there is one.
pub fn rewrite(term: &mut Term, op: &Op, dtype: DType) -> Option<Val> {
    if op.is_function() && op.operands().all(|operand| term.as_const(operand).is_some()) {
        let folded =
            reference::apply(op, dtype, |operand| term.as_const(operand).expect("all are constants"));
        return Some(constant(term, folded));
    }
    match *op {
        Op::Index(ref index) if index.terms().is_empty() => {
            Some(constant(term, Scalar::from_i128(dtype, index.offset.into())))
        }
        Op::Cast(x) if term.dtype(x) == dtype => Some(x),
        Op::Cast(x) => match *term.op(x) {
            // Widening a float loses nothing.
            Op::Cast(narrow) if term.dtype(narrow) == dtype && widens(dtype, term.dtype(x)) => Some(narrow),
            // f64 has over twice the digits of f32, so one such step on values of f32 rounds alike in either.
            Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul | Binary::Div), a, b)
                if (term.dtype(x), dtype) == (DType::F64, DType::F32) =>
            {
                let [a, b] =
                    [as_single(term, a)?, as_single(term, b)?].map(|exact| add(term, Op::Cast(exact), dtype));
                Some(add(term, Op::Binary(op, a, b), dtype))
            }
            // A choice between numbers needs no wider type than what it meets.
            Op::Select(condition, a, b)
                if term.as_const(a).and(term.as_const(b)).is_some() && dtype.arithmetic() == dtype =>
            {
                let [a, b] = [a, b].map(|number| add(term, Op::Cast(number), dtype));
                Some(add(term, Op::Select(condition, a, b), dtype))
            }
            _ => None,
        },
        Op::Select(_, then, otherwise) if then == otherwise => Some(then),
        Op::Select(condition, then, otherwise) => {
            Some(if term.as_const(condition)?.bits != 0 { then } else { otherwise })
        }
        Op::Binary(op, a, b) => rewrite_binary(term, op, a, b, dtype),
        _ => None,
    }
}

/// A value that equals this one, and that `f32` holds exactly.
fn as_single(term: &Term, value: Val) -> Option<Val> {
    match *term.op(value) {
        Op::Const(number) => (number.cast(DType::F32).cast(number.dtype) == number).then_some(value),
        Op::Cast(narrow) => (term.dtype(narrow).size() < 4).then_some(narrow),
        _ => None,
    }
}

fn widens(from: DType, to: DType) -> bool {
    from.is_float() && to.is_float() && from.size() < to.size()
}

fn rewrite_binary(term: &mut Term, op: Binary, a: Val, b: Val, dtype: DType) -> Option<Val> {
    let [first, second] = [a, b].map(|value| term.as_const(value).map(Scalar::to_f64));
    // Adding +0 turns −0 into +0.
    let adds_nothing = |summand: f64| summand == 0.0 && (summand.is_sign_negative() || !dtype.is_float());
    match (op, first, second) {
        (Binary::Add, _, Some(summand)) if adds_nothing(summand) => Some(a),
        (Binary::Add, Some(summand), _) if adds_nothing(summand) => Some(b),
        (Binary::Sub, _, Some(subtrahend)) if adds_nothing(-subtrahend) => Some(a),
        (Binary::Mul | Binary::Div | Binary::Pow, _, Some(1.0)) | (Binary::MulOrZero, Some(0.0), _) => {
            Some(a)
        }
        (Binary::Shl | Binary::Shr, _, Some(0.0)) => Some(a),
        (Binary::Mul, Some(1.0), _) => Some(b),
        (Binary::MulOrZero, Some(_), _) => Some(times(term, a, b)),
        (Binary::MulOrZero, _, Some(slope)) if slope.is_finite() => Some(times(term, a, b)),
        (Binary::Pow, _, Some(2.0)) => Some(times(term, a, a)),
        (Binary::Div, _, Some(divisor)) if dtype.is_float() && has_exact_inverse(divisor) => {
            let inverse = constant(term, Scalar::from_f64(dtype, 1.0 / divisor));
            Some(times(term, a, inverse))
        }
        // A mask stays a comparison of two indices when its diagonal is shifted.
        (Binary::Add | Binary::Sub, _, Some(shift)) if shift.abs() < f64::from(i32::MAX) => {
            match term.op(a) {
                Op::Index(index) => {
                    let shifted =
                        index.clone() + if op == Binary::Add { shift as i64 } else { -shift as i64 };
                    Some(add(term, Op::Index(shifted), dtype))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// Whether this is a power of two, well within the range of `f32`.
fn has_exact_inverse(divisor: f64) -> bool {
    divisor.to_bits() << 12 == 0 && (1e-30..1e30).contains(&divisor.abs())
}
