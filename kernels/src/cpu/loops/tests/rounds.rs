//! Loops around one nest.

use super::check;
use crate::DType;
use crate::cpu::loops::rounds::as_nest;
use crate::ir::{Access, Affine, Binary, Nest, Place, Store, Term, Var, View};
use crate::reference::Memory;
use crate::testing::{Case, Random};

/// `(a, b) = (b, a + item)` in each lane. It stacks `a`, with `apart` lanes from one round to the next.
fn swapping(dtype: DType, lanes: usize, apart: usize) -> Case {
    const ROUNDS: usize = 5;
    let (lane, round) = (Affine::of_loop(0), Affine::from(Var::Counter(0)));
    let access = |place, dims: &[usize], index| Access { view: View::dense(place, 0, dtype, dims), index };
    let [a, b] =
        [0, 1].map(|at| access(Place::Output(0), &[lanes, 2], vec![lane.clone(), Affine::constant(at)]));
    let item = access(Place::Input(0), &[ROUNDS, lanes], vec![round.clone(), lane.clone()]);
    let stacked = access(Place::Output(1), &[ROUNDS * lanes], vec![round * apart as i64 + lane]);
    let mut term = Term::default();
    let cells = [0, 1, 2].map(|read| term.read(read, dtype));
    let [x, y] = [cells[0], cells[2]].map(|cell| term.cast(cell, dtype.arithmetic()));
    let sum = term.binary(if dtype == DType::Bool { Binary::Xor } else { Binary::Add }, x, y);
    let stores = [(a.clone(), cells[1]), (b.clone(), term.cast(sum, dtype)), (stacked, cells[0])]
        .map(|(access, value)| Store { access, value, fold: None, accumulate: false });
    let (loops, reads) = (vec![lanes.into()], vec![a, b, item]);
    let nest = Nest { loops, kept: 1, reads, bounds: Vec::new(), term, stores: stores.into() };
    let random = &mut Random::new(lanes as u64);
    let mut bytes = |rows: usize| {
        let cell = |_| random.scalar(dtype, true).bits.to_le_bytes().into_iter().take(dtype.size());
        (0..rows * lanes).flat_map(cell).collect()
    };
    let memory =
        Memory { inputs: vec![bytes(ROUNDS)], outputs: vec![bytes(2), bytes(ROUNDS)], ..Memory::default() };
    Case { seed: 0, nest, counts: vec![ROUNDS], memory }
}

#[test]
fn carries_of_every_type_pass_from_round_to_round() {
    for (dtype, lanes) in DType::ALL.iter().flat_map(|&dtype| [1, 3, 12, 70, 1000].map(|it| (dtype, it))) {
        let case = swapping(dtype, lanes, lanes);
        assert!(as_nest(&case.plan().kernels[0], &[]).is_some());
        check(&case);
    }
}

#[test]
fn rounds_stay_outermost_where_lanes_overwrite_each_other() {
    let case = swapping(DType::F32, 200, 1);
    assert!(as_nest(&case.plan().kernels[0], &[]).is_none());
    check(&case);
}
