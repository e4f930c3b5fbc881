//! Terms, pointwise work and reductions.

use super::*;
use crate::ir::{Binary, Unary};
use crate::testing::{Case, Profile};

#[test]
fn random_nests_agree_with_the_reference() {
    let cases = env::var("EINFACH_VULKAN_CASES").map_or(90, |cases| cases.parse().unwrap());
    let Some((_, first)) = devices().first() else { return };
    let profile = Profile { dtypes: dtypes(first), wild: false, inexact: false, ..Profile::default() };
    for seed in 0..cases {
        let (case, (name, gpu)) = (Case::random(seed as u64, &profile), &in_turn(seed)[0]);
        let executable = Executable::new(case.plan(), &device(gpu), &Options::default()).unwrap();
        case.assert_same(case.run(&executable), &case.expected(), name);
    }
}

/// Any value, but for subnormals of `f32` and `f64`, which a device may take for zero.
fn any_value(random: &mut Random, dtype: DType) -> Scalar {
    let landmarks =
        [0.0, -0.0, 0.5, 127.5, 255.9, 65519.9, 65520.0, 2.98e-8, 3e-8, 6.1e-5, 1.00048828125, 3e9, 1e19];
    let value = match random.below(3) {
        0 => Scalar::from_f64(dtype, random.pick(&landmarks) * random.pick(&[1.0, -1.0, 1.0 + 1e-12])),
        1 if dtype != DType::Bool => Scalar { dtype, bits: random.bits() >> (64 - 8 * dtype.size()) },
        _ => random.scalar(dtype, true),
    };
    let magnitude = value.to_f64().abs();
    if magnitude > 0.0 && magnitude < 1e-18 { Scalar::from_f64(dtype, f64::NEG_INFINITY) } else { value }
}

#[test]
fn every_cast_is_as_on_the_cpu() {
    for (number, &from) in DType::ALL.iter().enumerate() {
        for entry @ (_, gpu) in in_turn(number).iter().filter(|(_, gpu)| dtypes(gpu).contains(&from)) {
            let mut trial = Trial::new(number as u64);
            let source = at(&trial.input_of(from, &[2000], |random| any_value(random, from)), &[0]);
            let mut casts =
                nest(&[2000], None, &[source], at(&trial.output(from, &[2000]), &[0]), |_, x| x[0]);
            for to in dtypes(gpu) {
                let (access, value) = (at(&trial.output(to, &[2000]), &[0]), casts.term.cast(Val(0), to));
                casts.stores.push(Store { access, value, fold: None, accumulate: false });
            }
            trial.kernels.push(Kernel::Nest(casts));
            trial.check(std::slice::from_ref(entry));
        }
    }
}

/// A nest that stores each of several functions of two inputs.
fn functions(
    dtype: DType,
    cell: impl Fn(&mut Random) -> Scalar,
    unary: &[Unary],
    binary: &[Binary],
) -> Trial {
    let mut trial = Trial::new(dtype as u64);
    let reads = [(); 2].map(|()| at(&trial.input_of(dtype, &[1001], &cell), &[0]));
    let mut all = nest(&[1001], None, &reads, at(&trial.output(dtype, &[1001]), &[0]), |_, x| x[0]);
    let mut values: Vec<Val> = unary.iter().map(|&op| all.term.unary(op, Val(0))).collect();
    values.extend(binary.iter().map(|&op| all.term.binary(op, Val(0), Val(1))));
    for value in values {
        all.stores.push(Store {
            access: at(&trial.output(dtype, &[1001]), &[0]),
            value,
            fold: None,
            accumulate: false,
        });
    }
    trial.kernels.push(Kernel::Nest(all));
    trial
}

#[test]
fn integers_wrap_and_never_trap() {
    use Binary::*;
    for (number, &dtype) in DType::ALL.iter().filter(|dtype| dtype.is_integer()).enumerate() {
        let limits = [Scalar::lowest(dtype), Scalar::from_i128(dtype, -1), Scalar::from_i128(dtype, 0)];
        let cell = |random: &mut Random| {
            if random.one_in(3) { random.pick(&limits) } else { any_value(random, dtype) }
        };
        let mut binary = vec![Add, Sub, Mul, Div, Rem, Max, Min, And, Or, Xor, Shl, Shr];
        binary.extend((dtype == DType::U32).then_some(MulHigh));
        if in_turn(number).iter().all(|(_, gpu)| dtypes(gpu).contains(&dtype)) {
            functions(dtype, cell, &[Unary::Neg, Unary::Abs, Unary::Not], &binary).check(in_turn(number));
        }
    }
}

#[test]
fn floats_keep_nan_and_infinities_and_their_digits() {
    use Unary::*;
    let Some((_, gpu)) = devices().first() else { return };
    for (dtype, tolerance) in [(DType::F32, 1e-6), (DType::F64, 2e-15)] {
        if !dtypes(gpu).contains(&dtype) {
            continue;
        }
        let special =
            [0.0, -0.0, 1.0, -1.0, 2.5, 1e30, -1e30, 1e6, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let cell = |random: &mut Random| {
            Scalar::from_f64(
                dtype,
                if random.one_in(4) { random.pick(&special) } else { 20.0 * random.unit() - 10.0 },
            )
        };
        let exact =
            [Binary::Add, Binary::Sub, Binary::Mul, Binary::MulOrZero, Binary::Rem, Binary::Max, Binary::Min];

        functions(dtype, cell, &[Neg, Abs, Floor, Ceil, Round, Trunc], &exact).check(&devices()[..1]);

        let is_near = |x: f64, y: f64| x == y || (x - y).abs() <= tolerance * y.abs().min(f64::MAX) + 1e-37;
        functions(dtype, cell, &[Sqrt], &[Binary::Div]).check_with(&devices()[..2], is_near);
        let transcendental = [Exp, ExpM1, Log, Log1p, Sin, Cos, Atan, Tanh, Sigmoid, Erf, Erfc];
        functions(dtype, cell, &transcendental, &[Binary::Pow]).check_with(&devices()[..1], is_near);
    }
}

#[test]
fn no_algebra_of_real_numbers_hides_a_nan() {
    let mut trial = Trial::new(0);
    let mut values = [0.0, 1.0, -2.0, f64::INFINITY, f64::NAN].into_iter();
    let x =
        at(&trial.input_of(DType::F32, &[5], |_| Scalar::from_f64(DType::F32, values.next().unwrap())), &[0]);
    let mut all = nest(&[5], None, &[x], at(&trial.output(DType::F32, &[5]), &[0]), |_, x| x[0]);
    let (x, term) = (Val(0), &mut all.term);
    let [zero, negative_zero, infinity] = [0.0, -0.0, f64::INFINITY].map(|number| term.number(x, number));
    let nothing = term.binary(Binary::Sub, x, x);
    let mut values = vec![nothing, term.fma(x, zero, x), term.binary(Binary::Div, x, x)];
    for (a, b) in [(x, zero), (zero, x), (x, negative_zero), (nothing, zero), (nothing, infinity)] {
        values.extend([Binary::Mul, Binary::Div].map(|op| term.binary(op, a, b)));
    }
    for value in values {
        all.stores.push(Store {
            access: at(&trial.output(DType::F32, &[5]), &[0]),
            value,
            fold: None,
            accumulate: false,
        });
    }
    trial.kernels.push(Kernel::Nest(all));
    trial.check(devices());
}

#[test]
fn reductions_of_every_proportion() {
    let shapes = [[1, 70001], [3, 5000], [300, 12], [2000, 2], [36, 700], [5, 0]];
    for (number, (dims, fold)) in
        shapes.into_iter().zip([Fold::Sum, Fold::Max, Fold::Min].into_iter().cycle()).enumerate()
    {
        let mut trial = Trial::new(number as u64);
        let mut cell = |random: &mut Random| {
            Scalar::from_f64(
                DType::F32,
                if random.one_in(30000) { f64::NAN } else { random.between(-99, 99) as f64 },
            )
        };
        let rows = at(&trial.input_of(DType::F32, &dims, &mut cell), &[0, 1]);
        let columns = at(&trial.input_of(DType::F32, &[dims[1], dims[0]], &mut cell), &[1, 0]);
        for read in [rows, columns] {
            let result = at(&trial.output(DType::F32, &dims[..1]), &[0]);
            trial.kernels.push(Kernel::Nest(nest(&dims, Some((1, fold)), &[read], result, |_, x| x[0])));
        }
        trial.check(devices());
    }
}

#[test]
fn a_long_sum_does_not_stick() {
    for (_, gpu) in devices().iter().take(1) {
        let mut trial = Trial::new(0);
        let result = at(&trial.output(DType::F32, &[2]), &[0]);
        let one = |term: &mut Term, _: &[Val]| term.constant(Scalar::from_f64(DType::F32, 1.0));
        trial.kernels.push(Kernel::Nest(nest(&[2, 1 << 25], Some((1, Fold::Sum)), &[], result, one)));
        assert_eq!(trial.run(&trial.compile(&device(gpu)))[0], [Scalar::from_f64(DType::F32, 33554432.0); 2]);
    }
}

#[test]
fn transposes_and_vectors_of_every_size_of_cell() {
    for (number, dtype) in
        [DType::U8, DType::F16, DType::F32, DType::I16, DType::Bool].into_iter().enumerate()
    {
        let mut trial = Trial::new(number as u64);
        let source = trial.input(dtype, &[3, 50, 37 + 11 * (number % 2)]);
        let dims = source.dims.clone();
        let turned = at(&trial.output(dtype, &[dims[2], 3, 50]), &[2, 0, 1]);
        trial.kernels.push(Kernel::Nest(nest(&dims, None, &[at(&source, &[0, 1, 2])], turned, |_, x| x[0])));
        let (long, copy) = (trial.input(dtype, &[20000]), trial.output(dtype, &[20000]));
        trial.kernels.push(Kernel::Nest(nest(
            &[20000],
            None,
            &[at(&long, &[0])],
            at(&copy, &[0]),
            |_, x| x[0],
        )));
        trial.check(devices());
    }
}

#[test]
fn a_kernel_may_have_more_groups_than_one_dispatch() {
    for (_, gpu) in devices().iter().skip(1).take(1) {
        let (cells, device) = (gpu.limits.groups * gpu.limits.group_size() + 3, device(gpu));
        let access = at(&View::dense(Place::Output(0), 0, DType::U32, &[cells]), &[0]);
        let increment = nest(&[cells], None, std::slice::from_ref(&access), access.clone(), |term, x| {
            let one = term.number(x[0], 1.0);
            term.binary(Binary::Add, x[0], one)
        });
        let plan =
            Plan { outputs: vec![4 * cells], kernels: vec![Kernel::Nest(increment)], ..Plan::default() };
        let executable = Executable::new(plan, &device, &Options::default()).unwrap();
        let mut output = Buffer::zeroed(&device, 4 * cells).unwrap();
        executable.run([] as [&Buffer; 0], [&mut output], &mut executable.workspace().unwrap()).unwrap();
        assert!(output.to(&Device::cpu()).unwrap().cells::<u32>().unwrap().iter().all(|&cell| cell == 1));
    }
}
