//! Each step as a plain loop over a tile, which the compiler vectorises for the baseline and for AVX2.

use std::slice;

use half::f16;

use super::super::formula::Step;
use crate::DType::{self, Bool, F32, F64, I32, I64, U32, U64};
use crate::InstructionSet;
use crate::cpu::arithmetic::{TARGET_FUSES, greater, lesser};
use crate::ir::{Binary, Compare, Fold, Op, Scalar, Unary};

/// A result's tile, its operands' tiles, and the number of lanes in each.
#[derive(Clone, Copy)]
pub struct Tiles {
    pub result: *mut u8,
    pub operands: [*const u8; 3],
    pub lanes: usize,
}

/// A step over tiles. Bools are `u32` lanes of all zeros or all ones.
pub struct Lanewise(Box<dyn Fn(Tiles) + Send + Sync>);

impl Lanewise {
    /// # Safety
    ///
    /// All four tiles are aligned, initialised and long enough for lanes of the step's types. Nothing else uses the
    /// result's, and the processor has the instruction set that this was made for.
    #[inline]
    pub unsafe fn run(&self, tiles: Tiles) {
        (self.0)(tiles);
    }
}

/// Compiles a function of whole tiles, which must be inlined to get the instructions of `set`.
///
/// AVX-512 runs the code for AVX2. Such processors interpret only rare steps, which are not worth a third copy.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn tilewise<R, A, B, C, F>(set: InstructionSet, f: F) -> Lanewise
where
    F: Fn(&mut [R], &[A], &[B], &[C]) + Send + Sync + 'static,
{
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,fma")]
    fn with_avx2<R, A, B, C>(
        f: &impl Fn(&mut [R], &[A], &[B], &[C]),
        result: &mut [R],
        a: &[A],
        b: &[B],
        c: &[C],
    ) {
        f(result, a, b, c);
    }

    // SAFETY: only `Lanewise::run` calls this, whose caller vouches for the tiles and the processor.
    Lanewise(Box::new(move |Tiles { result, operands: [a, b, c], lanes }| unsafe {
        let result = slice::from_raw_parts_mut(result.cast(), lanes);
        let (a, b) = (slice::from_raw_parts(a.cast(), lanes), slice::from_raw_parts(b.cast(), lanes));
        let c = slice::from_raw_parts(c.cast(), lanes);
        #[cfg(target_arch = "x86_64")]
        if set != InstructionSet::Portable {
            return with_avx2(&f, result, a, b, c);
        }
        f(result, a, b, c);
    }))
}

/// Sets each lane of the result from its old value and the operands.
fn updating<R: Copy, A: Copy, B: Copy, C: Copy>(
    set: InstructionSet,
    f: impl Fn(R, A, B, C) -> R + Send + Sync + 'static,
) -> Lanewise {
    tilewise(
        set,
        #[inline(always)]
        move |result: &mut [R], a: &[A], b: &[B], c: &[C]| {
            let (a, b, c) = (&a[..result.len()], &b[..result.len()], &c[..result.len()]);
            for lane in 0..result.len() {
                result[lane] = f(result[lane], a[lane], b[lane], c[lane]);
            }
        },
    )
}

fn of_three<A: Copy, B: Copy, C: Copy, R: Copy>(
    set: InstructionSet,
    f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Lanewise {
    updating(set, move |_, a, b, c| f(a, b, c))
}

fn of_two<A: Copy, R: Copy>(set: InstructionSet, f: impl Fn(A, A) -> R + Send + Sync + 'static) -> Lanewise {
    updating(set, move |_, a, b, ()| f(a, b))
}

fn of_one<A: Copy, R: Copy>(set: InstructionSet, f: impl Fn(A) -> R + Send + Sync + 'static) -> Lanewise {
    updating(set, move |_, a, (), ()| f(a))
}

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, which must be one of those listed.
macro_rules! typed {
    ($dtype:expr, $T:ident in $($variant:pat => $type:ty),+; $body:expr) => {
        match $dtype {
            $($variant => { type $T = $type; $body })+
            other => unreachable!("a formula has no such step in {other}"),
        }
    };
    ($dtype:expr, float $T:ident, $body:expr) => { typed!($dtype, $T in F32 => f32, F64 => f64; $body) };
    ($dtype:expr, bits $T:ident, $body:expr) => {
        typed!($dtype, $T in Bool | I32 | U32 | F32 => u32, I64 | U64 | F64 => u64; $body)
    };
    ($dtype:expr, integer $T:ident, $body:expr) => {
        typed!($dtype, $T in I32 => i32, U32 => u32, I64 => i64, U64 => u64; $body)
    };
    ($dtype:expr, number $T:ident, $body:expr) => {
        typed!($dtype, $T in I32 => i32, U32 => u32, I64 => i64, U64 => u64, F32 => f32, F64 => f64; $body)
    };
}

/// Evaluates `$body` with `$fma` as a multiply-add that rounds once if the instruction set has that.
macro_rules! with_fma {
    ($set:expr, $T:ty, $fma:ident, $body:expr) => {
        if $set != InstructionSet::Portable || TARGET_FUSES {
            let $fma = <$T>::mul_add;
            $body
        } else {
            let $fma = |a: $T, b: $T, c: $T| a * b + c;
            $body
        }
    };
}

fn flag(holds: bool) -> u32 {
    u32::from(holds).wrapping_neg()
}

/// The code of a step that has operands, the first of type `from`.
pub fn compile(step: &Step, from: DType, dtype: DType, set: InstructionSet) -> Lanewise {
    match step {
        Step::Basic(Op::Unary(op, _)) => unary(*op, dtype, set),
        Step::Basic(Op::Binary(op, ..)) => binary(*op, dtype, set),
        Step::Basic(Op::Compare(op, ..)) => match op {
            Compare::Eq => typed!(from, number T, of_two(set, |a: T, b| flag(a == b))),
            Compare::Ne => typed!(from, number T, of_two(set, |a: T, b| flag(a != b))),
            Compare::Lt => typed!(from, number T, of_two(set, |a: T, b| flag(a < b))),
            Compare::Le => typed!(from, number T, of_two(set, |a: T, b| flag(a <= b))),
        },
        Step::Basic(Op::Fma(..)) => typed!(dtype, float T, with_fma!(set, T, fma, of_three(set, fma))),
        Step::Basic(Op::Select(..)) => {
            typed!(dtype, bits T, of_three(set, |holds: u32, a: T, b: T| if holds != 0 { a } else { b }))
        }
        Step::Basic(Op::Cast(_)) => {
            typed!(from, number A, typed!(dtype, number R, of_one(set, |a: A| a as R)))
        }
        Step::Basic(Op::Bitcast(_)) => typed!(dtype, bits T, of_one(set, |a: T| a)),
        Step::Basic(op) => unreachable!("{op:?} has no operands"),
        Step::Scale(_) => typed!(dtype, float T, of_three(set, |x: T, n: T, live: u32| {
            let (x, n) = if live != 0 { (x, n) } else { (0.0, 0.0) };
            let digits = T::MANTISSA_DIGITS - 1;
            let both = (n + ((1i64 << digits) + 2 * i64::from(T::MAX_EXP - 1)) as T).to_bits();
            x * T::from_bits(both >> 1 << digits) * T::from_bits(both.wrapping_sub(both >> 1) << digits)
        })),
        Step::Polynomial(_, coefficients) => polynomial(coefficients, dtype, set),
        Step::RoundToHalf(_) => of_one(set, |x| f16::from_f32(x).to_f32()),
    }
}

fn polynomial(coefficients: &[Scalar], dtype: DType, set: InstructionSet) -> Lanewise {
    typed!(dtype, float T, {
        let falling: Vec<T> = coefficients.iter().rev().map(|coefficient| coefficient.to_f64() as T).collect();
        with_fma!(set, T, fma, tilewise(set, #[inline(always)] move |sums: &mut [T], xs: &[T], _: &[()], _: &[()]| {
            sums.fill(falling[0]);
            let (fours, rest) = falling[1..].as_chunks::<4>();
            for &[a, b, c, d] in fours {
                for (sum, &x) in sums.iter_mut().zip(xs) {
                    *sum = fma(fma(fma(fma(*sum, x, a), x, b), x, c), x, d);
                }
            }
            for &a in rest {
                for (sum, &x) in sums.iter_mut().zip(xs) {
                    *sum = fma(*sum, x, a);
                }
            }
        }))
    })
}

fn unary(op: Unary, dtype: DType, set: InstructionSet) -> Lanewise {
    match op {
        Unary::Not => of_one(set, |a: u32| !a),
        Unary::Neg => typed!(dtype, float T, of_one(set, |a: T| -a)),
        Unary::Abs => typed!(dtype, float T, of_one(set, T::abs)),
        Unary::Sqrt => typed!(dtype, float T, of_one(set, T::sqrt)),
        Unary::Floor => typed!(dtype, float T, of_one(set, T::floor)),
        Unary::Ceil => typed!(dtype, float T, of_one(set, T::ceil)),
        Unary::Trunc => typed!(dtype, float T, of_one(set, T::trunc)),
        // The exponential rounds, and `round_ties_even` is a call for each lane under SSE2.
        Unary::Round => typed!(dtype, float T, of_one(set, |a: T| {
            let whole = 1.0 / T::EPSILON;
            if a.abs() < whole { (a.abs() + whole - whole).copysign(a) } else { a }
        })),
        _ => unreachable!("{op:?} is expanded"),
    }
}

fn binary(op: Binary, dtype: DType, set: InstructionSet) -> Lanewise {
    match op {
        Binary::Max => typed!(dtype, number T, of_two(set, greater::<T>)),
        Binary::Min => typed!(dtype, number T, of_two(set, lesser::<T>)),
        Binary::Add if dtype.is_float() => typed!(dtype, float T, of_two(set, |a: T, b| a + b)),
        Binary::Sub if dtype.is_float() => typed!(dtype, float T, of_two(set, |a: T, b| a - b)),
        Binary::Mul if dtype.is_float() => typed!(dtype, float T, of_two(set, |a: T, b| a * b)),
        Binary::Div if dtype.is_float() => typed!(dtype, float T, of_two(set, |a: T, b| a / b)),
        Binary::Rem if dtype.is_float() => typed!(dtype, float T, of_two(set, |a: T, b| a % b)),
        Binary::Add => typed!(dtype, bits T, of_two(set, T::wrapping_add)),
        Binary::Sub => typed!(dtype, bits T, of_two(set, T::wrapping_sub)),
        Binary::Mul => typed!(dtype, bits T, of_two(set, T::wrapping_mul)),
        Binary::Div => {
            typed!(dtype, integer T, of_two(set, |a: T, b| if b == 0 { 0 } else { a.wrapping_div(b) }))
        }
        Binary::Rem => typed!(dtype, integer T, of_two(set, |a: T, b| a.checked_rem(b).unwrap_or(0))),
        Binary::And => typed!(dtype, bits T, of_two(set, |a: T, b| a & b)),
        Binary::Or => typed!(dtype, bits T, of_two(set, |a: T, b| a | b)),
        Binary::Xor => typed!(dtype, bits T, of_two(set, |a: T, b| a ^ b)),
        Binary::Shl => {
            typed!(dtype, bits T, of_two(set, |a: T, b: T| a << (b & (8 * size_of::<T>() as T - 1))))
        }
        Binary::Shr => {
            typed!(dtype, integer T, of_two(set, |a: T, b: T| a >> (b & (8 * size_of::<T>() as T - 1))))
        }
        Binary::MulHigh => of_two(set, |a: u32, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        Binary::MulOrZero | Binary::Pow => unreachable!("{op:?} is expanded"),
    }
}

/// The step that folds its first operand into its result.
pub fn fold(fold: Fold, dtype: DType, set: InstructionSet) -> Lanewise {
    match fold {
        Fold::Max => typed!(dtype, number T, updating(set, |total: T, term, (), ()| greater(total, term))),
        Fold::Min => typed!(dtype, number T, updating(set, |total: T, term, (), ()| lesser(total, term))),
        Fold::Sum if dtype.is_float() => {
            typed!(dtype, float T, updating(set, |total: T, term: T, (), ()| total + term))
        }
        Fold::Sum => typed!(dtype, bits T, updating(set, |total: T, term, (), ()| total.wrapping_add(term))),
    }
}
