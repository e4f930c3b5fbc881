//! A program before its dynamic axes are bound: the graph as plain records, which is what a file holds.
//!
//! Compiling replays the records through the constructor that every operation uses, so a graph from a file is
//! checked exactly as one that was built.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use einfach_kernels::Device;
use einfach_shape_inference::Shape;
use rustc_hash::FxHashMap;

use super::interface::Declared;
use super::{Direction, Interface, Program, Weights, positions, unknown_name, version_1};
use crate::error::{At, hear_leftover};
use crate::lower::Ordered;
use crate::run::placement;
use crate::tensor::Data;
use crate::tensor::{Choices, Listing, solve};
use crate::tensor::{Known, Operation, Sources, next_serial};
use crate::{Error, ErrorKind, Options, Result, Tensor};

/// A program before its dynamic axes are bound, and apart from its [`Weights`]. serde saves and loads it.
///
/// `SavedProgram` keeps several in a file. Use this to keep them anywhere else.
///
/// ```
/// use einfach::prelude::*;
/// use einfach::{Definition, Weights};
///
/// let (w, mut weights) = (tensor!([[1.0, 2.0], [3.0, 4.0]]), Weights::default());
/// let definition = Definition::new(&mut weights, |io| {
///     let x = io.input("x", "n | 2", DType::F32);
///     io.output("y", w.apply(x));
/// })?;
/// let (text, tensors) = (serde_json::to_string(&definition)?, weights.tensors());
///
/// let loaded: Definition = serde_json::from_str(&text)?;
/// let outputs = loaded.call(&Weights::new(&tensors)?, &[("x", ones("1 | 2", DType::F32))])?;
/// assert_eq!(outputs["y"].to_vec::<f32>()?, [3.0, 7.0]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Definition {
    /// The version of the format whose rules of typing it follows.
    pub(crate) version: u32,
    pub(crate) inputs: Vec<Declared>,
    pub(crate) nodes: Vec<Record>,
    pub(crate) outputs: Vec<NamedNode>,
    pub(crate) device: Device,
    /// The captured tensors that the outputs change smoothly with.
    pub(crate) captured: Sources,
}

#[derive(Clone)]
pub(crate) enum Record {
    Input(usize),
    /// Without a shape, its uses split its dimensions into kinds.
    Weight {
        index: usize,
        shape: Option<Shape>,
        /// Whether it holds numbers that have met no tensor.
        untyped: bool,
    },
    Operation {
        operation: Operation,
        operands: Vec<usize>,
        at: Option<At>,
    },
}

#[derive(Clone)]
pub(crate) struct NamedNode {
    pub name: String,
    pub node: usize,
}

impl Definition {
    /// The version of the format that this release writes, and the latest that it reads.
    pub const VERSION: u32 = 2;

    /// Traces `define`, which names the inputs and outputs, and adds the tensors that it captures to `weights`.
    ///
    /// # Errors
    /// A mistake in the graph, which leaves `weights` as they were. One that depends on a dynamic axis comes out when
    /// that is bound.
    #[track_caller]
    pub fn new(weights: &mut Weights, define: impl FnOnce(&mut Interface)) -> Result<Definition> {
        let mut extended = weights.clone();
        let definition = Definition::trace(&mut extended, define)?;
        definition.check(&extended)?;
        *weights = extended;
        Ok(definition)
    }

    #[track_caller]
    pub(super) fn trace(weights: &mut Weights, define: impl FnOnce(&mut Interface)) -> Result<Definition> {
        let mut interface = Interface { inputs: Vec::new(), outputs: Vec::new(), mistake: None };
        let start = next_serial();
        define(&mut interface);
        Definition::of_traced(weights, interface, start)
    }

    /// `start` is the serial of the first tensor of the trace.
    #[track_caller]
    fn of_traced(weights: &mut Weights, interface: Interface, start: u64) -> Result<Definition> {
        let Interface { inputs, outputs, mistake } = interface;
        hear_leftover().and(mistake.map_or(Ok(()), Err))?;
        let listing = Listing::of_values(outputs.iter().map(|output| &output.1))?;
        let device = placement::device(&listing, &[])?;

        let mut searched = with_their_orders(&listing)?;
        let numbers: FxHashMap<u64, usize> =
            inputs.iter().map(|input| input.1.node().serial).zip(0..).collect();
        let (mut nodes, mut recorded) = (Vec::new(), Vec::new());
        for (at, tensor) in listing.tensors.iter().enumerate() {
            let operands: Vec<usize> =
                listing.operands(at).iter().map(|&operand| recorded[operand]).collect();
            let data = tensor
                .data()
                .filter(|_| listing.has_value(at) && operands.is_empty() && tensor.known().shape().is_some());
            let input = || numbers.get(&tensor.node().serial).copied();
            let record = match (data, tensor.operation()) {
                (Some(data), _) => Record::Weight {
                    index: weights.index_of(data),
                    shape: tensor.known().closed().cloned(),
                    untyped: data.is_untyped,
                },
                (_, Operation::On(_)) => {
                    recorded.push(operands[0]);
                    continue;
                }
                (_, Operation::Argument | Operation::Parameter(..) | Operation::Data) => {
                    Record::Input(input().ok_or_else(|| crate::lower::has_no_value(tensor))?)
                }
                (_, operation) => {
                    let operation = searched.remove(&at).unwrap_or_else(|| operation.clone());
                    Record::Operation { operation, operands, at: Some(tensor.node().at) }
                }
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

    /// A copy whose programs run on `device`.
    #[must_use]
    pub fn to(&self, device: &crate::Device) -> Definition {
        Definition { device: device.0.clone(), ..self.clone() }
    }

    /// Makes every check that needs no size of a dynamic axis.
    ///
    /// # Errors
    /// The graph is damaged, or does not fit `weights`.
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
            crate::run::Prepared::new(&listing, &inputs, &self.device)?;
        }
        Ok(())
    }

    /// The program for these sizes of the dynamic axes. It shares the weights.
    ///
    /// # Errors
    /// A size is missing or unknown, or the graph does not hold for these sizes.
    #[track_caller]
    pub fn compile(&self, weights: &Weights, sizes: &[(&str, usize)], options: Options) -> Result<Program> {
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
        let mut program = Program::compile(inputs, outputs, &self.device, &options)?;
        program.sources.0 = self.captured.clone();
        Ok(program)
    }

    /// Compiles it for the sizes of `inputs`, and runs it once.
    ///
    /// # Errors
    /// As for [`compile`](Definition::compile) and [`Program::call`].
    #[track_caller]
    pub fn call(&self, weights: &Weights, inputs: &[(&str, Tensor)]) -> Result<BTreeMap<String, Tensor>> {
        self.compile(weights, &self.sizes_of(inputs)?, Options::new())?.call(inputs)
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
                    let known = match shape {
                        None => Known::wrapped(data.shape.dims()),
                        Some(shape) if shape.dims() == data.shape.dims() => Known::Closed(shape.clone()),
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
                Record::Operation { operation, operands, at } => {
                    let operands =
                        operands.iter().map(|&operand| node(&built, operand)).collect::<Result<_>>()?;
                    let build = if self.version == 1 { version_1::build } else { Tensor::build_at };
                    build(operation.clone(), operands, at.unwrap_or(caller))
                }
            };
            tensor.check()?;
            built.push(tensor);
        }
        let outputs: Vec<Tensor> =
            self.outputs.iter().map(|output| node(&built, output.node)).collect::<Result<_>>()?;
        if outputs.iter().any(|output| {
            matches!(output.operation(), Operation::Scope | Operation::Body { .. } | Operation::Call(_))
        }) {
            return Err(damaged("an output that is not a tensor".to_owned()));
        }
        Ok((inputs.to_vec(), outputs))
    }
}

impl fmt::Debug for Definition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Definition").field("nodes", &self.nodes.len()).finish_non_exhaustive()
    }
}

/// By position, the contractions of many operands with the orders that they get, so that no later search changes them.
/// Those of a graph with dynamic axes get theirs when it is compiled.
fn with_their_orders(listing: &Listing) -> Result<FxHashMap<usize, Operation>> {
    let mut ordered = FxHashMap::default();
    let is_many = |at: &usize| {
        listing.operands(*at).len() > 2 && matches!(listing.tensors[*at].operation(), Operation::Spec(..))
    };
    let many: Vec<usize> = (0..listing.len()).filter(is_many).collect();
    let Some(Ok(shapes)) = (!many.is_empty()).then(|| solve::shapes(listing)) else { return Ok(ordered) };
    for at in many {
        let node = listing.tensors[at].node();
        let found =
            Ordered::of(listing, &shapes, at).map_err(|error| node.operation.explain(error).at(node.at))?;
        if let (Some(Ordered { found, .. }), Operation::Spec(reduction, spec, choices)) =
            (found, &node.operation)
        {
            let given = choices.as_deref().unwrap_or(&Choices::DEFAULT).clone();
            let choices = Arc::new(Choices { order: Some(found.order.clone()), ..given });
            ordered.insert(at, Operation::Spec(*reduction, spec.clone(), Some(choices)));
        }
    }
    Ok(ordered)
}
