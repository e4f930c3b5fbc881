//! Functions that are traced and compiled once, and then called many times.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Weak};

use super::traces::{Inputs, Key, Slot, Trace, Traces};
use crate::error::At;
use crate::memo::lock;
use crate::tree::{TreeRef, filled};
use crate::{Options, Program, Result, Tensor, Tree};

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
    traces: Arc<Traces>,
    /// The results without their tensors, by their slots.
    outlines: Mutex<Vec<Option<Outline<R>>>>,
}

struct Outline<R> {
    slot: Weak<usize>,
    result: Arc<R>,
}

impl<A: Tree, R: Tree> Jit<A, R> {
    fn new(function: Box<dyn Fn(A) -> R + Send + Sync>, options: Options) -> Jit<A, R> {
        Jit { function, traces: Traces::new(options), outlines: Mutex::default() }
    }

    /// The same function, compiled with other options.
    #[must_use]
    pub fn with_options(self, options: Options) -> Jit<A, R> {
        Jit::new(self.function, options)
    }

    /// How often the function has been traced. If this grows with the calls, a shape or a static value is changing.
    pub fn traces(&self) -> usize {
        self.traces.traces.load(Ordering::Relaxed)
    }

    /// How many programs its traces have needed. On the CPU, many lengths share one.
    pub fn programs(&self) -> usize {
        self.traces.programs.load(Ordering::Relaxed)
    }

    /// Forgets every trace, and frees the memory that waits for the next call.
    pub fn clear_cache(&self) {
        self.traces.clear();
        forget_unused(&mut lock(&self.outlines));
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
        let (key, histories) = Key::of_call(&mut arguments)?;
        let Some(trace) = self.trace(key, &|| (&arguments).to_tree(), at)? else {
            return Ok((self.function)(arguments));
        };
        let mut inputs = Inputs::of_call(&trace, &mut arguments, histories, at);
        drop(arguments);
        let results = self.traces.run(&trace, &mut inputs, at)?;
        Ok(filled(&*self.outline(&trace), &mut results.into_iter()))
    }

    /// The compiled form of the function for arguments like these, to explain, profile or serve.
    /// Its arguments are named by their paths in the two trees, after `arg` and `result`. A number among them
    /// becomes an input of `f32` or `i32`.
    ///
    /// # Errors
    /// As for [`call`](Jit::call).
    #[track_caller]
    pub fn program(&self, arguments: &A) -> Result<Program> {
        let (arguments, at) = (arguments.to_tree().eval()?, Location::caller());
        let stand_ins = arguments.map(|it| Tensor::argument(it.ty().dtype(), it.known().clone(), at));
        let inputs = stand_ins.named_tensors();
        let outputs = (self.function)(stand_ins).named_tensors();
        Program::of_trees(inputs, &arguments.tensors(), outputs, &self.traces.options)
    }

    /// The trace for `key`, or `None` if the call is part of an outer trace.
    fn trace(&self, key: Key, arguments: &dyn Fn() -> A, at: At) -> Result<Option<Arc<Trace>>> {
        let Key::Ready(key) = key else { return Ok(None) };
        if let Some(trace) = self.traces.find(&key) {
            return Ok(Some(trace));
        }
        let arguments = arguments();
        let function = |stand_ins: Vec<Tensor>| {
            let result = (self.function)(filled(&arguments, &mut stand_ins.into_iter()));
            (result.tensors(), self.keep(result.map(|_| Tensor::vacant())))
        };
        self.traces.add(key, &arguments, &function, at)
    }

    fn keep(&self, result: R) -> Slot {
        let mut outlines = lock(&self.outlines);
        forget_unused(&mut outlines);
        let slot = Slot::new(outlines.iter().take_while(|outline| outline.is_some()).count());
        if *slot == outlines.len() {
            outlines.push(None);
        }
        outlines[*slot] = Some(Outline { slot: Arc::downgrade(&slot), result: Arc::new(result) });
        slot
    }

    fn outline(&self, trace: &Trace) -> Arc<R> {
        Arc::clone(
            &lock(&self.outlines)[**trace.outline()].as_ref().expect("the trace holds its slot").result,
        )
    }
}

fn forget_unused<R>(outlines: &mut [Option<Outline<R>>]) {
    outlines.iter_mut().for_each(|outline| drop(outline.take_if(|it| it.slot.strong_count() == 0)));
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
        let mut key = Key::of_update(state, &mut input)?;
        if let Key::Lazy = key {
            *state = (&*state).to_tree().eval()?;
            key = Key::of_update(state, &mut input)?;
        }
        let Some(trace) = self.trace(key, &|| (&*state, &input).to_tree(), at)? else {
            let output;
            (*state, output) = (self.function)(((&*state).to_tree(), input));
            return Ok(output);
        };

        let mut inputs = Inputs::of_update(state, &mut input);
        drop(input);
        let results = self.traces.run(&trace, &mut inputs, at);
        let mut results = results.inspect_err(|error| inputs.give_back(state, error))?.into_iter();
        let outline = self.outline(&trace);
        *state = filled(&outline.0, &mut results);
        Ok(filled(&outline.1, &mut results))
    }
}

impl<A, R> fmt::Debug for Jit<A, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Jit")
            .field("options", &self.traces.options)
            .field("traces", &self.traces.traces)
            .finish_non_exhaustive()
    }
}
