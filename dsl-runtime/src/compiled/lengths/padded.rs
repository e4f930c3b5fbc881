//! Runs an elastic graph: each input is copied into the corner of a larger array, and each result out of one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use einfach_compiler::graph::{Check, Graph, Id, cells};
use einfach_compiler::transform::elastic::Number;
use einfach_kernels::{Buffer, Device};
use einfach_shape_inference::Shape;
use smallvec::SmallVec;

use super::Fit;
use crate::error::At;
use crate::run::{Computation, Sites, Workspaces};
use crate::tensor::{Data, Type};
use crate::{Options, Result};

/// What an elastic program loses in each call beside its copies, in bytes that could be copied meanwhile.
const CALL_COST: usize = 128 << 10;

/// The time to compile a graph, in the same unit.
pub(super) fn compile_cost(graph: &Graph) -> usize {
    (graph.nodes.len() + 32) * (256 << 10)
}

/// An elastic graph on the CPU.
pub(super) struct Padded {
    computation: Computation,
    /// The capacities of the inputs after the numbers.
    inputs: Vec<Shape>,
    compile_cost: usize,
}

impl Padded {
    pub fn new(graph: Graph, capacities: &[Number], results: &[(Shape, Type)], options: Options) -> Padded {
        let shape = |&id: &Id| Shape::output(graph.dims(id));
        let inputs = graph.inputs[capacities.len()..].iter().map(shape).collect();
        let results = graph.outputs.iter().map(shape).zip(results.iter().map(|result| result.1)).collect();
        let compile_cost = compile_cost(&graph);
        let mut computation = Computation::new(graph, results, Device::cpu(), options);
        computation.lengths = capacities.iter().map(|capacity| capacity.length()).collect();
        Padded { computation, inputs, compile_cost }
    }
}

/// An elastic program, and all that one combination of lengths gives it.
pub(crate) struct Call {
    program: Arc<Padded>,
    /// Being held here, they are never donated.
    numbers: Vec<Data>,
    checks: Arc<[Check]>,
    results: Vec<Shape>,
    /// What its runs have lost against those of a program of its own.
    lost: AtomicUsize,
}

impl Fit {
    pub fn call(&self, results: Vec<Shape>) -> Result<Call> {
        self.call_with(&self.arguments, results)
    }

    pub(super) fn call_with(&self, arguments: &[Number], results: Vec<Shape>) -> Result<Call> {
        let numbers =
            arguments.iter().map(|number| Data::scalar(number.to_scalar())).collect::<Result<_>>()?;
        Ok(Call {
            program: Arc::clone(&self.program),
            numbers,
            checks: Arc::clone(&self.checks),
            results,
            lost: AtomicUsize::new(0),
        })
    }
}

impl Call {
    /// Whether it has run so often that a program of its own would have paid.
    pub fn is_worn(&self) -> bool {
        self.lost.load(Ordering::Relaxed) > self.program.compile_cost
    }

    /// As [`Computation::run`].
    pub fn run(
        &self,
        inputs: &mut [Option<Data>],
        workspaces: &Workspaces,
        sites: &Sites,
        caller: At,
    ) -> Result<SmallVec<[Data; 2]>> {
        let (mut passed, mut lent) = (Vec::from_iter(self.numbers.iter().cloned().map(Some)), Vec::new());
        for (position, (input, capacity)) in inputs.iter().zip(&self.program.inputs).enumerate() {
            let padded = input.as_ref().filter(|data| data.shape.dims() != capacity.dims());
            // The results take about as long to copy.
            self.lost.fetch_add(padded.map_or(0, |data| 2 * data.buffer.len()), Ordering::Relaxed);
            lent.extend(padded.is_none().then_some(position));
            passed.push(
                padded
                    .map(|data| resized(&data.on_host()?, capacity))
                    .transpose()
                    .map_err(|error| error.at(caller))?,
            );
        }
        // A copy that was donated would need another program than an input that fills its capacity.
        let _held = passed.clone();
        self.lost.fetch_add(CALL_COST, Ordering::Relaxed);
        let mut exchange = |passed: &mut [Option<Data>]| {
            lent.iter().for_each(|&at| std::mem::swap(&mut inputs[at], &mut passed[self.numbers.len() + at]))
        };
        exchange(&mut passed);
        let blame = |error| sites.blame(self.in_own_words(error), caller);
        let results = self.program.computation.run_blaming(&mut passed, Some(workspaces), caller, blame);
        exchange(&mut passed);
        let trimmed = results?.into_iter().zip(&self.results).map(|(data, shape)| resized(&data, shape));
        trimmed.collect::<Result<_>>().map_err(|error| error.at(caller))
    }

    fn in_own_words(&self, error: einfach_kernels::Error) -> einfach_kernels::Error {
        let einfach_kernels::Error::Check { origin, message: value } = error else { return error };
        let Check { message, origin } = &self.checks[origin];
        einfach_kernels::Error::Check {
            origin: origin.unwrap_or_default(),
            message: message.replacen("{}", &value, 1),
        }
    }
}

/// The leading corner of dense `data` in an array of `shape`, whose other cells hold anything.
fn resized(data: &Data, shape: &Shape) -> Result<Data> {
    let (from, to) = (data.shape.dims(), shape.dims());
    if from == to {
        return Ok(data.with_kinds(shape.clone()));
    }
    let mut buffer = Buffer::for_overwrite(&Device::cpu(), cells(to) * data.dtype.size())?;
    if let (Some(source), Some(target @ [_, ..])) = (data.buffer.bytes(), buffer.bytes_mut()) {
        copy_corner((&source[..cells(from) * data.dtype.size()], from), (target, to));
    }
    Ok(Data { buffer: Arc::new(buffer), ..data.with_kinds(shape.clone()) })
}

/// Each side is the bytes of an array that is not empty, and its dimensions.
fn copy_corner((source, from): (&[u8], &[usize]), (target, to): (&mut [u8], &[usize])) {
    if from[1..] == to[1..] {
        let bytes = source.len().min(target.len());
        return target[..bytes].copy_from_slice(&source[..bytes]);
    }
    let rows = source.chunks(source.len() / from[0]).zip(target.chunks_mut(target.len() / to[0]));
    rows.for_each(|(source, target)| copy_corner((source, &from[1..]), (target, &to[1..])));
}
