//! Prints the FLOP/s of products, attention and a training step on a device, and checks them against the CPU.

use std::env;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use clap::Parser;
use einfach::prelude::*;

/// Measures products, attention and a training step. On Vulkan it repeats them with a naive product kernel.
#[derive(Parser)]
struct Arguments {
    /// `cpu`, `vulkan` or `vulkan:N` [default: the best Vulkan device]
    #[arg(long)]
    device: Option<Device>,
    /// The side of the matrices [default: the least power of two, up to 4096, whose product takes 20 ms]
    #[arg(long, value_parser = clap::value_parser!(u16).range(64..))]
    size: Option<u16>,
    /// Print only the seconds of each workload
    #[arg(long)]
    seconds: bool,
}

const HEADS: usize = 8;
const HEAD: usize = 64;

type Function = fn(&[Tensor]) -> Vec<Tensor>;

struct Workload {
    name: String,
    /// The multiplications and additions of its products.
    flops: usize,
    dtype: DType,
    shapes: Vec<Vec<usize>>,
    function: Function,
}

#[op]
fn matrix_product(x: &[Tensor]) -> Vec<Tensor> {
    vec![einsum("ij;jk=>ik", x[0], x[1])]
}

#[op]
fn max_plus(x: &[Tensor]) -> Vec<Tensor> {
    vec![tropical("ij;jk=>ik", x[0], x[1])]
}

#[op]
fn attention(x: &[Tensor]) -> Vec<Tensor> {
    let scores = einsum("hsd;htd=>hst", x[0], x[1]) / (HEAD as f64).sqrt();
    vec![einsum("hst;htd=>hsd", softmax("..., t", scores), x[2])]
}

/// One step of gradient descent on a perceptron with one hidden layer.
#[op]
fn training_step(x: &[Tensor]) -> Vec<Tensor> {
    let hidden = gelu(einsum("bi;ih=>bh", x[0], x[1]));
    let loss = square(einsum("bh;ho=>bo", hidden, x[2]) - x[0]).mean();
    let (first, second) = loss.grad(&(x[1].clone(), x[2].clone()));
    vec![x[1] - first * 1e-3, x[2] - second * 1e-3]
}

impl Workload {
    fn product(name: &str, [m, k, n]: [usize; 3], dtype: DType, function: Function) -> Workload {
        let (name, shapes) = (format!("{name} {m}x{k}x{n}, {dtype}"), vec![vec![m, k], vec![k, n]]);
        Workload { name, flops: 2 * m * k * n, dtype, shapes, function }
    }

    fn all(n: usize) -> [Workload; 7] {
        let dtype = DType::F32;
        [
            Workload::product("product", [n; 3], dtype, matrix_product),
            Workload::product("product", [n; 3], DType::F16, matrix_product),
            Workload::product("max-plus", [n; 3], dtype, max_plus),
            Workload::product("deep product", [64, 64 * n, 64], dtype, matrix_product),
            Workload::product("matrix by vector", [2 * n, 2 * n, 1], dtype, matrix_product),
            Workload {
                name: format!("attention {HEADS}x{n}x{HEAD}, {dtype}"),
                flops: 4 * HEADS * n * n * HEAD,
                dtype,
                shapes: vec![vec![HEADS, n, HEAD]; 3],
                function: attention,
            },
            Workload {
                name: format!("training step {n}x{n}x{n}, {dtype}"),
                flops: 5 * 2 * n * n * n,
                dtype,
                shapes: vec![vec![n, n]; 3],
                function: training_step,
            },
        ]
    }

    fn inputs(&self, device: &Device) -> einfach::Result<Vec<Tensor>> {
        let draw =
            |(shape, seed): (&Vec<usize>, u64)| normal(Key::new(seed).to(device), &shape[..], self.dtype);
        self.shapes.iter().zip(0..).map(draw).collect::<Vec<_>>().eval()
    }

    /// How far its results are from the CPU's, as a share of their norm.
    fn error(&self, device: &Device) -> anyhow::Result<f32> {
        let inputs = self.inputs(device)?;
        let found = (self.function)(&inputs).eval()?.to(&Device::cpu()).eval()?;
        let expected = (self.function)(&inputs.to(&Device::cpu()).eval()?);
        let squares = |x: Tensor| square(x).sum();
        let errors = found
            .iter()
            .zip(&expected)
            .map(|(a, b)| squares(a.widened() - b.widened()) / squares(b.widened()));
        Ok(sqrt(errors.fold(Tensor::from(0.0), maximum)).item()?)
    }

    /// The median seconds of a run, the wait for it included.
    fn time(&self, device: &Device) -> anyhow::Result<f64> {
        let (inputs, function) = (self.inputs(device)?, self.function);
        let step = jit(move |inputs: Vec<Tensor>| function(&inputs));
        let lap = || -> anyhow::Result<Duration> {
            let start = Instant::now();
            step.call(inputs.clone())?;
            device.wait()?;
            Ok(start.elapsed())
        };
        lap()?;
        let (mut laps, start) = (Vec::new(), Instant::now());
        while laps.len() < 3 || start.elapsed() < Duration::from_millis(300) {
            laps.push(lap()?);
        }
        laps.sort();
        Ok(laps[laps.len() / 2].as_secs_f64())
    }
}

fn fitting_size(device: &Device) -> anyhow::Result<usize> {
    for size in [256, 512, 1024, 2048] {
        if Workload::all(size)[0].time(device)? >= 0.02 {
            return Ok(size);
        }
    }
    Ok(4096)
}

/// A device reads its switches when it opens, so the baseline runs in a process of its own.
fn naive_times(device: &Device, size: usize) -> anyhow::Result<Vec<f64>> {
    let output = Command::new(env::current_exe()?)
        .args(["--device", &device.to_string(), "--size", &size.to_string(), "--seconds"])
        .env("EINFACH_VULKAN", env::var("EINFACH_VULKAN").unwrap_or_default() + ",naive")
        .output()?;
    ensure!(output.status.success(), "the baseline failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout)?
        .lines()
        .map(|line| line.parse().context("the baseline's time"))
        .collect()
}

fn main() -> anyhow::Result<()> {
    let Arguments { device, size, seconds } = Arguments::parse();
    let device = match device {
        Some(device) => device,
        None => Device::vulkan().context("there is no GPU; `--device cpu` measures the CPU")?,
    };
    let size = size.map_or_else(|| fitting_size(&device), |size| Ok(size.into()))?;
    let workloads = Workload::all(size);
    if seconds {
        return workloads
            .iter()
            .try_for_each(|workload| workload.time(&device).map(|time| println!("{time}")));
    }
    let (version, build) =
        (env!("CARGO_PKG_VERSION"), if cfg!(debug_assertions) { "debug" } else { "release" });
    println!("einfach {version}, a {build} build on {} {}", env::consts::OS, env::consts::ARCH);
    let (mut naive, mut wrong) = (Vec::new().into_iter(), Vec::new());
    if !device.is_cpu() {
        let (name, descriptions) = (format!("{device} "), Device::describe_vulkan()?);
        descriptions.iter().filter(|text| text.starts_with(&name)).for_each(|text| println!("{text}\n"));
        naive = naive_times(&device, size)?.into_iter();
    }
    println!("{:40}{:>10}{:>10}{:>15}{:>10}", "workload", "ms", "GFLOP/s", "naive GFLOP/s", "error");
    for workload in &workloads {
        let (time, rate) =
            (workload.time(&device)?, |time: f64| format!("{:.2}", workload.flops as f64 / time / 1e9));
        let baseline = naive.next().map_or("-".into(), rate);
        let error = workload.error(&device)?;
        println!("{:40}{:>10.3}{:>10}{baseline:>15}{error:>10.0e}", workload.name, time * 1e3, rate(time));
        let is_right = error < if workload.dtype == DType::F16 { 2e-3 } else { 1e-4 };
        wrong.extend((!is_right).then_some(workload.name.as_str()));
    }
    ensure!(
        wrong.is_empty(),
        "these differ from the CPU, so please report all of the above: {}",
        wrong.join("; ")
    );
    Ok(())
}
