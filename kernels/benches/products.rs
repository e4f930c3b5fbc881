//! Times `f32` products, beside `matrixmultiply` and `ndarray` where those can compute them.
//!
//! `cargo bench --bench products -- conv` runs the cases whose name holds `conv`. The peers run on one thread.

#![allow(unsafe_code, reason = "matrixmultiply takes pointers")]

#[path = "../tests/cpu/contraction.rs"]
mod contraction;

use std::time::{Duration, Instant};

use einfach_kernels::ir::{Access, Fold, Product, Var};
use einfach_kernels::{Buffer, DType, Device, Error, Executable, Options};
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};

const CASES: &[(&str, &str, &str)] = &[
    ("square", "ij;jk=>ik", "ijk=1024"),
    ("square, transposed", "ji;kj=>ik", "ijk=1024"),
    ("odd", "ij;kj=>ik", "i=301 j=517 k=203"),
    ("odd, first gradient", "ik;kj=>ij", "i=301 j=517 k=203"),
    ("odd, second gradient", "ik;ij=>kj", "i=301 j=517 k=203"),
    ("smallest", "ij;jk=>ik", "ijk=4"),
    ("small, batched", "bij;bjk=>bik", "b=512 ijk=24"),
    ("tiny", "bi;oi=>bo", "b=32 i=64 o=128"),
    ("tiny, narrow", "bi;oi=>bo", "b=32 i=128 o=10"),
    ("deep", "ji;jk=>ik", "ik=32 j=65536"),
    ("few rows", "ij;jk=>ik", "i=12 j=768 k=12288"),
    ("few rows, transposed", "ij;kj=>ik", "i=12 j=768 k=12288"),
    ("scores", "bshd;bthd=>bhst", "b=4 st=256 h=8 d=64"),
    ("rank 4", "aebf;dfce=>abcd", "abcdef=32"),
    ("rank 6", "dega;gfbc=>abcdef", "adf=16 bce=12 g=24"),
    ("conv", "b,y+u-1:28,x+v-1:28,i;uvio=>byxo", "b=16 yx=28 uv=3 io=64"),
    ("conv, kernel gradient", "b,y+u-1:28,x+v-1:28,i;byxo=>uvio", "b=16 yx=28 uv=3 io=64"),
    ("conv, 3 channels", "b,y+u-1:32,x+v-1:32,i;uvio=>byxo", "byxo=32 uvi=3"),
    ("max-plus", "ij;jk=>ik", "ijk=512"),
];

/// The median time of a call in microseconds.
fn time(mut call: impl FnMut()) -> f64 {
    let mut once = |calls: u32| {
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        start.elapsed() / calls
    };
    let calls = (20_000 / once(2).as_nanos().max(1)).max(1) as u32;
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < Duration::from_millis(100) || times.len() < 5 {
        times.push(once(calls));
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}

type Multiply<'a> = &'a dyn Fn(&[f32], &[f32], &mut [f32]);

/// The times of both peers, if the product is a matrix product or a batch of them.
fn peers(product: &Product, inputs: &[Buffer], output: &mut Buffer) -> Option<[f64; 2]> {
    let batched =
        product.loops.len().checked_sub(3).filter(|&batched| batched <= 1 && product.fold == Fold::Sum)?;
    let [m, n, k] = [0, 1, 2].map(|role| product.loops[batched + role].extent);
    let matrices = if batched == 1 { product.loops[0].extent } else { 1 };
    let strides = |access: &Access, roles: [usize; 2]| {
        roles.map(|role| access.address().coefficient(Var::Loop(batched + role)) as usize)
    };
    let ([a_row, a_step], [b_step, b_column]) =
        (strides(&product.operands[0], [0, 2]), strides(&product.operands[1], [2, 1]));
    let (a, b, c) = (inputs[0].cells::<f32>()?, inputs[1].cells::<f32>()?, output.cells_mut::<f32>()?);
    let mut each = |multiply: Multiply| {
        time(|| {
            (0..matrices).for_each(|at| {
                multiply(&a[at * m * k..][..m * k], &b[at * k * n..][..k * n], &mut c[at * m * n..][..m * n])
            })
        })
    };
    let raw = each(&|a, b, c| {
        let [a_row, a_step, b_step, b_column, c_row] =
            [a_row, a_step, b_step, b_column, n].map(|stride| stride as isize);
        let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
        // SAFETY: the slices are dense matrices of these sizes and strides.
        unsafe {
            matrixmultiply::sgemm(m, k, n, 1.0, a, a_row, a_step, b, b_step, b_column, 0.0, c, c_row, 1)
        }
    });
    let arrays = each(&|a, b, c| {
        let a = ArrayView2::from_shape((m, k).strides((a_row, a_step)), a).unwrap();
        let b = ArrayView2::from_shape((k, n).strides((b_step, b_column)), b).unwrap();
        ndarray::linalg::general_mat_mul(
            1.0,
            &a,
            &b,
            0.0,
            &mut ArrayViewMut2::from_shape((m, n), c).unwrap(),
        );
    });
    Some([raw, arrays])
}

fn main() -> Result<(), Error> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!(
        "{:24}{:>13}{:>9}{:>11}{:>9}{:>16}{:>10}",
        "times in µs", "all threads", "GFLOP/s", "1 thread", "GFLOP/s", "matrixmultiply", "ndarray"
    );
    for (name, spec, sizes) in
        CASES.iter().filter(|case| wanted.is_empty() || wanted.iter().any(|word| case.0.contains(word)))
    {
        let fold = if *name == "max-plus" { Fold::Max } else { Fold::Sum };
        let product = contraction::contraction(spec, sizes, DType::F32, fold);
        let plan = contraction::plan(product.clone());
        let filled = |&bytes: &usize| {
            let cells: Vec<f32> = (0..bytes / 4).map(|at| (at as f32 * 0.618).fract() - 0.5).collect();
            Buffer::from_slice(&Device::cpu(), &cells)
        };
        let inputs = plan.inputs.iter().map(filled).collect::<Result<Vec<_>, _>>()?;
        let mut output = filled(&plan.outputs[0])?;
        let flops: f64 = product.loops.iter().map(|each| each.extent as f64).product::<f64>() * 2.0;
        print!("{name:24}");
        for (threads, width) in [(None, 13), (Some(1), 11)] {
            let executable =
                Executable::new(plan.clone(), &Device::cpu(), &Options { threads, ..Options::default() })?;
            let mut workspace = executable.workspace()?;
            let micros =
                time(|| executable.run(&inputs, [&mut output], &mut workspace).expect("the arguments fit"));
            print!("{micros:width$.2}{:9.0}", flops / micros / 1e3);
        }
        match peers(&product, &inputs, &mut output) {
            Some([raw, arrays]) => println!("{raw:16.2}{arrays:10.2}"),
            None => println!(),
        }
    }
    Ok(())
}
