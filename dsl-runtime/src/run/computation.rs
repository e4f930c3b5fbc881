//! A lowered graph on a device, and running it on data. `eval`, `jit` and `Program` all stand on this.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use einfach_kernels::{Buffer, DType, Device, Executable};
use einfach_shape_inference::Shape;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Sites, Workspaces};
use crate::error::At;
use crate::memo::{Cache, Signature};
use crate::tensor::{Data, Type};
use crate::{Options, Result};
use einfach_compiler::graph::Graph;
use einfach_compiler::{self as compiler, Trace};

/// How many ways of donating and laying out its inputs one graph stays compiled for.
const MAX_VARIANTS: usize = 8;

/// Runs the passes for `device`.
pub(crate) fn plan(
    graph: &Graph,
    device: &Device,
    options: &Options,
    mut choices: compiler::Options,
    trace: &mut Trace,
) -> Result<compiler::Compilation> {
    choices.optimize = options.optimizes();
    choices.machine = options.machine(device)?;
    Ok(compiler::compile(graph, &choices, trace))
}

/// Compiles `graph`, and says which of its outputs are updates of inputs.
pub(crate) fn compile(
    graph: &Graph,
    device: &Device,
    options: &Options,
    choices: compiler::Options,
) -> Result<(Executable, Vec<Option<usize>>)> {
    let compiler::Compilation { plan, in_place } =
        plan(graph, device, options, choices, &mut Trace::default())?;
    Ok((Executable::new(plan, device, &options.for_kernels())?, in_place))
}

/// A graph that is compiled when it first runs, and again for each new way of passing its inputs.
pub(crate) struct Computation {
    graph: Graph,
    device: Device,
    options: Options,
    results: Vec<(Source, Shape, Type)>,
    /// The inputs that have the size of some output, and so are worth donating.
    reusable: Vec<bool>,
    /// See [`compiler::Options::lengths`].
    pub lengths: Vec<Option<usize>>,
    variants: Cache<Signature, Arc<Variant>>,
}

/// Where a result comes from. Results may share their cells, with each other or with an input.
#[derive(Clone, Copy)]
enum Source {
    Input(usize),
    Output(usize),
}

struct Variant {
    executable: Executable,
    in_place: Vec<Option<usize>>,
    /// What stands for an input that is passed as an output.
    empty: Buffer,
}

impl Computation {
    pub fn new(
        mut graph: Graph,
        shapes: Vec<(Shape, Type)>,
        device: Device,
        options: Options,
    ) -> Computation {
        let mut sources: FxHashMap<_, _> =
            graph.inputs.iter().enumerate().map(|(at, &id)| (id, Source::Input(at))).collect();
        let mut results = Vec::with_capacity(shapes.len());
        for (id, (shape, ty)) in std::mem::take(&mut graph.outputs).into_iter().zip(shapes) {
            let source = sources.entry(id).or_insert_with(|| {
                graph.outputs.push(id);
                Source::Output(graph.outputs.len() - 1)
            });
            results.push((*source, shape, ty));
        }
        let sizes: FxHashSet<usize> = graph.outputs.iter().map(|&id| graph.bytes(id)).collect();
        let reusable = graph.inputs.iter().map(|&id| sizes.contains(&graph.bytes(id))).collect();
        Computation {
            graph,
            device,
            options,
            results,
            reusable,
            lengths: Vec::new(),
            variants: Cache::new(MAX_VARIANTS),
        }
    }

    /// Runs the graph for the line `caller`. An input whose buffer nobody else holds may be taken for a result.
    /// After an error it is as it was, unless the device has failed.
    pub fn run(
        &self,
        inputs: &mut [Option<Data>],
        workspaces: Option<&Workspaces>,
        sites: &Sites,
        caller: At,
    ) -> Result<SmallVec<[Data; 2]>> {
        self.run_blaming(inputs, workspaces, caller, |error| sites.blame(error, caller))
    }

    /// As [`run`](Computation::run). `blame` gives the error of a run that has failed.
    pub fn run_blaming(
        &self,
        inputs: &mut [Option<Data>],
        workspaces: Option<&Workspaces>,
        caller: At,
        blame: impl FnOnce(einfach_kernels::Error) -> crate::Error,
    ) -> Result<SmallVec<[Data; 2]>> {
        for data in inputs.iter_mut().flatten().filter(|data| data.is_untyped || !self.device.is_cpu()) {
            *data = data.to(&self.device).map_err(|error| error.at(caller))?;
        }
        let passed_on = |&(source, ref shape, ty): &(Source, Shape, Type)| match source {
            Source::Input(at) => inputs[at]
                .as_ref()
                .map(|data| Data { is_untyped: !ty.is_typed(), ..data.with_kinds(shape.clone()) }),
            Source::Output(_) => None,
        };
        let passed_on: SmallVec<[Data; 2]> = self.results.iter().filter_map(passed_on).collect();
        if self.graph.outputs.is_empty() {
            return Ok(passed_on);
        }
        let variant = self.variant(inputs).map_err(|error| error.at(caller))?;
        let outputs = self.execute(&variant, inputs, workspaces).map_err(blame)?;
        let outputs: SmallVec<[Arc<Buffer>; 4]> = outputs.into_iter().map(Arc::new).collect();
        let mut passed_on = passed_on.into_iter();
        let result = |&(source, ref shape, ty): &(Source, Shape, Type)| match source {
            Source::Input(_) => passed_on.next(),
            Source::Output(at) => Some(Data {
                buffer: Arc::clone(&outputs[at]),
                dtype: if ty.is_complex() { self.dtype(at).complex() } else { self.dtype(at) },
                is_untyped: !ty.is_typed(),
                shape: shape.clone(),
                layout: None,
            }),
        };
        Ok(self.results.iter().filter_map(result).collect())
    }

    fn dtype(&self, output: usize) -> DType {
        self.graph.dtype(self.graph.outputs[output])
    }

    fn execute(
        &self,
        variant: &Variant,
        inputs: &mut [Option<Data>],
        workspaces: Option<&Workspaces>,
    ) -> Result<SmallVec<[Buffer; 4]>, einfach_kernels::Error> {
        let mut outputs = SmallVec::<[Buffer; 4]>::with_capacity(self.graph.outputs.len());
        for (&id, in_place) in self.graph.outputs.iter().zip(&variant.in_place) {
            outputs.push(match in_place {
                Some(_) => Buffer::default(),
                None => Buffer::for_overwrite(&self.device, self.graph.bytes(id))?,
            });
        }
        let executable = &variant.executable;
        let mut workspace =
            workspaces.map_or_else(|| executable.workspace(), |spare| spare.take(executable))?;

        let exchange = |inputs: &mut [Option<Data>], outputs: &mut [Buffer]| {
            for (output, in_place) in outputs.iter_mut().zip(&variant.in_place) {
                if let Some(donated) = in_place.and_then(|at| inputs[at].as_mut()) {
                    let buffer =
                        Arc::get_mut(&mut donated.buffer).expect("only a buffer with one holder is donated");
                    std::mem::swap(output, buffer);
                }
            }
        };
        exchange(inputs, &mut outputs);
        let buffers = inputs
            .iter()
            .flatten()
            .map(|data| if data.buffer.is_empty() { &variant.empty } else { &*data.buffer });
        let outcome = executable.run(buffers, &mut outputs, &mut workspace);
        if let Some(workspaces) = workspaces {
            workspaces.give_back(executable, workspace);
        }
        match outcome {
            // The host stops a run before any input is written.
            Err(einfach_kernels::Error::Check { .. } | einfach_kernels::Error::Host { .. }) => {
                exchange(inputs, &mut outputs)
            }
            _ => variant.in_place.iter().flatten().for_each(|&at| inputs[at] = None),
        }
        outcome.map(|()| outputs)
    }

    fn variant(&self, inputs: &[Option<Data>]) -> Result<Arc<Variant>> {
        let is_donated = |(data, &reusable): (&Data, &bool)| {
            reusable && data.layout.is_none() && Arc::strong_count(&data.buffer) == 1
        };
        let donated: SmallVec<[bool; 32]> =
            inputs.iter().flatten().zip(&self.reusable).map(is_donated).collect();
        let mut key = Signature::default();
        for (data, &donated) in inputs.iter().flatten().zip(&donated) {
            key.write_u8(u8::from(donated) + 2 * u8::from(data.layout.is_some()));
            data.layout.iter().for_each(|layout| layout.hash(&mut key));
        }
        if let Some(variant) = self.variants.get(&key) {
            return Ok(variant);
        }
        let input_layouts = inputs.iter().flatten().map(|data| data.layout.as_deref().cloned()).collect();
        let choices = compiler::Options {
            donated: donated.to_vec(),
            lengths: self.lengths.clone(),
            input_layouts,
            ..Default::default()
        };
        let (executable, in_place) = compile(&self.graph, &self.device, &self.options, choices)?;
        let variant = Arc::new(Variant { executable, in_place, empty: Buffer::zeroed(&self.device, 0)? });
        self.variants.insert(key, Arc::clone(&variant), 1);
        Ok(variant)
    }
}
