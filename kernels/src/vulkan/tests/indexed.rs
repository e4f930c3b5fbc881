//! Gathers, scatters, sorts and running folds.

use super::*;
use crate::ir::{Indexed, Prefix, Sort};

/// Positions below `size`, and a few beyond either end.
fn positions(trial: &mut Trial, dims: &[usize], size: usize) -> View {
    let dtype = if trial.random.one_in(2) { DType::I64 } else { DType::I32 };
    trial.input_of(dtype, dims, |random| match random.below(40) {
        0 => random.pick(&[Scalar::lowest(dtype), Scalar::highest(dtype)]),
        _ => Scalar::from_i128(dtype, random.between(-1, size as i64).into()),
    })
}

/// Rows of a table, as in an embedding; with `batched`, each batch has a table and positions of its own.
fn rows(trial: &mut Trial, table: &View, cells: &View, batched: bool) -> Indexed {
    let named = if batched { &[0, 1][..] } else { &[1] };
    let dims: Vec<usize> = named.iter().map(|&index| cells.dims[index]).collect();
    let index = vec![Affine::of_loop(0), Affine::default(), Affine::of_loop(2)];
    Indexed {
        source: None,
        loops: cells.dims.clone(),
        table: Access { view: table.clone(), index },
        positions: vec![(1, at(&positions(trial, &dims, table.dims[1]), named))],
        cells: at(cells, &[0, 1, 2]),
    }
}

#[test]
fn gathers_clamp_and_scatters_drop() {
    let cases = [
        (DType::F32, [2, 10, 5], 30),
        (DType::U8, [1, 300, 3], 500),
        (DType::F32, [1, 2, 2], 9000),
        (DType::I32, [7, 9, 1], 1),
        (DType::F16, [3, 50, 4], 70),
        (DType::I16, [1, 1, 1], 200),
    ];
    for (number, (dtype, dims, count)) in cases.into_iter().enumerate() {
        let (mut trial, cell_dims) = (Trial::new(number as u64), [dims[0], count, dims[2]]);
        let (table, cells) = (trial.input(dtype, &dims), trial.output(dtype, &cell_dims));
        let gather = rows(&mut trial, &table, &cells, number % 2 == 0);
        trial.kernels.push(Kernel::Gather(gather));
        for kind in [Kernel::Scatter, Kernel::ScatterAdd] {
            let (table, cells) = (trial.output(dtype, &dims), trial.input(dtype, &cell_dims));
            let scatter = rows(&mut trial, &table, &cells, number % 2 == 0);
            trial.kernels.push(kind(scatter));
        }
        trial.check(in_turn(number));
    }
}

#[test]
fn scatters_with_two_positions_or_none() {
    let mut trial = Trial::new(0);
    for kind in [Kernel::Scatter, Kernel::ScatterAdd] {
        let mut table = trial.output(DType::F32, &[6, 7]);
        (table.start, table.strides) = (4 * 35, vec![-7, 1]);
        let cells = at(&trial.input(DType::F32, &[9, 8]), &[1, 0]);
        let positions = [(0, 8, 6), (1, 9, 7)]
            .map(|(axis, count, size)| (axis, at(&positions(&mut trial, &[count], size), &[axis])));
        let table = Access { view: table, index: vec![Affine::default(); 2] };
        trial.kernels.push(kind(Indexed {
            source: None,
            loops: vec![8, 9],
            table,
            positions: positions.to_vec(),
            cells: cells.clone(),
        }));
        let index = vec![Affine::of_loop(0) * 2 + 1, -Affine::of_loop(1) + 9];
        let table = Access { view: trial.output(DType::F32, &[17, 11]), index };
        trial.kernels.push(kind(Indexed {
            loops: vec![8, 9],
            table,
            positions: Vec::new(),
            cells,
            source: None,
        }));
    }
    trial.check(in_turn(0));
}

#[test]
fn a_scatter_adds_in_the_same_order_on_every_run() {
    for (_, gpu) in in_turn(0) {
        let mut trial = Trial::new(0);
        let table = trial.output(DType::F32, &[1, 3, 2]);
        let cells =
            trial.input_of(DType::F32, &[1, 3000, 2], |random| Scalar::from_f64(DType::F32, random.unit()));
        let scatter = rows(&mut trial, &table, &cells, false);
        trial.kernels.push(Kernel::ScatterAdd(scatter));
        let executable = trial.compile(&device(gpu));
        assert_eq!(trial.run(&executable), trial.run(&executable));
    }
}

#[test]
fn sorts_are_stable_with_nan_largest() {
    let sizes = [[3, 5, 3], [2, 1000, 1000], [70, 33, 33], [2, 1300, 7], [4, 1, 1], [1, 257, 200], [3, 9, 0]];
    for (number, &dtype) in DType::ALL.iter().enumerate() {
        let ([rows, n, k], mut trial) = (sizes[number % sizes.len()], Trial::new(number as u64));
        let keys = trial.input_of(dtype, &[rows, n], |random| match random.one_in(9) {
            true => Scalar::from_f64(dtype, random.pick(&[-0.0, f64::NAN, -f64::NAN, f64::INFINITY])),
            false => random.scalar(dtype, true),
        });
        let order = trial.output(DType::I64, &[rows, k]);
        trial.kernels.push(Kernel::Sort(Sort { keys, order, values: None, descending: number % 2 == 1 }));
        if in_turn(number).iter().all(|(_, gpu)| dtypes(gpu).contains(&dtype)) {
            trial.check(in_turn(number));
        }
    }
}

#[test]
fn running_sums_of_every_proportion() {
    let shapes = [
        [1, 5000, 1],
        [3, 7, 5],
        [2, 300, 40],
        [1, 4200, 32],
        [600, 20, 1],
        [2, 1, 3],
        [1, 9, 2000],
        [2, 0, 3],
    ];
    for (number, dims) in shapes.into_iter().enumerate() {
        let (dtype, mut trial) = ([DType::F32, DType::I32, DType::I8][number % 3], Trial::new(number as u64));
        let (source, result) = (trial.input(dtype, &dims), trial.output(dtype, &dims));
        trial.kernels.push(Kernel::Prefix(Prefix { source, result, reverse: number % 2 == 0 }));
        trial.check(in_turn(number));
    }
}
