//! Compilation programs with named arguments, which run in memory that their caller owns.

mod arguments;
mod definition;
mod dynamic;
mod inspect;
mod interface;
mod state;
mod version_1;
mod weights;

use std::collections::BTreeMap;
use std::fmt;
use std::panic::Location;
use std::sync::OnceLock;

use einfach_kernels::{Buffer, Device, Executable, Input, Output};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use self::arguments::{Argument, Destination, Direction, Source};
pub use self::definition::Definition;
pub(crate) use self::definition::{NamedNode, Record};
pub use self::inspect::Profile;
pub use self::interface::Interface;
pub(crate) use self::interface::{Declared, Pattern};
pub use self::weights::Weights;
use crate::error::{At, hear_leftover};
use crate::run::constants;
use crate::run::placement;
use crate::run::{Computation, Prepared, Sites, Workspaces, captured, compile};
use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::Sources;
use crate::{Error, ErrorKind, Options, Result, Tensor, Workspace};
use einfach_compiler as compiler;
use einfach_compiler::graph::Graph;

/// Room on the stack for the arguments of a run.
type Slots<T> = SmallVec<[Option<T>; 64]>;

/// A graph that is compiled for fixed shapes, with its weights resident. Several threads may run it at once, each in
/// its own [`Workspace`].
///
/// ```
/// # use einfach::prelude::*;
/// let w = tensor!([[1.0, 2.0], [3.0, 4.0]]);
/// let program = einfach::Program::new(|io| {
///     let x = io.input("x", "2", DType::F32);
///     io.output("y", w.apply(x));
/// })?;
/// let mut workspace = program.workspace()?;
/// let (x, mut y) = ([1.0f32, 1.0], [0.0f32; 2]);
/// program.run([("x", x[..].into())], [("y", (&mut y[..]).into())], &mut workspace)?;
/// assert_eq!(y, [3.0, 7.0]);
/// # Ok::<(), einfach::Error>(())
/// ```
pub struct Program {
    /// The inputs, then the outputs.
    arguments: Vec<Argument>,
    inputs: usize,
    /// The position of each name among the inputs, and among the outputs.
    positions: [FxHashMap<String, usize>; 2],
    weights: Vec<Data>,
    executable: Executable,
    sites: Sites,
    /// What the outputs change smoothly with: of the captured tensors, and of each input.
    sources: (Sources, Vec<bool>),
    /// What was compiled, for `explain`.
    stand_ins: Vec<Tensor>,
    source: (Vec<Tensor>, Graph, Options),
    /// The same graph for `update`, which may take the memory of its inputs.
    in_place: OnceLock<Box<(Computation, Workspaces)>>,
}

impl Program {
    /// Traces `define`, which names the inputs and outputs, and compiles it. The tensors that it captures become
    /// the weights, and the program runs on their device.
    ///
    /// # Errors
    /// A mistake in the graph, a repeated name, or an input whose shape has a label in place of a size.
    #[track_caller]
    pub fn new(define: impl FnOnce(&mut Interface)) -> Result<Program> {
        Program::with_options(Options::new(), define)
    }

    /// As [`new`](Program::new), with other options.
    ///
    /// # Errors
    /// As for [`new`](Program::new).
    #[track_caller]
    pub fn with_options(options: Options, define: impl FnOnce(&mut Interface)) -> Result<Program> {
        let mut weights = Weights::default();
        let definition = Definition::trace(&mut weights, define)?;
        definition.compile(&weights, &[], options)
    }

    /// The program from stand-ins for `values` to `outputs`, whose names are paths in two trees.
    #[track_caller]
    pub(crate) fn of_trees(
        inputs: Vec<(String, Tensor)>,
        values: &[Tensor],
        outputs: Vec<(String, Tensor)>,
        options: &Options,
    ) -> Result<Program> {
        let listing = Listing::of_values(outputs.iter().map(|output| &output.1))?;
        let device = placement::device(
            &listing,
            &inputs.iter().map(|input| &input.1).zip(values).collect::<Vec<_>>(),
        )?;
        let under = |root: &str, named: Vec<(String, Tensor)>| {
            named.into_iter().map(|(path, tensor)| (path_under(root, &path), tensor)).collect()
        };
        Program::compile(under("arg", inputs), under("result", outputs), &device, options)
    }

    #[track_caller]
    fn compile(
        inputs: Vec<(String, Tensor)>,
        outputs: Vec<(String, Tensor)>,
        device: &Device,
        options: &Options,
    ) -> Result<Program> {
        let at = Location::caller();
        let (input_names, stand_ins): (Vec<_>, Vec<_>) = inputs.into_iter().unzip();
        let (output_names, roots): (Vec<_>, Vec<_>) = outputs.into_iter().unzip();
        let roots: Vec<Tensor> = roots.iter().map(|root| root.adapted(root.ty().dtype())).collect();
        let positions =
            [positions(&input_names, Direction::Input)?, positions(&output_names, Direction::Output)?];

        let start = stand_ins.first().map_or(0, |first| first.node().serial);
        hear_leftover()?;
        constants::settle(&roots, start)?;
        let listing = Listing::of_values(&roots)?;
        let prepared = Prepared::new(&listing, &stand_ins, device)?;
        let weights =
            captured(&listing, &prepared.captures).map(|data| data.to(device).map_err(|error| error.at(at)));
        let weights: Vec<Data> = weights.collect::<Result<_>>()?;
        let describe = |direction, name, tensor: &Tensor| {
            let solved = listing.position(tensor).map(|at| &prepared.shapes[at]);
            let shape = solved.or(tensor.known().shape()).cloned().unwrap_or_default();
            Argument::new(name, direction, tensor.ty().dtype(), shape)
        };
        let inputs = input_names
            .into_iter()
            .zip(&stand_ins)
            .map(|(name, tensor)| describe(Direction::Input, name, tensor));
        let outputs = output_names
            .into_iter()
            .zip(&roots)
            .map(|(name, tensor)| describe(Direction::Output, name, tensor));
        let arguments = inputs.chain(outputs).collect();

        let choices = choices(stand_ins.len(), &weights);
        let (executable, _) =
            compile(&prepared.graph, device, options, choices).map_err(|error| error.at(at))?;
        let (sites, sources) =
            (Sites::new(&listing, &prepared.checks), Sources::of_trace(&roots, &stand_ins, start));
        let (inputs, source) = (stand_ins.len(), (roots, prepared.graph, options.clone()));
        Ok(Program {
            arguments,
            inputs,
            positions,
            weights,
            executable,
            sites,
            sources,
            stand_ins,
            source,
            in_place: OnceLock::new(),
        })
    }

    /// The inputs, then the outputs.
    pub fn arguments(&self) -> &[Argument] {
        &self.arguments
    }

    /// Where it runs.
    pub fn device(&self) -> crate::Device {
        crate::Device(self.executable.device().clone())
    }

    /// The size in bytes of the workspace that a run needs.
    pub fn workspace_size(&self) -> usize {
        self.executable.workspace_size()
    }

    /// A workspace of that size.
    ///
    /// # Errors
    /// The device has no such memory.
    #[track_caller]
    pub fn workspace(&self) -> Result<Workspace> {
        Ok(Workspace(self.executable.workspace()?))
    }

    /// Runs from `inputs` into `outputs`, each given by name and in any order. With up to 64 of each, it
    /// allocates nothing.
    ///
    /// # Errors
    /// A missing, repeated, unknown or misshapen argument, or a workspace that is too small; no output is touched
    /// then. Or a check that fails, or a fault of the device or of a host function.
    #[track_caller]
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, Source<'a>)>,
        outputs: impl IntoIterator<Item = (&'a str, Destination<'a>)>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let (at, device) = (Location::caller(), self.executable.device());
        let inputs: Slots<Input> =
            self.arrange(Direction::Input, inputs, at, |source, wanted| source.lend(wanted, device))?;
        let outputs: Slots<Output> =
            self.arrange(Direction::Output, outputs, at, |target, wanted| target.lend(wanted, device))?;
        let inputs =
            inputs.into_iter().flatten().chain(self.weights.iter().map(|data| Input::from(&*data.buffer)));
        let outcome = self.executable.run(inputs, outputs.into_iter().flatten(), &mut workspace.0);
        outcome.map_err(|error| self.sites.blame(error, at))
    }

    /// Runs on tensors, wherever they are, and gives the outputs as new ones, by name.
    ///
    /// # Errors
    /// As for [`run`](Program::run).
    #[track_caller]
    pub fn call(&self, inputs: &[(&str, Tensor)]) -> Result<BTreeMap<String, Tensor>> {
        let at = Location::caller();
        let (buffers, mut outputs) = self.buffers(inputs)?;
        let outcome = self.executable.run(
            buffers.iter().map(|data| &*data.buffer),
            &mut outputs,
            &mut self.workspace()?.0,
        );
        outcome.map_err(|error| self.sites.blame(error, at))?;
        let (mut sources, are_sources) = (self.sources.0.clone(), &self.sources.1);
        let is_source =
            |input: &&(&str, Tensor)| are_sources[self.positions[Direction::Input as usize][input.0]];
        inputs.iter().filter(is_source).for_each(|input| sources.add(&input.1));
        let ancestry = sources.finish(at);
        let named = |(argument, buffer): (&Argument, Buffer)| {
            let data = Data::dense(buffer, argument.dtype(), argument.shape().clone());
            (argument.name().to_owned(), Tensor::closed(data, at).descended_from(&ancestry))
        };
        Ok(self.listed(Direction::Output).iter().zip(outputs).map(named).collect())
    }

    /// All the inputs of a run on tensors, and room for its outputs.
    #[track_caller]
    fn buffers(&self, inputs: &[(&str, Tensor)]) -> Result<(Vec<Data>, Vec<Buffer>)> {
        let room = |argument: &Argument| Buffer::for_overwrite(self.executable.device(), argument.bytes());
        Ok((self.cells(inputs)?, self.listed(Direction::Output).iter().map(room).collect::<Result<_, _>>()?))
    }

    /// The cells of the inputs in order, and then the weights.
    #[track_caller]
    fn cells(&self, inputs: &[(&str, Tensor)]) -> Result<Vec<Data>> {
        let at = Location::caller();
        // A mistake in an input's history keeps its own line.
        inputs.iter().try_for_each(|input| input.1.value(at).map(drop))?;
        let inputs = self.arrange(
            Direction::Input,
            inputs.iter().map(|input| (input.0, &input.1)),
            at,
            |tensor, wanted| {
                let data = tensor.read_for(wanted.dtype())?;
                wanted.check(data.dtype, data.shape.dims())?;
                data.compact()?.to(self.executable.device())
            },
        )?;
        Ok(inputs.into_iter().flatten().chain(self.weights.iter().cloned()).collect())
    }

    fn listed(&self, direction: Direction) -> &[Argument] {
        let (inputs, outputs) = self.arguments.split_at(self.inputs);
        if direction == Direction::Input { inputs } else { outputs }
    }

    /// Puts what `convert` makes of each named value in the place of its argument.
    fn arrange<'a, T, U>(
        &self,
        direction: Direction,
        given: impl IntoIterator<Item = (&'a str, T)>,
        at: At,
        convert: impl Fn(T, &Argument) -> Result<U>,
    ) -> Result<Slots<U>> {
        let listed = self.listed(direction);
        let refuse = |message: String| Error::new(ErrorKind::Argument, message).at(at);
        let mut slots: Slots<U> = listed.iter().map(|_| None).collect();
        for (name, value) in given {
            let Some(&position) = self.positions[direction as usize].get(name) else {
                return Err(
                    unknown_name(&direction.to_string(), name, listed.iter().map(Argument::name)).at(at)
                );
            };
            let value = convert(value, &listed[position]).map_err(|error| error.at(at))?;
            if slots[position].replace(value).is_some() {
                return Err(refuse(format!("the {direction} `{name}` is given twice")));
            }
        }
        match slots.iter().position(Option::is_none) {
            Some(missing) => Err(refuse(format!("the {direction} `{}` is missing", listed[missing].name()))),
            None => Ok(slots),
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("arguments", &self.arguments)
            .field("device", &self.device())
            .finish_non_exhaustive()
    }
}

fn path_under(root: &str, path: &str) -> String {
    if path.is_empty() { root.to_owned() } else { format!("{root}.{path}") }
}

/// How to compile for dense arguments, which are followed by `weights` as they lie.
fn choices(arguments: usize, weights: &[Data]) -> compiler::Options {
    let layouts = weights.iter().map(|data| data.layout.as_deref().cloned());
    compiler::Options {
        input_layouts: std::iter::repeat_n(None, arguments).chain(layouts).collect(),
        ..Default::default()
    }
}

#[track_caller]
fn positions(names: &[String], direction: Direction) -> Result<FxHashMap<String, usize>> {
    let mut positions = FxHashMap::default();
    for (position, name) in names.iter().enumerate() {
        if positions.insert(name.clone(), position).is_some() {
            return Err(Error::new(ErrorKind::Argument, format!("two {direction}s are named `{name}`")));
        }
    }
    Ok(positions)
}

/// The error for a `name` that is none of the `known` ones, each of which is a `what`.
#[track_caller]
fn unknown_name<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<String> = known.into_iter().map(|name| format!("`{}`", name.escape_debug())).collect();
    let known = match &known[..] {
        [] => "there is none at all".to_owned(),
        [only] => format!("there is only {only}"),
        _ => format!("there are {}", known.join(", ")),
    };
    Error::new(ErrorKind::Argument, format!("there is no {what} `{name}`; {known}"))
}
