//! Copies, sums and products of many short axes and perhaps a long one, in any order.

use einfach_kernels::ir::{Access, Affine, Binary, Fold, Kernel, Nest, Place, Plan, Store, Term, View};
use einfach_kernels::reference::{self, Memory};
use einfach_kernels::{DType, InstructionSet, Options};

use crate::random::Random;
use crate::{assert_same, pack, run, threads};

fn random_nest(random: &mut Random) -> Nest {
    let dtype = random.pick(&[DType::F32, DType::F32, DType::F64]);
    let mut extents: Vec<usize> = match random.one_in(4) {
        true => vec![2; 12],
        false => (0..1 + random.below(2)).map(|_| random.pick(&[2, 3, 3, 4, 5, 6, 9, 10])).collect(),
    };
    let folded: Vec<usize> = (0..random.below(3)).map(|_| random.pick(&[2, 3, 5])).collect();
    let points: usize = extents.iter().chain(&folded).product();
    extents.insert(0, 9000 / points + 1 + random.below(20));
    let kept = extents.len();
    extents.extend(folded);

    let mut access = |place, loops: usize, is_whole: bool| {
        let mut named: Vec<usize> = random.permutation(loops - 1).into_iter().map(|at| at + 1).collect();
        named.retain(|_| is_whole || !random.one_in(3));
        named.splice(0..0, (is_whole || random.one_in(2)).then_some(0));
        let dims: Vec<usize> = named.iter().map(|&index| extents[index]).collect();
        Access { view: View::dense(place, 0, dtype, &dims), index: Affine::of_loops(&named) }
    };
    let (result, mut reads) =
        (access(Place::Output(0), kept, true), vec![access(Place::Input(0), extents.len(), true)]);
    reads.push(access(Place::Input(1), extents.len(), false));
    reads.truncate(random.pick(&[1, 2, 2]));
    let mut term = Term::default();
    let cells: Vec<_> = (0..reads.len()).map(|read| term.read(read, dtype)).collect();
    let value = cells.into_iter().reduce(|a, b| term.binary(Binary::Mul, a, b)).unwrap();
    let stores = vec![Store {
        access: result,
        value,
        fold: (kept < extents.len()).then_some(Fold::Sum),
        accumulate: false,
    }];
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
    for seed in 0..120 {
        let random = &mut Random::new(seed);
        let nest = random_nest(random);
        let mut fill =
            |access: &Access| pack((0..access.view.cells()).map(|_| random.scalar(access.view.dtype, false)));
        let (inputs, outputs) =
            (nest.reads.iter().map(&mut fill).collect(), vec![fill(&nest.stores[0].access)]);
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
