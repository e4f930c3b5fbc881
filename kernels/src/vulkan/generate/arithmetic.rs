//! Terms as shader code, with the meaning that they have on the CPU wherever SPIR-V leaves room.

use spirv::{GlslStd450Op as Glsl, Op as Spirv};

use super::cast::{cast, constant, register_type, wrap};
use crate::DType;
use crate::ir::{Binary, Compare, Fold, Op, Term, Unary, Val};
use crate::vulkan::shader::{Shader, Ty, Value};

/// The value of each step of an expanded term. `leaf` gives those of reads and indices.
pub fn evaluate<'s>(
    shader: &'s Shader<'s>,
    term: &Term,
    leaf: impl Fn(&Op, Ty) -> Value<'s>,
) -> Vec<Value<'s>> {
    let mut values: Vec<Value<'s>> = Vec::with_capacity(term.instrs.len());
    for instr in &term.instrs {
        let (dtype, of) = (instr.dtype, |value: Val| values[value.0]);
        let value = match instr.op {
            Op::Read(_) | Op::Index(_) => leaf(&instr.op, register_type(dtype)),
            Op::Lookup { .. } => unreachable!("lookups are refused"),
            Op::Const(scalar) => constant(shader, scalar),
            Op::Unary(op, a) => unary(op, dtype, of(a)),
            Op::Binary(op, a, b) => binary(op, dtype, of(a), of(b)),
            Op::Compare(op, a, b) => compare(op, term.dtype(a), of(a), of(b)),
            Op::Fma(a, b, c) => of(a).fma(of(b), of(c)).exact(),
            Op::Select(condition, a, b) => of(condition).select(of(a), of(b)),
            Op::Cast(a) => cast(of(a), term.dtype(a), dtype),
            Op::Bitcast(a) => of(a).bitcast(register_type(dtype)),
        };
        values.push(value);
    }
    values
}

/// Folds one more term into a total.
pub fn fold<'s>(kind: Fold, dtype: DType, total: Value<'s>, term: Value<'s>) -> Value<'s> {
    binary(kind.binary(), dtype, total, term)
}

fn unary(op: Unary, dtype: DType, a: Value<'_>) -> Value<'_> {
    match op {
        Unary::Neg | Unary::Abs if dtype == DType::Bool => a,
        Unary::Abs if dtype.is_unsigned_integer() => a,
        Unary::Neg => wrap(-a, dtype),
        Unary::Abs => wrap(a.abs(), dtype),
        Unary::Not => wrap(!a, dtype),
        Unary::Sqrt => square_root(a),
        Unary::Floor | Unary::Ceil | Unary::Round | Unary::Trunc if dtype == DType::F64 => {
            whole_double(op, a)
        }
        Unary::Floor => a.call(Glsl::Floor, &[]),
        Unary::Ceil => a.call(Glsl::Ceil, &[]),
        Unary::Round => a.call(Glsl::RoundEven, &[]),
        Unary::Trunc => a.call(Glsl::Trunc, &[]),
        _ => unreachable!("{op:?} is expanded"),
    }
}

/// Rounds an f64 by its bits. Without AVX-512, lavapipe 22.3 rounds one as if it had the digits of an f32.
fn whole_double(op: Unary, a: Value<'_>) -> Value<'_> {
    let (cut, one, half) = (truncated(a), a.number(1.0), a.number(0.5));
    match op {
        Unary::Floor => a.below(cut).select(cut - one, cut),
        Unary::Ceil => cut.below(a).select(cut + one, cut),
        Unary::Round => {
            let (rest, is_even) = ((a - cut).abs(), truncated(cut * half).equals(cut * half));
            let away = a.below(cut).select(cut - one, cut + one);
            (half.below(rest) | (rest.equals(half) & !is_even)).select(away, cut)
        }
        _ => cut,
    }
}

fn truncated(a: Value<'_>) -> Value<'_> {
    const BIAS: usize = 1023;
    let bits = a.bitcast(Ty::U64);
    let exponent = (bits >> 52).resize(Ty::U32) & 0x7ff;
    let fraction = bits.with_bits((1 << 52) - 1) >> (exponent - BIAS).min(52);
    let dropped = exponent.below(BIAS).select(bits.with_bits(u64::MAX >> 1), fraction);
    (bits & !dropped).bitcast(Ty::F64)
}

fn binary<'s>(op: Binary, dtype: DType, a: Value<'s>, b: Value<'s>) -> Value<'s> {
    if dtype == DType::Bool {
        return match op {
            Binary::Add | Binary::Max | Binary::Or => a | b,
            Binary::Sub | Binary::Xor => a ^ b,
            _ => a & b,
        };
    }
    let keeps_a = |is_extreme: Value<'s>| if dtype.is_float() { is_extreme | a.is_nan() } else { is_extreme };
    let distance = || b.resize(Ty::U32) & (8 * dtype.size() - 1);
    match op {
        Binary::Add => wrap(a + b, dtype),
        Binary::Sub => wrap(a - b, dtype),
        Binary::Mul => wrap(a * b, dtype),
        Binary::MulOrZero => a.equals(0).select(a.with_bits(0), wrap(a * b, dtype)),
        Binary::Div if dtype.is_float() => quotient(a, b),
        Binary::Rem if dtype.is_float() => remainder(a, b),
        Binary::Div | Binary::Rem => divide_integers(op, dtype, a, b),
        // `FMax` and `FMin` may drop a NaN.
        Binary::Max => keeps_a(compare(Compare::Le, dtype, b, a)).select(a, b),
        Binary::Min => keeps_a(compare(Compare::Le, dtype, a, b)).select(a, b),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => wrap(a << distance(), dtype),
        Binary::Shr if dtype.is_signed_integer() => a.shift_signed(distance()),
        Binary::Shr => a >> distance(),
        Binary::MulHigh => a.mul_high(b),
        Binary::Pow => unreachable!("{op:?} is expanded"),
    }
}

fn compare<'s>(op: Compare, dtype: DType, a: Value<'s>, b: Value<'s>) -> Value<'s> {
    match op {
        Compare::Eq => a.equals(b),
        Compare::Ne if dtype.is_float() => a.apply(Spirv::FUnordNotEqual, &[b], Ty::Bool),
        Compare::Ne => !a.equals(b),
        Compare::Lt if dtype == DType::Bool => !a & b,
        Compare::Le if dtype == DType::Bool => !a | b,
        Compare::Lt if dtype.is_signed_integer() => a.apply(Spirv::SLessThan, &[b], Ty::Bool),
        Compare::Le if dtype.is_signed_integer() => a.apply(Spirv::SLessThanEqual, &[b], Ty::Bool),
        Compare::Lt => a.below(b),
        Compare::Le => a.at_most(b),
    }
}

/// Divides magnitudes: in Vulkan a zero divisor, an overflow and a negative operand of `OpSRem` are all undefined.
fn divide_integers<'s>(op: Binary, dtype: DType, a: Value<'s>, b: Value<'s>) -> Value<'s> {
    let (signed, by_zero) = (dtype.is_signed_integer(), b.equals(0));
    let (dividend, divisor) = if signed { (a.abs(), b.abs()) } else { (a, b) };
    let divisor = by_zero.select(b.with_bits(1), divisor);
    let (magnitude, sign) = match op {
        Binary::Div => (by_zero.select(b, dividend / divisor), a ^ b),
        _ => (dividend % divisor, a),
    };
    if signed { wrap(sign.is_negative().select(-magnitude, magnitude), dtype) } else { magnitude }
}

/// Vulkan allows a quotient an error of 2.5 units in the last place. One step of Newton's method removes it, so
/// that 6 / 3 is 2.
fn quotient<'s>(a: Value<'s>, b: Value<'s>) -> Value<'s> {
    if a.shader.limits.exact_division {
        return a / b;
    }
    // Devices multiply by the reciprocal, which they flush to zero where it is subnormal.
    let scale = b.abs().below(b.number(2f64.powi(100))).select(b.number(1.0), b.number(0.125));
    let (a, b) = (a * scale, b * scale);
    let guess = a / b;
    refine(guess, (-b).fma(guess, a).exact(), b.number(1.0) / b)
}

fn square_root(a: Value<'_>) -> Value<'_> {
    let guess = a.call(Glsl::Sqrt, &[]);
    let root = match a.shader.limits.exact_division {
        true => guess,
        false => refine(guess, (-guess).fma(guess, a).exact(), a.number(0.5) / guess),
    };
    // The root of a negative number is undefined.
    a.below(0).select(a.number(f64::NAN), root)
}

fn refine<'s>(guess: Value<'s>, residual: Value<'s>, slope: Value<'s>) -> Value<'s> {
    let refined = residual.fma(slope, guess).exact();
    (refined.is_finite() & !residual.equals(0)).select(refined, guess)
}

/// Long division in base 2, every step of which is exact. `OpFRem` loses all digits when the quotient is large.
fn remainder<'s>(a: Value<'s>, b: Value<'s>) -> Value<'s> {
    let (shader, dividend, divisor) = (a.shader, a.abs(), b.abs());
    let exponents = if a.ty == Ty::F64 { 2100 } else { 280 };
    let defined = a.is_finite() & b.number(0.0).below(divisor);
    let magnitude = shader.choose(defined & divisor.at_most(dividend), &[dividend], || {
        let largest = shader.repeat_while(
            exponents,
            &[divisor],
            |multiple| (multiple[0] * 2).at_most(dividend),
            |multiple| vec![multiple[0] * 2],
        );
        let last = shader.repeat_while(
            exponents,
            &[dividend, largest[0]],
            |state| divisor.at_most(state[1]),
            |state| {
                let (rest, multiple) = (state[0], state[1]);
                let next = divisor.below(multiple).select(multiple * a.number(0.5), 0);
                vec![multiple.at_most(rest).select(rest - multiple, rest), next]
            },
        );
        vec![last[0]]
    })[0];
    let signed = a.equals(0).select(a, a.below(0).select(-magnitude, magnitude));
    defined.select(signed, a.number(f64::NAN))
}
