//! Control flow, arguments, profiles, and the promise not to allocate.

#![allow(unsafe_code, reason = "counting allocations takes an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use einfach_kernels::ir::{
    Access, Affine, Fold, Host, HostFn, Kernel, Place, Plan, Product, Repeat, Stop, Var, View,
};
use einfach_kernels::{Buffer, DType, Device, Error, Executable, Input, Workspace, view_offset};
use ndarray::{Array2, Array4, s};

use crate::contraction::{contraction, plan};
use crate::{bytes, run, threads};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const TILES: [usize; 4] = [2, 3, 40, 40];

/// Cubes each of 2 × 3 matrices in nested parallel repeats, by way of scratch.
pub fn cubes() -> Plan {
    let [one, mut two] = [(); 2].map(|()| contraction("ij;jk=>ik", "ijk=40", DType::F32, Fold::Sum));
    let of_round = |place, access: &Access| Access {
        view: View::dense(place, 0, DType::F32, &TILES),
        index: (0..2).map(|depth| Affine::from(Var::Counter(depth))).chain(access.index.clone()).collect(),
    };
    let mut one =
        Product { operands: one.operands.each_ref().map(|access| of_round(Place::Input(0), access)), ..one };
    (one.result.view.place, two.operands[0].view.place) = (Place::Scratch, Place::Scratch);
    (two.operands[1], two.result) = (one.operands[1].clone(), of_round(Place::Output(0), &two.result));
    let body = [one, two].map(|product| Kernel::Product(Box::new(product))).to_vec();
    let repeat = |body, &count| vec![Kernel::Repeat(Repeat { count, limit: None, parallel: true, body })];
    let (kernels, size) = (TILES[..2].iter().rev().fold(body, repeat), 4 * TILES.iter().product::<usize>());
    Plan { inputs: vec![size], outputs: vec![size], workspace: 0, scratch: 4 * 40 * 40, kernels }
}

#[test]
fn parallel_rounds_have_their_own_scratch_and_allocate_nothing() {
    let input = Array4::from_shape_fn(TILES, |(a, b, i, j)| ((7 * a + 3 * b + i * j + i) % 5) as f32 - 2.0);
    for count in [1, 2, 8] {
        let executable = Executable::new(cubes(), &Device::cpu(), &threads(count)).unwrap();
        let (mut output, mut workspace) = (Array4::<f32>::zeros(TILES), executable.workspace().unwrap());
        let before = ALLOCATIONS.get();
        executable.run([input.view()], [output.view_mut()], &mut workspace).unwrap();
        assert_eq!(ALLOCATIONS.get(), before);
        for (a, b) in ndarray::indices([2, 3]) {
            let matrix = input.slice(s![a, b, .., ..]);
            assert_eq!(output.slice(s![a, b, .., ..]), matrix.dot(&matrix).dot(&matrix));
        }
        let profile = executable.profile([input.view()], [output.view_mut()], &mut workspace).unwrap();
        let lines: Vec<_> = profile.iter().map(|kernel| (kernel.depth, kernel.calls, kernel.flops)).collect();
        assert_eq!(lines, [(0, 1, 0), (1, 2, 0), (2, 6, 6 * 128_000), (2, 6, 6 * 128_000)]);
    }
}

#[test]
fn parallel_rounds_see_the_scratch_of_the_one_round_around_them() {
    const ROUNDS: usize = 64;
    // Enough work in each round for other threads to take some.
    let [first, mut second] = [(); 2].map(|()| contraction("ij;jk=>ik", "ijk=96", DType::F32, Fold::Sum));
    let plan = plan(first.clone());
    let first = Product {
        result: Access { view: View { place: Place::Scratch, ..first.result.view }, ..first.result },
        ..first
    };
    second.operands[0].view.place = Place::Scratch;
    second.result.view = View::dense(Place::Output(0), 0, DType::F32, &[ROUNDS, 96, 96]);
    second.result.index.insert(0, Var::Counter(1).into());
    let repeat = |count, body| Kernel::Repeat(Repeat { count, limit: None, parallel: true, body });
    let [first, second] = [first, second].map(|product| Kernel::Product(Box::new(product)));
    let kernels = vec![repeat(1, vec![first, repeat(ROUNDS, vec![second])])];
    let plan = Plan { scratch: plan.outputs[0], outputs: vec![ROUNDS * plan.outputs[0]], kernels, ..plan };
    for cell in (1..20).map(|cell| cell as f32) {
        let inputs = [cell, 1.0].map(|cell| bytes(&[cell; 96 * 96]));
        let found = run(&plan, &threads(4), &inputs, &[vec![0; plan.outputs[0]]]).unwrap();
        assert!(found[0] == bytes(&vec![96.0 * 96.0 * cell; ROUNDS * 96 * 96]));
    }
}

#[test]
fn while_and_if_follow_flags_that_the_host_writes() {
    let view = |output, dtype| View::dense(Place::Output(output), 0, dtype, &[]);
    let (number, odd, more) = (view(0, DType::U8), view(1, DType::Bool), view(2, DType::Bool));
    let host = |function: Arc<HostFn>, inputs: &[&View], outputs: &[&View]| {
        let [inputs, outputs] = [inputs, outputs].map(|views| views.iter().copied().cloned().collect());
        Kernel::Host(Host { name: "step".into(), function, inputs, outputs })
    };
    let step = |next: fn(u8) -> Option<u8>| {
        let function = move |_: &[&[u8]], cells: &mut [&mut [u8]]| {
            (cells[0][0], cells[1][0]) =
                (next(cells[0][0]).ok_or(Stop::Failed("too large".into()))?, cells[1][0] + 1);
            Ok(())
        };
        vec![host(Arc::new(function), &[], &[&number, &view(3, DType::U8)])]
    };
    let test = |number: &[&[u8]], flags: &mut [&mut [u8]]| {
        (flags[0][0], flags[1][0]) = (number[0][0] % 2, u8::from(number[0][0] != 1));
        Ok(())
    };
    let test = host(Arc::new(test), &[&number], &[&odd, &more]);
    let (then, otherwise) = (step(|n| n.checked_mul(3)?.checked_add(1)), step(|n| Some(n / 2)));
    let body = vec![Kernel::If { flag: odd, then, otherwise }, test.clone()];
    let plan = Plan {
        outputs: vec![1; 4],
        kernels: vec![test, Kernel::While { flag: more, body }],
        ..Plan::default()
    };
    let collatz = |start: u8| {
        run(&plan, &threads(1), &[], &[vec![start], vec![0], vec![0], vec![0]]).map(|found| found[3][0])
    };
    assert_eq!([1, 6, 7].map(collatz), [Ok(0), Ok(8), Ok(16)]);
    assert_eq!(collatz(27), Err(Error::Host { name: "step".into(), message: "too large".into() }));
}

#[test]
fn views_of_any_strides_are_read_and_written_in_place() {
    let whole = Array2::from_shape_fn([30, 50], |(i, j)| ((i * 7 + j * j) % 11) as f64);
    let (a, b) = (whole.slice(s![..;-2, 3..23]), whole.slice(s![5..25, ..;-3]));
    let (mut found, mut expected) = (Array2::from_elem([17, 31], -1.0), Array2::from_elem([17, 31], -1.0));
    expected.slice_mut(s![.., 1..;-2]).assign(&a.dot(&b).t());
    let c = found.slice_mut(s![.., 1..;-2]).reversed_axes();

    let mut product = contraction("ij;jk=>ik", "i=15 j=20 k=17", DType::F64, Fold::Sum);
    let mut sizes = Vec::new();
    for (access, strides) in
        product.operands.iter_mut().chain([&mut product.result]).zip([a.strides(), b.strides(), c.strides()])
    {
        let view = &mut access.view;
        (view.start, view.strides) =
            (8 * view_offset(&view.dims, strides), strides.iter().map(|&step| step as i64).collect());
        sizes.push(
            8 + 8 * view
                .dims
                .iter()
                .zip(strides)
                .map(|(dim, step)| (dim - 1) * step.unsigned_abs())
                .sum::<usize>(),
        );
    }
    let plan = Plan { outputs: sizes.split_off(2), inputs: sizes, ..plan(product) };
    let executable = Executable::new(plan, &Device::cpu(), &threads(1)).unwrap();
    executable.run([a, b], [c], &mut executable.workspace().unwrap()).unwrap();
    assert_eq!(found, expected);
}

#[test]
fn arguments_that_do_not_fit_are_refused_and_the_output_is_untouched() {
    let plan = plan(contraction("ij;jk=>ik", "ijk=2", DType::F32, Fold::Sum));
    let executable = Executable::new(plan, &Device::cpu(), &threads(1)).unwrap();
    let spare = Buffer::from_bytes(&Device::cpu(), &bytes(&[1f32; 5])).unwrap();
    let refusal = |inputs: &[&[u8]], workspace: usize| {
        let (mut output, mut workspace) = ([7f32; 4], Workspace::new(&Device::cpu(), workspace).unwrap());
        let error =
            executable.run(inputs.iter().map(|&bytes| Input::from(bytes)), [&mut output[..]], &mut workspace);
        assert_eq!(output, [7.0; 4]);
        error.unwrap_err().to_string()
    };
    let (cells, needed) = (spare.bytes().unwrap(), executable.workspace_size());
    assert_eq!(refusal(&[cells], needed), "the program takes 2 inputs, but got 1");
    assert_eq!(refusal(&[cells; 3], needed), "the program takes 2 inputs, but got 3");
    assert_eq!(refusal(&[cells, &cells[..12]], needed), "input 1 has 12 bytes, but the program needs 16");
    assert_eq!(refusal(&[&cells[1..], cells], needed), "input 0 is not aligned to 4 bytes");
    assert_eq!(refusal(&[cells; 2], 8), format!("the workspace has 8 bytes, but the program needs {needed}"));
}
