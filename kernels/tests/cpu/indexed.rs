//! Gather, scatter, sort and running sums.

use std::cmp::Ordering;

use einfach_kernels::ir::{
    Access, Affine, Fold, Indexed, Kernel, Nest, Place, Plan, Prefix, Scalar, Sort, Store, Term, View,
};
use einfach_kernels::{DType, reference};

use crate::random::Random;
use crate::{assert_same, bytes, pack, run, threads, unpack};

/// The one output of one kernel.
fn run_kernel(kernel: Kernel, inputs: &[Vec<u8>], output: Vec<u8>, random: &mut Random) -> Vec<u8> {
    let sizes = inputs.iter().map(Vec::len).collect();
    let plan = Plan { inputs: sizes, outputs: vec![output.len()], kernels: vec![kernel], ..Plan::default() };
    run(&plan, &threads(random.pick(&[1, 2, 5])), inputs, &[output]).unwrap().remove(0)
}

fn cells(random: &mut Random, dtype: DType, count: usize, wild: bool) -> Vec<Scalar> {
    (0..count).map(|_| random.scalar(dtype, wild)).collect()
}

/// Lets a source copy the cells.
fn compute_cells(indexed: &mut Indexed) {
    let (read, mut term) = (indexed.cells.clone(), Term::default());
    indexed.cells.view.place = Place::Workspace;
    let value = term.read(0, read.view.dtype);
    let stores = vec![Store { access: indexed.cells.clone(), value, fold: None, accumulate: false }];
    let loops: Vec<_> = indexed.loops.iter().map(|&extent| extent.into()).collect();
    indexed.source =
        Some(Nest { kept: loops.len(), loops, reads: vec![read], bounds: Vec::new(), term, stores });
}

/// Every other row goes to target 0, where a plain sum would lose most of each term.
#[test]
fn long_sums_keep_growing() {
    let random = &mut Random::new(0);
    let shapes =
        [[200_000, 1, 5], [6_000, 1, 900_000], [9_000, 16, 7], [4_000, 200, 50], [3_000, 3, 200_000]];
    for ([rows, width, targets], is_computed) in shapes.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let positions: Vec<i32> = (0..rows).map(|row| (row % 2 * random.below(targets + 1)) as i32).collect();
        let values: Vec<f32> = (0..rows * width).map(|_| 0.25 + random.unit() as f32 / 8.0).collect();
        let mut table = vec![-0f32; targets * width];
        table[..width].fill(16777216.0);
        let access =
            |place, dtype, dims: &[usize], index| Access { view: View::dense(place, 0, dtype, dims), index };
        let mut indexed = Indexed {
            loops: vec![rows, width],
            table: access(
                Place::Output(0),
                DType::F32,
                &[targets, width],
                vec![Affine::default(), Affine::of_loop(1)],
            ),
            positions: vec![(0, access(Place::Input(0), DType::I32, &[rows], Affine::identity(1)))],
            cells: access(Place::Input(1), DType::F32, &[rows, width], Affine::identity(2)),
            source: None,
        };
        if is_computed {
            compute_cells(&mut indexed);
        }
        let (kernel, inputs) = (Kernel::ScatterAdd(indexed), [bytes(&positions), bytes(&values)]);
        let [found, again] = [(); 2].map(|()| run_kernel(kernel.clone(), &inputs, bytes(&table), random));
        assert!(found == again, "the number of threads changes the sums");
        let mut exact: Vec<f64> = table.into_iter().map(f64::from).collect();
        for (&position, row) in positions.iter().zip(values.chunks(width)) {
            let sums = exact.iter_mut().skip(position as usize * width);
            sums.zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        for (found, exact) in unpack(&found, DType::F32).into_iter().map(Scalar::to_f64).zip(exact) {
            // The first 1,024 terms may be lost.
            let is_close = (found - exact).abs() <= 1024.0 * 0.375 / 16777216.0 * exact;
            assert!(
                is_close && found.is_sign_negative() == exact.is_sign_negative(),
                "{found} is not {exact}"
            );
        }
    }
}

#[test]
fn gathers_clamp_and_scatters_drop() {
    for seed in 0..400 {
        let random = &mut Random::new(seed);
        // cells[b, i, c] pairs with table[b, first[i], second[b, i or c], c].
        let loops =
            [random.pick(&[1, 2, 3]), random.pick(&[0, 1, 5, 40, 150]), random.pick(&[1, 1, 3, 17, 300])];
        let (dims, along) =
            ([loops[0], 1 + random.below(6), 1 + random.below(2), loops[2]], 1 + random.below(2));
        let (dtype, mode) = (random.pick(DType::ALL), random.below(3));
        let (mut table, mut values) = (
            cells(random, dtype, dims.iter().product(), false),
            cells(random, dtype, loops.iter().product(), false),
        );
        let mut position = |size: usize| {
            if random.one_in(30) {
                random.pick(&[i64::MIN, -1, size as i64, i64::MAX])
            } else {
                random.below(size) as i64
            }
        };
        let first: Vec<i64> = (0..loops[1]).map(|_| position(dims[1])).collect();
        let second: Vec<i32> =
            (0..loops[0] * loops[along]).map(|_| (position(dims[2]) % (1 << 31)) as i32).collect();

        let access =
            |place, dtype, dims: &[usize], index| Access { view: View::dense(place, 0, dtype, dims), index };
        let [source, target] =
            if mode == 0 { [Place::Input(2), Place::Output(0)] } else { [Place::Output(0), Place::Input(2)] };
        let [b, i, c, zero] = [Affine::of_loop(0), Affine::of_loop(1), Affine::of_loop(2), Affine::default()];
        let mut indexed = Indexed {
            loops: loops.to_vec(),
            table: access(source, dtype, &dims, vec![b.clone(), zero.clone(), zero, c]),
            positions: vec![
                (1, access(Place::Input(0), DType::I64, &loops[1..2], vec![i])),
                (
                    2,
                    access(
                        Place::Input(1),
                        DType::I32,
                        &[loops[0], loops[along]],
                        vec![b, Affine::of_loop(along)],
                    ),
                ),
            ],
            cells: access(target, dtype, &loops, Affine::identity(3)),
            source: None,
        };
        if mode > 0 && random.one_in(2) {
            compute_cells(&mut indexed);
        }
        let kernel = [Kernel::Gather, Kernel::Scatter, Kernel::ScatterAdd][mode](indexed);
        let (read, written) = if mode == 0 { (&table, &values) } else { (&values, &table) };
        let found = run_kernel(
            kernel,
            &[bytes(&first), bytes(&second), pack(read.clone())],
            pack(written.clone()),
            random,
        );

        for (at, value) in values.iter_mut().enumerate() {
            let point = [at / loops[2] / loops[1], at / loops[2] % loops[1], at % loops[2]];
            let given = [first[point[1]], second[point[0] * loops[along] + point[along]].into()];
            let clamped = [0, 1].map(|which| given[which].clamp(0, dims[which + 1] as i64 - 1));
            let cell = &mut table[((point[0] * dims[1] + clamped[0] as usize) * dims[2]
                + clamped[1] as usize)
                * dims[3]
                + point[2]];
            match mode {
                0 => *value = *cell,
                _ if given != clamped => {}
                1 => *cell = *value,
                _ if dtype.is_float() => *cell = Scalar::from_f64(dtype, cell.to_f64() + value.to_f64()),
                _ => *cell = Scalar::from_i128(dtype, cell.to_i128() + value.to_i128()),
            }
        }
        assert_same(&found, &pack(if mode == 0 { values } else { table }), dtype, &seed);
    }
}

#[test]
fn sorts_are_stable_with_nan_largest() {
    let compare = |a: Scalar, b: Scalar| -> Ordering {
        let (x, y) = (a.to_f64(), b.to_f64());
        let floats = x.partial_cmp(&y).unwrap_or(x.is_nan().cmp(&y.is_nan()));
        if a.dtype.is_float() { floats } else { a.to_i128().cmp(&b.to_i128()) }
    };
    for seed in 0..400 {
        let random = &mut Random::new(seed);
        let (rows, n) = (random.pick(&[0, 1, 3, 12]), random.pick(&[0, 1, 5, 40, 900]));
        let (k, dtype, descending) =
            (random.pick(&[0, 1, 3, n / 3, n]).min(n), random.pick(DType::ALL), random.one_in(2));
        let mut keys = cells(random, dtype, rows * n, true);
        keys.iter_mut().step_by(7).for_each(|key| *key = Scalar::from_f64(dtype, -0.0));
        let expected = keys.chunks(n.max(1)).flat_map(|row| {
            let mut order: Vec<usize> = (0..n).collect();
            order
                .sort_by(|&a, &b| if descending { compare(row[b], row[a]) } else { compare(row[a], row[b]) });
            order.into_iter().take(k).map(|index| index as i64)
        });
        let expected = bytes(&expected.collect::<Vec<_>>());
        let order = View::dense(Place::Output(0), 0, DType::I64, &[rows, k]);
        let sort = Sort {
            keys: View::dense(Place::Input(0), 0, dtype, &[rows, n]),
            order,
            values: None,
            descending,
        };
        let found = run_kernel(Kernel::Sort(sort), &[pack(keys)], vec![9; expected.len()], random);
        assert_same(&found, &expected, DType::I64, &seed);
    }
}

fn prefix(dtype: DType, dims: [usize; 3], reverse: bool) -> Kernel {
    let [source, result] =
        [Place::Input(0), Place::Output(0)].map(|place| View::dense(place, 0, dtype, &dims));
    Kernel::Prefix(Prefix { source, result, reverse })
}

#[test]
fn running_sums_match_a_loop() {
    for seed in 0..300 {
        let random = &mut Random::new(seed);
        let dims @ [outer, n, inner] =
            [random.pick(&[1, 2, 5]), random.pick(&[0, 1, 4, 50]), random.pick(&[1, 1, 3, 300])];
        let (dtype, reverse) = (random.pick(DType::ALL).arithmetic(), random.one_in(2));
        if dtype == DType::Bool {
            continue;
        }
        let mut sums = cells(random, dtype, outer * n * inner, !dtype.is_float());
        let source = pack(sums.clone());
        for (line, step) in (0..outer * inner).flat_map(|line| (1..n).map(move |step| (line, step))) {
            let at = |step: usize| {
                (line / inner * n + if reverse { n - 1 - step } else { step }) * inner + line % inner
            };
            sums[at(step)] = reference::binary(Fold::Sum.binary(), sums[at(step - 1)], sums[at(step)]);
        }
        let output = vec![0; source.len()];
        let found = run_kernel(prefix(dtype, dims, reverse), &[source], output, random);
        assert_same(&found, &pack(sums), dtype, &seed);
    }
}

#[test]
fn a_running_sum_keeps_growing() {
    let kernel = prefix(DType::F32, [1, 5, 1], false);
    let found =
        run_kernel(kernel, &[bytes(&[16777216f32, 1.0, 1.0, 1.0, 1.0])], vec![0; 20], &mut Random::new(0));
    assert_eq!(found[16..], bytes(&[16777220f32]));
}
