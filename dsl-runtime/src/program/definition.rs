//! A program before its dynamic axes are bound: the graph as plain records, which is what a file holds.
//!
//! Compiling replays the records through the constructor that every operation uses, so a graph from a file is
//! checked exactly as one that was built.

use std::panic::Location;

use einfach_kernels::Device;
use einfach_shape_inference::Shape;
use serde::{Deserialize, Serialize};

use super::interface::Declared;
use super::{Direction, Interface, Program, Weights, positions, unknown_name, version_1};
use crate::data::Data;
use crate::error::{At, hear_leftover};
use crate::listing::Listing;
use crate::node::{Known, Op, Sources, next_serial};
use crate::{Error, ErrorKind, Options, Result, Tensor, placement};

/// One entry point.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    /// The version of the format whose rules of typing it follows.
    #[serde(default = "version_1::number")]
    version: u32,
    pub(super) inputs: Vec<Declared>,
    nodes: Vec<Record>,
    pub(super) outputs: Vec<NamedNode>,
    #[serde(skip)]
    device: Device,
    /// The captured tensors that the outputs change smoothly with.
    #[serde(skip)]
    captured: Sources,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Record {
    Input(usize),
    /// Without a shape, its uses split its dimensions into kinds.
    Weight {
        index: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        shape: Option<String>,
        /// Whether it holds numbers that have met no tensor.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        untyped: bool,
    },
    Operation {
        op: Op,
        operands: Vec<usize>,
        #[serde(skip)]
        at: Option<At>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NamedNode {
    pub name: String,
    node: usize,
}

impl Definition {
    /// The version of the format that this release writes, and the latest that it reads.
    pub const VERSION: u32 = 2;

    /// Runs `define`, and adds the data that it captures to `weights`.
    #[track_caller]
    pub fn trace(weights: &mut Weights, define: impl FnOnce(&mut Interface)) -> Result<Definition> {
        let mut interface = Interface { inputs: Vec::new(), outputs: Vec::new(), mistake: None };
        let start = next_serial();
        define(&mut interface);
        let Interface { inputs, outputs, mistake } = interface;
        hear_leftover().and(mistake.map_or(Ok(()), Err))?;
        let listing = Listing::of_values(outputs.iter().map(|output| &output.1))?;
        let device = placement::device(&listing, &[])?;

        let (mut nodes, mut recorded) = (Vec::new(), Vec::new());
        for (at, tensor) in listing.tensors.iter().enumerate() {
            let operands: Vec<usize> =
                listing.operands(at).iter().map(|&operand| recorded[operand]).collect();
            let data = tensor
                .data()
                .filter(|_| listing.has_value(at) && operands.is_empty() && tensor.known().shape().is_some());
            let input = || inputs.iter().position(|input| input.1.node().serial == tensor.node().serial);
            let record = match (data, tensor.op()) {
                (Some(data), _) => Record::Weight {
                    index: weights.index_of(data),
                    shape: tensor.known().closed().map(Shape::to_string),
                    untyped: data.is_untyped,
                },
                (_, Op::On(_)) => {
                    recorded.push(operands[0]);
                    continue;
                }
                (_, Op::Argument | Op::Parameter(..) | Op::Data) => {
                    Record::Input(input().ok_or_else(|| crate::lower::has_no_value(tensor))?)
                }
                (_, op) => Record::Operation { op: op.clone(), operands, at: Some(tensor.node().at) },
            };
            recorded.push(nodes.len());
            nodes.push(record);
        }
        let roots: Vec<Tensor> = outputs.iter().map(|output| output.1.clone()).collect();
        let captured = Sources::of_trace(&roots, &[], start).0;
        let outputs = outputs
            .iter()
            .zip(&listing.roots)
            .map(|(output, &root)| NamedNode { name: output.0.clone(), node: recorded[root] });
        let inputs = inputs.iter().map(|input| input.0.clone()).collect();
        Ok(Definition {
            version: Definition::VERSION,
            inputs,
            nodes,
            outputs: outputs.collect(),
            device,
            captured,
        })
    }

    /// Makes it run on `device`.
    pub fn move_to(&mut self, device: &crate::Device) {
        self.device = device.0.clone();
    }

    /// The name of an operation that no file can hold.
    pub fn host_function(&self) -> Option<&str> {
        self.nodes.iter().find_map(|record| match record {
            Record::Operation { op: op @ Op::Call(crate::node::Call::Host { .. }), .. } => Some(op.name()),
            _ => None,
        })
    }

    /// Makes every check that needs no size of a dynamic axis.
    #[track_caller]
    pub fn check(&self, weights: &Weights) -> Result<()> {
        positions(&self.inputs.iter().map(|input| input.name.clone()).collect::<Vec<_>>(), Direction::Input)?;
        positions(
            &self.outputs.iter().map(|output| output.name.clone()).collect::<Vec<_>>(),
            Direction::Output,
        )?;
        let is_static = self.labels().is_empty();
        let (inputs, outputs) = self.replay(weights, is_static.then_some(&[]))?;
        let listing = Listing::of_values(&outputs)?;
        if is_static {
            crate::computation::Prepared::new(&listing, &inputs, &self.device)?;
        }
        Ok(())
    }

    /// The program for these sizes of the dynamic axes.
    #[track_caller]
    pub fn compile(&self, weights: &Weights, sizes: &[(&str, usize)], options: &Options) -> Result<Program> {
        let labels = self.labels();
        for (position, &(label, _)) in sizes.iter().enumerate() {
            if !labels.contains(&label) {
                return Err(unknown_name("dynamic axis", label, labels));
            }
            if sizes[..position].iter().any(|earlier| earlier.0 == label) {
                return Err(Error::new(
                    ErrorKind::Argument,
                    format!("the dynamic axis `{label}` is given twice"),
                ));
            }
        }
        let (inputs, outputs) = self.replay(weights, Some(sizes))?;
        let inputs = self.inputs.iter().map(|input| input.name.clone()).zip(inputs).collect();
        let outputs = self.outputs.iter().map(|output| output.name.clone()).zip(outputs).collect();
        let mut program = Program::compile(inputs, outputs, &self.device, options)?;
        program.sources.0 = self.captured.clone();
        Ok(program)
    }

    /// Builds the graph, and gives its inputs and outputs. Without `sizes`, dynamic axes stay unbound.
    #[track_caller]
    pub(super) fn replay(
        &self,
        weights: &Weights,
        sizes: Option<&[(&str, usize)]>,
    ) -> Result<(Vec<Tensor>, Vec<Tensor>)> {
        let caller = Location::caller();
        let damaged =
            |what: String| Error::new(ErrorKind::File, format!("the graph refers to {what}")).at(caller);
        let mut shapes = Vec::new();
        for input in &self.inputs {
            shapes.push(match input.shape.bind(sizes.unwrap_or_default()) {
                Ok(shape) => Known::Closed(shape),
                Err(error) if sizes.is_none() && error.kind() == ErrorKind::Argument => Known::Pending,
                Err(error) => return Err(error),
            });
        }
        // They are made where the first is listed, since what comes before it is computed only once.
        let stand_in = |(input, known): (&Declared, Known)| Tensor::argument(input.dtype, known, caller);
        let inputs =
            std::cell::LazyCell::new(|| self.inputs.iter().zip(shapes).map(stand_in).collect::<Vec<_>>());
        let mut built: Vec<Tensor> = Vec::with_capacity(self.nodes.len());
        let node = |built: &[Tensor], at: usize| {
            built.get(at).cloned().ok_or_else(|| damaged(format!("node {at} before it is defined")))
        };
        for record in &self.nodes {
            let tensor = match record {
                Record::Input(at) => {
                    inputs.get(*at).cloned().ok_or_else(|| damaged(format!("input {at}, which it lacks")))?
                }
                Record::Weight { index, shape, untyped } => {
                    let data = weights
                        .0
                        .get(*index)
                        .ok_or_else(|| damaged(format!("weight {index}, which it lacks")))?;
                    let known = match shape.as_ref().map(|text| text.parse::<Shape>()) {
                        None => Known::wrapped(data.shape.dims()),
                        Some(Ok(shape)) if shape.dims() == data.shape.dims() => Known::Closed(shape),
                        Some(_) => {
                            return Err(damaged(format!("weight {index} by a shape that it does not have")));
                        }
                    };
                    Tensor::of_data(
                        Data {
                            is_untyped: *untyped,
                            ..data.with_kinds(known.shape().cloned().unwrap_or_default())
                        },
                        known,
                        caller,
                    )
                }
                Record::Operation { op, operands, at } => {
                    let operands =
                        operands.iter().map(|&operand| node(&built, operand)).collect::<Result<_>>()?;
                    let build =
                        if self.version == version_1::number() { version_1::build } else { Tensor::build_at };
                    build(op.clone(), operands, at.unwrap_or(caller))
                }
            };
            tensor.check()?;
            built.push(tensor);
        }
        let outputs: Vec<Tensor> =
            self.outputs.iter().map(|output| node(&built, output.node)).collect::<Result<_>>()?;
        if outputs.iter().any(|output| matches!(output.op(), Op::Scope | Op::Body { .. } | Op::Call(_))) {
            return Err(damaged("an output that is not a tensor".to_owned()));
        }
        Ok((inputs.to_vec(), outputs))
    }
}
