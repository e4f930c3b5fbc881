//! The error of each expansion, against the reference's `f64` functions, with `Fma` rounded once and twice.

use super::expand;
use crate::DType::{self, F32, F64};
use crate::ir::{Binary, Op, Scalar, Term, Unary, Val};
use crate::reference;
use crate::testing::Random;

const SAMPLES: usize = 6000;

fn evaluate(term: &Term, arguments: &[Scalar], fused: bool) -> Scalar {
    let mut values: Vec<Scalar> = Vec::with_capacity(term.instrs.len());
    for instr in &term.instrs {
        values.push(match instr.op {
            Op::Read(index) => arguments[index],
            Op::Fma(a, b, c) if !fused => {
                let product = reference::binary(Binary::Mul, values[a.0], values[b.0]);
                reference::binary(Binary::Add, product, values[c.0])
            }
            ref op => reference::apply(op, instr.dtype, |value| values[value.0]),
        });
    }
    *values.last().expect("a term has steps")
}

/// The distance from the exact value in units of the last place. Special values must match outright.
fn ulps(found: Scalar, exact: f64) -> f64 {
    let (value, rounded) = (found.to_f64(), Scalar::from_f64(found.dtype, exact).to_f64());
    if !value.is_finite() || !rounded.is_finite() || exact == 0.0 && value == 0.0 {
        let same = value.to_bits() == rounded.to_bits() || value.is_nan() && rounded.is_nan();
        return if same { 0.0 } else { f64::INFINITY };
    }
    let magnitude = Scalar::from_f64(found.dtype, exact.abs());
    let unit = magnitude.to_f64() - Scalar { bits: magnitude.bits ^ 1, ..magnitude }.to_f64();
    (value - exact).abs() / unit.abs()
}

fn expansion(op: &Op, dtype: DType) -> Term {
    let mut term = Term::default();
    (0..2).for_each(|read| _ = term.read(read, dtype));
    term.push(op.clone(), dtype);
    expand(&term).0
}

fn check(op: Op, dtype: DType, limit: f64, cases: &[[f64; 2]]) {
    let term = expansion(&op, dtype);
    let errors = cases.iter().flat_map(|case| {
        let arguments = case.map(|x| Scalar::from_f64(dtype, x));
        let exact = reference::apply(&op, F64, |value| arguments[value.0].cast(F64)).to_f64();
        [true, false].map(|fused| (ulps(evaluate(&term, &arguments, fused), exact), case))
    });
    let (error, case) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are cases");
    println!("{op:?} in {dtype}: {error:.2} ulp");
    assert!(error <= limit, "{op:?} in {dtype} is off by {error} ulp at {case:?}");
}

fn special_values() -> Vec<f64> {
    let ends = [1e-45, 5e-324, f32::MAX.into(), f64::MAX, f64::INFINITY, f64::NAN];
    let edges = [0.0, 0.5, 1.0, 2.0, 3.0, 88.72, 88.73, 103.9, 104.0, 709.78, 709.79, 745.1, 745.2];
    ends.into_iter().chain(edges).flat_map(|x| [x, -x]).collect()
}

/// Any bit pattern, or a number of a size at which the functions do something.
fn argument(random: &mut Random, dtype: DType) -> f64 {
    match random.below(4) {
        0 => Scalar { dtype, bits: random.bits() >> (64 - 8 * dtype.size()) }.to_f64(),
        _ => (2.0 * random.unit() - 1.0) * random.pick(&[0.01, 0.5, 1.0, 2.0, 6.0, 30.0, 110.0, 760.0]),
    }
}

#[test]
fn functions_of_one_value_are_accurate_over_the_whole_range() {
    use Unary::*;
    let limits = [
        (Exp, 1.5),
        (ExpM1, 2.0),
        (Log, 1.5),
        (Log1p, 1.5),
        (Sin, 2.5),
        (Cos, 2.5),
        (Atan, 2.0),
        (Tanh, 3.0),
        (Sigmoid, 3.0),
        (Erf, 1.5),
        (Erfc, 5.0),
    ];
    for (function, limit) in limits {
        for dtype in [F32, F64] {
            let random = &mut Random::new(1);
            let arguments = special_values().into_iter().chain((0..SAMPLES).map(|_| argument(random, dtype)));
            // In `f64` the yardstick itself is rounded.
            let limit = if dtype == F64 { limit + 1.0 } else { limit };
            check(
                Op::Unary(function, Val(0)),
                dtype,
                limit,
                &arguments.map(|x| [x, 0.0]).collect::<Vec<_>>(),
            );
        }
    }
}

#[test]
fn powers_are_accurate_and_follow_c_at_the_edges() {
    for (dtype, largest_log) in [(F32, 104.0), (F64, 745.0)] {
        let (random, special) = (&mut Random::new(2), special_values());
        let mut cases: Vec<[f64; 2]> =
            special.iter().flat_map(|&x| special.iter().map(move |&y| [x, y])).collect();
        for _ in 0..SAMPLES {
            let x = argument(random, dtype);
            let y = (2.0 * random.unit() - 1.0) * largest_log / x.abs().ln();
            cases.push([x, if x < 0.0 { y.round() } else { y }]);
        }
        check(Op::Binary(Binary::Pow, Val(0), Val(1)), dtype, 2.0, &cases);
    }
}

#[test]
fn the_cosine_keeps_its_digits_next_to_a_huge_multiple_of_half_pi() {
    // The values come from 400-digit arithmetic, since system libraries lose digits here.
    let single = (F32, 16367173.0 * 2f64.powi(72), -1.6147697982476211e-9);
    let double = (F64, 6381956970095103.0 * 2f64.powi(797), -4.687165924254628e-19);
    for (dtype, x, exact) in [single, double] {
        let term = expansion(&Op::Unary(Unary::Cos, Val(0)), dtype);
        assert!(ulps(evaluate(&term, &[Scalar::from_f64(dtype, x); 2], true), exact) <= 2.0);
    }
}
