//! Transfers, errors, caches, and what is left when everything is dropped.

use std::fs;

use ash::vk;

use super::*;
use crate::Error;
use crate::ir::Host;
use crate::vulkan::cache::DiskCache;
use crate::vulkan::pipeline::MOST_UNUSED;
use crate::vulkan::shader::Code;
use crate::vulkan::{Settings, lock};

fn copying(dtype: DType, cells: usize) -> Trial {
    let mut trial = Trial::new(0);
    let (source, target) = (trial.input(dtype, &[cells]), trial.output(dtype, &[cells]));
    trial.kernels.push(Kernel::Nest(nest(
        &[cells],
        None,
        &[at(&source, &[0])],
        at(&target, &[0]),
        |_, x| x[0],
    )));
    trial
}

#[test]
fn bytes_come_back_as_they_went() {
    for (number, (_, gpu)) in devices().iter().enumerate() {
        let (here, other) = (device(gpu), device(&in_turn(number + 1)[0].1));
        for len in [0, 1, 4, 7, 65536, 65540, (17 << 20) + 1] {
            let bytes: Vec<u8> = (0..len).map(|at: usize| (at % 251) as u8).collect();
            let moved = Buffer::from_bytes(&here, &bytes).unwrap().to(&here).unwrap().to(&other).unwrap();
            assert!(moved.device() == other && moved.bytes().is_none());
            assert!(moved.to(&Device::cpu()).unwrap().bytes() == Some(&bytes));
            let zeros = Buffer::zeroed(&here, len).unwrap().to(&Device::cpu()).unwrap();
            assert!(zeros.bytes() == Some(&vec![0; len]));
        }
    }
}

#[test]
fn a_type_that_the_device_lacks_is_named() {
    let Some(gpu) = open(|limits| (limits.float64, limits.int64) = (false, false)) else { return };
    let error =
        Executable::new(copying(DType::F64, 3).plan(), &device(&gpu), &Options::default()).unwrap_err();
    assert!(
        error.to_string().contains("does not support f64") && error.to_string().contains(&gpu.name),
        "{error}"
    );
    for dtype in [DType::F16, DType::I64] {
        copying(dtype, 3).check(&[("without 64 bits", gpu.clone())]);
    }
}

#[test]
fn a_loop_that_the_driver_would_cut_short_is_refused() {
    let Some(gpu) = open(|limits| (limits.rounds, limits.occupancy) = (100, 4)) else { return };
    let mut trial = Trial::new(0);
    let (source, target) = (trial.input(DType::F32, &[1000, 8]), trial.output(DType::F32, &[8]));
    let sum = nest(&[8, 1000], Some((1, Fold::Sum)), &[at(&source, &[1, 0])], at(&target, &[0]), |_, x| x[0]);
    trial.kernels.push(Kernel::Nest(sum));
    let error = Executable::new(trial.plan(), &device(&gpu), &Options::default()).unwrap_err();
    assert!(error.to_string().contains("cut short"), "{error}");
}

#[test]
fn a_workspace_may_be_larger_than_any_buffer_but_an_array_may_not() {
    let Some(gpu) = open(|limits| limits.buffer_bytes = 4096) else { return };
    let through = |starts: [usize; 3]| {
        let mut trial = Trial::new(0);
        let (source, target) = (trial.input(DType::F32, &[1000]), trial.output(DType::F32, &[1000]));
        let stops = starts.map(|start| View::dense(Place::Workspace, start, DType::F32, &[1000]));
        for pair in [&[source][..], &stops, &[target]].concat().windows(2) {
            let negated = |term: &mut Term, x: &[Val]| term.unary(crate::ir::Unary::Neg, x[0]);
            trial.kernels.push(Kernel::Nest(nest(
                &[1000],
                None,
                &[at(&pair[0], &[0])],
                at(&pair[1], &[0]),
                negated,
            )));
        }
        trial.memory.workspace = vec![0; 3 * 4096];
        trial
    };
    through([8192, 0, 4096]).check(&[("small buffers", gpu.clone())]);
    let error =
        Executable::new(through([8192, 0, 4000]).plan(), &device(&gpu), &Options::default()).unwrap_err();
    assert!(error.to_string().contains("no array of more than 4096 bytes"), "{error}");
}

#[test]
fn arguments_must_be_on_the_device_and_large_enough() {
    let [(_, first), (_, second), ..] = devices() else { return };
    let (trial, here) = (copying(DType::F32, 3), device(first));
    let (executable, [inputs, mut outputs]) = (trial.compile(&here), trial.arguments(&here));
    let mut refusal = |inputs: &[Buffer], workspace: &Device| {
        let mut workspace = crate::Workspace::new(workspace, executable.workspace_size()).unwrap();
        executable.run(inputs, &mut outputs, &mut workspace).unwrap_err().to_string()
    };
    assert!(refusal(&trial.arguments(&Device::cpu())[0], &here).contains("input 0 is on cpu"));
    assert!(refusal(&trial.arguments(&device(second))[0], &here).contains("input 0 is on vulkan"));
    assert!(refusal(&[Buffer::zeroed(&here, 11).unwrap()], &here).contains("has 11 bytes, but needs 12"));
    assert!(refusal(&[], &here).contains("0 were given"));
    assert!(refusal(&inputs, &Device::cpu()).contains("workspace"));
    assert!(refusal(&inputs, &device(second)).contains("workspace"));
}

#[test]
fn exhausted_memory_and_a_failing_host_function_leave_the_device_usable() {
    for (_, gpu) in in_turn(0) {
        let here = device(gpu);
        for bytes in [1 << 46, usize::MAX] {
            assert_eq!(Buffer::zeroed(&here, bytes).unwrap_err(), Error::OutOfMemory { bytes });
        }
        let mut trial = copying(DType::F32, 3);
        let function = Arc::new(|_: &[&[u8]], _: &mut [&mut [u8]]| Err(crate::ir::Stop::Failed("no".into())));
        trial.kernels.push(Kernel::Host(Host {
            name: "refuse".into(),
            function,
            inputs: Vec::new(),
            outputs: Vec::new(),
        }));
        let (executable, [inputs, mut outputs]) = (trial.compile(&here), trial.arguments(&here));
        let result = executable.run(&inputs, &mut outputs, &mut executable.workspace().unwrap());
        assert_eq!(result, Err(Error::Host { name: "refuse".into(), message: "no".into() }));
    }
    copying(DType::F32, 3).check(in_turn(0));
}

#[test]
fn a_lost_device_is_an_error_and_leaks_nothing() {
    unsafe extern "system" fn lost(
        _: vk::Queue,
        _: u32,
        _: *const vk::SubmitInfo<'_>,
        _: vk::Fence,
    ) -> vk::Result {
        vk::Result::ERROR_DEVICE_LOST
    }
    let Some(gpu) = open(|_| ()) else { return };
    let (trial, messages, context) =
        (copying(DType::F32, 3), gpu.instance.messages.clone(), Arc::downgrade(&gpu.0));
    {
        let (executable, [inputs, mut outputs]) =
            (trial.compile(&device(&gpu)), trial.arguments(&device(&gpu)));
        let mut workspace = executable.workspace().unwrap();
        executable.run(&inputs, &mut outputs, &mut workspace).unwrap();
        let real = &gpu.device.0;
        let functions = ash::DeviceFnV1_0 { queue_submit: lost, ..real.fp_v1_0().clone() };
        let (v1_1, v1_2, v1_3) = (real.fp_v1_1().clone(), real.fp_v1_2().clone(), real.fp_v1_3().clone());
        gpu.queue().device = ash::Device::from_parts_1_3(real.handle(), functions, v1_1, v1_2, v1_3);
        let error = executable.run(&inputs, &mut outputs, &mut workspace).unwrap_err();
        assert!(error.to_string().contains("the device was lost"), "{error}");
        assert!(Buffer::zeroed(&device(&gpu), 4).unwrap_err().to_string().contains("the device was lost"));
    }
    drop(gpu);
    assert!(context.upgrade().is_none());
    assert_eq!(*lock(&messages), [""; 0]);
}

#[test]
fn dropping_everything_in_the_middle_of_work_leaks_nothing() {
    let Some(gpu) = open(Limits::restrict) else { return };
    let (messages, context, trial) =
        (gpu.instance.messages.clone(), Arc::downgrade(&gpu.0), copying(DType::F32, 100_000));
    let (executable, [inputs, mut outputs]) = (trial.compile(&device(&gpu)), trial.arguments(&device(&gpu)));
    for _ in 0..50 {
        executable.run(&inputs, &mut outputs, &mut executable.workspace().unwrap()).unwrap();
    }
    drop((gpu, executable, inputs, outputs));
    assert!(context.upgrade().is_none());
    assert_eq!(*lock(&messages), [""; 0]);
}

#[test]
fn unused_pipelines_do_not_pile_up() {
    let Some(gpu) = open(|_| ()) else { return };
    let trial = copying(DType::U32, 1);
    let held = trial.compile(&device(&gpu));
    (2..MOST_UNUSED + 20).for_each(|cells| drop(copying(DType::U32, cells).compile(&device(&gpu))));
    assert!(gpu.pipelines.count() < MOST_UNUSED);
    assert_eq!(trial.run(&held), trial.run(&trial.compile(&Device::cpu())));
}

#[test]
fn the_disk_cache_is_bounded_and_ignores_damage() {
    let folder = tempfile::tempdir().unwrap();
    let (cache, code) =
        (DiskCache::new(folder.path().into()), |word| Code { words: vec![word], full_subgroups: false });
    let files =
        || fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    cache.save(&code(0), b"compiled");
    assert_eq!((cache.load(&code(0)), cache.load(&code(1))), (Some(b"compiled".to_vec()), None));
    let file = fs::read(&files()[0]).unwrap();
    fs::write(&files()[0], &file[..file.len() - 1]).unwrap();
    assert_eq!(cache.load(&code(0)), None);
    (1..9).for_each(|word| cache.save(&code(word), b"compiled"));
    cache.prune(4);
    assert_eq!(files().len(), 4);
}

#[test]
fn devices_are_found_by_name() {
    assert_eq!(
        Settings::parse("minimal, validate"),
        Ok(Settings { validate: true, minimal: true, naive: false })
    );
    assert!(Settings::parse("fast").unwrap_err().to_string().contains("\"fast\""));
    assert!("vulkan:x".parse::<Device>().unwrap_err().to_string().contains("\"vulkan:0\""));
    if !devices().is_empty() {
        let best = Device::vulkan().unwrap();
        assert_eq!(best.to_string().parse(), Ok(best.clone()));
        assert!(Device::describe_vulkan().unwrap().iter().any(|text| text.starts_with(&best.to_string())));
        assert!("vulkan:99".parse::<Device>().unwrap_err().to_string().contains("no device vulkan:99"));
    }
}
