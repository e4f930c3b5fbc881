//! Copies, folds and updates of many short axes and perhaps a long one, in any order.

use einfach_kernels::ir::{
    Access, Affine, Binary, Fold, Kernel, Nest, Op, Place, Plan, Scalar, Store, Term, View,
};
use einfach_kernels::reference::{self, Memory};
use einfach_kernels::{DType, InstructionSet, Options};

use crate::random::Random;
use crate::{assert_same, pack, run, threads};

/// Two to five loops of which one is long, or fourteen of two positions.
fn random_extents(random: &mut Random) -> Vec<usize> {
    if random.one_in(6) {
        return vec![2; 14];
    }
    let lengths: &[usize] =
        if random.one_in(3) { &[2, 3, 8, 11, 12, 17, 24, 53] } else { &[2, 3, 3, 4, 5, 6, 7, 9] };
    let mut extents: Vec<usize> = (0..1 + random.below(4)).map(|_| random.pick(lengths)).collect();
    while extents.iter().product::<usize>() > 200 {
        extents.pop();
    }
    let long = (9000 / extents.iter().product::<usize>()).max(520) + random.below(20);
    extents.insert(random.pick(&[0, 0, extents.len()]), long);
    extents
}

fn random_nest(random: &mut Random) -> Nest {
    let dtype = random.pick(&[DType::F32, DType::F32, DType::F32, DType::F64, DType::I32, DType::I64]);
    let extents = random_extents(random);
    let (kept, longest) = (extents.len() - random.below(3), (0..extents.len()).max_by_key(|&it| extents[it]));
    let mut access = |place, loops: usize, is_whole: bool| {
        let mut named = random.permutation(loops);
        if !random.one_in(4) {
            named.sort_by_key(|&index| Some(index) != longest);
        }
        named.retain(|_| is_whole || !random.one_in(3));
        let dims: Vec<usize> = named.iter().map(|&index| extents[index]).collect();
        Access { view: View::dense(place, 0, dtype, &dims), index: Affine::of_loops(&named) }
    };
    let result = access(Place::Output(0), kept, true);
    let mut reads =
        vec![access(Place::Input(0), extents.len(), true), access(Place::Input(1), extents.len(), false)];
    reads.truncate(random.pick(&[1, 2, 2]));
    let fold = (kept < extents.len()).then(|| random.pick(&[Fold::Sum, Fold::Sum, Fold::Max]));
    reads.extend((fold.is_none() && random.one_in(3)).then(|| result.clone()));

    let (mut term, op) = (Term::default(), random.pick(&[Binary::Mul, Binary::Mul, Binary::Sub]));
    let mut cells: Vec<_> = (0..reads.len()).map(|read| term.read(read, dtype)).collect();
    if random.one_in(6) {
        let position = term.push(Op::Index(Affine::of_loop(random.below(extents.len()))), DType::I32);
        let (three, cell) = (term.push(Op::Const(Scalar::from_i128(DType::I32, 3)), DType::I32), cells[0]);
        let low = term.binary(Binary::And, position, three);
        let low = term.cast(low, dtype);
        cells[0] = term.binary(Binary::Add, cell, low);
    }
    let value = cells.into_iter().reduce(|a, b| term.binary(op, a, b)).unwrap();
    let stores = vec![Store { access: result, value, fold, accumulate: fold.is_some() && random.one_in(4) }];
    Nest {
        loops: extents.into_iter().map(Into::into).collect(),
        kept,
        reads,
        bounds: Vec::new(),
        term,
        stores,
    }
}

#[test]
fn short_axes_give_what_the_reference_gives() {
    for seed in 0..200 {
        let random = &mut Random::new(seed);
        let nest = random_nest(random);
        let mut fill =
            |access: &Access| pack((0..access.view.cells()).map(|_| random.scalar(access.view.dtype, false)));
        let inputs = nest.reads.iter().filter(|read| read.view.place != Place::Output(0));
        let (inputs, outputs) = (inputs.map(&mut fill).collect(), vec![fill(&nest.stores[0].access)]);
        let start = Memory { inputs, outputs, ..Memory::default() };
        let mut expected = start.clone();
        reference::run_nest(&nest, &[], &mut expected);
        let dtype = nest.reads[0].view.dtype;
        let [inputs, outputs] =
            [&start.inputs, &start.outputs].map(|arrays| arrays.iter().map(Vec::len).collect());
        let plan = Plan { inputs, outputs, kernels: vec![Kernel::Nest(nest)], ..Plan::default() };
        for set in InstructionSet::available() {
            let options = Options { instruction_set: Some(set), ..threads(random.pick(&[1, 2, 3])) };
            let found = run(&plan, &options, &start.inputs, &start.outputs).unwrap();
            assert_same(
                &found[0],
                &expected.outputs[0],
                dtype,
                &format_args!("seed {seed} with {set:?}\n{plan}"),
            );
        }
    }
}
