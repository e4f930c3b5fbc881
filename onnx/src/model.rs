//! A loaded model, as a function of its weights and inputs, and compiled for the inputs that it meets.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use einfach::prelude::*;
use einfach::{Program, Result};

use crate::array::{cells, dims};
use crate::error::{ensure, invalid, quoted, within};
use crate::graph::trace::{INPUTS, Prepared, Scope, Tracer, Value, of_input};
use crate::load::{Loaded, load};
use crate::signature::Signature;

/// The most cells of an input whose values are compiled in, and of a list of integers that is no weight.
const FEW_CELLS: usize = 64;

/// An ONNX model, with its weights.
#[derive(Clone)]
pub struct Model {
    frozen: Arc<Frozen>,
    compiled: Arc<Jit<Vec<Argument>, Vec<Tensor>>>,
}

struct Frozen {
    loaded: Arc<Loaded>,
    params: Params,
    device: Device,
    prepared: Prepared,
    /// The inputs on whose values a shape has turned out to depend.
    fixing: AtomicU64,
}

/// An input, or else its type, dimensions and bytes.
type Argument = (Option<Tensor>, Static<Option<(DType, Vec<usize>, Vec<u8>)>>);

impl Model {
    /// Reads a model, and its weights if they are in files beside it.
    ///
    /// # Errors
    /// The file is damaged, or needs operators, attributes or types that einfach lacks, all of which are listed.
    #[track_caller]
    pub fn load(path: impl AsRef<Path>) -> Result<Model> {
        let (path, at) = (path.as_ref(), Location::caller());
        let loaded =
            load(path).map_err(|it| within(format_args!("cannot load `{}`", path.display()), &it).at(at))?;
        let is_weight = |tensor: &Tensor| match (tensor.dtype(), dims(tensor)) {
            (Ok(dtype), Ok(dims)) if dtype.is_float() => !dims.is_empty(),
            (_, dims) => dims.and_then(|dims| cells(&dims)).is_ok_and(|cells| cells > FEW_CELLS),
        };
        let params =
            loaded.graph.initializers.iter().filter(|(_, tensor)| is_weight(tensor)).cloned().collect();
        Ok(Model::new(Arc::new(loaded), params, Device::cpu()))
    }

    fn new(loaded: Arc<Loaded>, params: Params, device: Device) -> Model {
        let frozen =
            Arc::new(Frozen { loaded, params, device, prepared: Prepared::default(), fixing: 0.into() });
        let own = Arc::clone(&frozen);
        let compiled = jit(move |arguments: Vec<Argument>| {
            let inputs = arguments.into_iter().map(|argument| match argument {
                (_, Static(Some((dtype, dims, bytes)))) => {
                    let fill = |cells: &mut [u8]| {
                        cells.copy_from_slice(&bytes);
                        Ok(())
                    };
                    Ok(Tensor::from_bytes(dtype, &dims, fill)?.with_shape(dims).to(&own.device))
                }
                (tensor, _) => tensor.ok_or_else(|| invalid("an input is missing")),
            });
            inputs
                .collect::<Result<_>>()
                .and_then(|inputs| own.trace(None, inputs))
                .unwrap_or_else(|it| vec![it.into()])
        });
        Model { frozen, compiled: Arc::new(compiled) }
    }

    /// What it takes, in the order of the file.
    pub fn inputs(&self) -> &[Signature] {
        &self.frozen.loaded.inputs
    }

    /// What it gives.
    pub fn outputs(&self) -> &[Signature] {
        &self.frozen.loaded.outputs
    }

    /// The weights, under the names of their initializers. Scalars and short lists of integers are not among them.
    pub fn params(&self) -> &Params {
        &self.frozen.params
    }

    /// The model with other weights, as after training.
    ///
    /// # Errors
    /// They cannot be computed.
    #[track_caller]
    pub fn with_params(&self, params: &Params) -> Result<Model> {
        let params = params.to(&self.frozen.device).eval()?;
        Ok(Model::new(Arc::clone(&self.frozen.loaded), params, self.frozen.device.clone()))
    }

    /// The model on another device.
    ///
    /// # Errors
    /// The weights do not fit there.
    #[track_caller]
    pub fn to(&self, device: &Device) -> Result<Model> {
        Ok(Model::new(Arc::clone(&self.frozen.loaded), self.params().to(device).eval()?, device.clone()))
    }

    /// Computes the outputs, by their names. The first call with inputs of new shapes compiles the model for them.
    ///
    /// # Errors
    /// An input is missing, unknown or misshapen, or a node fails, which is named.
    #[track_caller]
    pub fn run(&self, inputs: &[(&str, Tensor)]) -> Result<BTreeMap<String, Tensor>> {
        let at = Location::caller();
        let outputs = || {
            let inputs = self.ordered(inputs)?.eval()?.to(&self.frozen.device);
            self.with_arguments(&inputs, |arguments| self.compiled.call(arguments))?
                .map_or_else(|| self.frozen.trace(None, inputs)?.eval(), Ok)
        };
        Ok(self.named(outputs().map_err(|error| error.at(at))?))
    }

    /// What [`run`](Self::run) compiles for these inputs, to explain and to profile. Input `N` is called `arg.N.0`.
    ///
    /// # Errors
    /// As for `run`, or a shape depends on so many values that the model is no single program.
    #[track_caller]
    pub fn program(&self, inputs: &[(&str, Tensor)]) -> Result<Program> {
        let inputs = self.ordered(inputs)?.eval()?.to(&self.frozen.device);
        let program = self.with_arguments(&inputs, |arguments| self.compiled.program(&arguments))?;
        program.ok_or_else(|| {
            invalid("a shape depends on computed data, which cuts the model into several programs")
        })
    }

    /// The outputs as a function of `params` and `inputs`, for [`jit`], gradients, [`vmap`] and saved programs. Nothing
    /// is computed. A weight that `params` lacks is the model's own.
    ///
    /// # Errors
    /// As for [`run`](Self::run), or a shape depends on the values of an argument of the function that is being traced.
    #[track_caller]
    pub fn apply(&self, params: &Params, inputs: &[(&str, Tensor)]) -> Result<BTreeMap<String, Tensor>> {
        let at = Location::caller();
        let outputs = self.ordered(inputs).and_then(|inputs| self.frozen.trace(Some(params), inputs));
        Ok(self.named(outputs.map_err(|error| error.at(at))?))
    }

    /// Calls `compile` until it has the values of all inputs that fix a shape. It is `None` if those are too many.
    fn with_arguments<T>(
        &self,
        inputs: &[Tensor],
        compile: impl Fn(Vec<Argument>) -> Result<T>,
    ) -> Result<Option<T>> {
        loop {
            let (fixing, mut arguments) = (self.frozen.fixing.load(Ordering::Relaxed), Vec::new());
            for (number, input) in inputs.iter().enumerate() {
                arguments.push(match fixing & of_input(number) {
                    0 => (Some(input.clone()), Static(None)),
                    _ if cells(&dims(input)?)? > FEW_CELLS => return Ok(None),
                    _ => (None, Static(Some((input.dtype()?, dims(input)?, input.to_bytes()?.into_owned())))),
                });
            }
            match compile(arguments) {
                Err(_) if self.frozen.fixing.load(Ordering::Relaxed) != fixing => {}
                outcome => return outcome.map(Some),
            }
        }
    }

    fn ordered(&self, given: &[(&str, Tensor)]) -> Result<Vec<Tensor>> {
        let all = || Vec::from_iter(self.inputs().iter().map(|input| quoted(input.name()))).join(", ");
        for (at, (name, _)) in given.iter().enumerate() {
            let is_input = self.inputs().iter().any(|input| input.name() == *name);
            ensure!(is_input, "the model has no input {}, only {}", quoted(name), all());
            ensure!(
                given[..at].iter().all(|other| other.0 != *name),
                "the input {} is given twice",
                quoted(name)
            );
        }
        let admitted = self.inputs().iter().map(|input| match given.iter().find(|it| it.0 == input.name()) {
            Some((_, tensor)) => input.admit(tensor),
            None => Err(invalid(format!("an input is missing: {input}"))),
        });
        admitted.collect()
    }

    fn named(&self, outputs: Vec<Tensor>) -> BTreeMap<String, Tensor> {
        self.outputs().iter().map(|output| output.name().to_owned()).zip(outputs).collect()
    }
}

impl Frozen {
    /// With `given` in place of its own weights.
    fn trace(&self, given: Option<&Params>, inputs: Vec<Tensor>) -> Result<Vec<Tensor>> {
        let prepared = given.is_none().then_some(&self.prepared);
        let tracer = Tracer { device: self.device.clone(), prepared, wanted: 0.into(), unrolled: 0.into() };
        let mut scope = Scope::default();
        for (name, original) in &self.loaded.graph.initializers {
            let Some(params) = given.into_iter().chain([&self.params]).find(|it| it.contains(name)) else {
                continue;
            };
            let (weight, wanted) = (params.param(name), dims(original)?);
            ensure!(
                dims(&weight)? == wanted,
                "the weight {} is {:?}, not {wanted:?}",
                quoted(name),
                dims(&weight)?
            );
            scope.define(
                name,
                Some(Value { original: Some(original.clone()), ..Value::new(weight.with_shape(wanted), 0) }),
            );
        }
        let inputs =
            inputs.into_iter().enumerate().map(|(number, input)| Some(Value::new(input, of_input(number))));
        let outputs = tracer.graph(&self.loaded.graph, scope, inputs.collect());
        if outputs.is_err() && given.is_none() {
            self.fixing.fetch_or(tracer.wanted.get() & INPUTS, Ordering::Relaxed);
        }
        Ok(outputs?.into_iter().map(|output| output.tensor).collect())
    }
}

/// A line for each input and output.
impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inputs().iter().try_for_each(|input| writeln!(f, "input {input}"))?;
        self.outputs().iter().try_for_each(|output| writeln!(f, "output {output}"))
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
