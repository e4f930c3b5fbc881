//! A damaged plan is refused, or else stays inside its memory.

use einfach_kernels::ir::{
    Access, Affine, Binary, Fold, Kernel, Nest, Op, Place, Plan, Product, Val, Var, View,
};
use einfach_kernels::{DType, Device, Error, Executable, Options};

use crate::contraction::{contraction, plan};
use crate::random::Random;
use crate::{control, threads};

fn refusal(plan: Plan) -> Error {
    Executable::new(plan, &Device::cpu(), &Options::default()).unwrap_err()
}

/// The refusal of a matrix product, as a nest, after a change.
fn damaged(damage: fn(&mut Nest)) -> Error {
    let sound = contraction("ij;jk=>ik", "ijk=4", DType::F32, Fold::Sum);
    let mut nest = sound.to_nest();
    damage(&mut nest);
    refusal(Plan { kernels: vec![Kernel::Nest(nest)], ..plan(sound) })
}

#[test]
fn a_broken_rule_is_named_as_our_bug() {
    let causes = [
        (
            damaged(|nest| nest.reads[0].view.start = 4),
            "a view of Input(0) with sizes [4, 4] leaves its 64 bytes",
        ),
        (
            damaged(|nest| nest.reads[1].view.strides[0] = -4),
            "a view of Input(1) with sizes [4, 4] leaves its 64 bytes",
        ),
        (damaged(|nest| nest.reads[0].view.place = Place::Input(2)), "there is no Input(2)"),
        (damaged(|nest| nest.stores[0].access.view.place = Place::Input(0)), "an input is written"),
        (
            damaged(|nest| nest.reads[0].index[0] = Var::Counter(0).into()),
            "r0 names r0, which is not in scope",
        ),
        (damaged(|nest| nest.kept = 1), "a folding store names a folded loop"),
        (
            damaged(|nest| nest.term.instrs[0].op = Op::Cast(Val(1))),
            "v0 uses a value that does not stand before it",
        ),
        (damaged(|nest| nest.term.instrs[2].op = Op::Binary(Binary::Xor, Val(0), Val(1))), "is ill-typed"),
    ];
    for (error, expected) in causes {
        let Error::InvalidPlan(found) = &error else { panic!("{error:?}") };
        assert!(found.starts_with("in kernel 0, ") && found.ends_with(expected), "{found}");
        assert!(error.to_string().starts_with("this is a bug in einfach"));
    }
}

#[test]
fn a_job_that_is_too_large_or_too_deep_passes_a_limit() {
    let causes = [
        (damaged(|nest| nest.reads[0].index[0].offset = i64::MAX), "an index is too large"),
        (damaged(|nest| nest.reads[0].index[0].offset = 1 << 57), "an address is too large"),
        (damaged(|nest| nest.loops[2].extent = 1 << 57), "a kernel has too many points"),
        (damaged(|nest| nest.reads[0].view.dims = vec![1 << 31; 2]), "a view has too many cells"),
    ];
    for (error, expected) in causes {
        assert_eq!(error, Error::Limit(format!("in kernel 0, {expected}: the limit is 2^60")));
    }
    let flag = View::dense(Place::Input(0), 0, DType::Bool, &[]);
    let branch = |then, _| vec![Kernel::If { flag: flag.clone(), then, otherwise: Vec::new() }];
    let deep = Plan { inputs: vec![1], kernels: (0..100).fold(Vec::new(), branch), ..Plan::default() };
    assert_eq!(refusal(deep), Error::Limit("in kernel 0, loops and branches nest more than 64 deep".into()));
}

fn number(random: &mut Random, near: i64) -> i64 {
    match random.below(8) {
        0 => random.pick(&[i64::MIN, i64::MAX, 1 << 58, -1 << 40, 1 << 31]),
        1 => -near,
        2 => 0,
        _ => near + random.between(-3, 3),
    }
}

fn damage_access(access: &mut Access, random: &mut Random) {
    let (axis, view) = (random.below(access.index.len()), &mut access.view);
    match random.below(8) {
        0 => view.start = number(random, view.start as i64) as usize,
        1 => view.dims[axis] = number(random, view.dims[axis] as i64) as usize,
        2 => view.strides[axis] = number(random, view.strides[axis]),
        3 => view.dtype = random.pick(DType::ALL),
        4 => view.place = random.pick(&[Place::Input(1), Place::Output(0), Place::Workspace, Place::Scratch]),
        5 => access.index[axis].offset = number(random, 0),
        _ => {
            let var =
                if random.one_in(4) { Var::Counter(random.below(3)) } else { Var::Loop(random.below(4)) };
            access.index[axis] = Affine::from(var) * number(random, 1);
        }
    }
}

fn damage(kernel: &mut Kernel, random: &mut Random) {
    let product: &mut Product = match kernel {
        Kernel::Product(product) => product,
        Kernel::Repeat(repeat) if random.one_in(8) => return repeat.count = random.below(6),
        Kernel::Repeat(repeat) => {
            let at = random.pick(&[0, repeat.body.len() - 1]);
            return damage(&mut repeat.body[at], random);
        }
        _ => return,
    };
    let at = random.below(product.loops.len());
    match random.below(8) {
        0 => product.loops[at].extent = random.pick(&[0, 1, 2, 50, usize::MAX]),
        1 => product.loops[at].limit = Some(Affine::constant(number(random, 3))),
        2 => product.kept = random.below(9),
        3 | 4 => damage_access(&mut product.result, random),
        _ => damage_access(&mut product.operands[random.below(2)], random),
    }
}

#[test]
fn random_damage_is_refused_or_stays_in_bounds() {
    const FENCE: usize = 1024;
    let convolution =
        contraction("b,y+u-1:6,x+v-1:6,i;uvio=>byxo", "b=2 yx=6 uv=3 i=3 o=20", DType::F32, Fold::Sum);
    let sound = [
        control::cubes(),
        plan(convolution),
        plan(contraction("ji;kj=>ik", "i=9 j=7 k=21", DType::F32, Fold::Max)),
    ];
    let mut ran = 0;
    for seed in 0..1500 {
        let random = &mut Random::new(seed);
        let mut plan = random.pick(&sound);
        damage(&mut plan.kernels[0], random);
        let Ok(executable) = Executable::new(plan.clone(), &Device::cpu(), &threads(1)) else { continue };
        // A read past an input would bring a NaN into the output, and a write past the output would replace one.
        let fenced =
            |&size: &usize| [vec![f32::NAN; FENCE], vec![0.0; size / 4], vec![f32::NAN; FENCE]].concat();
        let (inputs, mut output): (Vec<_>, _) =
            (plan.inputs.iter().map(fenced).collect(), fenced(&plan.outputs[0]));
        let inside = FENCE..output.len() - FENCE;
        let inputs = inputs.iter().map(|cells| &cells[FENCE..cells.len() - FENCE]);
        executable.run(inputs, [&mut output[inside.clone()]], &mut executable.workspace().unwrap()).unwrap();
        // Scratch may hold stale NaN.
        let judged = |at: &usize| plan.scratch == 0 || !inside.contains(at);
        let strayed = (0..output.len()).filter(judged).any(|at| output[at].is_nan() == inside.contains(&at));
        assert!(!strayed || plan.to_string().matches("out0").count() > 1, "seed {seed}\n{plan}");
        ran += 1;
    }
    assert!((300..1200).contains(&ran), "{ran} plans ran");
}
