//! Random specs in every operation: values and gradients against a loop over the product space.

use std::ops::RangeInclusive;

use einfach::prelude::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::check::*;
use crate::spec_model::{Model, models};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fold {
    Sum,
    Mean,
    Max { first: bool },
    Min { first: bool },
    LogSumExp,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Term {
    Product,
    Sum,
    Choice,
    /// (a − b) × a, through `einmap`.
    Mapped,
}

impl Term {
    /// The value, and its slope by each cell.
    fn of(self, cells: &[f64]) -> (f64, Vec<f64>) {
        let others = |left_out| (0..cells.len()).filter(|&at| at != left_out).map(|at| cells[at]).product();
        match self {
            Term::Product => (cells.iter().product(), (0..cells.len()).map(others).collect()),
            Term::Sum => (cells.iter().sum(), vec![1.0; cells.len()]),
            Term::Choice if cells[0] != 0.0 => (cells[1], vec![0.0, 1.0, 0.0]),
            Term::Choice => (cells[2], vec![0.0, 0.0, 1.0]),
            Term::Mapped => ((cells[0] - cells[1]) * cells[0], vec![2.0 * cells[0] - cells[1], -cells[0]]),
        }
    }
}

#[derive(Clone, Copy)]
struct Operation {
    apply: fn(&str, &[Tensor]) -> Tensor,
    term: Term,
    fold: Fold,
}

/// The result, and the gradient of each operand.
fn naive(
    operation: Operation,
    model: &Model,
    operands: &[Vec<f64>],
    upstream: &[f64],
) -> (Vec<f64>, Vec<Vec<f64>>) {
    let mut terms = vec![Vec::new(); upstream.len()];
    for point in model.points() {
        let cells: Vec<f64> = point.reads.iter().zip(operands).map(|(&at, operand)| operand[at]).collect();
        terms[point.write].push((operation.term.of(&cells), point.reads));
    }
    let mut gradients: Vec<Vec<f64>> = operands.iter().map(|operand| vec![0.0; operand.len()]).collect();
    let mut results = Vec::new();
    for (terms, upstream) in terms.iter().zip(upstream) {
        let values = || terms.iter().map(|term| term.0.0);
        let result = match operation.fold {
            Fold::Sum => values().sum(),
            Fold::Mean => values().sum::<f64>() / terms.len() as f64,
            Fold::Max { .. } => values().fold(-INF, f64::max),
            Fold::Min { .. } => values().fold(INF, f64::min),
            Fold::LogSumExp => values().map(f64::exp).sum::<f64>().ln(),
        };
        let winner = values().position(|value| value == result);
        for (number, ((value, slopes), reads)) in terms.iter().enumerate() {
            let weight = match operation.fold {
                Fold::Sum => 1.0,
                Fold::Mean => 1.0 / terms.len() as f64,
                Fold::LogSumExp => (value - result).exp(),
                Fold::Max { first } | Fold::Min { first } => {
                    f64::from(*value == result && (!first || Some(number) == winner))
                }
            };
            for ((gradient, &at), slope) in gradients.iter_mut().zip(reads).zip(slopes) {
                gradient[at] += upstream * weight * slope;
            }
        }
        results.push(result);
    }
    (results, gradients)
}

/// Runs the same cases every time, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` asks for others.
fn for_all<S: Strategy>(cases: u32, seed: u64, strategy: S, test: impl Fn(S::Value)) {
    let (given, is_set) = (Config::default(), |name| std::env::var_os(name).is_some());
    let config = Config {
        cases: if is_set("PROPTEST_CASES") { given.cases } else { cases },
        rng_seed: if is_set("PROPTEST_RNG_SEED") { given.rng_seed } else { RngSeed::Fixed(seed) },
        failure_persistence: None,
        max_shrink_iters: 300,
        ..given
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Small whole numbers, so that sums are exact in any order and ties are common.
fn whole_numbers(seed: usize, count: usize) -> Vec<f64> {
    noise(seed, count).into_iter().map(|cell| (cell * 3.4).round()).collect()
}

fn side(model: &Model, side: usize, cells: &[f64], dtype: DType) -> Tensor {
    typed(cells, &model.dims(side), dtype).with_shape(model.shape(side))
}

fn check(operation: Operation, model: &Model, dtype: DType, seed: usize) {
    let (spec, count) = (model.spec(), model.operands());
    let mut cells: Vec<Vec<f64>> = (0..=count).map(|at| whole_numbers(seed + at, model.cells(at))).collect();
    let upstream = cells.pop().unwrap();
    let operands: Vec<Tensor> =
        cells.iter().enumerate().map(|(at, cells)| side(model, at, cells, dtype)).collect();
    let (wanted, wanted_gradients) = naive(operation, model, &cells, &upstream);
    let result = (operation.apply)(&spec, &operands);
    let shapes = Vec::from_iter((0..count).map(|at| model.shape(at)));
    let compare = |what: &str, got: &Tensor, wanted: &[f64]| {
        let (got, wanted) = (values(got), values(&typed(wanted, &[wanted.len()], dtype)));
        let scale =
            wanted.iter().filter(|cell| cell.is_finite()).fold(1.0, |scale, cell| cell.abs().max(scale));
        let tolerance = match dtype {
            _ if !matches!(operation.fold, Fold::Mean | Fold::LogSumExp) => 0.0,
            DType::F64 => 1e-12,
            DType::F32 => 1e-5,
            _ => 1e-2,
        };
        let agree = got.len() == wanted.len()
            && got.iter().zip(&wanted).all(|(&a, &b)| is_close(a / scale, b / scale, tolerance));
        assert!(agree, "{what} of {spec:?} on {shapes:?} in {dtype}\n   got {got:?}\nwanted {wanted:?}");
    };
    assert_eq!(result.shape().unwrap(), &*model.shape(count), "{spec:?} on {shapes:?}");
    assert_eq!(result.dtype().unwrap(), dtype);
    compare("the result", &result, &wanted);
    // Where windows of the result overlap, labels that it names are folded too, and no order is promised.
    let first = matches!(operation.fold, Fold::Max { first: true } | Fold::Min { first: true });
    if dtype.is_float() && !(first && model.result_has_windows()) {
        let gradients = result.vjp(&operands, &side(model, count, &upstream, dtype)).eval().unwrap();
        for (at, (got, wanted)) in gradients.iter().zip(&wanted_gradients).enumerate() {
            compare(&format!("gradient {at}"), got, wanted);
        }
    }
}

fn check_random(operation: Operation, operands: RangeInclusive<usize>, seed: u64) {
    use DType::*;
    let dtypes = match operation.fold {
        Fold::Mean | Fold::LogSumExp => &[F32, F64, F16, BF16][..],
        _ => &[F32, F32, F64, F16, BF16, I32, I64],
    };
    let cases = (models(operands), proptest::sample::select(dtypes), 0..1000usize);
    for_all(40, seed, cases, |(model, dtype, seed)| check(operation, &model, dtype, seed));
}

fn check_second_derivatives(operation: Operation, operands: RangeInclusive<usize>, seed: u64) {
    // A cell without terms holds an infinity or NaN, which has no differences.
    let finite = move |spec: &str, operands: &[Tensor]| {
        let result = (operation.apply)(spec, operands);
        0.1 * select(is_finite(&result), &result, 0)
    };
    let small = models(operands).prop_filter("it is tiny", |model| model.points().len() < 200);
    for_all(5, seed, small, |model| {
        let operands = (0..model.operands()).map(|at| noisy(at, &model.dims(at)).with_shape(model.shape(at)));
        let spec = model.spec();
        check_derivatives(&model.spec(), &operands.collect::<Vec<_>>(), move |operands| {
            finite(&spec, operands)
        });
    });
}

macro_rules! operations {
    ($($name:ident: $operands:expr, $term:ident, $fold:expr $(, $apply:expr)?;)*) => {$(
        mod $name {
            use super::*;

            const OPERATION: Operation =
                Operation { apply: operations!(@ $name $($apply)?), term: Term::$term, fold: $fold };

            #[test]
            fn matches_the_naive_loop() {
                check_random(OPERATION, $operands, stringify!($name).bytes().map(u64::from).sum());
            }

            #[test]
            fn differentiates_twice() {
                check_second_derivatives(OPERATION, $operands, stringify!($name).bytes().map(u64::from).sum());
            }
        }
    )*};
    (@ $name:ident) => { |spec, operands| einfach::$name(spec, operands) };
    (@ $name:ident $apply:expr) => { $apply };
}

operations! {
    einsum: 1..=4, Product, Fold::Sum;
    outer_sum: 1..=3, Sum, Fold::Sum;
    mean: 1..=3, Product, Fold::Mean;
    einmax: 1..=1, Sum, Fold::Max { first: false };
    einmin: 1..=1, Sum, Fold::Min { first: false };
    tropical: 2..=3, Sum, Fold::Max { first: false };
    min_plus: 2..=3, Sum, Fold::Min { first: false };
    einmax_first: 1..=1, Sum, Fold::Max { first: true };
    einmin_first: 1..=1, Sum, Fold::Min { first: true };
    tropical_first: 2..=2, Sum, Fold::Max { first: true };
    min_plus_first: 2..=2, Sum, Fold::Min { first: true };
    log_einsum: 1..=3, Sum, Fold::LogSumExp;
    select_by: 3..=3, Choice, Fold::Sum;
    einmap: 2..=2, Mapped, Fold::Sum, |spec, x| einfach::einmap(spec, (&x[0], &x[1]), |a, b| (&a - b) * a);
}

/// With three operands any optimal point may win, so each cell's gradient must add up to exactly its value.
#[test]
fn a_longer_first_form_picks_one_optimal_point() {
    for_all(20, 1, (models(3..=4), 0..1000usize), |(model, seed)| {
        let operand = |at| side(&model, at, &whole_numbers(seed + at, model.cells(at)), DType::F32);
        let operands: Vec<Tensor> = (0..model.operands()).map(operand).collect();
        let best = tropical_first(model.spec(), &operands);
        let (reached, total) = (is_finite(&best).sum(), select(is_finite(&best), &best, 0).sum());
        let gradients = total.grad(&operands).eval().unwrap();
        gradients.iter().for_each(|gradient| assert_cells(&gradient.sum(), &values(&reached)));
        let chosen = gradients.iter().zip(&operands).map(|(gradient, operand)| (gradient * operand).sum());
        assert_cells(&stack(Batch, chosen.collect::<Vec<_>>()).sum(), &values(&total));
    });
}

#[test]
fn a_tropical_gradient_stores_nothing_of_the_product_space() {
    let program = einfach::Program::new(|io| {
        let [a, b, upstream] = ["a", "b", "upstream"].map(|name| io.input(name, "2048, 2048", DType::F32));
        let (of_a, of_b) = einfach::tropical("ij;jk=>ik", (&a, &b)).to(&DEVICE).vjp(&(a, b), &upstream);
        io.output("of_a", of_a);
        io.output("of_b", of_b);
    });
    assert!(program.unwrap().workspace_size() <= 4 * 2048 * 2048 * size_of::<f32>());
}

#[test]
fn concat_places_each_operand_and_splits_the_gradient() {
    for_all(20, 2, (proptest::collection::vec(0..20usize, 1..5), 1..4usize), |(lengths, rows)| {
        let operands: Vec<Tensor> =
            lengths.iter().enumerate().map(|(at, &length)| noisy(at, &[length, rows])).collect();
        let names = Vec::from_iter((0..lengths.len()).map(|at| format!("part{at}")));
        let joined = concat(format!("{}, r => r, {}^0", names.join(", r; "), names.join("^")), &operands);
        let whole: Vec<f64> = operands.iter().flat_map(values).collect();
        let wanted = (0..rows).flat_map(|row| whole.iter().copied().skip(row).step_by(rows));
        assert_cells(&joined, &wanted.collect::<Vec<_>>());
        for (gradient, operand) in (square(joined).sum() / 2.0).grad(&operands).iter().zip(&operands) {
            assert_cells(gradient, &values(operand));
        }
    });
}

#[test]
fn stack_adds_a_leading_axis_to_each_kind() {
    let [a, b] = [[1, 2, 3, 4], [5, 6, 7, 8]].map(|cells| data(&cells, &[2, 1, 2]).with_shape("2|2->1"));
    let expected = [
        (Batch, "2,2|2->1", [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]),
        (Output, "2|2->2,1", [1.0, 2.0, 5.0, 6.0, 3.0, 4.0, 7.0, 8.0]),
        (Input, "2|2,2->1", [1.0, 2.0, 5.0, 6.0, 3.0, 4.0, 7.0, 8.0]),
    ];
    for (kind, shape, cells) in expected {
        assert_shape(&stack(kind, [&a, &b]), shape);
        assert_cells(&stack(kind, [&a, &b]), &cells);
    }
}
