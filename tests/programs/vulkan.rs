//! Whole programs on Vulkan, against the same programs on the CPU.

use einfach::prelude::*;
use einfach::{Result, SavedProgram};

use crate::{assert_close, cells};

fn vulkan() -> Option<Device> {
    match Device::vulkan() {
        Err(error) if std::env::var_os("EINFACH_REQUIRE_VULKAN").is_some() => panic!("{error}"),
        device => device.inspect_err(|error| eprintln!("skipped: {error}")).ok(),
    }
}

/// The results of `program` must be on the device that it is given, and agree with the CPU's.
fn check(tolerance: f64, program: impl Fn(&Device) -> Result<Vec<Tensor>>) -> Result<()> {
    let Some(device) = vulkan() else { return Ok(()) };
    for (found, expected) in program(&device)?.eval()?.iter().zip(&program(&Device::cpu())?.eval()?) {
        assert_eq!(found.device()?, device);
        assert_close(&cells(&found.to(&Device::cpu())), &cells(expected), tolerance);
    }
    Ok(())
}

fn noise(seed: u64, shape: &str, device: &Device) -> Result<Tensor> {
    normal(Key::new(seed), shape, DType::F32).eval()?.to(device).eval()
}

#[test]
fn a_scan_and_its_gradient() -> Result<()> {
    check(1e-4, |device| {
        let (w, start) = (noise(0, "12 -> 12", device)?, noise(1, "10 | 12", device)?);
        let xs = noise(2, "30, 10 | 12", device)?;
        let (last, all) = scan(start.clone(), xs.clone(), |h, x| (tanh(w.apply(&h) * 0.1 + x), h));
        Ok((last.sum() + square(all).sum()).grad((&w, &start, &xs)).tensors())
    })
}

#[test]
fn loops_branches_and_host_functions() -> Result<()> {
    check(0.0, |device| {
        let step =
            |(n, count): (Tensor, Tensor)| (cond(equal(&n % 2, 0), || &n / 2, || &n * 3 + 1), count + 1);
        let collatz = |start: Tensor| while_loop((start, Tensor::from(0)), |(n, _)| not_equal(n, 1), step).1;
        let steps = vmap(Tensor::from([1, 6, 27]).to(device), collatz);
        let doubled = host_function("double", steps.clone(), &steps, |steps| Ok(steps * 2));
        Ok(vec![collatz(Tensor::from(27).to(device)), doubled + steps])
    })
}

#[test]
fn a_saved_program() -> Result<()> {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/program-v1.safetensors");
    check(1e-5, |device| {
        let x = Tensor::from(ndarray::array![[1.0f32, 2.0], [3.0, 0.0]]).to(device);
        let results =
            SavedProgram::load(path)?.to(device)?.call("everything", &[("x", x), ("ids", [2, 0].into())])?;
        Ok(results.into_values().collect())
    })
}

#[test]
fn random_draws_have_the_same_bits() -> Result<()> {
    check(0.0, |device| {
        let key = Key::new(7).to(device);
        let floats =
            [DType::F16, DType::BF16, DType::F32].map(|dtype| uniform(&key, "999", -0.3..1.7, dtype));
        let others = [randint(&key, "999", -5..1_000_003, DType::I32), permutation(&key, 999)];
        Ok([&floats[..], &others].concat())
    })
}

#[test]
fn a_tensor_of_more_cells_than_one_dispatch_takes() -> Result<()> {
    let Some(device) = vulkan() else { return Ok(()) };
    let ones = (zeros([(1 << 26) + 3], DType::F32).to(&device).eval()? + 1.0).to_vec::<f32>()?;
    assert!(ones.len() == (1 << 26) + 3 && ones.iter().all(|&cell| cell == 1.0));
    Ok(())
}

#[test]
fn a_deep_graph() -> Result<()> {
    let Some(device) = vulkan() else { return Ok(()) };
    let start = Tensor::from(ndarray::arr0(0.0f32)).to(&device);
    let end = (0..200_000).fold(start.clone(), |sum, _| sum + 1.0);
    let (value, slope) = (end.clone(), end.grad(&start)).eval()?;
    assert_eq!((value.item::<f32>()?, slope.item::<f32>()?), (200_000.0, 1.0));
    Ok(())
}

#[op]
fn attend(q: &Tensor, k: &Tensor, v: &Tensor) -> Tensor {
    let scores = einsum("b, s | h, d; b, t | h, d => b, s | t -> h", q, k) / 4.0;
    let weights = softmax("... | t -> ...", tril("..., s | t -> ...", scores, f64::NEG_INFINITY));
    einsum("b, s | t -> h; b, t | h, e => b, s | h, e", weights, v)
}

#[op]
fn normalised(x: &Tensor<"b | c">, gain: &Tensor, bias: &Tensor) -> Tensor {
    let centred = x - mean("b | c => b | 0", x);
    centred * rsqrt(mean("b | c => b | 0", square(centred)) + 1e-5) * gain + bias
}

#[test]
fn chains_of_folds_and_products_take_few_dispatches() -> Result<()> {
    type Function = fn(&[Tensor]) -> Vec<Tensor>;
    let (softmax, norm, attention): (Function, Function, Function) = (
        |x| vec![softmax("... | c", &x[0])],
        |x| vec![normalised(&x[0], &x[1], &x[2])],
        |x| vec![attend(&x[0], &x[1], &x[2])],
    );
    let gradients: Function = |x| (attend(&x[0], &x[1], &x[2]) * &x[3]).sum().grad(&x[..3].to_vec());
    let cases: [(Function, &[&str], usize); 8] = [
        (softmax, &["1 | 10"], 1),
        (softmax, &["300 | 1000"], 1),
        (norm, &["4 | 8", "8", "8"], 1),
        (norm, &["512 | 768", "768", "768"], 1),
        (attention, &["1, 24 | 2, 16"; 3], 2),
        (attention, &["2, 256 | 4, 32"; 3], 2),
        (gradients, &["1, 24 | 2, 16"; 4], 6),
        (gradients, &["2, 256 | 4, 32"; 4], 6),
    ];
    for (function, shapes, most) in cases {
        let inputs = |device: &Device| {
            (0..).zip(shapes).map(|(seed, shape)| noise(seed, shape, device)).collect::<Result<Vec<_>>>()
        };
        let Some(device) = vulkan() else { return Ok(()) };
        let plan = jit(move |x: Vec<Tensor>| function(&x)).program(&inputs(&device)?)?.explain();
        let count: usize = plan.rsplit("dispatches: ").next().unwrap().trim().parse().unwrap();
        assert!(
            count <= most,
            "{count} dispatches for {shapes:?}:\n{}",
            &plan[plan.rfind("== kernels").unwrap()..]
        );
        check(1e-4, |device| Ok(function(&inputs(device)?)))?;
    }
    Ok(())
}
