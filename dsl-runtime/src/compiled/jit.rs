//! Functions that are traced and compiled once, and then called many times.

use std::fmt;
use std::hash::Hash;
use std::panic::Location;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use einfach_shape_inference::{Kind, Shape};
use smallvec::SmallVec;

use super::kinds::{self, Kinds};
use super::lengths::{Call, Forecast, Lengths, Line, Replay};
use crate::error::{At, hear_leftover};
use crate::memo::{Cache, lock};
use crate::ops::control::within_control;
use crate::run::constants;
use crate::run::eval;
use crate::run::placement;
use crate::run::{Computation, Prepared, Sites, Workspaces, captured};
use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::Type;
use crate::tensor::{Ancestry, Answers, CONCRETE, Operation, Sources, next_serial};
use crate::tree::{SAME_TENSORS, Structure, TreeRef, filled};
use crate::{Options, Program, Result, Tensor, Tree, Visitor};

/// Compiles `function` for the shapes, element types and [`Static`](crate::Static) values that it is called with.
/// Shapes that differ in their lengths share a few programs. The tensors that it captures become constants.
///
/// ```
/// # use einfach::prelude::*;
/// let descend = jit(|(w, rate): (Tensor, Tensor)| {
///     let loss = einsum("i;i=>", (&w, &w));
///     (&w - rate * loss.grad(&w), loss)
/// });
/// let mut w = Tensor::from([4.0f32]).with_shape("1");
/// for rate in [0.25, 0.125] {
///     descend.update(&mut w, Tensor::from(rate))?;
/// }
/// assert_eq!((w.item::<f32>()?, descend.traces()), (1.5, 1));
/// # Ok::<(), einfach::Error>(())
/// ```
pub fn jit<A: Tree, R: Tree>(function: impl Fn(A) -> R + Send + Sync + 'static) -> Jit<A, R> {
    Jit::new(Box::new(function), Options::new())
}

/// A function from one tree to another, which [`jit`] makes. Several threads may call it at once.
///
/// It keeps the traces that were used last: see [`Options::cache_capacity`].
pub struct Jit<A, R> {
    function: Box<dyn Fn(A) -> R + Send + Sync>,
    options: Options,
    cache: Cache<Structure, Arc<Trace<R>>>,
    families: Cache<Structure, Arc<Mutex<Family<R>>>>,
    /// The traces of wrapped data, by a key without kinds.
    of_wrapped: Cache<Structure, Weak<Trace<R>>>,
    traces: AtomicUsize,
    programs: AtomicUsize,
    workspaces: Workspaces,
}

/// What is known of arguments that differ only in the sizes of their axes.
struct Family<R> {
    lengths: Lengths,
    line: Line,
    forecasts: Vec<(Forecast, Arc<Traced<R>>)>,
    /// The forecasts that have been tried. Each costs a few traces, so a function that defeats them is left alone.
    attempts: usize,
}

const MOST_FORECASTS: usize = 12;

struct Trace<R> {
    work: Work,
    traced: Arc<Traced<R>>,
}

enum Work {
    Exact(Computation),
    Elastic(Call),
}

/// The part of a trace that its lengths do not change.
struct Traced<R> {
    constants: Vec<Data>,
    /// The result without its tensors.
    outline: R,
    are_wrapped: Vec<bool>,
    sites: Sites,
    kinds: Option<Kinds>,
    /// What the results change smoothly with: of the captured tensors, and of each argument.
    sources: (Sources, Vec<bool>),
}

type Inputs = SmallVec<[Option<Data>; 4]>;

impl<A: Tree, R: Tree> Jit<A, R> {
    fn new(function: Box<dyn Fn(A) -> R + Send + Sync>, options: Options) -> Jit<A, R> {
        let (cache, workspaces) = (Cache::new(options.cache_capacity), Workspaces::default());
        let (families, of_wrapped) = (Cache::new(options.cache_capacity), Cache::new(options.cache_capacity));
        Jit {
            function,
            options,
            cache,
            families,
            of_wrapped,
            traces: AtomicUsize::new(0),
            programs: AtomicUsize::new(0),
            workspaces,
        }
    }

    /// The same function, compiled with other options.
    #[must_use]
    pub fn with_options(self, options: Options) -> Jit<A, R> {
        Jit::new(self.function, options)
    }

    /// How often the function has been traced. If this grows with the calls, a shape or a static value is changing.
    pub fn traces(&self) -> usize {
        self.traces.load(Ordering::Relaxed)
    }

    /// How many programs its traces have needed. On the CPU, many lengths share one.
    pub fn programs(&self) -> usize {
        self.programs.load(Ordering::Relaxed)
    }

    /// Forgets every trace, and frees the memory that waits for the next call.
    pub fn clear_cache(&self) {
        self.cache.clear();
        self.of_wrapped.clear();
        self.families.clear();
        self.workspaces.clear();
    }

    /// Runs the function. A tensor of `arguments` that nobody else holds may give its memory to a result.
    ///
    /// Inside another trace, the function becomes part of that one. Otherwise its results have no history, and a
    /// gradient that would pass through them is an error.
    ///
    /// # Errors
    /// A mistake in an argument or in the function, a check that fails, or a fault of the device.
    #[track_caller]
    pub fn call(&self, mut arguments: A) -> Result<R> {
        let at = Location::caller();
        let mut key = Key::of(Visitor::over(&arguments));
        let mut histories = SmallVec::<[Sources; 1]>::new();
        if let Key::Lazy = key {
            histories.extend(Visitor::over(&arguments).tensors.into_iter().map(Sources::of));
            eval::in_place(&mut |f| arguments.visit_mut(f))?;
            key = Key::of(Visitor::over(&arguments));
        }
        let Some(trace) = self.trace(key, || (&arguments).to_tree(), at)? else {
            return Ok((self.function)(arguments));
        };
        let (mut inputs, (captured, are_sources)) = (Inputs::new(), &trace.traced.sources);
        let mut sources = captured.clone();
        arguments.visit_mut(&mut |tensor| {
            match histories.get(inputs.len()) {
                _ if !are_sources[inputs.len()] => {}
                Some(history) => sources.extend(history),
                None => sources.add(tensor),
            }
            inputs.push(tensor.data().cloned());
        });
        drop(arguments);
        let results = self.run(&trace, &mut inputs, sources.finish(at), at)?;
        Ok(filled(&trace.traced.outline, results))
    }

    /// The compiled form of the function for arguments like these, to explain, profile or serve.
    /// Its arguments are named by their paths in the two trees, after `arg` and `result`. A number among them
    /// becomes an input of `f32` or `i32`.
    ///
    /// # Errors
    /// As for [`call`](Jit::call).
    #[track_caller]
    pub fn program(&self, arguments: &A) -> Result<Program> {
        let arguments = arguments.to_tree().eval()?;
        let stand_ins = stand_ins(&arguments, |ty| ty.dtype().into(), Location::caller());
        let inputs = stand_ins.named_tensors();
        let outputs = (self.function)(stand_ins).named_tensors();
        Program::of_trees(inputs, &arguments.tensors(), outputs, &self.options)
    }

    /// The trace for `key`, or `None` if the call is part of an outer trace.
    fn trace(&self, key: Key, arguments: impl FnOnce() -> A, at: At) -> Result<Option<Arc<Trace<R>>>> {
        let Key::Ready(key) = key else { return Ok(None) };
        let is_worn = match self.cache.get(&key) {
            Some(trace) if matches!(&trace.work, Work::Elastic(call) if call.is_worn()) => true,
            Some(trace) => return Ok(Some(trace)),
            None => false,
        };
        let arguments = arguments();
        let without_kinds = kinds::key(Visitor::over(&arguments));
        let fits = |trace: &Arc<Trace<R>>| {
            trace.traced.kinds.as_ref().is_some_and(|it| it.fit(&arguments.tensors()))
        };
        if let Some(trace) = self.of_wrapped.get(&without_kinds).and_then(|it| it.upgrade()).filter(fits) {
            self.cache.insert(key, Arc::clone(&trace), 1);
            return Ok(Some(trace));
        }
        let (family, sizes) = self.family(&arguments);
        let foreseen = lock(&family)
            .forecasts
            .iter()
            .find_map(|(it, traced)| Some((it.call(&sizes)?, Arc::clone(traced))));
        let trace = match foreseen.filter(|_| !is_worn) {
            Some((call, traced)) => Some(Trace { work: Work::Elastic(call?), traced }),
            None => self.run_function(&arguments, (!is_worn).then_some(&family), &sizes, at)?,
        };
        let Some(trace) = trace.map(Arc::new) else { return Ok(None) };
        if trace.traced.kinds.is_some() {
            self.of_wrapped.insert(without_kinds, Arc::downgrade(&trace), 1);
        }
        self.cache.insert(key, Arc::clone(&trace), 1);
        Ok(Some(trace))
    }

    /// The family of computed arguments, and the sizes of all their axes.
    fn family(&self, arguments: &A) -> (Arc<Mutex<Family<R>>>, Vec<usize>) {
        let (Visitor { tensors, mut structure, .. }, mut sizes) = (Visitor::over(arguments), Vec::new());
        for (tensor, shape) in tensors.iter().filter_map(|tensor| Some((tensor, tensor.known().shape()?))) {
            let (ranks, device) =
                (Kind::WRITTEN.map(|kind| shape.row(kind).len()), tensor.data().map(Data::device));
            (ranks, tensor.has_kinds(), tensor.ty(), device).hash(&mut structure.outline);
            sizes.extend(shape.dims());
        }
        let family = self.families.get(&structure).unwrap_or_else(|| {
            let lengths = Lengths::new(&self.options);
            let family = Arc::new(Mutex::new(Family {
                lengths,
                line: Line::default(),
                forecasts: Vec::new(),
                attempts: 0,
            }));
            self.families.insert(structure, Arc::clone(&family), 1);
            family
        });
        (family, sizes)
    }

    /// As [`trace`](Jit::trace), for what is not known yet. Without a family, it gets a program of its own.
    fn run_function(
        &self,
        arguments: &A,
        family: Option<&Mutex<Family<R>>>,
        sizes: &[usize],
        at: At,
    ) -> Result<Option<Trace<R>>> {
        let start = next_serial();
        let (stand_ins, answers) = (stand_ins(arguments, |ty| ty, at), Answers::since(start));
        let inputs = stand_ins.tensors();
        let results = within_control(|| (self.function)(stand_ins));
        let answers = answers.take();
        let roots = results.tensors();
        if roots.iter().any(|root| root.node().trace < start) {
            return Ok(None);
        }

        hear_leftover()?;
        constants::settle(&roots, start)?;
        let listing = Listing::of_values(&roots)?;
        let device =
            placement::device(&listing, &inputs.iter().zip(&arguments.tensors()).collect::<Vec<_>>())?;
        let prepared =
            Prepared::new(&listing, &inputs, &device).map_err(|error| eval::blame_reader(error, at))?;
        let constants = captured(&listing, &prepared.captures).map(|data| data.to(&device));
        let constants = constants.collect::<Result<_>>().map_err(|error| error.at(at))?;
        let shapes = prepared.results(&listing);
        let traced = Arc::new(Traced {
            constants,
            outline: results.map(|_| Tensor::vacant()),
            are_wrapped: roots.iter().map(|root| root.node().is_wrapped).collect(),
            kinds: Kinds::of(&inputs, &listing, &prepared.shapes, &answers),
            sites: Sites::new(&listing, &prepared.checks),
            sources: Sources::of_trace(&roots, &inputs, start),
        });
        self.traces.fetch_add(1, Ordering::Relaxed);

        let is_real = !listing.tensors.iter().copied().chain(&inputs).any(|tensor| tensor.ty().is_complex());
        let mut family =
            family.filter(|_| device.is_cpu() && self.options.share_lengths && is_real).map(lock);
        family.iter_mut().for_each(|family| family.line.add(sizes));
        let fit = family.as_mut().and_then(|family| family.lengths.fit(&prepared.graph, &shapes));
        self.programs.fetch_add(fit.as_ref().is_none_or(|fit| fit.is_new).into(), Ordering::Relaxed);
        let Some((fit, mut family)) = fit.zip(family) else {
            let computation = Computation::new(prepared.graph, shapes, device, self.options.clone());
            return Ok(Some(Trace { work: Work::Exact(computation), traced }));
        };
        let shapes: Vec<Shape> = shapes.into_iter().map(|result| result.0).collect();
        let work = Work::Elastic(fit.call(shapes.clone())?);
        if family.attempts < MOST_FORECASTS {
            family.attempts += 1;
            let replay = Replay { inputs: &inputs, roots: &roots, answers: &answers, start };
            let forecast = Forecast::new(&replay, &family.line, sizes, fit, shapes);
            family.forecasts.extend(forecast.map(|forecast| (forecast, Arc::clone(&traced))));
        }
        Ok(Some(Trace { work, traced }))
    }

    fn run<'t>(
        &self,
        trace: &'t Trace<R>,
        inputs: &mut Inputs,
        ancestry: Option<Arc<Ancestry>>,
        at: At,
    ) -> Result<impl Iterator<Item = Tensor> + use<'t, A, R>> {
        let Trace { work, traced } = trace;
        inputs.extend(traced.constants.iter().cloned().map(Some));
        let results = match work {
            Work::Exact(computation) => computation.run(inputs, Some(&self.workspaces), &traced.sites, at)?,
            Work::Elastic(call) => call.run(inputs, &self.workspaces, &traced.sites, at)?,
        };
        Ok(results
            .into_iter()
            .zip(&traced.are_wrapped)
            .map(move |(data, &is_wrapped)| Tensor::computed(data, is_wrapped, at).descended_from(&ancestry)))
    }
}

impl<S: Tree, I: Tree, O: Tree> Jit<(S, I), (S, O)> {
    /// Calls a function from `(state, input)` to `(state, output)`, and replaces the state by the new one, in the
    /// same memory where it can. The state and the output start a new history.
    ///
    /// # Errors
    /// As for [`call`](Jit::call). Every error but a fault of the device leaves the state as it was.
    #[track_caller]
    pub fn update(&self, state: &mut S, mut input: I) -> Result<O> {
        let at = Location::caller();
        let key_of = |state: &S, input: &I| {
            let mut visitor = Visitor::new();
            visitor.item(0, state);
            visitor.item(1, input);
            Key::of(visitor)
        };
        let mut key = key_of(state, &input);
        if let Key::Lazy = key {
            eval::in_place(&mut |f| input.visit_mut(f))?;
            key = key_of(state, &input);
        }
        if let Key::Lazy = key {
            *state = (&*state).to_tree().eval()?;
            key = key_of(state, &input);
        }
        let Some(trace) = self.trace(key, || (&*state, &input).to_tree(), at)? else {
            let output;
            (*state, output) = (self.function)(((&*state).to_tree(), input));
            return Ok(output);
        };

        let mut inputs = Inputs::new();
        state.visit_mut(&mut |tensor| inputs.push(tensor.lend()));
        input.visit_mut(&mut |tensor| inputs.push(tensor.data().cloned()));
        drop(input);
        match self.run(&trace, &mut inputs, None, at) {
            Ok(mut results) => {
                *state = filled(&trace.traced.outline.0, &mut results);
                Ok(filled(&trace.traced.outline.1, results))
            }
            Err(error) => {
                let mut lent = inputs.into_iter();
                state.visit_mut(&mut |tensor| match lent.next().expect(SAME_TENSORS) {
                    Some(data) => tensor.restore(data),
                    None => {
                        *tensor =
                            error.clone().context("this tensor gave its memory to a call that failed").into()
                    }
                });
                Err(error)
            }
        }
    }
}

impl<A, R> fmt::Debug for Jit<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jit")
            .field("options", &self.options)
            .field("traces", &self.traces)
            .finish_non_exhaustive()
    }
}

/// What selects a trace.
#[expect(clippy::large_enum_variant, reason = "a warm call keeps its key on the stack")]
enum Key {
    Ready(Structure),
    /// Some argument has yet to be computed.
    Lazy,
    /// Some argument is being traced itself.
    Traced,
}

impl Key {
    fn of(visitor: Visitor) -> Key {
        let Visitor { tensors, mut structure, .. } = visitor;
        if tensors.iter().any(|tensor| tensor.node().trace != CONCRETE) {
            return Key::Traced;
        }
        for tensor in tensors {
            let (Operation::Data, Some(data)) = (tensor.operation(), tensor.data()) else { return Key::Lazy };
            (tensor.known(), data.ty(), data.device()).hash(&mut structure.outline);
        }
        Key::Ready(structure)
    }
}

fn stand_ins<A: Tree>(arguments: &A, ty: fn(Type) -> Type, at: At) -> A {
    arguments.map(|tensor| Tensor::argument(ty(tensor.ty()), tensor.known().clone(), at))
}
