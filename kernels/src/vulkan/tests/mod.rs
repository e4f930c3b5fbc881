//! Every kind of kernel against the CPU or the reference, under the validation layer.
//!
//! Without a driver the tests pass and say so, unless `EINFACH_REQUIRE_VULKAN` is set.

mod bundles;
mod control;
mod faults;
mod fused;
mod indexed;
mod nests;
mod products;

use std::io::Write;
use std::sync::{Arc, LazyLock};
use std::{env, io, thread};

use super::Gpu;
use super::context::Context;
use super::instance::Instance;
use super::limits::Limits;
use crate::device::Backend;
use crate::ir::{Access, Affine, Fold, Kernel, Nest, Place, Plan, Scalar, Store, Term, Val, View};
use crate::reference::{Cells, Memory, run_nest};
use crate::testing::Random;
use crate::{Buffer, DType, Device, Executable, Options};

/// Says that a test is skipped, past the test harness's capture of output.
fn skip(cause: &dyn std::fmt::Display) {
    let _ = writeln!(io::stderr(), "skipped in {}: {cause}", thread::current().name().unwrap_or("a test"));
}

/// A device of its own, with its limits lowered by `adjust`.
fn open(adjust: impl FnOnce(&mut Limits)) -> Option<Gpu> {
    let is_required = env::var_os("EINFACH_REQUIRE_VULKAN").is_some();
    let instance = Instance::new(true).or_else(|error| {
        let instance = if is_required { Err(error.clone()) } else { Instance::new(false) };
        instance.inspect(|_| skip(&error))
    });
    match instance.and_then(|instance| Context::new(instance, None, adjust)) {
        Ok(context) => Some(Gpu(Arc::new(context))),
        Err(error) if is_required => panic!("EINFACH_REQUIRE_VULKAN is set, but {error}"),
        Err(error) => {
            skip(&error);
            None
        }
    }
}

fn device(gpu: &Gpu) -> Device {
    Device(Backend::Vulkan(gpu.clone()))
}

/// The device as it is; with only what every device has; and with the paths that only huge problems take.
fn devices() -> &'static [(&'static str, Gpu)] {
    static DEVICES: LazyLock<Vec<(&str, Gpu)>> = LazyLock::new(|| {
        let huge = |limits: &mut Limits| {
            *limits = Limits { wide: 0, groups: 7, work: 1 << 22, occupancy: 4, ..*limits };
        };
        let all = || {
            Some(vec![("native", open(|_| ())?), ("minimal", open(Limits::restrict)?), ("huge", open(huge)?)])
        };
        all().unwrap_or_default()
    });
    if DEVICES.is_empty() {
        skip(&"there is no Vulkan device");
    }
    &DEVICES
}

/// One of the devices, by turns, so that many cases cover them all in little time.
fn in_turn(number: usize) -> &'static [(&'static str, Gpu)] {
    let all = devices();
    all.chunks(1).nth(number % 3).unwrap_or(all)
}

/// The element types that the device has.
fn dtypes(gpu: &Gpu) -> Vec<DType> {
    DType::ALL.iter().copied().filter(|&dtype| dtype != DType::F64 || gpu.limits.float64).collect()
}

/// A plan under construction, with the bytes that it starts on. Each argument holds one view.
struct Trial {
    random: Random,
    memory: Memory,
    outputs: Vec<DType>,
    kernels: Vec<Kernel>,
}

impl Trial {
    fn new(seed: u64) -> Trial {
        Trial {
            random: Random::new(seed),
            memory: Memory::default(),
            outputs: Vec::new(),
            kernels: Vec::new(),
        }
    }

    fn input_of(
        &mut self,
        dtype: DType,
        dims: &[usize],
        mut cell: impl FnMut(&mut Random) -> Scalar,
    ) -> View {
        let cells = (0..dims.iter().product()).map(|_| cell(&mut self.random).bits.to_le_bytes());
        self.memory.inputs.push(cells.flat_map(|bytes| bytes.into_iter().take(dtype.size())).collect());
        View::dense(Place::Input(self.memory.inputs.len() - 1), 0, dtype, dims)
    }

    /// Small whole numbers, whose sums are exact in any order.
    fn input(&mut self, dtype: DType, dims: &[usize]) -> View {
        self.input_of(dtype, dims, |random| Scalar::from_i128(dtype, random.between(-3, 3).into()))
    }

    /// It starts with small whole numbers too.
    fn output(&mut self, dtype: DType, dims: &[usize]) -> View {
        self.input(dtype, dims);
        self.memory.outputs.extend(self.memory.inputs.pop());
        self.outputs.push(dtype);
        View::dense(Place::Output(self.outputs.len() - 1), 0, dtype, dims)
    }

    fn plan(&self) -> Plan {
        let sizes = |blocks: &[Vec<u8>]| blocks.iter().map(Vec::len).collect();
        Plan {
            inputs: sizes(&self.memory.inputs),
            outputs: sizes(&self.memory.outputs),
            workspace: self.memory.workspace.len(),
            scratch: self.memory.scratch.len(),
            kernels: self.kernels.clone(),
        }
    }

    fn compile(&self, device: &Device) -> Executable {
        Executable::new(self.plan(), device, &Options::default()).unwrap()
    }

    fn arguments(&self, device: &Device) -> [Vec<Buffer>; 2] {
        let upload = |bytes: &Vec<u8>| Buffer::from_bytes(device, bytes).unwrap();
        [&self.memory.inputs, &self.memory.outputs].map(|blocks| blocks.iter().map(upload).collect())
    }

    /// The cells of each output after a run.
    fn run(&self, executable: &Executable) -> Vec<Vec<Scalar>> {
        let [inputs, mut outputs] = self.arguments(executable.device());
        executable.run(&inputs, &mut outputs, &mut executable.workspace().unwrap()).unwrap();
        outputs.iter().zip(&self.outputs).map(|(output, &dtype)| cells(output, dtype)).collect()
    }

    /// What the reference leaves if it can run all kernels, else what the CPU does.
    fn expected(&self) -> Vec<Vec<Scalar>> {
        let mut memory = self.memory.clone();
        for kernel in &self.kernels {
            let Kernel::Nest(nest) = kernel else { return self.run(&self.compile(&Device::cpu())) };
            run_nest(nest, &[], &mut memory);
        }
        memory
            .outputs
            .into_iter()
            .zip(&self.outputs)
            .map(|(bytes, &dtype)| cells(&Buffer::from_vec(bytes), dtype))
            .collect()
    }

    /// Panics unless each device leaves what is expected.
    fn check(&self, devices: &[(&str, Gpu)]) {
        self.check_with(devices, |found, expected| found == expected);
    }

    fn check_with(&self, devices: &[(&str, Gpu)], is_near: impl Fn(f64, f64) -> bool) {
        let expected = LazyLock::new(|| self.expected());
        for (name, gpu) in devices {
            for (output, (found, expected)) in
                self.run(&self.compile(&device(gpu))).iter().zip(&*expected).enumerate()
            {
                for (cell, (found, expected)) in found.iter().zip(expected).enumerate() {
                    let (x, y) = (found.to_f64(), expected.to_f64());
                    let agrees = found == expected
                        || found.dtype.is_float() && (is_near(x, y) || x.is_nan() && y.is_nan());
                    assert!(
                        agrees,
                        "{name}: cell {cell} of output {output} is {found}, not {expected}, after\n{}",
                        self.plan()
                    );
                }
            }
        }
    }
}

fn cells(buffer: &Buffer, dtype: DType) -> Vec<Scalar> {
    let workspace = buffer.to(&Device::cpu()).unwrap().bytes().unwrap().to_vec();
    let mut memory = Memory { workspace, ..Memory::default() };
    (0..buffer.len()).step_by(dtype.size()).map(|byte| memory.load(Place::Workspace, byte, dtype)).collect()
}

/// A view with these loops along its axes.
fn at(view: &View, loops: &[usize]) -> Access {
    Access { view: view.clone(), index: loops.iter().copied().map(Affine::of_loop).collect() }
}

/// A nest with one store, which folds the loops from `kept` on if there is a fold.
fn nest(
    extents: &[usize],
    folding: Option<(usize, Fold)>,
    reads: &[Access],
    access: Access,
    value: impl FnOnce(&mut Term, &[Val]) -> Val,
) -> Nest {
    let mut term = Term::default();
    let cells: Vec<Val> =
        reads.iter().enumerate().map(|(number, read)| term.read(number, read.view.dtype)).collect();
    let value = value(&mut term, &cells);
    let value = term.cast(value, access.view.dtype);
    Nest {
        loops: extents.iter().map(|&extent| extent.into()).collect(),
        kept: folding.map_or(extents.len(), |folding| folding.0),
        reads: reads.to_vec(),
        bounds: Vec::new(),
        term,
        stores: vec![Store { access, value, fold: folding.map(|folding| folding.1), accumulate: false }],
    }
}
