//! The traces of one [`jit`](crate::jit) function: finding, making and running them.
//!
//! Nothing here knows the types of the trees, so none of it is compiled again in a user's crate.

use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};

use einfach_shape_inference::{Kind, Shape};
use smallvec::SmallVec;

use super::kinds::{self, Kinds};
use super::lengths::{Call, Forecast, Lengths, Line, Replay};
use crate::error::{At, hear_leftover};
use crate::memo::{Cache, lock};
use crate::ops::control::within_control;
use crate::run::{Computation, Prepared, Sites, Workspaces, captured, constants, eval, placement};
use crate::tensor::{Ancestry, Answers, CONCRETE, Data, Listing, Operation, Sources, next_serial};
use crate::tree::{AnyTree, SAME_TENSORS, Structure, tensors_of};
use crate::{Error, Options, Result, Tensor, Visitor};

/// The number under which the caller keeps a result without its tensors, for as long as anyone holds this.
pub(super) type Slot = Arc<usize>;

/// The user's function, from the tensors of its arguments to those of its result.
pub(super) type Function<'a> = &'a dyn Fn(Vec<Tensor>) -> (Vec<Tensor>, Slot);

type Results = SmallVec<[Tensor; 4]>;

pub(super) struct Traces {
    pub options: Options,
    cache: Cache<Structure, Arc<Trace>>,
    families: Cache<Structure, Arc<Mutex<Family>>>,
    /// The traces of wrapped data, by a key without kinds.
    of_wrapped: Cache<Structure, Weak<Trace>>,
    pub traces: AtomicUsize,
    pub programs: AtomicUsize,
    workspaces: Workspaces,
}

/// What is known of arguments that differ only in the sizes of their axes.
struct Family {
    lengths: Lengths,
    line: Line,
    forecasts: Vec<(Forecast, Arc<Traced>)>,
    /// The forecasts that have been tried. Each costs a few traces, so a function that defeats them is left alone.
    attempts: usize,
}

const MOST_FORECASTS: usize = 12;

pub(super) struct Trace {
    work: Work,
    traced: Arc<Traced>,
}

enum Work {
    Exact(Computation),
    Elastic(Call),
}

/// The part of a trace that its lengths do not change.
struct Traced {
    constants: Vec<Data>,
    outline: Slot,
    are_wrapped: Vec<bool>,
    sites: Sites,
    kinds: Option<Kinds>,
    /// What the results change smoothly with: of the captured tensors, and of each argument.
    sources: (Sources, Vec<bool>),
}

impl Traces {
    pub fn new(options: Options) -> Arc<Traces> {
        let capacity = options.cache_capacity;
        let (cache, families, of_wrapped) =
            (Cache::new(capacity), Cache::new(capacity), Cache::new(capacity));
        let (traces, programs, workspaces) = Default::default();
        Arc::new(Traces { options, cache, families, of_wrapped, traces, programs, workspaces })
    }

    pub fn clear(&self) {
        self.cache.clear();
        self.of_wrapped.clear();
        self.families.clear();
        self.workspaces.clear();
    }

    /// The trace for `key`, if it is there and has not earned a program of its own.
    pub fn find(&self, key: &Structure) -> Option<Arc<Trace>> {
        self.cache.get(key).filter(|trace| !trace.is_worn())
    }

    /// The trace that [`find`](Traces::find) lacks, or `None` if the call is part of an outer trace.
    pub fn add(
        &self,
        key: Structure,
        arguments: &dyn AnyTree,
        function: Function,
        at: At,
    ) -> Result<Option<Arc<Trace>>> {
        let is_worn = self.cache.get(&key).is_some_and(|trace| trace.is_worn());
        let (without_kinds, tensors) = (kinds::key(Visitor::over(arguments)), tensors_of(arguments));
        let fits = |trace: &Arc<Trace>| trace.traced.kinds.as_ref().is_some_and(|it| it.fit(&tensors));
        if let Some(trace) = self.of_wrapped.get(&without_kinds).and_then(|it| it.upgrade()).filter(fits) {
            self.cache.insert(key, Arc::clone(&trace), 1);
            return Ok(Some(trace));
        }
        let (family, sizes) = self.family(arguments);
        let foreseen = lock(&family)
            .forecasts
            .iter()
            .find_map(|(it, traced)| Some((it.call(&sizes)?, Arc::clone(traced))));
        let trace = match foreseen.filter(|_| !is_worn) {
            Some((call, traced)) => Some(Trace { work: Work::Elastic(call?), traced }),
            None => self.run_function(&tensors, function, (!is_worn).then_some(&family), &sizes, at)?,
        };
        let Some(trace) = trace.map(Arc::new) else { return Ok(None) };
        if trace.traced.kinds.is_some() {
            self.of_wrapped.insert(without_kinds, Arc::downgrade(&trace), 1);
        }
        self.cache.insert(key, Arc::clone(&trace), 1);
        Ok(Some(trace))
    }

    /// The family of computed arguments, and the sizes of all their axes.
    fn family(&self, arguments: &dyn AnyTree) -> (Arc<Mutex<Family>>, Vec<usize>) {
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

    /// As [`add`](Traces::add), for what is not foreseen. Without a family, it gets a program of its own.
    fn run_function(
        &self,
        arguments: &[Tensor],
        function: Function,
        family: Option<&Mutex<Family>>,
        sizes: &[usize],
        at: At,
    ) -> Result<Option<Trace>> {
        let start = next_serial();
        let inputs =
            Vec::from_iter(arguments.iter().map(|it| Tensor::argument(it.ty(), it.known().clone(), at)));
        let answers = Answers::since(start);
        let (roots, outline) = within_control(|| function(inputs.clone()));
        let answers = answers.take();
        if roots.iter().any(|root| root.node().trace < start) {
            return Ok(None);
        }

        hear_leftover()?;
        constants::settle(&roots, start)?;
        let listing = Listing::of_values(&roots)?;
        let device = placement::device(&listing, &inputs.iter().zip(arguments).collect::<Vec<_>>())?;
        let prepared =
            Prepared::new(&listing, &inputs, &device).map_err(|error| eval::blame_reader(error, at))?;
        let constants = captured(&listing, &prepared.captures).map(|data| data.to(&device));
        let constants = constants.collect::<Result<_>>().map_err(|error| error.at(at))?;
        let shapes = prepared.results(&listing);
        let traced = Arc::new(Traced {
            constants,
            outline,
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

    /// Whoever gave the `inputs` should have let go of them, so that their memory may serve a result.
    pub fn run(&self, Trace { work, traced }: &Trace, inputs: &mut Inputs, at: At) -> Result<Results> {
        let Inputs { cells, ancestry } = inputs;
        cells.extend(traced.constants.iter().cloned().map(Some));
        let results = match work {
            Work::Exact(computation) => computation.run(cells, Some(&self.workspaces), &traced.sites, at)?,
            Work::Elastic(call) => call.run(cells, &self.workspaces, &traced.sites, at)?,
        };
        let result = |(data, &is_wrapped)| Tensor::computed(data, is_wrapped, at).descended_from(ancestry);
        Ok(results.into_iter().zip(&traced.are_wrapped).map(result).collect())
    }
}

impl Trace {
    pub fn outline(&self) -> &Slot {
        &self.traced.outline
    }

    fn is_worn(&self) -> bool {
        matches!(&self.work, Work::Elastic(call) if call.is_worn())
    }
}

/// The cells of the arguments of one run, and what its results descend from.
pub(super) struct Inputs {
    cells: SmallVec<[Option<Data>; 4]>,
    ancestry: Option<Arc<Ancestry>>,
}

impl Inputs {
    /// `histories` are from [`Key::of_call`].
    pub fn of_call(trace: &Trace, arguments: &mut dyn AnyTree, histories: Vec<Sources>, at: At) -> Inputs {
        let (mut cells, (captured, are_sources)) = (SmallVec::new(), &trace.traced.sources);
        let mut sources = captured.clone();
        arguments.change(&mut |tensor| {
            match histories.get(cells.len()) {
                _ if !are_sources[cells.len()] => {}
                Some(history) => sources.extend(history),
                None => sources.add(tensor),
            }
            cells.push(tensor.data().cloned());
        });
        Inputs { cells, ancestry: sources.finish(at) }
    }

    /// The `state` lends its cells.
    pub fn of_update(state: &mut dyn AnyTree, input: &mut dyn AnyTree) -> Inputs {
        let mut cells = SmallVec::new();
        state.change(&mut |tensor| cells.push(tensor.lend()));
        input.change(&mut |tensor| cells.push(tensor.data().cloned()));
        Inputs { cells, ancestry: None }
    }

    /// Returns to `state` what it has lent to a run that failed.
    pub fn give_back(self, state: &mut dyn AnyTree, error: &Error) {
        let mut lent = self.cells.into_iter();
        state.change(&mut |tensor| tensor.take_back(lent.next().expect(SAME_TENSORS), error));
    }
}

/// What selects a trace.
#[expect(clippy::large_enum_variant, reason = "a warm call keeps its key on the stack")]
pub(super) enum Key {
    Ready(Structure),
    /// Some argument has yet to be computed.
    Lazy,
    /// Some argument is being traced itself.
    Traced,
}

impl Key {
    /// Computes the arguments that are lazy. If there were any, it also gives what each argument came from.
    #[track_caller]
    pub fn of_call(arguments: &mut dyn AnyTree) -> Result<(Key, Vec<Sources>)> {
        match Key::of(Visitor::over(arguments)) {
            Key::Lazy => {
                let histories = Visitor::over(arguments).tensors.into_iter().map(Sources::of).collect();
                eval::in_place(&mut |f| arguments.change(f))?;
                Ok((Key::of(Visitor::over(arguments)), histories))
            }
            key => Ok((key, Vec::new())),
        }
    }

    /// That of the pair of the two. It computes the `input`, and leaves the `state` alone.
    #[track_caller]
    pub fn of_update(state: &dyn AnyTree, input: &mut dyn AnyTree) -> Result<Key> {
        let of_pair = |input: &dyn AnyTree| {
            let mut visitor = Visitor::new();
            visitor.descend(&0, state);
            visitor.descend(&1, input);
            Key::of(visitor)
        };
        match of_pair(input) {
            Key::Lazy => eval::in_place(&mut |f| input.change(f)).map(|()| of_pair(input)),
            key => Ok(key),
        }
    }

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
