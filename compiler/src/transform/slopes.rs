//! The table of derivatives of scalar operations.

use std::f64::consts::FRAC_2_SQRT_PI;

use einfach_kernels::ir::{Binary, Compare, Op, Term, Unary, Val};

/// Appends the reverse-mode derivative of `root`, whose cotangent is `seed`, and returns each read's cotangent.
///
/// `known` stands for the value of `root`, which is cheaper to read than to compute again. Cotangents of half
/// precision stay in `f32`.
pub(super) fn pull_back(term: &mut Term, root: Val, known: Val, seed: Val, reads: usize) -> Vec<Option<Val>> {
    let (mut cotangents, mut of_reads) = (vec![None; root.0 + 1], vec![None; reads]);
    cotangents[root.0] = Some(seed);
    for value in (0..=root.0).rev().map(Val) {
        let Some(cotangent) = cotangents[value.0] else { continue };
        let op = term.op(value).clone();
        if let Op::Read(read) = op {
            accumulate(term, &mut of_reads[read], cotangent);
        }
        let result = if value == root { known } else { value };
        for (position, operand) in op.operands().enumerate() {
            if term.dtype(operand).is_float()
                && term.as_const(operand).is_none()
                && let Some(part) = chain(term, &op, position, result, cotangent)
            {
                accumulate(term, &mut cotangents[operand.0], part);
            }
        }
    }
    of_reads
}

fn accumulate(term: &mut Term, total: &mut Option<Val>, part: Val) {
    *total = Some(total.map_or(part, |total| term.binary(Binary::Add, total, part)));
}

/// The cotangent of one operand. A zero cotangent stays zero whatever the slope, so a branch not taken adds no NaN.
fn chain(term: &mut Term, op: &Op, position: usize, result: Val, cotangent: Val) -> Option<Val> {
    let zero = term.number(cotangent, 0.0);
    let slope = match (op, position) {
        (
            Op::Read(_) | Op::Lookup { .. } | Op::Const(_) | Op::Index(_) | Op::Compare(..) | Op::Bitcast(_),
            _,
        ) => return None,
        (&Op::Cast(x), _) => return Some(term.cast(cotangent, term.dtype(x).arithmetic())),
        (&Op::Select(condition, ..), 1) => return Some(term.select(condition, cotangent, zero)),
        (&Op::Select(condition, ..), _) => return Some(term.select(condition, zero, cotangent)),
        (&Op::Fma(_, other, _), 0) | (&Op::Fma(other, ..), 1) => other,
        (Op::Fma(..), _) => return Some(cotangent),
        (Op::Unary(Unary::Neg, _), _) => return Some(term.unary(Unary::Neg, cotangent)),
        (&Op::Unary(op, x), _) => unary_slope(term, op, x, result)?,
        (&Op::Binary(op, a, b), _) => match (op, position) {
            (Binary::Add, _) | (Binary::Sub | Binary::Rem, 0) => return Some(cotangent),
            (Binary::Sub, _) => return Some(term.unary(Unary::Neg, cotangent)),
            (Binary::Max | Binary::Min, _) => {
                let (own, half) = ([a, b][position], term.number(cotangent, 0.5));
                let (is_result, is_nan) = (term.compare(Compare::Eq, own, result), is_nan(term, own));
                let (wins, ties) =
                    (term.binary(Binary::Or, is_result, is_nan), term.compare(Compare::Eq, a, b));
                let (whole, shared) =
                    (term.select(wins, cotangent, zero), term.binary(Binary::Mul, cotangent, half));
                return Some(term.select(ties, shared, whole));
            }
            (Binary::Mul | Binary::MulOrZero, _) => [b, a][position],
            (Binary::Div, 0) => reciprocal(term, b),
            (Binary::Div, _) => {
                let inverse = reciprocal(term, b);
                let negated = term.unary(Unary::Neg, inverse);
                term.binary(Binary::Mul, result, negated)
            }
            (Binary::Rem, _) => {
                let quotient = term.binary(Binary::Div, a, b);
                let whole = term.unary(Unary::Trunc, quotient);
                term.unary(Unary::Neg, whole)
            }
            (Binary::Pow, 0) => {
                let one = term.number(b, 1.0);
                let lower = term.binary(Binary::Sub, b, one);
                let power = term.binary(Binary::Pow, a, lower);
                term.binary(Binary::MulOrZero, b, power)
            }
            (Binary::Pow, _) => {
                let log = term.unary(Unary::Log, a);
                let slope = term.binary(Binary::MulOrZero, result, log);
                let at_zero = term.compare(Compare::Eq, a, zero);
                term.select(at_zero, zero, slope)
            }
            (Binary::And | Binary::Or | Binary::Xor | Binary::Shl | Binary::Shr | Binary::MulHigh, _) => {
                return None;
            }
        },
    };
    Some(term.binary(Binary::MulOrZero, cotangent, slope))
}

fn is_nan(term: &mut Term, x: Val) -> Val {
    term.compare(Compare::Ne, x, x)
}

fn reciprocal(term: &mut Term, x: Val) -> Val {
    let one = term.number(x, 1.0);
    term.binary(Binary::Div, one, x)
}

fn unary_slope(term: &mut Term, op: Unary, x: Val, result: Val) -> Option<Val> {
    let [zero, one, minus_one] = [0.0, 1.0, -1.0].map(|number| term.number(x, number));
    Some(match op {
        Unary::Not | Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc => return None,
        Unary::Neg => minus_one,
        Unary::Abs => {
            let (negative, positive) =
                (term.compare(Compare::Lt, x, zero), term.compare(Compare::Lt, zero, x));
            // Only 0 and NaN are left, and each is its own slope.
            let is_nan = is_nan(term, x);
            let signless = term.select(is_nan, x, zero);
            let at_least_zero = term.select(positive, one, signless);
            term.select(negative, minus_one, at_least_zero)
        }
        Unary::Sqrt => {
            let half = term.number(x, 0.5);
            term.binary(Binary::Div, half, result)
        }
        Unary::Exp => result,
        Unary::ExpM1 => term.unary(Unary::Exp, x),
        Unary::Log => reciprocal(term, x),
        Unary::Log1p => {
            let argument = term.binary(Binary::Add, one, x);
            reciprocal(term, argument)
        }
        Unary::Sin => term.unary(Unary::Cos, x),
        Unary::Cos => {
            let sine = term.unary(Unary::Sin, x);
            term.unary(Unary::Neg, sine)
        }
        Unary::Atan => {
            let denominator = term.fma(x, x, one);
            reciprocal(term, denominator)
        }
        Unary::Tanh => {
            let negated = term.unary(Unary::Neg, result);
            term.fma(negated, result, one)
        }
        Unary::Sigmoid => {
            let complement = term.binary(Binary::Sub, one, result);
            term.binary(Binary::Mul, result, complement)
        }
        Unary::Erf | Unary::Erfc => {
            let scale = term.number(x, if op == Unary::Erf { FRAC_2_SQRT_PI } else { -FRAC_2_SQRT_PI });
            let negated = term.unary(Unary::Neg, x);
            let exponent = term.binary(Binary::Mul, negated, x);
            let bell = term.unary(Unary::Exp, exponent);
            term.binary(Binary::Mul, scale, bell)
        }
    })
}
