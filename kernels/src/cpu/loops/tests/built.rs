//! Nests that chance would seldom make.

use super::{check, paths, run};
use crate::DType::{self, F32, F64};
use crate::ir::{Access, Affine, Binary, Bound, Fold, Nest, Op, Place, Scalar, Store, Unary, Val, View};
use crate::reference::Memory;
use crate::testing::{Case, Random};
use crate::{InstructionSet, Options, math};

fn case(loops: &[usize], kept: usize) -> Case {
    let nest = Nest { loops: loops.iter().map(|&extent| extent.into()).collect(), kept, ..Nest::default() };
    Case { seed: 0, nest, counts: Vec::new(), memory: Memory::default() }
}

/// A dense array with the given loops for axes.
fn access(case: &Case, place: Place, dtype: DType, axes: &[usize]) -> Access {
    let dims: Vec<usize> = axes.iter().map(|&axis| case.nest.loops[axis].extent).collect();
    Access {
        view: View::dense(place, 0, dtype, &dims),
        index: axes.iter().copied().map(Affine::of_loop).collect(),
    }
}

fn read(case: &mut Case, dtype: DType, axes: &[usize], mut cell: impl FnMut(usize) -> f64) -> Val {
    let access = access(case, Place::Input(case.memory.inputs.len()), dtype, axes);
    let mut bytes = Vec::new();
    for at in 0..access.view.cells() {
        bytes.extend_from_slice(&Scalar::from_f64(dtype, cell(at)).bits.to_le_bytes()[..dtype.size()]);
    }
    case.memory.inputs.push(bytes);
    case.nest.reads.push(access);
    case.nest.term.read(case.nest.reads.len() - 1, dtype)
}

fn store(case: &mut Case, value: Val, axes: &[usize], fold: Option<Fold>) {
    let access = access(case, Place::Output(case.memory.outputs.len()), case.nest.term.dtype(value), axes);
    case.memory.outputs.push(vec![0; access.view.cells() * access.view.dtype.size()]);
    case.nest.stores.push(Store { access, value, fold, accumulate: false });
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&cell| f32::from_le_bytes(cell)).collect()
}

#[test]
fn transcendental_functions_give_the_bits_of_their_expansions() {
    use Unary::*;
    let steps =
        [Exp, ExpM1, Log, Log1p, Sin, Cos, Atan, Tanh, Sigmoid, Erf, Erfc].map(|op| Op::Unary(op, Val(0)));
    let steps: Vec<Op> = steps.into_iter().chain([Op::Binary(Binary::Pow, Val(0), Val(1))]).collect();
    let random = &mut Random::new(3);
    for dtype in [F32, F64] {
        for steps in steps.chunks(1).chain([&steps[..]]) {
            let mut case = case(&[333], 1);
            for _ in 0..2 {
                let size = |random: &mut Random| random.pick(&[0.1, 1.0, 3.0, 40.0, 250.0]) * random.unit();
                read(&mut case, dtype, &[0], |_| random.scalar(dtype, true).to_f64() * size(random));
            }
            for step in steps {
                let value = case.nest.term.push(step.clone(), dtype);
                store(&mut case, value, &[0], None);
            }
            let (mut expanded, (term, values)) = (case.clone(), math::expand(&case.nest.term));
            expanded.nest.term = term;
            expanded.nest.stores.iter_mut().for_each(|store| store.value = values[store.value.0]);
            let fused = expanded.expected();
            for options in paths() {
                // Where `Fma` may round twice, the path must agree with itself.
                let portable = options.instruction_set == Some(InstructionSet::Portable);
                let expected = if portable { &run(&expanded, &options) } else { &fused };
                case.assert_same(run(&case, &options), expected, &format!("{options:?}"));
            }
        }
    }
}

#[test]
fn every_cast_agrees_with_the_reference() {
    let limits =
        [0.0, 0.9, 1.0, 1.9, 127.5, 128.0, 255.9, 256.0, 32768.0, 65519.0, 65520.0, 65536.0, 6e-8, 1e-40];
    let powers = [24, 31, 32, 53, 63, 64]
        .into_iter()
        .flat_map(|power| [-1.0, 0.0, 1.0].map(|by| 2f64.powi(power) + by));
    let special = [f64::INFINITY, f64::NAN];
    let values: Vec<f64> = limits.into_iter().chain(powers).chain(special).flat_map(|x| [x, -x]).collect();
    for &from in DType::ALL {
        for &to in DType::ALL {
            let mut case = case(&[values.len()], 1);
            let cell = read(&mut case, from, &[0], |at| values[at]);
            let cast = case.nest.term.cast(cell, to);
            store(&mut case, cast, &[0], None);
            check(&case);
        }
    }
}

#[test]
fn nan_wins_a_fold_wherever_it_sits() {
    for (fold, axes) in [(Fold::Max, [0, 1]), (Fold::Min, [0, 1]), (Fold::Max, [1, 0]), (Fold::Min, [1, 0])] {
        let mut case = case(&[150, 150], 1);
        let cell = read(&mut case, F32, &axes, |at| if at % 151 == 0 { f64::NAN } else { at as f64 });
        store(&mut case, cell, &[0], Some(fold));
        paths().for_each(|options| assert!(floats(&run(&case, &options)[0]).iter().all(|x| x.is_nan())));
    }
}

#[test]
fn a_sum_of_bools_is_whether_any_is_true() {
    let mut case = case(&[3, 256], 1);
    let cell = read(&mut case, DType::Bool, &[0, 1], |at| f64::from(at >= 510));
    store(&mut case, cell, &[0], Some(Fold::Sum));
    paths().for_each(|options| assert_eq!(run(&case, &options), [[0, 1, 1]]));
}

#[test]
fn long_sums_stay_accurate_along_any_axis() {
    // The last two have too many cells, and too short an inner loop, to owe their accuracy to lanes or threads.
    for (loops, axes) in [(&[2, 1 << 25][..], &[0][..]), (&[16, 1 << 21], &[0]), (&[2, 1 << 22, 3], &[0, 2])]
    {
        let mut case = case(loops, 1);
        let cell = read(&mut case, F32, axes, |_| 0.1);
        store(&mut case, cell, &[0], Some(Fold::Sum));
        let exact = f64::from(0.1f32) * loops[1..].iter().product::<usize>() as f64;
        for options in paths().filter(|options| options.generate_code == Some(true)).chain(paths().take(1)) {
            for sum in floats(&run(&case, &options)[0]) {
                assert!(
                    (f64::from(sum) / exact - 1.0).abs() < 1e-5,
                    "{sum} is not {exact}, with {options:?}"
                );
            }
        }
    }
}

#[test]
fn sums_have_the_same_bits_at_any_thread_count() {
    let random = &mut Random::new(4);
    for (loops, axes) in [([500, 1000], [0, 1]), ([500, 1000], [1, 0]), ([1, 400_001], [0, 1])] {
        let mut case = case(&loops, 1);
        let [a, b] = [&axes[..], &[1]].map(|axes| read(&mut case, F32, axes, |_| random.unit() - 0.5));
        let product = case.nest.term.binary(Binary::Mul, a, b);
        store(&mut case, product, &[0], Some(Fold::Sum));
        for options in paths() {
            let [one, three, eight] =
                [1, 3, 8].map(|threads| run(&case, &Options { threads: Some(threads), ..options }));
            assert!(one == three && one == eight, "{loops:?} with {options:?}");
        }
    }
}

#[test]
fn large_padded_folds_agree_at_their_borders() {
    // Loops for rows, columns, channels and the window's columns; and the same with the window kept.
    for (loops, kept, [y, x, c, v]) in
        [([70, 61, 50, 5], 3, [0, 1, 2, 3]), ([5, 50, 70, 61], 2, [2, 3, 1, 0])]
    {
        for (stride, slope, padding) in [(1, 1, 2), (2, -1, -1), (-1, 1, -58)] {
            let mut case = case(&loops, kept);
            let (window, image) = ([v, c], [y, x, c]);
            let (other, result): (&[_], &[_]) = if kept == 3 { (&window, &image) } else { (&image, &window) };
            let [a, b] =
                [&image[..], other].map(|axes| read(&mut case, F32, axes, |at| (at % 7) as f64 - 3.0));
            let padded = &mut case.nest.reads[0];
            padded.index[1] = Affine::of_loop(x) * stride + Affine::of_loop(v) * slope + -padding;
            if stride == 2 {
                padded.view.dims[1] = 120;
                padded.view.strides = vec![50 * 30, 25, 1];
            }
            let product = case.nest.term.binary(Binary::Mul, a, b);
            store(&mut case, product, result, Some(Fold::Sum));
            check(&case);
        }
    }
}

#[test]
fn transposes_of_every_size_up_to_a_few_blocks() {
    for dtype in [F32, F64] {
        for (rows, columns) in (1..40).map(|rows| (rows, 41 - rows)).chain([(130, 259), (256, 128)]) {
            let mut case = case(&[2, rows, columns], 3);
            let cell = read(&mut case, dtype, &[2, 0, 1], |at| at as f64);
            store(&mut case, cell, &[1, 0, 2], None);
            check(&case);
        }
    }
}

#[test]
fn results_too_large_for_the_caches_arrive_whole_at_any_alignment() {
    let (rows, columns) = (1600, 2000);
    for skipped in [0, 1] {
        let mut case = case(&[rows, columns], 2);
        let cell = read(&mut case, F32, &[1, 0], |at| at as f64);
        store(&mut case, cell, &[0, 1], None);
        case.nest.stores[0].access.view.start = 4 * skipped;
        case.memory.outputs[0].extend([0; 4]);
        for options in paths().filter(|options| options.generate_code == Some(true)) {
            let cells = floats(&run(&case, &options)[0]);
            let is_right = |at: usize| cells[skipped + at] == (at % columns * rows + at / columns) as f32;
            assert!((0..rows * columns).all(is_right), "{options:?}");
        }
    }
}

#[test]
fn terms_with_more_live_values_than_registers_or_stack() {
    for (values, reads) in [(40, 1), (300, 300), (1500, 1)] {
        let mut case = case(&[3, 37], 2);
        let cells: Vec<Val> =
            (0..reads).map(|seed| read(&mut case, F32, &[0, 1], |at| (at + seed) as f64)).collect();
        let term = &mut case.nest.term;
        let live: Vec<Val> = (0..values)
            .map(|number| {
                let offset = term.number(cells[0], number as f64);
                term.binary(Binary::Add, cells[number % reads], offset)
            })
            .collect();
        let result = live.into_iter().rev().reduce(|a, b| term.binary(Binary::Sub, b, a)).unwrap();
        store(&mut case, result, &[0, 1], None);
        check(&case);
    }
}

#[test]
fn indices_guards_and_strides_beyond_32_bits() {
    let far = |first: i64, second: i64| Affine::of_loop(0) * first + Affine::of_loop(1) * second;
    for kept in 0..=2 {
        for (loops, slope) in [([21, 40], 1), ([40, 3], -1)] {
            let mut case = case(&loops, kept);
            let cell = read(&mut case, DType::I64, &[0, 1], |at| at as f64);
            let index = case.nest.term.index(far(1 << 40, -(1 << 33)), DType::I64);
            let sum = case.nest.term.binary(Binary::Add, cell, index);
            store(&mut case, sum, &[0, 1][..kept], Some(Fold::Sum));
            let guard = far((1 << 35) + 1, slope * ((1 << 33) + 3)) + -(1 << 34);
            case.nest.bounds.push(Bound { index: guard, size: 1 << 39 });
            check(&case);

            // An axis of one cell may have any stride, and padding then leaves one position of its loop.
            for axis in 0..2 {
                let mut padded = case.clone();
                let read = &mut padded.nest.reads[0];
                (read.view.dims[axis], read.view.strides[axis]) = (1, 1 << 36);
                read.index[axis].offset = -2;
                check(&padded);
            }
        }
    }
}
