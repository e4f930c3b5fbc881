//! Products, against the CPU.

use std::process::{Command, Stdio};

use super::*;
use crate::ir::{Binary, Bound, Loop, Product, Repeat, Var};
use crate::vulkan::generate::{Generator, Launch};
use crate::vulkan::limits::{FACTORS, MatrixShape};
use crate::vulkan::{lock, tuning};

fn product(extents: &[usize], kept: usize, operands: [Access; 2], fold: Fold, result: Access) -> Product {
    let loops = extents.iter().map(|&extent| extent.into()).collect();
    Product {
        loops,
        kept,
        operands,
        bounds: Vec::new(),
        fold,
        result,
        accumulate: false,
        epilogue: None,
        transient: false,
    }
}

/// `[batch, rows, columns, depth]`. The bits of `turned` transpose the factors and the result.
fn matrices(trial: &mut Trial, dtype: DType, extents: [usize; 4], turned: usize, fold: Fold) -> Product {
    let loops = |bit: usize, a, b| if turned >> bit & 1 == 0 { [0, a, b] } else { [0, b, a] };
    let [a, b, c] = [loops(0, 1, 3), loops(1, 3, 2), loops(2, 1, 2)];
    let operands = [a, b].map(|loops| at(&trial.input(dtype, &loops.map(|index| extents[index])), &loops));
    let result = at(
        &trial.output(
            if dtype.is_float() { dtype.arithmetic() } else { DType::I32 },
            &c.map(|index| extents[index]),
        ),
        &c,
    );
    product(&extents, 3, operands, fold, result)
}

/// Adds a bias along the columns and takes the positive part, into half precision.
fn add_epilogue(trial: &mut Trial, product: &mut Product) {
    let extents: Vec<usize> = product.loops[..3].iter().map(|each| each.extent).collect();
    let bias = at(&trial.input(product.result.view.dtype, &extents[2..]), &[2]);
    let target = at(&trial.output(DType::F16, &extents), &[0, 1, 2]);
    product.epilogue = Some(nest(&extents, None, &[product.result.clone(), bias], target, |term, x| {
        let (sum, zero) = (term.binary(Binary::Add, x[0], x[1]), term.number(x[0], 0.0));
        term.binary(Binary::Max, sum, zero)
    }));
}

fn launches(product: &Product, limits: &Limits) -> Vec<Launch> {
    let mut generator = Generator::new(limits, &[], &[], 0);
    generator.kernel(&Kernel::Product(Box::new(product.clone()))).unwrap();
    generator.launches
}

fn check(mut trial: Trial, product: Product, devices: &[(&str, Gpu)]) {
    trial.kernels.push(Kernel::Product(Box::new(product)));
    trial.check(devices);
}

#[test]
fn every_layout_semiring_and_proportion() {
    let shapes = [
        [1, 128, 128, 32],
        [1, 130, 67, 19],
        [3, 24, 24, 24],
        [1, 20, 36, 3000],
        [2, 9, 200, 5],
        [1, 256, 120, 64],
        [1, 300, 1, 200],
        [1, 5, 400, 120],
        [1, 12, 10, 20000],
        [2, 40, 40, 1],
        [1, 17, 13, 0],
    ];
    for (number, extents) in shapes.into_iter().cycle().take(2 * shapes.len()).enumerate() {
        let mut trial = Trial::new(number as u64);
        let has_f64 = devices().iter().all(|(_, gpu)| gpu.limits.float64);
        let dtype =
            [DType::F32, DType::F32, DType::BF16, DType::F32, if has_f64 { DType::F64 } else { DType::F16 }];
        let fold = [Fold::Sum, Fold::Sum, Fold::Max, Fold::Sum, Fold::Sum, Fold::Min, Fold::Sum][number % 7];
        let mut product = matrices(&mut trial, dtype[number % 5], extents, number, fold);
        product.accumulate = number % 4 == 1;
        if trial.random.one_in(2) {
            add_epilogue(&mut trial, &mut product);
        }
        check(trial, product, in_turn(number));
    }
}

#[test]
fn a_product_is_tuned_once_and_every_choice_gives_the_same_bits() {
    let Some(gpu) = open(|limits| limits.tuned_terms = 0.0) else { return };
    let mut trial = Trial::new(0);
    let product = matrices(&mut trial, DType::F32, [1, 70, 52, 700], 0, Fold::Sum);
    for cell in trial.memory.inputs.iter_mut().flat_map(|input| input.chunks_mut(4)) {
        cell.copy_from_slice(&(trial.random.between(-999, 999) as f32 / 7.0).to_le_bytes());
    }
    trial.kernels.push(Kernel::Product(Box::new(product.clone())));
    let tuned = trial.run(&trial.compile(&device(&gpu)));
    let mut groups = Vec::new();
    for rank in 0..tuning::RANKS {
        lock(&gpu.tuner).known.values_mut().for_each(|known| *known = rank);
        assert_eq!(tuning::best_rank(&gpu, &product, &[]), rank);
        assert!(trial.run(&trial.compile(&device(&gpu))) == tuned, "rank {rank}");
        let mut generator = Generator::new(&gpu.limits, &[], &[], 0);
        generator.rank = rank;
        generator.kernel(&trial.kernels[0]).unwrap();
        groups.push(generator.launches[0].groups);
    }
    assert!(groups.iter().any(|&count| count != groups[0]), "the blocks differ");
}

#[test]
fn the_naive_baseline_is_right_too() {
    let Some(gpu) = open(|limits| limits.naive = true) else { return };
    let mut trial = Trial::new(0);
    let product = matrices(&mut trial, DType::F32, [2, 20, 30, 1500], 0, Fold::Sum);
    check(trial, product, &[("naive", gpu)]);
}

#[test]
fn half_precision_uses_cooperative_matrices_where_there_are_any() {
    if devices().first().is_some_and(|(_, gpu)| !gpu.limits.has_matrices()) {
        assert!(
            env::var_os("EINFACH_REQUIRE_VULKAN").is_none_or(|what| what != "matrices"),
            "the device has none"
        );
        skip(&"the device has no cooperative matrices, so this tests the other kernel");
    }
    for (number, extents) in
        [[1, 128, 128, 64], [2, 70, 45, 37], [1, 16, 24, 2000], [1, 64, 72, 48]].into_iter().enumerate()
    {
        let mut trial = Trial::new(number as u64);
        let mut product = matrices(&mut trial, DType::F16, extents, 2 * number + number / 2, Fold::Sum);
        if number % 2 == 1 {
            add_epilogue(&mut trial, &mut product);
        }
        for (_, gpu) in devices() {
            assert_eq!(launches(&product, &gpu.limits)[0].code.full_subgroups, gpu.limits.has_matrices());
        }
        check(trial, product, devices());
    }
}

#[test]
fn bytes_and_bf16_use_them_too_and_integers_wrap() {
    let pairs = FACTORS[1..].iter().chain([&[DType::I32; 2]]);
    for (number, &factors) in pairs.flat_map(|pair| [pair; 2]).enumerate() {
        let (mut trial, extents) =
            (Trial::new(number as u64), [[1, 64, 72, 48], [2, 37, 45, 301]][number % 2]);
        let mut product = matrices(&mut trial, factors[0], extents, number % 8, Fold::Sum);
        for (operand, dtype) in product.operands.iter_mut().zip(factors).filter(|it| it.1.is_integer()) {
            let any = |random: &mut Random| Scalar::from_i128(DType::U64, random.bits().into()).cast(dtype);
            operand.view = trial.input_of(dtype, &operand.view.dims, any);
        }
        for (_, gpu) in devices().iter().filter(|_| factors[0] == factors[1]) {
            let has_them = gpu.limits.matrix(factors).is_some();
            assert_eq!(launches(&product, &gpu.limits)[0].code.full_subgroups, has_them, "{factors:?}");
        }
        check(trial, product, in_turn(if number % 4 == 3 { number } else { 0 }));
    }
}

/// No device at hand has these limits, so the shaders are only checked by the reference validator.
#[test]
fn shaders_for_large_gpus_are_valid() {
    let Some((_, gpu)) = devices().first() else { return };
    for (subgroup, n, shared_bytes) in [(32, 16, 49152), (64, 16, 65536), (32, 8, 32768), (16, 8, 16384)] {
        let matrices =
            FACTORS.map(|factors| Some(MatrixShape { m: 16, n, k: 32 / factors[0].size(), factors }));
        let limits = Limits {
            subgroup,
            matrices,
            shared_bytes,
            threads: 1024,
            occupancy: 1 << 17,
            unrolls: true,
            ..gpu.limits
        };
        for dtypes in FACTORS.into_iter().chain([[DType::F32; 2]]) {
            let [a, b] = [0, 1].map(|input| View::dense(Place::Input(input), 0, dtypes[input], &[4096; 2]));
            let sum = if dtypes[0].is_float() { DType::F32 } else { DType::I32 };
            let result = at(&View::dense(Place::Output(0), 0, sum, &[4096; 2]), &[0, 1]);
            let product = product(&[4096; 3], 2, [at(&a, &[0, 2]), at(&b, &[2, 1])], Fold::Sum, result);
            let launches = launches(&product, &limits);
            assert!(
                launches.len() == 1 && launches[0].groups <= 4096,
                "the blocks are large, and the depth is whole"
            );
            let mut validator = Command::new("spirv-val");
            let validator = validator
                .args(["--target-env", "vulkan1.3", "-"])
                .stdin(Stdio::piped())
                .stderr(Stdio::piped());
            let Ok(mut validator) = validator.spawn() else { return skip(&"spirv-val is not installed") };
            validator.stdin.take().unwrap().write_all(bytemuck::cast_slice(&launches[0].code.words)).unwrap();
            let output = validator.wait_with_output().unwrap();
            match String::from_utf8_lossy(&output.stderr) {
                text if text.contains("Invalid capability operand") => {
                    skip(&"spirv-val is older than cooperative matrices")
                }
                text => assert!(output.status.success(), "{text}"),
            }
        }
    }
}

/// A padded convolution of stride 2. Under a maximum, padding must not meet the infinities among the weights.
#[test]
fn convolutions_read_through_their_index_maps() {
    for (number, (fold, channels_last)) in
        [(Fold::Sum, true), (Fold::Sum, false), (Fold::Max, true), (Fold::Min, false)].into_iter().enumerate()
    {
        let mut trial = Trial::new(number as u64);
        let [b, y, x, o, u, v, i] = [0, 1, 2, 3, 4, 5, 6];
        let window = |outer, inner| Affine::of_loop(outer) * 2 + Affine::of_loop(inner) + -1;
        let (mut dims, mut index) =
            ([2, 13, 16, 8], [Affine::of_loop(b), window(y, u), window(x, v), Affine::of_loop(i)]);
        if !channels_last {
            dims[1..].rotate_right(1);
            index[1..].rotate_right(1);
        }
        let image = Access { view: trial.input(DType::F32, &dims), index: index.to_vec() };
        let weights = trial.input_of(DType::F32, &[3, 3, 8, 20], |random| {
            match fold != Fold::Sum && random.one_in(200) {
                true => {
                    Scalar::from_f64(DType::F32, random.pick(&[f64::INFINITY, f64::NEG_INFINITY, f64::NAN]))
                }
                false => random.scalar(DType::F32, false),
            }
        });
        let result = at(&trial.output(DType::F32, &[2, 7, 8, 20]), &[b, y, x, o]);
        let product = product(&[2, 7, 8, 20, 3, 3, 8], 4, [image, at(&weights, &[u, v, i, o])], fold, result);
        check(trial, product, &[in_turn(number), in_turn(number + 1)].concat());
    }
}

#[test]
fn bounds_and_limits_skip_terms() {
    let [row, column, depth] = [1, 2, 3].map(Affine::of_loop);
    let bounds = [row.clone() - column.clone(), row.clone() - depth.clone(), row + column - depth];
    for (number, index) in bounds.into_iter().enumerate() {
        let mut trial = Trial::new(number as u64);
        let mut product = matrices(&mut trial, DType::F32, [2, 40, 36, 50], number, Fold::Sum);
        product.bounds.push(Bound { index, size: 30 });
        product.accumulate = true;
        let limit = Some(Affine::from(Var::Counter(0)) * 15 + 3);
        product.loops[1 + number] = Loop { limit, ..product.loops[1 + number] };
        trial.kernels.push(Kernel::Repeat(Repeat {
            count: 3,
            limit: None,
            parallel: false,
            body: vec![Kernel::Product(Box::new(product))],
        }));
        trial.check(in_turn(number));
    }
}

#[test]
fn a_transient_result_reaches_the_epilogue() {
    for (number, extents) in [[1, 40, 48, 20], [1, 16, 16, 9000], [1, 2, 100, 30]].into_iter().enumerate() {
        let mut trial = Trial::new(number as u64);
        let mut product = matrices(&mut trial, DType::F32, extents, 0, Fold::Sum);
        product.result.view.place = Place::Workspace;
        trial.memory.workspace = trial.memory.outputs[0].clone();
        product.transient = true;
        add_epilogue(&mut trial, &mut product);
        check(trial, product, in_turn(number));
    }
}
