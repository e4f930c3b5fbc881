//! Parallel repeats as single launches, against the CPU.

use super::*;
use crate::ir::{Binary, Let, Loop, Product, Repeat, Var};

/// For each of `rounds` tiles of 16 rows: scores, the greatest of each row, and a product of their difference. Only the
/// first columns count, as many as an input says. What passes between the kernels is of the type `held`.
fn chain(seed: u64, rounds: usize, columns: usize, held: DType) -> Trial {
    let (mut trial, dtype) = (Trial::new(seed), DType::F32);
    let [left, right] = [[rounds * 16, 20], [columns, 20]].map(|dims| trial.input(dtype, &dims));
    let length =
        trial.input_of(DType::I32, &[], |_| Scalar::from_i128(DType::I32, (columns / 2 + 1) as i128));
    let (greatest, result) = (trial.output(dtype, &[rounds * 16]), trial.output(dtype, &[rounds * 16, 20]));
    let scores = View::dense(Place::Scratch, 0, dtype, &[16, columns]);
    let lowered = View::dense(Place::Scratch, 64 * columns, held, &[16, columns]);
    trial.memory.scratch = vec![0; 128 * columns];

    let in_tile = |view: &View, loops: &[usize]| {
        let mut access = at(view, loops);
        access.index[0] = Affine::from(Var::Counter(0)) * 16 + Affine::of_loop(0);
        access
    };
    let limited = Loop { extent: columns, limit: Some(Var::Counter(1).into()) };
    let product = |loops: [Loop; 3], operands, result| {
        let (bounds, fold, epilogue) = (Vec::new(), Fold::Sum, None);
        let loops = loops.into();
        Kernel::Product(Box::new(Product {
            loops,
            kept: 2,
            operands,
            bounds,
            fold,
            result,
            accumulate: false,
            epilogue,
            transient: false,
        }))
    };
    let of_rows = |nest: Nest| Kernel::Nest(Nest { loops: vec![16.into(), limited.clone()], ..nest });
    let (each, of_row) = (at(&scores, &[0, 1]), in_tile(&greatest, &[0]));
    let body = vec![
        product(
            [16.into(), limited.clone(), 20.into()],
            [in_tile(&left, &[0, 2]), at(&right, &[1, 2])],
            each.clone(),
        ),
        of_rows(nest(
            &[16, columns],
            Some((1, Fold::Max)),
            std::slice::from_ref(&each),
            of_row.clone(),
            |_, x| x[0],
        )),
        of_rows(nest(&[16, columns], None, &[each, of_row], at(&lowered, &[0, 1]), |term, x| {
            term.binary(Binary::Sub, x[0], x[1])
        })),
        product(
            [16.into(), 20.into(), limited],
            [at(&lowered, &[0, 2]), at(&right, &[2, 1])],
            in_tile(&result, &[0, 1]),
        ),
    ];
    let body = vec![Kernel::Let(Let { cell: length, count: columns + 1, body })];
    trial.kernels.push(Kernel::Repeat(Repeat { count: rounds, limit: None, parallel: true, body }));
    trial
}

#[test]
fn a_chain_is_one_dispatch_wherever_its_scratch_lies() {
    for (seed, (rounds, columns, held)) in
        (0..).zip([(3, 24, DType::F32), (70, 300, DType::F32), (5, 40, DType::F16)])
    {
        let trial = chain(seed, rounds, columns, held);
        trial.check(&[in_turn(0), in_turn(1 + seed as usize % 2)].concat());
        for (_, gpu) in in_turn(0) {
            assert!(
                trial.compile(&device(gpu)).explain().unwrap().ends_with("dispatches: 1\n"),
                "case {seed}"
            );
        }
    }
}

#[test]
fn groups_take_turns_with_their_slots_where_a_submission_is_short() {
    let Some(gpu) = open(|limits| limits.work = 1 << 24) else { return };
    chain(0, 70, 300, DType::F32).check(&[("short submissions", gpu)]);
}
