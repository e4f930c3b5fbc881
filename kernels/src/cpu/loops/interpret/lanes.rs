//! Each step as a plain loop over a strip, which the compiler vectorises for the baseline and for AVX2.

use std::slice;

use half::f16;

use super::super::lane_term::Step;
use crate::DType::{self, Bool, F32, F64, I32, I64, U32, U64};
use crate::InstructionSet;
use crate::cpu::arithmetic::{TARGET_FUSES, greater, lesser};
use crate::ir::{Binary, Compare, Fold, Op, Scalar, Unary};

/// The lanes that a step computes in one round of its loop. It runs only whole chunks, so it has no ragged end.
pub const CHUNK: usize = 32;

/// Where the lanes of a value are.
#[derive(Clone, Copy)]
pub struct Source {
    pub lanes: *const u8,
    /// Masks the number of a chunk. Were it a stride, the compiler would also vectorise across chunks, in vain.
    mask: usize,
}

impl Source {
    pub fn whole(lanes: *const u8) -> Source {
        Source { lanes, mask: usize::MAX }
    }

    /// One chunk that stands for all.
    pub fn repeated(lanes: *const u8) -> Source {
        Source { lanes, mask: 0 }
    }

    /// The lane of this number.
    pub fn lane<T>(self, at: usize) -> *const T {
        self.chunk::<T>(at / CHUNK).cast::<T>().wrapping_add(at % CHUNK)
    }

    #[inline(always)]
    fn chunk<T>(self, at: usize) -> *const [T; CHUNK] {
        self.lanes.cast::<[T; CHUNK]>().wrapping_add(at & self.mask)
    }
}

/// A result's strip, its operands' strips, and the number of lanes that count.
#[derive(Clone, Copy)]
pub struct Strips {
    pub result: *mut u8,
    pub operands: [Source; 3],
    pub lanes: usize,
}

/// A step over strips. Bools are `u32` lanes of all zeros or all ones.
pub struct Lanewise(Box<dyn Fn(&Strips) + Send + Sync>);

impl Lanewise {
    /// Compiles a function of strips, which must be inlined to get the instructions of `set`.
    ///
    /// AVX-512 runs the code for AVX2. Such processors interpret only rare steps, which are not worth a third copy.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn new(set: InstructionSet, f: impl Fn(&Strips) + Send + Sync + 'static) -> Lanewise {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma")]
        fn with_avx2(f: &impl Fn(&Strips), strips: &Strips) {
            f(strips);
        }

        Lanewise(Box::new(move |strips| {
            #[cfg(target_arch = "x86_64")]
            if set != InstructionSet::Portable {
                // SAFETY: only `run` calls this, whose caller vouches for the processor.
                return unsafe { with_avx2(&f, strips) };
            }
            f(strips);
        }))
    }

    /// # Safety
    ///
    /// All four strips are aligned, initialised and long enough for lanes of the step's types, in whole chunks unless
    /// the step is a [`fold`]. Nothing else uses the result's, and the processor has the instruction set that this was
    /// made for.
    #[inline]
    pub unsafe fn run(&self, strips: &Strips) {
        (self.0)(strips);
    }
}

/// Sets each chunk of the result from those of the operands.
fn chunkwise<A, B, C, R>(
    set: InstructionSet,
    f: impl Fn(&[A; CHUNK], &[B; CHUNK], &[C; CHUNK]) -> [R; CHUNK] + Send + Sync + 'static,
) -> Lanewise {
    Lanewise::new(
        set,
        #[inline(always)]
        move |&Strips { result, operands: [a, b, c], lanes }| {
            for at in 0..lanes.div_ceil(CHUNK) {
                // SAFETY: only `Lanewise::run` calls this, whose caller vouches for the strips.
                unsafe {
                    result.cast::<[R; CHUNK]>().add(at).write(f(&*a.chunk(at), &*b.chunk(at), &*c.chunk(at)))
                };
            }
        },
    )
}

fn of_three<A: Copy, B: Copy, C: Copy, R: Copy + Default>(
    set: InstructionSet,
    f: impl Fn(A, B, C) -> R + Send + Sync + 'static,
) -> Lanewise {
    chunkwise(
        set,
        #[inline(always)]
        move |a: &[A; CHUNK], b: &[B; CHUNK], c: &[C; CHUNK]| {
            let mut result = [R::default(); CHUNK];
            for lane in 0..CHUNK {
                result[lane] = f(a[lane], b[lane], c[lane]);
            }
            result
        },
    )
}

fn of_two<A: Copy, R: Copy + Default>(
    set: InstructionSet,
    f: impl Fn(A, A) -> R + Send + Sync + 'static,
) -> Lanewise {
    of_three(set, move |a, b, ()| f(a, b))
}

fn of_one<A: Copy, R: Copy + Default>(
    set: InstructionSet,
    f: impl Fn(A) -> R + Send + Sync + 'static,
) -> Lanewise {
    of_three(set, move |a, (), ()| f(a))
}

/// Sets just the lanes that count, each from its old value and the first operand, which is whole.
fn updating<T: Copy>(set: InstructionSet, f: impl Fn(T, T) -> T + Send + Sync + 'static) -> Lanewise {
    Lanewise::new(
        set,
        #[inline(always)]
        move |&Strips { result, operands: [terms, ..], lanes }| {
            // SAFETY: only `Lanewise::run` calls this, whose caller vouches for the strips.
            let (totals, terms): (&mut [T], &[T]) = unsafe {
                (
                    slice::from_raw_parts_mut(result.cast(), lanes),
                    slice::from_raw_parts(terms.lanes.cast(), lanes),
                )
            };
            for lane in 0..lanes {
                totals[lane] = f(totals[lane], terms[lane]);
            }
        },
    )
}

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, which must be one of those listed.
macro_rules! typed {
    ($dtype:expr, $T:ident in $($variant:pat => $type:ty),+; $body:expr) => {
        match $dtype {
            $($variant => { type $T = $type; $body })+
            other => unreachable!("a lane term has no such step in {other}"),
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

/// The code of a step that computes, whose first operand has the type `from`.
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
        Step::Basic(op) => unreachable!("{op:?} computes nothing"),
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
        with_fma!(set, T, fma, chunkwise(set, #[inline(always)] move |xs: &[T; CHUNK], _: &[(); CHUNK], _: &[(); CHUNK]| {
            let mut sums = [falling[0]; CHUNK];
            for &coefficient in &falling[1..] {
                for lane in 0..CHUNK {
                    sums[lane] = fma(sums[lane], xs[lane], coefficient);
                }
            }
            sums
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
        Unary::Round if set != InstructionSet::Portable || cfg!(target_arch = "aarch64") => {
            typed!(dtype, float T, of_one(set, T::round_ties_even))
        }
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
        Binary::MulOrZero => {
            typed!(dtype, float T, of_two(set, |a: T, b| if a == 0.0 { 0.0 } else { a * b }))
        }
        Binary::Pow => unreachable!("{op:?} is expanded"),
    }
}

/// The step that folds its first operand into its result.
pub fn fold(fold: Fold, dtype: DType, set: InstructionSet) -> Lanewise {
    // `greater` would end in a choice of the old total, which compiles to a masked store, and those can be slow.
    macro_rules! extreme {
        ($beats:tt) => {
            typed!(dtype, float T, updating(set, |total: T, term: T| {
                let best = if term $beats total { term } else { total };
                T::from_bits(best.to_bits() | if term.is_nan() { T::NAN.to_bits() } else { 0 })
            }))
        };
    }
    match fold {
        Fold::Max if dtype.is_float() => extreme!(>),
        Fold::Min if dtype.is_float() => extreme!(<),
        Fold::Max => typed!(dtype, integer T, updating(set, T::max)),
        Fold::Min => typed!(dtype, integer T, updating(set, T::min)),
        Fold::Sum if dtype.is_float() => typed!(dtype, float T, updating(set, |total: T, term| total + term)),
        Fold::Sum => typed!(dtype, bits T, updating(set, T::wrapping_add)),
    }
}
