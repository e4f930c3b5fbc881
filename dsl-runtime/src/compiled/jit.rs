//! Functions that are traced and compiled once, and then called many times.

use std::fmt;
use std::hash::Hash;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use smallvec::SmallVec;

use crate::error::{At, hear_leftover};
use crate::memo::Cache;
use crate::ops::control::within_control;
use crate::run::constants;
use crate::run::eval;
use crate::run::placement;
use crate::run::{Computation, Prepared, Sites, Workspaces, captured};
use crate::tensor::Data;
use crate::tensor::Listing;
use crate::tensor::Type;
use crate::tensor::{Ancestry, CONCRETE, Operation, Sources, next_serial};
use crate::tree::{SAME_TENSORS, Structure, TreeRef, filled};
use crate::{Options, Program, Result, Tensor, Tree, Visitor};

/// Compiles `function` once for each combination of shapes, element types and [`Static`](crate::Static) values
/// that it is called with. The tensors that it captures become constants.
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
    traces: AtomicUsize,
    workspaces: Workspaces,
}

struct Trace<R> {
    computation: Computation,
    constants: Vec<Data>,
    /// The result without its tensors.
    outline: R,
    are_wrapped: Vec<bool>,
    sites: Sites,
    /// What the results change smoothly with: of the captured tensors, and of each argument.
    sources: (Sources, Vec<bool>),
}

type Inputs = SmallVec<[Option<Data>; 4]>;

impl<A: Tree, R: Tree> Jit<A, R> {
    fn new(function: Box<dyn Fn(A) -> R + Send + Sync>, options: Options) -> Jit<A, R> {
        let (cache, workspaces) = (Cache::new(options.cache_capacity), Workspaces::default());
        Jit { function, options, cache, traces: AtomicUsize::new(0), workspaces }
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

    /// Forgets every trace, and frees the memory that waits for the next call.
    pub fn clear_cache(&self) {
        self.cache.clear();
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
            eval::in_place(|f| arguments.visit_mut(f))?;
            key = Key::of(Visitor::over(&arguments));
        }
        let Some(trace) = self.trace(key, || (&arguments).to_tree(), at)? else {
            return Ok((self.function)(arguments));
        };
        let (mut inputs, (captured, are_sources)) = (Inputs::new(), &trace.sources);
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
        Ok(filled(&trace.outline, results))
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
        if let Some(trace) = self.cache.get(&key) {
            return Ok(Some(trace));
        }
        let (arguments, start) = (arguments(), next_serial());
        let stand_ins = stand_ins(&arguments, |ty| ty, at);
        let inputs = stand_ins.tensors();
        let results = within_control(|| (self.function)(stand_ins));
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
        let computation = Computation::new(prepared.graph, shapes, device, self.options.clone());
        let are_wrapped = roots.iter().map(|root| root.node().is_wrapped).collect();
        let trace = Arc::new(Trace {
            computation,
            constants,
            outline: results.map(|_| Tensor::vacant()),
            are_wrapped,
            sites: Sites::new(&listing, &prepared.checks),
            sources: Sources::of_trace(&roots, &inputs, start),
        });
        self.traces.fetch_add(1, Ordering::Relaxed);
        self.cache.insert(key, Arc::clone(&trace), 1);
        Ok(Some(trace))
    }

    fn run<'t>(
        &self,
        trace: &'t Trace<R>,
        inputs: &mut Inputs,
        ancestry: Option<Arc<Ancestry>>,
        at: At,
    ) -> Result<impl Iterator<Item = Tensor> + use<'t, A, R>> {
        inputs.extend(trace.constants.iter().cloned().map(Some));
        let results = trace.computation.run(inputs, Some(&self.workspaces), &trace.sites, at)?;
        Ok(results
            .into_iter()
            .zip(&trace.are_wrapped)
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
            eval::in_place(|f| input.visit_mut(f))?;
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
                *state = filled(&trace.outline.0, &mut results);
                Ok(filled(&trace.outline.1, results))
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
