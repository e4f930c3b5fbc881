//! Branches, loops, host functions, and running a recording again.

use super::*;
use crate::ir::{Binary, Compare, Host, Repeat, Var};

/// `x = factor × x + 1 + the counters`, in place.
fn update(x: &View, factor: f64, counters: usize) -> Kernel {
    Kernel::Nest(nest(&x.dims, None, &[at(x, &[0])], at(x, &[0]), |term, cells| {
        let rounds =
            (0..counters).fold(Affine::constant(1), |sum, depth| sum + Affine::from(Var::Counter(depth)));
        let (factor, rounds) = (term.number(cells[0], factor), term.index(rounds, DType::I32));
        let scaled = term.binary(Binary::Mul, cells[0], factor);
        term.binary(Binary::Add, scaled, rounds)
    }))
}

/// `flag = op(x[0], number) < bound`.
fn set_flag(flag: &View, x: &View, op: Binary, number: f64, bound: f64) -> Kernel {
    let first = Access { view: x.clone(), index: vec![Affine::default()] };
    Kernel::Nest(nest(&[], None, &[first], at(flag, &[]), |term, cells| {
        let [number, bound] = [number, bound].map(|each| term.number(cells[0], each));
        let value = term.binary(op, cells[0], number);
        term.compare(Compare::Lt, value, bound)
    }))
}

fn repeat(count: usize, body: Vec<Kernel>) -> Kernel {
    Kernel::Repeat(Repeat { count, limit: None, parallel: false, body })
}

fn flags(trial: &mut Trial) -> [View; 2] {
    trial.memory.workspace = vec![0; 2];
    [0, 1].map(|byte| View::dense(Place::Workspace, byte, DType::Bool, &[]))
}

/// Branches in branches in a loop, whose flags change from round to round.
fn branching() -> Trial {
    let mut trial = Trial::new(0);
    let (x, [outer, inner]) = (trial.output(DType::I32, &[3000]), flags(&mut trial));
    let nested = Kernel::If {
        flag: inner.clone(),
        then: vec![update(&x, 3.0, 1)],
        otherwise: vec![repeat(2, vec![update(&x, 5.0, 2)])],
    };
    let then = vec![
        set_flag(&inner, &x, Binary::And, 4.0, 1.0),
        nested,
        set_flag(&outer, &x, Binary::And, 1.0, 1.0),
    ];
    let branch = Kernel::If { flag: outer.clone(), then, otherwise: vec![update(&x, 7.0, 1)] };
    trial.kernels.push(repeat(12, vec![set_flag(&outer, &x, Binary::And, 2.0, 1.0), branch]));
    trial
}

#[test]
fn branches_are_decided_on_the_device() {
    branching().check(devices());
    if let Some(gpu) = open(|_| ()) {
        let trial = branching();
        let (executable, [_, mut outputs]) = (trial.compile(&device(&gpu)), trial.arguments(&device(&gpu)));
        let mut workspace = executable.workspace().unwrap();
        let mut submissions = || {
            let before = gpu.queue().latest();
            executable.run([] as [&Buffer; 0], &mut outputs, &mut workspace).unwrap();
            gpu.queue().latest() - before
        };
        submissions();
        assert_eq!(submissions(), 1, "a second run on the same memory only submits the recording");
    }
}

#[test]
fn loops_and_host_functions_stall_in_order() {
    let mut trial = Trial::new(1);
    let ([x, y], [flag, odd]) = ([(); 2].map(|()| trial.output(DType::I32, &[5])), flags(&mut trial));
    let function = Arc::new(|inputs: &[&[u8]], outputs: &mut [&mut [u8]]| {
        let (source, target): (&[i32], &mut [i32]) =
            (bytemuck::cast_slice(inputs[0]), bytemuck::cast_slice_mut(outputs[0]));
        target.iter_mut().zip(source.iter().rev()).for_each(|(target, source)| *target = *source);
        outputs[1][0] = (source[0] & 1) as u8;
        Ok(())
    });
    let host = Kernel::Host(Host {
        name: "reverse".into(),
        function,
        inputs: vec![x.clone()],
        outputs: vec![y.clone(), odd.clone()],
    });
    let test = set_flag(&flag, &x, Binary::Add, 0.0, 20.0);
    let branch = Kernel::If {
        flag: odd.clone(),
        then: vec![update(&y, 2.0, 0), host.clone()],
        otherwise: vec![update(&y, 3.0, 0)],
    };
    let on_device = Kernel::If { flag: odd, then: vec![update(&y, 9.0, 1)], otherwise: Vec::new() };
    trial.kernels = vec![
        test.clone(),
        Kernel::While { flag, body: vec![update(&x, 1.0, 0), host.clone(), branch, test] },
        repeat(3, vec![host, repeat(2, vec![update(&x, 2.0, 2)]), on_device]),
        repeat(0, vec![update(&x, 2.0, 1)]),
    ];
    trial.check(devices());
}

#[test]
fn rounds_of_a_parallel_repeat_share_the_scratch() {
    let mut trial = Trial::new(2);
    let (source, result) = (trial.input(DType::F32, &[5, 40]), trial.output(DType::F32, &[5]));
    trial.memory.scratch = vec![0; 160];
    let (tile, round) = (View::dense(Place::Scratch, 0, DType::F32, &[40]), Affine::from(Var::Counter(0)));
    let row = Access { view: source, index: vec![round.clone(), Affine::of_loop(0)] };
    let square = nest(&[40], None, &[row], at(&tile, &[0]), |term, x| term.binary(Binary::Mul, x[0], x[0]));
    let sum = nest(
        &[40],
        Some((0, Fold::Sum)),
        &[at(&tile, &[0])],
        Access { view: result, index: vec![round] },
        |_, x| x[0],
    );
    trial.kernels.push(Kernel::Repeat(Repeat {
        count: 5,
        limit: None,
        parallel: true,
        body: vec![Kernel::Nest(square), Kernel::Nest(sum)],
    }));
    trial.check(devices());
}

#[test]
fn one_executable_serves_many_threads_and_arguments() {
    let trial = branching();
    let expected = trial.run(&trial.compile(&Device::cpu()));
    for (_, gpu) in devices().iter().take(2) {
        let executable = trial.compile(&device(gpu));
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| (0..3).for_each(|_| assert_eq!(trial.run(&executable), expected)));
            }
        });
    }
}

#[test]
fn a_profile_counts_the_calls_that_the_cpu_counts() {
    let trial = branching();
    let profile = |device: &Device| {
        let (executable, [inputs, mut outputs]) = (trial.compile(device), trial.arguments(device));
        let profile =
            executable.profile(&inputs, &mut outputs, &mut executable.workspace().unwrap()).unwrap();
        (profile.iter().map(|kernel| kernel.calls).collect::<Vec<_>>(), cells(&outputs[0], DType::I32))
    };
    in_turn(0).iter().for_each(|(_, gpu)| assert_eq!(profile(&device(gpu)), profile(&Device::cpu())));
}

#[test]
fn equal_kernels_on_other_memory_share_a_pipeline() {
    let Some(gpu) = open(|_| ()) else { return };
    let mut trial = Trial::new(3);
    for _ in 0..4 {
        let x = trial.output(DType::I32, &[100]);
        trial.kernels.push(update(&x, 2.0, 0));
    }
    let _executables = [(); 2].map(|()| trial.compile(&device(&gpu)));
    assert_eq!(gpu.pipelines.count(), 1);
}
